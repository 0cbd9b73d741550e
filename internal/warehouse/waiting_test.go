package warehouse_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"highwater/internal/warehouse"
)

func TestADecisionSaysWhyQueriesWait(t *testing.T) {
	for name, c := range map[string]struct {
		change    func(*warehouse.Rules, *warehouse.Observation)
		cause     warehouse.WaitCause
		attention bool
	}{
		"policy":  {func(*warehouse.Rules, *warehouse.Observation) {}, warehouse.WaitPolicy, false},
		"maximum": {func(r *warehouse.Rules, _ *warehouse.Observation) { r.Max = 1 }, warehouse.WaitAtMaximum, false},
		"paused":  {func(_ *warehouse.Rules, o *warehouse.Observation) { o.Control.Paused = true }, warehouse.WaitPaused, true},
		"by hand": {func(_ *warehouse.Rules, o *warehouse.Observation) { o.Control.Suspended = true }, warehouse.WaitSuspended, true},
		"pinned":  {func(_ *warehouse.Rules, o *warehouse.Observation) { o.Control.Pin = new(1) }, warehouse.WaitPinned, false},
		"start":   {func(_ *warehouse.Rules, o *warehouse.Observation) { o.Control.Pin = new(2) }, warehouse.WaitStarting, false},
		"target":  {func(_ *warehouse.Rules, o *warehouse.Observation) { o.SupplyError = "down" }, warehouse.WaitTargetUnknown, false},
		"refused": {func(_ *warehouse.Rules, o *warehouse.Observation) {
			o.Control.Pin, o.StartError = new(2), "denied"
		}, warehouse.WaitNoCapacity, false},
		"observing for long": {func(r *warehouse.Rules, o *warehouse.Observation) {
			r.ObserveOnly, o.Demand.Waits = true, []time.Duration{time.Minute}
		}, warehouse.WaitObserving, true},
		"held": {func(_ *warehouse.Rules, o *warehouse.Observation) {
			o.Demand.Waiting, o.Demand.Held = 0, 1
		}, warehouse.WaitEngineLimit, false},
	} {
		rules := warehouse.DefaultRules()
		rules.TargetWait, rules.Slots = time.Hour, 20
		o := warehouse.Observation{
			At: time.Unix(1e9, 0), Demand: &warehouse.Demand{Running: 2, Waiting: 1},
			Groups: []warehouse.Group{{Supply: warehouse.Supply{Wanted: true, Whole: true, Ready: true}}},
		}
		c.change(&rules, &o)
		d, _ := warehouse.Decide(rules, warehouse.Memory{}, o)
		attention := false
		for _, condition := range d.Conditions {
			attention = attention || condition.Kind == warehouse.QueriesWaiting && condition.Fault
		}
		if d.WaitCause != c.cause || attention != c.attention || !strings.HasPrefix(d.WhyWaiting, "1 query is waiting: ") ||
			o.Demand.Waiting > 0 && strings.Contains(d.Reason, "no more groups") {
			t.Errorf("%s: %+v", name, d)
		}
	}
}

func TestARebuiltLogHasTheRecordedWork(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stretches []warehouse.Stretch
		run, work, most := rapid.Float64Range(1, 300).Draw(t, "run"), 0.0, 0.0
		for _, n := range rapid.SliceOfN(rapid.Float64Range(0, 20), 0, 100).Draw(t, "running") {
			stretches, work, most = append(stretches, warehouse.Stretch{Seconds: 10, Running: n}), work+10*n, max(most, n)
		}
		log := warehouse.RebuildLog(append(stretches, warehouse.Stretch{Seconds: 10}), run)
		// Those that ran at the peak are there, however briefly they ran.
		if extra := float64(len(log)) - work/run; extra < -1 || extra > most+1 {
			t.Fatalf("%d queries of %v s for %v s of work", len(log), run, work)
		}
		for i, q := range log {
			if i > 0 && q.Arrival < log[i-1].Arrival || q.Arrival < 0 || q.Arrival.Seconds() > float64(10*len(stretches)+10) {
				t.Fatalf("query %d comes at %s", i, q.Arrival)
			}
		}
	})
}

func TestARebuiltQueueArrivesWhenItBuiltUp(t *testing.T) {
	log := warehouse.RebuildLog([]warehouse.Stretch{
		{Seconds: 10, Waiting: 40}, {Seconds: 600, Waiting: 40}, {Seconds: 300, Running: 4, Waiting: 16},
	}, 30)
	if len(log) != 40 || math.Abs((log[39].Arrival-log[0].Arrival).Seconds()) > 10 {
		t.Errorf("got %v", log)
	}
}
