package scaler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"highwater/controlplane/demand"
	"highwater/controlplane/store"
	"highwater/controlplane/target"
	"highwater/internal/api"
	"highwater/internal/wait"
	"highwater/internal/warehouse"
)

// pollEvery is how soon an operator's control, or the first query on a warehouse without groups, is noticed.
const pollEvery = time.Second

// loop is one warehouse for one term of leadership. What must outlast the term is in the store, and is read anew
// for each round, so a save whose reply was lost does no harm.
type loop struct {
	// plan is file, but for its rules, which follow the settings that operators have changed.
	plan
	file   plan
	scaler *Scaler
	lease  *store.Lease
	log    zerolog.Logger
	// source and target are nil until they could be made. Until then the reason shows as a condition.
	source demand.Source
	target target.Target

	// revision is of the control that the last round obeyed.
	revision int64
	// dormant is the groups, if the last round left none to take a query, and saw no query.
	dormant []warehouse.Supply
	// drained is the groups whose drain said done in the last round, and troubles is what failed in it.
	drained     map[int]bool
	drainErrors []api.Condition
	startError  string
	hooks       map[int]*hookCall
	hooking     sync.WaitGroup
	// wake asks for the next round at once.
	wake wait.Signal
}

func (s *Scaler) newLoop(p plan, lease *store.Lease) *loop {
	return &loop{
		plan: p, file: p, scaler: s, lease: lease,
		log: s.log.With().Str("warehouse", p.Name).Logger(), hooks: map[int]*hookCall{}, wake: wait.NewSignal(),
	}
}

func (l *loop) run(ctx context.Context) {
	defer l.hooking.Wait()
	for lastError := ""; ctx.Err() == nil; {
		next := time.After(l.Interval)
		switch err := l.round(ctx); {
		case errors.Is(err, store.ErrConflict):
			continue
		case err == nil || ctx.Err() != nil:
			lastError = ""
		case err.Error() != lastError:
			lastError = err.Error()
			l.log.Error().Err(err).Msg("A decision could not be stored, so nothing was done")
		}
		l.waitForRound(ctx, next)
	}
}

// waitForRound returns when the next round is due, or is needed early.
func (l *loop) waitForRound(ctx context.Context, next <-chan time.Time) {
	for {
		select {
		case <-time.After(pollEvery):
			if !l.needsEarlyRound(ctx) {
				continue
			}
		case <-next:
		case <-l.wake:
		case <-ctx.Done():
		}
		return
	}
}

// needsEarlyRound says whether something has happened that should not wait for the next round.
func (l *loop) needsEarlyRound(ctx context.Context) bool {
	if stored, err := l.lease.Warehouse(ctx, l.Name); err == nil && stored.Revision != l.revision {
		return true
	}
	if l.dormant == nil {
		return false
	}
	d, err := l.readDemand(ctx, l.dormant)
	return err != nil || queries(d) > 0
}

func queries(d warehouse.Demand) int { return d.Running + d.Waiting + d.Held }

// round acts only on what it has stored.
func (l *loop) round(ctx context.Context) error {
	drained := l.drained
	l.drained, l.dormant = nil, nil // a drained worker can come back, so the word is good for one round
	stored, st, err := l.scaler.load(ctx, l.Name)
	if err != nil {
		return err
	}
	inForce, ignored := l.file.overridden(stored.Settings)
	if inForce.rules.Max != l.rules.Max {
		// A target is made for a maximum, and lists the groups above it that still run. As for a new leader, drains are asked again.
		l.target, drained = nil, nil
	}
	l.rules = inForce.rules
	seen := l.observe(ctx, stored.Control, drained)
	rules, before := l.rules, st.Conditions
	rules.ObserveOnly = l.control(stored).ObserveOnly
	var d warehouse.Decision
	d, st.Memory = warehouse.Decide(rules, st.Memory, seen.Observation)
	round := st.advance(l.plan, stored, seen, d, slices.Concat(l.drainErrors, l.hookErrors(), ignoredSettings(ignored)))
	if err := l.lease.SaveRound(ctx, l.Name, round); err != nil {
		return err
	}
	l.revision = stored.Revision
	l.logChanges(round.Decision, before, st.Conditions)
	l.act(ctx, d.Calls, seen, st.Memory)
	if st.Counts != nil && st.Counts.Ready+st.Counts.Starting == 0 && seen.Demand != nil && queries(*seen.Demand) == 0 {
		l.dormant = seen.supply
	}
	return nil
}

// logChanges logs the actions, and the conditions that have come or gone.
func (l *loop) logChanges(d *api.WarehouseDecision, before, now []api.Condition) {
	if d != nil && len(d.Actions) > 0 {
		l.log.Info().Interface("actions", d.Actions).Msg(d.Reason)
	}
	faultIn := func(list []api.Condition, name string) bool {
		return slices.ContainsFunc(list, func(c api.Condition) bool { return c.Name == name && c.Severity != api.Info })
	}
	for _, c := range now {
		if c.Severity != api.Info && !faultIn(before, c.Name) {
			l.log.Warn().Str("condition", c.Name).Str("cure", c.Cure).Msg(c.Cause)
		}
	}
	for _, c := range before {
		if c.Severity != api.Info && !faultIn(now, c.Name) {
			l.log.Info().Str("condition", c.Name).Msg("A condition has cleared")
		}
	}
}

// explain replaces a deadline error with a plain message.
func (l *loop) explain(ctx context.Context, err error) error {
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %s: %w", l.Timeout, err)
	}
	return err
}
