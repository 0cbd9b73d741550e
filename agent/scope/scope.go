// Package scope is what the parts of the agent share: for the node and for one mount, the settings, the record,
// the conditions and the history.
package scope

import (
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"highwater/agent/health"
	"highwater/agent/settings"
	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/internal/wait"
	"highwater/lvm"
)

// bootGrace is how long a missing mount is only informational: at a boot, the agent is often ahead of it.
const bootGrace = 30 * time.Second

// Node is shared by all mounts.
type Node struct {
	Settings   atomic.Pointer[settings.Settings]
	Record     *state.Document[state.Node]
	History    *History
	Conditions *health.Conditions
	Log        zerolog.Logger
	// Recheck asks for the node's checks, which name a missing permission or a stray volume.
	Recheck wait.Signal
}

// Open loads the record and the history. observe is told of each new event.
func Open(record, history state.Storage, log zerolog.Logger, observe func(api.Event)) (n *Node, err error) {
	n = &Node{Conditions: health.NewConditions(log), Log: log, Recheck: wait.NewSignal()}
	n.Record, err = state.Open[state.Node](record, func(err error) {
		if err != nil {
			err = health.Fault("state-not-saved", err.Error(), health.CureForWrite(err, "the agent's state directory")+", then reload")
		}
		n.Conditions.Report("", "state", api.Warning, err)
	})
	if err == nil {
		n.History, err = openHistory(history, log, observe)
	}
	return n, err
}

// Layers are the file's settings, with the policy that is on record.
func (n *Node) Layers() *settings.Settings {
	s := *n.Settings.Load()
	s.Policy = n.Record.Get().Policy
	return &s
}

// ObserveOnly says whether the settings forbid every change.
func (n *Node) ObserveOnly() bool { return n.Settings.Load().ObserveOnly }

// Mount is shared by the parts that work on one mount point.
type Mount struct {
	Node     *Node
	Path     string
	Record   state.Record
	Progress health.Progress
	// Started is when this agent began to look after the mount.
	Started time.Time

	// Kubelet says whether the kubelet or containerd keep their data on it.
	Kubelet atomic.Bool

	resolved atomic.Pointer[resolvedSettings]
}

type resolvedSettings struct {
	file    *settings.Settings
	record  *state.Mount
	facts   settings.Facts
	mount   settings.Mount
	sources []api.Setting
}

// Mount returns the scope of a path, which need not be on record.
func (n *Node) Mount(path string) *Mount {
	return &Mount{Node: n, Path: path, Record: state.Record{Node: n.Record, Path: path}, Started: time.Now()}
}

// Settings are those in force.
func (m *Mount) Settings() settings.Mount { return m.resolve().mount }

// Sources says where each setting comes from. The list must not be changed.
func (m *Mount) Sources() []api.Setting { return m.resolve().sources }

// HowToRaise is the cure for a limit, in the place that sets it.
func (m *Mount) HowToRaise(key string) string {
	sources := m.Sources()
	switch sources[slices.IndexFunc(sources, func(s api.Setting) bool { return s.Key == key })].Source {
	case api.FromPolicy:
		return "raise " + key + " in the cluster's policy"
	case api.FromNodeLimit:
		return "raise server.policy_max_size and reload"
	case api.FromFlag:
		return "raise " + key + " by running init or adopt again with --set"
	}
	return "raise " + key + " and reload"
}

// resolve works the settings out again only when the file, the facts or the record, which holds the policy, have changed.
func (m *Mount) resolve() *resolvedSettings {
	file, record := m.Node.Settings.Load(), m.Record.Get()
	facts := settings.Facts{
		Plain: record.Plain(), OneVolume: record.OneVolume != "", Kubelet: m.Kubelet.Load(), FirstSize: record.FirstSize,
		Unmade: record.Job.Kind == api.EventInit,
	}
	if r := m.resolved.Load(); r != nil && r.file == file && r.record == record && r.facts == facts {
		return r
	}
	s, sources, err := m.Node.Layers().With(api.Home(m.Path), record.Settings, facts)
	if err != nil {
		err = health.Fault("settings-invalid", "the file clashes with the flags given to init or adopt: "+err.Error(), "mend the file and reload")
	}
	m.Report("settings", api.Critical, err)
	r := &resolvedSettings{file, record, facts, s, sources}
	m.resolved.Store(r)
	return r
}

// SettingsWith gives the settings that the mount would have with a command's flags.
func (m *Mount) SettingsWith(flags map[string]string) (settings.Mount, error) {
	s, _, err := m.Node.Layers().With(api.Home(m.Path), flags, settings.Facts{Unmade: true})
	return s, err
}

// Listed says whether the settings file lists the mount.
func (m *Mount) Listed() bool { return m.Node.Settings.Load().Mounts[m.Path] != nil }

// Shrinking says whether the job on record is a shrink.
func (m *Mount) Shrinking() bool { return m.Record.Get().Job.Kind == api.EventShrink }

// Report sets the condition of one source, or with nil clears it. It says whether the condition is new.
func (m *Mount) Report(source string, severity api.Severity, err error) bool {
	if errors.Is(err, lvm.ErrNotMounted) && time.Since(m.Started) < bootGrace || m.stoppedByMove(err) {
		severity = api.Info
	}
	return m.Node.Conditions.Report(m.Path, source, severity, err)
}

// stoppedByMove says that an error is what the planned stop of agentctl move looks like.
func (m *Mount) stoppedByMove(err error) bool {
	return err != nil && slices.Contains([]string{"read-only", "mount-missing", "mount-changed"}, health.Diagnose(err).Name) &&
		lvm.MoveStopOf(api.Staging(api.Home(m.Path))).Planned()
}

// Clear ends the condition of one source.
func (m *Mount) Clear(source string) { m.Report(source, api.Info, nil) }

// Replace gives the path a new record, and drops the conditions of the old one.
func (m *Mount) Replace(r state.Mount) error {
	m.Node.Conditions.Forget(m.Path, nil)
	return m.Record.Replace(r)
}

// Publish records an event of this mount.
func (m *Mount) Publish(e api.Event) *api.Event {
	e.Path = m.Path
	return m.Node.History.Publish(e)
}

// NewID makes a random name for a job, an event or an order.
func NewID() string { return strings.ToLower(rand.Text()) }
