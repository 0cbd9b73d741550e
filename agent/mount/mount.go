// Package mount is one mount point: the loop that alone changes it, and the commands that submit work to that loop.
package mount

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"highwater/agent/health"
	"highwater/agent/job"
	"highwater/agent/layout"
	"highwater/agent/sampler"
	"highwater/agent/scope"
	"highwater/agent/volumes"
	"highwater/internal/api"
	"highwater/internal/wait"
	"highwater/lvm"
	"highwater/trend"
)

const (
	// inspectEvery is how often an idle loop looks for changes to LVM. It runs no command unless there are some.
	inspectEvery = trend.ShrinkEvery
	// slowAfter is how long one step may take before the operator is told.
	slowAfter = 3 * time.Minute
	// restoreEvery is the wait between looks for instance store that is not there.
	restoreEvery = 10 * time.Minute
)

// Node is what all mounts share.
type Node struct {
	Scope    *scope.Node
	Layouts  *layout.Node
	Instance *volumes.Instance
	Freezer  sampler.Freezer
	Claiming wait.Lock
}

// Mount is one mount point.
type Mount struct {
	env    *job.Env
	jobs   runner
	holder *sampler.Holder
	// wake starts a pass of the loop. nudged does too, and makes whatever has failed due again.
	wake, nudged wait.Signal
	calls        chan func(context.Context)
	// stopped is closed when the loop takes no more calls.
	stopped chan struct{}

	// The rest belongs to the loop.
	cleanup, sweep, restore health.Retry
}

// New starts nothing.
func New(n Node, path string) *Mount {
	e := &job.Env{Mount: n.Scope.Mount(path), Instance: n.Instance, Claiming: n.Claiming}
	m := &Mount{
		env: e, wake: wait.NewSignal(), nudged: wait.NewSignal(), calls: make(chan func(context.Context)), stopped: make(chan struct{}),
	}
	e.Layouts = layout.New(e.Mount, n.Layouts, layout.Hooks{
		MayTakeNewSpace: func(d lvm.Disk, g lvm.Group) bool { return e.Volumes.Enlarger.MayTakeNewSpace(d, g) },
		GroupRead: func(g lvm.Group, first bool) {
			if e.Volumes.Termination.GroupRead(g, first); first && (g.IsPlain() || e.Settings().ModifyAdopted) {
				e.Node.Recheck.Send() // which permissions it needs is known only now
			}
		},
		Changed: m.Nudge, StepEnded: m.wake.Send, Flush: func() error { return m.holder.Flush() },
		RunningOut: func(u lvm.Usage) bool { return e.Sampler.Situation(u).RunningOut() != "" },
		Resizing: func() (thaw, done func()) {
			thaw, resized := m.holder.Resizing()
			return thaw, func() { e.Prospect.Forget(); resized() }
		},
	})
	e.Volumes = volumes.New(e.Mount, n.Instance, e.Layouts, m.wake.Send)
	e.Sampler = sampler.New(e.Mount, sampler.Source{Read: e.Layouts.Usage, Speeds: (&speeds{env: e}).get})
	m.holder = sampler.NewHolder(e.Sampler, e.Layouts, n.Freezer, e.SpaceComing)
	m.jobs = runner{env: e, ended: m.afterJob}
	return m
}

// Scope is the mount's path, settings and record.
func (m *Mount) Scope() *scope.Mount { return m.env.Mount }

// Nudge says that something has changed, so that whatever failed is worth trying again now.
func (m *Mount) Nudge() {
	m.jobs.interrupter.check()
	m.nudged.Send()
}

// Wake starts a pass of the loop, which ends if it has nothing left to do.
func (m *Mount) Wake() { m.wake.Send() }

// SpotNotice has the mount leave nothing that would outlive the instance.
func (m *Mount) SpotNotice() {
	m.Nudge()
	m.env.Volumes.Termination.Check()
}

// Run lasts until ctx ends, or until the mount is forgotten, has nothing left to clean up, and retire agrees.
func (m *Mount) Run(ctx context.Context, retire func() bool) {
	e := m.env
	ctx, cancel := context.WithCancel(ctx)
	var termination sync.WaitGroup
	defer termination.Wait()
	defer cancel()
	termination.Go(func() { e.Volumes.Termination.Run(ctx) })
	// These two are not waited for: a reading may hang.
	go e.Sampler.Run(ctx, func() { m.jobs.interrupter.check(); m.wake.Send(); m.holder.Wake() }, m.Nudge)
	go m.holder.Run(ctx)
	defer m.holder.Stop()

	inspection := time.NewTicker(inspectEvery)
	defer inspection.Stop()
	for next := func(ctx context.Context) { job.Inspect(ctx, e, !e.Node.ObserveOnly()) }; ; next = m.await(ctx, inspection.C) {
		e.Progress.SetWorking(true)
		if next(ctx); ctx.Err() != nil {
			close(m.stopped)
			m.deleteUnused(context.WithoutCancel(ctx))
			return
		}
		m.pass(ctx)
		e.Progress.SetWorking(false)
		if r := e.Record.Get(); !r.Shown() && !r.MayLeak() && retire() {
			close(m.stopped)
			return
		}
	}
}

// await waits until something is due, and returns what must come before the next pass.
func (m *Mount) await(ctx context.Context, inspection <-chan time.Time) func(context.Context) {
	select {
	case call := <-m.calls:
		return call
	case <-m.nudged:
		m.jobs.retry.Now()
		m.cleanup.Now()
		m.restore.Now()
		m.env.Sampler.Defer(0)
		m.env.Swept = m.env.Swept && m.env.Volumes.Backups.Unknown() == nil // the role may have been mended
		return m.inspect
	case <-inspection:
		return func(ctx context.Context) {
			if m.inspect(ctx); !m.env.Node.ObserveOnly() {
				ctx, done := m.jobs.interrupter.when(ctx, m.env.Sampler.Triggered) // reading the free space can take seconds
				defer done()
				job.StartShrinkIfDue(ctx, m.env)
			}
		}
	case <-health.Timer(&m.jobs.retry, &m.cleanup, &m.sweep, &m.restore):
	case <-m.wake:
	case <-ctx.Done():
	}
	return func(context.Context) {}
}

func (m *Mount) inspect(ctx context.Context) { job.Inspect(ctx, m.env, false) }

// pass does whatever is due: what may start a job, the job, and then cleaning up after it.
func (m *Mount) pass(ctx context.Context) {
	e := m.env
	var declared error
	if !e.Node.ObserveOnly() {
		declared = job.StartDeclared(ctx, e)
	}
	if e.Report("create", api.Critical, declared); m.restore.Due() {
		m.restoreLayout(ctx)
	}
	if r := e.Record.Get(); e.Swept || r.Forgotten || r.Plain() || r.Job.Active() || e.Layouts.LastGroup() == nil || e.Node.ObserveOnly() {
		m.sweep = health.Retry{}
	} else if m.sweep.Due() {
		m.sweep.After(job.Sweep(ctx, e))
	}
	m.jobs.run(ctx)
	if m.jobs.abandoned {
		m.jobs.abandoned, m.cleanup = false, health.Retry{}
	}
	if m.cleanup.Due() && ctx.Err() == nil {
		m.cleanUp(ctx)
	}
	m.jobs.tellFailures()
}

// restoreLayout brings back a mount whose instance store was wiped, and keeps a cache in place.
func (m *Mount) restoreLayout(ctx context.Context) {
	e := m.env
	var err error
	switch r := e.Record.Get(); {
	case r.InstanceStore == "" || r.Forgotten || !r.Live():
	case !e.Node.ObserveOnly():
		err = job.Restore(ctx, e)
	case r.InstanceStore == api.StoreCache && !e.Layouts.Mounted():
		err = errCacheObserved()
	}
	if !e.Record.Job().Active() {
		e.Progress.Take()
	}
	severity := api.Critical
	if m.restore.After(err); health.IsTransient(err) || err != nil && health.Diagnose(err).Name == layout.Uncached {
		severity = api.Warning
	}
	if !health.IsTransient(err) && !e.Record.Get().Remount && m.restore.Failing() > graceForFaults {
		m.restore.Postpone(restoreEvery)
	}
	if ctx.Err() == nil {
		e.Report("store", severity, err)
	}
}

func errCacheObserved() error {
	return health.Fault("cache-failed", "only the agent can take a cache off, and it only observes", "turn observe_only off")
}

// afterJob does what was kept off the urgent path. It also leaves a fresh reading of LVM for the next growth.
func (m *Mount) afterJob(ctx context.Context) {
	if m.wake.Send(); !m.env.Record.Get().Forgotten {
		m.inspect(ctx)
		m.env.Layouts.Builder.BackUp(ctx)
		m.restoreLayout(ctx)
	}
}

// cleanUp gives way to a trigger that fires meanwhile.
func (m *Mount) cleanUp(ctx context.Context) {
	if !m.env.Sampler.Triggered() {
		var done func()
		ctx, done = m.jobs.interrupter.when(ctx, m.env.Sampler.Triggered)
		defer done()
	}
	err := m.env.Volumes.Deleter.DeleteUnwanted(ctx)
	if m.cleanup.After(err); ctx.Err() == nil {
		m.env.Report("cleanup", api.Warning, health.Rename(err, "cleanup-pending", "an unused volume is not deleted yet: "))
	}
}

// deleteUnused deletes what was bought and is not yet in use: the instance may be about to end.
func (m *Mount) deleteUnused(ctx context.Context) {
	e := m.env
	err := health.Persist(ctx, volumes.StopTimeout, func(ctx context.Context) error {
		if err := e.Record.Abandon("the agent was stopped before it was in use"); err != nil {
			return err
		}
		return e.Volumes.Deleter.DeleteUnwanted(ctx)
	})
	if err != nil {
		e.Node.Log.Error().Msgf("%s: an unused volume may be left until the next start: %v", e.Path, health.Diagnose(err))
	}
}

// ReportStalls is for another goroutine to call, since a sampler or a step that does not return cannot report on itself.
func (m *Mount) ReportStalls() {
	m.env.Sampler.ReportHang()
	var err error
	if progress := &m.env.Progress; progress.Stalled(slowAfter) {
		cause := fmt.Sprintf("%q has not ended in %s", cmp.Or(progress.Current(), "Reading LVM"), slowAfter)
		err = health.Fault("step-stalled", cause, "look for a blocked process with ps; do not kill an LVM command")
	}
	m.env.Report("stall", api.Critical, err)
}
