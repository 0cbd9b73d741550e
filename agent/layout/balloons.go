package layout

import (
	"context"

	"highwater/agent/balloon"
	"highwater/internal/api"
	"highwater/lvm"
)

func (r *Reader) balloon(v View) *balloon.Balloon {
	return &balloon.Balloon{Node: r.node.Balloons, Mount: v.Mount, Group: v.Group, LV: v.LV}
}

// checkBalloon completes a view of a mount that has one. This is where each step checks the invariant.
func checkBalloon(r *Reader, v View) (View, error) {
	s, err := r.balloon(v).Read()
	v.withheld, v.Exposed = s.Withheld(), s.Exposed().Touched(v.Group.Extent).Size()
	v.Span -= v.withheld
	return v, err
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

// Settle mends what a cut-short step or time has left of a balloon, and says whether there was anything. No job may be on record.
func (s *Shrinker) Settle(v View) (changed bool, err error) {
	if !v.Mount.Balloon || s.Busy(v.Group.Name) {
		return false, nil
	}
	b := s.r.balloon(v)
	if settled, err := b.Settled(); settled || err != nil {
		return false, err
	}
	_, done := s.r.hooks.Resizing()
	defer done()
	return true, b.Settle()
}

// Forecast says what the free space of a mount with a balloon allows.
func (s *Shrinker) Forecast(ctx context.Context, v View) (balloon.Forecast, error) {
	return s.r.balloon(v).Forecast(ctx)
}
