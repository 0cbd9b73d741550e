package layout

import (
	"context"

	"highwater/agent/balloon"
	"highwater/lvm"
)

// Block is the node's block layer. lvm.Node is one.
type Block interface {
	Disks
	Groups
	Filesystems
	Mounts
	Relocator
	Caches
}

// Disks finds block devices and tells what they hold.
type Disks interface {
	Disks() ([]lvm.Disk, error)
	Inspect(ctx context.Context, vg string, d lvm.Disk) (lvm.Content, error)
	ClearNoise(ctx context.Context, vg string, d lvm.Disk) error
	ClearLabel(ctx context.Context, vg string, d lvm.Disk) error
	CheckTools() error
	ReadPlain(lvm.Mount) (lvm.Group, error)
	GrowPartition(ctx context.Context, pv lvm.PV, size int64) (int64, error)
}

// Groups reads and changes LVM.
type Groups interface {
	Read(ctx context.Context, vg string) (lvm.Group, error)
	Current(lvm.Group) bool
	Admit(ctx context.Context, vg string, disks []lvm.Disk) error
	CreateGroup(ctx context.Context, vg string, disks []lvm.Disk) error
	ExtendGroup(ctx context.Context, vg string, disks []lvm.Disk) error
	ResizePV(ctx context.Context, vg, device string) error
	RemoveGroup(ctx context.Context, vg string) error
	CreateLV(ctx context.Context, vg, lv string, stripes int) error
	ExtendLV(ctx context.Context, vg, lv string, size int64, on lvm.Placement) error
	RemoveLV(ctx context.Context, vg, lv string) error
	Activate(ctx context.Context, vg, lv string) error
	Refresh(ctx context.Context, vg, lv string) error
	Backup(ctx context.Context, vg string) error
}

// Filesystems reads, makes and grows them.
type Filesystems interface {
	Usage(path string) (lvm.Usage, error)
	Span(lvm.Mount) (int64, error)
	Limit(lvm.Mount) (lvm.Limit, error)
	GrowFilesystem(ctx context.Context, m lvm.Mount, watch func(waiting bool)) error
	Checkpoint(lvm.Mount) error
	GrowthOnlyInLog(lvm.Mount) (bool, error)
	CrashRisk(lvm.Mount) string
	CheckCreatable(context.Context, lvm.Mount) error
	Format(ctx context.Context, vg string, lv lvm.LV, filesystem string, maxSize int64) error
	Probe(ctx context.Context, vg, lv string) (string, error)
}

// Mounts looks after mount points and fstab.
type Mounts interface {
	Locate(path string) (lvm.Mount, error)
	HostsKubelet(lvm.Mount) bool
	Reserve(lvm.Mount) error
	Mount(context.Context, lvm.Mount) error
	Unmount(context.Context, lvm.Mount) error
	Options(lvm.Mount) (string, error)
	Busy(lvm.Mount) error
	CheckBoot(lvm.Mount, lvm.LV) error
	Relabel(context.Context, lvm.Mount) error
	CheckOwner(ctx context.Context, owner string) error
	SetOwner(ctx context.Context, m lvm.Mount, owner, mode string) error
}

// Relocator takes space away from a mount, and can be stopped.
type Relocator interface {
	CheckBtrfsShrinks() error
	SetLeaving(ctx context.Context, vg string, devices []string, leaving bool) error
	Relocating(vg string) bool
	MetadataFreeAt(m lvm.Mount, size int64) (int64, error)
	ShrinkFilesystem(ctx context.Context, m lvm.Mount, size int64) error
	CancelShrink(context.Context, lvm.Mount) error
	ReduceLV(ctx context.Context, m lvm.Mount, size int64) error
	Move(ctx context.Context, vg, from string, to []string, atOnce bool) error
	AbortMove(ctx context.Context, vg, from string) error
	ReduceGroup(ctx context.Context, vg string, devices []string) error
}

// Caches looks after instance store in a volume group.
type Caches interface {
	CheckCache(context.Context) error
	MarkInstanceStore(ctx context.Context, vg string, devices []string) error
	RemoveMissing(ctx context.Context, vg string) error
	AddCache(ctx context.Context, g lvm.Group, lv string) error
	DropCache(ctx context.Context, vg string, lv lvm.LV) error
	AllowActivation(ctx context.Context, vg, lv string) error
}

// Balloons makes, reads and changes the XFS and ext4 filesystems that can shrink. lvm.Balloons is one.
type Balloons interface {
	balloon.Node
	Format(ctx context.Context, m lvm.Mount, lv lvm.LV, maxSize int64) error
	Usage(path string) (lvm.Usage, error)
}
