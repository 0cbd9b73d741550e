package store

import (
	"math"
	"strconv"
	"time"

	"highwater/internal/api"
	"highwater/internal/warehouse"
)

func (w *world) lease() *Lease {
	l := &Lease{w.store(), newID()}
	w.ok(l.take(w.Context()))
	return l
}

func (w *world) near(got, want float64) {
	w.Helper()
	if math.Abs(got-want) > 1e-6 {
		w.Fatalf("got %v, want %v", got, want)
	}
}

func controls(w *world) {
	ctx, other := w.Context(), w.replica()
	w.equal(must(other.Warehouse(ctx, "bi")), Warehouse{State: []byte("null")})
	set := Warehouse{
		Control: api.WarehouseControl{Pinned: new(0)}, Settings: map[string]api.SettingOverride{"max_groups": {Value: "2"}},
		State: []byte("null"),
	}
	w.ok(w.store().SteerWarehouse(ctx, set, api.AuditEntry{Actor: "ann", Action: "pin", Target: "bi"}))
	w.is(other.SteerWarehouse(ctx, Warehouse{}, api.AuditEntry{Actor: "eve", Action: "resume", Target: "bi"}), ErrConflict)
	set.Revision, set.Control.Paused = 1, true
	w.ok(other.SteerWarehouse(ctx, set, api.AuditEntry{Actor: "bob", Action: "pause", Target: "bi"}))
	set.Revision = 2
	w.equal(must(w.store().Warehouse(ctx, "bi")), set)
	w.equal(len(must(other.AuditLog(ctx, "", 0)).Entries), 2)
	w.equal(must(other.Warehouse(ctx, "etl")).Revision, int64(0))
}

func rounds(w *world) {
	ctx, l := w.Context(), w.lease()
	round := func(revision int64, state string) Round {
		return Round{
			revision, state, &api.WarehouseDecision{Time: w.now()},
			&Load{From: w.ago(time.Minute), To: w.now(), Groups: &api.GroupCounts{Ready: 60}},
		}
	}
	w.ok(l.SaveRound(ctx, "bi", round(0, "first")))
	w.ok(l.SteerWarehouse(ctx, Warehouse{}, api.AuditEntry{Target: "bi"}))
	w.is(l.SaveRound(ctx, "bi", round(0, "overtaken")), ErrConflict)
	l.release(ctx)
	w.lease()
	w.is(l.SaveRound(ctx, "bi", round(1, "deposed")), ErrNotLeader)

	w.equal(string(must(l.Warehouse(ctx, "bi")).State), `"first"`)
	w.equal(len(must(l.Decisions(ctx, DecisionQuery{Warehouse: "bi"})).Decisions), 1)
	w.near(must(l.WarehouseSeries(ctx, "bi", w.ago(time.Hour), w.now())).GroupHours, 1)
}

func decisions(w *world) {
	ctx, l := w.Context(), w.lease()
	for i := range 5 {
		d := api.WarehouseDecision{Time: w.now(), Reason: strconv.Itoa(i), Actions: make([]api.GroupAction, i%2), To: i / 3}
		if i == 2 {
			d.StartTrouble = "no capacity"
		}
		w.ok(l.SaveRound(ctx, "bi", Round{Decision: &d}))
		w.ok(l.SaveRound(ctx, "etl", Round{Decision: &api.WarehouseDecision{Time: w.now(), Reason: "\x00"}}))
		w.pass(time.Minute)
	}
	read := func(q DecisionQuery) (reasons string) {
		for q.Warehouse, q.Limit = "bi", 2; ; {
			page := must(l.Decisions(ctx, q))
			for _, d := range page.Decisions {
				reasons += d.Reason
			}
			if q.Before = page.Next; page.Next == "" {
				return reasons
			}
		}
	}
	w.equal(read(DecisionQuery{}), "43210")
	w.equal(read(DecisionQuery{Only: Actions}), "31")
	w.equal(read(DecisionQuery{Only: Resizes}), "43")
	w.equal(read(DecisionQuery{Only: StartTroubles}), "2")
	zoomed := must(l.Decisions(ctx, DecisionQuery{Warehouse: "bi", From: w.ago(170 * time.Second), To: w.ago(130 * time.Second)}))
	w.equal([]any{len(zoomed.Decisions), zoomed.InForce.Reason}, []any{0, "2"})
	w.equal(read(DecisionQuery{From: w.ago(4 * time.Minute), To: w.ago(time.Minute)}), "321")
	w.is(errorOf(l.Decisions(ctx, DecisionQuery{Before: "x"})), ErrInvalid)
}

func loadSeries(w *world) {
	ctx, l := w.Context(), w.lease()
	add := func(d time.Duration, demand *api.WarehouseDemand, groups int) {
		w.pass(d)
		w.ok(l.SaveRound(ctx, "bi", Round{Load: &Load{
			From: w.ago(d), To: w.now(), Demand: demand, Groups: &api.GroupCounts{Ready: groups, Starting: 2}, Unstarted: 1,
			HourlyCost: 36, FixedHourlyCost: 72, Arrivals: new(int64(groups)),
			WaitCause: map[int]warehouse.WaitCause{1: warehouse.WaitPolicy, 4: warehouse.WaitPaused}[groups],
		}}))
	}
	start := w.now()
	add(50*time.Second, &api.WarehouseDemand{Running: 2, WaitP95: new(9.0)}, 1)
	add(20*time.Second, &api.WarehouseDemand{Running: 8, WaitP95: new(3.0)}, 4)
	add(30*time.Second, nil, 4)
	w.pass(20 * time.Second)

	fine := must(l.WarehouseSeries(ctx, "bi", start.Add(10*time.Second), w.now()))
	w.equal(fine.StepSeconds, int64(1))
	w.near(*fine.Running[0], 2)
	w.near(*fine.Running[40], 8)
	w.near(*fine.Groups[60], 5)
	w.equal([]*float64{fine.Running[60], fine.WaitP95[60], fine.WaitMax[0], fine.Groups[90]}, make([]*float64, 4))
	w.near(fine.Cost, 0.9)
	w.equal([][]string{fine.WaitCauses[0], fine.WaitCauses[40], fine.WaitCauses[90]}, [][]string{{"policy"}, {"paused"}, {}})
	for _, step := range []time.Duration{10 * time.Second, time.Minute} {
		d := must(l.WarehouseDemand(ctx, "bi", start, w.now(), step))
		w.near(d.Arrivals, 5)
		w.near(d.CountedWork, 50*2+20*8)
		w.near(d.Stretches[len(d.Stretches)-1].Running, 8)
	}

	for _, reach := range []time.Duration{time.Hour, day, 10 * day, 29 * day, 3650 * day} {
		s := must(l.WarehouseSeries(ctx, "bi", w.ago(reach), w.now()))
		w.equal(len(s.Times) <= loadRows+2 && len(s.Times) > loadRows/3, true)
		w.near(s.GroupHours, (50*2+50*5)/3600.0)
		w.near(s.Cost, 1)
		w.near(s.CoveredSeconds, 100)
		w.near(s.FixedCost, 2)
		if last := len(s.Times) - 1; reach >= day {
			w.near(*s.Running[last], (50*2+20*8)/70.0)
			w.near(*s.WaitP95[last], 9)
			w.equal(s.WaitCauses[last], []string{"paused", "policy"})
		}
	}
	w.equal(must(l.WarehouseSeries(ctx, "bi", w.now(), w.now())).Times, []int64{})
}

func loadRetention(w *world) {
	ctx, l, start := w.Context(), w.lease(), w.now()
	w.ok(l.SaveRound(ctx, "bi", Round{
		Decision: &api.WarehouseDecision{Time: start}, Load: &Load{From: start, To: start.Add(time.Minute), Groups: &api.GroupCounts{Ready: 60}},
	}))
	for _, c := range []struct {
		pass       time.Duration
		step, rows int64
	}{{time.Hour, 1, 4}, {2 * day, 60, 3}, {8 * day, 600, 2}, {21 * day, 3600, 0}} {
		w.pass(c.pass)
		w.ok(l.Tidy(ctx))
		s := must(l.WarehouseSeries(ctx, "bi", start, start.Add(time.Minute)))
		w.equal(s.StepSeconds, c.step)
		w.near(s.GroupHours, float64(min(1, c.rows)))
		w.equal(must(call(ctx, l.Store, single,
			func(t tx) (int64, error) { return one(t, "count", scalar[int64], `SELECT count(*) FROM loads`) })), c.rows)
		w.equal(len(must(l.Decisions(ctx, DecisionQuery{Warehouse: "bi"})).Decisions), int(min(1, c.rows)))
	}
}
