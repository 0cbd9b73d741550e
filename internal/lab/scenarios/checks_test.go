//go:build guest

package scenarios

import (
	"strings"
	"testing"

	"highwater/internal/api"
	"highwater/internal/lab/labtest"
)

func TestNothingIsBoughtForAMountThatCannotGrow(t *testing.T) {
	n := start(t, labtest.Settings("defaults: {min_free: 0, trend_trigger: false}"))
	_, device := n.AddDisk(2)
	_, spare := n.AddDisk(2)
	n.Sh(`vgcreate v "$1"; lvcreate -y -l 100%FREE -n l v; mkdir /data`, device)
	const ext4, xfs = "mkfs.ext4 -qF -E nodiscard ", "mkfs.xfs -qfK /dev/v/l; "
	for _, c := range []struct{ reason, prepare string }{
		{"e2fsck", ext4 + `/dev/v/l; debugfs -w -R 'ssv state 3' /dev/v/l; mount /dev/v/l /data`},
		{"resize inode", ext4 + `/dev/v/l; debugfs -w -R 'feature -resize_inode' /dev/v/l; mount /dev/v/l /data`},
		{"backup superblock", ext4 + `/dev/v/l; mount -o sb=131072 /dev/v/l /data`},
		{"sparse_super2", ext4 + `-O sparse_super2 /dev/v/l; mount /dev/v/l /data`},
		{"quota", xfs + `mount -o prjquota /dev/v/l /data; xfs_quota -x -c 'project -s -p /data 7' -c 'limit -p bhard=1g 7' /data`},
		{"xfs_repair", xfs + `mount /dev/v/l /data; xfs_io -x -c shutdown /data`},
	} {
		n.part(c.reason, func(n node) {
			n.Sh(c.prepare)
			defer n.Sh(`umount /data`)
			n.refused(c.reason, "adopt", "/data")
		})
	}

	n.Sh(ext4 + `-O ^64bit /dev/v/l; mount /dev/v/l /data`)
	if out := n.ctl("adopt", "/data", "--max-size", "32TiB"); !strings.Contains(out, "64bit") ||
		!strings.Contains(out, "fstab") || n.mount("/data").MaxBytes > 16*api.TiB {
		t.Errorf("adopt promises more than it has checked: %s", out)
	}
	n.refused("64bit", "expand", "/data", "--to", "20TiB")
	conf := func(text string) string { return "echo '" + text + "' >/etc/lvm/lvmlocal.conf" }
	for _, c := range []struct{ reason, set, undo string }{
		{"filter", conf(`devices { global_filter = ["a|^` + device + `$|", "r|.*|"] }`), conf("local {}")},
		{"metadata_read_only", conf(`global { metadata_read_only = 1 }`), conf("local {}")},
		{"not resizable", `vgchange --resizeable n v`, `vgchange --resizeable y v`},
		{"limit of physical volumes", `vgchange --maxphysicalvolumes 1 v`, `vgchange --maxphysicalvolumes 0 v`},
		{
			"a copy of", `dd if=` + device + ` of=` + spare + ` bs=1M count=1 conv=fsync; udevadm settle; pvscan --cache`,
			`wipefs -a ` + spare + `; udevadm settle`,
		},
		{"e2fsck", `echo test >/sys/fs/ext4/dm-0/trigger_fs_error; sleep 1; sync`, ``},
	} {
		n.part("later, "+c.reason, func(n node) {
			n.Sh(c.set)
			defer n.Sh(c.undo)
			n.refused(c.reason, "doctor")
			n.refused(c.reason, "status")
			n.refused(c.reason, "expand", "/data", "--by", "2GiB")
		})
	}
	n.part("init", func(n node) {
		n.Sh(conf(`devices { filter = ["a|^` + device + `$|", "r|.*|"] }`))
		n.refused("filter", "init", "/new")
		n.Sh(conf(`activation { volume_list = ["v"] }`))
		n.refused("volume_list", "init", "/new")
		n.Sh(conf("local {}") + `; rmmod btrfs; rm "$(modinfo -n btrfs)"`)
		n.refused("cannot load btrfs", "init", "/new", "--fs", "btrfs")
	})
	if made := n.Cloud.Created(); made != 0 {
		t.Errorf("%d volumes were bought", made)
	}
}

func TestNoCacheIsPromisedWithoutTheKernelsModule(t *testing.T) {
	n := start(t, labtest.LocalDisks(2))
	n.Sh(`echo 'install dm_cache /bin/false' >/etc/modprobe.d/deny.conf`)
	if n.refused("cannot load dm_cache", "init", "/data", "--instance-store", "cache"); n.Cloud.Created() != 0 {
		t.Error("it bought first")
	}
}

func TestBtrfsGrowsForItsMetadata(t *testing.T) {
	n := start(t, labtest.Settings("defaults: {min_free: 0}"))
	_, device := n.AddDisk(2)
	// Chunks for data take the whole device, and are then left mostly empty.
	n.Sh(`vgcreate v "$1"; lvcreate -y -l 100%FREE -n l v; mkfs.btrfs -qK /dev/v/l; mkdir /data; mount /dev/v/l /data
		i=0; while fallocate -l 32M /data/$i; do i=$((i+1)); done; sync; for j in $(seq $i); do [ $((j%4)) = 0 ] || rm /data/$j; done; sync`,
		device)
	n.ctl("adopt", "/data")
	n.Run("python3", "-c", `
import os, time
for i in range(9000):
    name = "/data/small%d" % i
    open(name, "w").close()
    os.setxattr(name, "user.a", b"x" * 15000)
    time.sleep(0.002)`)
	if e := n.awaitGrowth("/data", 1); e.Cause.Trigger != "metadata" || e.Cause.Used > e.From/2 {
		t.Errorf("%+v", e.Cause)
	}
}

func TestMountComesBackAfterARename(t *testing.T) {
	n := start(t)
	n.ctl("init", "/data", "--size", "20GiB", "--fs", "btrfs")
	// A newer systemd unmounts a filesystem whose device is renamed.
	n.Sh(`vgrename "$1" renamed; udevadm settle; sleep 2; mountpoint /data || mount /data
		agentctl expand /data --by 1GiB; echo mine >/data/file`, n.mount("/data").VG)
	n.Reboot()
	n.awaitCalm()
	n.Sh(`grep -q mine /data/file; cp /etc/fstab /root/fstab`)
	for reason, spoil := range map[string]string{
		"not its device": `sed -i 's,^[^ ]* /data ,/dev/mapper/old-data /data ,' /etc/fstab`,
		"no line":        `sed -i '\, /data ,d' /etc/fstab`,
		"autoactivation": `vgchange --setautoactivation n renamed`,
		"is skipped":     `lvchange --setactivationskip y renamed/data`,
	} {
		n.Sh(spoil)
		n.refused(reason, "doctor")
		n.Sh(`cp /root/fstab /etc/fstab; vgchange --setautoactivation y renamed || :; lvchange --setactivationskip n renamed/data`)
	}
	n.Sh(`agentctl doctor; agentctl destroy /data --yes; ! grep /data /etc/fstab`)
	n.noLeak(0)
}
