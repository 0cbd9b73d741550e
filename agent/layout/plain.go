package layout

import (
	"context"

	"highwater/internal/api"
	"highwater/lvm"
)

// plain is a filesystem straight on a disk or a partition.
type plain struct{ r *Reader }

func (plain) Restore(context.Context, bool) error { return nil }

func (plain) Release(context.Context) error { return nil }

func (p plain) Observe(ctx context.Context, repair bool) (v View, err error) {
	r := p.r
	if v.Mount, err = r.locateAndBind(false); err != nil {
		return v, err
	} else if v.Group, err = r.Group(ctx, "", true); err != nil {
		return v, err
	} else if v.Group, err = finishTables(ctx, r, v.Group, repair); err != nil {
		return v, err
	} else if v.LV, v.Limit, err = r.check(v.Mount, v.Group, r.scope.Settings().MaxSize); err != nil {
		return v, err
	}
	v.Group = v.Group.Claiming(v.Group.PVs)
	return r.measure(v)
}

// Extend takes all the room that the disk has, whatever the target: nothing else could use it.
func (p plain) Extend(ctx context.Context, _ int64, _ []lvm.Disk) (v View, changed bool, err error) {
	ctx = context.WithoutCancel(ctx)
	if v, err = p.Observe(ctx, true); err != nil { // it may have changed while EC2 worked
		return v, false, err
	}
	if pv := v.Group.PVs[0]; pv.Partition != nil && v.Reach(v.Paid()) > v.LV.Size {
		if v.LV.Size, err = growPartition(ctx, p.r, pv, min(pv.Partition.Room, v.Limit.Size)); err != nil {
			return v, false, err
		}
		changed = true
	}
	v, grown, err := fillDevice(ctx, p.r, v)
	return v, changed || grown, err
}

func growPartition(ctx context.Context, r *Reader, pv lvm.PV, size int64) (int64, error) {
	r.scope.Progress.Begin("partition", "Moving the end of %s, to give it %s", pv.Device, api.Size(size))
	return r.node.Block.GrowPartition(ctx, pv, size)
}

// finishTables completes any change of a partition table that a crash cut short, if repair is set.
func finishTables(ctx context.Context, r *Reader, g lvm.Group, repair bool) (lvm.Group, error) {
	unfinished := g.UnfinishedTables()
	if !repair || len(unfinished) == 0 {
		return g, nil
	}
	for _, pv := range unfinished {
		if _, err := r.node.Block.GrowPartition(context.WithoutCancel(ctx), pv, 0); err != nil {
			return g, err
		}
		r.scope.Publish(api.Event{Kind: api.EventRecover, Message: "finished a change to the partition table of " + pv.Disk.Path})
	}
	return r.Group(ctx, g.Name, true)
}
