package warehouse_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/internal/warehouse"
)

func TestTheRecordedClouderaRun(t *testing.T) {
	r := newRig(t, warehouse.WaitTime, 1).graceful()
	r.Slots, r.Max = 1, 2
	for _, row := range []struct {
		clock                   string
		ready, running, waiting int
		wait                    time.Duration
		free, change            int
		reason                  string
	}{
		{"06:09:45", 1, 1, 0, 0, 0, 0, "No query has waited"},
		{"06:09:55", 1, 1, 1, 35 * time.Second, -1, 0, "No query has waited"},
		{"06:10:55", 1, 1, 1, 94655 * time.Millisecond, -1, +1, "waited 1m35s, more than 1m"},
		{"06:11:05", 1, 1, 1, 104655 * time.Millisecond, 0, 0, "still starting"},
		{"06:13:35", 2, 2, 1, 214640 * time.Millisecond, -1, 0, "capped at the maximum"},
		{"06:13:55", 2, 1, 0, 0, 1, -1, "a whole group is spare"},
	} {
		at, _ := time.Parse(time.DateTime, "2026-01-05 "+row.clock)
		r.At, r.Demand = at.Add(-r.Interval), &warehouse.Demand{Running: row.running, Waiting: row.waiting}
		if r.up(row.ready - 1); row.waiting > 0 {
			r.Demand.Waits = []time.Duration{row.wait}
		}
		if d := r.tick(); d.Change != row.change || d.Inputs.Free != row.free || !strings.Contains(d.Reason, row.reason) {
			t.Errorf("%+v: got %+v", row, d)
		}
	}
}

func TestHeadroomAddsAGroupAtTheSecondQuery(t *testing.T) {
	r := newRig(t, warehouse.Headroom, 1)
	r.busy(1)
	r.calls("")
	r.busy(2)
	r.calls("start 1")
	r.Demand.Waiting = 9
	r.during(time.Minute, "")
	r.up(1)
	r.busy(2, 0)
	r.calls("") // two slots are free, but only one beyond the headroom
	r.busy(1, 0)
	r.calls("stop 1")
}

func TestWaitTimeTimesAShortageThatTheEngineDoesNot(t *testing.T) {
	for _, d := range []warehouse.Demand{{Running: 2, Waiting: 1}, {Running: 3}} {
		r := newRig(t, warehouse.WaitTime, 1)
		r.Demand = &d
		r.during(70*time.Second, "")
		r.calls("start 1")
	}
}

func TestSuspendsAndResumes(t *testing.T) {
	eachPolicy(t, 1, func(r *rig) {
		r.busy(0)
		r.during(5*time.Minute, "")
		r.calls("stop 0")
		if r.during(time.Hour, ""); r.last.State != warehouse.StateSuspended {
			t.Errorf("got %+v", r.last)
		}
		r.Demand.Waiting = 1
		r.calls("start 0")
	})
}

func TestASuspendTimeOfZeroIsNever(t *testing.T) {
	eachPolicy(t, 0, func(r *rig) {
		r.Suspend = 0
		r.calls("start 0")
		r.up(0)
		r.during(time.Hour, "")
	})
}

func TestTimeWithoutAServerIsNotIdle(t *testing.T) {
	r := newRig(t, warehouse.Adaptive, 1).graceful()
	r.calls("")
	r.At = r.At.Add(time.Hour)
	r.during(5*time.Minute, "")
	r.calls("stop 0")
}

func TestHoldsBackAtTheEnginesLimit(t *testing.T) {
	eachPolicy(t, 1, func(r *rig) {
		r.Demand = &warehouse.Demand{Running: 2, Held: 30, Limit: "the pool etl"}
		r.during(time.Hour, "")
		r.shows(warehouse.EngineLimit, "30 queries held by the pool etl")
		r.Demand.Running = 0
		r.during(time.Hour, "")
	})
}

func TestAStartThatNeverEndsTimesOutAndBacksOff(t *testing.T) {
	r := newRig(t, warehouse.Adaptive, 0)
	r.Max, r.Demand.Waiting = 1, 1
	for _, rest := range []time.Duration{time.Minute, 2 * time.Minute, 4 * time.Minute} {
		r.calls("start 0")
		r.Groups[0].Trouble = "no capacity"
		r.during(r.StartTimeout-r.Interval, "")
		r.calls("stop 0")
		r.during(rest-r.Interval, "")
		r.shows(warehouse.StartFailed, "no capacity")
	}
	r.calls("start 0")
	r.up(0)
	if d := r.tick(); len(d.Conditions) != 0 {
		t.Errorf("got %+v", d)
	}
}

func TestARefusedStartShowsBeforeItTimesOut(t *testing.T) {
	r := newRig(t, warehouse.Adaptive, 0)
	r.Max, r.Demand.Waiting = 1, 1
	r.calls("start 0")
	r.Groups[0].Trouble = "no capacity"
	if d := r.tick(); slices.ContainsFunc(d.Conditions, func(c warehouse.Condition) bool { return c.Fault }) {
		t.Errorf("a start that has just begun shows %+v", d.Conditions)
	}
	r.during(max(2*r.StartTime, time.Minute), "")
	r.shows(warehouse.StartSlow, "no capacity")
}

func TestAGroupThatTheEngineDoesNotUseIsStillStarting(t *testing.T) {
	r := newRig(t, warehouse.Headroom, 1)
	r.Demand = &warehouse.Demand{Waiting: 5, Absent: map[int]bool{0: true}}
	r.calls("")
	r.says("still starting")
}

func TestTheHookComesBeforeTheEnginesDrain(t *testing.T) {
	r := newRig(t, warehouse.WaitTime, 2)
	r.HasHook, r.CanDrain, r.Demand.Running = true, true, 1
	r.during(time.Minute, "release 1")
	r.Groups[1].Released = true
	r.calls("drain 1")
	r.Groups[1].Released, r.Groups[1].Drained = false, true
	r.busy(0, 1) // the worker was restarted, and took a task
	r.calls("drain 1")
	r.busy(1, 0)
	r.calls("stop 1")
}

func TestAKeptMountKeepsItsGroup(t *testing.T) {
	r := newRig(t, warehouse.WaitTime, 2).graceful()
	r.Groups[1].Kept, r.DrainDeadline = "/data on i-1", time.Second
	r.pin(0)
	r.calls("stop 0")
	r.during(time.Hour, "")
	r.shows(warehouse.KeptMount, "/data on i-1")
	r.StopKept = true
	r.calls("stop 1")
}

func TestWithoutADrainOnlyAnIdleWarehouseShrinks(t *testing.T) {
	r := newRig(t, warehouse.WaitTime, 2)
	r.Demand.Running = 1
	r.during(time.Hour, "")
	r.shows(warehouse.CannotDrain, "whole warehouse is idle")
	r.Demand.Running = 0
	r.during(time.Minute, "")
	r.calls("stop 1")
}

func TestANewLeaderFinishesAStartWithoutTakingAnother(t *testing.T) {
	r := newRig(t, warehouse.Headroom, 1)
	r.busy(2)
	r.deaf = true
	r.calls("start 1")
	r.took("start 1")
	r.deaf = false
	r.calls("start 1")
	r.took("")
	r.calls("")
}

func TestAStopThatWasNeverMadeIsJudgedAgain(t *testing.T) {
	r := newRig(t, warehouse.WaitTime, 2)
	r.busy(1, 0)
	r.deaf = true
	r.calls("stop 1")
	r.calls("stop 1")
	r.took("")
	r.busy(1, 1)
	r.calls("")
}

func TestTheOperatorsControls(t *testing.T) {
	r := newRig(t, warehouse.Adaptive, 1).graceful()
	r.pin(3)
	r.Control.Paused = true
	r.calls("")
	r.Control.Paused, r.ObserveOnly = false, true
	r.calls("")
	r.says("would add 2 groups")
	r.ObserveOnly = false
	r.calls("start 1, start 2")
	r.up(1)
	r.up(2)
	r.during(time.Hour, "")
	r.Control.Suspended = true
	r.calls("stop 0, stop 1, stop 2")
	r.during(time.Hour, "")
	r.Control = warehouse.Control{Woken: r.At}
	r.calls("start 0")
	r.Control.Suspended, r.Demand.Waiting = true, 3
	r.calls("stop 0")
	r.during(time.Minute, "")
}

func TestAnUnreadableTargetChangesNothing(t *testing.T) {
	r := newRig(t, warehouse.Adaptive, 1)
	r.calls("")
	r.SupplyError, r.Demand.Waiting = "403 Forbidden", 20
	r.during(time.Minute, "")
	r.shows(warehouse.SupplyUnknown, "403")
}

func TestRulesNameTheSettingAtFault(t *testing.T) {
	for key, spoil := range map[string]func(*warehouse.Rules){
		"policy: ": func(r *warehouse.Rules) { r.Policy = "fast" }, "slots: ": func(r *warehouse.Rules) { r.Slots = 0 },
		"min_groups: ": func(r *warehouse.Rules) { r.Min = 6 }, "target_wait: ": func(r *warehouse.Rules) { r.TargetWait = 0 },
	} {
		r := warehouse.DefaultRules()
		if spoil(&r); r.Validate() == nil || !strings.HasPrefix(r.Validate().Error(), key) {
			t.Errorf("%s got %v", key, r.Validate())
		}
	}
}

func TestPercentilesGoByNearestRank(t *testing.T) {
	if p := warehouse.Percentiles([]time.Duration{40, 10, 30, 20}); p[50] != 20 || p[60] != 30 || p[99] != 40 || len(p) != 10 {
		t.Errorf("got %v", p)
	}
}

func TestSpreadQueriesKeepTheLastGroup(t *testing.T) {
	for _, demand := range []warehouse.Demand{{Running: 1, Spread: true}, {Ignored: 1, Spread: true}} {
		r := newRig(t, warehouse.Adaptive, 3).graceful()
		r.Control.Suspended, r.Demand = true, &demand
		r.calls("stop 1, stop 2")
		r.says("Stopping groups 1 and 2.")
		r.Demand = nil
		r.during(time.Hour, "")
		r.says("Leaving group 0 up")
		r.DrainDeadline = time.Minute
		r.during(time.Minute, "")
		r.calls("stop 0 forced")
	}
}

func TestQueriesBetweenReadingsAreNotIdleness(t *testing.T) {
	eachPolicy(t, 1, func(r *rig) {
		r.graceful()
		for range 20 {
			r.Demand.Arrived++
			r.during(time.Minute, "")
		}
	})
}
