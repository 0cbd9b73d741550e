package layout

import (
	"context"
	"errors"

	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/lvm"
)

// mapping is a mount with a balloon whose holes must be mapped, whatever max_size says and whatever has become of its
// filesystem. Mapping is always safe, and a filesystem that has met a hole can be neither replayed nor repaired without it.
type mapping struct{ logicalVolume }

// Mapping is the layout of a job that maps holes.
func (m *Mount) Mapping() Layout { return mapping{logicalVolume{m.Reader, m.Shrinker}} }

func (m mapping) Observe(ctx context.Context, repair bool) (View, error) {
	v, err := m.logicalVolume.Observe(ctx, repair)
	if err != nil {
		if found, _ := m.r.Find(); found.Suspended { // any reading would hang
			return v, err
		} else if v, err = m.withoutFilesystem(ctx); err != nil {
			return v, err
		}
	}
	v.Limit.Size = max(v.Limit.Size, v.LV.DeviceSize()+2*api.GiB) // volumes come in whole GiB
	return v, nil
}

func (m mapping) Extend(ctx context.Context, target int64, disks []lvm.Disk) (View, bool, error) {
	return m.extend(ctx, m.Observe, target, disks)
}

// withoutFilesystem is what LVM shows, and the balloon if that can be read.
func (m mapping) withoutFilesystem(ctx context.Context) (v View, err error) {
	r := m.r
	v.Mount, v.mapOnly = r.Intended(), true
	if v.Group, err = r.Group(ctx, v.Mount.VG, false); err != nil {
		return v, err
	} else if v.LV, err = v.Group.Growable(v.Mount.LV); err != nil {
		return v, err
	}
	v = m.withUsableSpace(v)
	v.Span = v.LV.Size
	s, err := r.balloon(v).Read()
	if err != nil {
		_, elsewhere := r.Locate()
		if v.blind = true; !errors.Is(elsewhere, lvm.ErrNotMounted) && state.Age(r.scope.Record.Get().Exposed) < exposureShown {
			v.Exposed = v.LV.Holes.Size() // some were exposed, and nothing tells which
		}
		_, err = r.balloon(v).Read()
		return v, err
	}
	v.Exposed = s.Exposed().Touched(v.Group.Extent).Size()
	return v, nil
}
