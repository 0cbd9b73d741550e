package replay

import (
	"math"
	"slices"

	"highwater/agent/plan"
	"highwater/trend"
)

// CalledOff is a release that a trigger ended. The volume is billed throughout, and is unusable from Ordered to Usable.
// Times are in seconds from the first point.
type CalledOff struct {
	Volume    int     `json:"volume"`
	Ordered   float64 `json:"ordered_s"`
	Triggered float64 `json:"triggered_s"`
	Usable    float64 `json:"usable_s"`
	// GiB is the volume's size.
	GiB int `json:"gib"`
}

// stretch is a part of the logical volume, which is the node's stretches in order.
type stretch struct {
	volume int
	size   int64
}

// shrink is a release under way. It starts once its replacement, if any, is there.
type shrink struct {
	leaving []int
	// from is the size before it, bytes what leaves, and moved the policy's estimate.
	from, bytes, moved int64
	starts, ends       float64
	started            bool
	// triggered is when it was called off, if it was.
	triggered float64
}

// offer starts a shrink if the policy finds one due.
func (n *node) offer(now float64, s trend.Situation) {
	if !n.Settings.Shrink || now < n.asks {
		return
	}
	n.asks = now + max(trend.ShrinkEvery, n.ShrinkEvery).Seconds()
	volumes, numbers := n.held(s.Used)
	r, due := n.policy.Due(seconds(now), plan.ForShrinking(n.Settings), s, volumes)
	if !due {
		return
	}
	n.shrink = &shrink{from: n.size, moved: r.Moved, triggered: math.Inf(1)}
	for _, i := range r.Leaving {
		n.shrink.leaving, n.shrink.bytes = append(n.shrink.leaving, numbers[i]), n.shrink.bytes+volumes.Sets[i].Size
	}
	if r.NewGiB > 0 {
		n.started = now
		n.changes = append(n.changes, Change{KindAttach, len(n.volumes), now, now + n.Latency.Seconds(), r.NewGiB})
		n.volumes = append(n.volumes, volume{gib: r.NewGiB})
		return
	}
	n.shrinking(now, s.Used)
}

// held gives the volumes that are held, and the number of each.
func (n *node) held(used int64) (volumes trend.Volumes, numbers []int) {
	volumes = trend.Volumes{Size: n.size, Used: used, Room: n.room(n.size, n.Settings.Strategy, nil), Monthly: n.spec.MonthlyCost}
	volumes.Balloon = n.Settings.Making.Filesystem != "btrfs"
	var start int64
	for _, s := range n.layout {
		i := slices.Index(numbers, s.volume)
		if i < 0 {
			gib := n.volumes[s.volume].gib
			i, numbers = len(numbers), append(numbers, s.volume)
			volumes.Sets = append(volumes.Sets, trend.VolumeSet{GiB: gib, Monthly: n.spec.MonthlyCost(gib), Ours: true})
		}
		h := &volumes.Sets[i]
		h.Size, h.Spans = h.Size+s.size, append(h.Spans, trend.Span{Start: start, Size: s.size})
		start += s.size
	}
	return volumes, numbers
}

// shrinking takes the shrink a step further, and says whether it still keeps the node from buying.
func (n *node) shrinking(now float64, used int64) bool {
	s := n.shrink
	switch {
	case n.arrived < len(n.changes): // the replacement is on its way
		return true
	case now >= s.triggered+trend.AbortDelay.Seconds():
		n.shrink = nil
		n.policy.Grew(seconds(now))
		return false
	case now > s.triggered:
		return true
	case s.started && now >= s.ends:
		n.release(now)
		return false
	}
	during := n.situation(used)
	during.Size = n.size - s.bytes
	triggered := plan.Check(n.Settings, during, true).Trigger != ""
	switch {
	case triggered && !s.started: // nothing has left yet, and the replacement stays
		n.shrink = nil
		n.policy.Grew(seconds(now))
		return false
	case triggered:
		s.triggered = now
		for _, v := range s.leaving {
			n.calledOff = append(n.calledOff, CalledOff{v, s.starts, now, now + trend.AbortDelay.Seconds(), n.volumes[v].gib})
		}
	case !s.started:
		// The leaving volumes' share of the data is the least that moves. The replacement holds none of it yet.
		share := int64(float64(used) * float64(s.bytes) / float64(s.from))
		if n.WorstPlacement {
			share = min(used, s.bytes)
		}
		s.started, s.starts, s.ends = true, now, now+math.Ceil(trend.ReleaseTime(max(share, s.moved)).Seconds())
	}
	return true
}

// release ends a shrink as on btrfs: the logical volume loses its end, and the extents freed there take the leaving volumes' places.
// With a balloon only each volume's total matters, and that comes out the same.
func (n *node) release(now float64) {
	s := n.shrink
	n.size, n.shrink, n.refusedUntil = n.size-s.bytes, nil, 0
	var kept, freed []stretch
	left := n.size
	for _, part := range n.layout {
		within := min(part.size, left)
		if left -= within; within > 0 {
			kept = append(kept, stretch{part.volume, within})
		}
		if within < part.size && !slices.Contains(s.leaving, part.volume) {
			freed = append(freed, stretch{part.volume, part.size - within})
		}
	}
	n.layout = nil
	for _, part := range kept {
		if !slices.Contains(s.leaving, part.volume) {
			n.extend(part)
			continue
		}
		for part.size > 0 {
			size := min(part.size, freed[0].size)
			n.extend(stretch{freed[0].volume, size})
			if part.size, freed[0].size = part.size-size, freed[0].size-size; freed[0].size == 0 {
				freed = freed[1:]
			}
		}
	}
	n.record(s)
	n.policy.Shrank(seconds(now))
}

// record adds the releases of a shrink that was not called off.
func (n *node) record(s *shrink) {
	for _, v := range s.leaving {
		n.changes = append(n.changes, Change{KindRelease, v, s.starts, s.ends, -n.volumes[v].gib})
		n.volumes[v] = volume{}
	}
	n.arrived, n.gone = len(n.changes), n.gone+len(s.leaving)
}

func (n *node) extend(part stretch) {
	if last := len(n.layout) - 1; last >= 0 && n.layout[last].volume == part.volume {
		n.layout[last].size += part.size
		return
	}
	n.layout = append(n.layout, part)
}
