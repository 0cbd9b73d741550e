package agent

import (
	"context"
	"maps"
	"slices"
	"sync"

	"highwater/agent/mount"
	"highwater/agent/state"
	"highwater/internal/api"
)

// table starts and ends the mounts' loops. Its lock is never held across I/O.
type table struct {
	node mount.Node
	// life ends when the agent is told to stop.
	life    context.Context
	running sync.WaitGroup

	mu      sync.Mutex
	entries map[string]*entry
	// stopped keeps a late command or reload from starting a loop that nobody would wait for.
	stopped bool
}

type entry struct {
	*mount.Mount
	// commands counts those that are using it.
	commands int
}

// start returns a path's entry, which is nil only after the stop. The caller holds t.mu.
func (t *table) start(path string) *entry {
	if t.entries[path] == nil && !t.stopped {
		e := &entry{Mount: mount.New(t.node, path)}
		t.entries[path] = e
		t.running.Go(func() { e.Run(t.life, func() bool { return t.retire(e) }) })
	}
	return t.entries[path]
}

// nudgeAll tells every mount on record that something has changed, and starts those that are new.
func (t *table) nudgeAll() {
	t.mu.Lock()
	for path := range t.node.Scope.Record.Get().Mounts {
		t.start(path)
	}
	t.mu.Unlock()
	for _, m := range t.all() {
		m.Nudge()
	}
}

// acquire returns a mount that lasts until release is called, or nil if the path is not one for that command.
func (t *table) acquire(path string, verb api.Verb) (m *mount.Mount, release func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.entries[path]
	if mount.Adds(verb) {
		e = t.start(path)
	}
	if e == nil || !mount.Takes(e.Scope().Record.Get(), verb) {
		return nil, nil
	}
	e.commands++
	return e.Mount, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		e.commands--
		e.Wake()
	}
}

// retire drops a forgotten mount, unless a reload has just listed it again or a command may.
func (t *table) retire(e *entry) bool {
	s := e.Scope()
	if s.Record.Get().AwaitsDestroy() {
		return false
	} else if !s.Listed() && s.Node.Record.Get().Mounts[s.Path] != nil {
		_ = s.Node.Record.Update(func(n *state.Node) { // a failure is a condition
			if m := n.Mounts[s.Path]; m != nil && m.Forgotten && !s.Listed() {
				delete(n.Mounts, s.Path)
			}
		})
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !s.Record.Get().Forgotten || e.commands > 0 {
		return false
	}
	delete(t.entries, s.Path)
	s.Node.Conditions.Forget(s.Path, nil)
	return true
}

// all lists the mounts by path, with those that are only being cleaned up after.
func (t *table) all() (mounts []*mount.Mount) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, path := range slices.Sorted(maps.Keys(t.entries)) {
		mounts = append(mounts, t.entries[path].Mount)
	}
	return mounts
}

func (t *table) watched() []*mount.Mount {
	return slices.DeleteFunc(t.all(), func(m *mount.Mount) bool { return m.Scope().Record.Get().Forgotten })
}

// stop returns a channel that is closed once every goroutine has ended.
func (t *table) stop() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
	done := make(chan struct{})
	go func() {
		t.running.Wait()
		close(done)
	}()
	return done
}
