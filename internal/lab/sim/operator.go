package sim

import (
	"fmt"
	"slices"

	"highwater/lvm"
)

// What an operator, or another program, does to a node behind the agent's back.

// MoveOut puts a volume into another volume group, as vgsplit does, or as a program that claims new disks does.
func (m *Machine) MoveOut(volumeID string) {
	defer m.locked()()
	disk := m.media[volumeID]
	if disk == nil {
		return
	}
	if g := disk.group; g != nil {
		g.pvs = slices.DeleteFunc(g.pvs, func(pv *medium) bool { return pv == disk })
		g.changes++
	}
	(&group{name: "other"}).add(disk)
}

// RemoveGroup unmounts a path and removes its volume group.
func (m *Machine) RemoveGroup(path string) {
	defer m.locked()()
	g := m.mounts[path].group
	for _, pv := range g.pvs {
		pv.group = nil
	}
	delete(m.groups, g.name)
	delete(m.mounts, path)
}

// HideSerial makes a volume's disk one that the node cannot tell the origin of.
func (m *Machine) HideSerial(volumeID string) {
	defer m.locked()()
	m.media[volumeID].anonymous = true
}

// BlockLVM changes a mount's group, and then keeps every LVM command waiting until release is called.
func (n *Node) BlockLVM(path string) (release func()) {
	n.lvmLock <- struct{}{}
	defer n.locked()()
	n.mounts[path].group.changes++
	return func() { <-n.lvmLock }
}

// MoveOffStore enlarges a mount's first EBS volume and moves all the data there. The local disks stay in the group.
func (m *Machine) MoveOffStore(path string) {
	defer m.locked()()
	lv := m.mounts[path]
	to := lv.group.pvs[slices.IndexFunc(lv.group.pvs, func(pv *medium) bool { return !pv.store })]
	for _, pv := range lv.group.pvs {
		if pv.store {
			to.size, to.measured, to.used, pv.used = to.size+pv.used, to.measured+pv.used, to.used+pv.used, 0
		}
	}
	lv.segments = []segment{{[]*medium{to}, lv.size}}
	lv.group.changes++
}

// Reduce cuts a mount's filesystem and LV to a size, which leaves the rest as free extents.
func (m *Machine) Reduce(path string, size int64) {
	defer m.locked()()
	lv := m.mounts[path]
	lv.cut(size)
	lv.span = lv.size
}

// AddLV mounts a second LV from the free extents of a mount's group, with as many stripes.
func (m *Machine) AddLV(path, beside string, size int64) error {
	defer m.locked()()
	first := m.mounts[beside]
	lv := &volume{group: first.group, name: fmt.Sprint("lv", len(first.group.lvs)), filesystem: first.filesystem}
	if err := lv.allocate(size, first.stripes, nil); err != nil {
		return err
	}
	lv.span, lv.group.lvs, m.mounts[path] = lv.size, append(lv.group.lvs, lv), lv
	return nil
}

// UnmountByHand unmounts a path until remount is called.
func (m *Machine) UnmountByHand(path string) (remount func()) {
	defer m.locked()()
	lv := m.mounts[path]
	delete(m.mounts, path)
	return func() {
		defer m.locked()()
		m.mounts[path] = lv
	}
}

// Scatter puts a small file that stays for good at every so many bytes of the free space of a mount with a balloon.
func (m *Machine) Scatter(path string, every int64) {
	defer m.locked()()
	lv := m.mounts[path]
	var places []lvm.Range
	for at := every; at < lv.span; at += every {
		places = append(places, lvm.Range{Start: at, End: at + block})
	}
	files := lvm.RangesOf(places...).And(lv.blocks.free)
	lv.blocks.free, lv.blocks.scattered, lv.used = lv.blocks.free.Minus(files), lv.blocks.scattered.Plus(files), lv.used+files.Size()
}

// Puncture takes some of a balloon's unmapped blocks from it, as a repair may.
func (m *Machine) Puncture(path string, size int64) {
	defer m.locked()()
	lv := m.mounts[path]
	lost := lvm.First(size, lv.holes())
	lv.blocks.deflate(lost)
	lv.blocks.excused = lv.blocks.excused.Plus(lost)
}

// Balloon is what the model knows of a mount's balloon.
type Balloon struct {
	// Held is its size, Holes what LVM or the kernel does not map, and Exposed the part of that which it does not hold.
	Held, Holes, Exposed int64
	// Stale means that the kernel's table is not LVM's.
	Stale, Sealed bool
}

// Balloon says whether a mount has one, and describes it.
func (m *Machine) Balloon(path string) (Balloon, bool) {
	defer m.locked()()
	lv := m.mounts[path]
	if lv == nil || lv.blocks == nil {
		return Balloon{}, false
	}
	fs, holes := lv.blocks, lv.holes().Plus(lv.blocks.loaded)
	return Balloon{fs.held(), holes.Size(), holes.Minus(fs.file.Blocks()).Size(), !slices.Equal(fs.loaded, lv.holes()), fs.sealed}, true
}

// LoseUnsynced leaves every balloon, and the kernel's tables, as after a power cut. The agent must not be running.
func (m *Machine) LoseUnsynced() {
	defer m.locked()()
	for _, g := range m.groups {
		for _, lv := range g.lvs {
			lv.powerCut()
		}
	}
}
