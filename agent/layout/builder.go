package layout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"highwater/agent/health"
	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/lvm"
)

// Builder makes, mounts and removes a mount's volume group, logical volume and filesystem. Each step can be repeated.
type Builder struct {
	r     *Reader
	local *LocalDisks
}

// Prepare refuses a new mount that the node could not make, and reserves its mount point.
func (b *Builder) Prepare(ctx context.Context, m lvm.Mount, owner string) error {
	if err := cmp.Or(b.r.node.Block.CheckCreatable(ctx, m), b.r.node.Block.CheckOwner(ctx, owner)); err != nil {
		return err
	}
	return b.Reserve(m)
}

// Reserve makes the mount point, and refuses one that is in use.
func (b *Builder) Reserve(m lvm.Mount) error { return b.r.node.Block.Reserve(m) }

// FindDisk finds a disk by the kernel's name for it.
func (b *Builder) FindDisk(path string) (lvm.Disk, bool, error) {
	return lvm.FindDisk(b.r.node.Block, func(d lvm.Disk) bool { return d.Path == path })
}

// CheckBlank refuses a disk that holds anything, even a bare LVM label.
func (b *Builder) CheckBlank(ctx context.Context, vg string, d lvm.Disk) error {
	content, err := b.r.node.Block.Inspect(ctx, vg, d)
	if err == nil && (content.Holds != "" || content.Orphan) {
		const format = "%s holds %s, and only a blank disk is used: if nothing on it is needed, clear it with wipefs"
		return fmt.Errorf(format, d.Path, cmp.Or(content.Holds, "an LVM label"))
	}
	return err
}

// StillBlank finds disks again that were blank when the job began. A bare label is from an attempt that was cut short.
func (b *Builder) StillBlank(ctx context.Context, named []lvm.Disk) (disks []lvm.Disk, err error) {
	block, vg := b.r.node.Block, b.r.scope.Record.Get().VG
	for _, want := range named {
		d, found, err := lvm.FindDisk(block, want.Is)
		if err != nil {
			return nil, err
		} else if !found {
			return nil, refuse("the disk that was "+want.Path+" is gone", "attach it again, or use agentctl forget")
		}
		content, err := block.Inspect(ctx, vg, d)
		if content.Holds != "" {
			err = refuse(d.Path+" now holds "+content.Holds, "it is left alone; use agentctl forget")
		} else if content.Noise {
			err = block.ClearNoise(ctx, vg, d)
		}
		if err != nil {
			return nil, err
		}
		disks = append(disks, d)
	}
	return disks, nil
}

// CheckNotHidden tells a group that is gone from one that LVM's devices file hides, as it does the copies of volumes.
func (b *Builder) CheckNotHidden(ctx context.Context, vg string, suspect func(lvm.Disk) bool) error {
	disks, err := b.r.node.Block.Disks()
	for _, d := range slices.DeleteFunc(disks, func(d lvm.Disk) bool { return !suspect(d) }) {
		if content, err := b.r.node.Block.Inspect(ctx, vg, d); err != nil {
			return err
		} else if content.Group == vg {
			reason := fmt.Sprintf("%s holds the volume group %s, which LVM is not set to see", d.Path, vg)
			return refuse(reason, "run vgimportdevices "+vg+", and then agentctl init")
		}
	}
	return err
}

// CreateGroup makes the volume group that the record names.
func (b *Builder) CreateGroup(ctx context.Context, disks []lvm.Disk) error {
	vg := b.r.scope.Record.Get().VG
	b.r.scope.Progress.Begin("vgcreate", "Creating the volume group %s on %s", vg, lvm.Names(disks))
	return b.r.node.Block.CreateGroup(ctx, vg, disks)
}

// CreateFilesystem takes each step that is missing between a volume group and a mounted filesystem.
func (b *Builder) CreateFilesystem(ctx context.Context, g lvm.Group) (err error) {
	block, progress, m := b.r.node.Block, &b.r.scope.Progress, b.r.Intended()
	if err := b.local.mark(ctx, g); err != nil {
		return err
	}
	lv, made := g.LV(m.LV)
	if made {
		err = block.Activate(ctx, m.VG, m.LV)
	} else {
		progress.Begin("lvcreate", "Creating the logical volume %s/%s", m.VG, m.LV)
		lv, err = lvm.LV{Name: m.LV, Unformatted: true}, block.CreateLV(ctx, m.VG, m.LV, len(g.PVs))
	}
	if err == nil && lv.Unformatted {
		progress.Begin("mkfs", "Making the %s filesystem", m.Filesystem)
		if maxSize := b.r.scope.Settings().MaxSize; m.Balloon {
			err = b.r.node.Balloons.Format(ctx, m, lv, maxSize)
		} else {
			err = block.Format(ctx, m.VG, lv, m.Filesystem, maxSize)
		}
	}
	if err != nil {
		return err
	}
	progress.Begin("mount", "Mounting it at %s, now and at every boot", m.Path)
	if err := block.Mount(ctx, m); err != nil {
		return err
	} else if err := block.Relabel(ctx, m); err != nil {
		return err
	}
	return b.SetOwner(ctx)
}

// SetOwner gives the top directory the owner and the mode of the settings.
func (b *Builder) SetOwner(ctx context.Context) error {
	making := b.r.scope.Settings().Making
	return b.r.node.Block.SetOwner(ctx, b.r.Intended(), making.Owner, making.Mode)
}

// Mount activates and mounts a logical volume. If m names no filesystem, it finds out which.
func (b *Builder) Mount(ctx context.Context, m lvm.Mount) error {
	err := b.r.node.Block.Activate(ctx, m.VG, m.LV)
	if err == nil && m.Filesystem == "" {
		m.Filesystem, err = b.r.node.Block.Probe(ctx, m.VG, m.LV)
	}
	if err != nil {
		return err
	}
	return b.r.node.Block.Mount(ctx, m)
}

// Unmount keeps the operator's mount options for the next line in fstab.
func (b *Builder) Unmount(ctx context.Context, m lvm.Mount) error {
	options, err := b.r.node.Block.Options(m)
	if err == nil {
		err = b.r.scope.Record.Update(func(r *state.Mount) { r.Options = options })
	}
	if err != nil {
		return err
	}
	return b.r.node.Block.Unmount(ctx, m)
}

// CheckUnused refuses a mount that something uses.
func (b *Builder) CheckUnused() error { return b.r.node.Block.Busy(b.r.Intended()) }

// CheckRemovable refuses a group that holds anything but our logical volume, on the listed volumes and on our instance store.
func (b *Builder) CheckRemovable(g lvm.Group, volumes []state.Purchase) error {
	for _, lv := range g.LVs {
		if lv.Name != b.r.scope.Record.Get().LV && lv.Name != lvm.CacheLV {
			return refuse(fmt.Sprintf("the volume group %s also holds the logical volume %s", g.Name, lv.Name), "remove that first")
		}
	}
	for _, pv := range g.Where(func(pv lvm.PV) bool { return !b.local.Owns(pv) }) {
		if pv.Missing {
			return refuse("the volume group "+g.Name+" is missing a physical volume", "attach it again, or use agentctl forget")
		}
		if !slices.ContainsFunc(volumes, func(p state.Purchase) bool { return p.Is(pv.Disk) }) {
			reason := fmt.Sprintf("the volume group %s includes %s, a foreign volume that Highwater did not make here", g.Name, pv.Device)
			return refuse(reason, "take it out with pvmove and vgreduce, or use agentctl forget")
		}
	}
	return nil
}

// RemoveFilesystem deletes the data. If it cannot, the mount stays as it was.
func (b *Builder) RemoveFilesystem(ctx context.Context) error {
	m := b.r.Intended()
	_, notMounted := b.r.Locate()
	b.r.scope.Progress.Begin("unmount", "Unmounting %s", m.Path)
	err := b.Unmount(ctx, m)
	if err == nil {
		b.r.scope.Progress.Begin("lvremove", "Removing the logical volume")
		err = b.r.node.Block.RemoveLV(ctx, m.VG, m.LV)
	}
	if _, gone := b.r.Locate(); err != nil && notMounted == nil && gone != nil {
		err = errors.Join(err, b.r.node.Block.Mount(ctx, b.r.Intended()))
	}
	return err
}

// RemoveGroup is for a group whose data is gone. It may still have a cache, and lack its instance store.
func (b *Builder) RemoveGroup(ctx context.Context, g lvm.Group) error {
	b.r.scope.Progress.Begin("vgremove", "Removing the volume group %s", g.Name)
	if err := b.local.dropLost(ctx, g); err != nil {
		return err
	}
	return b.r.node.Block.RemoveGroup(ctx, g.Name)
}

// ClearLabels leaves blank those of the disks that are here, and in no group.
func (b *Builder) ClearLabels(ctx context.Context, disks []lvm.Disk) error {
	for _, want := range disks {
		d, found, err := lvm.FindDisk(b.r.node.Block, want.Is)
		if found {
			err = b.r.node.Block.ClearLabel(ctx, b.r.scope.Record.Get().VG, d)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// HasGroup says whether LVM knows a group. It is for a group that is not the mount's, or not yet.
func (b *Builder) HasGroup(ctx context.Context, vg string) (bool, error) {
	if err := b.r.node.Block.CheckTools(); err != nil {
		return false, err
	}
	_, err := b.r.node.Block.Read(ctx, vg)
	if errors.Is(err, lvm.ErrNoGroup) {
		return false, nil
	}
	return err == nil, err
}

// Import reads a group whose disks come from another node. It takes off a cache that stayed behind there.
func (b *Builder) Import(ctx context.Context, vg, name string, disks []lvm.Disk) (lvm.Group, error) {
	if err := b.r.node.Block.Admit(ctx, vg, disks); err != nil {
		return lvm.Group{}, err
	}
	g, err := b.r.Group(ctx, vg, true)
	if lv, ok := g.LV(name); err == nil && ok && lostOnlyCache(g, lv) && (g.Complete() || slices.ContainsFunc(g.PVs, b.local.Owns)) {
		return b.local.dropCache(ctx, g, lv)
	}
	return g, err
}

// BackUp writes the backup of LVM's metadata, which changes leave out to be quick and to work on a full disk.
func (b *Builder) BackUp(ctx context.Context) {
	if b.r.scope.Record.Get().Plain() {
		return
	}
	err := b.r.node.Block.Backup(ctx, b.r.scope.Record.Get().VG)
	if err != nil {
		cure := health.CureForWrite(err, "/etc/lvm") + ", and run vgcfgbackup"
		err = health.Fault("backup-failed", "LVM's metadata backup is out of date: "+err.Error(), cure)
	}
	b.r.scope.Report("backup", api.Info, err)
}

// RemoveWiped removes what is left of a wiped scratch mount, which lies on the given volumes.
func (b *Builder) RemoveWiped(ctx context.Context, old lvm.Mount, volumes []state.Purchase) error {
	g, err := b.r.node.Block.Read(ctx, old.VG)
	if err == nil {
		err = b.CheckRemovable(g, volumes)
	}
	if lv, hasLV := g.LV(old.LV); err == nil && hasLV && (!wiped(g) || g.Whole(lv)) {
		err = refuse("the data of "+old.VG+" is back", "use agentctl forget, mount it, and adopt it")
	} else if err == nil && hasLV {
		b.r.scope.Progress.Begin("lvremove", "Removing what is left of %s", old.VG)
		err = b.r.node.Block.RemoveLV(ctx, old.VG, old.LV)
	}
	if err == nil {
		err = b.RemoveGroup(ctx, g)
	}
	if err != nil && !errors.Is(err, lvm.ErrNoGroup) {
		return err
	}
	if err := b.Unmount(ctx, old); err != nil {
		return err
	}
	return b.Reserve(b.r.Intended())
}
