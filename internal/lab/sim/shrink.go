package sim

import (
	"context"
	"errors"
	"slices"
	"time"

	"highwater/lvm"
)

// moveTime is shorter than on EBS, so that a schedule sees both shrinks that end and shrinks that are called off.
func moveTime(bytes int64) time.Duration {
	return min(time.Duration(2+bytes/gib)*time.Second, 2*time.Minute)
}

// relocate runs a long command, which holds a lock of its own and outlives a killed agent. begin says how long it
// takes; end is called unless stopped is true before then.
func (p *process) relocate(name, vg string, begin func(*group) (time.Duration, error), stopped func() bool, end func() error) error {
	return p.effect(func() error {
		release := p.locked()
		defer func() { release() }()
		pause := func() {
			release()
			time.Sleep(time.Second)
			release = p.locked()
		}
		g := p.groups[vg]
		for g.relocating {
			pause()
		}
		g.relocating = true
		defer func() { g.relocating = false }()
		pause() // in which an abort finds nothing to end
		if p.commands++; p.failing[name] != 0 {
			p.failing[name]--
			return &lvm.CommandError{Argv: []string{name}, Exit: 5, Message: "failed on purpose"}
		}
		took, err := begin(g)
		if err != nil {
			return err
		}
		for deadline := time.Now().Add(took); !stopped(); pause() {
			if time.Now().After(deadline) {
				return end()
			}
		}
		return &lvm.CommandError{Argv: []string{name}, Exit: 1, Message: "called off"}
	})
}

func (p *process) CheckBtrfsShrinks() error { return nil }

func (p *process) Relocating(vg string) bool {
	defer p.locked()()
	return p.groups[vg] != nil && p.groups[vg].relocating
}

func (p *process) SetLeaving(_ context.Context, vg string, devices []string, leaving bool) error {
	return p.command("pvchange", vg, changeTime, func(g *group) error {
		for _, device := range devices {
			p.at(device).leaving = leaving
		}
		g.changes++
		return nil
	})
}

func (p *process) ShrinkFilesystem(_ context.Context, m lvm.Mount, size int64) error {
	var lv *volume
	return p.relocate("shrinkfs", m.VG, func(g *group) (time.Duration, error) {
		if lv = g.lv(m.LV); lv.used > size-size/200 {
			return 0, errors.New("no space left on device")
		}
		lv.committed, lv.span = lv.span, size
		return moveTime(lv.used / 2), nil
	}, func() bool { return lv.committed == 0 }, func() error {
		lv.committed = 0
		return nil
	})
}

func (p *process) CancelShrink(_ context.Context, m lvm.Mount) error {
	p.ownWrite("the cancel", m.Path, func() {})()
	return p.onLV("cancel", m.VG, m.LV, func(lv *volume) error {
		if lv.committed == 0 {
			return errors.New("nothing to cancel")
		}
		lv.span, lv.committed = lv.committed, 0
		return nil
	})
}

func (p *process) ReduceLV(_ context.Context, m lvm.Mount, size int64) error {
	return p.onLV("lvreduce", m.VG, m.LV, func(lv *volume) error {
		if p.mounts[m.Path] != lv {
			return lvm.ErrNotMounted
		}
		if size < max(lv.span, lv.committed) {
			p.harmed("%s was to be cut to less than its filesystem", m.Device())
			return errors.New("its filesystem is larger")
		}
		if lv.group.moving != nil {
			return errors.New("it is locked")
		}
		if lv.cut(size); lv.size > size {
			return errors.New("it is no smaller")
		}
		return nil
	})
}

// cut frees the LV's extents from its end.
func (lv *volume) cut(size int64) {
	for lv.size > size {
		last := &lv.segments[len(lv.segments)-1]
		stripes := int64(len(last.pvs))
		each := min(last.each, (lv.size-size)/stripes/extent*extent)
		if each == 0 {
			break
		}
		for _, pv := range last.pvs {
			pv.used -= each
		}
		if last.each, lv.size = last.each-each, lv.size-each*stripes; last.each == 0 {
			lv.segments = lv.segments[:len(lv.segments)-1]
		}
	}
	if n := len(lv.segments); n > 0 {
		lv.stripes = len(lv.segments[n-1].pvs)
	}
	lv.group.changes++
}

func (p *process) Move(_ context.Context, vg, from string, to []string, _ bool) error {
	var g *group
	var moved []segment
	var source *medium
	taken := map[*medium]int64{}
	return p.relocate("pvmove", vg, func(found *group) (time.Duration, error) {
		g, source = found, p.at(from)
		for _, seg := range g.lvs[0].segments {
			stripe := slices.Index(seg.pvs, source)
			for _, device := range to {
				target := p.at(device)
				each := min(seg.each, target.measured-target.used-taken[target])
				if stripe >= 0 && each > 0 && !target.leaving && !slices.Contains(seg.pvs, target) {
					part := segment{slices.Clone(seg.pvs), each}
					part.pvs[stripe], taken[target], seg.each = target, taken[target]+each, seg.each-each
					moved = append(moved, part)
				}
			}
			if stripe < 0 {
				moved = append(moved, seg)
			} else if seg.each > 0 {
				return 0, errors.New("insufficient suitable extents")
			}
		}
		g.moving = source
		g.lvs[0].load()
		g.changes++
		return moveTime(source.used), nil
	}, func() bool { return g.moving == nil }, func() error {
		for target, bytes := range taken {
			target.used, source.used = target.used+bytes, source.used-bytes
		}
		g.lvs[0].segments, g.moving = moved, nil
		g.changes++
		return nil
	})
}

func (p *process) AbortMove(_ context.Context, vg, _ string) error {
	return p.command("pvmove", vg, changeTime, func(g *group) error {
		g.moving = nil
		g.changes++
		return nil
	})
}

func (p *process) ReduceGroup(_ context.Context, vg string, devices []string) error {
	return p.command("vgreduce", vg, changeTime, func(g *group) error {
		return p.takeOut(g, func(pv *medium) bool { return slices.Contains(devices, pv.path) })
	})
}

func (p *process) takeOut(g *group, match func(*medium) bool) error {
	for _, pv := range g.pvs {
		if match(pv) && pv.used > 0 {
			p.harmed("%s was to leave its group with data on it", pv.id)
			return errors.New("it is in use")
		}
	}
	g.pvs = slices.DeleteFunc(g.pvs, func(pv *medium) bool {
		if match(pv) {
			pv.group = nil
		}
		return pv.group == nil
	})
	g.changes++
	return nil
}

// Barred says whether a shrink has left any volume barred, or anything running.
func (m *Machine) Barred() bool {
	defer m.locked()()
	for _, g := range m.groups {
		if g.relocating || slices.ContainsFunc(g.pvs, func(pv *medium) bool { return pv.leaving }) {
			return true
		}
	}
	return false
}

// Stranded is the space on a striped mount's volumes that no full stripe can use.
func (m *Machine) Stranded(path string) (bytes int64) {
	defer m.locked()()
	lv := m.mounts[path]
	if lv == nil {
		return 0
	}
	var free []int64
	for _, pv := range lv.group.pvs {
		free, bytes = append(free, pv.capacity()-pv.used), bytes+pv.capacity()-pv.used
	}
	if slices.Sort(free); lv.stripes == 1 {
		return 0
	}
	return bytes - int64(lv.stripes)*free[len(free)-lv.stripes]
}
