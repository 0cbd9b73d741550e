package replay_test

import (
	"encoding/xml"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/replay"
	"highwater/trend"
)

func shrinking(t *testing.T, latency time.Duration) replay.Options {
	o := withDefaults(t, trend.Auto, latency)
	o.Settings.Shrink = true
	return o
}

// checkReleases holds the changes to the model's rules, written out here apart from the policy's own constants.
func checkReleases(t *testing.T, trace replay.Trace, r replay.Report) {
	sizes, gone, use := map[int]int{0: int(r.InitialGiB)}, map[int]bool{}, trace.Cursor()
	total := int(r.InitialGiB)
	for _, c := range r.Changes {
		if gone[c.Volume] {
			t.Errorf("%+v changes a released volume", c)
		}
		if c.Kind == replay.KindRelease {
			share := float64(use.Used(c.Ordered)) * float64(-c.GiB) / float64(total)
			if gone[c.Volume] = true; c.GiB != -sizes[c.Volume] || c.Ready-c.Ordered < 40+share/(125*api.MiB) {
				t.Errorf("%+v of a volume of %d GiB that holds %.0f bytes", c, sizes[c.Volume], share)
			}
		}
		sizes[c.Volume] += c.GiB
		total += c.GiB
	}
	if r.Volumes > 27 || total < 100 {
		t.Errorf("%d volumes, and %d GiB at the end", r.Volumes, total)
	}
}

func TestTheGuaranteesHoldWhileShrinking(t *testing.T) {
	ended := map[bool]int{}
	for seed, filesystem := range []string{"xfs", "btrfs"} {
		for latency, rate := range map[time.Duration]float64{10 * time.Second: 500, time.Minute: 250} {
			trace, o := burstsOf(rand.New(rand.NewPCG(uint64(seed), 0)), rate), shrinking(t, latency)
			o.Settings.Making.Filesystem = filesystem
			r := replay.Run(trace, o)
			if checkReleases(t, trace, r); r.SecondsFull+r.SecondsHeld > 0 || latency < time.Minute && r.SecondsOver90 > 0 {
				t.Errorf("seed %d at %s: %+v", seed, latency, r.Result)
			}
			for _, s := range r.Shrinks() {
				ended[!s.CalledOff]++
			}
		}
	}
	if ended[true] == 0 || ended[false] == 0 {
		t.Errorf("%d shrinks ended and %d were called off", ended[true], ended[false])
	}
}

func TestShrinkingKnowsNoFuture(t *testing.T) {
	trace, o := burstsOf(rand.New(rand.NewPCG(1, 1)), 500), shrinking(t, 10*time.Second)
	cut := trace[:len(trace)/2]
	whole, half := replay.Run(trace, o), replay.Run(cut, o)
	past := slices.DeleteFunc(slices.Clone(half.Changes), func(c replay.Change) bool { return c.Ready > cut.Seconds() })
	if len(half.Shrinks()) == 0 || !slices.Equal(past, whole.Changes[:len(past)]) {
		t.Errorf("the first half alone gives %+v, and the whole %+v", past, whole.Changes)
	}
}

func gibAt(pairs ...float64) (trace replay.Trace) {
	for pair := range slices.Chunk(pairs, 2) {
		trace = append(trace, replay.Point{At: pair[0], Used: int64(pair[1] * api.GiB)})
	}
	return trace
}

func TestABurstCallsAReleaseOff(t *testing.T) {
	o, peak := shrinking(t, 10*time.Second), []float64{0, 0, 3000, 600, 3001, 150}
	calm := replay.Run(gibAt(append(peak, 9000, 150)...), o).Shrinks()[0]
	trace := gibAt(append(peak, calm.From+5, 150, calm.From+1005, 600)...)
	r := replay.Run(trace, o)
	shrinks := r.Shrinks()
	if len(shrinks) != 1 || !shrinks[0].CalledOff || shrinks[0].GiB != calm.GiB || r.SecondsOver90 > 0 {
		t.Fatalf("got %+v and %+v", shrinks, r.Result)
	}
	if off := r.CalledOff[0]; off.Ordered != calm.From || off.Usable != off.Triggered+trend.AbortDelay.Seconds() {
		t.Errorf("got %+v", off)
	}
	near(t, "the bill", r.GiBHours, replay.Score(trace, o, r.Changes).GiBHours)
	svg := replay.Plot("burst", trace, r)
	if err := xml.Unmarshal(svg, new(struct{})); err != nil ||
		!strings.Contains(string(svg), "called off (") || !strings.Contains(string(svg), "billed but unusable") {
		t.Errorf("the plot does not show it: %v", err)
	}
}

func TestXFSCopiesLessThanBtrfs(t *testing.T) {
	took := map[string]float64{}
	for _, filesystem := range []string{"xfs", "ext4", "btrfs"} {
		o := shrinking(t, 10*time.Second)
		o.Settings.Making.Filesystem = filesystem
		first := replay.Run(gibAt(0, 0, 3000, 600, 3001, 300, 20000, 300), o).Shrinks()[0]
		took[filesystem] = (first.To - first.From) / float64(first.GiB)
	}
	if took["xfs"] != took["ext4"] || took["xfs"] >= took["btrfs"] {
		t.Errorf("seconds for each GiB released: %v", took)
	}
}

func TestSpaceIsUnusableUntilItIsTakenBack(t *testing.T) {
	r := replay.Score(gibAt(0, 60, 100, 60), plainNode(t), nil, replay.CalledOff{Ordered: 10, Triggered: 30, Usable: 40, GiB: 50})
	near(t, "seconds full", r.SecondsFull, 30)
}

func TestAnHourlyPeakDoesNotFlap(t *testing.T) {
	var pairs []float64
	for hour := 0.0; hour < 48*3600; hour += 3600 {
		pairs = append(pairs, hour, 50, hour+900, 250, hour+1200, 250, hour+1201, 50)
	}
	if shrinks := replay.Run(gibAt(pairs...), shrinking(t, 10*time.Second)).Shrinks(); len(shrinks) > 5 {
		t.Errorf("48 peaks gave %d shrinks: %+v", len(shrinks), shrinks)
	}
}

func TestUseThatFallsInStepsIsCopiedOnce(t *testing.T) {
	o := shrinking(t, 10*time.Second)
	o.Initial = 1000 * api.GiB
	if r := replay.Run(gibAt(0, 450, 7200, 450, 7201, 330, 14400, 330, 14401, 200, 50000, 200), o); len(r.Shrinks()) != 1 || r.FinalGiB > 260 {
		t.Errorf("%+v, ending at %.0f GiB", r.Shrinks(), r.FinalGiB)
	}
}

func TestAGenerousFirstSize(t *testing.T) {
	for name, c := range map[string]struct {
		from, to float64
		shrinks  int
	}{"nearly empty": {100, 100, 1}, "well used": {620, 620, 0}, "filling": {300, 850, 0}, "creeping": {100, 130, 1}} {
		o := shrinking(t, 10*time.Second)
		o.Initial = 1000 * api.GiB
		trace := gibAt(0, c.from, 86400, c.to)
		r := replay.Run(trace, o)
		if checkReleases(t, trace, r); len(r.Shrinks()) != c.shrinks || r.CostOverFloor > 1 {
			t.Errorf("%s: %+v at %.2f of the floor", name, r.Shrinks(), r.CostOverFloor)
		}
	}
}
