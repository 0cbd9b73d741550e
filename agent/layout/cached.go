package layout

import (
	"context"
	"slices"

	"highwater/agent/health"
	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/lvm"
)

// Uncached is the condition of a cached mount that works, but has no cache.
const Uncached = "uncached"

// cached is a logical volume with all of its data on EBS, and instance store as a write-through cache.
type cached struct {
	logicalVolume
	builder *Builder
	local   *LocalDisks
}

// lostOnlyCache says whether the disks that are missing held none of the logical volume's data. One that is empty may
// be a cache's that was not marked yet.
func lostOnlyCache(g lvm.Group, lv lvm.LV) bool {
	return g.Whole(lv) && lv.Unsupported == "" &&
		!slices.ContainsFunc(g.PVs, func(pv lvm.PV) bool { return pv.Missing && !pv.InstanceStore && (pv.Used > 0 || lv.Cache != "") })
}

func (c cached) Restore(ctx context.Context, idle bool) error {
	if err := c.remount(ctx); err != nil || !idle {
		return err
	}
	err := c.addCache(ctx)
	if err != nil {
		p := health.Diagnose(err)
		err = health.Fault(Uncached, "the mount works, but has no cache: "+p.Cause, p.Cure)
	}
	return err
}

// remount gets a mount going again after a boot, which no cache is trusted to outlast, or when the cache's disk has gone.
func (c cached) remount(ctx context.Context) error {
	record := c.r.scope.Record
	m := record.Get()
	g, err := c.r.Group(ctx, m.VG, false)
	if err != nil {
		return err
	}
	lv, _ := g.LV(m.LV)
	lost := !g.Complete()
	if (lost || lv.Inactive || m.Remount) && lostOnlyCache(g, lv) {
		if lost && lv.Inactive {
			blank, _ := c.local.Blank(ctx) // without any, it goes on uncached
			if err := c.local.checkNotLate(len(blank) < m.LocalDisks, localDisksSettle); err != nil {
				return err
			}
		}
		failed := lost && c.r.Mounted()
		if err := record.Update(func(m *state.Mount) { m.Remount, m.CacheFailed = true, m.CacheFailed || failed }); err != nil {
			return err
		}
		if g, err = c.local.dropCache(ctx, g, lv); err != nil {
			return err
		}
	}
	if _, err := g.Growable(m.LV); err != nil || !record.Get().Remount {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if record.Get().CacheFailed { // XFS for one shuts down at the first error in its log
		if err := c.builder.Unmount(ctx, c.r.Intended()); err != nil {
			return health.Rename(err, "cache-failed", "the cache's disk failed, and I/O may fail until the filesystem is mounted again, but ")
		} else if err := record.Update(func(m *state.Mount) { m.CacheFailed = false }); err != nil {
			return err
		}
	}
	// systemd may be waiting for the device too, and mount it first.
	if err := c.builder.Mount(ctx, c.r.Intended()); err != nil && !c.r.Mounted() {
		return err
	}
	if lost || m.Remount {
		const message = "the cache's instance store was wiped or is gone; the mount is back with all its data"
		c.r.scope.Publish(api.Event{Kind: api.EventRecover, Message: message})
	}
	c.r.hooks.Changed()
	return record.Update(func(m *state.Mount) { m.Remount = false })
}

// addCache takes each step that is missing between blank local disks and a cache.
func (c cached) addCache(ctx context.Context) error {
	m := c.r.scope.Record.Get()
	g, err := c.r.Group(ctx, m.VG, false)
	if lv, _ := g.LV(m.LV); err != nil || lv.Cache != "" || !c.r.Mounted() {
		return err
	}
	if err := c.local.checkHibernation(ctx); err != nil { // the mount may have come with an image
		return err
	}
	ctx = context.WithoutCancel(ctx)
	defer c.r.node.lockGroup(m.VG)()
	if !slices.ContainsFunc(g.PVs, c.local.Owns) {
		disks, err := c.local.Blank(ctx)
		if err == nil {
			disks, err = c.builder.StillBlank(ctx, disks)
		}
		if err != nil {
			return err
		}
		c.r.scope.Progress.Begin("cache", "Putting %s before it, as a cache", lvm.Names(disks))
		if err := c.r.node.Block.ExtendGroup(ctx, m.VG, disks); err != nil {
			return err
		} else if g, err = c.r.Group(ctx, m.VG, true); err != nil {
			return err
		}
	}
	if err := c.local.mark(ctx, g); err != nil {
		return err
	} else if g, err = c.r.Group(ctx, m.VG, true); err != nil {
		return err
	} else if err := c.r.node.Block.AddCache(ctx, g, m.LV); err != nil {
		return err
	}
	c.builder.BackUp(ctx)
	_, err = c.r.Group(ctx, m.VG, true)
	return err
}

func (c cached) Release(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	m := c.r.scope.Record.Get()
	defer c.r.scope.Progress.End()
	g, err := c.r.Group(ctx, m.VG, true)
	if err != nil {
		return err
	}
	lv, _ := g.LV(m.LV)
	if !lostOnlyCache(g, lv) {
		_, err := g.Growable(m.LV)
		return err
	}
	if g, err = c.local.dropCache(ctx, g, lv); err != nil {
		return err
	}
	local := g.Where(c.local.Owns)
	if len(local) == 0 {
		return nil
	}
	defer c.builder.BackUp(ctx)
	if err := c.r.node.Block.ReduceGroup(ctx, m.VG, lvm.Devices(local)); err != nil {
		return err
	}
	return c.builder.ClearLabels(ctx, lvm.DisksOf(local))
}
