package store

import (
	"context"
	"slices"
	"time"

	"highwater/internal/api"
	"highwater/internal/warehouse"
)

// loadRows is the most rows that a warehouse's series has, but for one at each end.
const loadRows = 600

// Load is a warehouse over the time between two looks. Demand and Groups are nil if they are unknown.
type Load struct {
	From, To time.Time
	Demand   *api.WarehouseDemand
	Groups   *api.GroupCounts
	// Unstarted is those of the groups that have no machine.
	Unstarted int
	// HourlyCost is of the groups that have one, and FixedHourlyCost of the most that there may be.
	HourlyCost, FixedHourlyCost float64
	// Arrivals is the queries that came, or nil if the source does not count them.
	Arrivals *int64
	// WaitCause is empty unless queries waited.
	WaitCause warehouse.WaitCause
}

// waitCauses gives each cause the bit of its place, so a new one goes at the end.
func waitCauses() []warehouse.WaitCause {
	return []warehouse.WaitCause{
		warehouse.WaitNoCapacity, warehouse.WaitTargetUnknown, warehouse.WaitPaused, warehouse.WaitObserving, warehouse.WaitSuspended,
		warehouse.WaitPinned, warehouse.WaitAtMaximum, warehouse.WaitEngineLimit, warehouse.WaitDraining, warehouse.WaitStarting,
		warehouse.WaitPolicy,
	}
}

// loadSums has amounts times seconds, which add up, then the highest waits, which are negative if unknown, and then
// the bits of the causes of waiting.
type loadSums [causeBits + 1]float64

// The places in loadSums, in the order of loadColumns.
const (
	sumDemandSeconds = iota
	sumRunning
	sumWaiting
	sumHeld
	sumSupplySeconds
	sumUp
	sumReady
	sumCost
	sumFixedCost
	sumArrivals
	sumCountedRunning
	highestP50
	highestP95
	highestMax
	causeBits
)

const loadColumns = "demand_seconds, running, waiting, held, supply_seconds, up, ready, cost, fixed_cost, arrivals, counted_running, " +
	"wait_p50, wait_p95, wait_max, causes"

const upsertLoad = `INSERT INTO loads (warehouse, step, at, length, ` + loadColumns + `)
	VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19)
	ON CONFLICT (warehouse, step, at) DO UPDATE SET causes = loads.causes | excluded.causes,
	arrivals = loads.arrivals + excluded.arrivals, counted_running = loads.counted_running + excluded.counted_running,
	demand_seconds = loads.demand_seconds + excluded.demand_seconds, supply_seconds = loads.supply_seconds + excluded.supply_seconds,
	running = loads.running + excluded.running, waiting = loads.waiting + excluded.waiting, held = loads.held + excluded.held,
	up = loads.up + excluded.up, ready = loads.ready + excluded.ready,
	cost = loads.cost + excluded.cost, fixed_cost = loads.fixed_cost + excluded.fixed_cost,
	wait_p50 = CASE WHEN loads.wait_p50 > excluded.wait_p50 THEN loads.wait_p50 ELSE excluded.wait_p50 END,
	wait_p95 = CASE WHEN loads.wait_p95 > excluded.wait_p95 THEN loads.wait_p95 ELSE excluded.wait_p95 END,
	wait_max = CASE WHEN loads.wait_max > excluded.wait_max THEN loads.wait_max ELSE excluded.wait_max END`

func noLoad() loadSums { return loadSums{highestP50: -1, highestP95: -1, highestMax: -1} }

func (s *loadSums) add(other loadSums, share float64) {
	for i, v := range other[:causeBits] {
		if i < highestP50 {
			s[i] += v * share
		} else {
			s[i] = max(s[i], v)
		}
	}
	s[causeBits] = float64(int64(s[causeBits]) | int64(other[causeBits]))
}

// perSecond is the sums of one second of the load.
func (l Load) perSecond() loadSums {
	s := noLoad()
	if d := l.Demand; d != nil {
		s[sumDemandSeconds], s[sumRunning], s[sumWaiting], s[sumHeld] = 1, float64(d.Running), float64(d.Waiting), float64(d.Held)
		if l.Arrivals != nil {
			s[sumArrivals], s[sumCountedRunning] = float64(*l.Arrivals)/l.To.Sub(l.From).Seconds(), s[sumRunning]
		}
		if bit := slices.Index(waitCauses(), l.WaitCause); bit >= 0 {
			s[causeBits] = float64(int64(1) << bit)
		}
		for i, wait := range []*float64{d.WaitP50, d.WaitP95, d.WaitMax} {
			if wait != nil {
				s[highestP50+i] = *wait
			}
		}
	}
	if g := l.Groups; g != nil {
		s[sumSupplySeconds], s[sumUp], s[sumReady] = 1, float64(g.Total()-l.Unstarted), float64(g.Ready)
		s[sumCost], s[sumFixedCost] = l.HourlyCost, l.FixedHourlyCost
	}
	return s
}

// loadTiers are finest first. Each is written at once, so nothing is rolled up later.
func (s *Store) loadTiers() []tier {
	history := int64(s.retention.History.Seconds())
	return []tier{
		{step: 0, keep: min(history, daySeconds)}, {step: 60, keep: min(history, 7*daySeconds)},
		{step: 600, keep: min(history, 60*daySeconds)}, {step: 3600, keep: history},
	}
}

// spread calls visit for each part of a span that lies in one step. All are in microseconds.
func spread(from, to, step int64, visit func(at, overlap int64)) {
	for at := floor(from, step); at < to; at += step {
		visit(at, min(to, at+step)-max(from, at))
	}
}

func (s *Store) addLoad(t tx, name string, l Load) {
	from, to := l.From.UnixMicro(), l.To.UnixMicro()
	if to <= from {
		return
	}
	for _, level := range s.loadTiers() {
		write := func(at, overlap int64) {
			sums, args := noLoad(), []any{name, level.step, at, max(overlap, level.step*1e6)}
			sums.add(l.perSecond(), float64(overlap)/1e6)
			for _, v := range sums[:causeBits] {
				args = append(args, v)
			}
			t.do(upsertLoad, append(args, int64(sums[causeBits]))...)
		}
		if level.step == 0 {
			write(from, to-from)
		} else {
			spread(from, to, level.step*1e6, write)
		}
	}
}

// loadStep picks the coarsest tier that is fine enough, or else the finest that reaches back far enough.
func (s *Store) loadStep(from, to int64) (stored, step int64) {
	step, tiers := max(1, (to-from+loadRows-1)/loadRows), s.loadTiers()
	for len(tiers) > 1 && (tiers[1].step <= step || from < s.now().Unix()-tiers[0].keep) {
		tiers = tiers[1:]
	}
	unit := max(1, tiers[0].step)
	return tiers[0].step, (step + unit - 1) / unit * unit
}

// WarehouseSeries is a warehouse over a time range, which is widened to whole steps.
func (s *Store) WarehouseSeries(ctx context.Context, name string, from, to time.Time) (api.WarehouseSeries, error) {
	stored, step := s.loadStep(from.Unix(), to.Unix())
	first := floor(from.Unix(), step)
	rows, err := s.readLoads(ctx, name, first, to.Unix(), stored, step)
	return seriesOfLoads(first, step, rows), err
}

// Demand is what a warehouse had to do in some time, and what it took.
type Demand struct {
	// Stretches are in order, and leave out the time in which the queries were not known.
	Stretches []warehouse.Stretch
	// Arrivals is the queries that the source counted, and CountedWork the seconds for which queries ran meanwhile.
	Arrivals, CountedWork float64
	GroupHours            float64
}

// WarehouseDemand reads a range of the last day, in steps of whole seconds.
func (s *Store) WarehouseDemand(ctx context.Context, name string, from, to time.Time, step time.Duration) (d Demand, err error) {
	seconds, stored := int64(step.Seconds()), int64(0)
	if seconds%60 == 0 {
		stored = 60
	}
	rows, err := s.readLoads(ctx, name, floor(from.Unix(), seconds), to.Unix(), stored, seconds)
	for _, r := range rows {
		if known := r[sumDemandSeconds]; known > 0 {
			d.Stretches = append(d.Stretches, warehouse.Stretch{Seconds: known, Running: r[sumRunning] / known, Waiting: r[sumWaiting] / known})
			d.Arrivals, d.CountedWork, d.GroupHours = d.Arrivals+r[sumArrivals], d.CountedWork+r[sumCountedRunning], d.GroupHours+r[sumUp]/3600
		}
	}
	return d, err
}

// readLoads sums the tier whose step is stored into rows of another step. All are in seconds.
func (s *Store) readLoads(ctx context.Context, name string, first, to, stored, step int64) (rows []loadSums, err error) {
	for at := first; at < to; at += step {
		rows = append(rows, noLoad())
	}
	begin, width := first*1e6, step*1e6
	end := begin + int64(len(rows))*width
	err = s.run(ctx, single, func(t tx) error {
		return query(t, func(r row) error {
			var at, length int64
			var sums loadSums
			into := []any{&at, &length}
			for i := range sums {
				into = append(into, &sums[i])
			}
			if err := r.Scan(into...); err != nil || at+length <= begin {
				return err
			}
			spread(max(at, begin), min(at+length, end), width, func(part, overlap int64) {
				rows[(part-begin)/width].add(sums, float64(overlap)/float64(length))
			})
			return nil
		}, `SELECT at, length, `+loadColumns+` FROM loads WHERE warehouse = $1 AND step = $2 AND at >= $3 AND at < $4`,
			name, stored, begin-time.Hour.Microseconds(), end) // a reading that began earlier may reach into the range
	})
	return rows, err
}

func seriesOfLoads(first, step int64, rows []loadSums) api.WarehouseSeries {
	column := func(of, seconds int) []*float64 {
		values := make([]*float64, len(rows))
		for i, r := range rows {
			switch {
			case r[seconds] == 0 || r[of] < 0:
			case of >= highestP50:
				values[i] = new(r[of])
			default:
				values[i] = new(r[of] / r[seconds])
			}
		}
		return values
	}
	series := api.WarehouseSeries{
		StepSeconds: step, Times: make([]int64, len(rows)),
		Running: column(sumRunning, sumDemandSeconds), Waiting: column(sumWaiting, sumDemandSeconds), Held: column(sumHeld, sumDemandSeconds),
		WaitP50: column(highestP50, sumDemandSeconds), WaitP95: column(highestP95, sumDemandSeconds),
		WaitMax: column(highestMax, sumDemandSeconds),
		Groups:  column(sumUp, sumSupplySeconds), Ready: column(sumReady, sumSupplySeconds), HourlyCost: column(sumCost, sumSupplySeconds),
	}
	series.WaitCauses = make([][]string, len(rows))
	for i, r := range rows {
		series.Times[i], series.WaitCauses[i] = first+int64(i)*step, []string{}
		for bit, cause := range waitCauses() {
			if int64(r[causeBits])&(1<<bit) != 0 {
				series.WaitCauses[i] = append(series.WaitCauses[i], string(cause))
			}
		}
		series.CoveredSeconds += r[sumSupplySeconds]
		series.GroupHours += r[sumUp] / 3600
		series.Cost += r[sumCost] / 3600
		series.FixedCost += r[sumFixedCost] / 3600
	}
	return series
}
