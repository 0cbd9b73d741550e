package job

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"highwater/agent/layout"
	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/lvm"
)

// Adopt begins to watch what is mounted at the path. It has no event if that is watched already.
func Adopt(ctx context.Context, e *Env, cmd api.Command) (*api.Event, error) {
	if _, err := e.SettingsWith(cmd.Settings); err != nil {
		return nil, err
	}
	m := e.Record.Get()
	found, err := e.Layouts.Find()
	if errors.Is(err, lvm.ErrNotMounted) {
		return nil, fmt.Errorf("%s is not a mount point: adopt takes a mounted logical volume, and init makes a new one", e.Path)
	} else if err != nil {
		return nil, err
	} else if err := CheckShrinkFlag(e, cmd, found.Filesystem, m.InstanceStore); err != nil {
		return nil, err
	}
	if !m.Forgotten && m.UUID == found.UUID && m.Origin != state.Listed {
		return nil, StoreSettings(e, cmd.Settings)
	} else if m.Job.Active() {
		return nil, fmt.Errorf("%w, or use agentctl forget", Busy(e.Path, m.Job))
	} else if err := e.finishCleanup(ctx); err != nil {
		return nil, err
	} else if err := e.Layouts.CheckAdoptable(ctx, found); err != nil {
		return nil, err
	}
	size, err := takeOver(ctx, e, state.Mount{Origin: state.Adopted, Settings: cmd.Settings}, found)
	if err != nil {
		return nil, err
	}
	const format = "watching %s of %s on %s/%s, which grows to at most %s"
	message := fmt.Sprintf(format, size, found.Filesystem, found.VG, found.LV, layout.DescribeLimit(e.Layouts.Limit()))
	for _, c := range e.Node.Conditions.Of(e.Path) {
		if c.Name == "cannot-attach" || c.Name == "not-at-boot" {
			message += fmt.Sprintf(". But %s; %s", c.Cause, c.Cure)
		}
	}
	return e.Publish(api.Event{Kind: api.EventAdopt, To: size, Message: message}), nil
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

// Inspect reports what would stop a growth, before one is needed.
func Inspect(ctx context.Context, e *Env, repair bool) {
	var err error
	if m := e.Record.Get(); !m.Forgotten && (!m.Job.Active() || m.Job.Kind == api.EventGrow) {
		var v layout.View
		if v, err = e.Survey(ctx, repair); err == nil {
			e.Layouts.ReportRisks(v)
			e.Volumes.Enlarger.ReportStalled(ctx, v.Group)
		}
	}
	if ctx.Err() == nil {
		e.Report("layout", api.Critical, err)
	}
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
