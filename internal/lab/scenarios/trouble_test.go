//go:build guest

package scenarios

import (
	"context"
	"strings"
	"testing"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/labtest"
)

// fillUp leaves no block free, not even for root.
const fillUp = `for size in 1G 64M 4M 256K 4K; do while fallocate -l $size "$(mktemp -p "$1" filler.XXXXXX)"; do :; done; done 2>/dev/null
	sync; ! dd if=/dev/zero of="$1/filler.last" bs=64k count=100 conv=fsync 2>/dev/null`

func TestGrowsWithBothFilesystemsFull(t *testing.T) {
	for name, devicesFile := range map[string]bool{"plain": false, "devices file": true} {
		t.Run(name, func(t *testing.T) {
			n := start(t, labtest.NVMe(), attaching())
			if devicesFile {
				n.Sh(`echo 'devices { use_devicesfile = 1 } report { binary_values_as_numeric = 1 }' ` +
					`>/etc/lvm/lvmlocal.conf; mkdir -p /etc/lvm/devices; touch /etc/lvm/devices/system.devices`)
			}
			n.ctl("init", "/data", "--size", "4GiB")
			n.ctl("pause")
			n.Sh(fillUp, "/data")
			n.Sh(fillUp, "/var")
			n.Run("systemctl", "restart", "highwater-agent")
			n.ctl("resume")
			n.awaitGrowth("/data", 1)
			n.ctl("expand", "/data", "--by", "1GiB")
			n.Sh(`dd if=/dev/urandom of=/data/after bs=1M count=1 conv=fsync; rm /var/filler.*`)
			n.Reboot()
			n.awaitCalm()
			n.Run("test", "-s", "/data/after")
			n.noLeak(n.Cloud.Created())
			if devicesFile {
				n.devicesFileStaysRight()
			}
		})
	}
}

// devicesFileStaysRight sees that a deleted volume takes its own entry with it, and no other.
func (n node) devicesFileStaysRight() {
	const file = "/etc/lvm/devices/system.devices"
	n.ctl("init", "/other", "--size", "2GiB", "--stripes", "2")
	n.ctl("destroy", "/data", "--yes")
	n.noLeak(2)
	n.Sh(`test "$(grep -c IDTYPE= "$1")" = 2; test -z "$(pvs 2>&1 >/dev/null)"`, file)

	n.Sh(`for i in $(seq 0 9); do
		test -e /dev/nvme${i}n1 || printf 'IDTYPE=sys_wwid IDNAME=away.%d DEVNAME=/dev/nvme%dn1 PVID=a%031d\n' $i $i $i
		done | tee /run/away >>"$1"`, file)
	defer n.endFaults()
	n.faultAfter(1, fakeaws.Fault{Kind: fakeaws.NoSlot, Action: "AttachVolume"})
	if out, exit := n.Try("agentctl", "expand", "/other", "--by", "2GiB"); exit == 0 {
		n.t.Fatalf("it grew: %s", out)
	}
	n.Eventually("the partial set is deleted", func() bool { return len(n.Cloud.Volumes()) == 2 })
	n.Sh(`test "$(grep -c IDNAME=away "$1")" = "$(wc -l </run/away)"`, file)
}

func TestNodeFaults(t *testing.T) {
	// The parts fill in jumps, which the trend takes for a rate if two come close together.
	n := start(t, labtest.Settings("defaults: {strategy: attach, trend_trigger: false}"))
	n.installShims()
	n.ctl("init", "/data", "--size", "40GiB", "--fs", "ext4")
	vg := n.mount("/data").VG
	n.part("the unit shares the host's mounts and outranks other processes", func(n node) {
		n.Sh(`pid=$(systemctl show -p MainPID --value highwater-agent)
			test "$(readlink /proc/$pid/ns/mnt)" = "$(readlink /proc/1/ns/mnt)"
			test "$(cat /proc/$pid/oom_score_adj)" = -1000; test "$(ps -o ni= $pid)" -lt 0
			test -z "$(systemd-analyze verify --man=no highwater-agent.service 2>&1)"; test -z "$(ss -Hltnp | grep highwater)"`)
	})
	n.part("a second agent", func(n node) {
		if out, exit := n.Try("highwater-agent"); exit == 0 || !strings.Contains(out, "another agent") {
			n.t.Errorf("exit %d: %s", exit, out)
		}
		n.awaitCalm()
	})
	n.part("missing and read-only", func(n node) {
		n.Sh(`umount /data || umount /data`) // a reading holds the mount for a moment
		n.awaitCondition("mount-missing")
		n.refused("nothing is mounted", "expand", "/data", "--by", "1GiB")
		n.Run("mount", "-o", "ro", "/data")
		n.awaitCondition("read-only")
		n.refused("read-only", "expand", "/data", "--by", "1GiB")
		n.Run("mount", "-o", "remount,rw", "/data")
		n.awaitCalm()
		n.noLeak(1)
	})
	n.part("a missing tool", func(n node) {
		n.Sh(`mkdir /hidden; mv /usr/local/sbin/resize2fs /hidden/shim; mv /usr/sbin/resize2fs /hidden/real`)
		n.refused("e2fsprogs", "doctor")
		n.Sh(`mv /hidden/shim /usr/local/sbin/resize2fs; mv /hidden/real /usr/sbin/resize2fs; agentctl doctor`)
	})
	n.part("a failing resize buys nothing more", func(n node) {
		n.trap("resize2fs-before", `cp /run/trap/sprung /run/trap/resize2fs-before; echo "no luck" >&2; exit 1`)
		n.refused("no luck", "expand", "/data", "--by", "1GiB")
		n.awaitCondition("command-failed")
		n.Sh(`sleep 3; while [ -e /run/trap/sprung ]; do rm -f /run/trap/*; sleep 1; done`)
		n.awaitGrowth("/data", 1)
		n.noLeak(2)
	})
	n.part("a foreign disk in the same second", func(n node) {
		foreign := make(chan string, 1)
		n.Cloud.Intercept(func(action string, after bool) {
			if action == "AttachVolume" && after {
				n.Cloud.Intercept(nil)
				_, device, _ := n.Node.Node.AddDisk(context.Background(), fakeaws.VolumeSpec{SizeGiB: 2})
				foreign <- device
			}
		})
		n.ctl("expand", "/data", "--by", "2GiB")
		n.Run("cmp", "-n", "16M", <-foreign, "/dev/zero")
		n.noLeak(3)
	})
	n.part("an admin's lvextend is finished and not repeated", func(n node) {
		_, device := n.AddVolume(fakeaws.VolumeSpec{SizeGiB: 20, DeleteOnTermination: true})
		n.Sh(`vgextend "$1" "$2"; lvextend -l +100%FREE "$1/data"`, vg, device)
		n.fillTo("/data", 85)
		if e := n.awaitGrowth("/data", 3); e.To < 60*gib {
			n.t.Errorf("%+v", e)
		}
		n.noLeak(3)
	})
	n.part("expand races a trigger", func(n node) {
		n.awaitCalm()
		n.fillTo("/data", 86)
		n.ctl("expand", "/data", "--to", "100GiB")
		if n.awaitCalm(); n.provisionedGiB() != 100+2 { // and the foreign disk
			n.t.Errorf("%d GiB", n.provisionedGiB())
		}
	})
}

func TestClonedImageNeverActsOnTheOldVolumes(t *testing.T) {
	n := start(t, attaching())
	n.ctl("init", "/data", "--size", "20GiB")
	n.inject(fakeaws.Fault{Kind: fakeaws.Throttle, Action: "AttachVolume"})
	n.background("expand", "/data", "--by", "7GiB")
	n.Eventually("a purchase is pending", func() bool { return strings.Contains(n.mount("/data").Activity, "Trying again") })
	n.Run("sync")
	old := n.Cloud.Volumes()
	n.PowerOff() // a clean shutdown would delete the purchase
	n.RelaunchWithCopies()
	n.Cloud.ClearFaults()
	n.awaitCalm()
	if events := n.events("/data", api.EventInit); len(events) != 0 {
		t.Errorf("the old history is left: %+v", events)
	}
	n.ctl("expand", "/data", "--by", "1GiB")
	n.refused("foreign volume", "destroy", "/data", "--yes")
	if now := n.Cloud.Volumes(); len(now) != 4 || now[0].Instance != old[0].Instance || now[1].State != "available" || now[3].SizeGiB != 1 {
		t.Errorf("from %+v to %+v", old, now)
	}
}

func TestBootGoesOnWithoutTheVolumes(t *testing.T) {
	n := start(t)
	n.ctl("init", "/data", "--size", "2GiB")
	n.Relaunch()
	n.Run("systemctl", "is-active", "multi-user.target")
	n.Eventually("the agent", func() bool { _, exit := n.Try("agentctl", "status"); return exit == 2 })
	n.awaitCondition("mount-missing")
	if n.Cloud.Created() != 1 {
		t.Error("it bought for a missing mount")
	}
}
