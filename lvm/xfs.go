package lvm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// The requests and offsets are from the kernel's fs.h and xfs_fs.h.
const (
	getLabel    = 0x81009431 // FS_IOC_GETFSLABEL
	setLabel    = 0x41009432 // FS_IOC_SETFSLABEL
	xfsGeometry = 0x80705864 // XFS_IOC_FSGEOMETRY_V1
	xfsBulkstat = 0x8040587f // XFS_IOC_BULKSTAT
)

// xfsMkfsArgs aims at 128 allocation groups at the maximum size, because a growth adds groups and never enlarges them.
// mkfs insists on two groups, so the first may take all but a small second one, which the first growth completes.
func xfsMkfsArgs(size, maxSize int64) []string {
	const stripe, smallGroup, largestGroup = 256 << 10, 64 << 20, 1 << 40
	args, log := []string{"-q", "-f", "-K"}, "agnum=0"
	if size < 8*smallGroup {
		return args
	}
	// An odd number of stripes begins each group on another volume.
	group := min(max(size/4+2*stripe, maxSize/128), size-smallGroup, largestGroup)/(2*stripe)*(2*stripe) - stripe
	if bytes := journalSize(size, maxSize/2048); bytes > size/2048 {
		log += fmt.Sprint(",size=", bytes)
	}
	return append(args, "-d", fmt.Sprint("agsize=", group), "-l", log)
}

func xfsGrowArgs(m Mount) ([]string, error) { return []string{"-d", m.Path}, nil }

// xfsSpan fails for a filesystem that has shut itself down.
func xfsSpan(m Mount) (int64, error) {
	geometry := make([]byte, 112)
	err := ioctl(m.Path, xfsGeometry, geometry)
	blockSize, blocks := binary.NativeEndian.Uint32(geometry), binary.NativeEndian.Uint64(geometry[32:])
	return int64(blocks) * int64(blockSize), err
}

func xfsID(path string) ([]byte, error) {
	geometry := make([]byte, 112)
	err := ioctl(path, xfsGeometry, geometry)
	if errors.Is(err, unix.EIO) {
		return nil, xfsShutDown(path)
	}
	return geometry[64:80], err
}

// xfsRoot finds the top directory from any file.
func xfsRoot(f *os.File) (inode, generation uint32, err error) {
	const header, root, special = 64, 1, 2
	request, order := make([]byte, header+192), binary.NativeEndian
	order.PutUint64(request, root)
	order.PutUint32(request[8:], special)
	order.PutUint32(request[12:], 1)
	err = ioctlOn(f, xfsBulkstat, request)
	return uint32(order.Uint64(request[header:])), order.Uint32(request[header+64:]), err
}

func xfsShutDown(path string) *Refusal {
	return &Refusal{"the XFS at " + path + " has shut down after an error", "see the kernel's log, unmount it, and run xfs_repair"}
}

func xfsLimit(m Mount) (Limit, error) {
	a, err := topAttributes(m.Path)
	switch {
	case errors.Is(err, unix.EIO):
		return Limit{}, xfsShutDown(m.Path)
	case err == nil && a.Flags&realtimeInherit != 0:
		return Limit{}, &Refusal{"the XFS at " + m.Path + " keeps its files on a realtime device", "grow that device by hand"}
	}
	return unlimited(), err
}

// CrashRisk says what a crash just after a growth could do to a mount, or is empty.
func (n *Node) CrashRisk(m Mount) string {
	if m.Filesystem != "xfs" || kernelAtLeast(6, 12) {
		return ""
	}
	when := "the moment after"
	if n.xfsChecksGroupLengths() || !kernelAtLeast(4, 18) {
		when = "the half minute after"
	}
	return "before Linux 6.12, a crash in " + when + " a growth can leave an XFS that only 6.12 or later will mount"
}

// Checkpoint must follow a growth at once. XFS leaves its new size in the log for half a minute or so, and a
// kernel before 6.12 cannot replay writes to the new space from there: after a crash it refuses to mount.
// Setting the label, to what it is, writes the superblock out and stops no writer, as a freeze would.
func (n *Node) Checkpoint(m Mount) error {
	if m.Filesystem != "xfs" || n.xfsChecksGroupLengths() {
		return nil
	}
	label := make([]byte, 256)
	err := ioctl(m.Path, getLabel, label)
	if errors.Is(err, unix.ENOTTY) { // before 4.18
		return nil
	} else if err != nil {
		return err
	}
	return ioctl(m.Path, setLabel, label)
}

// GrowthOnlyInLog says whether an XFS has grown since its superblock was last written. Another growth must not follow then:
// it would take the first one's place in the log, and after a crash no kernel could replay the writes between the two.
func (n *Node) GrowthOnlyInLog(m Mount) (bool, error) {
	if m.Filesystem != "xfs" {
		return false, nil
	}
	span, err := xfsSpan(m)
	if err != nil {
		return false, err
	}
	superblock, err := readDirect(m.Device(), 0, 4096)
	if err != nil {
		return false, err
	}
	blockSize, blocks := binary.BigEndian.Uint32(superblock[4:]), binary.BigEndian.Uint64(superblock[8:])
	return int64(blocks)*int64(blockSize) < span, nil
}

// xfsChecksGroupLengths is true from Linux 6.5, and of older kernels that have that check added. Such a kernel must get
// no checkpoint: it would compare the log's older, shorter last group with the new superblock, and refuse to mount.
func (n *Node) xfsChecksGroupLengths() bool {
	n.xfsCheck.Do(func() { n.xfsChecks = kernelAtLeast(6, 5) || kernelHasSymbol("xfs_validate_ag_length") })
	return n.xfsChecks
}
