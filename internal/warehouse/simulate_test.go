package warehouse_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"highwater/internal/warehouse"
)

func headroom(r *warehouse.Rules) { r.Policy = warehouse.Headroom }

func adaptive(target time.Duration) func(*warehouse.Rules) {
	return func(r *warehouse.Rules) { r.TargetWait = target }
}

func simulate(t *testing.T, log []warehouse.Query, change func(*warehouse.Rules)) warehouse.Outcome {
	t.Helper()
	r := warehouse.DefaultRules()
	r.Max, r.Suspend = 20, 0
	change(&r)
	o, err := warehouse.Simulate(r, log)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

// randomDay has a query every ten seconds on average, at random.
func randomDay() (log []warehouse.Query) {
	random := rand.New(rand.NewPCG(1, 2))
	for at := 0.0; at < 86400; at += 10 * random.ExpFloat64() {
		log = append(log, warehouse.Query{Arrival: time.Duration(at * 1e9), Run: time.Duration(20e9 * math.Exp(0.8*random.NormFloat64()))})
	}
	return log
}

func TestASimulationWorkedOnPaper(t *testing.T) {
	// The second query orders a group at 0 s, which takes the third at 60 s. That ends at 90 s, and the first two at 100 s.
	const s = time.Second
	o := simulate(t, []warehouse.Query{{Run: 100 * s}, {Run: 100 * s}, {Arrival: 5 * s, Run: 30 * s}},
		func(r *warehouse.Rules) { r.Policy, r.Max = warehouse.Headroom, 2 })
	if math.Abs(o.GroupHours*3600-200) > 1e-6 || o.MeanWait != 55.0/3 || o.P95Wait != 55 || o.GroupsStarted != 1 || o.Seconds != 100 {
		t.Errorf("got %+v", o)
	}
}

func TestASimulatedWarehouseSuspends(t *testing.T) {
	// Idle from 10 s and stopped at 310 s; ordered again at 3,610 s, ready at 3,670 s and done at 3,680 s.
	const s = time.Second
	o := simulate(t, []warehouse.Query{{Run: 10 * s}, {Arrival: 3605 * s, Run: 10 * s}},
		func(r *warehouse.Rules) { r.Policy, r.Suspend = warehouse.WaitTime, 300*s })
	if math.Abs(o.GroupHours*3600-380) > 1e-6 || o.MaxWait != 65 || o.GroupsStarted != 1 {
		t.Errorf("got %+v", o)
	}
}

func TestASimulationRefusesEndlessWork(t *testing.T) {
	log := make([]warehouse.Query, 1000)
	for i := range log {
		log[i].Run = 7 * 24 * time.Hour
	}
	if _, err := warehouse.Simulate(warehouse.DefaultRules(), log); err == nil || !strings.Contains(err.Error(), "400 days") {
		t.Errorf("got %v", err)
	}
}

func TestAdaptiveTracksItsTarget(t *testing.T) {
	log, hours := randomDay(), math.Inf(1)
	for _, target := range []time.Duration{time.Second, 3 * time.Second, 10 * time.Second} {
		o := simulate(t, log, adaptive(target))
		// It never has fewer slots than the load takes, so it does better than a loose target asks.
		if ratio := o.MeanWait / target.Seconds(); ratio < 0.7 && target < 10*time.Second || ratio > 1.3 || o.GroupHours >= hours {
			t.Errorf("aiming at %s: a mean wait of %.2f s for %.1f group-hours", target, o.MeanWait, o.GroupHours)
		}
		hours = o.GroupHours
	}
}

func TestAdaptiveBeatsHeadroom(t *testing.T) {
	log := randomDay()
	ours, theirs := simulate(t, log, adaptive(4500*time.Millisecond)), simulate(t, log, headroom)
	if ours.Course, theirs.Course = nil, nil; ours.MeanWait > 0.4*theirs.MeanWait ||
		ours.GroupsStarted > theirs.GroupsStarted/4 || ours.GroupHours > theirs.GroupHours {
		t.Errorf("got %+v against %+v", ours, theirs)
	}
}

func TestAdaptiveLearnsHowLongAStartTakes(t *testing.T) {
	r := newRig(t, warehouse.Adaptive, 0)
	r.Max, r.Demand.Waiting = 1, 1
	r.calls("start 0")
	r.during(230*time.Second, "")
	r.up(0)
	if got := r.tick().Inputs.StartTime; got != 240 {
		t.Errorf("got %v s", got)
	}
}

func TestAdaptiveOrdersForTheBacklogThatAGroupWillFind(t *testing.T) {
	wanted := func(waiting ...int) int {
		r := newRig(t, warehouse.Adaptive, 1)
		r.TargetWait = time.Minute
		for _, n := range waiting {
			r.Demand = &warehouse.Demand{Running: 2, Waiting: n}
			r.tick()
		}
		return r.last.Wanted
	}
	steady := wanted(20)
	if growing := wanted(0, 20); growing <= steady {
		t.Errorf("a growing backlog gets %d groups, and a steady one %d", growing, steady)
	}
	if later := wanted(20, 20, 20, 20, 20, 24); later != steady {
		t.Errorf("the %d groups that are about to be ready became %d", steady, later)
	}
}

func TestAdaptiveCarriesOnFromAReleasedMemory(t *testing.T) {
	r := newRig(t, warehouse.Adaptive, 3)
	if err := json.Unmarshal([]byte(`{"at":"2026-01-05T06:00:00Z","start_time_s":45,
		"groups":[{"phase":"ready","used":true},{"phase":"ready","used":true},{"phase":"ready","used":true}],
		"forecast":{"base":1,"fast":3.2,"slow":3,"seconds":9000,"work":36000,"arrivals":1200,"arrived":1300,"bias":0.2,
		"spare_since":"2026-01-05T05:59:50Z"}}`), &r.memory); err != nil {
		t.Fatal(err)
	}
	r.busy(2, 0, 0)
	r.Demand.Arrived = 1301
	if r.calls(""); math.Abs(r.last.Inputs.Load-4) > 0.1 || math.Abs(r.memory.Forecast.Bias-0.2) > 0.01 {
		t.Errorf("got %+v and %+v", r.last, r.memory)
	}
}
