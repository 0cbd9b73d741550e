package agent

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"highwater/agent/settings"
	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

const (
	// inspectEvery is how often an idle reconciler looks for changes to LVM. It takes no command unless there are some.
	inspectEvery = trend.ShrinkEvery
	// bootGrace is how long a missing mount alarms nobody: at a boot, the agent is often ahead of it.
	bootGrace = 30 * time.Second
	// windDown is how long a stopping agent tries to delete unused purchases and to set flags.
	windDown = 45 * time.Second
)

// mount is one mount point: its sampler, its reconciler and the keeper of its flags.
type mount struct {
	*Agent
	path     string
	gauge    gauge
	progress progress
	// group is the volume group as it was last read.
	group      atomic.Pointer[lvm.Group]
	limit      atomic.Pointer[lvm.Limit]
	resolved   atomic.Pointer[resolvedSettings]
	knownBurst atomic.Pointer[knownBurst]

	sampleDue, triggered, nudged, flagsDue signal
	calls                                  chan func(context.Context)
	// callers counts the commands that wait for the reconciler, under Agent.mu.
	callers int

	// The rest belongs to the reconciler's goroutine.
	work, cleanup, sweeping, storing retry
	swept, inspected                 bool
	// extending is set from a job's first change to LVM that cannot be left as it is.
	extending bool
	// wasted counts the purchases in a row that had to be deleted.
	wasted int
	// errand is the long step of a shrink, if this agent has started one.
	errand *errand
	// shrinkFailed is when a shrink last did.
	shrinkFailed time.Time
	// observed is the need that observe-only mode last reported.
	observed int64
}

func newMount(a *Agent, path string) *mount {
	return &mount{
		Agent: a, path: path, gauge: gauge{start: time.Now(), read: time.Now()},
		sampleDue: newSignal(), triggered: newSignal(), nudged: newSignal(), flagsDue: newSignal(),
		calls: make(chan func(context.Context)),
	}
}

// record is the mount's present record, which must not be changed.
func (m *mount) record() *state.Mount {
	if r := m.Agent.record.Get().Mounts[m.path]; r != nil {
		return r
	}
	return &state.Mount{Forgotten: true}
}

func (m *mount) update(change func(*state.Mount)) error {
	return m.Agent.record.Update(func(n *state.Node) {
		if r := n.Mounts[m.path]; r != nil {
			change(r)
		}
	})
}

type resolvedSettings struct {
	file   *settings.Settings
	record *state.Mount
	mount  settings.Mount
}

// settings are worked out again only when the file or the record has changed.
func (m *mount) settings() settings.Mount {
	file, record := m.config.Load(), m.record()
	if r := m.resolved.Load(); r != nil && r.file == file && r.record == record {
		return r.mount
	}
	s, err := file.For(m.path, record.Settings)
	if err != nil {
		err = &problem{name: "settings-invalid", cause: "the file clashes with the flags given to init or adopt: " + err.Error(), cure: "mend the file and reload"}
	}
	m.note("settings", api.Critical, err)
	m.resolved.Store(&resolvedSettings{file, record, s})
	return s
}

func (m *mount) note(source string, severity api.Severity, err error) bool {
	if errors.Is(err, lvm.ErrNotMounted) && time.Since(m.gauge.start) < bootGrace {
		severity = api.Info
	}
	return m.conditions.report(m.path, source, severity, err)
}

// nudge says that something has changed, so that whatever failed is worth trying again now.
func (m *mount) nudge() { m.nudged.send() }

// run lasts until the agent stops, or until the mount is forgotten and has nothing left to clean up.
func (m *mount) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var flags sync.WaitGroup
	defer flags.Wait()
	defer cancel()
	go m.sample(ctx) // not waited for: statfs on a hung mount never returns
	flags.Go(func() { m.keepFlags(ctx) })

	inspection := time.NewTicker(inspectEvery)
	defer inspection.Stop()
	for next := func(context.Context) {}; ; next = m.await(ctx, inspection.C) {
		m.progress.awake(true)
		if next(ctx); ctx.Err() != nil {
			m.windDown(ctx)
			return
		}
		m.reconcile(ctx)
		m.progress.awake(false)
		if m.retire() {
			return
		}
	}
}

// await rests until something is due, and returns what must come before reconciling.
func (m *mount) await(ctx context.Context, inspection <-chan time.Time) func(context.Context) {
	select {
	case call := <-m.calls:
		return call
	case <-m.nudged:
		m.work.next, m.cleanup.next, m.storing.next = time.Time{}, time.Time{}, time.Time{}
		return m.inspect
	case <-inspection:
		return func(ctx context.Context) {
			m.inspect(ctx)
			m.shrinkIfDue(ctx)
		}
	case <-m.storing.timer():
	case <-m.triggered:
	case <-m.work.timer():
	case <-m.cleanup.timer():
	case <-m.sweeping.timer():
	case <-ctx.Done():
	}
	return func(context.Context) {}
}

// windDown deletes what was bought and is not yet in use: the instance may be about to end.
func (m *mount) windDown(ctx context.Context) {
	if len(m.record().Purchases) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), windDown)
	defer cancel()
	err := persist(ctx, func() error {
		if err := m.abandon("the agent was stopped before it was in use"); err != nil {
			return err
		}
		return m.discardUnwanted(ctx)
	})
	if err != nil {
		m.Log.Error().Msgf("%s: an unused volume may be left until the next start: %v", m.path, diagnose(err))
	}
}

// retire ends a forgotten mount once nothing of it could leak.
func (m *mount) retire() bool {
	if r := m.record(); !r.Forgotten || r.Exposed() || r.Job != nil {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.record().Forgotten || m.callers > 0 { // a reload has just listed it again, or a command may
		return false
	}
	if m.config.Load().Mounts[m.path] == nil {
		_ = m.Agent.record.Update(func(n *state.Node) { delete(n.Mounts, m.path) }) // a failure is a condition
	}
	delete(m.mounts, m.path)
	m.conditions.forget(func(s source) bool { return s.path == m.path })
	return true
}
