package agent

import (
	"context"
	"errors"
	"fmt"

	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/lvm"
)

func (m *mount) adopt(ctx context.Context, cmd api.Command) (api.Result, error) {
	s, err := m.config.Load().For(m.path, cmd.Settings)
	if err != nil {
		return api.Result{}, err
	}
	found, err := m.Mounts.Locate(m.path)
	if errors.Is(err, lvm.ErrNotMounted) {
		return api.Result{}, fmt.Errorf("%s is not a mount point: adopt takes a mounted logical volume, and init makes a new one", m.path)
	} else if err != nil {
		return api.Result{}, err
	}
	if err := m.checkShrinkWish(cmd, found.Filesystem, m.record().Store); err != nil {
		return api.Result{}, err
	}
	r := m.record()
	if !r.Forgotten && r.UUID == found.UUID && r.Origin != state.Listed {
		return api.Result{Message: m.path + " is watched already"}, m.storeSettings(cmd.Settings)
	}
	if r.Job != nil {
		return api.Result{}, fmt.Errorf("%s is not done with its %s: see agentctl status, or use agentctl forget", m.path, r.Job.Kind)
	}
	if err := m.finishCleanup(ctx); err != nil {
		return api.Result{}, err
	}
	if err := m.checkAdoptable(ctx, found, s.MaxSize); err != nil {
		return api.Result{}, err
	}
	size, err := m.takeOver(ctx, state.Mount{Origin: state.Adopted, Settings: cmd.Settings}, found)
	if err != nil {
		return api.Result{}, err
	}
	message := fmt.Sprintf("watching %s of %s on %s/%s, which grows to at most %s", size, found.Filesystem, found.VG, found.LV, describeLimit(m.maxSize()))
	for _, c := range m.conditions.of(m.path) {
		if c.Name == "cannot-attach" || c.Name == "not-at-boot" {
			message += fmt.Sprintf(". But %s; %s", c.Cause, c.Cure)
		}
	}
	return resultOf(m.publish(api.Event{Path: m.path, Kind: api.EventAdopt, To: size, Message: message}), nil)
}

// takeOver begins to watch a mounted filesystem, and returns its size.
func (m *mount) takeOver(ctx context.Context, r state.Mount, found lvm.Mount) (api.Size, error) {
	r.Filesystem, r.VG, r.LV, r.UUID = found.Filesystem, found.VG, found.LV, found.UUID
	if _, err := m.readGroup(ctx, found.VG, true); err != nil {
		return 0, err
	}
	if err := m.replace(r); err != nil {
		return 0, err
	}
	m.swept = false
	m.inspect(ctx)
	m.flagsDue.send()
	m.recheck.send()
	u, err := m.read(nil)
	if err != nil {
		return 0, err
	}
	m.gauge.set(u)
	return api.Size(u.Size), nil
}

func (m *mount) checkAdoptable(ctx context.Context, found lvm.Mount, maxSize int64) error {
	if err := errors.Join(m.Rival(m.path), m.watchedElsewhere(found), m.Disks.CheckTools()); err != nil {
		return err
	}
	g, err := m.Groups.Read(ctx, found.VG)
	if err == nil {
		_, _, err = m.checkGrowth(found, g, maxSize)
	}
	return err
}
