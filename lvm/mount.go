package lvm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/shirou/gopsutil/v3/disk"
	"golang.org/x/sys/unix"
)

// ErrNotMounted means that the path is not a mount point.
var ErrNotMounted = errors.New("nothing is mounted there")

// Mount is a mounted filesystem.
type Mount struct {
	Path, Filesystem string
	// VG and LV are empty unless it is on a logical volume. Plain is then its disk or partition, if it has just one.
	VG, LV, Plain string
	// OnRoot means that it is another view of the root filesystem, as a bind mount is.
	OnRoot bool
	// Balloon means that it shows only the users' folder of an XFS or ext4 that can shrink.
	Balloon bool
	// UUID names the logical volume, or else the filesystem, across renames and reboots.
	UUID string
	// Size is that of the device that the kernel has loaded.
	Size int64
	// DiskSize is that of the disk under Plain.
	DiskSize  int64
	Suspended bool
	// Options are for a mount that has no line in fstab. Empty means the defaults.
	Options string
	// Unfinished means that it is being made. A line in fstab for a logical volume that is gone is then from an earlier attempt.
	Unfinished bool
	// KernelOptions are the filesystem's own, as it is mounted now.
	KernelOptions string
}

// Device is the filesystem's device. It is empty if that lies on none, or on several.
func (m Mount) Device() string {
	if m.VG == "" {
		return m.Plain
	}
	return DevicePath(m.VG, m.LV)
}

// Place names what it lies on, for a message.
func (m Mount) Place() string {
	if m.VG == "" {
		return cmp.Or(m.Plain, "no single disk")
	}
	return m.VG + "/" + m.LV
}

// Covers says whether watching this mount grows another too, because they are one filesystem. Without LVM, a copy has the same UUID.
func (m Mount) Covers(other Mount) bool {
	return m.UUID != "" && m.UUID == other.UUID && m.Device() == other.Device() && (m.VG != "" || !m.OnRoot)
}

// Scope is the name of the lock that its commands share.
func (m Mount) Scope() string { return cmp.Or(m.VG, "@"+m.UUID) }

// Locate finds what is mounted at a path, without any I/O or command. It takes any filesystem.
func (n *Node) Locate(path string) (Mount, error) {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != path && m.Mountpoint != "/", false })
	if err != nil {
		return Mount{}, err
	}
	top := mountOf(mounts, path)
	if top.Mountpoint != path || top.FSType == "autofs" {
		return Mount{}, fmt.Errorf("%s: %w", path, ErrNotMounted)
	}
	m := Mount{Path: path, Filesystem: top.FSType, KernelOptions: top.VFSOptions}
	m.OnRoot = path != "/" && sameFilesystem(top, mountOf(mounts, "/"))
	name := nameOfNumber(top.Major, top.Minor)
	if top.FSType == "btrfs" {
		name, err = btrfsKernelName(path)
	}
	if m.UUID, m.Size = uuidOf(name), sizeOf(name); m.UUID != "" {
		m.VG, m.LV = splitMapperName(attribute(name, "dm/name"))
		m.Balloon = top.Root == "/"+filesFolder
		m.Suspended = attribute(name, "dm/suspended") == "1"
	} else if err == nil {
		if m.UUID, err = filesystemID(m); name != "" {
			m.Plain, m.DiskSize = "/dev/"+name, sizeOf(wholeDisk(name))
		}
	}
	if errors.Is(err, unix.ENOTTY) {
		return Mount{}, fmt.Errorf("%s: %w", path, ErrNotMounted) // since a moment ago
	}
	return m, err
}

// MountPoints has one path for each filesystem that lies on a disk and can be written: its first, unless that shows only a part of it.
func (n *Node) MountPoints() ([]string, error) {
	mounts, err := mountinfo.GetMounts(nil)
	var first []*mountinfo.Info
	for _, m := range mounts {
		onDisk := m.FSType == "btrfs" || m.FSType == "zfs" || nameOfNumber(m.Major, m.Minor) != ""
		if !onDisk || slices.Contains([]string{"squashfs", "iso9660", "erofs"}, m.FSType) || mountOf(mounts, m.Mountpoint).ID != m.ID {
			continue
		}
		switch i := slices.IndexFunc(first, func(other *mountinfo.Info) bool { return sameFilesystem(*other, *m) }); {
		case i < 0:
			first = append(first, m)
		case m.Mountpoint == "/", first[i].Mountpoint != "/" && first[i].Root != "/" && m.Root == "/":
			first[i] = m
		}
	}
	var paths []string
	for _, m := range first {
		paths = append(paths, m.Mountpoint)
	}
	return slices.Sorted(slices.Values(paths)), err
}

// openMount opens a mount's top folder, and makes sure that it is the one meant.
func (n *Node) openMount(m Mount) (*os.File, error) {
	top, err := os.Open(m.Path)
	if err != nil {
		return nil, err
	}
	now, err := n.Locate(m.Path)
	if err == nil && now.UUID != m.UUID {
		err = fmt.Errorf("%s: %w", cmp.Or(m.Device(), m.Path), ErrNotMounted)
	}
	if err != nil {
		top.Close()
		return nil, err
	}
	return top, nil
}

// uuidOf is empty unless the device is an active logical volume.
func uuidOf(name string) string {
	if uuid, ok := strings.CutPrefix(attribute(name, "dm/uuid"), "LVM-"); ok {
		return uuid
	}
	return ""
}

// Usage is one reading of a filesystem. Blocks reserved for root count as used.
type Usage struct {
	Size, Used int64
	// Taken is what files and metadata take. Unlike Used, it does not jump while btrfs is being shrunk.
	Taken              int64
	Inodes, InodesUsed int64
	// MetadataUsed and MetadataFree are for btrfs, which can run out of room for metadata while df shows free space.
	// The room is what its metadata chunks have left, and the space that no chunk has taken yet.
	MetadataUsed, MetadataFree int64
	// Balloon is what the filesystem's balloon holds. It is no part of the figures above.
	Balloon  int64
	ReadOnly bool
	// ID tells filesystems apart: after an unmount, the path reads as the filesystem beneath it.
	ID [2]int32
}

// Usage reads a filesystem. It blocks for as long as the filesystem hangs.
func (n *Node) Usage(path string) (Usage, error) {
	u, err := disk.Usage(path)
	if err != nil {
		return Usage{}, &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	var st unix.Statfs_t
	if err := unix.Statfs(path, &st); err != nil {
		return Usage{}, &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	if u.Total == 0 || u.Free > u.Total {
		return Usage{}, fmt.Errorf("statfs %s: %d of %d bytes free makes no sense", path, u.Free, u.Total)
	}
	usage := Usage{
		Size: int64(u.Total), Used: int64(u.Total - u.Free), Taken: int64(u.Used), Inodes: int64(u.InodesTotal), InodesUsed: int64(u.InodesUsed),
		ReadOnly: st.Flags&unix.ST_RDONLY != 0, ID: st.Fsid.Val,
	}
	if uint32(st.Type) == unix.BTRFS_SUPER_MAGIC {
		err = withBtrfs(path, func(b btrfs) error { return b.complete(&usage) })
	}
	if _, several := errors.AsType[*Refusal](err); several { // Limit refuses a btrfs on several devices; it can still be watched
		err = nil
	}
	return usage, err
}

// Busy refuses a mount that could not be removed now, because a process or another mount uses it.
func (n *Node) Busy(m Mount) error {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return err
	}
	inside := func(path string) bool { return path == m.Path || strings.HasPrefix(path, m.Path+"/") }
	if i := slices.IndexFunc(mounts, func(other *mountinfo.Info) bool {
		same := slices.ContainsFunc(mounts, func(own *mountinfo.Info) bool {
			return own.Mountpoint == m.Path && own.Major == other.Major && own.Minor == other.Minor
		})
		return other.Mountpoint != m.Path && (inside(other.Mountpoint) || same || other.Source == m.Device())
	}); i >= 0 {
		return &Refusal{fmt.Sprintf("%s is busy with the mount at %s", m.Path, mounts[i].Mountpoint), "unmount that first"}
	}
	if pid := userOf(inside); pid != "" {
		return &Refusal{fmt.Sprintf("%s is busy: process %s uses it", m.Path, pid), "stop what uses it; fuser -vm lists it"}
	}
	return nil
}

// userOf gives early and friendly word of a process that it can see. umount has the last word.
func userOf(inside func(string) bool) string {
	processes, _ := os.ReadDir("/proc")
	for _, p := range processes {
		if name := p.Name(); name[0] > '9' || name == strconv.Itoa(os.Getpid()) { // a reading may have the mount open
			continue
		}
		dir := "/proc/" + p.Name()
		links := []string{dir + "/cwd"}
		open, _ := os.ReadDir(dir + "/fd")
		for _, fd := range open {
			links = append(links, dir+"/fd/"+fd.Name())
		}
		for _, link := range links {
			if target, err := os.Readlink(link); err == nil && inside(target) {
				return p.Name()
			}
		}
	}
	return ""
}
