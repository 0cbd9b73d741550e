// Package job is what can be done to a mount, a file each. A job compares what LVM, the filesystem and EC2 show with
// its record, and takes the steps that are missing, so that starting it and resuming it after a crash are the same code.
package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"highwater/agent/layout"
	"highwater/agent/sampler"
	"highwater/agent/scope"
	"highwater/agent/state"
	"highwater/agent/volumes"
	"highwater/internal/api"
	"highwater/internal/wait"
)

var (
	// ErrWaiting means that a job has nothing to do for a few seconds.
	ErrWaiting = errors.New("the job is waiting")
	// ErrCommitted is from Abort, when the job turns out to have gone too far.
	ErrCommitted = errors.New("the job must be finished")
)

// Job is the job on record. Only the mount's loop calls it.
type Job interface {
	// Step takes the next missing steps, and returns the job's event once it is done.
	Step(ctx context.Context) (*api.Event, error)
	// Committed says that it has changed the node, and must be finished. A committed job places no new order.
	Committed() bool
	// Obsolete says why it is no longer wanted, or is empty.
	Obsolete() string
	// Abort undoes it, and returns an event if it leaves a change behind. The loop then deletes what it has bought.
	Abort(ctx context.Context, why string) (*api.Event, error)
}

// For returns the job on record.
func For(e *Env) Job {
	r := e.Record.Job()
	b := base{e, r.ID, r.ID != e.started}
	switch r.Kind {
	case api.EventInit:
		return &creation{base: b}
	case api.EventDestroy:
		return &destruction{base: b}
	case api.EventShrink:
		return &shrink{base: b}
	}
	return &growth{base: b}
}

// Env is what jobs work with.
type Env struct {
	*scope.Mount
	Layouts  *layout.Mount
	Instance *volumes.Instance
	Volumes  *volumes.Mount
	Sampler  *sampler.Sampler
	Prospect Prospect
	// Claiming is held until a new mount's share of the instance store is on record. All mounts share it.
	Claiming wait.Lock

	// The rest belongs to the mount's loop.

	// Swept says that no volume of the group can be missing from the record.
	Swept bool
	// started is the last job that this agent has put on record.
	started      string
	shrinkFailed time.Time
}

// GrowthDue says whether the latest reading asks for a growth that is allowed.
func (e *Env) GrowthDue() bool {
	m := e.Record.Get()
	return !m.Forgotten && !m.Paused && e.Sampler.Triggered()
}

// Survey observes the mount, and brings the record up to date with the space that has arrived.
func (e *Env) Survey(ctx context.Context, repair bool) (layout.View, error) {
	v, err := e.Layouts.Layout().Observe(ctx, repair)
	if err == nil {
		e.Layouts.NoteExposure(v)
	}
	if known, unknown := e.Volumes.Buyer.Known(v.Group); err == nil && unknown == nil && v.Group.IsPlain() {
		err = e.Volumes.Enlarger.CheckAllowed(v.Group, known.Members)
	}
	if e.Prospect.room.Store(err == nil && checkRoom(e, v, v.Limit.Size) == nil); err == nil {
		err = e.Volumes.Enlarger.NoteArrived(v.Group)
	}
	if err == nil {
		err = volumes.NoteJoined(e.Record, v.Group)
	}
	return v, err
}

// Spending says whether the job on record may have bought something that it has not used yet.
func (e *Env) Spending() bool {
	return len(e.Volumes.Enlarger.Awaited()) > 0 || slices.ContainsFunc(e.Record.Get().Wanted(), state.Purchase.MayExist)
}

func (e *Env) newJob(job state.Job) state.Job {
	job.ID, job.Started = scope.NewID(), time.Now()
	e.started = job.ID
	e.Progress.Take()
	return job
}

// Start puts a job on record.
func (e *Env) Start(job state.Job) error {
	return e.Record.Update(func(m *state.Mount) { m.Job = e.newJob(job) })
}

// End takes the job off the record. Whatever it bought and did not use is then deleted, for this reason.
func (e *Env) End(why string) error {
	return e.Record.Update(func(m *state.Mount) {
		unmade := m.Job.Kind == api.EventInit && m.Origin == state.Made && m.UUID == ""
		if unmade && m.Job.Cause.Trigger == state.Declared { // the settings still ask for the mount
			m.Origin, m.InstanceStore, m.LocalDisks = state.Listed, "", 0
		} else if unmade {
			m.Forgotten = true
		}
		m.Job = state.Job{}
		m.Abandon(cmp.Or(why, "it is no longer needed"))
	})
}

// finishCleanup clears the way for a new record at this path.
func (e *Env) finishCleanup(ctx context.Context) error {
	err := e.Volumes.Deleter.DeleteUnwanted(ctx)
	if err == nil && len(e.Record.Get().TerminationPending) > 0 {
		_, err = e.Volumes.Termination.SetPending(ctx)
	}
	if err != nil {
		return fmt.Errorf("an earlier mount at %s is not cleaned up yet: %w", e.Path, err)
	}
	return nil
}

// base is what every job has.
type base struct {
	*Env
	id string
	// resumed means that an earlier agent began it.
	resumed bool
}

func (base) Obsolete() string { return "" }

// record reads the job again. With identify, it first makes sure that the record is this instance's.
func (b base) record(ctx context.Context, identify bool) (state.Job, error) {
	if identify {
		if _, err := b.Instance.Identify(ctx); err != nil {
			return state.Job{}, err
		}
	}
	if job := b.Record.Job(); job.ID == b.id {
		return job, nil
	}
	return state.Job{}, state.ErrJobGone
}

// Busy refuses a command while a job is on record.
func Busy(path string, job state.Job) error {
	return fmt.Errorf("%s is not done with its %s: see agentctl status", path, job.Kind)
}

func count(n int, noun string) string { return english.Plural(n, noun, "") }
