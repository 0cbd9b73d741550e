package sim

import (
	"cmp"
	"slices"

	"highwater/internal/lab/fakeaws"
)

// Clone launches an instance from an image of this one, taken now without a shutdown. It has the same record, history
// and settings, and an untagged copy of every volume that is in a group. Its agent has not started.
// A copy lacks any space that LVM has yet to measure, which an agent may not take on a foreign volume.
// Instance store is not supported.
func (n *Node) Clone(cloud *fakeaws.Cloud, spec fakeaws.InstanceSpec, deleteOnTermination bool) (*Node, error) {
	release := n.take()
	clone := Launch(cloud, spec, n.settings)
	release()

	release = n.locked()
	clone.record, clone.history = n.record, n.history
	groups, mounts := n.copyLVM()
	release()

	for _, g := range groups {
		for _, pv := range g.pvs {
			pv.size = (pv.measured + gib - 1) / gib * gib
			id, err := clone.AddVolume(fakeaws.VolumeSpec{SizeGiB: int(pv.size / gib), DeleteOnTermination: deleteOnTermination})
			if err != nil {
				return nil, err
			}
			clone.replaceContent(id, pv)
		}
		clone.groups[g.name] = g
	}
	clone.mounts = mounts
	return clone, nil
}

// replaceContent makes content the medium of a volume that is plugged in.
func (m *Machine) replaceContent(id string, content *medium) {
	defer m.locked()()
	blank := m.media[id]
	content.id, content.path, content.foreign = id, blank.path, true
	m.media[id], m.plugged[slices.Index(m.plugged, blank)] = content, content
}

// copyLVM copies the groups and the mounts as a power cut would leave them: no command runs, and a filesystem
// that was being shrunk has its old size.
func (m *Machine) copyLVM() (groups []*group, mounts map[string]*volume) {
	mounts = map[string]*volume{}
	for _, old := range m.groups {
		g, copies := &group{name: old.name, changes: old.changes}, map[*medium]*medium{}
		for _, pv := range old.pvs {
			copies[pv] = new(*pv)
			copies[pv].group, g.pvs = g, append(g.pvs, copies[pv])
		}
		g.moving = copies[old.moving]
		for _, oldLV := range old.lvs {
			lv := new(*oldLV)
			lv.group, lv.segments, lv.span, lv.committed = g, nil, cmp.Or(lv.committed, lv.span), 0
			for _, oldSegment := range oldLV.segments {
				seg := segment{each: oldSegment.each}
				for _, pv := range oldSegment.pvs {
					seg.pvs = append(seg.pvs, copies[pv])
				}
				lv.segments = append(lv.segments, seg)
			}
			lv.powerCut()
			g.lvs = append(g.lvs, lv)
			for path, mounted := range m.mounts {
				if mounted == oldLV {
					mounts[path] = lv
				}
			}
		}
		groups = append(groups, g)
	}
	slices.SortFunc(groups, func(a, b *group) int { return cmp.Compare(a.name, b.name) })
	return groups, mounts
}
