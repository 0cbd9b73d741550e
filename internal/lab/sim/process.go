package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"highwater/lvm"
)

// How long commands take, about as on a real node.
const (
	reportTime = 100 * time.Millisecond
	changeTime = 300 * time.Millisecond
)

// command runs a child process. Like a real one it waits for the group's lock, and outlives a killed agent.
func (p *process) command(name, vg string, took time.Duration, do func(*group) error) error {
	run := func() error {
		p.node.lvmLock <- struct{}{}
		defer func() { <-p.node.lvmLock }()
		time.Sleep(took)
		defer p.locked()()
		p.commands++
		if p.failing[name] != 0 {
			p.failing[name]--
			return &lvm.CommandError{Argv: []string{name}, Exit: 5, Message: "failed on purpose"}
		}
		g := p.groups[vg]
		if vg != "" && (g == nil || !slices.ContainsFunc(g.pvs, func(pv *medium) bool { return slices.Contains(p.plugged, pv) })) {
			return lvm.ErrNoGroup
		}
		return do(g)
	}
	if took == reportTime {
		if p.dead.Load() {
			return errKilled
		}
		return run()
	}
	return p.effect(run)
}

func (p *process) CheckTools() error { return nil }

func (p *process) Disks() ([]lvm.Disk, error) {
	defer p.locked()()
	var disks []lvm.Disk
	for _, disk := range p.plugged {
		disks = append(disks, p.describe(disk))
	}
	return disks, nil
}

func (p *process) Inspect(_ context.Context, _ string, d lvm.Disk) (c lvm.Content, err error) {
	err = p.command("blkid", "", reportTime, func(*group) error {
		switch disk := p.at(d.Path); {
		case disk == nil:
			return errors.New("no such device")
		case disk.group != nil:
			c.Group, c.Holds = disk.group.name, "a part of the volume group "+disk.group.name
		default:
			c.Orphan, c.Noise = disk.labelled, disk.noise
		}
		return nil
	})
	return c, err
}

// writable is a disk that is about to be written to.
func (p *process) writable(d lvm.Disk) (*medium, error) {
	disk := p.at(d.Path)
	if disk == nil {
		return nil, errors.New("no such device")
	}
	if disk.foreign {
		p.harmed("the foreign %s was written to", disk.id)
	}
	return disk, nil
}

func (p *process) ClearNoise(_ context.Context, _ string, d lvm.Disk) error {
	return p.command("wipefs", "", changeTime, func(*group) error {
		disk, err := p.writable(d)
		if err == nil {
			disk.noise = false
		}
		return err
	})
}

func (p *process) Read(_ context.Context, vg string) (out lvm.Group, err error) {
	err = p.command("fullreport", vg, reportTime, func(g *group) error {
		out = lvm.Group{Name: vg, Extent: extent, Stamp: g.changes}
		if g.moving != nil {
			out.Moving = g.moving.path
		}
		for _, pv := range g.pvs {
			described := lvm.PV{
				Device: pv.path, Disk: p.describe(pv), Size: pv.measured, Used: pv.used, Free: pv.measured - pv.used,
				Unclaimed: pv.capacity() - pv.measured,
				Missing:   !slices.Contains(p.plugged, pv), Local: pv.store, InstanceStore: pv.marked, Leaving: pv.leaving, Barred: pv.leaving,
			}
			if pv.leaving {
				described.Free, described.Unclaimed = 0, 0
			}
			if described.Missing {
				described.Device, described.Disk, described.Local, out.Stamp = "[unknown]", lvm.Disk{}, pv.marked, 0
			}
			out.PVs = append(out.PVs, described)
		}
		for _, lv := range g.lvs {
			out.LVs = append(out.LVs, p.describeLV(lv))
		}
		return nil
	})
	return out, err
}

func (p *process) describeLV(lv *volume) lvm.LV {
	out := lvm.LV{Name: lv.name, Stripes: lv.stripes, Unformatted: lv.unformatted, Balloon: lv.blocks != nil, Holes: lv.holes()}
	out.Size = lv.size - out.Holes.Size()
	if lv.cached {
		out.Cache = lvm.WriteThrough
	}
	var start int64
	for _, seg := range lv.segments {
		s := lvm.Segment{Start: start, Size: seg.size()}
		for _, pv := range seg.pvs {
			if slices.Contains(p.plugged, pv) {
				s.Devices = append(s.Devices, pv.path)
			} else {
				s.Devices = append(s.Devices, "[unknown]")
			}
		}
		if start += s.Size; !seg.hole() {
			out.Segments = append(out.Segments, s)
		}
	}
	return out
}

func (p *process) Current(g lvm.Group) bool {
	defer p.locked()()
	return p.groups[g.Name] != nil && p.groups[g.Name].changes == g.Stamp
}

func (p *process) join(g *group, disks []lvm.Disk) error {
	var media []*medium
	for _, d := range disks {
		disk, err := p.writable(d)
		if err != nil {
			return err
		}
		if disk.noise || disk.group != nil {
			return &lvm.CommandError{Argv: []string{"vgextend", d.Path}, Exit: 5, Message: "it has a signature"}
		}
		media = append(media, disk)
	}
	for _, disk := range media {
		g.add(disk)
	}
	p.groups[g.name] = g
	return nil
}

func (p *process) Dismiss(context.Context, string, lvm.Disk) error { return nil }

func (p *process) CreateGroup(_ context.Context, vg string, disks []lvm.Disk) error {
	return p.command("vgcreate", "", changeTime, func(*group) error {
		if p.groups[vg] != nil {
			return errors.New("it exists")
		}
		return p.join(&group{name: vg}, disks)
	})
}

func (p *process) ExtendGroup(_ context.Context, vg string, disks []lvm.Disk) error {
	return p.command("vgextend", vg, changeTime, func(g *group) error { return p.join(g, disks) })
}

func (p *process) ResizePV(_ context.Context, vg, device string) error {
	return p.command("pvresize", vg, changeTime, func(g *group) error {
		disk := p.at(device)
		disk.measured = disk.capacity()
		g.changes++
		return nil
	})
}

func (p *process) RemoveGroup(_ context.Context, vg string) error {
	return p.command("vgremove", vg, changeTime, func(g *group) error {
		if len(g.lvs) > 0 {
			return errors.New("it has logical volumes")
		}
		for _, pv := range g.pvs {
			pv.group = nil
		}
		delete(p.groups, vg)
		return nil
	})
}

func (p *process) CreateLV(_ context.Context, vg, name string, stripes int) error {
	return p.command("lvcreate", vg, changeTime, func(g *group) error {
		if g.lv(name) != nil {
			return errors.New("it exists")
		}
		lv := &volume{group: g, name: name, stripes: 1, unformatted: true}
		g.lvs = append(g.lvs, lv)
		var free int64
		for _, pv := range g.pvs {
			free += pv.measured - pv.used
		}
		return lv.allocate(free, stripes, nil)
	})
}

// onLV runs a command on a logical volume.
func (p *process) onLV(command, vg, name string, do func(*volume) error) error {
	return p.command(command, vg, changeTime, func(g *group) error {
		if g.lv(name) == nil {
			return fmt.Errorf("no logical volume %s", name)
		}
		defer p.checkMapped(g.lv(name))
		return do(g.lv(name))
	})
}

func (p *process) ExtendLV(_ context.Context, vg, name string, size int64, on lvm.Placement) error {
	return p.onLV("lvextend", vg, name, func(lv *volume) error {
		stripes := cmp.Or(on.Stripes, lv.stripes)
		if size <= lv.size || (size-lv.size)%(extent*int64(stripes)) != 0 || lv.group.moving != nil {
			return fmt.Errorf("cannot extend from %d to %d", lv.size, size)
		}
		if lv.load(); len(lv.holes()) > 0 {
			p.harmed("%s/%s was extended while it had holes", vg, name)
		}
		old := len(lv.segments)
		err := lv.allocate(size-lv.size, stripes, on.Devices)
		for _, seg := range lv.segments[old:] {
			if slices.ContainsFunc(seg.pvs, func(pv *medium) bool { return pv.store }) {
				p.harmed("a growth put data on instance store")
			}
		}
		return err
	})
}

func (p *process) RemoveLV(_ context.Context, vg, name string) error {
	return p.onLV("lvremove", vg, name, func(lv *volume) error {
		for _, mounted := range p.mounts {
			if mounted == lv {
				return errors.New("it is open")
			}
		}
		lv.size -= lv.holes().Size()
		lv.blocks, lv.segments = nil, slices.DeleteFunc(lv.segments, segment.hole)
		lv.cut(0)
		lv.uncache()
		lv.group.lvs = slices.DeleteFunc(lv.group.lvs, func(other *volume) bool { return other == lv })
		lv.group.changes++
		return nil
	})
}

func (p *process) Activate(_ context.Context, vg, name string) error {
	return p.onLV("lvchange", vg, name, func(lv *volume) error {
		if slices.ContainsFunc(lv.group.pvs, func(pv *medium) bool { return pv.used > 0 && !slices.Contains(p.plugged, pv) }) {
			return errors.New("it is partial")
		}
		return nil
	})
}

func (p *process) Refresh(_ context.Context, vg, name string) error {
	return p.onLV("lvchange", vg, name, func(lv *volume) error {
		lv.suspended = false
		lv.load()
		return nil
	})
}

func (p *process) Backup(_ context.Context, vg string) error {
	return p.command("vgcfgbackup", vg, reportTime, func(*group) error { return nil })
}
