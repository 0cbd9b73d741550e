package layout

import (
	"context"
	"fmt"
	"sync"

	"highwater/agent/balloon"
	"highwater/agent/health"
	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/lvm"
)

// logicalVolume is a filesystem on a linear or striped logical volume.
type logicalVolume struct {
	r        *Reader
	shrinker *Shrinker
}

func (logicalVolume) Restore(context.Context, bool) error { return nil }

func (logicalVolume) Release(context.Context) error { return nil }

func (l logicalVolume) Observe(ctx context.Context, repair bool) (v View, err error) {
	r, shrinking := l.r, l.r.scope.Shrinking()
	if v.Mount, err = r.locateAndBind(true); err != nil {
		return v, err
	} else if err := r.node.Block.CheckTools(); err != nil {
		return v, err
	}
	if v.Group, err = r.Group(ctx, v.Mount.VG, v.Mount.Suspended || shrinking); err != nil {
		return v, err
	} else if err := l.recordCache(v); err != nil {
		return v, err
	} else if v.Group, err = finishTables(ctx, r, v.Group, repair); err != nil {
		return v, err
	}
	if repair && !shrinking { // a shrink whose record was lost, or came with an image
		if v.Group, err = l.shrinker.Abort(ctx, v.Mount, v.Group); err != nil {
			return v, err
		}
	}
	if v.LV, err = v.Group.Growable(v.Mount.LV); err != nil {
		return v, err
	} else if v.Mount, err = l.resume(ctx, v, repair); err != nil { // before anything asks the filesystem
		return v, err
	} else if v.LV, v.Limit, err = r.check(v.Mount, v.Group, r.scope.Settings().MaxSize); err != nil {
		return v, err
	}
	return r.measure(l.withUsableSpace(v))
}

// withUsableSpace leaves in the group what the logical volume may take, and counts what its disks have gained.
func (l logicalVolume) withUsableSpace(v View) View {
	r, usable := l.r, v.Group.WithoutInstanceStore(v.LV)
	for _, pv := range usable.PVs {
		if pv.Unclaimed > 0 && pv.Fixed() == nil && r.hooks.MayTakeNewSpace(pv.Disk, usable) {
			v.enlarged = append(v.enlarged, pv)
		}
	}
	v.LV.Stripes, v.confined, v.Group = r.Stripes(usable), len(usable.PVs) < len(v.Group.PVs), usable.Claiming(v.enlarged)
	return v
}

// recordCache puts a cache of ours back on a record that was lost. Without that, no boot would mount it.
func (l logicalVolume) recordCache(v View) error {
	local := v.Group.Where(func(pv lvm.PV) bool { return pv.InstanceStore })
	if lv, _ := v.Group.LV(v.Mount.LV); lv.Cache == "" || len(local) == 0 || l.r.scope.Record.Get().InstanceStore != "" {
		return nil
	}
	return l.r.scope.Record.Update(func(m *state.Mount) { m.InstanceStore, m.LocalDisks = api.StoreCache, len(local) })
}

// resume looks again after reading LVM, which has waited for any command still at work. A logical volume that is
// suspended now, or has another size or other holes in the kernel than in LVM, was left so by a command that died.
func (l logicalVolume) resume(ctx context.Context, v View, repair bool) (lvm.Mount, error) {
	found, err := l.r.Locate()
	stale := found.Suspended || found.Size < v.LV.DeviceSize()
	if err == nil && !stale && found.Balloon {
		var s balloon.State
		s, err = l.r.balloon(v).Read()
		stale = s.Stale
	}
	if err != nil || !stale {
		return found, err
	}
	if !repair {
		cure := fmt.Sprintf("run lvchange --refresh %s/%s", found.VG, found.LV)
		return found, health.Fault("suspended", found.Device()+" is suspended or out of date, and its I/O may hang", cure)
	}
	if err := l.r.node.Block.Refresh(ctx, found.VG, found.LV); err != nil {
		return found, err
	}
	l.r.scope.Publish(api.Event{Kind: api.EventRecover, Message: "resumed " + found.Device() + ", which was left suspended or out of date"})
	return l.r.Locate()
}

func (l logicalVolume) Extend(ctx context.Context, target int64, disks []lvm.Disk) (View, bool, error) {
	return l.extend(ctx, l.Observe, target, disks)
}

func (l logicalVolume) extend(
	ctx context.Context, observe func(context.Context, bool) (View, error), target int64, disks []lvm.Disk,
) (v View, changed bool, err error) {
	ctx = context.WithoutCancel(ctx)
	block, progress := l.r.node.Block, &l.r.scope.Progress
	unlock := sync.OnceFunc(l.r.node.lockGroup(l.r.scope.Record.Get().VG))
	defer unlock()
	if v, err = observe(ctx, true); err != nil { // it may have changed while EC2 worked
		return v, false, err
	}
	l.r.NoteExposure(v)
	vg := v.Group.Name
	for _, pv := range v.enlarged {
		if pv.Partition != nil {
			if _, err := growPartition(ctx, l.r, pv, pv.Partition.Room); err != nil {
				return v, false, err
			}
		}
		progress.Begin("pvresize", "Taking up the new space on %s", pv.Device)
		if err := block.ResizePV(ctx, vg, pv.Device); err != nil {
			return v, false, err
		}
	}
	if len(disks) > 0 {
		if err := addDisks(ctx, l.r, vg, disks); err != nil {
			return v, false, err
		}
		changed, v.Group = true, v.Group.With(disks)
	}
	size, holes := v.Reach(target), v.LV.Holes.Size()
	if v.LV, err = fillHoles(ctx, l.r, v, size); err != nil {
		return v, changed, err
	} else if v.mapOnly {
		v.Span = v.LV.Size
		return v, true, nil
	} else if size > v.LV.Size {
		progress.Begin("lvextend", "Extending %s/%s to %s", vg, v.LV.Name, api.Size(size))
		if err := block.ExtendLV(ctx, vg, v.LV.Name, size, l.placement(v)); err != nil {
			return v, changed, err
		}
		v.LV.Size = size
	}
	unlock() // the group's other mounts need not wait for this one's filesystem
	filled, grown, err := fillDevice(ctx, l.r, v)
	if err != nil && l.r.scope.Record.Job().Maps { // the filesystem's fault must not stop the mapping that may cure it
		l.r.scope.Node.Log.Warn().Err(err).Msgf("%s is mapped further, and does not take the space", v.Mount.Path)
		v.Span, v.Usage = v.Span+holes-v.LV.Holes.Size(), lvm.Usage{}
		return v, true, nil
	}
	return filled, changed || grown, err
}

func addDisks(ctx context.Context, r *Reader, vg string, disks []lvm.Disk) error {
	r.scope.Progress.Begin("vgextend", "Adding %s to the volume group %s", lvm.Names(disks), vg)
	return r.node.Block.ExtendGroup(context.WithoutCancel(ctx), vg, disks)
}

// placement is where the logical volume is extended. Only with instance store is that not left to LVM.
func (l logicalVolume) placement(v View) (p lvm.Placement) {
	if l.r.scope.Record.Get().InstanceStore == api.StoreScratch {
		p.Stripes = v.LV.Stripes
	}
	if v.confined {
		p.Devices = lvm.Devices(v.Group.Where(func(pv lvm.PV) bool { return pv.Free > 0 }))
	}
	return p
}
