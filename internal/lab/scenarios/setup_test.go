//go:build guest

package scenarios

import (
	"os"
	"strings"
	"testing"

	"highwater/internal/lab/labtest"
)

func TestDeclaredMountAndItsRecoveryOnAnotherInstance(t *testing.T) {
	n := start(t, labtest.AgentStopped(), labtest.NVMe(), labtest.Settings(`
defaults: {strategy: attach}
mounts:
  - {path: /data, create: true, size: 20GiB, filesystem: ext4, keep: true, owner: "nobody:nogroup", mode: 2770}`))
	unit, err := os.ReadFile("../../../systemd/highwater-mount@.service")
	if err != nil {
		t.Fatal(err)
	}
	n.WriteFile("/etc/systemd/system/highwater-mount@.service", string(unit))
	n.Sh(`systemd-run --wait --uid nobody -p Requires=highwater-mount@data.service -p After=highwater-mount@data.service touch /data/first`)
	if got := n.Sh(`stat -c '%U:%G %a' /data; findmnt -no FSTYPE -T /data/first`); got != "nobody:nogroup 2770\next4\n" {
		t.Errorf("the mount is %q", got)
	}
	n.refused("no user", "init", "/other", "--owner", "nosuchuser")
	n.Sh(`umount /data || umount /data; if touch /data/stray; then exit 1; fi; mount /data`)
	n.ctl("expand", "/data", "--by", "2GiB")
	w := n.Write(labtest.Load{Dir: "/data", Rate: 20 * mib, Total: 20 * mib, FileSize: mib})
	w.Finish()

	// The next instance has the same root disk, so everything that it knew of the mount is taken off it.
	dead := n.Instance
	n.Sh(`systemctl stop highwater-agent; rm -r /var/lib/highwater /etc/lvm/backup "$1"; sed -i '\, /data ,d' /etc/fstab; sync -f /`,
		settingsFile)
	n.PowerOff()
	n.Relaunch()
	n.Sh(`echo 'devices { use_devicesfile = 1 }' >/etc/lvm/lvmlocal.conf; mkdir -p /etc/lvm/devices; touch /etc/lvm/devices/system.devices
		systemctl start --no-block highwater-agent`)
	n.refused("still attached", "recover", "/data", "--from", dead.ID)
	dead.Terminate()
	n.Eventually("the volumes are free", func() bool { v := n.Cloud.Volumes(); return v[0].State == "available" && v[1].State == "available" })
	out := n.ctl("recover", "/data", "--from", dead.ID)
	t.Log(out)
	w.Verify()
	if n.noLeak(2); n.Cloud.Created() != 2 || !strings.Contains(n.ctl("recover", "/data", "--from", dead.ID), "already") {
		t.Errorf("%+v", n.Cloud.Volumes())
	}
	n.awaitCalm()
	n.Sh(`agentctl destroy /data --yes; touch /data/writable`)
	n.noLeak(0)
}
