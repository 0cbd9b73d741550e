package layout

import (
	"cmp"
	"context"
	"slices"
	"time"

	"highwater/agent/health"
	"highwater/internal/api"
	"highwater/lvm"
)

const (
	// localDisksSettle is how long after its start the agent allows for local disks that are only late.
	localDisksSettle = 20 * time.Second
	noInstanceStore  = "no-instance-store"
)

// LocalDisks is a mount's share of the instance store.
type LocalDisks struct{ r *Reader }

// Owns says whether a physical volume is instance store that the mount took, marked yet or not.
func (l *LocalDisks) Owns(pv lvm.PV) bool {
	return pv.InstanceStore || l.r.scope.Record.Get().InstanceStore != "" && pv.Disk.InstanceStore
}

// Claim finds the blank local disks that a new mount may have for this use. After a stop all are blank, so those of
// other mounts are counted from the record.
func (l *LocalDisks) Claim(ctx context.Context, vg, use string) ([]lvm.Disk, error) {
	err := l.checkHibernation(ctx)
	if err == nil && use == api.StoreCache {
		err = l.r.node.Block.CheckCache(ctx)
	}
	if err != nil {
		return nil, err
	}
	disks, err := l.r.node.Block.Disks()
	if err != nil {
		return nil, err
	}
	left := len(slices.DeleteFunc(disks, func(d lvm.Disk) bool { return !d.InstanceStore }))
	for path, m := range l.r.scope.Node.Record.Get().Mounts {
		if path == l.r.scope.Path || m.Forgotten || m.LocalDisks == 0 {
			continue
		}
		if left -= m.LocalDisks; left <= 0 {
			return nil, health.Fault(noInstanceStore, "the instance store is taken by "+path, "give it to one mount only")
		}
	}
	return l.blank(ctx, vg, left)
}

// checkHibernation refuses an instance that can resume with its memory as it was, and its instance store wiped.
// A filesystem or a cache would go on reading from those disks.
func (l *LocalDisks) checkHibernation(ctx context.Context) error {
	hibernates, err := l.r.node.Hibernates(ctx)
	if hibernates {
		const cause = "this instance can hibernate, which wipes instance store while it is in use"
		return health.Fault(noInstanceStore, cause, "launch it without hibernation, or do without instance store")
	}
	return err
}

// Blank lists as many blank local disks as the mount began with.
func (l *LocalDisks) Blank(ctx context.Context) ([]lvm.Disk, error) {
	m := l.r.scope.Record.Get()
	return l.blank(ctx, m.VG, m.LocalDisks)
}

// blank lists the local disks that hold nothing, largest first: at most so many, unless that is zero.
func (l *LocalDisks) blank(ctx context.Context, vg string, most int) (blank []lvm.Disk, err error) {
	disks, err := l.r.node.Block.Disks()
	if err != nil {
		return nil, err
	}
	none := health.Fault(noInstanceStore, "this instance has no NVMe instance store", "use an instance type that has, such as r5d")
	slices.SortStableFunc(disks, func(a, b lvm.Disk) int { return cmp.Compare(b.Size, a.Size) })
	for _, d := range disks {
		if !d.InstanceStore || most > 0 && len(blank) == most {
			continue
		}
		switch content, err := l.r.node.Block.Inspect(ctx, vg, d); {
		case err != nil:
			return nil, err
		case content.Holds == "" && !content.Orphan:
			blank = append(blank, d)
		default:
			none.Cause = "no disk of the instance store is blank"
			none.Cure = "if nothing on " + d.Path + " is needed, unmount it and clear it with wipefs"
		}
	}
	if len(blank) == 0 {
		return nil, none
	}
	return blank, nil
}

// checkNotLate fails until settled has passed since the start, if disks are lacking: they may only be late.
func (l *LocalDisks) checkNotLate(lacking bool, settled time.Duration) error {
	if lacking && time.Since(l.r.scope.Started) < settled {
		return health.Transient(noInstanceStore, "the instance store has not shown up yet", health.PassesByItself)
	}
	return nil
}

func (l *LocalDisks) mark(ctx context.Context, g lvm.Group) error {
	if unmarked := g.Where(func(pv lvm.PV) bool { return l.Owns(pv) && !pv.InstanceStore }); len(unmarked) > 0 {
		return l.r.node.Block.MarkInstanceStore(ctx, g.Name, lvm.Devices(unmarked))
	}
	return nil
}

// dropLost removes a cache that is not in use, and then the missing disks. LVM refuses if data lies on them.
func (l *LocalDisks) dropLost(ctx context.Context, g lvm.Group) error {
	if _, ok := g.LV(lvm.CacheLV); ok {
		if err := l.r.node.Block.RemoveLV(ctx, g.Name, lvm.CacheLV); err != nil {
			return err
		}
	}
	if g.Complete() {
		return nil
	}
	return l.r.node.Block.RemoveMissing(ctx, g.Name)
}

// dropCache leaves a plain logical volume that can be activated, in a group that lacks no disk.
func (l *LocalDisks) dropCache(ctx context.Context, g lvm.Group, lv lvm.LV) (lvm.Group, error) {
	ctx = context.WithoutCancel(ctx)
	if lv.Cache != "" {
		l.r.scope.Progress.Begin("uncache", "Taking the cache off")
		if err := l.r.node.Block.DropCache(ctx, g.Name, lv); err != nil {
			return g, err
		}
	}
	if err := l.dropLost(ctx, g); err != nil {
		return g, err
	} else if err := l.r.node.Block.AllowActivation(ctx, g.Name, lv.Name); err != nil {
		return g, err
	}
	return l.r.Group(ctx, g.Name, true)
}

// Status is nil for a mount without instance store.
func (l *LocalDisks) Status(g lvm.Group) *api.InstanceStore {
	s := &api.InstanceStore{Use: l.r.scope.Record.Get().InstanceStore}
	if s.Use == "" {
		return nil
	}
	for _, pv := range g.Where(func(pv lvm.PV) bool { return pv.InstanceStore && !pv.Missing }) {
		s.Disks, s.Bytes = s.Disks+1, s.Bytes+api.Size(pv.Disk.Size)
	}
	return s
}
