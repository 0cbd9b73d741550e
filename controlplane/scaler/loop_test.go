package scaler

import (
	"context"
	"errors"
	"testing"
	"time"

	"highwater/controlplane/store"
	"highwater/controlplane/target"
	"highwater/internal/api"
)

// A whole day: a query wakes the warehouse, load adds a group, load ends, and it suspends.
func (r *rig) day(round func()) {
	for _, phase := range []struct{ running, waiting, rounds int }{{0, 1, 3}, {2, 0, 4}, {0, 0, 40}} {
		r.running, r.waiting = phase.running, phase.waiting
		for range phase.rounds {
			round()
		}
	}
}

func TestANewLeaderAfterEveryRoundRepeatsNoAction(t *testing.T) {
	r := newRig(t)
	r.day(func() {
		r.rounds(2) // a drain's word is not handed over, so a leader needs two rounds to stop a group
		r.failOver()
	})
	r.equal(r.calls, []string{"start 0", "start 1", "stop 1", "stop 0"})
	r.equal(r.recorded(), []string{"start 0", "start 1", "drain 1", "stop 1", "drain 0", "stop 0"})
	r.equal(r.shown().Warehouse.State, api.WarehouseSuspended)
}

func TestAStoredActionThatWasNeverSentIsSentByTheNextLeader(t *testing.T) {
	r := newRig(t)
	r.waiting, r.fault["start"] = 1, down
	r.expect(2)
	r.contains(r.condition(targetFailing).Cause, "start group 0 failed: connection refused")
	r.failOver()
	delete(r.fault, "start")
	r.expect(3, "start 0")
	r.equal(r.recorded(), []string{"start 0"})
	r.equal(r.shown().Warehouse.Conditions, []api.Condition{})
}

func TestAFormerLeaderDoesNothing(t *testing.T) {
	r := newRig(t)
	former := r.loop
	r.failOver()
	r.waiting = 1
	r.equal(former.round(r.Context()), store.ErrNotLeader)
	r.expect(0)
	r.equal(len(r.decisions()), 0)
}

func TestAPauseThatOvertakesARoundStopsIt(t *testing.T) {
	r := newRig(t)
	r.waiting, r.fault["read"] = 1, func(ctx context.Context) error {
		r.control(api.ControlPause)
		return ctx.Err()
	}
	r.equal(errors.Is(r.loop.round(r.Context()), store.ErrConflict), true)
	delete(r.fault, "read")
	r.expect(3)
}

func TestWhatCannotBeReadStopsNothingAndIsShown(t *testing.T) {
	for name, c := range map[string]struct {
		call, condition, cause string
		fault                  func(context.Context) error
	}{
		"source down":  {"read", "demand-unknown", "connection refused", down},
		"source hangs": {"read", "demand-unknown", "no answer within 2ms", hang},
		"target down":  {"groups", "supply-unknown", "connection refused", down},
		"target hangs": {"groups", "supply-unknown", "no answer within 2ms", hang},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.running = 2
			r.expect(4, "start 0", "start 1")
			r.running, r.fault[c.call], r.loop.Timeout = 0, c.fault, 2*time.Millisecond
			r.expect(1)
			since := r.condition(c.condition).Since
			r.expect(40)
			got := r.condition(c.condition)
			r.contains(got.Cause, c.cause)
			r.equal([]any{got.Since, got.Severity, r.shown().Warehouse.State}, []any{since, api.Critical, api.WarehouseUnknown})
			r.equal(len(r.decisions()) < 10, true)

			r.fault[c.call], r.loop.Timeout = nil, time.Minute
			r.expect(40, "stop 0", "stop 1")
			r.equal(r.shown().Warehouse.Conditions, []api.Condition{})
		})
	}
}

func TestAGroupIsNotStoppedUntilItsDrainIsDone(t *testing.T) {
	r := newRig(t)
	r.running = 2
	r.expect(4, "start 0", "start 1")
	r.running, r.drains = 1, false
	r.expect(10)
	r.equal(r.shown().Groups[1].State, "draining")
	r.drains, r.fault["drain"] = true, down
	r.expect(2)
	r.contains(r.condition(drainFailing).Cause, "drain group 1")
	delete(r.fault, "drain")
	r.expect(1)
	r.equal(len(r.loop.wake), 1)
	r.expect(1, "stop 1")
}

func TestAKeptMountHoldsItsGroup(t *testing.T) {
	for name, c := range map[string]struct {
		stopKept bool
		fleetErr error
		stops    []string
	}{
		"kept": {false, nil, []string{"stop 0"}}, "allowed": {true, nil, []string{"stop 0", "stop 1"}},
		"unknown": {false, store.ErrUnavailable, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(s *Settings) { s.StopKept = c.stopKept })
			r.control(api.ControlPin, 2)
			r.expect(3, "start 0", "start 1")
			r.kept, r.fleetErr = keeping{"i-1"}, c.fleetErr
			r.control(api.ControlSuspend)
			r.expect(10, c.stops...)
			if r.fleetErr = nil; name == "kept" {
				r.contains(r.condition("kept-mount").Cause, "/data on i-1")
				r.equal(r.shown().Groups[1].Kept, true)
				r.equal(r.shown().Nodes, []api.Node{{ID: "i-1"}})
			}
		})
	}
}

func TestAnOperatorsControls(t *testing.T) {
	r := newRig(t)
	r.control(api.ControlPin, 3)
	r.expect(40, "start 0", "start 1", "start 2")
	r.control(api.ControlPause)
	r.control(api.ControlUnpin)
	r.expect(40)
	r.control(api.ControlResume)
	r.expect(10, "stop 1", "stop 2")
	r.control(api.ControlSuspend)
	r.expect(5, "stop 0")
	r.waiting = 1
	r.expect(5)
	r.waiting = 0
	r.expect(40)
	r.control(api.ControlResume)
	r.expect(3, "start 0")

	audit := must(r.db.AuditLog(r.Context(), "", 0)).Entries
	first := audit[len(audit)-1]
	r.equal([]any{len(audit), first.Actor, first.Action, first.Target, first.Detail}, []any{6, "ann", "pin warehouse", "bi", "groups: 3"})
}

func TestObservingRecordsOnceAndDoesNothing(t *testing.T) {
	for _, by := range []string{"settings", "operator"} {
		t.Run(by, func(t *testing.T) {
			r := newRig(t, func(s *Settings) { s.ObserveOnly = by == "settings" })
			r.control(map[string]string{"settings": api.ControlResume, "operator": api.ControlObserve}[by])
			r.waiting = 1
			r.expect(10)
			all := r.decisions()
			r.equal([]any{len(all), all[0].From, all[0].To, len(all[0].Actions)}, []any{1, 0, 1, 0})
			r.equal([]bool{all[0].ObserveOnly, r.shown().Warehouse.Control.ObserveOnly}, []bool{true, true})
		})
	}
}

func TestADecisionIsStoredWithItsInputsAndGoesStale(t *testing.T) {
	r := newRig(t)
	r.waiting = 3
	r.rounds(1)
	d := r.decisions()[0]
	r.equal(d.Inputs.Demand, &api.WarehouseDemand{Waiting: 3, WaitP50: new(2.0), WaitP95: new(3.0), WaitMax: new(3.0)})
	r.equal([]any{d.From, d.To, d.Inputs.Policy, d.Inputs.Figures["free_slots"], d.Reason != ""},
		[]any{0, len(d.Actions), "headroom", -3.0, true})
	r.rounds(3)
	r.equal(r.shown().Warehouse.HourlyCost, 6.0)

	r.ahead.Add(int64(time.Hour))
	w := r.shown().Warehouse
	r.equal([]any{w.State, w.Demand == nil, w.Groups == nil, r.condition(stalled).Severity},
		[]any{api.WarehouseUnknown, true, true, api.Critical})
	r.rounds(1)
	series := must(r.db.WarehouseSeries(r.Context(), "bi", r.now().Add(-2*time.Hour), r.now().Add(time.Minute)))
	r.equal(series.GroupHours*3600 >= 70 && series.GroupHours < 0.1, true) // the hour in which nobody looked is a gap
}

func TestTheFirstQueryAndAControlDoNotWaitForTheInterval(t *testing.T) {
	r := newRig(t, func(s *Settings) { s.Interval = 10 * time.Minute })
	r.rounds(8)
	r.equal(r.shown().Warehouse.State, api.WarehouseSuspended)
	r.reads = 0
	r.live(r.loop)
	r.await("a first look", func() bool { return r.reads > 0 })
	r.set(func() { r.waiting = 1 })
	r.await("the query's group", func() bool { return r.up[0] })
	r.control(api.ControlPin, 3)
	r.await("the pinned groups", func() bool { return r.up[2] })
}

func TestAHungWarehouseHoldsUpNoOther(t *testing.T) {
	r := newRig(t, func(s *Settings) { s.Timeout = time.Minute })
	hung := r.scaler.newLoop(r.loop.plan, r.loop.lease)
	hung.Name, hung.source, hung.target = "hung", &engine{}, &engine{fault: map[string]func(context.Context) error{"groups": hang}}
	r.waiting = 1
	r.live(hung)
	r.live(r.loop)
	r.await("a group", func() bool { return r.up[0] })
}

func TestAnotherAutoscalerIsLeftAlone(t *testing.T) {
	r := newRig(t)
	r.running, r.fault["groups"] = 2, func(context.Context) error { return api.Errorf(target.ErrOtherAutoscaler, "KEDA scales it") }
	r.expect(4)
	list, err := r.loop.scaler.List(r.Context())
	if c := list.Warehouses[0].Conditions; err != nil || c[0].Name != "other-autoscaler" || c[0].Cause != "KEDA scales it." {
		t.Errorf("%+v, %v", c, err)
	}
}
