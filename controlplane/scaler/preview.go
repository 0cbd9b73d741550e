package scaler

import (
	"context"
	"fmt"
	"math"
	"time"

	"highwater/internal/api"
	"highwater/internal/warehouse"
)

// What a preview needs of the last day, and what it can simulate while its caller waits.
const (
	previewed      = 24 * time.Hour
	leastHistory   = time.Hour
	fewestQueries  = 20
	mostQueries    = 1_000_000
	mostDaysOfWork = 3
)

// preview simulates the last day twice, on one log, so that the log's errors are in both results.
func (s *Scaler) preview(ctx context.Context, present, changed plan, st state) (*api.SettingsPreview, error) {
	step := 10 * time.Second
	if present.Interval < step/2 {
		step = time.Minute // the single readings are too many to read
	}
	day, err := s.store.WarehouseDemand(ctx, present.Name, s.now().Add(-previewed), s.now(), step)
	if err != nil {
		return nil, err
	}
	var known, work, waited, peak float64
	for _, stretch := range day.Stretches {
		known, work, waited = known+stretch.Seconds, work+stretch.Running*stretch.Seconds, waited+stretch.Waiting*stretch.Seconds
		peak = max(peak, stretch.Running+stretch.Waiting)
	}
	run, runFrom := present.QueryTime.Seconds(), "query_time, as the source has counted too few queries"
	if day.Arrivals >= fewestQueries && day.CountedWork > 0 {
		run, runFrom = day.CountedWork/day.Arrivals, "the measured mean"
	}
	none := func(format string, args ...any) (*api.SettingsPreview, error) {
		return &api.SettingsPreview{Note: "There is no estimate: " + fmt.Sprintf(format, args...) + "."}, nil
	}
	switch fewest := min(present.rules.Max, changed.rules.Max); {
	case known < leastHistory.Seconds():
		return none("too little history. The server has recorded %s of the last 24 hours, and needs an hour", rounded(known, time.Second))
	case work/run+peak > mostQueries:
		return none("the last 24 hours had more than a million queries")
	case max(work, peak*run)/float64(fewest*present.rules.Slots) > mostDaysOfWork*previewed.Seconds():
		return none("on %s, the queries of the last 24 hours would take more than %d days", groupCount(fewest), mostDaysOfWork)
	}
	log := warehouse.RebuildLog(day.Stretches, run)
	if len(log) < fewestQueries {
		return none("too little history. The last 24 hours had about %d of the %d queries that it takes", len(log), fewestQueries)
	}
	start := present.StartTime
	if learnt := st.Memory.StartTime; learnt > 0 {
		start = time.Duration(learnt * float64(time.Second))
	}
	result := &api.SettingsPreview{
		Recorded: present.outcome(waited/float64(len(log)), nil, day.GroupHours),
		Note: fmt.Sprintf("An estimate, from %s recorded in the last 24 hours. The server records the load and not each query, "+
			"so it is replayed as %d queries of %s each (%s), with groups that start in %s, and no override or failure. "+
			"Compare the two simulations with each other.",
			rounded(known, time.Minute), len(log), rounded(run, time.Millisecond*10), runFrom, rounded(start.Seconds(), time.Second/10)),
	}
	for into, p := range map[**api.DayOutcome]plan{&result.Present: present, &result.Changed: changed} {
		p.rules.StartTime, p.rules.Interval = start, max(p.rules.Interval, time.Second)
		o, err := warehouse.Simulate(p.rules, log)
		if err != nil {
			return none("%v", err)
		}
		*into = p.outcome(o.MeanWait, &o.P95Wait, o.GroupHours)
	}
	return result, nil
}

func (p plan) outcome(meanWait float64, p95Wait *float64, groupHours float64) *api.DayOutcome {
	o := &api.DayOutcome{MeanWait: meanWait, P95Wait: p95Wait, GroupHours: groupHours}
	if p.groupHourlyCost() > 0 {
		o.Cost = new(groupHours * p.groupHourlyCost())
	}
	return o
}

func rounded(seconds float64, unit time.Duration) string {
	return warehouse.FormatDuration(time.Duration(math.Round(seconds/unit.Seconds())) * unit)
}
