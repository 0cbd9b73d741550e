//go:build bench

package bench

import (
	"bytes"
	"cmp"
	"os"
	"slices"
	"testing"
	"time"

	"highwater/internal/input"
	"highwater/internal/warehouse"
)

// recordLoad plays a log under the rules, a second at a time, and gives the readings that a server would have stored.
func recordLoad(r warehouse.Rules, log []warehouse.Query) (readings []warehouse.Stretch) {
	var memory warehouse.Memory
	groups, readyAt, ends := make([]warehouse.Group, r.Max), make([]time.Duration, r.Max), make([][]time.Duration, r.Max)
	arrived, admitted, running := 0, 0, 0
	for now := time.Duration(0); admitted < len(log) || running > 0; now += time.Second {
		for arrived < len(log) && log[arrived].Arrival <= now {
			arrived++
		}
		busy := map[int]int{}
		running = 0
		for i := range groups {
			groups[i].Index, groups[i].Ready = i, groups[i].Wanted && now >= readyAt[i]
			ends[i] = slices.DeleteFunc(ends[i], func(end time.Duration) bool { return end <= now })
			for ; groups[i].Ready && len(ends[i]) < r.Slots && admitted < arrived; admitted++ {
				ends[i] = append(ends[i], now+log[admitted].Run.Round(time.Second))
			}
			busy[i], running = len(ends[i]), running+len(ends[i])
		}
		if now%r.Interval != 0 {
			continue
		}
		readings = append(readings,
			warehouse.Stretch{Seconds: r.Interval.Seconds(), Running: float64(running), Waiting: float64(arrived - admitted)})
		var d warehouse.Decision
		d, memory = warehouse.Decide(r, memory, warehouse.Observation{
			At: time.Unix(0, 0).Add(now), Groups: groups,
			Demand: &warehouse.Demand{Running: running, Waiting: arrived - admitted, Busy: busy, Arrived: int64(arrived)},
		})
		for _, call := range d.Calls {
			g := &groups[call.Group]
			g.Wanted, g.Whole, readyAt[call.Group] = call.Verb == warehouse.Start, call.Verb == warehouse.Start, now+r.StartTime
		}
	}
	return readings
}

// TestSettingsPreview logs how near a preview, which has only the recorded load, comes to a simulation of the queries
// themselves. HIGHWATER_QUERY_LOG names another log than the sample.
func TestSettingsPreview(t *testing.T) {
	file, err := os.ReadFile(cmp.Or(os.Getenv("HIGHWATER_QUERY_LOG"), "../../../testdata/queries-day.csv"))
	if err != nil {
		t.Fatal(err)
	}
	log, _, err := input.Queries(bytes.NewReader(file), input.LogHints{})
	if err != nil {
		t.Fatal(err)
	}
	present, work := warehouse.DefaultRules(), 0.0
	present.Max = 10
	readings := recordLoad(present, log)
	for _, r := range readings {
		work += r.Running * r.Seconds
	}
	rebuilt := warehouse.RebuildLog(readings, work/float64(len(log)))
	for _, c := range []struct {
		max    int
		target time.Duration
	}{{10, 5 * time.Second}, {10, time.Second}, {10, 30 * time.Second}, {4, 5 * time.Second}, {3, 5 * time.Second}, {2, 5 * time.Second}} {
		r := present
		r.Max, r.TargetWait = c.max, c.target
		truth, badLog := warehouse.Simulate(r, log)
		preview, badRebuilt := warehouse.Simulate(r, rebuilt)
		if err := cmp.Or(badLog, badRebuilt); err != nil {
			t.Fatal(err)
		}
		t.Logf("max_groups=%d target_wait=%s: mean wait %.1f s, previewed %.1f; p95 %.0f, %.0f; group-hours %.1f, previewed %.1f",
			c.max, c.target, truth.MeanWait, preview.MeanWait, truth.P95Wait, preview.P95Wait, truth.GroupHours, preview.GroupHours)
	}
}
