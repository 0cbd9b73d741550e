package move

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"highwater/internal/move/tree"
)

// These users are the kernel's own: no process has their files open, and a rename does not stop them.

// loopDevices goes by inode, since a device's file may have been named in another namespace. It adds those files to writing.
func (p place) loopDevices(s *tree.Survey, writing map[uint64]bool) (users []string) {
	loops, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, loop := range loops {
		text, _ := os.ReadFile(loop)
		device, file := "/dev/"+strings.Split(loop, "/")[3], strings.TrimSpace(string(text))
		here := within(file, p.path)
		if f, err := os.Open(device); err == nil {
			if info, err := unix.IoctlLoopGetStatus64(int(f.Fd())); err == nil && info.Device == s.Device && p.has(s, info.Inode, file) {
				here, writing[info.Inode] = true, true
			}
			f.Close()
		}
		if here {
			users = append(users, "the loop device "+device+" on "+file)
		}
	}
	return users
}

func (p place) swapFiles() (users []string) {
	swaps, _ := os.ReadFile("/proc/swaps")
	for line := range strings.Lines(string(swaps)) {
		if file := unescape(strings.Fields(line)[0]); within(file, p.path) {
			users = append(users, "swap space on "+file)
		}
	}
	return users
}

// exportedBy names the exports at, under or above the folder. A client's handles outlast a rename.
func (p place) exportedBy(etab, home string) (users []string) {
	for line := range strings.Lines(etab) {
		if fields := strings.Fields(line); len(fields) > 1 {
			if export := unescape(fields[0]); within(home, export) || p.contains(export, p.table, home) {
				users = append(users, "the NFS export of "+export)
			}
		}
	}
	slices.Sort(users)
	return slices.Compact(users)
}

// unescape reads a path as the kernel's tables spell it.
func unescape(path string) string {
	return strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\054`, ",", `\134`, `\`).Replace(path)
}
