package warehouse_test

import (
	"testing"
	"time"

	"highwater/internal/warehouse"
)

// Each test here is a failure that was reported of another autoscaler.

// trinodb/charts 277
func TestFailure01AQueryWithoutWorkersWakesTheWarehouse(t *testing.T) {
	for _, d := range []warehouse.Demand{{Waiting: 1}, {Running: 1}, {Held: 1}} {
		eachPolicy(t, 0, func(r *rig) {
			r.during(time.Minute, "")
			r.Demand = &d
			r.calls("start 0")
		})
	}
}

// awslabs/data-on-eks 726
func TestFailure02ALiveQueryKeepsTheLastGroup(t *testing.T) {
	eachPolicy(t, 1, func(r *rig) {
		r.graceful().Min, r.Max, r.Demand.Running = 0, 1, 1
		r.during(time.Hour, "")
	})
}

// valeriano-manassero/helm-charts 185
func TestFailure03AGroupIsDrainedBeforeItStops(t *testing.T) {
	r := newRig(t, warehouse.WaitTime, 2)
	r.CanDrain, r.Demand.Running = true, 1
	r.during(20*time.Minute, "drain 1")
	r.Groups[1].Drained = true
	r.calls("stop 1")
}

// trinodb/trino 18329
func TestFailure04AStuckDrainIsShownAndEndsAtTheDeadline(t *testing.T) {
	r := newRig(t, warehouse.WaitTime, 2)
	r.CanDrain, r.Demand.Running, r.DrainDeadline = true, 1, time.Hour
	r.during(time.Hour, "drain 1")
	r.shows(warehouse.DrainStuck, "Group 1")
	r.calls("stop 1 forced")
	r.shows(warehouse.DrainForced, "Group 1")
}

// trinodb/trino 9976
func TestFailure05LoadThatReturnsDuringADrainGetsAGroup(t *testing.T) {
	r := newRig(t, warehouse.Headroom, 2)
	r.CanDrain = true
	r.calls("drain 1")
	r.Demand.Running = 2
	r.calls("drain 1, start 2") // the engine's drain cannot be undone

	r = newRig(t, warehouse.Headroom, 2)
	r.DrainDeadline, r.Demand.Running = time.Hour, 1
	r.calls("")
	r.took("drain 1")
	r.Demand.Running = 2
	r.calls("")
	r.took("keep 1")
}

// trinodb/trino 30969
func TestFailure06ABurstGetsAllItsGroupsInOneDecision(t *testing.T) {
	for _, d := range []warehouse.Demand{{Running: 2, Waiting: 48}, {Running: 50}} {
		r := newRig(t, warehouse.Adaptive, 1)
		r.calls("")
		r.Demand = &d
		r.calls("start 1, start 2, start 3, start 4")
	}
}

// kedacore/keda 1850
func TestFailure07UnknownOrStaleDemandIsNotIdle(t *testing.T) {
	eachPolicy(t, 3, func(r *rig) {
		r.graceful().Demand, r.DemandError = nil, "connection refused"
		r.during(time.Hour, "")
		r.shows(warehouse.DemandUnknown, "connection refused")
		r.Demand, r.DemandAt = &warehouse.Demand{}, r.At.Add(-time.Hour)
		r.during(time.Hour, "")
		r.shows(warehouse.DemandUnknown, "2h old")
	})
}

// kedacore/keda 7239
func TestFailure08ASuspendedWarehouseWakesWhenItsSourceStaysDown(t *testing.T) {
	eachPolicy(t, 0, func(r *rig) {
		r.calls("")
		r.Demand = nil
		r.during(time.Minute, "")
		r.calls("start 0")
	})
}

// dask/dask-kubernetes 659
func TestFailure09AStartingGroupGoesBeforeARunningOne(t *testing.T) {
	r := newRig(t, warehouse.Adaptive, 0).graceful()
	r.pin(3)
	r.calls("start 0, start 1, start 2")
	r.up(1)
	r.up(2)
	r.pin(2)
	r.calls("stop 0")
}

// dask/dask-kubernetes 674
func TestFailure10AShortSuspendTimeDoesNotCutAStartShort(t *testing.T) {
	eachPolicy(t, 0, func(r *rig) {
		r.graceful().Suspend, r.Demand.Waiting = 15*time.Second, 1
		r.calls("start 0")
		r.Demand.Waiting = 0
		r.during(10*time.Minute, "")
		r.up(0)
		r.during(20*time.Second, "")
		r.calls("stop 0")
	})
}

// airflow-helm/charts 339
func TestFailure11AnIdleGroupGoesBeforeABusyOne(t *testing.T) {
	r := newRig(t, warehouse.WaitTime, 3).graceful()
	r.busy(1, 0, 2)
	r.calls("stop 1")
}

// apache/airflow 42673
func TestFailure12ADrainBlocksNoOtherScaling(t *testing.T) {
	r := newRig(t, warehouse.Headroom, 3)
	r.CanDrain = true
	r.calls("drain 2")
	r.calls("drain 1, drain 2")
	r.Groups[1].Drained = true
	r.calls("stop 1, drain 2")
	r.Demand.Running = 2
	r.calls("start 1, drain 2")
}

// hjacobs/kube-aws-autoscaler 34
func TestFailure13APeriodicJobAtTheBoundaryDoesNotFlipAdaptive(t *testing.T) {
	for _, period := range []time.Duration{time.Minute, 2 * time.Minute, 5 * time.Minute} {
		log := []warehouse.Query{{Run: 6 * time.Hour}}
		for at := period; at < 6*time.Hour; at += period {
			log = append(log, warehouse.Query{Arrival: at, Run: 20 * time.Second})
		}
		ours, theirs := simulate(t, log, adaptive(5*time.Second)), simulate(t, log, headroom)
		if ours.GroupsStarted > 3 || theirs.GroupsStarted < 50 {
			t.Errorf("every %s: adaptive started %d groups, and headroom %d", period, ours.GroupsStarted, theirs.GroupsStarted)
		}
	}
}
