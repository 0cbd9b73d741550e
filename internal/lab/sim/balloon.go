package sim

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"highwater/internal/api"
	"highwater/lvm"
)

// fileTime is how long a change to a balloon takes.
const fileTime = 20 * time.Millisecond

// balloons implements layout.Balloons for one run of the agent. Every change is followed by a check of the invariant.
type balloons struct{ p *process }

func (b balloons) Format(_ context.Context, m lvm.Mount, target lvm.LV, _ int64) error {
	return b.p.format(m.VG, target, m.Filesystem, func(lv *volume) { lv.blocks = newBlocks(lv.group.pvs[0].id, lv.span) })
}

func (b balloons) Usage(path string) (lvm.Usage, error) {
	u, err := b.p.Usage(path)
	defer b.p.locked()()
	if lv := b.p.mounts[path]; lv != nil && lv.blocks != nil {
		u.Used, u.Balloon = max(u.Used, u.Size-lv.blocks.free.Size()), lv.blocks.held()
	}
	return u, err
}

// mounted needs the machine's lock.
func (b balloons) mounted(m lvm.Mount) (*volume, error) {
	lv := b.p.mounts[m.Path]
	switch {
	case b.p.dead.Load():
		return nil, errKilled
	case lv == nil || lv.blocks == nil:
		return nil, lvm.ErrNotMounted
	}
	return lv, nil
}

func (b balloons) read(m lvm.Mount, look func(*blocks)) error {
	defer b.p.locked()()
	lv, err := b.mounted(m)
	if err == nil {
		look(lv.blocks)
	}
	return err
}

// write is a system call, which waits while the filesystem is frozen and, unlike a command, ends with the agent.
func (b balloons) write(call string, m lvm.Mount, do func(*blocks) error) error {
	return b.p.effect(func() error {
		time.Sleep(fileTime)
		defer b.p.ownWrite("the "+call, m.Path, func() {})()
		lv, err := b.mounted(m)
		if err != nil {
			return err
		} else if b.p.failing[call] != 0 {
			b.p.failing[call]--
			return errors.New(call + " failed on purpose")
		}
		defer b.p.checkMapped(lv)
		return do(lv.blocks)
	})
}

func (b balloons) Extents(m lvm.Mount) (extents lvm.Extents, sealed bool, err error) {
	err = b.read(m, func(fs *blocks) { extents, sealed = slices.Clone(fs.file), fs.sealed })
	return extents, sealed, err
}

func (b balloons) FreeSpace(m lvm.Mount, in lvm.Range) (free lvm.Ranges, err error) {
	err = b.read(m, func(fs *blocks) { free = fs.free.Within(in) })
	return free, err
}

func (b balloons) Room(m lvm.Mount) (room lvm.Room, err error) {
	err = b.read(m, func(fs *blocks) {
		room = lvm.Room{Used: fs.room() - fs.free.Size(), Free: fs.free.Size(), Shown: fs.shown}
	})
	return room, err
}

// Unmapped asks the kernel, and so needs no mount.
func (b balloons) Unmapped(m lvm.Mount) (lvm.Ranges, error) {
	defer b.p.locked()()
	if g := b.p.groups[m.VG]; g != nil && g.lv(m.LV) != nil && g.lv(m.LV).blocks != nil {
		return slices.Clone(g.lv(m.LV).blocks.loaded), nil
	}
	return nil, errors.New("no such device")
}

func (b balloons) Allocate(m lvm.Mount, size int64) error {
	return b.write("fallocate", m, func(fs *blocks) error {
		if !fs.inflate(size) {
			return &os.PathError{Op: "fallocate", Path: "balloon", Err: syscall.ENOSPC}
		}
		return nil
	})
}

func (b balloons) Free(m lvm.Mount, offsets lvm.Ranges) error {
	return b.write("punch", m, func(fs *blocks) error {
		fs.deflate(fs.at(offsets))
		return nil
	})
}

func (b balloons) Seal(m lvm.Mount) error {
	return b.write("fsync", m, func(fs *blocks) error {
		fs.sealed, fs.durable = true, fs.file.Blocks()
		return nil
	})
}

func (b balloons) Show(m lvm.Mount, size int64) error {
	return b.write("quotactl", m, func(fs *blocks) error {
		fs.shown, fs.leastRoom = size, fs.room()
		return nil
	})
}

// Remap is two commands, so the agent can die with LVM's metadata ahead of the kernel.
func (b balloons) Remap(ctx context.Context, m lvm.Mount, g lvm.Group, change lvm.Remapping) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := b.p.onLV("vgcfgrestore", m.VG, m.LV, func(lv *volume) error {
		if err := lv.remap(change, lvm.Devices(g.PVs)); err != nil {
			return err
		}
		// A shrink may borrow 1/32 of the room that it leaves.
		left := lv.blocks.room() + lv.blocks.held() - lv.holes().Size()
		if least := lv.blocks.leastRoom; len(change.Unmap) > 0 && least < left-max(64*api.MiB, left/32)-api.MiB {
			b.p.harmed("writers had only %s during a shrink that leaves them %s", api.Size(least), api.Size(left))
		}
		return nil
	})
	if err != nil {
		return err
	}
	return b.p.Refresh(ctx, m.VG, m.LV)
}

// checkMapped is the invariant: no block that the filesystem can use, now or after a power cut, is unmapped in LVM or in the kernel.
func (m *Machine) checkMapped(lv *volume) {
	if fs := lv.blocks; fs != nil {
		exposed := lv.holes().Plus(fs.loaded).Minus(fs.durable)
		if harm := exposed.Minus(fs.excused); len(harm) > 0 {
			m.harmed("%s that the filesystem can use, now or after a crash, is not mapped", api.Size(harm.Size()))
		}
		fs.excused = exposed
	}
}

// holes are those of LVM's metadata.
func (lv *volume) holes() lvm.Ranges {
	var holes []lvm.Range
	var at int64
	for _, seg := range lv.segments {
		if at += seg.size(); seg.hole() {
			holes = append(holes, lvm.Range{Start: at - seg.each, End: at})
		}
	}
	return lvm.RangesOf(holes...)
}

// load gives the kernel LVM's map.
func (lv *volume) load() {
	if lv.blocks != nil {
		lv.blocks.loaded = lv.holes()
	}
}

// powerCut loses what the balloon has taken since it was sealed.
func (lv *volume) powerCut() {
	if lv.blocks != nil {
		fs := *lv.blocks
		if lost := fs.file.Blocks().Minus(fs.durable); len(lost) > 0 {
			fs.deflate(lost)
		}
		lv.blocks = &fs
		lv.load()
	}
}

// remap changes all or nothing. Only some devices take extents.
func (lv *volume) remap(change lvm.Remapping, devices []string) error {
	if all := change.Unmap.Plus(change.Map); lv.blocks == nil || !slices.Equal(all.Whole(extent), all) || all.End() > lv.size {
		return errors.New("the change is not of whole extents of the volume")
	} else if lv.group.moving != nil {
		return errors.New("pvmove is at work")
	}
	taken := map[*medium]int64{}
	free := func(pv *medium) int64 { return pv.measured - pv.used - max(0, taken[pv]) }
	var segments []segment
	add := func(pvs []*medium, size int64) {
		if last := len(segments) - 1; last >= 0 && slices.Equal(segments[last].pvs, pvs) {
			segments[last].each += size
		} else if size > 0 {
			segments = append(segments, segment{pvs, size})
		}
	}
	var at int64
	for _, seg := range lv.segments {
		end, changed := at+seg.each, change.Unmap
		if seg.hole() {
			changed = change.Map
		}
		for _, r := range changed.Within(lvm.Range{Start: at, End: end}) {
			add(seg.pvs, r.Start-at)
			if at = r.End; !seg.hole() {
				add(nil, r.Size())
				taken[seg.pvs[0]] -= r.Size()
				continue
			}
			left := r.Size()
			for _, pv := range lv.group.pvs {
				if size := min(left, free(pv)); !pv.leaving && slices.Contains(devices, pv.path) {
					add([]*medium{pv}, size)
					taken[pv], left = taken[pv]+size, left-size
				}
			}
			if left > 0 {
				return errors.New("its volume group has too few free extents")
			}
		}
		add(seg.pvs, end-at)
		at = end
	}
	for pv, size := range taken {
		pv.used += size
	}
	lv.segments = segments
	lv.group.changes++
	return nil
}
