//go:build guest

package scenarios

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/guest"
	"highwater/internal/lab/labtest"
)

func TestKillDuringGrowth(t *testing.T) {
	n := start(t, labtest.NVMe(), labtest.Atari(), attaching())
	n.installShims()
	n.ctl("init", "/data", "--size", "40GiB")
	w := n.Write(labtest.Load{Dir: "/data", Rate: mib / 4, FileSize: mib / 4})
	for i, moment := range moments(
		"CreateVolume", "AttachVolume", "ModifyInstanceAttribute", "wipefs-after", "vgextend-before", "vgextend-after", "vgextend-during",
		"lvextend-before", "lvextend-during", "lvextend-after", "xfs_growfs-before", "xfs_growfs-after",
	) {
		n.part(moment, func(n node) {
			n.awaitCalm()
			killed := n.killAt(moment)
			n.background("expand", "/data", "--by", "1GiB")
			killed()
			n.awaitGrowth("/data", i+1)
			n.awaitCalm()
			n.noLeak(i + 2)
			if made, last := n.Cloud.Created(), n.Cloud.Volumes()[i+1]; made != i+2 || !last.DeleteOnTermination {
				n.t.Errorf("%d volumes were made, the last %+v", made, last)
			}
		})
	}
	w.Stop()
}

func TestKillDuringInitAndDestroy(t *testing.T) {
	n := start(t)
	n.installShims()
	for i, pair := range moments([][2]string{
		{"CreateVolume", "umount-before"}, {"vgcreate-before", "umount-after"},
		{"vgcreate-after", "lvremove-during"}, {"lvcreate-after", "lvremove-after"},
		{"mkfs.xfs-during", "vgremove-after"}, {"lvchange-after", "DetachVolume"}, {"mount-after", "DeleteVolume"},
	}...) {
		n.part(pair[0]+" "+pair[1], func(n node) {
			n.awaitCalm()
			killed := n.killAt(pair[0])
			n.background("init", "/data", "--size", "2GiB")
			killed()
			n.awaitEvent("/data", api.EventInit, i+1)
			n.awaitCalm()
			n.Sh(`mountpoint /data; test "$(grep -c /data /etc/fstab)" = 1`)
			if n.noLeak(1); n.Cloud.Created() != i+1 {
				n.t.Errorf("%d volumes were made", n.Cloud.Created())
			}
			killed = n.killAt(pair[1])
			n.background("destroy", "/data", "--yes")
			killed()
			n.awaitEvent("/data", api.EventDestroy, i+1)
			n.Sh(`! grep /data /etc/fstab /proc/mounts`)
			n.noLeak(0)
		})
	}
}

func TestStopAndWatchdogSpareARunningCommand(t *testing.T) {
	n := start(t)
	n.installShims()
	n.ctl("init", "/data", "--size", "20GiB")
	n.Sh(`printf '[Service]\nWatchdogSec=10\nTimeoutStopSec=1\n' >/etc/systemd/system/highwater-agent.service.d/short.conf
		systemctl daemon-reload; systemctl restart highwater-agent`)
	for i, end := range []string{`systemctl restart highwater-agent`, `systemctl kill --kill-whom=main -s STOP highwater-agent`} {
		n.awaitCalm()
		n.trap("lvextend-before", `until [ -e /run/trap/go ]; do sleep 0.2; done; touch /run/trap/survived`)
		n.background("expand", "/data", "--by", "1GiB")
		n.awaitTrap()
		n.Sh(`pid() { systemctl show -p MainPID --value highwater-agent; }; old=$(pid); ` + end + `
			while [ "$(pid)" = "$old" ] || [ "$(pid)" = 0 ]; do sleep 0.5; done; sleep 2; touch /run/trap/go`)
		n.awaitGrowth("/data", i+1)
		n.Run("test", "-e", "/run/trap/survived")
	}
	if failures := n.events("/data", api.EventFailure); len(failures) > 0 {
		t.Errorf("the next agent did not wait: %+v", failures)
	}
}

func TestVolumeLeftSuspendedIsResumed(t *testing.T) {
	n := start(t)
	n.installShims()
	n.ctl("init", "/data", "--size", "20GiB")
	w := n.Write(labtest.Load{Dir: "/data", Rate: mib, FileSize: mib})
	n.trap("lvextend-before", fmt.Sprintf("dmsetup suspend --nolockfs %s-data; %s; exit 1", n.mount("/data").VG, killAgent))
	n.background("expand", "/data", "--by", "1GiB")
	n.awaitGrowth("/data", 1)
	n.awaitEvent("/data", api.EventRecover, 1)
	w.Stop()
}

// cutPowerAt cuts the power once a command has ended, or at a random point of its run.
func (n node) cutPowerAt(moment string, args ...string) {
	n.t.Helper()
	command, during := strings.CutSuffix(moment, "-during")
	if during {
		n.trap(command+"-before", "")
	} else {
		n.trap(moment, "sleep 600")
	}
	n.background(args...)
	n.awaitTrap()
	if during {
		delay := rand.N(500 * time.Millisecond)
		n.t.Logf("cutting the power %s into %s", delay, command)
		time.Sleep(delay)
	}
	n.PowerCut()
}

func TestPowerCutDuringGrowth(t *testing.T) {
	for fs, c := range map[string]struct {
		check   string
		moments []string
	}{
		"xfs":   {"xfs_repair -n", []string{"vgextend-during", "lvextend-after", "xfs_growfs-during"}},
		"ext4":  {"e2fsck -fn", []string{"resize2fs-during", "vgextend-after"}},
		"btrfs": {"btrfs check", []string{"lvextend-during", "btrfs-after"}},
	} {
		t.Run(fs, func(t *testing.T) {
			n := start(t, labtest.NVMe(), attaching())
			n.installShims()
			n.ctl("init", "/data", "--size", "20GiB", "--fs", fs)
			for i, moment := range moments(c.moments...) {
				n.awaitCalm()
				w := n.Write(labtest.Load{Dir: "/data", Rate: 2 * mib, FileSize: mib / 2})
				n.cutPowerAt(moment, "expand", "/data", "--by", "10GiB")
				n.awaitGrowth("/data", i+1)
				n.awaitCalm()
				w.Verify()
				n.Sh(`device=$(findmnt -no SOURCE /data); umount /data || umount /data; $1 "$device"; mount /data`, c.check)
				if n.noLeak(i + 2); n.Size("/data") < int64(29+10*i)*gib {
					t.Errorf("after %s the size is %s", moment, api.Size(n.Size("/data")))
				}
			}
		})
	}
}

// The log holds writes from before and after a growth. Linux 6.1 mounts it only if the new superblock is on disk,
// and 6.12 only if that has not been written ahead of the rest.
func TestPowerCutJustAfterXFSHasGrown(t *testing.T) {
	n := start(t)
	// Each directory goes to the next part of the disk.
	const write = `for i in $(seq $1 $2); do mkdir /data/$i; echo $i >/data/$i/file; sync /data/$i/file; done`
	n.ctl("init", "/data", "--size", "20GiB")
	n.ctl("expand", "/data", "--by", "3GiB")
	n.Sh(write, "1", "8")
	n.ctl("expand", "/data", "--by", "40GiB")
	n.Sh(write, "9", "24")
	n.PowerCut()
	n.awaitCalm()
	n.Sh(`for i in $(seq 24); do test "$(cat /data/$i/file)" = $i; done`)
}

// The first growth adds a whole allocation group, so nothing but the superblock keeps it in the log.
func TestPowerCutJustAfterXFSHasGrownTwice(t *testing.T) {
	n := start(t, labtest.Release(guest.Trixie), attaching())
	for _, hold := range []string{"0", "2m"} {
		n.part("max_hold "+hold, func(n node) {
			vg, path := "vg"+hold, "/data"+hold
			n.handMake(vg, path, fakeaws.VolumeSpec{SizeGiB: 4}, "100%FREE")
			n.ctl("adopt", path, "--set", "max_hold="+hold)
			n.Sh(`fsfreeze -f "$1"; fsfreeze -u "$1"; agentctl expand "$1" --by 1GiB; agentctl expand "$1" --by 2GiB
				for i in 1 2 3; do echo $i >"$1/$i"; sync "$1/$i"; done`, path)
			n.t.Logf("%+v", n.awaitGrowth(path, 2).Steps)
			n.PowerCut()
			n.Sh(`vgchange -ay; mount "/dev/$1/lv" "$2"; test "$(cat "$2/3")" = 3`, vg, path)
		})
	}
}

func TestPowerCutDuringInitAndDestroy(t *testing.T) {
	n := start(t)
	n.installShims()
	for i, moment := range moments("mkfs.xfs-during", "vgcreate-during") {
		path := fmt.Sprint("/data", i)
		n.cutPowerAt(moment, "init", path, "--size", "2GiB")
		n.awaitEvent(path, api.EventInit, 1)
		n.awaitCalm()
		n.noLeak(i + 1)
	}
	n.cutPowerAt("lvremove-after", "destroy", "/data0", "--yes")
	n.awaitEvent("/data0", api.EventDestroy, 1)
	n.noLeak(n.Cloud.Created() - 1)
}

func TestShutdownDeletesAnUnusedPurchase(t *testing.T) {
	n := start(t, attaching())
	n.ctl("init", "/data", "--size", "20GiB")
	n.inject(fakeaws.Fault{Kind: fakeaws.StuckAttaching})
	n.fillTo("/data", 80)
	n.Eventually("the attachment sticks", func() bool { v := n.Cloud.Volumes(); return len(v) == 2 && v[1].Attachment == "attaching" })
	stuck := n.Cloud.Volumes()[1].ID
	n.Reboot()
	if v := n.Cloud.Volumes(); len(v) > 1 && v[1].ID == stuck {
		t.Errorf("%s outlasted the shutdown", stuck)
	}
}

// A power cut leaves this state only within a few milliseconds, so it is made by hand: the disk joins a group
// whose only metadata is then destroyed.
func TestDiskMarkedInUseByACutShortCommandIsUsed(t *testing.T) {
	n := start(t, labtest.NVMe(), attaching())
	n.installShims()
	tear := func(command string, args ...string) {
		n.trap(command+"-before", `until [ -e /run/trap/go ]; do sleep 0.1; done; `+killAgent+`; exit 1`)
		n.background(args...)
		n.awaitTrap()
		n.Sh(`disk=$(for d in /dev/nvme*n1; do blkid -p $d | grep -q LVM2 || echo $d; done)
			truncate -s 16M /run/pv; loop=$(losetup -f --show /run/pv)
			pvcreate --metadatacopies 0 $disk; vgcreate torn $loop $disk; wipefs -a $loop; losetup -d $loop
			pvs -o vg_name $disk | grep unknown; touch /run/trap/go`)
	}
	tear("vgcreate", "init", "/data", "--size", "20GiB")
	n.awaitEvent("/data", api.EventInit, 1)
	n.awaitCalm()
	tear("vgextend", "expand", "/data", "--by", "2GiB")
	n.awaitGrowth("/data", 1)
	n.awaitCalm()
	if n.noLeak(2); n.Cloud.Created() != 2 {
		t.Errorf("%d volumes were made", n.Cloud.Created())
	}
}
