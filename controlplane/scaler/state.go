package scaler

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/controlplane/store"
	"highwater/internal/api"
	"highwater/internal/warehouse"
)

// state is all that a new leader needs of a warehouse, and all that any replica shows of it.
type state struct {
	Memory  warehouse.Memory     `json:"memory"`
	Checked time.Time            `json:"checked,omitzero"`
	Reason  string               `json:"reason"`
	Wanted  int                  `json:"wanted"`
	Demand  *api.WarehouseDemand `json:"demand"`
	// Waits is seconds, by percentile. It is empty if they are unknown.
	Waits map[int]float64 `json:"waits"`
	// Counts is nil if the target could not be read. Groups are then as last seen.
	Counts *api.GroupCounts   `json:"counts"`
	Groups []api.ComputeGroup `json:"groups"`
	// Unstarted is those of Counts that have no machine, and so cost nothing.
	Unstarted int `json:"unstarted"`
	// Arrived is the source's count of queries, or 0 if it gave none.
	Arrived int64 `json:"arrived"`
	// StartTrouble means that a group that was asked for is not coming.
	StartTrouble bool            `json:"start_trouble"`
	Conditions   []api.Condition `json:"conditions"`
	// Gist is what the last stored decision has in common with those that need not be stored.
	Gist string `json:"gist"`
	// Actions, by verb, and GroupSeconds only ever rise.
	Actions      map[warehouse.Verb]int `json:"actions"`
	GroupSeconds float64                `json:"group_seconds"`
}

func (s *Scaler) load(ctx context.Context, name string) (store.Warehouse, state, error) {
	st := state{Actions: map[warehouse.Verb]int{}}
	stored, err := s.store.Warehouse(ctx, name)
	if err == nil {
		err = json.Unmarshal(stored.State, &st)
	}
	return stored, st, err
}

// advance brings the state up to a decision, and gives what is to be stored.
func (st *state) advance(p plan, stored store.Warehouse, seen observation, d warehouse.Decision, drainErrors []api.Condition) store.Round {
	load := &store.Load{From: st.Checked, To: seen.At, FixedHourlyCost: float64(p.rules.Max) * p.groupHourlyCost(), WaitCause: d.WaitCause}
	if seen.At.Sub(st.Checked) > p.staleAfter() {
		load.From, st.Arrived = seen.At.Add(-p.Interval), 0 // nobody looked, so the rest is a gap
	}
	st.Checked, st.Reason, st.Wanted = seen.At, strings.TrimSpace(d.Reason+" "+d.WhyWaiting), d.Wanted
	st.Conditions = conditionsOf(d, drainErrors, st.Conditions)
	st.Demand, st.Waits, st.Counts = nil, nil, nil
	if seen.Demand != nil {
		st.Demand, st.Waits = demandOf(*seen.Demand)
	}
	load.Arrivals = st.countArrivals(seen.Demand)
	if seen.SupplyError == "" {
		st.Groups, st.Counts = groupsOf(seen, st.Memory)
		st.Unstarted = unstarted(seen, st.Memory)
		load.Unstarted, load.HourlyCost = st.Unstarted, st.paidGroups()*p.groupHourlyCost()
		st.GroupSeconds += st.paidGroups() * max(0, load.To.Sub(load.From).Seconds())
	}
	load.Demand, load.Groups = st.Demand, st.Counts

	round := store.Round{Revision: stored.Revision, State: st, Load: load}
	for _, a := range d.Actions {
		st.Actions[a.Verb]++
	}
	if gist := summaryKey(d, stored.Revision, st.Conditions); gist != st.Gist || len(d.Actions) > 0 {
		st.Gist, round.Decision = gist, st.decision(p, d, p.control(stored))
		if !st.StartTrouble {
			round.Decision.StartTrouble = d.StartTrouble
		}
	}
	st.StartTrouble = d.StartTrouble != ""
	return round
}

// countArrivals is the queries since the last reading, or nil unless both readings have a count that has run on.
func (st *state) countArrivals(d *warehouse.Demand) *int64 {
	before := st.Arrived
	if st.Arrived = 0; d != nil {
		st.Arrived = d.Arrived
	}
	if before == 0 || st.Arrived < before {
		return nil
	}
	return new(st.Arrived - before)
}

func unstarted(seen observation, m warehouse.Memory) (n int) {
	for _, g := range seen.Groups {
		if phase := m.Phase(g.Index); phase != warehouse.Stopped && phase != warehouse.Failed && !g.HasMachine() {
			n++
		}
	}
	return n
}

// paidGroups needs Counts.
func (st *state) paidGroups() float64 { return float64(st.Counts.Total() - st.Unstarted) }

// control is the operator's, with what the settings add.
func (p plan) control(stored store.Warehouse) api.WarehouseControl {
	stored.Control.ObserveOnly = stored.Control.ObserveOnly || p.ObserveOnly
	return stored.Control
}

func summaryKey(d warehouse.Decision, revision int64, conditions []api.Condition) string {
	parts := []any{d.State, d.Wanted, revision, d.WaitCause, d.StartTrouble != ""}
	for _, c := range conditions {
		parts = append(parts, c.Name)
	}
	return fmt.Sprint(parts)
}

func (st *state) decision(p plan, d warehouse.Decision, control api.WarehouseControl) *api.WarehouseDecision {
	in := d.Inputs
	record := &api.WarehouseDecision{
		Time: d.At.UTC(), Reason: st.Reason, From: in.Ready + in.Starting, To: in.Ready + in.Starting + d.Change,
		Actions: []api.GroupAction{}, ObserveOnly: control.ObserveOnly, WaitCause: string(d.WaitCause),
		Inputs: api.DecisionInputs{Policy: string(p.rules.Policy), Demand: st.Demand, Control: control, Figures: map[string]float64{
			"wanted_groups": float64(d.Wanted), "min_groups": float64(p.rules.Min), "max_groups": float64(p.rules.Max),
			"slots": float64(p.rules.Slots), "start_time_seconds": in.StartTime,
		}},
	}
	if control.ObserveOnly {
		record.To = d.Wanted
	}
	if in.Known {
		record.Inputs.Figures["free_slots"], record.Inputs.Figures["smoothed_load"] = float64(in.Free), in.Load
	}
	if st.Counts != nil {
		record.Inputs.Groups = &api.GroupCounts{Ready: in.Ready, Starting: in.Starting, Draining: in.Draining}
	}
	for _, a := range d.Actions {
		record.Actions = append(record.Actions, api.GroupAction{Verb: string(a.Verb), Group: a.Group, Forced: a.Forced})
	}
	return record
}

func demandOf(d warehouse.Demand) (*api.WarehouseDemand, map[int]float64) {
	shown := &api.WarehouseDemand{Running: d.Running, Waiting: d.Waiting, Held: d.Held, Limit: d.Limit}
	if d.Waiting > 0 && len(d.Waits) == 0 {
		return shown, nil
	}
	waits := map[int]float64{100: slices.Max(append([]time.Duration{0}, d.Waits...)).Seconds()}
	for rank, wait := range warehouse.Percentiles(d.Waits) {
		waits[rank] = wait.Seconds()
	}
	shown.WaitP50, shown.WaitP95, shown.WaitMax = new(waits[50]), new(waits[95]), new(waits[100])
	return shown, waits
}

func groupsOf(seen observation, m warehouse.Memory) ([]api.ComputeGroup, *api.GroupCounts) {
	groups, counts := []api.ComputeGroup{}, &api.GroupCounts{}
	for _, g := range seen.Groups {
		shown := api.ComputeGroup{
			Index: g.Index, State: string(m.Phase(g.Index)), Kept: g.Kept != "", Trouble: g.Trouble, Members: []api.GroupMember{},
		}
		if g.Index < len(m.Groups) {
			life := m.Groups[g.Index]
			if !life.Since.IsZero() {
				shown.Since = new(life.Since.UTC())
			}
			if shown.Trouble == "" {
				shown.Trouble = life.Trouble
			}
		}
		if seen.Demand != nil {
			if busy, known := seen.Demand.Busy[g.Index]; known {
				shown.Busy = &busy
			}
		}
		for i, member := range g.Members {
			shown.Members = append(shown.Members, api.GroupMember{
				Name: member.Name, Instance: member.Instance, Coordinator: member.Coordinator,
				Ready: member.Ready, NodeID: seen.nodeIDs[place{g.Index, i}],
			})
		}
		switch m.Phase(g.Index) {
		case warehouse.Ready:
			counts.Ready++
		case warehouse.Starting:
			counts.Starting++
		case warehouse.Draining, warehouse.Stopping:
			counts.Draining++
		case warehouse.Stopped, warehouse.Failed:
		}
		groups = append(groups, shown)
	}
	return groups, counts
}
