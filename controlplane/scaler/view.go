package scaler

import (
	"context"
	"slices"
	"time"

	"highwater/controlplane/store"
	"highwater/internal/api"
	"highwater/internal/warehouse"
)

// List is every warehouse, as the leader last saw it.
func (s *Scaler) List(ctx context.Context) (api.WarehouseList, error) {
	list := api.WarehouseList{Warehouses: []api.Warehouse{}}
	for _, p := range s.plans {
		w, _, err := s.view(ctx, p)
		if err != nil {
			return list, err
		}
		list.Warehouses = append(list.Warehouses, w)
	}
	return list, nil
}

// Detail is one warehouse with its groups and their nodes.
func (s *Scaler) Detail(ctx context.Context, name string) (d api.WarehouseDetail, err error) {
	p, err := s.find(name)
	if err != nil {
		return d, err
	}
	w, st, err := s.view(ctx, p)
	if err != nil {
		return d, err
	}
	nodes, err := s.nodes()
	if err != nil {
		return d, err
	}
	d = api.WarehouseDetail{Warehouse: w, Groups: append([]api.ComputeGroup{}, st.Groups...), Nodes: []api.Node{}}
	listed := map[string]bool{}
	for _, g := range d.Groups {
		for _, m := range g.Members {
			if n := nodes.ByID(m.NodeID); n != nil && !listed[n.ID] {
				d.Nodes, listed[n.ID] = append(d.Nodes, *n), true
			}
		}
	}
	return d, nil
}

// Series is a warehouse's history. Its baseline is the present maximum, at the price that groups had in the range.
func (s *Scaler) Series(ctx context.Context, name string, from, to time.Time) (series api.WarehouseSeries, err error) {
	p, err := s.find(name)
	if err != nil {
		return series, err
	}
	stored, err := s.store.Warehouse(ctx, name)
	if err != nil {
		return series, err
	}
	p, _ = p.overridden(stored.Settings)
	series, err = s.store.WarehouseSeries(ctx, name, from, to)
	price := p.groupHourlyCost()
	if series.GroupHours > 0 {
		price = series.Cost / series.GroupHours
	}
	series.Baseline = float64(p.rules.Max) * price * series.CoveredSeconds / 3600
	series.Saving = series.Baseline - series.Cost
	return series, err
}

func (s *Scaler) view(ctx context.Context, file plan) (api.Warehouse, state, error) {
	stored, st, err := s.load(ctx, file.Name)
	if err != nil {
		return api.Warehouse{}, st, err
	}
	w := s.describe(file, stored, &st)
	return w, st, nil
}

// describe shows no reading that is stale, and leaves none in the state.
func (s *Scaler) describe(file plan, stored store.Warehouse, st *state) api.Warehouse {
	p, _ := file.overridden(stored.Settings)
	w := api.Warehouse{
		Name: p.Name, Simulated: p.Simulated, Source: p.Source.Kind(), Target: p.Target.Kind(), Policy: string(p.rules.Policy),
		Size: warehouse.SizeName(p.executors), Executors: p.executors, Slots: p.rules.Slots, MinGroups: p.rules.Min, MaxGroups: p.rules.Max,
		IntervalSeconds: p.Interval.Seconds(), Reason: st.Reason, Control: p.control(stored), GroupHourlyCost: p.groupHourlyCost(),
		Severity: api.Info, Conditions: append([]api.Condition{}, st.Conditions...),
		Overrides: p.overrides(stored.Control), Settings: file.settingsOf(stored.Settings), Revision: stored.Revision,
	}
	if !st.Checked.IsZero() {
		w.Checked = new(st.Checked.UTC())
	}
	if since := st.Checked; s.now().Sub(since) > p.staleAfter() {
		st.Demand, st.Waits, st.Counts = nil, nil, nil
		// A replica that has just started gives the leader time for its first look.
		if since.IsZero() {
			since, w.Reason = s.started, "No decision has been taken yet."
		}
		if s.now().Sub(s.started) > p.staleAfter() {
			c := trouble(stalled, "no decision has been stored since "+since.UTC().Format(time.RFC3339))
			c.Since = since.UTC()
			w.Conditions = slices.Insert(w.Conditions, 0, c)
		}
	}
	if w.Demand, w.Groups, w.State = st.Demand, st.Counts, st.summary(); w.Groups != nil {
		w.HourlyCost = st.paidGroups() * w.GroupHourlyCost
	}
	if len(w.Conditions) > 0 {
		w.Severity = w.Conditions[0].Severity
	}
	return w
}

func (st *state) summary() api.WarehouseState {
	switch {
	case st.Demand == nil || st.Counts == nil:
		return api.WarehouseUnknown
	case st.Counts.Starting > 0:
		return api.WarehouseScalingOut
	case st.Counts.Draining > 0:
		return api.WarehouseScalingIn
	case st.Counts.Ready == 0:
		return api.WarehouseSuspended
	}
	return api.WarehouseRunning
}
