package replay_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/agent/settings"
	"highwater/internal/api"
	"highwater/internal/replay"
	"highwater/trend"
)

// The rates are those of docs/policy.md.
func TestInPlaceAloneSustainsASteadyWriter(t *testing.T) {
	for initial, rates := range map[int64][]float64{8: {0.2, 0.5, 1, 2, 5, 10, 15}, 100: {1, 3, 10, 20, 30}, 1024: {1, 10, 30}} {
		for _, rate := range rates {
			o := withDefaults(t, trend.Modify, 10*time.Second)
			o.Initial = initial * api.GiB
			trace := replay.Trace{{Used: o.Initial / 4}, {At: 48 * 3600, Used: o.Initial/4 + int64(48*3600*rate*api.MiB)}}
			if r := replay.Score(trace, o, replay.Highwater(trace, o).Changes); r.SecondsFull > 0 {
				t.Errorf("from %d GiB at %v MiB/s it is full for %.0f s", initial, rate, r.SecondsFull)
			}
		}
	}
}

func TestAReplaySaysWhenInPlaceAloneIsTooSlow(t *testing.T) {
	r := replay.Run(replay.Trace{{}, {At: 6 * 3600, Used: 6 * 3600 * 125 * api.MiB}}, withDefaults(t, trend.Modify, 10*time.Second))
	if r.SecondsFull == 0 || !slices.ContainsFunc(r.Notes, func(note string) bool { return strings.Contains(note, "too fast") }) {
		t.Errorf("full for %.0f s, with the notes %q", r.SecondsFull, r.Notes)
	}
}

func TestASlowRootTakesSmallSteps(t *testing.T) {
	s, _, err := new(settings.Settings).With("/", nil, settings.Facts{Plain: true})
	if err != nil {
		t.Fatal(err)
	}
	o := replay.Options{Initial: 8 * api.GiB, Latency: 10 * time.Second, Slots: 27, Settings: s}
	trace := replay.Trace{{Used: 3 * api.GiB}, {At: 12 * 86400, Used: 15 * api.GiB}}
	changes := replay.Highwater(trace, o).Changes
	if len(changes) < 3 || replay.Score(trace, o, changes).SecondsOver90 > 0 ||
		slices.ContainsFunc(changes, func(c replay.Change) bool { return c.GiB > 3 }) {
		t.Errorf("%+v", changes)
	}
}
