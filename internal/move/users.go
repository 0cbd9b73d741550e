package move

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"highwater/internal/move/tree"
)

// usage is what uses the data at one moment.
type usage struct {
	// users has a line for each thing that must stop before the switch.
	users []string
	// writing has the inodes that are open for writing, or mapped and shared.
	writing map[uint64]bool
	// mounts are the mount points, in this namespace, among the users.
	mounts []string
}

// findUsers looks through every process, whatever its mount namespace. home is the path by which users know the folder.
func findUsers(s *tree.Survey, home string) (usage, error) {
	u := usage{writing: map[uint64]bool{}}
	p, err := locate(s.Top)
	if err != nil {
		return u, err
	}
	for _, m := range p.table {
		if m.ID != p.mount.ID && (p.isHeldBy(m, p.table, home) || m.Mountpoint != p.path && within(m.Mountpoint, p.path)) {
			u.users, u.mounts = append(u.users, "the mount at "+m.Mountpoint), append(u.mounts, m.Mountpoint)
		}
	}
	for _, pid := range processes() {
		if how := p.openedBy(pid, s, u.writing); how != "" {
			u.users = append(u.users, describe(pid)+" "+how)
		}
	}
	for pid, table := range otherNamespaces() {
		// A plain copy of the old mount becomes read-only with it, and most follow the switch.
		if i := slices.IndexFunc(table, func(m *mountinfo.Info) bool {
			return p.isHeldBy(m, table, home) && !p.isCopiedAs(m, table)
		}); i >= 0 {
			u.users = append(u.users, describe(pid)+" has it mounted at "+table[i].Mountpoint)
		}
	}
	exports, _ := os.ReadFile("/var/lib/nfs/etab")
	u.users = slices.Concat(u.users, p.loopDevices(s, u.writing), p.swapFiles(), p.exportedBy(string(exports), home))
	slices.Sort(u.users)
	return u, nil
}

// openedBy says how a process uses the folder, or is empty. It adds what the process could write to.
func (p place) openedBy(pid int, s *tree.Survey, writing map[uint64]bool) (how string) {
	dir := fmt.Sprintf("/proc/%d/", pid)
	check := func(link, format string, writes func() bool) {
		var st unix.Statx_t // which must not wait for a network filesystem
		if unix.Statx(unix.AT_FDCWD, dir+link, unix.AT_STATX_DONT_SYNC, unix.STATX_INO, &st) != nil {
			return
		} else if unix.Mkdev(st.Dev_major, st.Dev_minor) != s.Device {
			return
		} else if name, _ := os.Readlink(dir + link); p.has(s, st.Ino, name) {
			how = cmp.Or(how, fmt.Sprintf(format, name))
			writing[st.Ino] = writing[st.Ino] || writes()
		}
	}
	open, _ := os.ReadDir(dir + "fd")
	for _, fd := range open {
		check("fd/"+fd.Name(), "has %s open", func() bool {
			link, err := fd.Info()
			return err != nil || link.Mode()&0o200 != 0
		})
	}
	if maps, err := os.Open(dir + "maps"); err == nil {
		defer maps.Close()
		device := fmt.Sprintf("%02x:%02x", p.mount.Major, p.mount.Minor)
		for lines := bufio.NewScanner(maps); lines.Scan(); {
			if f := strings.Fields(lines.Text()); len(f) > 5 && f[3] == device {
				if inode, _ := strconv.ParseUint(f[4], 10, 64); p.has(s, inode, f[5]) {
					how = cmp.Or(how, "has "+strings.Join(f[5:], " ")+" mapped")
					writing[inode] = writing[inode] || strings.HasSuffix(f[1], "s")
				}
			}
		}
	}
	for _, link := range []string{"cwd", "root"} {
		check(link, "works in %s", func() bool { return false })
	}
	return how
}

// processes leaves this one out.
func processes() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil && pid != os.Getpid() {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

// otherNamespaces has the mount table of each, by its first process.
func otherNamespaces() map[int][]*mountinfo.Info {
	own, _ := os.Readlink("/proc/self/ns/mnt")
	seen, tables := map[string]bool{own: true, "": true}, map[int][]*mountinfo.Info{}
	for _, pid := range processes() {
		if namespace, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", pid)); !seen[namespace] {
			if f, err := os.Open(fmt.Sprintf("/proc/%d/mountinfo", pid)); err == nil {
				tables[pid], err = mountinfo.GetMountsFromReader(f, nil)
				seen[namespace] = err == nil
				f.Close()
			}
		}
	}
	return tables
}

// describe names a process, and its service if it has one.
func describe(pid int) string {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	group, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	text := fmt.Sprintf("%s (process %d", strings.TrimSpace(string(name)), pid)
	if unit := filepath.Base(strings.TrimSpace(string(group))); strings.HasSuffix(unit, ".service") {
		text += ", " + unit
	}
	return text + ")"
}
