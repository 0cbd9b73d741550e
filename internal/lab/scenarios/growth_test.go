//go:build guest

package scenarios

import (
	"strings"
	"testing"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/labtest"
)

func TestEachFilesystemGrowsUnderAWriter(t *testing.T) {
	for fs, options := range map[string][]labtest.Option{"xfs": {labtest.NVMe(), attaching()}, "ext4": {labtest.Atari()}, "btrfs": nil} {
		t.Run(fs, func(t *testing.T) {
			n := start(t, options...)
			n.ctl("init", "/data", "--size", "6GiB", "--fs", fs)
			dense := n.Write(labtest.Load{Dir: "/data", Rate: 4 * mib, FileSize: mib})
			n.Write(labtest.Load{Dir: "/data", Rate: 300 * mib, Total: 8 * gib, Pad: true}).Finish()
			dense.Stop()
			if size := n.Size("/data"); size < 10*gib {
				t.Errorf("the size is %s", api.Size(size))
			}
			n.awaitCalm()
			for _, v := range n.Cloud.Volumes() {
				if !v.Encrypted || v.Type != "gp3" || !v.DeleteOnTermination || v.Tags["highwater:lifecycle"] != "scratch" {
					t.Errorf("want encrypted scratch gp3: %+v", v)
				}
			}
		})
	}
}

func TestFixedTriggerAlone(t *testing.T) {
	n := start(t, labtest.Settings("defaults:\n  trend_trigger: false\n"))
	n.ctl("init", "/data", "--size", "200GiB")
	n.fillTo("/data", 80)
	n.awaitCalm()
	if paid := n.provisionedGiB(); paid != 200 {
		t.Fatalf("%d GiB at 80%% used", paid)
	}
	n.fillTo("/data", 92)
	if e := n.awaitGrowth("/data", 1); e.Cause.Trigger != "fixed" || e.Cause.Used < e.Cause.Limit || e.To <= e.From {
		t.Errorf("event %+v, cause %+v", e, e.Cause)
	}
	if n.Free("/data")*10 < n.Size("/data") {
		t.Error("still over 90% after a growth")
	}
}

func TestTrendTriggerAloneFiresBeforeTheThreshold(t *testing.T) {
	n := start(t, labtest.Settings("defaults:\n  fixed_trigger: false\n"))
	n.ctl("init", "/data", "--size", "200GiB")
	n.fillTo("/data", 70) // a lone jump, which is no rate
	w := n.Write(labtest.Load{Dir: "/data", Rate: 700 * mib, Pad: true})
	e := n.awaitGrowth("/data", 1)
	w.Stop()
	if c := e.Cause; c.Trigger != "trend" || c.Used >= c.Limit || c.Rate < 300*mib || c.Rate > 1400*mib {
		t.Errorf("cause %+v", c)
	}
}

func TestGrowsWhenInodesRunOut(t *testing.T) {
	n := start(t)
	_, device := n.AddDisk(40)
	n.Sh(`vgcreate vg "$1"; lvcreate -y -n lv -l 100%FREE vg; mkfs.ext4 -q -N 5000 /dev/vg/lv; mkdir /data; mount /dev/vg/lv /data`, device)
	n.ctl("adopt", "/data")
	before := n.mount("/data").Usage.Inodes
	n.Sh(`cd /data; seq $(( $(stat -fc %d .) - 100 )) | xargs touch`)
	if e := n.awaitGrowth("/data", 1); e.Cause.Trigger != "inodes" {
		t.Errorf("cause %+v", e.Cause)
	}
	n.Sh(`cd /data; seq -f more%g 500 | xargs touch`)
	if after := n.mount("/data").Usage.Inodes; after <= before {
		t.Errorf("%d inodes, and %d before", after, before)
	}
}

func TestTwoMountsGrowAtOnce(t *testing.T) {
	n := start(t, labtest.NVMe(), attaching())
	n.Sh(`agentctl init /a --size 20GiB & a=$!; agentctl init "/b c" --size 20GiB --fs ext4 --keep; wait $a`)
	n.fillTo("/a", 70)
	n.fillTo("/b c", 70)
	a, b := n.awaitGrowth("/a", 1), n.awaitGrowth("/b c", 1)
	if gap := a.Time.Sub(b.Time).Abs().Seconds(); gap >= max(a.Seconds, b.Seconds) {
		t.Errorf("the growths did not overlap: %+v, %+v", a, b)
	}
	n.awaitCalm()
	if n.noLeak(4); len(n.mount("/a").Volumes) != 2 || len(n.mount("/b c").Volumes) != 2 {
		t.Error("status does not show two volumes under each")
	}
	for _, v := range n.Cloud.Volumes() {
		if v.DeleteOnTermination != (v.Tags["highwater:mount"] == "/a") {
			t.Errorf("wrong flag on %+v", v)
		}
	}
}

func TestAdoptUsesFreeExtentsAndThenTakesAfterTheOldVolume(t *testing.T) {
	n := start(t)
	theirs := n.handMake("my-vg", "/data",
		fakeaws.VolumeSpec{SizeGiB: 40, Type: "io2", IOPS: 500, Tags: map[string]string{"team": "a,b: ü"}}, "50%FREE")
	n.ctl("adopt", "/data")
	n.fillTo("/data", 60)
	if e := n.awaitGrowth("/data", 1); len(e.Volumes) != 0 || n.Cloud.Created() != 0 {
		t.Fatalf("bought with extents free: %+v", e)
	}
	n.ctl("expand", "/data", "--to", "50GiB")
	n.awaitCalm()
	volumes := n.Cloud.Volumes()
	if old := volumes[0]; old.ID != theirs || len(old.Tags) != 1 || old.DeleteOnTermination || old.SizeGiB != 40 {
		t.Errorf("the operator's volume was changed: %+v", old)
	}
	if v := volumes[1]; v.SizeGiB != 10 || v.Type != "io2" || v.IOPS != 500 ||
		v.Encrypted || v.DeleteOnTermination || v.Tags["team"] != "a,b: ü" {
		t.Errorf("the new volume does not take after the old: %+v", v)
	}
	n.refused("adopted", "destroy", "/data", "--yes")
	n.ctl("forget", "/data")
	n.refused("not watched", "expand", "/data", "--by", "1GiB")
	if n.Size("/data") < 49*gib || len(n.Cloud.Volumes()) != 2 {
		t.Error("forget changed something")
	}
}

func TestMaximumIsReachedAndNeverPassed(t *testing.T) {
	n := start(t, labtest.Slots(4), labtest.Settings("defaults:\n  max_size: 60GiB\n"))
	n.ctl("init", "/data", "--size", "10GiB")
	for i := 1; n.provisionedGiB() < 60; i++ {
		n.fillTo("/data", 95)
		n.awaitGrowth("/data", i)
	}
	n.fillTo("/data", 97)
	n.awaitCondition("at-maximum")
	if _, exit := n.Try("agentctl", "status"); exit != 2 || n.provisionedGiB() != 60 {
		t.Errorf("status exits with %d, at %d GiB", exit, n.provisionedGiB())
	}
	n.refused("maximum", "expand", "/data", "--by", "1GiB")
	n.Eventually("systemctl shows it", func() bool { return strings.Contains(n.Run("systemctl", "status", "highwater-agent"), "at-maximum:") })
}

func TestRebootWithTheDisksInAnotherOrder(t *testing.T) {
	n := start(t, labtest.NVMe(), attaching())
	n.ctl("init", "/data", "--size", "20GiB")
	foreign, device := n.AddDisk(5)
	n.Run("mkfs.ext4", "-q", device)
	n.ctl("expand", "/data", "--by", "5GiB")
	w := n.Write(labtest.Load{Dir: "/data", Rate: 20 * mib, Total: 20 * mib, FileSize: mib})
	w.Finish()
	first := n.Cloud.Volumes()[0].ID
	before := n.Device(first)
	n.Reboot()
	if n.Device(first) == before {
		t.Fatal("the disks kept their names")
	}
	n.awaitCalm()
	w.Verify()
	n.fillTo("/data", 80)
	n.awaitGrowth("/data", 2)
	n.Run("e2fsck", "-fn", n.Device(foreign))
	n.noLeak(3)
}
