package replay_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"highwater/agent/settings"
	"highwater/internal/api"
	"highwater/internal/replay"
	"highwater/trend"
)

// With a reading every second there is nothing to skip.
func TestSkippingChangesNoDecision(t *testing.T) {
	m, err := new(settings.Settings).For("", nil)
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		coarse := replay.Trace{{Used: 40 * api.GiB}}
		for range rapid.IntRange(1, 8).Draw(t, "readings") {
			last, seconds := coarse[len(coarse)-1], rapid.Int64Range(30, 3000).Draw(t, "seconds")
			rate := max(rapid.Int64Range(-200, 120).Draw(t, "MiB/s")*api.MiB, -last.Used/seconds)
			coarse = append(coarse, replay.Point{At: last.At + float64(seconds), Used: last.Used + rate*seconds})
		}
		var fine replay.Trace
		for cursor, at := coarse.Cursor(), 0.0; at <= coarse.Seconds(); at++ {
			fine = append(fine, replay.Point{At: at, Used: cursor.Used(at)})
		}
		o := replay.Options{Initial: 60 * api.GiB, Latency: 10 * time.Second, Slots: rapid.IntRange(2, 27).Draw(t, "slots"), Settings: m}
		o.Settings.Shrink = rapid.Bool().Draw(t, "shrink")
		o.Settings.Strategy = rapid.SampledFrom([]trend.Strategy{trend.Auto, trend.Attach, trend.Modify}).Draw(t, "strategy")
		got, want := replay.Highwater(coarse, o), replay.Highwater(fine, o)
		if o.Settings.Strategy == trend.Modify { // whose steps follow the mean rate, which a skip only comes close to
			if a, b := got.Score(coarse, o).GiBHours, want.Score(coarse, o).GiBHours; math.Abs(a-b) > 0.05*b {
				t.Fatalf("got %v, want %v", got, want)
			}
		} else if !slices.Equal(got.Changes, want.Changes) || !slices.Equal(got.Holds, want.Holds) ||
			!slices.Equal(got.CalledOff, want.CalledOff) {
			t.Fatalf("got %v, want %v", got, want)
		}
		if a, b := replay.Autoscale(coarse, o), replay.Autoscale(fine, o); !slices.Equal(a, b) {
			t.Fatalf("got %v, want %v", a, b)
		}
	})
}
