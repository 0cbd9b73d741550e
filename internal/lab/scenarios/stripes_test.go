//go:build guest

package scenarios

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/labtest"
)

// lvs returns the words of a report on every LV of the group of /data, hidden ones too.
func (n node) lvs(args ...string) []string {
	n.t.Helper()
	return strings.Fields(n.Run(slices.Concat([]string{"lvs", "--noheadings", "--all"}, args, []string{n.mount("/data").VG})...))
}

// stripesOf checks that all of /data is spread over so many volumes, with no extent left over.
func (n node) stripesOf(want int) {
	n.t.Helper()
	got := n.lvs("--segments", "-o", "stripes,vg_free_count", "-S", "segtype=striped && stripes>1 || segtype=linear && lv_role=public")
	for segment := range slices.Chunk(got, 2) {
		if segment[0] != strconv.Itoa(want) || segment[1] != "0" {
			n.t.Errorf("a segment has %s stripes, want %d, and %s extents are free", segment[0], want, segment[1])
		}
	}
	if len(got) == 0 {
		n.t.Error("LVM lists no segment")
	}
}

// volumesOf waits until the account holds volumes of just these sizes, oldest first.
func (n node) volumesOf(gibs ...int) {
	n.t.Helper()
	n.Eventually("the volumes have the sizes wanted", func() bool {
		return slices.EqualFunc(n.Cloud.Volumes(), gibs, func(v fakeaws.Volume, gib int) bool { return v.SizeGiB == gib })
	})
}

func (n node) checkXFS() {
	n.t.Helper()
	n.Sh(`device=$(findmnt -no SOURCE "$1"); umount "$1" || umount "$1"; xfs_repair -n "$device"; mountpoint -q "$1" || mount "$1"`, "/data")
}

// faultAfter lets so many calls of an action succeed, and then injects the fault.
func (n node) faultAfter(calls int32, f fakeaws.Fault) {
	var passed atomic.Int32
	var turn sync.Mutex
	n.Cloud.Intercept(func(action string, after bool) {
		switch {
		case action != f.Action:
		case !after: // the calls of a set come side by side, and have to be told apart
			turn.Lock()
			time.Sleep(200 * time.Millisecond)
			turn.Unlock()
		case passed.Add(1) == calls:
			if err := n.Cloud.Inject(f); err != nil {
				n.t.Error(err)
			}
		}
	})
}

func (n node) endFaults() {
	n.Cloud.Intercept(nil)
	n.Cloud.ClearFaults()
}

func TestStripesGrowByFullSets(t *testing.T) {
	n := start(t, labtest.NVMe(), attaching())
	n.installShims()
	n.ctl("init", "/data", "--size", "24GiB", "--stripes", "3")
	n.volumesOf(8, 8, 8)
	if m := n.mount("/data"); m.Stripes != 3 || !strings.Contains(n.Run("xfs_info", "/data"), "swidth=") ||
		strings.Contains(n.Run("xfs_info", "/data"), "swidth=0") {
		t.Errorf("status says %d stripes, and XFS:\n%s", m.Stripes, n.Run("xfs_info", "/data"))
	}
	w := n.Write(labtest.Load{Dir: "/data", Rate: mib, FileSize: mib / 2})
	growths := 0
	grown := func(n node) {
		n.t.Helper()
		growths++
		if e := n.awaitGrowth("/data", growths); len(e.Volumes) != 3 {
			n.t.Errorf("%+v", e)
		}
		n.awaitCalm()
		n.noLeak(3 + 3*growths)
		n.stripesOf(3)
	}
	n.part("a trigger", func(n node) {
		n.fillTo("/data", 85)
		grown(n)
		n.Sh(`rm /data/tmp.*`)
	})
	for _, f := range []fakeaws.Fault{{Kind: fakeaws.Quota, Action: "CreateVolume"}, {Kind: fakeaws.NoSlot, Action: "AttachVolume"}} {
		n.part("the last of a set meets "+string(f.Kind), func(n node) {
			defer n.endFaults()
			made, size := n.Cloud.Created(), n.Size("/data")
			n.faultAfter(2, f)
			if out, exit := n.Try("agentctl", "expand", "/data", "--by", "3GiB"); exit == 0 {
				n.t.Fatalf("it grew: %s", out)
			}
			n.Eventually("the partial set is deleted", func() bool { return len(n.Cloud.Volumes()) == 3+3*growths })
			if n.noLeak(3 + 3*growths); n.Cloud.Created() < made+2 || n.Size("/data") != size {
				n.t.Errorf("%d volumes were made, and the size went from %d to %d", n.Cloud.Created()-made, size, n.Size("/data"))
			}
		})
	}
	for _, moment := range moments("AttachVolume", "CreateVolume", "vgextend-during", "lvextend-before", "lvextend-after") {
		n.part("a kill at "+moment, func(n node) {
			killed := n.killAt(moment)
			n.background("expand", "/data", "--by", "3GiB")
			killed()
			grown(n)
		})
	}
	w.Stop()
	for _, moment := range longMoments("vgextend-during") {
		n.cutPowerAt(moment, "expand", "/data", "--by", "3GiB")
		grown(n)
		w.Verify()
	}
	n.checkXFS()
	n.ctl("destroy", "/data", "--yes")
	n.volumesOf()
}

func TestStripesGrowInPlace(t *testing.T) {
	n := start(t, quickChanges())
	n.installShims()
	n.ctl("init", "/data", "--size", "40GiB", "--stripes", "2")
	w := n.Write(labtest.Load{Dir: "/data", Rate: mib, FileSize: mib / 2})
	n.ctl("expand", "/data", "--by", "4GiB")
	if e := n.awaitGrowth("/data", 1); !e.InPlace || len(e.Volumes) != 2 {
		t.Errorf("%+v", e)
	}
	n.volumesOf(22, 22)
	n.stripesOf(2)

	settled := func() {
		n.awaitCalm()
		n.Eventually("the changes are complete", func() bool {
			return !slices.ContainsFunc(n.Cloud.Volumes(), func(v fakeaws.Volume) bool { return v.Modification != "completed" })
		})
	}
	settled()
	killed := n.killAt("ModifyVolume")
	n.background("expand", "/data", "--by", "4GiB")
	killed()
	n.awaitGrowth("/data", 2)
	n.volumesOf(24, 24)
	n.stripesOf(2)

	// One stripe grows and EC2 refuses the other: the space has to come from a new set.
	settled()
	size := n.Size("/data")
	n.faultAfter(1, fakeaws.Fault{Kind: fakeaws.ModifyLimit, Action: "ModifyVolume"})
	n.ctl("expand", "/data", "--by", "4GiB")
	n.endFaults()
	if n.noLeak(4); n.Size("/data") < size+4*gib*95/100 {
		t.Errorf("it grew from %s to %s", api.Size(size), api.Size(n.Size("/data")))
	}
	if got := slices.Compact(n.lvs("--segments", "-o", "stripes")); !slices.Equal(got, []string{"2"}) {
		t.Errorf("the segments have %s stripes", got)
	}
	t.Logf("%d GiB are paid for, and df shows %s", n.provisionedGiB(), api.Size(n.Size("/data")))
	w.Stop()
	n.checkXFS()
}

// longMoments are those that cost a boot each: of the first two, make test plays none.
func longMoments(all ...string) []string { return moments(append([]string{""}, all...)...)[1:] }
