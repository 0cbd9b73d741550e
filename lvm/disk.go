package lvm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const sysBlock = "/sys/class/block"

// Disk is a whole block device.
type Disk struct {
	Path string `json:"path"`
	// Serial is empty on Xen.
	Serial string `json:"serial,omitempty"`
	Size   int64  `json:"size"`
	// InstanceStore means that it is instance store.
	InstanceStore bool `json:"store,omitempty"`
}

// Is says whether two readings show one disk. Only without a serial does the name count, since a boot can change it.
func (d Disk) Is(other Disk) bool {
	return d.Serial == other.Serial && (d.Serial != "" || d.Path == other.Path && d.Size == other.Size)
}

// Disks lists the disks as the kernel sees them now. It does not use udev's links, which can lag and point
// at another volume.
func (n *Node) Disks() ([]Disk, error) {
	entries, err := os.ReadDir("/sys/block")
	if err != nil {
		return nil, err
	}
	var disks []Disk
	for _, e := range entries {
		name := e.Name()
		if strings.HasPrefix(name, "dm-") || strings.HasPrefix(name, "loop") {
			continue
		}
		d := diskOf(name)
		if _, err := os.Stat(d.Path); err == nil && d.Size > 0 {
			disks = append(disks, d)
		}
	}
	return disks, nil
}

// FindDisk gives the first of a node's disks that matches.
func FindDisk(node interface{ Disks() ([]Disk, error) }, match func(Disk) bool) (Disk, bool, error) {
	disks, err := node.Disks()
	if i := slices.IndexFunc(disks, match); i >= 0 {
		return disks[i], true, nil
	}
	return Disk{}, false, err
}

// Names joins the paths of disks for a message.
func Names(disks []Disk) string { return strings.Join(paths(disks), ", ") }

func diskOf(name string) Disk {
	d := Disk{Path: "/dev/" + name, Serial: serialOf(name), Size: sizeOf(name)}
	d.InstanceStore = !strings.HasPrefix(d.Serial, "vol") &&
		(strings.HasPrefix(d.Serial, "AWS") || strings.Contains(attribute(name, "device/model"), "Instance Storage"))
	return d
}

// attribute is empty if the device has no such attribute, or has gone.
func attribute(name, attr string) string {
	text, _ := os.ReadFile(filepath.Join(sysBlock, name, attr))
	return strings.TrimSpace(string(text))
}

func serialOf(name string) string {
	if nvme := attribute(name, "device/serial"); nvme != "" {
		return nvme
	}
	return attribute(name, "serial")
}

func sizeOf(name string) int64 {
	sectors, _ := strconv.ParseInt(attribute(name, "size"), 10, 64)
	return sectors * 512
}

// kernelName is the name in sysfs of the device behind a path, or empty. It goes by the device's number,
// since one device has many names.
func kernelName(device string) string {
	var st unix.Stat_t
	if unix.Stat(device, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFBLK {
		return ""
	}
	return nameOfNumber(int(unix.Major(st.Rdev)), int(unix.Minor(st.Rdev)))
}

func nameOfNumber(major, minor int) string {
	target, err := os.Readlink(fmt.Sprintf("/sys/dev/block/%d:%d", major, minor))
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}

// nextDiskNames foresees the names of the next volume to be attached: the kernel's first, and then udev's links.
func nextDiskNames() []string {
	exists := func(pattern string) bool { found, _ := filepath.Glob(pattern); return len(found) > 0 }
	const serial = "vol0123456789abcdef0"
	names := []string{"/dev/xvdbz"}
	switch {
	case exists("/sys/block/xvd*"): // on Xen, only instance store is NVMe
	case exists("/sys/block/nvme*"):
		i := 1
		for exists(fmt.Sprintf("/sys/block/nvme%dn1", i)) {
			i++
		}
		names = []string{fmt.Sprintf("/dev/nvme%dn1", i), "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_" + serial}
	case exists("/sys/block/vd*"):
		letter := 'b'
		for exists(fmt.Sprintf("/sys/block/vd%c", letter)) {
			letter++
		}
		names = []string{fmt.Sprintf("/dev/vd%c", letter), "/dev/disk/by-id/virtio-" + serial}
	}
	if exists("/etc/udev/rules.d/*ec2-nvme*") || exists("/usr/lib/udev/rules.d/*ec2-nvme*") { // Amazon's link to the attachment name
		names = append(names, "/dev/xvdbz")
	}
	return names
}

// wholeDisk is the disk that holds a partition, or the device itself.
func wholeDisk(name string) string {
	dir, err := filepath.EvalSymlinks(filepath.Join(sysBlock, name))
	if err != nil || attribute(name, "partition") == "" {
		return name
	}
	return filepath.Base(filepath.Dir(dir))
}

// DisksUnder lists the disks that a mount's device lies on, through any layers. It needs no root.
func (n *Node) DisksUnder(m Mount) (disks []Disk) {
	for names := []string{kernelName(m.Device())}; len(names) > 0 && names[0] != ""; names = names[1:] {
		disk := wholeDisk(names[0])
		below, _ := os.ReadDir(filepath.Join(sysBlock, disk, "slaves"))
		for _, entry := range below {
			names = append(names, entry.Name())
		}
		if d := diskOf(disk); len(below) == 0 && !slices.Contains(disks, d) {
			disks = append(disks, d)
		}
	}
	return disks
}

// Content is what a disk holds. The zero value is blank.
type Content struct {
	// Noise means that random bytes happen to read as an Atari partition table, which has no magic number.
	// A new encrypted volume reads as random bytes.
	Noise bool
	// Orphan means an LVM label that belongs to no volume group.
	Orphan bool
	// Torn means a label that is marked as in use, by no group that LVM can find. LVM sets the mark before it
	// writes the group, so a power cut can leave one. Holds is set too: only its buyer knows that it has no data.
	Torn bool
	// Group is the volume group that it is a part of, if any.
	Group string
	// Holds describes anything else. A disk that holds something is never written, detached or deleted.
	Holds string
}

// Inspect reads a disk's signatures. scope is the volume group whose earlier commands must end first.
func (n *Node) Inspect(ctx context.Context, scope string, d Disk) (Content, error) {
	// blkid gives the same exit code for a blank device and for one that it cannot read.
	if _, err := readHead(d.Path); err != nil {
		return Content{}, err
	}
	out, err := n.run(ctx, scope, "blkid", "--probe", "--output", "export", d.Path)
	if failed, ok := errors.AsType[*CommandError](err); ok && failed.Exit == 8 {
		return Content{Holds: "several signatures"}, nil
	} else if err != nil && (!ok || failed.Exit != 2 || failed.Message != "") {
		return Content{}, err
	}
	found := map[string]string{}
	for line := range strings.Lines(out) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		found[key] = value
	}
	switch kind, table := found["TYPE"], found["PTTYPE"]; {
	case kind == "LVM2_member":
		return n.inspectPV(ctx, scope, d)
	case kind != "":
		return Content{Holds: "a signature of " + kind}, nil
	case table != "" && table != "atari":
		return Content{Holds: "a " + table + " partition table"}, nil
	case inUse(d.Path):
		return Content{Holds: "something that has it open"}, nil
	default:
		return Content{Noise: table == "atari"}, nil
	}
}

func (n *Node) inspectPV(ctx context.Context, scope string, d Disk) (Content, error) {
	// A devices file must not hide a volume group from this question.
	r, err := n.report(ctx, scope, `devices{use_devicesfile=0}`, "pvs", "-o", "vg_name,pv_in_use", d.Path)
	if err != nil {
		return Content{}, err
	} else if len(r.Report) != 1 || len(r.Report[0].PV) != 1 {
		return Content{}, fmt.Errorf("LVM's report on %s does not describe exactly one physical volume", d.Path)
	}
	switch pv := r.Report[0].PV[0]; {
	case pv.Group == unknown, pv.Group == "" && pv.InUse != "0":
		return Content{Torn: true, Holds: "a part of an unknown volume group"}, nil
	case pv.Group != "":
		return Content{Group: pv.Group, Holds: "a part of the volume group " + pv.Group}, nil
	}
	return Content{Orphan: true}, nil
}

// ClearNoise removes a chance Atari table and no other signature, so that LVM needs no --yes,
// with which it would wipe anything.
func (n *Node) ClearNoise(ctx context.Context, scope string, d Disk) error {
	_, err := n.run(ctx, scope, "wipefs", "--all", "--types", "atari", d.Path)
	return err
}

// inUse says whether a filesystem, in any namespace, or another device holds the device.
func inUse(device string) bool {
	fd, err := unix.Open(device, unix.O_RDONLY|unix.O_EXCL|unix.O_CLOEXEC, 0)
	if err == nil {
		unix.Close(fd)
	}
	return errors.Is(err, unix.EBUSY)
}

// readHead reads the part of a device that holds LVM's label and metadata header with any page size.
func readHead(device string) ([]byte, error) { return readDirect(device, 0, 68<<10) }

// readDirect bypasses the page cache, as LVM's writes do.
func readDirect(device string, offset int64, size int) ([]byte, error) {
	f, err := os.OpenFile(device, os.O_RDONLY|unix.O_DIRECT, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var data []byte
	err = withAligned(size, func(aligned []byte) error {
		_, err := f.ReadAt(aligned, offset)
		data = slices.Clone(aligned)
		return err
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}

// writeDirect is for a device that was opened with O_DIRECT.
func writeDirect(device *os.File, offset int64, data []byte) error {
	return withAligned(len(data), func(aligned []byte) error {
		copy(aligned, data)
		_, err := device.WriteAt(aligned, offset)
		return err
	})
}

func withAligned(size int, use func([]byte) error) error {
	aligned, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return fmt.Errorf("mmap: %w", err)
	}
	defer func() { _ = unix.Munmap(aligned) }()
	return use(aligned)
}
