package mount

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"highwater/agent/health"
	"highwater/agent/job"
	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/lvm"
)

const (
	// pollEvery is how often a waiting job is asked again.
	pollEvery = 5 * time.Second
	// unusedLimit is how long a volume is kept for a job that a lasting fault holds up.
	unusedLimit = 10 * time.Minute
	// graceForFaults is how long a transient fault may hold a job up before it is critical.
	graceForFaults = time.Minute
)

// aborted is the error of a job that was undone, and says why.
type aborted string

func (a aborted) Error() string { return string(a) }

type outcome struct {
	event *api.Event
	err   error
}

// follower is a command that waits for a job. With no deadline, it waits out any transient fault.
type follower struct {
	id       string
	deadline time.Time
	done     chan<- outcome
	failure  error
}

// runner picks a mount's job, takes its steps and retries them. It belongs to the loop.
type runner struct {
	env         *job.Env
	interrupter interrupter
	retry       health.Retry
	// ended is called after a job has changed the node.
	ended func(context.Context)
	// abandoned says that there may be new volumes to delete.
	abandoned bool

	job       job.Job
	id        string
	followers []*follower
	// observed is the need that observe_only last reported.
	observed int64
	wasDue   bool
}

// current is nil if no job is on record.
func (r *runner) current() job.Job {
	if id := r.env.Record.Job().ID; id == "" {
		r.job, r.id = nil, ""
	} else if id != r.id {
		r.job, r.id = job.For(r.env), id
	}
	return r.job
}

// follow makes the job on record due, and returns where its outcome will go.
func (r *runner) follow(deadline time.Time) <-chan outcome {
	done := make(chan outcome, 1)
	r.followers, r.retry = append(r.followers, &follower{id: r.env.Record.Job().ID, deadline: deadline, done: done}), health.Retry{}
	return done
}

func (r *runner) run(ctx context.Context) {
	e, due := r.env, r.env.GrowthDue()
	if due && !r.wasDue && !e.Record.Job().Automatic() { // a trigger does not wait out another job's backoff
		r.retry.Now()
	}
	if r.wasDue = due; !due || !e.Node.ObserveOnly() {
		r.observed = 0
		e.Clear("observed")
	}
	switch {
	case r.current() == nil && !due:
		r.retry, e.Volumes.Delivery.Wasted = health.Retry{}, 0
		e.NoteAttempt(nil, time.Time{})
		e.Clear("work")
	case r.retry.Due():
		if err := r.attempt(ctx); ctx.Err() == nil {
			r.conclude(ctx, err)
		}
	}
}

// attempt takes the job, or the growth that a trigger asks for, as far as it goes.
func (r *runner) attempt(ctx context.Context) error {
	e := r.env
	if r.current() == nil {
		if err := r.startGrowth(ctx); err != nil {
			return err
		}
	}
	for j := r.current(); j != nil && ctx.Err() == nil; j = r.current() {
		stepCtx, done := ctx, func() {}
		if !j.Committed() {
			if why := cmp.Or(r.overruled(), j.Obsolete()); why != "" {
				record, followed := e.Record.Job(), len(r.followers) > 0
				err := r.abort(ctx, why)
				if errors.Is(err, job.ErrCommitted) {
					continue
				} else if err == nil && !followed && record.Cause.Trigger == state.Manual && record.Kind != api.EventShrink {
					e.Publish(api.Event{Kind: api.EventFailure, Message: fmt.Sprintf("an unfinished %s was called off: %s", record.Kind, why)})
				}
				return err
			}
			stepCtx, done = r.interrupter.when(ctx, func() bool { return r.overruled() != "" })
		}
		event, err := j.Step(stepCtx)
		interrupted := stepCtx.Err() != nil
		if done(); event != nil {
			return r.end(ctx, event, "")
		} else if err != nil && !interrupted {
			return err
		}
	}
	e.Progress.End()
	return nil
}

// overruled is why no job may go on unless it is committed, or is empty. Any goroutine may call it.
// This is the one place where observe_only stops a job, and where growth is put ahead of other jobs.
func (r *runner) overruled() string {
	switch m := r.env.Record.Get(); {
	case m.Job.Aborted != "":
		return m.Job.Aborted
	case r.env.Node.ObserveOnly():
		return "the agent now only observes"
	case m.Live() && m.Job.Active() && m.Job.Kind != api.EventGrow && r.env.Sampler.Triggered():
		return job.SpaceNeeded
	}
	return ""
}

// startGrowth takes a reading of its own, since the one that woke the loop may be from before the last growth.
func (r *runner) startGrowth(ctx context.Context) error {
	e, observing := r.env, r.env.Node.ObserveOnly()
	v, err := e.Survey(ctx, !observing)
	if err != nil {
		return err
	}
	growth, err := job.PlanGrowth(e, v)
	if err != nil || !growth.Active() {
		return err
	} else if !observing {
		return e.Start(growth)
	}
	// It says what it would have done: once, and again whenever the need has doubled.
	need := growth.Target - v.Span
	if need < 2*r.observed {
		return nil
	}
	text, err := job.DescribeGrowth(ctx, e, v, growth)
	if err != nil {
		return err
	}
	r.observed = need
	message := fmt.Sprintf("would %s (%s: %s)", text, growth.Cause.Trigger, growth.Cause.Reason)
	e.Publish(api.Event{Kind: api.EventWouldGrow, Cause: &growth.Cause, From: api.Size(v.Usage.Size), Message: message})
	e.Report("observed", api.Warning, health.Fault("would-grow", "the agent would "+text, "turn observe_only off to let it"))
	return nil
}

// abort undoes the job on record.
func (r *runner) abort(ctx context.Context, why string) error {
	defer r.env.Progress.End()
	j := r.current()
	if j == nil {
		return state.ErrJobGone
	}
	event, err := j.Abort(ctx, why)
	if err != nil {
		return err
	}
	return r.end(ctx, event, why)
}

// abortShrink undoes the job on record if it is a shrink.
func (r *runner) abortShrink(ctx context.Context, why string) error {
	if !r.env.Shrinking() {
		return nil
	}
	return r.abort(ctx, why)
}

// end takes the job off the record, and tells its followers. why is empty unless it was aborted.
// The event is recorded first: if a crash comes between, the job is finished again under the same ID.
func (r *runner) end(ctx context.Context, event *api.Event, why string) error {
	e, record := r.env, r.env.Record.Job()
	if record.ID != r.id {
		return state.ErrJobGone
	}
	result := outcome{err: aborted(why)}
	if event != nil {
		event.ID, event.Kind = record.ID, cmp.Or(event.Kind, record.Kind)
		event.Steps, event.Seconds = e.Progress.Take(), state.Age(record.Started).Seconds()
		e.Volumes.Delivery.Wasted = 0
		if result.event = e.Publish(*event); why == "" {
			result.err = nil
		} else if record.Kind == api.EventShrink {
			result.err = aborted(event.Message)
		}
	}
	if err := e.End(why); err != nil {
		return err
	}
	// After a shrink that a trigger has ended, the growth comes first.
	if r.abandoned = true; event != nil && (record.Kind != api.EventShrink || !e.GrowthDue()) {
		r.ended(ctx)
	}
	r.followers = slices.DeleteFunc(r.followers, func(f *follower) bool {
		if f.id == record.ID && f.failure == nil {
			f.done <- result
			return true
		}
		return false
	})
	return nil
}

// conclude shows how an attempt went, and schedules the next.
func (r *runner) conclude(ctx context.Context, err error) {
	e := r.env
	if waiting := errors.Is(err, job.ErrWaiting); err == nil || waiting || errors.Is(err, state.ErrJobGone) {
		r.retry = health.Retry{}
		e.NoteAttempt(nil, time.Time{})
		if e.Clear("work"); waiting {
			r.retry.Postpone(pollEvery)
		} else if e.GrowthDue() && r.abandoned {
			r.retry.Postpone(0)
		}
		return
	}
	e.Progress.End()
	r.retry.After(err)
	p, j, record := health.Diagnose(err), r.current(), e.Record.Job()
	if wasted := e.Volumes.Delivery.Wasted; wasted > 1 && !e.Spending() { // every further attempt buys a volume
		r.retry.Postpone(min(15*time.Second<<min(wasted-2, 5), 5*time.Minute))
	}
	followed, gaveUp := false, false
	for _, f := range r.followers {
		if !p.Transient || j == nil || !f.deadline.IsZero() && r.retry.Next().After(f.deadline) {
			f.failure, gaveUp = err, true
		} else {
			followed = true
		}
	}
	failure := api.Event{Kind: api.EventFailure, Message: p.Name + ": " + p.Error()}
	// A command that fails leaves nothing pending, unless its job must be finished.
	if gaveUp && !followed && (j == nil || record.Cause.Trigger == state.Manual && record.Aborted == "" && !j.Committed()) {
		if j == nil || r.abort(ctx, "the command failed: "+p.Cause) == nil {
			e.Publish(failure)
			r.retry, r.abandoned = health.Retry{}, true
			e.Clear("work")
			return
		}
	}
	e.NoteAttempt(err, r.retry.Next())
	severity := api.Critical
	if p.Transient && r.retry.Failing() < graceForFaults {
		severity = api.Warning
	}
	// A missing mount is the sampler's to report. At a boot, the agent is often just ahead of it.
	if fresh := e.Report("work", severity, err); followed {
		e.Progress.Begin("retry", "Trying again after: %s", p.Cause)
	} else if (fresh || gaveUp) && !errors.Is(err, lvm.ErrNotMounted) {
		e.Publish(failure)
	}
	if !p.Transient && j != nil {
		r.giveUpOrders(ctx, j, err)
	}
}

// giveUpOrders is for a lasting fault. A failure to save is a condition of its own, and the next attempt comes here again.
func (r *runner) giveUpOrders(ctx context.Context, j job.Job, fault error) {
	e, why := r.env, "it could not be used: "+health.Diagnose(fault).Cause
	if wanted := e.Record.Get().Wanted(); len(wanted) > 0 && (state.Age(wanted[0].Ordered) > unusedLimit || !e.Spending()) {
		_ = e.Record.Abandon(why) // what EC2 has refused is planned afresh, under settings that may have been mended
		r.abandoned = r.abandoned || len(e.Record.Get().Unwanted()) > 0
	}
	// A growth makes way for one that a trigger sizes, which may fit where this one did not. It waits for a mount that is late.
	record := e.Record.Job()
	manual := !record.Automatic()
	if record.Kind != api.EventGrow || j.Committed() || manual && errors.Is(fault, lvm.ErrNotMounted) {
		return
	}
	if (!e.Spending() || manual && e.GrowthDue()) && r.abort(ctx, why) == nil && manual {
		r.retry = health.Retry{}
		r.retry.Postpone(0)
		e.NoteAttempt(nil, time.Time{})
	}
}

// tellFailures answers the commands that have failed, or whose job is gone, once what they bought has been cleaned up.
func (r *runner) tellFailures() {
	id := r.env.Record.Job().ID
	r.followers = slices.DeleteFunc(r.followers, func(f *follower) bool {
		if f.failure == nil && f.id == id && id != "" {
			return false
		}
		f.done <- outcome{err: cmp.Or(f.failure, error(aborted("the job was dropped: see agentctl history")))}
		return true
	})
}
