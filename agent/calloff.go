package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

// commandEnds is how long pvmove or a resize may take to notice that it was called off.
const commandEnds = 2 * time.Second

// callOff undoes a shrink, from wherever it stands, and gives the mount all the space that is still paid for.
func (m *mount) callOff(ctx context.Context, why string) error {
	if !m.shrinking() {
		return nil
	}
	defer m.progress.end()
	if m.record().Job.CalledOff == "" {
		if err := m.update(func(r *state.Mount) { r.CallOff(why) }); err != nil {
			return err
		}
	}
	start, found := time.Now(), m.intended()
	m.progress.begin("abort", "Calling the shrink off: %s", m.record().Job.CalledOff)
	g, err := m.readGroup(ctx, found.VG, true)
	if err == nil {
		g, err = m.takeBack(ctx, found, g)
	}
	if err == nil {
		err = m.noteJoined(g)
	}
	if err == nil {
		all := m.settings().MaxSize
		err = m.update(func(r *state.Mount) {
			if r.Job != nil {
				r.Job.Target = all
			}
		})
	}
	if err != nil {
		return err
	}
	v, err := m.extend(ctx, view{group: g}, nil)
	if err != nil {
		return err
	}
	job := *m.record().Job
	job.Kind = api.EventRecover
	m.gauge.withEbb((*trend.ShrinkPolicy).Grew)
	return m.endShrink(ctx, v.group, job, api.Event{To: api.Size(v.usage.Size), Message: fmt.Sprintf(
		"called a shrink off, and was back at %s after %.1f s: %s", api.Size(v.usage.Size), time.Since(start).Seconds(), job.CalledOff,
	)})
}

// takeBack ends whatever a shrink has running, and lets its volumes take extents again.
func (m *mount) takeBack(ctx context.Context, found lvm.Mount, g lvm.Group) (lvm.Group, error) {
	barred := func() []string {
		return lvm.Devices(g.Where(func(pv lvm.PV) bool { return pv.Leaving && !pv.Missing }))
	}
	if len(barred()) == 0 {
		return g, nil
	}
	// Only a reading from after the command's end counts: one that was just starting may begin a move after the abort.
	for busy := m.relocating(g.Name); busy || slices.Contains(barred(), g.Moving) || !m.Groups.Current(g); {
		var missed, err error
		if slices.Contains(barred(), g.Moving) {
			missed = m.Shrinker.AbortMove(ctx, g.Name, g.Moving)
		} else if busy {
			missed = m.Shrinker.CancelShrink(ctx, found)
		}
		wasBusy, wait := busy, commandEnds
		if missed != nil {
			wait = devicePoll
		}
		for deadline := time.Now().Add(wait); busy && time.Now().Before(deadline); busy = m.relocating(g.Name) {
			if err := sleep(ctx, devicePoll); err != nil {
				return g, err
			}
		}
		if g, err = m.readGroup(ctx, g.Name, true); err != nil {
			return g, err
		}
		if !busy && !slices.Contains(barred(), g.Moving) {
			break
		} else if missed != nil && !wasBusy {
			return g, missed
		}
	}
	if err := m.Shrinker.SetLeaving(context.WithoutCancel(ctx), g.Name, barred(), false); err != nil {
		return g, err
	}
	return m.readGroup(ctx, g.Name, true)
}
