//go:build guest

package scenarios

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/labtest"
	"highwater/internal/replay"
)

// quickChanges lets a volume be changed again after a second instead of after minutes.
func quickChanges() labtest.Option {
	return labtest.Cloud(fakeaws.Options{Delays: fakeaws.Delays{OptimizeMin: time.Second, OptimizePerTiB: time.Second}})
}

func TestGrowthInPlaceAndItsFallbackUnderAWriter(t *testing.T) {
	n := start(t, quickChanges())
	n.ctl("init", "/data", "--size", "24GiB", "--fs", "ext4")
	n.fillTo("/data", 45)
	dense := n.Write(labtest.Load{Dir: "/data", Rate: mib, FileSize: mib})
	bulk := n.Write(labtest.Load{Dir: "/data", Rate: 200 * mib, Pad: true})
	if e := n.awaitGrowth("/data", 1); !e.InPlace || len(n.Cloud.Volumes()) != 1 {
		t.Errorf("%+v", e)
	}
	n.inject(fakeaws.Fault{Kind: fakeaws.ModifyStall})
	n.fillTo("/data", 65)
	n.Eventually("a volume is attached instead", func() bool {
		return slices.ContainsFunc(n.events("/data", api.EventGrow), func(e api.Event) bool { return !e.InPlace })
	})
	n.awaitCondition("modify-stalled")
	bulk.Stop()
	n.Cloud.ClearFaults()
	n.Eventually("the stalled change arrives", func() bool { return n.Cloud.Volumes()[0].Modification != "modifying" })
	paid := n.provisionedGiB()
	n.ctl("expand", "/data", "--to", fmt.Sprint(paid, "GiB"))
	if dense.Stop(); n.provisionedGiB() != paid || n.Size("/data") < int64(paid)*gib*97/100 {
		t.Errorf("%d GiB paid for, then %d, and df shows %s", paid, n.provisionedGiB(), api.Size(n.Size("/data")))
	}
}

func TestKillAndPowerCutDuringGrowthInPlace(t *testing.T) {
	n := start(t, quickChanges())
	n.installShims()
	n.ctl("init", "/data", "--size", "30GiB")
	w := n.Write(labtest.Load{Dir: "/data", Rate: mib / 2, FileSize: mib / 2})
	for i, moment := range []string{"ModifyVolume", "pvresize-before", "pvresize-after"} {
		n.awaitCalm()
		killed := n.killAt(moment)
		n.background("expand", "/data", "--by", "2GiB")
		killed()
		n.awaitGrowth("/data", i+1)
	}
	n.awaitCalm()
	n.cutPowerAt("pvresize-during", "expand", "/data", "--by", "2GiB")
	n.awaitGrowth("/data", 4)
	w.Verify()
	n.Sh(`device=$(findmnt -no SOURCE /data); umount /data || umount /data; xfs_repair -n "$device"; mount /data`)
	if n.noLeak(1); n.provisionedGiB() != 38 || n.Size("/data") < 37*gib {
		t.Errorf("%d GiB paid for, and df shows %s", n.provisionedGiB(), api.Size(n.Size("/data")))
	}
	if e := n.ctl("expand", "/data", "--by", "2GiB"); !strings.Contains(e, "by adding") || len(n.events("/data", api.EventFailure)) > 0 {
		t.Errorf("the fifth change of the day was not foreseen: %s", e)
	}
}

func TestATracePlayedForRealMatchesItsReplay(t *testing.T) {
	// With more used at first, the trigger fires within the writer's first seconds, and the first step
	// depends on where in a sampling interval the writer began, which no trace records.
	const rate, seconds = 1000 * mib, 115
	n := start(t)
	n.ctl("init", "/data")
	n.fillTo("/data", 20)
	n.Run("sleep", "3")
	n.Write(labtest.Load{Dir: "/data", Rate: rate, Total: rate * seconds, Pad: true}).Finish()
	n.awaitCalm()
	played := n.events("/data", api.EventGrow)

	n.WriteFile("/tmp/trace.csv",
		fmt.Sprintf("seconds,used_bytes\n0,%d\n3,%[1]d\n%d,%d\n%d,%[3]d\n", 20*gib, 3+seconds, 20*gib+rate*seconds, 30+seconds))
	var replayed struct{ Changes []replay.Change }
	n.JSON(&replayed, "agentctl", "replay", "/tmp/trace.csv", "--latency", fmt.Sprintf("%.0fs", played[len(played)-1].Seconds), "--json")
	total, step := 100, 0
	for i, c := range replayed.Changes {
		total, step = total+c.GiB, max(step, c.GiB)
		if i < len(played) && played[i].InPlace != (c.Kind == replay.KindModify) {
			t.Errorf("purchase %d is of another kind", i+1)
		}
	}
	for _, e := range played {
		t.Logf("played: %s, in place %t, in %.1f s", e.To-e.From, e.InPlace, e.Seconds)
	}
	t.Logf("replayed: %+v; %d GiB against %d played", replayed.Changes, total, n.provisionedGiB())
	if more, gap := len(played)-len(replayed.Changes), n.provisionedGiB()-total; len(played) < 2 ||
		max(more, -more) > 1 || max(gap, -gap) > step {
		t.Error("they differ by more than a step")
	}
}
