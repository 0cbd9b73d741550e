package lvm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"slices"
	"strings"
)

// Read reads a volume group in one call, after any command that is still changing it.
func (n *Node) Read(ctx context.Context, vg string) (Group, error) {
	f, err := n.devicesFile(ctx)
	if err == nil {
		err = f.tend(ctx)
	}
	if err != nil {
		return Group{}, err
	}
	return n.Describe(ctx, vg)
}

// Describe is Read for a program that only reads, and so leaves the devices file to LVM.
func (n *Node) Describe(ctx context.Context, vg string) (Group, error) {
	c, err := n.config(ctx)
	if err != nil {
		return Group{}, err
	}
	disks, err := n.Disks()
	if err != nil {
		return Group{}, err
	}
	g, err := n.reportGroup(ctx, c, vg)
	if err != nil {
		return Group{}, err
	}
	// The stamp comes before the disks' sizes and the metadata's number: it must never stand for what the group does not show.
	if g.Stamp = stamp(g, c.files); g.changedSinceReport() {
		g.Stamp = 0
	}
	for i, pv := range g.PVs {
		if pv.Missing {
			continue
		}
		disk := wholeDisk(kernelName(pv.Device))
		pv.Disk, pv.Layer = diskOf(disk), layerOf(disk)
		pv.Local = pv.InstanceStore || strings.HasPrefix(disk, "loop") || pv.Disk.InstanceStore
		// A table that cannot be read stops only growth in place.
		if pv.Partition, err = describePartition(kernelName(pv.Device)); err != nil {
			pv.Partition, g.Stamp = &Partition{Fixed: &Refusal{err.Error(), "see the kernel's log"}}, 0
		} else if pv.Partition != nil && !pv.Barred {
			pv.Unclaimed = max(0, (pv.Partition.Room-pv.firstExtent)/g.Extent*g.Extent-pv.Size)
		}
		// LVM may have missed a size that came during its report, so the earlier one counts, and not for long.
		if j := slices.IndexFunc(disks, func(d Disk) bool { return d.Path == pv.Disk.Path }); j >= 0 && disks[j].Size != pv.Disk.Size {
			pv.Disk.Size, pv.Unclaimed, g.Stamp = disks[j].Size, 0, 0
		}
		if sector := attribute(disk, "queue/logical_block_size"); sector != "512" &&
			!pv.Disk.InstanceStore && c.is("devices/allow_mixed_block_sizes", "0") {
			g.NoNewDisks = &Refusal{
				fmt.Sprintf("%s has sectors of %s bytes, and LVM will not mix them with a volume's 512", pv.Device, sector),
				"move the data to EBS volumes",
			}
		}
		g.PVs[i] = pv
	}
	g.Locked, g.NoNewDisks = cmp.Or(c.checkWritable(), g.Locked), cmp.Or(g.NoNewDisks, c.checkFilters(nextDiskNames()))
	for i, lv := range g.LVs {
		for _, key := range []string{"activation/volume_list", "activation/auto_activation_volume_list"} {
			if c.omits(key, g.Name, lv.Name) {
				g.LVs[i].NotAtBoot = &Refusal{key + " in lvm.conf leaves it out", "add " + g.Name + " to that list"}
			}
		}
	}
	return g, nil
}

func (n *Node) reportGroup(ctx context.Context, c *config, vg string) (Group, error) {
	vgColumns, lvColumns := "vg_name,vg_attr,vg_extent_size,vg_seqno,max_pv", "lv_name,lv_uuid,lv_attr,lv_tags,lv_size,move_pv,copy_percent"
	if !c.is("global/use_lvmetad", "1") { // through which LVM 2.02 reports no room in any group
		vgColumns += ",vg_mda_free"
	}
	if c.hasAutoactivation() {
		vgColumns, lvColumns = vgColumns+",vg_autoactivation", lvColumns+",lv_autoactivation"
	}
	r, err := n.report(ctx, vg, "", "fullreport", "--all",
		"--configreport", "vg", "-o", vgColumns,
		"--configreport", "pv", "-o", "pv_name,pv_uuid,pv_major,pv_minor,pv_attr,pv_tags,pv_missing,pv_size,pv_free,pe_start,dev_size",
		"--configreport", "lv", "-o", lvColumns,
		"--configreport", "seg", "-o", "lv_uuid,segtype,seg_start,seg_size,stripes,devices,cache_mode",
		"--configreport", "pvseg", "-o", "pvseg_start", vg)
	if failed, ok := errors.AsType[*CommandError](err); ok && strings.Contains(failed.Message, `"`+vg+`" not found`) {
		return Group{}, fmt.Errorf("%s: %w", vg, ErrNoGroup)
	} else if err != nil {
		return Group{}, err
	}
	if c.is("devices/allow_changes_with_duplicate_pvs", "1") {
		r.messages = "" // whose warning of a copy is then no refusal
	}
	g, err := r.group(nameOfNumber)
	if err != nil {
		return Group{}, fmt.Errorf("read LVM's report on %s: %w", vg, err)
	}
	return g, nil
}

func layerOf(disk string) string {
	switch {
	case strings.HasPrefix(attribute(disk, "dm/uuid"), "CRYPT-"):
		return "dm-crypt"
	case strings.HasPrefix(disk, "md"):
		return "software RAID"
	case strings.HasPrefix(disk, "dm-"), strings.HasPrefix(disk, "bcache"):
		return "a layer of other devices"
	}
	return ""
}

// Current says whether a group that was read earlier still holds. It runs no command: every change to a
// group rewrites the metadata header, with its checksum, on the group's devices.
func (n *Node) Current(g Group) bool { return g.Stamp != 0 && g.Stamp == stamp(g, n.configFiles()) }

func stamp(g Group, configFiles string) uint64 {
	sum := fnv.New64a()
	fmt.Fprint(sum, configFiles)
	// A copy of a physical volume changes what LVM allows. udev's records show one with no read of a foreign disk.
	disks, _ := os.ReadDir(sysBlock)
	for _, d := range disks {
		record, _ := os.ReadFile("/run/udev/data/b" + attribute(d.Name(), "dev"))
		if bytes.Contains(record, []byte("ID_FS_TYPE=LVM2_member")) && !slices.Contains(Devices(g.PVs), "/dev/"+d.Name()) {
			fmt.Fprint(sum, d.Name())
		}
	}
	for _, pv := range g.PVs {
		head, err := readHead(pv.Device)
		if err != nil {
			return 0
		}
		sum.Write(head)
		name := kernelName(pv.Device)
		if disk := wholeDisk(name); disk != name {
			table, _ := readHead("/dev/" + disk) // a failure changes the stamp too
			sum.Write(table)
			fmt.Fprint(sum, sizeOf(disk))
		}
		fmt.Fprint(sum, sizeOf(name))
	}
	for _, lv := range g.LVs { // activation is not in the metadata
		fmt.Fprint(sum, sizeOf(kernelName(DevicePath(g.Name, lv.Name))) > 0)
	}
	return sum.Sum64()
}

// changedSinceReport says whether the metadata on the disks has a later number than LVM reported, as after an admin's command.
func (g Group) changedSinceReport() bool {
	for _, pv := range g.PVs {
		if text := metadataStart(pv.Device); text != nil {
			var sequence int
			_, after, _ := strings.Cut(string(text), "seqno = ")
			_, _ = fmt.Sscan(after, &sequence) // without one, the report counts
			return sequence > g.sequence
		}
	}
	return false
}

// metadataStart reads the beginning of the committed metadata on a device, or gives nil if it finds none.
func metadataStart(device string) []byte {
	head, _ := readHead(device)
	i := bytes.Index(head, []byte(" LVM2 x[5A%r0N*>")) // the header's magic; the offsets are from LVM's layout.h
	if i < 0 || i+44 > len(head) || binary.LittleEndian.Uint64(head[i+36:]) == 0 {
		return nil
	}
	at := int64(binary.LittleEndian.Uint64(head[i+20:]) + binary.LittleEndian.Uint64(head[i+36:]))
	text, err := readDirect(device, at&^4095, 8192)
	if err != nil {
		return nil
	}
	return text[at&4095:][:512]
}
