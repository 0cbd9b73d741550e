package lvm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
)

// The requests and offsets are from the kernel's btrfs.h and btrfs_tree.h.
const (
	btrfsInfo   = 0x8400941f // BTRFS_IOC_FS_INFO
	btrfsDevice = 0xd000941e // BTRFS_IOC_DEV_INFO
	btrfsSpaces = 0xc0109414 // BTRFS_IOC_SPACE_INFO
	btrfsSearch = 0xd0009411 // BTRFS_IOC_TREE_SEARCH
)

// btrfs is a mounted btrfs on one device.
type btrfs struct {
	top   *os.File
	sysfs string
	// deviceID is not always 1, for instance after a device was replaced.
	deviceID uint64
	// size and allocated are the device's. Chunks for data and for metadata are allocated from it as needed.
	size, allocated int64
}

// withBtrfs holds the mount only while read runs.
func withBtrfs(path string, read func(btrfs) error) error {
	top, err := os.Open(path)
	if err != nil {
		return err
	}
	defer top.Close()
	info, device := make([]byte, 1024), make([]byte, 4096)
	if err := ioctlOn(top, btrfsInfo, info); err != nil {
		return err
	}
	if devices := binary.NativeEndian.Uint64(info[8:]); devices != 1 {
		return &Refusal{
			fmt.Sprintf("%s is a btrfs on %d devices, as amazon-ebs-autoscale makes it", path, devices),
			"copy the data to a mount made with agentctl init",
		}
	}
	copy(device, info[:8])
	if err := ioctlOn(top, btrfsDevice, device); err != nil {
		return err
	}
	id := info[16:32]
	return read(btrfs{
		top: top, sysfs: fmt.Sprintf("/sys/fs/btrfs/%x-%x-%x-%x-%x/", id[:4], id[4:6], id[6:8], id[8:10], id[10:]),
		deviceID:  binary.NativeEndian.Uint64(info),
		allocated: int64(binary.NativeEndian.Uint64(device[24:])), size: int64(binary.NativeEndian.Uint64(device[32:])),
	})
}

// attribute is empty if this kernel has no such attribute.
func (b btrfs) attribute(name string) string {
	text, _ := os.ReadFile(b.sysfs + name)
	return strings.TrimSpace(string(text))
}

func (b btrfs) bytes(name string) int64 {
	n, _ := strconv.ParseInt(b.attribute("allocation/"+name), 10, 64)
	return n
}

// btrfsKernelName is for the mount table, where btrfs has a made-up device number and a name that may be out of date.
// It is empty for a btrfs on several devices.
func btrfsKernelName(path string) (name string, err error) {
	err = withBtrfs(path, func(b btrfs) error {
		devices, err := os.ReadDir(b.sysfs + "devices")
		if err == nil && len(devices) == 1 {
			name = devices[0].Name()
		}
		return err
	})
	if _, several := errors.AsType[*Refusal](err); several {
		return "", nil
	}
	return name, err
}

func btrfsID(path string) ([]byte, error) {
	info := make([]byte, 1024)
	return info[16:32], ioctl(path, btrfsInfo, info)
}

func btrfsMkfsArgs(_, _ int64) []string { return []string{"-q", "-f", "-K"} }

func btrfsResizeArgs(m Mount, size string) (args []string, err error) {
	err = withBtrfs(m.Path, func(b btrfs) error {
		args = []string{"filesystem", "resize", fmt.Sprint(b.deviceID, ":", size), m.Path}
		return nil
	})
	return args, err
}

func btrfsGrowArgs(m Mount) ([]string, error) { return btrfsResizeArgs(m, "max") }

func btrfsSpan(m Mount) (size int64, err error) {
	err = withBtrfs(m.Path, func(b btrfs) error {
		size = b.size
		return nil
	})
	return size, err
}

// btrfsLimit refuses while another of the operations runs that btrfs allows only one of. A resize may be our own.
func btrfsLimit(m Mount) (Limit, error) {
	return unlimited(), withBtrfs(m.Path, func(b btrfs) error {
		if running := b.attribute("exclusive_operation"); strings.HasPrefix(running, "balance") || strings.HasPrefix(running, "device") {
			return &Refusal{
				fmt.Sprintf("the btrfs at %s cannot be resized during its %s", m.Path, running),
				"wait for that, or end it, as with btrfs balance cancel " + m.Path,
			}
		}
		return nil
	})
}

// complete adds what statfs does not show of a btrfs.
func (b btrfs) complete(u *Usage) (err error) {
	// Writers have been promised this data, and statfs shows it only at the next commit, up to 30 s later.
	// Read after statfs and in this order, bytes on their way are never counted twice.
	pending := b.bytes("data/bytes_reserved") + b.bytes("data/bytes_may_use")
	u.Used, u.Taken = min(u.Used+pending, u.Size), u.Taken+pending

	end := int64(math.MaxInt64)
	if u.Size > b.size { // it is being shrunk, and chunks still lie beyond its new end
		end = b.size
	}
	u.MetadataUsed, u.MetadataFree, err = b.metadata(end)
	return err
}

// MetadataFreeAt is the room that a btrfs would have for metadata as it begins to shrink to size.
func (n *Node) MetadataFreeAt(m Mount, size int64) (free int64, err error) {
	err = withBtrfs(m.Path, func(b btrfs) (err error) {
		_, free, err = b.metadata(size)
		return err
	})
	return free, err
}

// metadata counts as free what the metadata chunks have left, and the unallocated space before end.
func (b btrfs) metadata(end int64) (used, free int64, err error) {
	const data, metadata, dup, globalReserve, most = 1, 4, 1 << 5, 1 << 49, 16
	spaces := make([]byte, 16+24*most)
	binary.NativeEndian.PutUint64(spaces, most)
	if err := ioctlOn(b.top, btrfsSpaces, spaces); err != nil {
		return 0, 0, err
	}
	var total, copies int64 = 0, 1
	used = b.bytes("metadata/bytes_reserved")
	for i := range min(most, binary.NativeEndian.Uint64(spaces[8:])) {
		field := func(n uint64) int64 { return int64(binary.NativeEndian.Uint64(spaces[16+24*i+8*n:])) }
		switch flags := field(0); {
		case flags&globalReserve != 0:
			used += field(1)
		case flags&(data|metadata) == metadata:
			total, used = total+field(1), used+field(2)
			if flags&dup != 0 {
				copies = 2
			}
		}
	}
	if total == 0 { // its chunks hold data and metadata mixed, so statfs tells of both
		return 0, 0, nil
	}
	unallocated := b.size - b.allocated
	if end <= b.size {
		var allocated int64
		allocated, err = b.allocatedBelow(end)
		unallocated = end - allocated
	}
	return used, max(0, total-used+max(0, unallocated)/copies), err
}

// allocatedBelow adds up the device's extents that begin before end.
func (b btrfs) allocatedBelow(end int64) (sum int64, err error) {
	const deviceTree, deviceExtent, keySize, headerSize = 4, 204, 104, 32
	order := binary.NativeEndian
	for from := uint64(0); ; {
		args := make([]byte, 4096)
		for i, field := range []uint64{deviceTree, b.deviceID, b.deviceID, from, uint64(end - 1), 0, math.MaxUint64} {
			order.PutUint64(args[8*i:], field)
		}
		for i, field := range []uint32{deviceExtent, deviceExtent, math.MaxUint32} {
			order.PutUint32(args[56+4*i:], field)
		}
		if err := ioctlOn(b.top, btrfsSearch, args); err != nil || order.Uint32(args[64:]) == 0 {
			return sum, err
		}
		item := args[keySize:]
		for range order.Uint32(args[64:]) {
			from, sum = order.Uint64(item[16:])+1, sum+int64(binary.LittleEndian.Uint64(item[headerSize+24:]))
			item = item[headerSize+order.Uint32(item[28:]):]
		}
	}
}

// btrfsEnd is the larger of the filesystem's size now and after a power cut. The superblock takes a smaller size
// only once nothing lies beyond it. A sync, which can be slow, is spared if the superblock is within want.
func btrfsEnd(m Mount, want int64) (int64, error) {
	committed, err := btrfsCommitted(m)
	if err == nil && committed > want {
		if err = SyncFilesystem(m.Path); err == nil {
			committed, err = btrfsCommitted(m)
		}
	}
	if err != nil {
		return 0, err
	}
	span, err := btrfsSpan(m)
	return max(span, committed), err
}

// btrfsCommitted reads dev_item.total_bytes of the superblock, past the page cache.
func btrfsCommitted(m Mount) (int64, error) {
	head, err := readHead(m.Device())
	if err != nil {
		return 0, err
	}
	super := head[64<<10:]
	size := int64(binary.LittleEndian.Uint64(super[0xd1:]))
	if string(super[0x40:0x48]) != "_BHRfS_M" || size <= 0 {
		return 0, errors.New("no btrfs superblock on " + m.Device())
	}
	return size, nil
}
