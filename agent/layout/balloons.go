package layout

import (
	"context"
	"time"

	"highwater/agent/balloon"
	"highwater/agent/health"
	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/lvm"
)

// exposureShown is how long the condition of a broken invariant outlasts its cause, since writes may have been lost meanwhile.
const exposureShown = 24 * time.Hour

func (r *Reader) balloon(v View) *balloon.Balloon {
	return &balloon.Balloon{Node: r.node.Balloons, Mount: v.Mount, Group: v.Group, LV: v.LV, Blind: v.blind}
}

// checkBalloon completes a view of a mount that has one. This is where each step checks the invariant.
func checkBalloon(r *Reader, v View) (View, error) {
	s, err := r.balloon(v).Read()
	v.withheld, v.Exposed = s.Withheld(), s.Exposed().Touched(v.Group.Extent).Size()
	v.Span -= v.withheld
	return v, err
}

// NoteExposure raises the condition of a broken invariant, and keeps it up. Only the loop's views count: another may be
// from the middle of a growth.
func (r *Reader) NoteExposure(v View) {
	var fault error
	switch last := r.scope.Record.Get().Exposed; {
	case v.Exposed > 0:
		fault = health.Rename(balloon.Exposure(r.scope.Path, v.Exposed), api.ConditionUnmapped, "")
		_ = r.scope.Record.Update(func(m *state.Mount) { m.Exposed = time.Now() }) // a failure to save is a condition
	case state.Age(last) < exposureShown:
		fault = health.Fault(api.ConditionUnmapped,
			"until "+last.UTC().Format(time.RFC3339)+", "+r.scope.Path+" could use space that was not mapped",
			"look for I/O errors in the kernel's log, and check what was written then; this clears after a day")
	}
	r.scope.Report("invariant", api.Critical, fault)
}

// CheckDuringMove checks the invariant while pvmove, and nothing else, is at work.
func (s *Shrinker) CheckDuringMove(g lvm.Group) error {
	v := View{Mount: s.r.Intended(), Group: g}
	if v.LV, _ = g.LV(v.Mount.LV); !v.Mount.Balloon || g.Moving == "" {
		return nil
	}
	if v, err := checkBalloon(s.r, v); err == nil && v.Exposed > 0 { // the move can go on without the mount
		s.r.NoteExposure(v)
		return balloon.Exposure(v.Mount.Path, v.Exposed)
	}
	return nil
}

// fillHoles maps holes until the logical volume has size, or has none.
func fillHoles(ctx context.Context, r *Reader, v View, size int64) (lvm.LV, error) {
	b := r.balloon(v)
	if missing := min(size, v.LV.DeviceSize()) - v.LV.Size; missing > 0 {
		r.scope.Progress.Begin("map", "Mapping %s of %s again", api.Size(missing), v.Mount.Place())
		if err := b.Fill(ctx, missing); err != nil {
			return v.LV, err
		}
	}
	return b.LV, nil
}

// settleBalloon gives the filesystem what is mapped. The caller bars holds, so a freeze that it waits for is another program's.
func settleBalloon(r *Reader, v View) error {
	if !v.Mount.Balloon {
		return nil
	}
	return reportFreezes(r, v.Mount, nil, func(watch func(bool)) error { return lvm.WatchForFreeze(watch, r.balloon(v).Settle) })
}

// Settle mends what a cut-short step or time has left of a balloon, and says whether there was anything. No job may be on record.
func (s *Shrinker) Settle(v View) (changed bool, err error) {
	if !v.Mount.Balloon || s.Busy(v.Group.Name) {
		return false, nil
	} else if settled, err := s.r.balloon(v).Settled(); settled || err != nil {
		return false, err
	}
	_, done := s.r.hooks.Resizing()
	defer done()
	return true, settleBalloon(s.r, v)
}

// Forecast says what the free space of a mount with a balloon allows.
func (s *Shrinker) Forecast(ctx context.Context, v View) (balloon.Forecast, error) {
	return s.r.balloon(v).Forecast(ctx)
}

// reportOrphans is needed since users cannot see the top directory, where a repair puts what it finds.
func reportOrphans(r *Reader, m lvm.Mount) {
	var fault error
	if m.Balloon {
		if room, _ := r.node.Balloons.Room(m); room.Orphans {
			fault = health.Fault("lost-and-found", "a repair has put files of "+m.Path+" into a lost+found that it does not show",
				"run mount "+m.Device()+" /mnt, copy what you need from /mnt/lost+found, empty that folder, and unmount /mnt")
		}
	}
	r.scope.Report("orphans", api.Warning, fault)
}
