package lvm

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

const kubeletDir = "/var/lib/kubelet"

// HostsKubelet says whether the kubelet or containerd keep their data on a mount's filesystem.
func (n *Node) HostsKubelet(m Mount) bool {
	dirs := []string{kubeletDir, "/var/lib/containerd", "/var/lib/rancher"}
	if _, err := os.Stat(kubeletDir); err == nil { // which a kubelet makes whatever its root directory
		dirs = append(dirs, flagValue(kubeletArgs(), "--root-dir"))
	}
	if config, err := os.ReadFile("/etc/containerd/config.toml"); err == nil {
		if root := regexp.MustCompile(`(?m)^root\s*=\s*["']([^"']+)`).FindSubmatch(config); root != nil {
			dirs = append(dirs, string(root[1]))
		}
	}
	dirs = slices.DeleteFunc(dirs, func(dir string) bool { _, err := os.Stat(dir); return err != nil })
	if len(dirs) == 0 {
		return false
	}
	mounts, _ := mountinfo.GetMounts(nil) // the mount's reading reports a failure
	return len(mounts) > 0 && slices.ContainsFunc(dirs, func(dir string) bool { return liesOn(mounts, dir, m.Path) })
}

// liesOn says whether a file exists, and is on the same filesystem as a mount point.
func liesOn(mounts []*mountinfo.Info, file, mountPoint string) bool {
	path, err := filepath.EvalSymlinks(file)
	return err == nil && sameFilesystem(mountOf(mounts, path), mountOf(mounts, mountPoint))
}

// sameFilesystem is true of bind mounts and of btrfs's subvolumes too.
func sameFilesystem(a, b mountinfo.Info) bool { return a.Major == b.Major && a.Minor == b.Minor }

// mountOf finds the mount that holds a path.
func mountOf(mounts []*mountinfo.Info, path string) (found mountinfo.Info) {
	for _, m := range mounts {
		if strings.HasPrefix(path+"/", strings.TrimSuffix(m.Mountpoint, "/")+"/") && len(m.Mountpoint) >= len(found.Mountpoint) {
			found = *m
		}
	}
	return found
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
