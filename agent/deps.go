package agent

import (
	"context"

	"github.com/rs/zerolog"

	"highwater/agent/settings"
	"highwater/agent/state"
	"highwater/ebs"
	"highwater/lvm"
)

// Options is the world that an Agent acts on.
type Options struct {
	Version  string
	Settings *settings.Settings
	Cloud    *ebs.Client
	Disks    Disks
	Groups   Groups
	Mounts   Mounts
	Shrinker Shrinker
	Store    Store
	// Rival fails if another tool grows the mount at a path.
	Rival func(path string) error
	// Record and History hold the agent's state and its events.
	Record, History state.Storage
	Metrics         *Metrics
	Log             zerolog.Logger
	// Alive is called every few seconds by the watch loop, with a line that sums up the node.
	Alive func(summary string)
}

// Disks finds block devices and tells what they hold. It is a part of lvm.Node.
type Disks interface {
	Disks() ([]lvm.Disk, error)
	Inspect(ctx context.Context, vg string, d lvm.Disk) (lvm.Content, error)
	ClearNoise(ctx context.Context, vg string, d lvm.Disk) error
	ClearLabel(ctx context.Context, vg string, d lvm.Disk) error
	CheckTools() error
}

// Groups reads and changes LVM. It is a part of lvm.Node.
type Groups interface {
	Read(ctx context.Context, vg string) (lvm.Group, error)
	Current(lvm.Group) bool
	Admit(ctx context.Context, vg string, disks []lvm.Disk) error
	Dismiss(ctx context.Context, vg string, d lvm.Disk) error
	CreateGroup(ctx context.Context, vg string, disks []lvm.Disk) error
	ExtendGroup(ctx context.Context, vg string, disks []lvm.Disk) error
	ResizePV(ctx context.Context, vg string, d lvm.Disk) error
	RemoveGroup(ctx context.Context, vg string) error
	CreateLV(ctx context.Context, vg, lv string, stripes int) error
	ExtendLV(ctx context.Context, vg, lv string, size int64, on lvm.Placement) error
	RemoveLV(ctx context.Context, vg, lv string) error
	Activate(ctx context.Context, vg, lv string) error
	Refresh(ctx context.Context, vg, lv string) error
	Backup(ctx context.Context, vg string) error
}

// Mounts reads, makes and grows filesystems. It is a part of lvm.Node.
type Mounts interface {
	Locate(path string) (lvm.Mount, error)
	Usage(path string) (lvm.Usage, error)
	Span(lvm.Mount) (int64, error)
	Limit(lvm.Mount) (lvm.Limit, error)
	CheckCreatable(context.Context, lvm.Mount) error
	CheckBoot(lvm.Mount, lvm.LV) error
	Relabel(context.Context, lvm.Mount) error
	GrowFilesystem(context.Context, lvm.Mount) error
	Checkpoint(lvm.Mount) error
	Format(ctx context.Context, vg string, lv lvm.LV, filesystem string, maxSize int64) error
	Probe(ctx context.Context, vg, lv string) (string, error)
	Reserve(lvm.Mount) error
	CheckOwner(ctx context.Context, owner string) error
	SetOwner(ctx context.Context, m lvm.Mount, owner, mode string) error
	Mount(context.Context, lvm.Mount) error
	Options(lvm.Mount) (string, error)
	Busy(lvm.Mount) error
	Unmount(context.Context, lvm.Mount) error
}

// Shrinker takes space away from a mount, and can be stopped. It is a part of lvm.Node.
type Shrinker interface {
	CheckShrinkable(filesystem string) error
	SetLeaving(ctx context.Context, vg string, devices []string, leaving bool) error
	Relocating(vg string) bool
	ShrinkFilesystem(ctx context.Context, m lvm.Mount, size int64) error
	CancelShrink(context.Context, lvm.Mount) error
	ReduceLV(ctx context.Context, m lvm.Mount, size int64) error
	Move(ctx context.Context, vg, from string, to []string) error
	AbortMove(ctx context.Context, vg, from string) error
	ReduceGroup(ctx context.Context, vg string, devices []string) error
}

// Store looks after instance store in a volume group. It is a part of lvm.Node.
type Store interface {
	CheckCache(context.Context) error
	MarkStore(ctx context.Context, vg string, devices []string) error
	RemoveMissing(ctx context.Context, vg string) error
	AddCache(ctx context.Context, g lvm.Group, lv string) error
	DropCache(ctx context.Context, vg string, lv lvm.LV) error
	AllowActivation(ctx context.Context, vg, lv string) error
}
