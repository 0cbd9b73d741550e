package estimate

import (
	"cmp"
	"slices"
	"strings"

	"highwater/internal/input"
)

// LeftOut is a series that is in no figure.
type LeftOut struct {
	Name string `json:"name"`
	// Why follows "because".
	Why string `json:"why"`
}

// choose counts each filesystem once, at its shortest path, and only those that can lie on EBS and grow.
func choose(all []input.Disk) (disks []input.Disk, leftOut []LeftOut) {
	all, leftOut = slices.Clone(all), []LeftOut{}
	slices.SortStableFunc(all, func(a, b input.Disk) int { return cmp.Compare(len(a.Mount), len(b.Mount)) })
	onDevice := map[[3]string][]input.Disk{}
	for _, d := range all {
		why, device := unfit(d), [3]string{d.Labels["cluster"], d.Host, d.Device}
		if slices.ContainsFunc(onDevice[device], func(other input.Disk) bool { return overlap(d, other) }) {
			why = cmp.Or(why, "it is a bind mount, or another view of one disk")
		} else if d.Device != "" && (d.Host != "" || d.Name == d.Mount) {
			onDevice[device] = append(onDevice[device], d)
		}
		if why != "" {
			leftOut = append(leftOut, LeftOut{d.Name, why})
		} else {
			disks = append(disks, d)
		}
	}
	return disks, leftOut
}

func overlap(a, b input.Disk) bool {
	return a.Start < b.Start+b.Trace.Seconds() && b.Start < a.Start+a.Trace.Seconds()
}

func unfit(d input.Disk) string {
	under := func(dir string) bool { return strings.HasPrefix(d.Mount+"/", dir+"/") }
	switch device := strings.TrimPrefix(d.Device, "/dev/"); {
	case !slices.Contains([]string{"", "xfs", "ext2", "ext3", "ext4", "btrfs"}, strings.ToLower(d.Filesystem)),
		slices.Contains([]string{"tmpfs", "devtmpfs", "udev", "overlay", "shm", "none", "efivarfs", "total"}, device),
		strings.HasPrefix(device, "loop"), strings.Contains(device, ":/"),
		d.Filesystem == "" && slices.ContainsFunc([]string{"/proc", "/sys", "/dev", "/run", "/snap"}, under):
		return "it is not XFS, ext4 or btrfs on a disk"
	case under("/boot"):
		return "it is a boot partition"
	case strings.Contains(d.Mount, "/kubernetes.io"):
		return "it is a volume of Kubernetes, which Highwater does not grow"
	case d.Fault != nil:
		return d.Fault.Error()
	case d.Size == 0:
		return "its size is not known: export that too, or give --size"
	}
	return ""
}
