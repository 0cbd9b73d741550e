//go:build guest

package scenarios

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/labtest"
	"highwater/internal/scan"
)

// In both tables, as on Amazon Linux, the partition that fills the disk is number 1 and lies last.
const (
	gptTable = "label: gpt\n@2: start=2048, size=8192, type=U, name=EFI\n@1: start=10240, name=data, attrs=LegacyBIOSBootable\n"
	mbrTable = "label: dos\n@2: start=2048, size=8192, type=c\n@1: start=10240, bootable\n"
)

// partition gives a disk boot code and a table, unless table is empty, and returns the device for the data.
func (n node) partition(disk, table string) string {
	n.t.Helper()
	if table == "" {
		return disk
	}
	n.Sh(`head -c 440 /dev/urandom >"$1"; printf %s "$2" | sfdisk -q --wipe never "$1"; udevadm settle`,
		disk, strings.ReplaceAll(table, "@", disk))
	return disk + "1"
}

// mountPlain makes a filesystem on a new volume of an operator's, and mounts it now and at every boot.
func (n node) mountPlain(path, filesystem, table string, spec fakeaws.VolumeSpec) (volumeID string) {
	n.t.Helper()
	volumeID, disk := n.AddVolume(spec)
	n.Sh(`"mkfs.$1" -q "$2" >/dev/null; mkdir -p "$3"; mount "$2" "$3"
		echo "UUID=$(blkid -p -s UUID -o value "$2") $3 $1 nofail" >>/etc/fstab; sync -f /`, filesystem, n.partition(disk, table), path)
	return volumeID
}

// tableOf gives the size of partition 1 in sectors, and all else that sfdisk shows of a disk, with its boot code.
func (n node) tableOf(disk string) (sectors int64, rest string) {
	n.t.Helper()
	dump := strings.ReplaceAll(n.Sh(`head -c 446 "$1" | cksum; sfdisk --dump "$1" 2>/dev/null | grep -v last-lba`, disk), disk, "@")
	size := regexp.MustCompile(`(@1 : start= *\d+, size=) *(\d+)`)
	found := size.FindStringSubmatch(dump)
	if found == nil {
		n.t.Fatalf("%s has no partition 1:\n%s", disk, dump)
	}
	_, _ = fmt.Sscan(found[2], &sectors) // it is all digits
	return sectors, size.ReplaceAllString(dump, "$1")
}

// checkTable wants partition 1 to reach the disk's end, nothing else changed, and no complaint from sfdisk.
func (n node) checkTable(disk, before string) {
	n.t.Helper()
	if _, after := n.tableOf(disk); after != before {
		n.t.Errorf("the table was\n%s\nand is\n%s", before, after)
	}
	out := n.Sh(`sfdisk --verify "$1" 2>&1; block=/sys/class/block/${1##*/}
		test $(($(cat "$block/size") - $(cat "${block}1/start") - $(cat "${block}1/size"))) -le 2048`, disk)
	if regexp.MustCompile(`(?i)corrupt|mismatch|not on the end|[1-9]\d* errors? detected`).MatchString(out) {
		n.t.Errorf("sfdisk says:\n%s", out)
	}
}

func (n node) volume(id string) fakeaws.Volume {
	volumes := append(n.Cloud.Volumes(), n.Instance.Root())
	return volumes[slices.IndexFunc(volumes, func(v fakeaws.Volume) bool { return v.ID == id })]
}

func (n node) scanned(path string, as ...string) scan.Filesystem {
	n.t.Helper()
	var list []scan.Filesystem
	n.JSON(&list, append(as, "agentctl", "scan", "--json")...)
	i := slices.IndexFunc(list, func(f scan.Filesystem) bool { return f.Path == path })
	if i < 0 {
		n.t.Fatalf("the scan lacks %s: %+v", path, list)
	}
	return list[i]
}

func TestDisksWithoutLVMGrowUnderAWriter(t *testing.T) {
	n := start(t)
	for _, c := range []struct{ filesystem, name, table string }{
		{"xfs", "whole", ""}, {"ext4", "whole", ""}, {"btrfs", "whole", ""},
		{"xfs", "gpt", gptTable}, {"ext4", "mbr", mbrTable}, {"btrfs", "gpt", gptTable},
	} {
		n.part(c.filesystem+" "+c.name, func(n node) {
			path, table := "/"+c.filesystem+"-"+c.name, ""
			id := n.mountPlain(path, c.filesystem, c.table, fakeaws.VolumeSpec{SizeGiB: 8, DeleteOnTermination: c.table == ""})
			if c.table != "" {
				_, table = n.tableOf(n.Device(id))
			}
			before := n.Size(path)
			if out := n.ctl("adopt", path); !strings.Contains(out, id) {
				n.t.Errorf("adopt does not name the volume:\n%s", out)
			}
			w := n.Write(labtest.Load{Dir: path, Rate: mib / 4, FileSize: mib / 4})
			n.fillTo(path, 55)
			e := n.awaitGrowth(path, 1)
			w.Stop()
			v := n.volume(id)
			if !e.InPlace || n.Size(path) < before+int64(v.SizeGiB-8)*gib*9/10 || len(v.Tags) > 0 || v.DeleteOnTermination != (c.table == "") {
				n.t.Errorf("%+v left %s on %+v", e, api.Size(n.Size(path)), v)
			}
			if n.t.Logf("%s in %.1f s: %+v", e.Message, e.Seconds, e.Steps); c.table != "" {
				n.checkTable(n.Device(id), table)
				n.Sh(`test -s "/var/lib/highwater/table-$1"`, strings.Replace(id, "-", "", 1))
			}
		})
	}
	n.part("LVM on a partition", func(n node) {
		id, disk := n.AddDisk(8)
		n.Sh(`vgcreate -q old "$1"; lvcreate -y -n lv -l 100%FREE old; mkfs.xfs -q -K /dev/old/lv; mkdir /old; mount /dev/old/lv /old`,
			n.partition(disk, gptTable))
		_, table := n.tableOf(disk)
		n.ctl("adopt", "/old", "--set", "modify_adopted=true")
		w := n.Write(labtest.Load{Dir: "/old", Rate: mib / 4, FileSize: mib / 4})
		n.ctl("expand", "/old", "--to", "10GiB")
		if w.Stop(); n.volume(id).SizeGiB != 10 || n.Size("/old") < 9*gib+gib/2 {
			n.t.Errorf("%s on %+v", api.Size(n.Size("/old")), n.volume(id))
		}
		n.checkTable(disk, table)
	})
	if n.awaitCalm(); n.Cloud.Created() != 0 {
		t.Error("a volume was bought")
	}
	t.Log("\n" + n.ctl("status") + n.ctl("scan") + n.ctl("doctor"))
}

func TestDisksThatCannotGrowAreRefusedAndNamed(t *testing.T) {
	n := start(t, labtest.LocalDisks(1))
	small := fakeaws.VolumeSpec{SizeGiB: 1}
	n.mountPlain("/blocked", "ext4", "label: gpt\nsize=500MiB\nsize=100MiB\n", small)
	n.mountPlain("/shared", "ext4", "", fakeaws.VolumeSpec{SizeGiB: 4, Type: "io2", IOPS: 100, MultiAttach: true})
	huge := n.mountPlain("/huge", "xfs", mbrTable, fakeaws.VolumeSpec{SizeGiB: 2040, Type: "gp2"})
	n.Sh(`mkfs.ext4 -q "$1"; mkdir /local /bound /missing /memory; mount "$1" /local; mount --bind /srv /bound
		mount -t tmpfs -o size=100M none /memory`, n.Device(n.LocalDisks()[0]))
	n.part("adopt", func(n node) {
		for path, reason := range map[string]string{
			"/blocked": "partition 2 lies behind it", "/shared": "Multi-Attach", "/local": "instance store",
			"/bound": "part of the root filesystem", "/missing": "not a mount point", "/memory": "not supported",
		} {
			n.refused(reason, "adopt", path)
		}
	})
	n.part("scan and doctor", func(n node) {
		n.fillTo("/blocked", 97)
		n.refused("97% full, and is not watched", "doctor")
		for path, reason := range map[string]string{"/blocked": "behind", "/shared": "Multi-Attach", "/local": "instance store"} {
			if f := n.scanned(path); f.Growth != scan.Refused || !strings.Contains(f.How, reason) || f.Command != "" {
				n.t.Errorf("%+v", f)
			}
		}
		f := n.scanned("/huge")
		if f.Command != "agentctl adopt /huge" || f.Estimated || f.Volumes[0] != huge || *f.MonthlyCost < 203 || f.Spare.MonthlyCost < 190 {
			n.t.Errorf("%+v, %+v", f, f.Spare)
		}
		if f = n.scanned("/huge", "runuser", "-u", "nobody", "--"); f.Growth != scan.Unknown || !f.Estimated || f.Spare.MonthlyCost < 150 {
			n.t.Errorf("without root: %+v, %+v", f, f.Spare)
		}
		n.t.Log("\n" + n.ctl("scan") + n.Run("runuser", "-u", "nobody", "--", "agentctl", "scan"))
	})
	n.part("MBR ends at 2 TiB", func(n node) {
		_, table := n.tableOf(n.Device(huge))
		n.t.Log(n.ctl("adopt", "/huge"))
		n.refused("MBR", "expand", "/huge", "--by", "20GiB")
		n.ctl("expand", "/huge", "--by", "8GiB")
		if n.checkTable(n.Device(huge), table); n.mount("/huge").Spare.MonthlyCost < 190 {
			n.t.Errorf("%+v", n.mount("/huge").Spare)
		}
	})
	n.part("listed and observed", func(n node) {
		n.WriteFile(settingsFile, "observe_only: true\nmounts: [/blocked, /missing]")
		n.Sh(`systemctl reload highwater-agent`)
		n.Eventually("it only observes", func() bool { out, _ := n.Try("agentctl", "status"); return strings.Contains(out, "Observing") })
		n.t.Log(n.ctl("adopt", "/memory"))
		n.Eventually("both are read", func() bool { return n.mount("/memory").Usage != nil && n.mount("/blocked").Usage != nil })
		if m := n.mount("/missing"); m.Usage != nil {
			n.t.Errorf("a missing mount reads as %+v", m.Usage)
		}
	})
	if n.Cloud.Created() != 0 || n.provisionedGiB() != 1+4+2048 {
		t.Errorf("%+v", n.Cloud.Volumes())
	}
	n.Sh(`systemctl stop highwater-agent`)
	if f := n.scanned("/huge"); f.Growth != scan.Possible || !f.Estimated {
		t.Errorf("without the agent: %+v", f)
	}
}

// killAfterWrites slows the agent's writes to a disk down, and kills it for good once so many are done.
func (n node) killAfterWrites(disk string, writes int, args ...string) {
	n.t.Helper()
	n.Sh(`pid=$(systemctl show -p MainPID --value highwater-agent); : >/run/writes
		systemd-run -q --collect strace -f -p "$pid" -P "$1" -o /run/writes -e trace=pwrite64,fsync -e inject=pwrite64,fsync:delay_enter=1500000
		while grep -q 'TracerPid:.0$' /proc/"$pid"/task/*/status; do sleep 0.1; done`, disk)
	n.background(args...)
	done := n.Sh(`pid=$(systemctl show -p MainPID --value highwater-agent); count() { grep -cE 'pwrite64.* = [0-9]' /run/writes || true; }
		until [ "$(count)" -ge "$1" ]; do sleep 0.05; done; kill -9 "$pid"; sleep 0.5; count`, fmt.Sprint(writes))
	if strings.TrimSpace(done) != fmt.Sprint(writes) {
		n.t.Fatalf("the kill came after %s writes:\n%s", done, n.Run("cat", "/run/writes"))
	}
}

func TestKillAndPowerCutWhileAPartitionGrows(t *testing.T) {
	n := start(t)
	n.installShims()
	n.WriteFile("/etc/systemd/system/highwater-agent.service.d/once.conf", "[Service]\nRestart=no\n")
	n.Sh(`systemctl disable -q highwater-agent; sync -f /`)
	// After the fourth of a GPT's six writes, its header names the backup array.
	for i, moment := range moments("4", "1", "2", "resize2fs-before", "3", "5", "6", "ModifyVolume", "resize2fs-after") {
		for _, cut := range []bool{false, true} {
			n.part(fmt.Sprintf("%s, power cut %t", moment, cut), func(n node) {
				path, writes := fmt.Sprintf("/data-%d-%t", i, cut), 0
				id := n.mountPlain(path, "ext4", gptTable, fakeaws.VolumeSpec{SizeGiB: 1})
				old, table := n.tableOf(n.Device(id))
				n.ctl("adopt", path)
				w := n.Write(labtest.Load{Dir: path, Rate: mib / 4, FileSize: mib / 4})
				if _, err := fmt.Sscan(moment, &writes); err == nil {
					n.killAfterWrites(n.Device(id), writes, "expand", path, "--by", "1GiB")
				} else {
					killed := n.killAt(moment)
					n.background("expand", path, "--by", "1GiB")
					killed()
				}
				if cut {
					n.PowerCut()
				}
				n.Run("mountpoint", path)
				sectors, between := n.tableOf(n.Device(id))
				if isNew := writes >= 4 || strings.HasPrefix(moment, "resize2fs"); between != table || (sectors != old) != isNew {
					n.t.Errorf("partition 1 has %d sectors, from %d, in\n%s", sectors, old, between)
				}
				n.Sh(`while systemctl is-active -q highwater-agent; do sleep 0.1; done; systemctl start highwater-agent`) // strace delays its end
				n.awaitGrowth(path, 1)
				if n.checkTable(n.Device(id), table); n.volume(id).SizeGiB != 2 || n.Size(path) < 3*gib/2 {
					n.t.Errorf("%s on %+v", api.Size(n.Size(path)), n.volume(id))
				}
				if n.Sh(`test "$(od -An -j 584 -N 8 -t u8 "$1" | xargs)" = 2`, n.Device(id)); !cut { // the header names its own array again
					w.Stop()
				}
				w.Verify()
				n.Sh(`agentctl forget "$1"; umount "$1" || umount "$1"; e2fsck -fn "$2"; sed -i '$d' /etc/fstab; sync -f /`, path, n.Device(id)+"1")
			})
		}
	}
}
