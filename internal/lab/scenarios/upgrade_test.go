//go:build guest

package scenarios

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"highwater/internal/api"
	"highwater/internal/lab/central"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/guest"
	"highwater/internal/lab/labtest"
)

// earlierRelease names a mount in fstab by its device's path, where later ones use the logical volume's UUID.
const earlierRelease = "4a58c0f"

// serveEarlierRelease builds that commit's agent and agentctl, and returns where the guest finds them and their unit.
func serveEarlierRelease(t *testing.T) (url string) {
	dir := t.TempDir()
	archive := filepath.Join(t.TempDir(), "source.tar")
	onHost(t, "../../..", "git", "archive", "--output", archive, earlierRelease) // git honours GIT_DIR
	onHost(t, dir, "tar", "-xf", archive)
	onHost(t, dir, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "bin/", "./cmd/highwater-agent", "./cmd/agentctl")
	return serve(t, dir)
}

const releasedFiles = `/usr/bin/highwater-agent /usr/bin/agentctl /usr/lib/systemd/system/highwater-agent.service`

// startEarlierRelease leaves the present release's files in /root/new.
func startEarlierRelease(t *testing.T) node {
	earlier := serveEarlierRelease(t)
	n := start(t, labtest.Release(guest.Bookworm), labtest.AgentStopped(), labtest.NVMe(), attaching()) // it did not work on Debian 13
	n.Sh(`mkdir /root/new; cp -p `+releasedFiles+` /root/new
		for program in highwater-agent agentctl; do curl -fsSo "/usr/bin/$program" "$1/bin/$program"; done
		curl -fsSo /usr/lib/systemd/system/highwater-agent.service "$1/systemd/highwater-agent.service"
		if cmp -s /usr/bin/highwater-agent /root/new/highwater-agent; then exit 1; fi
		systemctl daemon-reload; systemctl enable --now highwater-agent`, earlier)
	return n
}

func TestAnEarlierAgentWorksWithThisServer(t *testing.T) {
	n := startEarlierRelease(t)
	server, err := central.Start(t.Context(), os.Getenv("HIGHWATER_LAB_BIN"))
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	n.ctl("init", "/data", "--size", "40GiB")
	if err := server.Join(t.Context(), n.Node.Node, "earlier"); err != nil {
		t.Fatal(err)
	}
	f := fleet{n, server}
	f.awaitListing("the node reports", "39.9 GiB", "nodes")
	f.expect(api.RoleAdmin, 0, "grew from", "expand", "earlier", "--by", "5GiB")
	f.expect(api.RoleViewer, 0, "expand by 5 GiB", "events", "earlier")

	n.Sh(`mv /root/new/agentctl /usr/bin`)
	f.expect(api.RoleAdmin, 0, "1 of 1 node would not take it", "policy", "set", "--cluster", "lab", "max_size=1TiB")
	f.expect(api.RoleAdmin, 0, "earlier", "pause", "--cluster", "lab")
	if m := n.mount("/data"); !m.Paused || m.MaxBytes != 8*api.TiB {
		t.Errorf("%+v", m)
	}
}

func TestUpgradeFromAnEarlierReleaseDuringAGrowth(t *testing.T) {
	n := startEarlierRelease(t)
	n.installShims()
	n.ctl("init", "/data", "--size", "40GiB")
	n.awaitCalm()
	const fstabLine = `grep ' /data ' /etc/fstab`
	line := n.Sh(fstabLine)
	if strings.Contains(line, "dm-uuid") {
		t.Fatalf("the earlier release did not write this line: %s", line)
	}
	w := n.Write(labtest.Load{Dir: "/data", Rate: mib / 4, FileSize: mib / 4})

	// An agent that is stopped politely finishes its LVM steps, so this one is killed: the new volume is then in the
	// group, and only the record says that the growth is unfinished. The drop-in keeps systemd from starting it again.
	const noRestart = "/run/systemd/system/highwater-agent.service.d/no-restart.conf"
	n.Sh(`mkdir -p "${1%/*}"; printf '[Service]\nRestart=no\n' >"$1"; systemctl daemon-reload`, noRestart)
	before := n.Size("/data")
	killed := n.killAt("lvextend-before")
	n.background("expand", "/data", "--by", "5GiB")
	killed()
	n.Sh(`systemctl stop highwater-agent`)
	if size, made := n.Size("/data"), n.Cloud.Created(); size != before || made != 2 {
		t.Fatalf("not in the middle of a growth: the size went from %d to %d, and %d volumes were made", before, size, made)
	}

	n.Sh(`for file in `+releasedFiles+`; do mv "/root/new/${file##*/}" "$file"; done
		rm "$1"; sync; systemctl daemon-reload; systemctl start highwater-agent`, noRestart)
	growth := n.awaitGrowth("/data", 1)
	n.awaitCalm()
	if failures := n.events("/data", api.EventFailure); len(failures) > 0 || n.Size("/data") < before+4*gib {
		t.Errorf("the size went from %d to %d, with failures %+v", before, n.Size("/data"), failures)
	}
	if inits := n.events("/data", api.EventInit); len(inits) != 1 || growth.Cause.Trigger != "manual" || len(growth.Volumes) != 1 {
		t.Errorf("the history or the job was lost: %+v, then %+v", inits, growth)
	}
	w.Stop()
	if n.noLeak(2); n.Cloud.Created() != 2 {
		t.Errorf("a mount and one growth took %d volumes", n.Cloud.Created())
	}
	n.Eventually("every volume ends with the instance", func() bool {
		return !slices.ContainsFunc(n.Cloud.Volumes(), func(v fakeaws.Volume) bool { return !v.DeleteOnTermination })
	})

	n.Sh(`find /usr/local/sbin -lname '*/shim' -delete`)
	n.Reboot()
	n.awaitCalm()
	n.Sh(`mountpoint /data`)
	w.Verify()
	if now, conditions := n.Sh(fstabLine), n.mount("/data").Conditions; now != line || len(conditions) > 0 {
		t.Errorf("the line in fstab went from %q to %q, with conditions %+v", line, now, conditions)
	}

	n.ctl("destroy", "/data", "--yes")
	n.Sh(`! grep /data /etc/fstab /proc/mounts`)
	n.noLeak(0)
}
