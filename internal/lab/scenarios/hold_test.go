//go:build guest

package scenarios

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/guest"
	"highwater/internal/lab/labtest"
)

// eachFilesystem makes a mount of each, named after it.
func (n node) eachFilesystem(size string) (paths []string) {
	for _, fs := range []string{"xfs", "ext4", "btrfs"} {
		n.ctl("init", "/"+fs, "--size", size, "--fs", fs)
		paths = append(paths, "/"+fs)
	}
	n.awaitCalm()
	return paths
}

// outage has EC2 throttle every call for so long, or with zero, until the faults are cleared.
func (n node) outage(lasts time.Duration) {
	n.inject(fakeaws.Fault{Kind: fakeaws.Throttle, For: lasts})
}

// leaveFree fills a mount with the file "filler".
func (n node) leaveFree(path string, bytes int64) {
	n.t.Helper()
	n.Sh(`fallocate -l "$1" "$2/filler"`, strconv.FormatInt(n.Free(path)-bytes, 10), path)
}

func (n node) awaitHeld(path string) {
	n.t.Helper()
	n.Eventually(path+" is held", func() bool {
		var s api.Status
		if _, exit := n.Try("agentctl", "history"); exit == 0 {
			n.JSON(&s, "agentctl", "status", "--json")
		}
		return slices.ContainsFunc(s.Mounts, func(m api.Mount) bool { _, held := m.Held(); return held && m.Path == path })
	})
}

// frozen asks the kernel, by a write that changes nothing, and that is left behind if it waits.
func (n node) frozen(path string) bool {
	return n.Sh(`rmdir "$1/none" >/dev/null 2>&1 & sleep 1.5; grep -qs '^State:.D' /proc/$!/status && echo yes || :`, path) != ""
}

// reportHolds logs what the docs give, from the debug log, and fails if the mount was never held.
func (n node) reportHolds(path string, longest time.Duration) {
	n.t.Helper()
	holds, growth := n.events(path, api.EventHoldEnded), n.awaitGrowth(path, 1)
	if len(holds) == 0 || !strings.Contains(holds[0].Message, "until the space arrived") {
		n.t.Fatalf("%s: holds %+v", path, holds)
	}
	var extended, thawed float64
	for line := range strings.Lines(n.Run("journalctl", "-u", "highwater-agent", "-o", "short-unix")) {
		if strings.Contains(line, "lvm lvextend") && strings.Contains(line, "hw_"+path[1:]) {
			_, _ = fmt.Sscan(line, &extended)
		} else if strings.Contains(line, path+" held has cleared") {
			_, _ = fmt.Sscan(line, &thawed)
			break
		}
	}
	step := growth.Steps[slices.IndexFunc(growth.Steps, func(s api.Step) bool { return s.Name == "filesystem" })].Seconds
	n.t.Logf("%s: %d holds, the first of %.1f s; the longest wait was %.1f s; from space to thaw %.2f s, and until grown %.2f s",
		path, len(holds), holds[0].Seconds, longest.Seconds(), thawed-extended, step)
}

func TestNoWriteFailsThroughAnOutage(t *testing.T) {
	for _, outage := range []time.Duration{45 * time.Second, 100 * time.Second} {
		t.Run(outage.String(), func(t *testing.T) {
			n := start(t, labtest.Settings("debug: true"))
			paths, writers := n.eachFilesystem("10GiB"), []*labtest.Writer{}
			n.outage(outage)
			for _, path := range paths {
				total := 400 * mib * int64(outage.Seconds()+20)
				writers = append(writers, n.Write(labtest.Load{Dir: path, Rate: 400 * mib, FileSize: 100 * mib, Total: total, Pad: true}))
			}
			for i, w := range writers {
				n.reportHolds(paths[i], w.Finish().Longest)
			}
		})
	}
}

func TestEightBufferedWritersLoseNothing(t *testing.T) {
	n := start(t, labtest.Settings("debug: true"))
	for _, path := range n.eachFilesystem("10GiB") {
		n.part(path[1:], func(n node) {
			n.outage(45 * time.Second)
			n.leaveFree(path, 600*mib)
			var writers []*labtest.Writer
			for range 8 {
				writers = append(writers, n.Write(labtest.Load{Dir: path, FileSize: 16 * mib, Total: 96 * mib, Buffered: true}))
			}
			var longest time.Duration
			for _, w := range writers {
				longest = max(longest, w.Finish().Longest)
			}
			n.reportHolds(path, longest)
		})
	}
}

func TestAHoldEndsWithoutTheAgent(t *testing.T) {
	const bound = 12 * time.Second
	n := start(t, labtest.Settings("defaults: {max_hold: 12s}"))
	n.ctl("init", "/data", "--size", "2GiB")
	w := n.Write(labtest.Load{Dir: "/data", Rate: mib / 64, FileSize: mib / 64})
	n.outage(0)
	const unit, resume = "systemctl kill highwater-agent -s ", "systemctl kill highwater-agent -s CONT || :"
	const mainOnly = `kill -STOP "$(systemctl show -p MainPID --value highwater-agent)"`
	for _, c := range []struct{ name, script, until string }{
		{"killed", killAgent, "the agent ended"},
		{"killed with the holder", unit + "KILL", "the agent ended"},
		{"restarted", "systemctl restart --no-block highwater-agent", "the agent ended"},
		{"stopped", mainOnly, "max_hold ran out"},
		{"stopped with the holder", unit + "STOP", "max_hold ran out"},
		{"released while stopped", unit + "STOP; agentctl release /data", "an operator released them"},
		{"paused", "agentctl pause", "the mount was paused"},
		{"thawed by hand", "fsfreeze --unfreeze /data", "another program thawed"},
	} {
		n.part(c.name, func(n node) {
			before := len(n.events("/data", api.EventHoldEnded))
			n.leaveFree("/data", 40*mib)
			n.awaitHeld("/data")
			n.Sh(c.script + "; rm /data/filler; " + resume) // the rm waits for the thaw
			e := n.awaitEvent("/data", api.EventHoldEnded, before+1)
			limit := bound / 2
			if c.until == "max_hold ran out" {
				limit = bound + time.Second
			}
			if n.t.Log(e.Message); !strings.Contains(e.Message, c.until) || e.Seconds > limit.Seconds() {
				n.t.Errorf("want until %q, within %s", c.until, limit)
			}
			n.Sh(`agentctl resume; systemctl restart highwater-agent; sleep 1`) // or the fillers together would count as a writer
		})
	}
	n.part("a backup's freeze is left alone", func(n node) {
		n.leaveFree("/data", 40*mib)
		n.awaitHeld("/data")
		n.Sh(`fsfreeze --unfreeze /data; fsfreeze --freeze /data; agentctl release /data; systemctl restart highwater-agent`)
		n.Cloud.ClearFaults()
		if n.awaitCondition("frozen"); !n.frozen("/data") {
			n.t.Error("it was thawed")
		}
		n.Run("fsfreeze", "--unfreeze", "/data")
		n.awaitGrowth("/data", 1)
		n.awaitCalm()
	})
	w.Stop()
}

func TestPowerCutAndShutdownDuringAHold(t *testing.T) {
	n := start(t)
	paths := n.eachFilesystem("2GiB")
	for round, end := range []func(){n.PowerCut, n.Reboot} {
		var writers []*labtest.Writer
		for _, path := range paths {
			writers = append(writers, n.Write(labtest.Load{Dir: path, Rate: mib, FileSize: mib / 4}))
		}
		n.outage(0)
		n.Run("sleep", "2")
		for _, path := range paths {
			n.leaveFree(path, 60*mib)
			n.awaitHeld(path)
		}
		end()
		n.Cloud.ClearFaults()
		for i, path := range paths {
			n.awaitGrowth(path, round+1)
			n.Sh(`mv "$1/filler" "$(mktemp -p "$1")"`, path)
			writers[i].Verify()
			until := []string{"until the node went down", "until the agent ended"}[round]
			ends := n.events(path, api.EventHoldEnded)
			if !slices.ContainsFunc(ends, func(e api.Event) bool { return strings.Contains(e.Message, until) }) {
				t.Errorf("%s: %+v", path, ends)
			}
		}
		n.awaitCalm()
	}
}

func TestWhatTheNodeWritesToIsNeverHeld(t *testing.T) {
	n := start(t)
	n.ctl("init", "/data", "--size", "2GiB", "--fs", "ext4")
	n.outage(0)
	for _, c := range []struct{ user, set, undo string }{
		{"swap", `dd if=/dev/zero of="/data/s w" bs=1M count=2; mkswap "/data/s w"; swapon "/data/s w"`, `swapoff "/data/s w"`},
		{"the kubelet", `mkdir /data/k /var/lib/kubelet; mount --bind /data/k /var/lib/kubelet`, `umount /var/lib/kubelet`},
		{"the kubelet", `mkdir /var/lib/kubelet/pods; mount --bind /data/k /var/lib/kubelet/pods`, `umount /var/lib/kubelet/pods`},
		{"the journal", `mkdir /data/j; mount --bind /data/j /var/log/journal`, `umount -l /var/log/journal`},
	} {
		n.part(c.user, func(n node) {
			n.Sh(c.set)
			n.leaveFree("/data", 40*mib)
			n.awaitCondition("cannot-hold")
			if n.refused(c.user+" writes to it", "status"); n.frozen("/data") {
				n.t.Fatal("it is frozen")
			}
			n.Sh(`rm /data/filler; systemctl restart highwater-agent; ` + c.undo)
		})
	}
	if holds := n.events("/data", api.EventHold); len(holds) > 0 {
		t.Errorf("%+v", holds)
	}
}

func TestWritersWaitForInodesAndMetadata(t *testing.T) {
	for _, c := range []struct {
		scarce, prepare string
		files, xattr    int
	}{
		{"inodes", `mkfs.ext4 -q -N 4000 /dev/v/l; mount /dev/v/l /data`, 4500, 0},
		{"room for metadata", `mkfs.btrfs -qK /dev/v/l; mount /dev/v/l /data; i=0; while fallocate -l 32M /data/$i; do i=$((i+1)); done
			sync; for j in $(seq $i); do [ $((j%4)) = 0 ] || rm /data/$j; done; sync`, 7000, 15000},
	} {
		t.Run(c.scarce, func(t *testing.T) {
			n := start(t, labtest.Settings("defaults: {min_free: 0}"))
			_, device := n.AddDisk(2)
			n.Sh(`vgcreate v "$1"; lvcreate -y -l 100%FREE -n l v; mkdir /data; `+c.prepare, device)
			n.ctl("adopt", "/data")
			n.outage(0)
			n.Run("systemd-run", "--quiet", "--unit=files", "--remain-after-exit", "python3", "-c", fmt.Sprintf(`
import os, time
for i in range(%d):
    name = "/data/small%%d" %% i
    open(name, "w").close()
    os.setxattr(name, "user.a", b"x" * %d)
    time.sleep(0.002)`, c.files, c.xattr))
			n.awaitHeld("/data")
			n.Cloud.ClearFaults()
			n.Eventually("the writer has ended", func() bool {
				return !strings.Contains(n.Run("systemctl", "show", "-pSubState", "files"), "running")
			})
			n.Run("systemctl", "is-active", "files")
			if e := n.awaitEvent("/data", api.EventHold, 1); !strings.Contains(e.Message, c.scarce) {
				t.Error(e.Message)
			}
		})
	}
}

func TestWritersWaitWhileAShrinkIsCalledOff(t *testing.T) {
	n := start(t, inPlaceOnly())
	n.installShims()
	n.ctl("init", "/data", "--size", "2GiB", "--fs", "btrfs")
	n.ctl("expand", "/data", "--by", "4GiB")
	n.awaitCalm()
	n.Throttle(20 * mib)
	n.background("shrink", "/data", "--to", "2GiB")
	n.awaitActivity("Moving")
	n.Sh(`until lvs -a | grep -q pvmove; do sleep 0.2; done`)
	n.trap("pvmove-before", "sleep 15")
	n.Write(labtest.Load{Dir: "/data", Rate: 200 * mib, FileSize: 20 * mib, Total: 3 * gib, Pad: true}).Finish()
	n.awaitEvent("/data", api.EventRecover, 1)
	if e := n.awaitEvent("/data", api.EventHoldEnded, 1); !strings.Contains(e.Message, "until the space arrived") {
		t.Error(e.Message)
	}
	n.Throttle(0)
	n.checkBtrfs()
}

func TestPostgreSQLLoadsThroughAnOutage(t *testing.T) {
	n := start(t, labtest.Release(guest.Bookworm), labtest.Settings("defaults: {max_hold: 0}"))
	n.ctl("init", "/data", "--size", "2GiB", "--owner", "postgres")
	postgres := func(args ...string) (string, int) {
		return n.Try(append([]string{"setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups", "env", "-C", "/data",
			"PATH=/usr/lib/postgresql/15/bin:/usr/bin", "PGDATA=/data/db"}, args...)...)
	}
	if out, exit := postgres("initdb", "--no-sync", "--no-locale", "-D", "/data/blank"); exit != 0 {
		t.Fatal(out)
	}
	const rows = 120000
	load := func() (string, int) {
		n.Sh(`rm -rf /data/db /data/filler; cp -a /data/blank /data/db`)
		if out, exit := postgres("pg_ctl", "start", "-l", "/tmp/postgres.log", "-o", "-c listen_addresses= -c jit=off -k /tmp"); exit != 0 {
			t.Fatal(out)
		}
		n.Cloud.ClearFaults()
		n.outage(time.Minute)
		n.leaveFree("/data", 200*mib)
		defer postgres("pg_ctl", "stop", "-m", "immediate")
		return postgres("psql", "-h", "/tmp", "-Atq", "-v", "ON_ERROR_STOP=1",
			"-c", fmt.Sprintf("create table t as select i, repeat('x', 1900) s from generate_series(1, %d) i", rows),
			"-c", "checkpoint", "-c", "select count(*) from t where length(s) = 1900")
	}
	// The process that meets the full disk may not be the client's, so the server's log has the cause.
	if out, exit := load(); exit == 0 || !strings.Contains(n.Run("cat", "/tmp/postgres.log"), "No space left on device") {
		t.Fatalf("without a hold: exit %d: %s", exit, out)
	}
	n.Sh(`rm /data/filler; : >` + settingsFile + `; systemctl reload highwater-agent`)
	if out, exit := load(); exit != 0 || strings.TrimSpace(out) != strconv.Itoa(rows) {
		t.Fatalf("exit %d: %s", exit, out)
	}
	t.Log(n.awaitEvent("/data", api.EventHoldEnded, 1).Message)
}
