package job

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"highwater/agent/layout"
	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/lvm"
)

// Adopt begins to watch what PlanAdoption has found. It has no event if that is watched already.
func Adopt(ctx context.Context, e *Env, a Adoption) (*api.Event, error) {
	found, err := e.Layouts.Find()
	switch job := e.Record.Job(); {
	case err != nil:
		return nil, err
	case found.UUID != a.found.UUID || a.watched && !watchedAlready(e, found):
		return nil, fmt.Errorf("%s has changed meanwhile: run this again", e.Path)
	case watchedAlready(e, found):
		return adoptAgain(e, a)
	case job.Active():
		return nil, fmt.Errorf("%w, or use agentctl forget", Busy(e.Path, job))
	}
	if err := e.finishCleanup(ctx); err != nil {
		return nil, err
	}
	size, err := takeOver(ctx, e, a.record, found)
	if err != nil {
		return nil, err
	}
	sentences := []string{fmt.Sprintf("watching %s of %s on %s", size, found.Filesystem, found.Place())}
	grows := true
	for _, c := range e.Node.Conditions.Of(e.Path) {
		if grows = grows && c.Name != "cannot-grow"; slices.Contains([]string{"cannot-grow", "cannot-attach", "not-at-boot"}, c.Name) {
			a.notes = append(a.notes, fmt.Sprintf("But %s; %s", c.Cause, c.Cure))
		}
	}
	if grows {
		sentences[0] += ", which grows to at most " + layout.DescribeLimit(e.Layouts.Limit())
	}
	if risk := e.Layouts.CrashRisk(); risk != "" && grows {
		a.notes = append(a.notes, "Note that "+risk)
	}
	return e.Publish(api.Event{Kind: api.EventAdopt, To: size, Message: strings.Join(append(sentences, a.notes...), ". ")}), nil
}

// adoptAgain stores the flags, and has an event only if the mount is from now on kept on one volume.
func adoptAgain(e *Env, a Adoption) (*api.Event, error) {
	if err := StoreSettings(e, a.record.Settings); err != nil || a.record.OneVolume == "" {
		return nil, err
	} else if err := e.Record.Update(func(m *state.Mount) { m.OneVolume = a.record.OneVolume }); err != nil {
		return nil, err
	}
	return e.Publish(api.Event{Kind: api.EventAdopt, Message: "watched already. " + strings.Join(a.notes, ". ")}), nil
}

// takeOver puts a mounted filesystem on record, and returns its size.
func takeOver(ctx context.Context, e *Env, m state.Mount, found lvm.Mount) (api.Size, error) {
	m.Filesystem, m.VG, m.LV, m.UUID = found.Filesystem, found.VG, found.LV, found.UUID
	if _, err := e.Layouts.Group(ctx, found.VG, true); err != nil {
		return 0, err
	} else if err := e.Replace(m); err != nil {
		return 0, err
	}
	e.Swept = false
	Inspect(ctx, e, false)
	e.Volumes.Termination.Check()
	e.Node.Recheck.Send()
	u, err := e.Layouts.Usage(nil)
	if err != nil {
		return 0, err
	}
	e.Sampler.Set(u)
	return api.Size(u.Size), nil
}

// StoreSettings adds a command's flags to the mount's settings on record.
func StoreSettings(e *Env, flags map[string]string) error {
	if len(flags) == 0 {
		return nil
	}
	merged := map[string]string{}
	maps.Copy(merged, e.Record.Get().Settings)
	maps.Copy(merged, flags)
	if _, err := e.SettingsWith(merged); err != nil {
		return err
	}
	return e.Record.Update(func(m *state.Mount) { m.Settings = merged })
}
