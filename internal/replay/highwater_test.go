package replay_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"highwater/agent/settings"
	"highwater/internal/api"
	"highwater/internal/replay"
	"highwater/trend"
)

func withDefaults(t *testing.T, strategy trend.Strategy, latency time.Duration) replay.Options {
	s, err := new(settings.Settings).For("/data", settings.Layer{"strategy": string(strategy)})
	if err != nil {
		t.Fatal(err)
	}
	return replay.Options{Initial: 100 * api.GiB, Latency: latency, Slots: 27, Settings: s}
}

// checkAllowed holds the changes to EC2's rules, written out here apart from the policy's own constants.
func checkAllowed(t *testing.T, changes []replay.Change) (totalGiB int) {
	sizes, changed := []int{100}, map[int][]float64{}
	for _, c := range changes {
		if c.Kind == replay.KindAttach {
			sizes = append(sizes, 0)
		} else if earlier := changed[c.Volume]; len(earlier) > 0 {
			n := len(earlier)
			if c.Ordered-earlier[n-1] < max(300, 6*3600*float64(sizes[c.Volume])/1024) || n >= 4 && c.Ordered-earlier[n-4] < 86400 {
				t.Errorf("EC2 would refuse %+v after changes at %v", c, earlier)
			}
		}
		if sizes[c.Volume] += c.GiB; c.Kind == replay.KindModify {
			changed[c.Volume] = append(changed[c.Volume], c.Ordered)
		}
		totalGiB += c.GiB
	}
	if totalGiB += 100; len(sizes) > 27 || totalGiB > 8192 {
		t.Errorf("%d volumes of %d GiB", len(sizes), totalGiB)
	}
	return totalGiB
}

func TestAnySteadyRateReachesTheMaximumWithoutFilling(t *testing.T) {
	const top = 8*api.TiB - api.GiB
	for _, strategy := range []trend.Strategy{trend.Auto, trend.Attach} {
		for _, rate := range []float64{8, 25, 45, 70, 125, 180, 250, 333, 420, 500} {
			for _, latency := range []time.Duration{10 * time.Second, time.Minute} {
				trace, o := replay.Trace{{}, {At: top / (rate * api.MiB), Used: top}}, withDefaults(t, strategy, latency)
				changes := replay.Highwater(trace, o).Changes
				if total, full := checkAllowed(t, changes), replay.Score(trace, o, changes).SecondsFull; total != 8192 || full > 0 {
					t.Errorf("%s at %v MiB/s and %s: ends at %d GiB, and is full for %.0f s", strategy, rate, latency, total, full)
				}
			}
		}
	}
}

// burstsOf is a day of rests, slow writes, deletes and bursts, of which the first may come at any level.
func burstsOf(r *rand.Rand, mibPerSecond float64) replay.Trace {
	trace := replay.Trace{{}}
	for p := trace[0]; p.At < 86400 && p.Used < 5*api.TiB; trace = append(trace, p) {
		seconds := 1 + r.Float64()*900
		switch r.IntN(8) {
		case 0:
			seconds, p.Used = 1, int64(float64(p.Used)*r.Float64())
		case 1:
			p.Used += int64(seconds * mibPerSecond * api.MiB)
		case 2, 3, 4:
			p.Used += int64(seconds * r.Float64() * 40 * api.MiB)
		}
		p.At += seconds
	}
	return trace
}

// These are the guarantees of docs/policy.md.
func TestBurstsFromRest(t *testing.T) {
	for seed := range uint64(25) {
		for _, c := range []struct {
			rate    float64
			latency time.Duration
			under90 bool
		}{{500, 10 * time.Second, true}, {250, time.Minute, false}} {
			strategy := []trend.Strategy{trend.Auto, trend.Attach}[seed%2]
			trace, o := burstsOf(rand.New(rand.NewPCG(seed, 0)), c.rate), withDefaults(t, strategy, c.latency)
			changes := replay.Highwater(trace, o).Changes
			checkAllowed(t, changes)
			if r := replay.Score(trace, o, changes); r.SecondsFull > 0 || c.under90 && r.SecondsOver90 > 0 {
				t.Errorf("seed %d, %+v: %+v", seed, c, r)
			}
		}
	}
}

// One growth runs at a time, so a burst that starts as a small step is ordered has to wait for two.
func TestABurstAtAnyMomentOfASlowGrowth(t *testing.T) {
	for _, initial := range []float64{100, 120, 150, 200, 400} {
		for _, shrink := range []bool{false, true} {
			o := withDefaults(t, trend.Auto, time.Minute)
			o.Initial, o.Settings.Shrink = int64(initial*api.GiB), shrink
			creep := func(at float64) replay.Point {
				return replay.Point{At: at, Used: int64((0.7*initial + at/100) * api.GiB)}
			}
			changes := replay.Highwater(replay.Trace{creep(0), creep(50 * initial)}, o).Changes
			for _, c := range changes[:3] {
				for _, after := range []float64{-4, -2, 0, 2, 30, 59} {
					from := creep(c.Ordered + after)
					trace := replay.Trace{creep(0), from, {At: from.At + 600, Used: from.Used + 600*250*api.MiB}}
					if r := replay.Run(trace, o); r.SecondsFull+r.SecondsHeld > 0 {
						t.Errorf("%v GiB, shrink %t, %v s after %+v: full for %.1f s, held %v", initial, shrink, after, c, r.SecondsFull, r.Holds)
					}
				}
			}
		}
	}
}

func TestThePolicyKnowsNoFuture(t *testing.T) {
	trace, o := burstsOf(rand.New(rand.NewPCG(1, 1)), 500), withDefaults(t, trend.Auto, 10*time.Second)
	whole := replay.Highwater(trace, o).Changes
	half := replay.Highwater(trace[:len(trace)/2], o).Changes
	if len(half) == 0 || !slices.Equal(half, whole[:len(half)]) {
		t.Errorf("the first half alone gives %+v, and the whole %+v", half, whole)
	}
	o.Latency = time.Minute
	if slow := replay.Highwater(trace, o).Changes; slow[0].Ordered != whole[0].Ordered || slow[0].GiB != whole[0].GiB {
		t.Errorf("the first purchase depends on the latency: %+v, %+v", slow[0], whole[0])
	}
}

func TestModifyNeverAttaches(t *testing.T) {
	changes := replay.Highwater(burstsOf(rand.New(rand.NewPCG(2, 2)), 125), withDefaults(t, trend.Modify, 10*time.Second)).Changes
	if checkAllowed(t, changes); len(changes) == 0 ||
		slices.ContainsFunc(changes, func(c replay.Change) bool { return c.Kind != replay.KindModify }) {
		t.Errorf("%+v", changes)
	}
}
