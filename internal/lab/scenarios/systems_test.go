//go:build guest

package scenarios

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/guest"
	"highwater/internal/lab/labtest"
)

// oddSettings would each change what a report looks like, or where an error goes.
const oddSettings = `log { report_command_log = 1 command_names = 1 verbose = 1
	command_log_cols = "log_type" command_log_selection = "log_type=status" }
report { output_format = "json" compact_output = 1 headings = 0 list_item_separator = ";" mark_hidden_devices = 0
	two_word_unknown_device = 1
	columns_as_rows = 1 prefixes = 1 pvs_sort_full = "-pv_name" }
global { units = "K" suffix = 1 }`

func TestMainJobOnEachSystem(t *testing.T) {
	for name, options := range map[string][]labtest.Option{
		"Debian 13": {labtest.Release(guest.Trixie)}, "like Amazon Linux": {labtest.Release(guest.Bookworm), labtest.Amazon()},
	} {
		t.Run(name, func(t *testing.T) {
			n := start(t, append(options, quickChanges())...)
			n.installShims()
			n.ctl("doctor")
			n.ctl("init", "/data", "--size", "8GiB", "--max-size", "2TiB")
			if pvs := n.Run("pvs"); strings.Contains(pvs, "/dev/xvdba") != (name != "Debian 13") {
				t.Fatalf("LVM names the disk otherwise than on that system:\n%s", pvs)
			}
			w := n.Write(labtest.Load{Dir: "/data", Rate: mib, FileSize: mib})
			n.fillTo("/data", 60)
			if e := n.awaitGrowth("/data", 1); !e.InPlace {
				t.Errorf("%+v", e)
			}
			n.WriteFile(settingsFile, "defaults: {strategy: attach}")
			n.Run("systemctl", "reload", "highwater-agent")
			n.awaitCalm()
			grown := len(n.events("/data", api.EventGrow))
			n.fillTo("/data", 70)
			if e := n.awaitGrowth("/data", grown+1); e.InPlace {
				t.Errorf("%+v", e)
			}
			w.Stop()
			n.awaitCalm()
			grown = len(n.events("/data", api.EventGrow))
			n.cutPowerAt("lvextend-after", "expand", "/data", "--by", "20GiB")
			n.awaitGrowth("/data", grown+1)
			n.awaitCalm()
			w.Verify()
			n.noLeak(n.Cloud.Created())

			n.Sh(`rm "$1"; systemctl reload highwater-agent; agentctl doctor; agentctl selftest`, settingsFile)
			if name != "Debian 13" {
				made := n.Cloud.Created()
				n.Sh(`rm /usr/local/sbin/btrfs`)
				if n.refused("btrfs-progs", "init", "/small", "--fs", "btrfs"); n.Cloud.Created() != made {
					t.Error("it bought for a filesystem that it cannot make")
				}
				n.Sh(`test "$(grep -c IDTYPE= /etc/lvm/devices/system.devices)" = "$(pvs --noheadings | wc -l)"`)
				return
			}
			n.shrinkBtrfs()
		})
	}
}

func (n node) shrinkBtrfs() {
	n.t.Helper()
	n.ctl("init", "/small", "--size", "4GiB", "--fs", "btrfs", "--set", "min_free=0", "--set", "trend_trigger=false")
	w := n.Write(labtest.Load{Dir: "/small", Rate: mib / 8, FileSize: mib / 8})
	paid := n.provisionedGiB()
	n.ctl("shrink", "/small", "--to", "2GiB")
	if w.Stop(); n.provisionedGiB() != paid-2 || n.Size("/small") > 2*gib {
		n.t.Errorf("%d GiB are paid for, and were %d", n.provisionedGiB(), paid)
	}
}

func TestShrinkWithAmazonsLinksAndAnOddLVMConf(t *testing.T) {
	n := start(t, labtest.Amazon())
	n.Sh(`mv /root/btrfs-progs/btrfs /usr/bin/; mv /root/btrfs-progs/mkfs.btrfs /usr/sbin/; echo "$1" >>/etc/lvm/lvmlocal.conf`, oddSettings)
	n.shrinkBtrfs()
	n.Sh(`test "$(grep -c IDTYPE= /etc/lvm/devices/system.devices)" = 1; agentctl destroy /small --yes`)
}

// serve lets the guest download a folder's files.
func serve(t *testing.T, dir string) (url string) {
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "127.0.0.1", guest.HostAddress, 1)
}

func onHost(t *testing.T, dir string, argv ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, out)
	}
}

func TestRealLVMKeepsTheContract(t *testing.T) {
	dir := t.TempDir()
	onHost(t, "../contract", "go", "test", "-c", "-tags", "inguest", "-ldflags=-s -w", "-o", filepath.Join(dir, "contract"))
	n := start(t, labtest.NoAgent())
	n.Sh(`curl -fsSo /root/contract "$1/contract"; chmod +x /root/contract; /root/contract -test.v | tee /dev/stderr | grep -qx PASS`,
		serve(t, dir))
}

// baseSystem tells rpm of what dpkg has installed, under the names that Amazon Linux has for it.
const baseSystem = `{name: base, version: "1", arch: all, provides: [/bin/sh, ca-certificates, ` +
	`coreutils, e2fsprogs, glibc-common, lvm2, systemd, udev, util-linux, xfsprogs]}`

func TestNodeFromTheRPM(t *testing.T) {
	dir := t.TempDir()
	onHost(t, "../../..", "make", "package", "ARCHES=amd64", "FORMATS=rpm", "PACKAGES=agent", "VERSION=1.0.0", "DIST="+dir)
	if err := os.WriteFile(dir+"/base.yaml", []byte(baseSystem), 0o600); err != nil {
		t.Fatal(err)
	}
	onHost(t, "../../../packaging/tools", "go", "tool", "nfpm", "package", "-f", dir+"/base.yaml", "-t", dir+"/base.rpm")
	n := start(t, labtest.NoAgent(), labtest.Amazon())
	n.WriteFile("/etc/highwater/agent.env", strings.Join(n.Env, "\n")+"\nHTTP_PROXY=http://127.0.0.1:9\nNO_PROXY=\n")
	const dnf = "dnf -y --releasever 2023 --disablerepo '*' "
	n.Sh(`cd /root; curl -fsSO "$1/base.rpm" -o agent.rpm "$1/highwater-agent-1.0.0-1.x86_64.rpm"; rpm -i base.rpm; `+dnf+`install ./agent.rpm
		systemctl is-enabled highwater-agent`, serve(t, dir))
	n.Eventually("instance metadata answers, past the proxy", func() bool {
		out, _ := n.Try("agentctl", "status", "--json")
		return strings.Contains(out, n.Instance.ID)
	})
	n.Sh(`sed -i /PROXY/d /etc/highwater/agent.env; systemctl restart highwater-agent; agentctl init /scratch --size 20GiB`)
	n.fillTo("/scratch", 70)
	if e := n.awaitGrowth("/scratch", 1); !e.InPlace {
		t.Errorf("%+v", e)
	}
	n.Sh(dnf + `remove highwater-agent; mountpoint /scratch; if pgrep -x highwater-agent; then exit 1; fi`)
}

func TestSELinuxEnforcing(t *testing.T) {
	n := start(t, labtest.Release(guest.Trixie))
	n.Sh(`setfiles -F /etc/selinux/default/contexts/files/file_contexts /etc /usr/bin /usr/lib/systemd /var /root`)
	n.KernelArgs = []string{"security=selinux"}
	n.Reboot()
	n.Sh(`test "$(getenforce)" = Enforcing`)
	n.ctl("init", "/var/lib/postgresql", "--size", "20GiB")
	if label := n.Run("stat", "-c", "%C", "/var/lib/postgresql"); !strings.Contains(label, "postgresql_db_t") {
		t.Errorf("the new mount is labelled %s", label)
	}
	n.Sh(`stat -c %C /run/highwater/locks/hw_*.lock | grep lvm_lock_t`) // or LVM would lose the lock that it must hold
	n.fillTo("/var/lib/postgresql", 70)
	n.awaitGrowth("/var/lib/postgresql", 1)
	n.WriteFile(settingsFile, "defaults: {strategy: attach, min_free: 0, trend_trigger: false}")
	n.Run("systemctl", "reload", "highwater-agent")
	w := n.shrunk("/srv/data", "xfs")
	n.ctl("expand", "/srv/data", "--by", "1GiB")
	n.Reboot()
	w.Verify()
	n.Sh(`mountpoint /var/lib/postgresql; test -z "$(restorecon -nvR /etc/fstab /var/lib/postgresql | tee /dev/stderr)"`)

	// The top of a filesystem that was made by hand has no label.
	_, disk := n.AddVolume(fakeaws.VolumeSpec{SizeGiB: 1})
	n.Sh(`mkfs.xfs -q "$1"; mkdir /byhand; mount "$1" /byhand; echo text >/byhand/log; chcon system_u:object_r:var_log_t:s0 /byhand/log`, disk)
	n.ctl("move", "/byhand", "--yes", "--timeout", "1m")
	n.Sh(`stat -c %C /byhand/log | grep var_log_t; grep text /byhand/log; findmnt -no SOURCE /byhand | grep hw_`)
	n.awaitCalm()
}

func TestFormattedForTheMaximum(t *testing.T) {
	n := start(t)
	n.Sh(`agentctl init /xfs --size 8GiB --max-size 2TiB; agentctl expand /xfs ` +
		`--to 2TiB; agentctl init /ext4 --size 8GiB --max-size 100TiB --fs ext4`)
	t.Log(
		n.Sh(`xfs_info /xfs | tee /run/info; grep -Eq 'agcount=2[0-9][0-9],' /run/info; grep -Eq 'internal log .* blocks=3[0-9]{4},' /run/info`))
	n.Sh(`dumpe2fs -h "$(findmnt -no SOURCE /ext4)" | grep -E 'Total journal size: +127M'`)
	if got := n.mount("/ext4").MaxBytes; got != 100*api.TiB {
		t.Errorf("the ext4 can grow to %s", got)
	}
}
