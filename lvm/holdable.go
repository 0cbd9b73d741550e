package lvm

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/shirou/gopsutil/v3/mem"
)

// vital is a path that must stay writable, or the node could not go on to bring the space.
type vital struct{ path, user string }

// CheckHoldable refuses a filesystem that the node itself writes to.
func (f *Freezer) CheckHoldable(m Mount) error {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return err
	}
	for _, v := range f.vitalPaths() {
		if liesOn(mounts, v.path, m.Path) {
			return &Refusal{v.user + " writes to it, at " + v.path, "keep more space free there, with min_free"}
		}
	}
	return nil
}

func (f *Freezer) vitalPaths() (list []vital) {
	add := func(user string, paths ...string) {
		for _, path := range paths {
			if filepath.IsAbs(path) {
				list = append(list, vital{path, user})
			}
		}
	}
	add("the system", "/", "/run", filepath.Dir(f.Node.Fstab))
	add("the agent", f.StateDir, f.Node.LockDir, "/proc/self/fd/2")
	add("LVM", f.Node.ConfigDir)
	if c := f.Node.knownConfig.Load(); c != nil {
		for _, key := range []string{"global/locking_dir", "backup/backup_dir", "backup/archive_dir", "log/file"} {
			add("LVM", c.values[key]...)
		}
	}
	journals, _ := filepath.Glob("/var/log/journal/*")
	add("the journal", append(journals, "/var/log/journal")...)
	swaps, _ := os.ReadFile("/proc/swaps")
	for line := range strings.Lines(string(swaps)) {
		add("swap", strings.ReplaceAll(strings.Fields(line)[0], `\040`, " "))
	}
	add("the kubelet", kubeletDir, kubeletDir+"/pods", "/var/log/pods")
	if args := kubeletArgs(); args != nil {
		root := flagValue(args, "--root-dir")
		add("the kubelet", root, filepath.Join(root, "pods"))
		add("the kubelet's container runtime", "/var/lib/containerd", "/var/lib/containers")
	}
	return list
}

// Unwritten is the most that a freeze would have to write out. The kernel gives only the sum for all filesystems.
func (*Freezer) Unwritten() (int64, error) {
	m, err := mem.VirtualMemory()
	if err != nil {
		return 0, err
	}
	return int64(m.Dirty + m.WriteBack), nil
}
