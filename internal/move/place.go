package move

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"highwater/agent/settings"
	"highwater/internal/move/tree"
)

// place is a folder as the kernel's mount tables name it.
type place struct {
	path string
	// mount holds it, and root is its path from the top of that filesystem.
	mount mountinfo.Info
	root  string
	// table has the mounts of the namespace in which it has that path.
	table []*mountinfo.Info
}

func locate(path string) (place, error) {
	table, err := mountinfo.GetMounts(nil)
	return placeIn(table, path), err
}

func placeIn(table []*mountinfo.Info, path string) place {
	p := place{path: path, table: table}
	for _, m := range table {
		if within(path, m.Mountpoint) && len(m.Mountpoint) >= len(p.mount.Mountpoint) {
			p.mount = *m
		}
	}
	p.root = filepath.Join(p.mount.Root, strings.TrimPrefix(path, p.mount.Mountpoint))
	return p
}

func (p place) isMount() bool { return p.mount.Mountpoint == p.path }

func (p place) sameFilesystem(m *mountinfo.Info) bool {
	return m.Major == p.mount.Major && m.Minor == p.mount.Minor
}

func within(path, folder string) bool {
	return path == folder || strings.HasPrefix(path, strings.TrimSuffix(folder, "/")+"/")
}

// has says whether a file of the same filesystem is in the folder.
func (p place) has(s *tree.Survey, inode uint64, name string) bool {
	return p.isMount() || s.Has(inode) || within(name, p.path)
}

// contains says whether a path, with the mounts of a table, leads into the folder, which its users know as home.
func (p place) contains(path string, table []*mountinfo.Info, home string) bool {
	return slices.ContainsFunc([]string{path, settings.Resolve(path)}, func(path string) bool {
		there := placeIn(table, path)
		return within(path, home) || p.sameFilesystem(&there.mount) && within(there.root, p.root)
	})
}

// isHeldBy says whether a mount of a table shows the folder or a part of it, or is an overlay with a layer there.
func (p place) isHeldBy(m *mountinfo.Info, table []*mountinfo.Info, home string) bool {
	if m.FSType != "overlay" {
		return p.sameFilesystem(m) && within(m.Root, p.root)
	}
	// The layers are as they were typed, by whoever mounted it, here or in that namespace.
	layers := strings.FieldsFunc(m.VFSOptions, func(r rune) bool { return strings.ContainsRune(",:=", r) })
	return slices.ContainsFunc(layers, func(layer string) bool {
		layer = unescape(layer)
		return filepath.IsAbs(layer) && (p.contains(layer, p.table, home) || p.contains(layer, table, home))
	})
}

// isCopiedAs says that another namespace has a mount only because it began as a copy of this one, as a service with PrivateTmp does.
// A mount that is attached to another folder was asked for, as a container's volume is, and cannot follow the switch.
func (p place) isCopiedAs(m *mountinfo.Info, table []*mountinfo.Info) bool {
	beneath := func(m *mountinfo.Info, table []*mountinfo.Info) place {
		return placeIn(slices.DeleteFunc(slices.Clone(table), func(parent *mountinfo.Info) bool { return parent.ID != m.Parent }), m.Mountpoint)
	}
	here, there := beneath(&p.mount, p.table), beneath(m, table)
	return p.isMount() && p.sameFilesystem(m) && m.Root == p.root && here.sameFilesystem(&there.mount) && here.root == there.root
}
