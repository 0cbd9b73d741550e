//go:build bench

package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"highwater/internal/api"
	"highwater/internal/replay"
)

// variant is a trace multiplied by scale, with plus GiB added, and begun at an hour.
type variant struct{ scale, plus, hour float64 }

// of reaches the variant's first reading from an empty disk, at 100 MiB/s.
func (v variant) of(trace replay.Trace) replay.Trace {
	trace = slices.Clone(trace[max(0, slices.IndexFunc(trace, func(p replay.Point) bool { return p.At >= v.hour*3600 })):])
	for i := range trace {
		trace[i].Used = int64(v.scale*float64(trace[i].Used) + v.plus*api.GiB)
	}
	if v.plus == 0 && v.hour == 0 {
		return trace
	}
	shift := 1 + float64(trace[0].Used)/(100*api.MiB) - trace[0].At
	for i := range trace {
		trace[i].At += shift
	}
	return slices.Insert(trace, 0, replay.Point{})
}

// peaks is three days of 60 GiB, with a peak that rises at 250 MiB/s and stays ten minutes, after each rest.
func peaks(next func() (rest time.Duration, gib float64)) replay.Trace {
	const base = 60 * api.GiB
	trace := replay.Trace{{Used: base}}
	for trace.Seconds() < 3*86400 {
		rest, gib := next()
		from, top := trace.Seconds()+rest.Seconds(), base+int64(gib*api.GiB)
		to := from + gib*1024/250
		trace = append(trace, replay.Trace{{At: from, Used: base}, {At: to, Used: top}, {At: to + 600, Used: top}, {At: to + 601, Used: base}}...)
	}
	return trace
}

// TestReplayShrink logs what shrinking pays on the traces, on variants of them, and on made-up ones.
func TestReplayShrink(t *testing.T) {
	var names []string
	var traces []replay.Trace
	for _, path := range tracePaths(t) {
		file, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if trace := readTrace(t, file); replay.Fixed(trace, 100*api.GiB) > 100*api.GiB {
			names, traces = append(names, filepath.Base(path)), append(traces, trace)
		}
	}
	for _, c := range []struct {
		filesystem     string
		latency        time.Duration
		worstPlacement bool
	}{{"xfs", 10 * time.Second, false}, {"xfs", time.Minute, false}, {"xfs", 10 * time.Second, true}, {"btrfs", 10 * time.Second, false}} {
		var text strings.Builder
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		o := replayNode(t, c.latency)
		o.Settings.Shrink, o.Settings.Making.Filesystem, o.WorstPlacement = true, c.filesystem, c.worstPlacement
		play := func(trace replay.Trace) float64 {
			r := replay.Run(trace, o)
			if r.SecondsHeld > 0 {
				t.Logf("held at a latency of %s: %v", c.latency, r.Holds)
			}
			shrinks, moved := r.Shrinks(), 0.0
			for _, s := range shrinks { // what follows a shrink's 40 s of calls is copying, also if it is then called off
				moved += max(0, s.To-s.From-40) * 125 / 1024
			}
			all, ended := len(shrinks), len(slices.DeleteFunc(shrinks, func(s replay.Shrink) bool { return s.CalledOff }))
			fmt.Fprintf(table, "\t%.3f %.0f/%.0f %d+%d %.0f",
				r.CostOverFloor, math.Ceil(r.SecondsFull), math.Ceil(r.SecondsOver90), ended, all-ended, moved)
			return r.CostOverFloor
		}
		fmt.Fprintf(table, "variant\t%s\tgeometric mean", strings.Join(names, "\t"))
		for _, v := range []variant{{1, 0, 0}, {0.5, 0, 0}, {0.75, 0, 0}, {1.5, 0, 0}, {2, 0, 0}, {1, 50, 0}, {1, 200, 0}, {1, 0, 1}, {1, 0, 3}} {
			fmt.Fprintf(table, "\n× %g, + %g GiB, from hour %g", v.scale, v.plus, v.hour)
			logs := 0.0
			for _, trace := range traces {
				logs += math.Log(play(v.of(trace)))
			}
			fmt.Fprintf(table, "\t%.3f", math.Exp(logs/float64(len(traces))))
		}
		for _, rest := range []time.Duration{30 * time.Minute, 3 * time.Hour, 23 * time.Hour} {
			fmt.Fprintf(table, "\n300 GiB peaks, %s apart", rest)
			play(peaks(func() (time.Duration, float64) { return rest, 300 }))
		}
		fmt.Fprint(table, "\nrandom peaks")
		for seed := range uint64(4) {
			r := rand.New(rand.NewPCG(seed, 0))
			play(peaks(func() (time.Duration, float64) {
				return time.Duration(r.ExpFloat64() * float64(2*time.Hour)), 200 * r.ExpFloat64()
			}))
		}
		table.Flush()
		t.Logf("%s at %s, worst placement %t: cost ÷ floor, seconds full/over 90%%, shrinks ended+called off, and GiB moved\n%s",
			c.filesystem, c.latency, c.worstPlacement, &text)
	}
}
