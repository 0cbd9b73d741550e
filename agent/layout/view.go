package layout

import (
	"highwater/internal/api"
	"highwater/lvm"
)

// Tail is how much of its device a filesystem may leave uncovered, because it is too small for a block group.
const Tail = 32 * api.MiB

// View is what the node shows of a mount that can grow. Without LVM, Group and LV stand for its disk or partition.
type View struct {
	Mount lvm.Mount
	Usage lvm.Usage
	// Span is how much of its device the filesystem covers, less what is withheld by a balloon or is not mapped.
	Span, withheld int64
	// Exposed is how much the filesystem can use that is not mapped. Only a fault makes it more than zero.
	Exposed int64
	Group   lvm.Group
	LV      lvm.LV
	// Limit is the lowest of max_size and the node's own limits.
	Limit lvm.Limit
	// enlarged are the physical volumes that have yet to take up their disks' new space. The group counts that as free.
	enlarged []lvm.PV
	// confined means that the group has instance store too, which is not listed.
	confined bool
	// mapOnly means that the filesystem is out of order, so that only holes can be mapped, and blind that its balloon cannot be read.
	mapOnly, blind bool
}

// uncovered is the end of the device that the filesystem has yet to grow onto.
func (v View) uncovered() int64 { return v.LV.DeviceSize() - v.Span - v.withheld }

// Paid is the size that the logical volume can have without a purchase.
func (v View) Paid() int64 { return v.LV.Size + v.Group.Usable(v.LV.Stripes) }

// Stranded is free space that is paid for, but of no use until the other stripes have as much.
func (v View) Stranded() int64 { return v.Group.Usable(1) - v.Group.Usable(v.LV.Stripes) }

// Slack is what LVM's metadata, a partition table and small partitions take from the volumes: a mount of 50 GiB of volumes
// counts as 50 GiB.
func (v View) Slack() int64 {
	const smallPartitions = api.GiB / 4
	slack := int64(len(v.Group.PVs)) * max(v.Group.Extent, api.MiB)
	for _, pv := range v.Group.PVs {
		if pv.Partition != nil && pv.Disk.Size-pv.Partition.Room < smallPartitions {
			slack += pv.Disk.Size - pv.Partition.Room
		}
	}
	return slack
}

// Reach is the size, up to target, that the logical volume can have without a purchase.
func (v View) Reach(target int64) int64 {
	unit := v.Group.Extent * int64(v.LV.Stripes)
	return v.LV.Size + max(0, min(target+unit-1, v.Limit.Size, v.Paid())-v.LV.Size)/unit*unit
}

// Spare is how much the filesystem can grow towards target without a purchase, or zero if that is too little to count.
func (v View) Spare(target int64) int64 {
	if spare := v.Reach(target) - v.Span; spare > Tail {
		return spare
	}
	return 0
}
