// Package agent is the table of a node's mounts. Each has a loop of its own, in package mount.
package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/rs/zerolog"

	"highwater/agent/health"
	"highwater/agent/layout"
	"highwater/agent/mount"
	"highwater/agent/sampler"
	"highwater/agent/scope"
	"highwater/agent/settings"
	"highwater/agent/state"
	"highwater/agent/volumes"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/wait"
)

const (
	// stopTimeout is how long a stop waits for LVM and for cleaning up. It is under the unit's TimeoutStopSec.
	stopTimeout = 85 * time.Second
	aliveEvery  = 5 * time.Second
)

// Block is the node's block layer. lvm.Node is one.
type Block interface {
	layout.Block
	volumes.Disks
	MountPoints() ([]string, error)
}

// Options is the world that an Agent acts on.
type Options struct {
	Version  string
	Settings *settings.Settings
	Cloud    *ebs.Client
	Block    Block
	Balloons layout.Balloons
	Freezer  sampler.Freezer
	// OtherAutoscaler fails if another tool grows the mount at a path.
	OtherAutoscaler func(path string) error
	// Record and History hold the agent's state and its events.
	Record, History state.Storage
	Metrics         *Metrics
	Log             zerolog.Logger
	// Alive is called every few seconds, with a line that sums up the node.
	Alive func(summary string)
}

// Agent is the daemon's core.
type Agent struct {
	Options
	*central
	node  mount.Node
	table table
}

// Start loads the agent's state and sets it to work until ctx ends. It does not wait for EC2.
func Start(ctx context.Context, o Options) (*Agent, error) {
	shared, err := scope.Open(o.Record, o.History, o.Log, o.Metrics.observeEvent)
	if err != nil {
		return nil, err
	}
	a := &Agent{Options: o}
	a.node = mount.Node{
		Scope: shared, Instance: volumes.NewInstance(shared, o.Cloud, o.Block, a.table.nudgeAll), Freezer: o.Freezer, Claiming: wait.NewLock(),
		Layouts: &layout.Node{Block: o.Block, Balloons: o.Balloons, OtherAutoscaler: o.OtherAutoscaler, Hibernates: o.Cloud.Hibernates},
	}
	a.table.node, a.table.life, a.table.entries = a.node, ctx, map[string]*entry{}
	a.central = &central{node: shared, changed: a.table.nudgeAll}
	a.Reload(o.Settings, nil)
	o.Metrics.watch(a)
	a.table.running.Go(func() { a.watch(ctx) })
	a.table.running.Go(func() { a.keepChecking(ctx) })
	a.table.running.Go(func() { a.table.finishMoves(ctx) })
	a.table.running.Go(func() {
		a.node.Instance.WatchSpotNotice(ctx, func() {
			for _, m := range a.table.all() {
				m.SpotNotice()
			}
		})
	})
	return a, nil
}

// watch never touches a filesystem itself, so that a hung mount stalls only its own sampler.
func (a *Agent) watch(ctx context.Context) {
	for ok := true; ok; ok = wait.Sleep(ctx, aliveEvery) == nil {
		for _, m := range a.table.all() {
			m.ReportStalls()
		}
		if a.budgetLapsed() {
			a.table.running.Go(a.dropLapsedBudget)
		}
		a.Alive(a.summary())
	}
}

// Wait returns when the agent has stopped and has cleaned up what the instance's end would leak.
func (a *Agent) Wait() error {
	<-a.table.life.Done()
	select {
	case <-a.table.stop():
		return nil
	case <-time.After(stopTimeout):
		return errors.New("stopped with work unfinished; the next start finishes it")
	}
}

// Reload puts new settings in force. If they could not be read, the old ones stay, and a condition says so.
func (a *Agent) Reload(s *settings.Settings, err error) {
	n := a.node.Scope
	if err != nil {
		err = health.Fault("settings-invalid", err.Error(), "mend the file and reload; the earlier settings stay in force")
	}
	if n.Conditions.Report("", "settings", api.Warning, err); err != nil {
		return
	}
	a.putInForce(s)
	_ = n.Record.Update(func(n *state.Node) { // a failure is a condition
		if n.Mounts == nil {
			n.Mounts = map[string]*state.Mount{}
		}
		for path := range s.Mounts {
			if n.Mounts[path] == nil {
				n.Mounts[path] = &state.Mount{Origin: state.Listed}
			}
		}
		for path, m := range n.Mounts {
			if m.Origin == state.Listed {
				m.Forgotten = s.Mounts[path] == nil
			}
		}
	})
	a.table.nudgeAll()
	n.Recheck.Send()
}

// Do runs a command, and calls step as each part of it begins. Once the command has started a job, that goes on if ctx ends.
func (a *Agent) Do(ctx context.Context, cmd api.Command, step func(string)) (result api.Result, err error) {
	if cmd.Path != "" || cmd.Verb != api.Pause && cmd.Verb != api.Resume {
		if cmd.Path, err = settings.CleanPath(cmd.Path); err != nil {
			return result, err
		}
	}
	changes := []api.Verb{api.Init, api.Recover, api.Expand, api.Shrink, api.Unshrink, api.Keep, api.Destroy}
	switch {
	case a.node.Scope.ObserveOnly() && !cmd.DryRun && slices.Contains(changes, cmd.Verb):
		return result, fmt.Errorf("the agent only observes: turn observe_only off to use %s", cmd.Verb)
	case cmd.DryRun && !slices.Contains([]api.Verb{api.Expand, api.Shrink, api.Unshrink, api.Destroy}, cmd.Verb):
		return result, fmt.Errorf("%s has no dry run", cmd.Verb)
	case cmd.Path == "":
		return pause(a.table.watched(), cmd.Verb == api.Pause)
	case cmd.Verb == api.Rehome:
		return a.table.rehome(ctx, cmd.Path)
	}
	m, release := a.table.acquire(cmd.Path, cmd.Verb)
	if m == nil {
		return result, mount.NotWatched(cmd.Path)
	}
	defer release()
	if cmd.Verb == api.Pause || cmd.Verb == api.Resume {
		return pause([]*mount.Mount{m}, cmd.Verb == api.Pause)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.table.life, cancel)()
	if result, err = m.Do(ctx, cmd, step); err == nil || health.Diagnose(err).Name == health.Unnamed {
		return result, err
	} else if m.Scope().Record.Job().Active() && !cmd.DryRun {
		return result, health.Diagnose(err).WhileRetried()
	}
	return result, health.Diagnose(err)
}

func pause(mounts []*mount.Mount, paused bool) (api.Result, error) {
	word, n := "resumed", 0
	if paused {
		word = "paused"
	}
	for _, m := range mounts {
		if changed, err := m.SetPaused(paused); err != nil {
			return api.Result{}, err
		} else if changed {
			n++
		}
	}
	if n == 0 {
		return api.Result{Message: "no mount needed to be " + word}, nil
	}
	return api.Result{Message: fmt.Sprintf("growth %s on %s", word, english.Plural(n, "mount", "")), Changed: true}, nil
}

// Status reports what the agent already knows. It makes no call and touches no filesystem.
func (a *Agent) Status() api.Status {
	n := a.node.Scope
	s := api.Status{Version: a.Version, ObserveOnly: n.ObserveOnly(), Mounts: []api.Mount{}, Conditions: n.Conditions.Of("")}
	s.Policy = a.policyStatus()
	if self := a.node.Instance.Self(); self != nil {
		s.Instance = api.Instance{ID: self.ID, Type: self.Type, Zone: self.Zone}
	}
	for _, m := range a.table.all() {
		if m.Scope().Record.Get().Shown() {
			s.Mounts = append(s.Mounts, m.Status())
		} else { // its clean-up is still the operator's business
			s.Conditions = append(s.Conditions, slices.DeleteFunc(n.Conditions.Of(m.Scope().Path), func(c api.Condition) bool {
				return c.Name != "cleanup-pending" && c.Name != "flag-pending"
			})...)
			s.Conditions = append(s.Conditions, m.OldVolumes()...)
		}
	}
	return s
}

// summary is the line that systemctl status shows.
func (a *Agent) summary() string {
	n, mounts := a.node.Scope, a.table.watched()
	parts := []string{"watching " + english.Plural(len(mounts), "mount", "")}
	if n.ObserveOnly() {
		parts = append(parts, "observing only")
	}
	for _, c := range n.Conditions.Of("") {
		parts = append(parts, c.Name+": "+c.Cause)
	}
	for _, m := range mounts {
		path := m.Scope().Path
		if m.Scope().Record.Get().Paused {
			parts = append(parts, path+" paused")
		}
		for _, c := range n.Conditions.Of(path) {
			parts = append(parts, path+" "+c.Name+": "+c.Cause)
		}
	}
	return strings.Join(strings.Fields(strings.Join(parts, "; ")), " ")
}

// Volumes asks EC2 for the node's volumes, and lists those whose disks are here.
func (a *Agent) Volumes(ctx context.Context) ([]api.Attached, error) {
	instance, list := a.node.Instance, []api.Attached{}
	attached, err := instance.Describe(ctx)
	for _, v := range attached {
		if d, found, err := instance.FindDisk(v); err != nil {
			return nil, err
		} else if found {
			list = append(list, api.Attached{Volume: instance.Show(v), Disk: d.Path, Fixed: v.Fixed(), KMSKey: v.Spec.KMSKey})
		}
	}
	return list, err
}

// History lists the events of one mount, or of all if path is empty, oldest first.
func (a *Agent) History(path string) []api.Event { return a.node.Scope.History.List(path) }

// News fires after an event is recorded. It is for one listener.
func (a *Agent) News() <-chan struct{} { return a.node.Scope.History.News }

// NoteServer keeps a condition about the central service, or with an empty name, clears it.
func (a *Agent) NoteServer(name, cause, cure string) {
	var err error
	if name != "" {
		err = health.Fault(name, cause, cure)
	}
	a.node.Scope.Conditions.Report("", "server", api.Warning, err)
}
