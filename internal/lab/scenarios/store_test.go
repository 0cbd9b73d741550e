//go:build guest

package scenarios

import (
	"slices"
	"strings"
	"testing"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/labtest"
)

// awaitStore waits until /data is mounted and uses so many local disks.
func (n node) awaitStore(use string, disks int) {
	n.t.Helper()
	n.ctl("wait", "--timeout", "90s", "/data")
	n.Eventually("/data uses its local disks", func() bool {
		m := n.mount("/data")
		return m.Usage != nil && m.Activity == "" && m.InstanceStore != nil && m.InstanceStore.Use == use && m.InstanceStore.Disks == disks
	})
}

func TestScratchOnInstanceStore(t *testing.T) {
	n := start(t, labtest.NVMe(), labtest.LocalDisks(10, 10, 1), attaching())
	n.installShims()
	theirs := n.LocalDisks()[2]
	n.Sh(`mkfs.ext4 -q "$1"`, n.Device(theirs))
	fingerprint := func() string { return n.Sh(`head -c 8M "$1" | cksum`, n.Device(theirs)) }
	before := fingerprint()

	n.refused("cannot be kept", "init", "/data", "--instance-store", "scratch", "--keep")
	n.ctl("init", "/data", "--instance-store", "scratch", "--owner", "nobody", "--mode", "1770")
	n.awaitStore(api.StoreScratch, 2)
	n.refused("cannot be kept", "keep", "/data")
	w := n.Write(labtest.Load{Dir: "/data", Rate: mib, FileSize: mib / 2})
	if size := n.Size("/data"); n.Cloud.Created() != 0 || size < 19*gib || size > 20*gib {
		t.Fatalf("%d volumes were bought, and the size is %s", n.Cloud.Created(), api.Size(size))
	}
	n.fillTo("/data", 88)
	n.awaitGrowth("/data", 1)
	n.awaitCalm()
	w.Stop()
	bought := len(n.Cloud.Volumes())
	if n.noLeak(bought); bought == 0 {
		t.Error("it grew without a volume")
	}

	n.Sh(`rm /data/tmp.*`)
	n.Reboot()
	n.awaitStore(api.StoreScratch, 2)
	w.Verify()
	if n.noLeak(bought); fingerprint() != before {
		t.Error("the local disk with a filesystem has changed")
	}

	made := 1
	madeAgain := func() {
		t.Helper()
		made++
		n.awaitEvent("/data", api.EventInit, made)
		n.awaitStore(api.StoreScratch, 2) // as many as it had: the third is the operator's again
		n.volumesOf()
		n.awaitCalm()
		if got := n.Sh(`ls -A /data; stat -c '%U %a' /data; grep -c /data /etc/fstab; vgs --noheadings -o ` +
			`pv_count,vg_missing_pv_count`); strings.Join(strings.Fields(got), " ") != "nobody 1770 1 2 0" || n.Size("/data") < 19*gib {
			t.Errorf("files, owner, mode, lines in fstab, disks and missing disks: %q; the size is %s", got, api.Size(n.Size("/data")))
		}
		n.Write(labtest.Load{Dir: "/data", Total: 4 * mib}).Finish()
		n.Sh(hasOption)
	}
	n.Sh(addOption)
	n.StopStart()
	madeAgain()

	for _, moment := range longMoments("DetachVolume", "DeleteVolume") {
		n.ctl("expand", "/data", "--by", "2GiB")
		n.awaitCalm()
		n.Run("systemctl", "disable", "highwater-agent")
		n.StopStart()
		killed := n.killAt(moment)
		n.Run("systemctl", "enable", "--now", "highwater-agent")
		killed()
		madeAgain()
	}

	n.ctl("expand", "/data", "--by", "2GiB")
	n.ctl("destroy", "/data", "--yes")
	n.volumesOf()
	n.Sh(`! grep /data /etc/fstab /proc/mounts`)
	n.ctl("init", "/again", "--instance-store", "scratch") // destroy has left the disks blank
}

// An operator's edit of fstab, and the check that it holds.
const (
	addOption = `sed -i '\, /data ,s/defaults/nosuid/' /etc/fstab; sync -f /`
	hasOption = `findmnt -no OPTIONS /data | grep nosuid; grep nosuid,nofail /etc/fstab`
)

// cacheIsClean checks that /data has a write-through cache which holds nothing that EBS lacks.
func (n node) cacheIsClean() {
	n.t.Helper()
	got := n.lvs("-o", "cache_mode,cache_dirty_blocks", "-S", "segtype=cache")
	if !slices.Equal(got, []string{"writethrough", "0"}) {
		n.t.Errorf("the cache's mode and dirty blocks are %q", got)
	}
}

// rewrite overwrites a file in place, reads it until it is cached, and returns its checksum.
func (n node) rewrite() string {
	n.t.Helper()
	n.Sh(`dd if=/dev/urandom of=/data/hot bs=1M count=16 oflag=direct conv=notrunc,fsync; sync /data`)
	n.reread()
	n.reread()
	return n.reread()
}

func (n node) reread() string {
	n.t.Helper()
	return n.Run("bash", "-o", "pipefail", "-c", "dd if=/data/hot bs=1M iflag=direct | cksum")
}

func (n node) intact(w *labtest.Writer, hot string) {
	n.t.Helper()
	if w.Verify(); n.reread() != hot {
		n.t.Error("a synced overwrite is lost")
	}
}

// The disks have the size of an r5d.4xlarge's, for which LVM's own choice of chunk is too small.
func TestCacheOutlastsItsDisks(t *testing.T) {
	n := start(t, quickChanges(), labtest.LocalDisks(280, 280))
	n.ctl("init", "/data", "--size", "20GiB", "--instance-store", "cache")
	n.awaitStore(api.StoreCache, 2)
	w := n.Write(labtest.Load{Dir: "/data", Rate: mib, FileSize: mib / 2})
	n.rewrite()
	n.fillTo("/data", 85)
	n.awaitGrowth("/data", 1)
	n.awaitCalm()
	n.cacheIsClean()
	if paid, size := int64(n.provisionedGiB())*gib, n.Size("/data"); paid <= 20*gib || size > paid || size < paid*97/100 {
		t.Errorf("%s of EBS is paid for, and df shows %s", api.Size(paid), api.Size(size))
	}
	n.Sh(`rm /data/tmp.*`)
	hot := n.rewrite()

	// The kernel takes every block of a cache that was cut off for dirty, and then writes to the cache alone.
	// Slow volumes keep it from cleaning them before that would show.
	n.Sh(addOption)
	n.Throttle(16 * mib)
	n.PowerCut()
	n.awaitStore(api.StoreCache, 2)
	n.Sh(hasOption)
	n.cacheIsClean()
	n.intact(w, hot)
	hot = n.rewrite()
	n.PowerOff()
	n.Throttle(0)

	n.StopStart()
	n.awaitStore(api.StoreCache, 2)
	n.intact(w, hot)
	n.cacheIsClean()
	n.awaitCalm()
	hot = n.rewrite()

	n.StopStartWithoutLocalDisks()
	n.awaitStore(api.StoreCache, 0)
	n.awaitCondition("uncached")
	n.intact(w, hot)
	n.ctl("expand", "/data", "--by", "2GiB")
	n.noLeak(n.Cloud.Created())
	n.checkXFS()
}

func TestScratchMovedToEBSOutlastsAStop(t *testing.T) {
	n := start(t, labtest.NVMe(), labtest.LocalDisks(1), labtest.Settings("defaults: {strategy: attach, min_free: 0, trend_trigger: false}"))
	n.ctl("init", "/data", "--instance-store", "scratch")
	n.ctl("expand", "/data", "--by", "2GiB")
	n.ctl("pause")
	w := n.Write(labtest.Load{Dir: "/data", Total: 4 * mib})
	w.Finish()
	vg := n.mount("/data").VG
	spare, err := n.Instance.AddVolume(fakeaws.VolumeSpec{SizeGiB: 2, Tags: n.Cloud.Volumes()[0].Tags})
	if err != nil {
		t.Fatal(err)
	}
	n.Sh(`vgextend "$1" "$2"; pvmove --interval 1 "$3"`, vg, n.Device(spare.ID), n.Device(n.LocalDisks()[0]))
	n.StopStart()
	n.awaitCondition("cannot-grow")
	n.Run("vgreduce", "--removemissing", vg)
	n.ctl("init", "/data")
	w.Verify()
	n.noLeak(2)
	if out := n.ctl("keep", "/data"); !strings.Contains(out, "2 volumes will outlive") {
		t.Error(out)
	}
}

func TestCacheDiskFailsUnderTheMount(t *testing.T) {
	n := start(t, labtest.NVMe(), labtest.LocalDisks(4), attaching())
	n.installShims()
	for i, moment := range moments("lvconvert-before", "lvconvert-after", "vgextend-after") {
		if i > 0 {
			n.ctl("destroy", "/data", "--yes")
			n.volumesOf()
		}
		killed := n.killAt(moment)
		n.background("init", "/data", "--size", "20GiB", "--stripes", "2", "--instance-store", "cache")
		killed()
		n.awaitEvent("/data", api.EventInit, i+1)
		n.awaitStore(api.StoreCache, 1)
	}
	w := n.Write(labtest.Load{Dir: "/data", Rate: mib, FileSize: mib / 2})
	n.ctl("expand", "/data", "--by", "4GiB")
	n.stripesOf(2)
	n.noLeak(4)
	n.cacheIsClean()
	hot := n.rewrite()
	w.Stop()

	w2 := n.Write(labtest.Load{Dir: "/data", Rate: mib, FileSize: mib / 2})
	n.Eventually("a file is written", func() bool { return w2.Tally().Files > 0 })
	n.Run("systemd-run", "--unit", "user", "--working-directory", "/data", "sleep", "1000")
	n.Sh(addOption)
	n.PullLocal(n.LocalDisks()[0])
	n.Eventually("a write fails", func() bool { return w2.Tally().Failed > 0 })
	t.Logf("the writer met: %+v", w2.Halt())
	n.Run("systemctl", "reload", "highwater-agent") // spares the wait for the next inspection
	n.awaitCondition("cache-failed")
	n.Run("systemctl", "stop", "user")
	n.awaitCondition("uncached")
	n.awaitStore(api.StoreCache, 0)
	n.intact(w, hot)
	w2.Verify()
	n.Sh(hasOption)
	n.Write(labtest.Load{Dir: "/data", Total: 4 * mib}).Finish()
	n.checkXFS()

	n.StopStart()
	n.awaitStore(api.StoreCache, 1)
	n.awaitCalm()
	n.Sh(`umount /data || umount /data; vgchange -an "$1"; systemctl reload highwater-agent`, n.mount("/data").VG)
	n.Eventually("it is back after a deactivation by hand", func() bool { _, exit := n.Try("mountpoint", "/data"); return exit == 0 })
	n.awaitStore(api.StoreCache, 1)
	n.ctl("forget", "/data")
	n.StopStart()
	n.Run("mountpoint", "/data") // without the agent's help
	n.intact(w, hot)
}

// The steps are the manual's.
func TestCachedMountComesBackByHandWithoutTheState(t *testing.T) {
	n := start(t, labtest.LocalDisks(4))
	n.ctl("init", "/data", "--size", "20GiB", "--instance-store", "cache")
	n.awaitStore(api.StoreCache, 1)
	vg, hot := n.mount("/data").VG, n.rewrite()
	n.Sh(`systemctl stop highwater-agent; rm -r /var/lib/highwater; sync -f /`)
	n.StopStart()
	n.refused("if that holds data", "init", "/data")
	n.Sh(`lvconvert --yes --uncache "$1/data"; vgreduce --removemissing "$1"; lvchange -kn -ay "$1/data"; mount /data || mountpoint /data`, vg)
	n.ctl("adopt", "/data")
	n.Reboot()
	if n.awaitCalm(); n.reread() != hot {
		t.Error("the data has changed")
	}
	n.noLeak(1)
}
