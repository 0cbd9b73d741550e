package mount

import (
	"context"
	"errors"
	"fmt"
	"time"

	"highwater/agent/job"
	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/lvm"
)

// MovedHome says that this is a staging mount whose filesystem is now mounted only at the path that it was made for.
func (m *Mount) MovedHome(locate func(path string) (lvm.Mount, error)) bool {
	e := m.env
	home, uuid := api.Home(e.Path), e.Record.Get().UUID
	if home == e.Path || uuid == "" || e.Layouts.Mounted() {
		return false
	}
	found, err := locate(home)
	return err == nil && found.UUID == uuid
}

// TakeOver makes a staging mount's record this path's, once agentctl move has mounted its filesystem here.
// It holds both loops meanwhile, always the staging mount's first.
func (m *Mount) TakeOver(ctx context.Context, staging *Mount) (api.Result, error) {
	cmd := api.Command{Verb: api.Rehome}
	var event *api.Event
	err := command{cmd, staging.env, staging}.onLoop(ctx, func(ctx context.Context) error {
		return command{cmd, m.env, m}.onLoop(ctx, func(ctx context.Context) (err error) {
			event, err = m.takeRecord(ctx, staging.env.Record)
			return err
		})
	})
	return resultOf(event, err, m.env.Path+" is watched already")
}

func (m *Mount) takeRecord(ctx context.Context, from state.Record) (*api.Event, error) {
	e := m.env
	found, err := e.Layouts.Find()
	switch old := e.Record.Get(); {
	case err != nil:
		return nil, err
	case from.Get().Forgotten && !old.Forgotten && old.UUID == found.UUID:
		return nil, nil
	case from.Get().Forgotten || from.Get().UUID != found.UUID:
		return nil, errors.New("what is mounted there was not made by agentctl move: use agentctl adopt")
	}
	if err := e.End("a move has replaced its mount"); err != nil {
		return nil, err
	}
	err = e.Node.Record.Update(func(n *state.Node) {
		if old := n.Mounts[e.Path]; old != nil && (old.Origin == state.Made && old.UUID != "" || old.MayLeak()) {
			aside := e.Path + api.OldSuffix
			for i := 2; n.Mounts[aside] != nil; i++ {
				aside = fmt.Sprintf("%s%s-%d", e.Path, api.OldSuffix, i)
			}
			n.Mounts[aside], old.Forgotten, old.Replaced = old, true, time.Now()
		}
		n.Mounts[e.Path] = n.Mounts[from.Path]
		delete(n.Mounts, from.Path)
	})
	if err != nil {
		return nil, err
	}
	e.Node.Conditions.Forget(e.Path, nil)
	e.Layouts.ForgetGroup()
	e.Swept = false
	job.Inspect(ctx, e, false)
	e.Volumes.Termination.Check()
	event := api.Event{Kind: api.EventInit, Message: fmt.Sprintf("moved to %s on %s", found.Filesystem, found.Place())}
	if u, err := e.Layouts.Usage(nil); err == nil { // else the sampler reports it
		e.Sampler.Set(u)
		event.To = api.Size(u.Size)
	}
	return e.Publish(event), nil
}

// OldVolumes is the condition of a mount that a move has replaced, for as long as the volumes that we made for it are billed.
func (m *Mount) OldVolumes() []api.Condition {
	r := m.env.Record.Get()
	if !r.AwaitsDestroy() {
		return nil
	}
	return []api.Condition{{
		Name: api.ConditionOldVolumes, Severity: api.Info, Since: r.Replaced,
		Cause: fmt.Sprintf("the volumes of %s hold data from before a move, and are still billed", r.VG),
		Cure:  "once you trust the copy, run agentctl destroy " + m.env.Path,
	}}
}
