// Package agent watches a node's mounts and grows them.
//
// The watch loop samples every mount. Each mount has a reconciler, which alone changes it: it compares what
// LVM, the filesystem and EC2 show with the job on record, and takes the next missing step. Beside it, a
// second loop keeps the delete-on-termination flags, so that they never hold a growth up.
package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"highwater/agent/settings"
	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
)

// stopTimeout is how long a stop waits for LVM and for cleaning up. It is under the unit's TimeoutStopSec.
const stopTimeout = 85 * time.Second

// Agent is the daemon's core.
type Agent struct {
	Options
	config     atomic.Pointer[settings.Settings]
	record     *state.Document[state.Node]
	history    *state.Document[state.History]
	conditions *conditions

	// self is nil until the record has been checked against the instance's identity.
	self atomic.Pointer[ebs.Instance]
	// attached is EC2's last word on this instance's volumes.
	attached  atomic.Pointer[[]ebs.Volume]
	limits    atomic.Pointer[ebs.Limits]
	ending    atomic.Bool
	knownLead atomic.Pointer[knownLead]
	// spared holds the IDs of unused volumes that were not deleted, because they may hold data,
	// and whether each was bought just before.
	spared sync.Map

	// ordering is held while slots and names are counted and claimed, which all mounts share.
	ordering sync.Mutex
	// flagging is held while flags are read and set, since mounts can share a volume group.
	flagging turn
	// claiming is held until a new mount's share of the instance store is on record.
	claiming turn
	news     signal
	recheck  signal
	exposure signal

	// life ends when the agent is told to stop. The goroutines of mounts that come later live by it too.
	life    context.Context
	running sync.WaitGroup
	mu      sync.Mutex
	// stopped keeps a late command or reload from starting a mount that nobody would wait for.
	stopped bool
	mounts  map[string]*mount
	groups  map[string]turn
}

// Start loads the agent's state and sets it to work until ctx ends. It does not wait for EC2.
func Start(ctx context.Context, o Options) (*Agent, error) {
	a := &Agent{
		Options: o, life: ctx, conditions: newConditions(o.Log), news: newSignal(), recheck: newSignal(), exposure: newSignal(),
		flagging: newTurn(), claiming: newTurn(), mounts: map[string]*mount{}, groups: map[string]turn{},
	}
	var err error
	if a.record, err = state.Open[state.Node](o.Record, a.noteSave); err != nil {
		return nil, err
	}
	if err := a.openHistory(); err != nil {
		return nil, err
	}
	a.Reload(o.Settings, nil)
	o.Metrics.watch(a)
	a.running.Go(func() { a.watch(ctx) })
	a.running.Go(func() { a.preflight(ctx) })
	a.running.Go(func() { a.watchNotice(ctx) })
	return a, nil
}

// openHistory starts afresh from a damaged file, which is no reason to leave the disks unwatched.
func (a *Agent) openHistory() (err error) {
	a.history, err = state.Open[state.History](a.Options.History, func(error) {})
	if !errors.Is(err, state.ErrDamaged) {
		return err
	}
	if a.history, err = state.Open[state.History](state.Blank{Storage: a.Options.History}, func(error) {}); err == nil {
		a.publish(api.Event{Kind: api.EventFailure, Message: "the history was damaged, and starts afresh"})
	}
	return err
}

// Wait returns when the agent has stopped and has cleaned up what the instance's end would leak.
func (a *Agent) Wait() error {
	<-a.life.Done()
	a.mu.Lock()
	a.stopped = true
	a.mu.Unlock()
	done := make(chan struct{})
	go func() {
		a.running.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-time.After(stopTimeout):
		return errors.New("stopped with work unfinished; the next start finishes it")
	}
}

// Reload puts new settings in force. If they could not be read, the old ones stay, and a condition says so.
func (a *Agent) Reload(s *settings.Settings, err error) {
	if err != nil {
		a.conditions.report("", "settings", api.Warning, &problem{
			name: "settings-invalid", cause: err.Error(), cure: "mend the file and reload; the earlier settings stay in force",
		})
		return
	}
	a.conditions.clear("", "settings")
	a.config.Store(s)
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = a.record.Update(func(n *state.Node) { // a failure is a condition
		if n.Mounts == nil {
			n.Mounts = map[string]*state.Mount{}
		}
		for path, r := range n.Mounts {
			r.Forgotten = r.Forgotten || r.Origin == state.Listed && s.Mounts[path] == nil
		}
		for path := range s.Mounts {
			if r := n.Mounts[path]; r == nil || r.Forgotten && r.Origin == state.Listed {
				n.Mounts[path] = revived(r, state.Listed)
			}
		}
	})
	for path := range a.record.Get().Mounts {
		a.launch(path).nudge()
	}
	a.recheck.send()
}

// revived is a fresh record for a path, with whatever an earlier one had left to clean up.
func revived(old *state.Mount, origin state.Origin) *state.Mount {
	if old == nil {
		return &state.Mount{Origin: origin}
	}
	old.Origin, old.Forgotten = origin, false
	return old
}

// launch returns a path's mount, and starts it if it is new. The caller holds a.mu.
func (a *Agent) launch(path string) *mount {
	m := a.mounts[path]
	if m == nil {
		m = newMount(a, path)
		a.mounts[path] = m
		if !a.stopped {
			a.running.Go(func() { m.run(a.life) })
		}
	}
	return m
}

func (a *Agent) allMounts() []*mount {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.SortedFunc(maps.Values(a.mounts), func(x, y *mount) int { return strings.Compare(x.path, y.path) })
}

func (a *Agent) watched() []*mount {
	return slices.DeleteFunc(a.allMounts(), func(m *mount) bool { return m.record().Forgotten })
}

// groupTurn keeps two mounts in one volume group from taking the space that the other has just added.
func (a *Agent) groupTurn(vg string) turn {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.groups[vg] == nil {
		a.groups[vg] = newTurn()
	}
	return a.groups[vg]
}

func (a *Agent) noteSave(err error) {
	if err != nil {
		err = &problem{name: "state-not-saved", cause: err.Error(), cure: cureForWrite(err, "the agent's state directory") + ", then reload"}
	}
	a.conditions.report("", "state", api.Warning, err)
}

// publish logs an event and adds it to the history.
func (a *Agent) publish(e api.Event) *api.Event {
	if e.ID == "" {
		e.ID = newID()
	}
	e.Time = time.Now().UTC()
	line := a.Log.Info()
	if e.Kind == api.EventFailure {
		line = a.Log.Error()
	}
	line.Str("mount", e.Path).Str("event", string(e.Kind)).Msg(strings.TrimPrefix(e.Path+": "+e.Message, ": "))
	if err := a.history.Update(func(h *state.History) { h.Add(e) }); err != nil {
		a.Log.Error().Msgf("an event is missing from the history: %v", err)
	}
	a.Metrics.observeEvent(e)
	a.news.send()
	return &e
}

// History lists the events of one mount, or of all if path is empty, oldest first.
func (a *Agent) History(path string) []api.Event {
	return slices.DeleteFunc(append([]api.Event{}, a.history.Get().Events...), func(e api.Event) bool { return path != "" && e.Path != path })
}

// News fires after an event is recorded. It is for one listener.
func (a *Agent) News() <-chan struct{} { return a.news }

// NoteServer keeps a condition about the central service, or with an empty name, clears it.
func (a *Agent) NoteServer(name, cause, cure string) {
	var err error
	if name != "" {
		err = &problem{name: name, cause: cause, cure: cure}
	}
	a.conditions.report("", "server", api.Warning, err)
}

func newID() string { return strings.ToLower(rand.Text()) }
