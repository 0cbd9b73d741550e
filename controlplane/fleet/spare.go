package fleet

import "highwater/internal/api"

// spare is the paid space that a node does not need. shrinkable is the part of its cost on mounts that can shrink,
// and movable the part on those that must be moved first.
type spare struct {
	bytes                     api.Size
	cost, shrinkable, movable float64
}

// spareOf prices a mount's spare space at the mean price of a GiB of its volumes, as its agent does.
// No more can be spare than is paid for.
func (f *Fleet) spareOf(m api.Mount) *api.Spare {
	if m.Spare == nil {
		return nil
	}
	var paid api.Size
	var cost float64
	for _, v := range m.Volumes {
		if paid, cost = paid+api.Size(v.GiB)*api.GiB, cost+f.price(v, v.GiB); !v.Ours { // which would keep its IOPS at any size
			cost -= f.price(v, 0)
		}
	}
	s := *m.Spare
	s.Bytes = min(s.Bytes, paid)
	s.MonthlyCost = cost * float64(s.Bytes) / float64(max(paid, 1))
	return &s
}

func (f *Fleet) spareOn(mounts []api.Mount) (sum spare) {
	for _, m := range mounts {
		if s := f.spareOf(m); s != nil {
			if sum.bytes, sum.cost = sum.bytes+s.Bytes, sum.cost+s.MonthlyCost; s.Blocked == "" {
				sum.shrinkable += s.MonthlyCost
			} else if s.NeedsMove {
				sum.movable += s.MonthlyCost
			}
		}
	}
	return sum
}

// localBytes is the part of a mount's size that comes with the instance. A cache adds nothing to the size.
func localBytes(m api.Mount) api.Size {
	if m.InstanceStore == nil || m.InstanceStore.Use != api.StoreScratch {
		return 0
	}
	return m.InstanceStore.Bytes
}
