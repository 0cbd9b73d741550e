package lvm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// filesystem is what differs between the filesystems.
type filesystem struct {
	pkg, mkfs, growTool string
	// mkfsArgs lay it out for the size that it may reach.
	mkfsArgs func(size, maxSize int64) []string
	growArgs func(Mount) ([]string, error)
	// span is how much of its device it covers, overhead included.
	span func(Mount) (int64, error)
	// limit fails if the filesystem would refuse to grow.
	limit func(Mount) (Limit, error)
	// id tells it from others across reboots, and does no I/O.
	id func(path string) ([]byte, error)
}

func filesystemOf(name string) (filesystem, error) {
	switch name {
	case "xfs":
		return filesystem{"xfsprogs", "mkfs.xfs", "xfs_growfs", xfsMkfsArgs, xfsGrowArgs, xfsSpan, xfsLimit, xfsID}, nil
	case "ext4":
		return filesystem{"e2fsprogs", "mkfs.ext4", "resize2fs", ext4MkfsArgs, ext4GrowArgs, ext4Span, ext4Limit, ext4ID}, nil
	case "btrfs":
		return filesystem{"btrfs-progs", "mkfs.btrfs", "btrfs", btrfsMkfsArgs, btrfsGrowArgs, btrfsSpan, btrfsLimit, btrfsID}, nil
	}
	return filesystem{}, &Refusal{fmt.Sprintf("the filesystem %q is not supported", name), "use xfs, ext4 or btrfs"}
}

// filesystemID is the same for a copy. One that can only be watched goes by its path.
func filesystemID(m Mount) (string, error) {
	fs, unsupported := filesystemOf(m.Filesystem)
	if unsupported != nil {
		fs.id = func(path string) ([]byte, error) { return []byte(path), nil }
	}
	id, err := fs.id(m.Path)
	return fmt.Sprintf("%s-%x", m.Filesystem, id), err
}

// journalSize is the journal that mkfs would give the maximum size, within what a small start can spare.
// mkfs writes all of it, at one volume's speed, so it is at most 512 MiB. Zero leaves it to mkfs.
func journalSize(size, wanted int64) int64 {
	if bytes := min(wanted, size/64, 512<<20) &^ (1<<20 - 1); bytes > 64<<20 {
		return bytes
	}
	return 0
}

// Format makes a filesystem that can grow to maxSize, on an LV that is marked as unformatted, and then takes the mark off.
func (n *Node) Format(ctx context.Context, vg string, lv LV, name string, maxSize int64) error {
	if err := n.mkfs(ctx, vg, lv, name, maxSize); err != nil {
		return err
	}
	return n.change(ctx, vg, "lvchange", "--deltag", unformattedTag, vg+"/"+lv.Name)
}

func (n *Node) mkfs(ctx context.Context, vg string, lv LV, name string, maxSize int64, args ...string) error {
	fs, err := filesystemOf(name)
	if err != nil || !lv.Unformatted {
		return fmt.Errorf("refusing to format %s/%s as %s", vg, lv.Name, name)
	}
	device := DevicePath(vg, lv.Name)
	_, err = n.run(ctx, vg, slices.Concat([]string{fs.mkfs}, fs.mkfsArgs(sizeOf(kernelName(device)), maxSize), args, []string{device})...)
	return err
}

// Probe names the filesystem on an active logical volume, or gives a Refusal.
func (n *Node) Probe(ctx context.Context, vg, lv string) (string, error) {
	out, err := n.run(ctx, vg, "blkid", "--probe", "--match-tag", "TYPE", "--output", "value", DevicePath(vg, lv))
	if failed, ok := errors.AsType[*CommandError](err); ok && failed.Message == "" {
		return "", &Refusal{fmt.Sprintf("%s/%s holds no filesystem that blkid can name", vg, lv), "look at it by hand; nothing was written to it"}
	} else if err != nil {
		return "", err
	}
	name := strings.TrimSpace(out)
	_, err = filesystemOf(name)
	return name, err
}

// Span asks a mounted filesystem how much of its device it covers, and runs no command. statfs cannot tell,
// because it leaves out the overhead.
func (n *Node) Span(m Mount) (int64, error) {
	fs, err := filesystemOf(m.Filesystem)
	if err != nil {
		return 0, err
	}
	return fs.span(m)
}

// Limit is how far a mount can grow.
type Limit struct {
	Size int64
	// Reason says what sets it, and Cure what would lift it.
	Reason, Cure string
	// FixedInodes means that growth would add no inodes.
	FixedInodes bool
}

func unlimited() Limit { return Limit{Size: math.MaxInt64} }

// Lower returns the lower of two limits.
func (l Limit) Lower(other Limit) Limit {
	fixed := l.FixedInodes || other.FixedInodes
	if other.Size < l.Size {
		l = other
	}
	l.FixedInodes = fixed
	return l
}

// Limit says how far a mounted filesystem can grow, and fails if it cannot at all. It runs no command.
func (n *Node) Limit(m Mount) (Limit, error) {
	fs, err := filesystemOf(m.Filesystem)
	if err != nil {
		return Limit{}, err
	}
	if err := checkInstalled(MissingTool{fs.growTool, fs.pkg}); err != nil {
		return Limit{}, err
	}
	if m.Filesystem == "xfs" {
		n.xfsChecksGroupLengths() // slow the first time, and Checkpoint must be quick
	}
	own, err := fs.limit(m)
	if err != nil {
		return Limit{}, err
	}
	quota, err := quotaLimit(m)
	return own.Lower(quota), err
}

// CheckGrowable is the one check of whether a mount can grow on this node, and how far. limitOf is Node.Limit.
func CheckGrowable(m Mount, g Group, limitOf func(Mount) (Limit, error)) (LV, Limit, error) {
	lv, refusal := g.Growable(m.LV)
	if refusal != nil && len(g.PVs) > 0 { // on no single disk, the filesystem has the better reason
		return lv, Limit{}, refusal
	}
	if lv.Balloon && !m.Balloon {
		return lv, Limit{}, &Refusal{
			m.Path + " shows the whole of a filesystem that was made to shrink, and its balloon with it",
			"unmount it, and mount it with the type highwater." + m.Filesystem,
		}
	}
	limit, err := limitOf(m)
	return lv, limit.Lower(g.Limit()), cmp.Or(err, refusal)
}

// GrowFilesystem grows a mounted filesystem to fill its device. Meanwhile watch is told whether a freeze holds that up.
func (n *Node) GrowFilesystem(ctx context.Context, m Mount, watch func(waiting bool)) error {
	fs, err := filesystemOf(m.Filesystem)
	if err != nil {
		return err
	}
	// Holding the mount keeps it from being unmounted: resize2fs would go on to resize it offline, which a crash does not survive.
	top, err := n.openMount(m)
	if err != nil {
		return err
	}
	defer top.Close()
	args, err := fs.growArgs(m)
	if err != nil {
		return err
	}
	return n.runWatched(ctx, m.Scope(), watch, append([]string{fs.growTool}, args...)...)
}

func ioctl(dir string, request uintptr, buf []byte) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return ioctlOn(f, request, buf)
}

func ioctlOn(f *os.File, request uintptr, buf []byte) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), request, uintptr(unsafe.Pointer(&buf[0]))); errno != 0 {
		return &os.PathError{Op: "ioctl", Path: f.Name(), Err: errno}
	}
	return nil
}
