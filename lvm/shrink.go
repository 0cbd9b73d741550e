package lvm

import (
	"context"
	"fmt"
	"strconv"
	"strings"
)

// leavingTag is on a physical volume for as long as a shrink bars it. It is kept in LVM, so that a growth can
// take the volume back whatever became of the agent's record.
const leavingTag = "highwater_leaving"

// relocation is the lock of the two commands that run for long. They leave the group's own lock to those that end them.
func relocation(vg string) string { return vg + "@relocation" }

// CheckBtrfsShrinks refuses a kernel on which the shrinking of a btrfs could not be called off.
func (n *Node) CheckBtrfsShrinks() error {
	if !kernelAtLeast(5, 14) {
		return &Refusal{"this kernel cannot call off the shrinking of a btrfs", "use Linux 5.14 or later"}
	}
	return nil
}

// SetLeaving bars physical volumes from new extents, or lets them take some again.
func (n *Node) SetLeaving(ctx context.Context, vg string, devices []string, leaving bool) error {
	args := []string{"--allocatable", "y", "--deltag", leavingTag}
	if leaving {
		args = []string{"--allocatable", "n", "--addtag", leavingTag}
	}
	return n.change(ctx, vg, "pvchange", append(args, devices...)...)
}

// Relocating says whether ShrinkFilesystem or Move is at work, also for an agent that has since ended.
func (n *Node) Relocating(vg string) bool {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	lock, err := n.lock(now, relocation(vg))
	if err == nil {
		unlock(lock)
	}
	return err != nil
}

// ShrinkFilesystem returns once btrfs has moved everything below size, or has failed and is as large as before.
// Meanwhile Span gives the new size already, though data still lies beyond it.
func (n *Node) ShrinkFilesystem(ctx context.Context, m Mount, size int64) error {
	args, err := btrfsResizeArgs(m, strconv.FormatInt(size, 10))
	if err == nil {
		_, err = n.run(ctx, relocation(m.VG), append([]string{"btrfs"}, args...)...)
	}
	return err
}

// CancelShrink asks ShrinkFilesystem to give up. It fails between two block groups, and then has to be repeated.
func (n *Node) CancelShrink(ctx context.Context, m Mount) error {
	_, err := n.run(ctx, m.VG, "btrfs", "filesystem", "resize", "cancel", m.Path)
	return err
}

// ReduceLV cuts a logical volume's end off, and only if the btrfs on it ends before that, both in memory and on disk.
func (n *Node) ReduceLV(ctx context.Context, m Mount, size int64) error {
	args := []string{"--force", "--size", strconv.FormatInt(size, 10) + "b", m.VG + "/" + m.LV}
	// From 2.03.17 LVM has a check of its own, which refuses any btrfs.
	if help, err := n.run(ctx, m.VG, "lvm", "lvreduce", "--help"); err != nil {
		return err
	} else if strings.Contains(help, "--fs ") {
		args = append(args, "--fs", "ignore")
	}
	lock, err := n.lock(ctx, relocation(m.VG))
	if err != nil {
		return err
	}
	defer unlock(lock)
	if now, err := n.Locate(m.Path); err != nil {
		return err
	} else if now.UUID != m.UUID || now.Filesystem != "btrfs" {
		return fmt.Errorf("refusing to reduce %s: it is not the btrfs at %s", m.Device(), m.Path)
	}
	if end, err := btrfsEnd(m, size); err != nil {
		return err
	} else if end > size {
		return fmt.Errorf("refusing to reduce %s to %d bytes: its filesystem has %d", m.Device(), size, end)
	}
	err = n.change(ctx, m.VG, "lvreduce", args...)
	if got := sizeOf(kernelName(m.Device())); err == nil && got > size {
		return fmt.Errorf("lvreduce left %s at %d bytes instead of %d", m.Device(), got, size)
	}
	return err
}

// Move returns once a physical volume's extents are on the others, or the move is aborted. It also carries on
// with a move that a power cut left, which has its place already. With atOnce all segments move in one step: an abort
// then keeps none of the work, but LVM does not pause for seconds after each.
func (n *Node) Move(ctx context.Context, vg, from string, to []string, atOnce bool) error {
	_ = n.loadModule(ctx, "dm_mirror", "") // under SELinux, LVM may not; if that matters, pvmove says so
	args := []string{"--interval", "1", from}
	if atOnce {
		args = append(args, "--atomic")
	}
	return n.change(ctx, relocation(vg), "pvmove", append(args, to...)...)
}

// AbortMove ends the move off one device, and no other. Every extent is then whole, in its old place or its new one.
func (n *Node) AbortMove(ctx context.Context, vg, from string) error {
	return n.change(ctx, vg, "pvmove", "--abort", from)
}

// ReduceGroup takes physical volumes out of a group. LVM refuses one that has an extent in use.
func (n *Node) ReduceGroup(ctx context.Context, vg string, devices []string) error {
	return n.change(ctx, vg, "vgreduce", append([]string{vg}, devices...)...)
}
