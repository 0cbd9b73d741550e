// Package layout is how a mount's filesystem lies on its disks. It reads and changes the node, and never calls EC2.
package layout

import (
	"context"
	"sync"

	"highwater/agent/scope"
	"highwater/internal/api"
	"highwater/internal/wait"
	"highwater/lvm"
)

// Layout is one way for a filesystem to lie on disks.
type Layout interface {
	// Observe reads the mount, and fails if it cannot grow. With repair it first undoes what an interrupted command has left.
	Observe(ctx context.Context, repair bool) (View, error)
	// Extend takes in new disks, and grows the filesystem towards target. changed says whether it has changed the node,
	// even if it then failed. Once it has started, a stopping agent lets it end.
	Extend(ctx context.Context, target int64, disks []lvm.Disk) (v View, changed bool, err error)
	// Restore brings back a mount that a boot cannot. It does what is not urgent only if idle.
	Restore(ctx context.Context, idle bool) error
	// Release leaves a mount that a boot mounts without the agent.
	Release(ctx context.Context) error
}

// Node is what the layouts of all mounts share.
type Node struct {
	Block    Block
	Balloons Balloons
	// OtherAutoscaler fails if another tool grows the mount at a path.
	OtherAutoscaler func(path string) error
	// Hibernates says whether the instance can.
	Hibernates func(context.Context) (bool, error)

	// groups has each volume group's lock, and waitingForThaw the scopes in which another program's freeze holds up a growth.
	groups, waitingForThaw sync.Map
}

// lockGroup keeps two mounts in one volume group from taking the space that the other has just added.
func (n *Node) lockGroup(vg string) (release func()) {
	lock, _ := n.groups.LoadOrStore(vg, wait.NewLock())
	return lock.(wait.Lock).Take()
}

// Hooks are what a layout asks of the rest of its mount, and tells it.
type Hooks struct {
	// MayTakeNewSpace says whether the space that a disk of the group has gained is the mount's.
	MayTakeNewSpace func(lvm.Disk, lvm.Group) bool
	// GroupRead is called after LVM was read.
	GroupRead func(g lvm.Group, first bool)
	// Changed is called when the mount is back, and StepEnded when a background step has ended.
	Changed, StepEnded func()
	// Resizing bars a hold of the mount's writers until done is called. thaw ends one that is in force.
	Resizing func() (thaw, done func())
	// Flush has the filesystem write its log out, by a hold that lasts until Resizing ends it. Its error says why there is none.
	Flush func() error
	// RunningOut says whether writers are about to fail, at this reading.
	RunningOut func(lvm.Usage) bool
}

// Mount is the parts of this package that work on one mount.
type Mount struct {
	*Reader
	Builder  *Builder
	Local    *LocalDisks
	Shrinker *Shrinker
}

// New starts nothing.
func New(m *scope.Mount, node *Node, hooks Hooks) *Mount {
	r := &Reader{scope: m, node: node, hooks: hooks}
	local := &LocalDisks{r}
	return &Mount{r, &Builder{r, local}, local, &Shrinker{r: r}}
}

// Layout picks the layout that the record names, or else that of what is mounted.
func (m *Mount) Layout() Layout {
	lv := logicalVolume{m.Reader, m.Shrinker}
	if m.scope.Record.Job().Maps {
		return mapping{lv}
	}
	switch m.scope.Record.Get().InstanceStore {
	case api.StoreScratch:
		return scratch{lv, m.Local}
	case api.StoreCache:
		return cached{lv, m.Builder, m.Local}
	}
	if found, err := m.Find(); err == nil && found.VG == "" {
		return plain{m.Reader}
	}
	return lv
}
