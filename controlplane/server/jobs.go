package server

import (
	"context"
	"sync"
	"time"

	"highwater/controlplane/alerts"
	"highwater/controlplane/budget"
	"highwater/controlplane/orphans"
	"highwater/controlplane/spend"
	"highwater/controlplane/store"
	"highwater/internal/api"
	"highwater/internal/wait"
)

// job is work that one replica at a time does. Each has a goroutine of its own, so none waits for another.
type job struct {
	name  string
	every time.Duration
	// begin is called anew for each term of leadership, since another leader may have moved things on.
	begin func(ctx context.Context, lease *store.Lease) (step, error)
}

type step func(context.Context) error

func (s *Server) jobs() []job {
	pace := min(5*time.Second, s.Settings.ReportInterval/2)
	return []job{
		{"presence", s.fleet.BeatEvery(), s.beat},
		{"retention", time.Minute, s.tidy},
		{"alerts", pace, s.alert},
		{"orphans", pace, s.sweep},
		{"spend", pace, s.charge},
	}
}

// lead runs the jobs until ctx ends, which is before the lease can.
func (s *Server) lead(ctx context.Context, lease *store.Lease) {
	s.Log.Info().Msg("This replica now runs the background jobs")
	s.metrics.leader.Set(1)
	var running sync.WaitGroup
	for _, j := range s.jobs() {
		running.Go(func() { s.work(ctx, lease, j) })
	}
	running.Go(func() { s.scaler.Lead(ctx, lease) })
	running.Wait()
	s.metrics.leader.Set(0)
	s.Log.Info().Msg("This replica no longer runs the background jobs")
}

func (s *Server) work(ctx context.Context, lease *store.Lease, j job) {
	var run step
	for lastError := ""; ctx.Err() == nil; {
		var err error
		if run == nil {
			run, err = j.begin(ctx, lease)
		}
		if err == nil {
			err = run(ctx)
		}
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			lastError = ""
			s.metrics.jobs.WithLabelValues(j.name, "ok").Inc()
		default:
			s.metrics.jobs.WithLabelValues(j.name, "failed").Inc()
			if err.Error() != lastError {
				lastError = err.Error()
				s.Log.Error().Err(err).Str("job", j.name).Msg("A background job failed, and will be tried again")
			}
		}
		_ = wait.Sleep(ctx, j.every)
	}
}

func (s *Server) beat(_ context.Context, lease *store.Lease) (step, error) {
	return func(ctx context.Context) error { return s.fleet.Beat(ctx, lease) }, nil
}

// tidy waits after an outage, or a long one would age the whole fleet out before it could report.
func (s *Server) tidy(_ context.Context, lease *store.Lease) (step, error) {
	return func(ctx context.Context) error {
		if !s.fleet.Settled() {
			return nil
		}
		return lease.Tidy(ctx)
	}, nil
}

func (s *Server) alert(_ context.Context, lease *store.Lease) (step, error) {
	alerter := alerts.New(s.Settings.Alerts, lease, s.Log)
	return func(ctx context.Context) error {
		now, err := s.fleet.Snapshot()
		if err != nil {
			return err
		}
		grown, err := lease.Growth(ctx, nil, now.Time.Add(-24*time.Hour), now.Time)
		if err != nil {
			return err
		}
		left, err := s.orphans.Current(ctx)
		if err != nil {
			left = api.Orphans{Enabled: true, Error: err.Error()}
		}
		warehouses, err := s.scaler.List(ctx)
		if err != nil {
			return err
		}
		budgets, err := s.budgets.List(ctx, func(string) bool { return true })
		if err != nil {
			return err
		}
		return alerter.Step(ctx, alerts.World{
			Now: now.Time, Nodes: now.Views(), MonthlyCost: now.Totals("").MonthlyCost, GrownLastDay: grown.Bytes,
			Orphans: left, Warehouses: warehouses.Warehouses, Budgets: budgets.Budgets, PublicURL: s.Settings.Origin(),
		})
	}, nil
}

func (s *Server) charge(_ context.Context, lease *store.Lease) (step, error) {
	ledger, tally := spend.NewLedger(lease), budget.NewTally(lease)
	return func(ctx context.Context) error {
		now, err := s.fleet.Snapshot()
		if err != nil {
			return err
		}
		bills, err := now.Bills(ctx)
		if err != nil {
			return err
		}
		if err := ledger.Step(ctx, now.Time, bills); err != nil {
			return err
		}
		return tally.Step(ctx, now.Time, bills)
	}, nil
}

func (s *Server) sweep(ctx context.Context, lease *store.Lease) (step, error) {
	sweeper, err := orphans.New(ctx, s.Settings.Orphans, s.Settings.Prices, lease, &evidence{s: s}, s.Log)
	if err != nil {
		return nil, err
	}
	return sweeper.Step, nil
}
