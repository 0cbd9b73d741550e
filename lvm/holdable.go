package lvm

import (
	"os"
	"path/filepath"
	"slices"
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
	own := mountOf(mounts, m.Path)
	if _, found, _ := topProject(m.Path, own.VFSOptions); found { // each growth reads it, and that waits for a thaw
		return &Refusal{"its top directory has a project quota, which cannot be read during a freeze", "put the quota on a folder below"}
	}
	for _, v := range f.vitalPaths() {
		path, err := filepath.EvalSymlinks(v.path)
		if other := mountOf(mounts, path); err == nil && other.Major == own.Major && other.Minor == own.Minor {
			return &Refusal{v.user + " writes to it, at " + v.path, "keep more space free there, with min_free"}
		}
	}
	return nil
}

// mountOf finds the mount that holds a path. Its device number is the same for bind mounts and for btrfs's subvolumes.
func mountOf(mounts []*mountinfo.Info, path string) (found mountinfo.Info) {
	for _, m := range mounts {
		if strings.HasPrefix(path+"/", strings.TrimSuffix(m.Mountpoint, "/")+"/") && len(m.Mountpoint) >= len(found.Mountpoint) {
			found = *m
		}
	}
	return found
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
	add("the kubelet", "/var/lib/kubelet", "/var/lib/kubelet/pods", "/var/log/pods")
	if args := kubeletArgs(); args != nil {
		root := flagValue(args, "--root-dir")
		add("the kubelet", root, filepath.Join(root, "pods"))
		add("the kubelet's container runtime", "/var/lib/containerd", "/var/lib/containers")
	}
	return list
}

// kubeletArgs is nil if none is running.
func kubeletArgs() []string {
	names, _ := filepath.Glob("/proc/[0-9]*/comm")
	for _, name := range names {
		if comm, _ := os.ReadFile(name); string(comm) == "kubelet\n" {
			line, _ := os.ReadFile(filepath.Join(filepath.Dir(name), "cmdline"))
			return strings.Split(string(line), "\x00")
		}
	}
	return nil
}

func flagValue(args []string, flag string) string {
	for i, arg := range slices.Backward(args) {
		if value, ok := strings.CutPrefix(arg, flag+"="); ok {
			return value
		} else if arg == flag && i+1 < len(args) {
			return args[i+1]
		}
	}
	return ""
}

// Unwritten is the most that a freeze would have to write out. The kernel gives only the sum for all filesystems.
func (*Freezer) Unwritten() (int64, error) {
	m, err := mem.VirtualMemory()
	if err != nil {
		return 0, err
	}
	return int64(m.Dirty + m.WriteBack), nil
}
