package lvm

import (
	"context"
	"fmt"
	"strconv"
)

// unformattedTag is on an LV from its creation until its filesystem is made. It is kept in LVM, beside the
// data, so that no lost or outdated record elsewhere can lead to a second mkfs.
const unformattedTag = "highwater_unformatted"

const noBackup = "backup{archive=0 backup=0}"

// lvmCommand leaves out LVM's automatic backup: with the root filesystem full, the backup fails and takes the
// change with it. Not every command has --autobackup in every version. Without the polling daemon, pvmove itself
// sees a move through, and so its lock tells whether the move is over.
func lvmCommand(command string, args ...string) []string {
	return append([]string{"lvm", command, "--config", plainOutput + " " + noBackup + " global{use_lvmpolld=0}"}, args...)
}

func (n *Node) change(ctx context.Context, vg, command string, args ...string) error {
	_, err := n.run(ctx, vg, lvmCommand(command, args...)...)
	return err
}

func paths(disks []Disk) (args []string) {
	for _, d := range disks {
		args = append(args, d.Path)
	}
	return args
}

// CreateGroup makes a volume group of blank disks. LVM refuses a disk with a signature.
func (n *Node) CreateGroup(ctx context.Context, vg string, disks []Disk) error {
	return n.join(ctx, "vgcreate", vg, disks)
}

// ExtendGroup adds blank disks to a volume group. LVM refuses a disk with a signature.
func (n *Node) ExtendGroup(ctx context.Context, vg string, disks []Disk) error {
	return n.join(ctx, "vgextend", vg, disks)
}

// ResizePV has LVM measure a device again.
func (n *Node) ResizePV(ctx context.Context, vg, device string) error {
	return n.change(ctx, vg, "pvresize", device)
}

// Placement says where an LV's new extents go. The zero value leaves that to LVM, which continues the LV as it ends.
type Placement struct {
	Stripes int
	Devices []string
}

func (p Placement) args(target string) []string {
	var args []string
	if p.Stripes > 0 {
		args = append(args, "--stripes", strconv.Itoa(p.Stripes))
	}
	if p.Stripes > 1 {
		args = append(args, "--stripesize", "256k") // the most that EBS counts as one operation
	}
	return append(append(args, target), p.Devices...)
}

// CreateLV makes a logical volume of all the group's free space, marked as unformatted.
func (n *Node) CreateLV(ctx context.Context, vg, lv string, stripes int) error {
	args := []string{"--yes", "--name", lv, "--extents", "100%FREE", "--addtag", unformattedTag}
	return n.change(ctx, vg, "lvcreate", append(args, Placement{Stripes: stripes}.args(vg)...)...)
}

// ExtendLV grows a logical volume to an absolute size, and reads the size back from the kernel:
// lvextend can report success and add nothing.
func (n *Node) ExtendLV(ctx context.Context, vg, lv string, size int64, on Placement) error {
	err := n.change(ctx, vg, "lvextend", append([]string{"--size", strconv.FormatInt(size, 10) + "b"}, on.args(vg+"/"+lv)...)...)
	if got := sizeOf(kernelName(DevicePath(vg, lv))); err == nil && got < size {
		return fmt.Errorf("lvextend left %s/%s at %d bytes instead of %d", vg, lv, got, size)
	}
	return err
}

// Refresh loads the committed metadata into the kernel, and resumes the LV. A bare resume could
// instead activate a table that LVM never committed.
func (n *Node) Refresh(ctx context.Context, vg, lv string) error {
	return n.change(ctx, vg, "lvchange", "--refresh", vg+"/"+lv)
}

// Activate makes a logical volume's device appear.
func (n *Node) Activate(ctx context.Context, vg, lv string) error {
	return n.change(ctx, vg, "lvchange", "--activate", "y", vg+"/"+lv)
}

// Backup writes the metadata backup that the changes left out.
func (n *Node) Backup(ctx context.Context, vg string) error {
	_, err := n.run(ctx, vg, "lvm", "vgcfgbackup", "--config", plainOutput, vg)
	return err
}

// RemoveLV deletes a logical volume and its data. LVM refuses one that is open.
func (n *Node) RemoveLV(ctx context.Context, vg, lv string) error {
	return n.change(ctx, vg, "lvremove", "--yes", vg+"/"+lv)
}

// RemoveGroup deletes a volume group. LVM refuses one that still has a logical volume.
func (n *Node) RemoveGroup(ctx context.Context, vg string) error {
	return n.change(ctx, vg, "vgremove", vg)
}
