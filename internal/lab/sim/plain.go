package sim

import (
	"context"
	"errors"
	"maps"
	"slices"

	"highwater/internal/lab/fakeaws"
	"highwater/lvm"
)

// partitionTakes is what a table and the small partitions before the large one take of a disk.
const partitionTakes = 13 << 20

// Plain says how a filesystem without LVM lies on its volume.
type Plain int

// The ways. Blocked has another partition behind it.
const (
	WholeDisk Plain = iota
	OnGPT
	OnMBR
	Blocked
)

// plain is the device of a filesystem without LVM.
type plain struct {
	disk *medium
	way  Plain
	// partition is the size of its partition.
	partition int64
}

func (p *plain) device() string {
	if p.way == WholeDisk {
		return p.disk.path
	}
	return p.disk.path + "p1"
}

func (p *plain) diskLimit() int64 {
	if p.way == OnMBR {
		return 2048 * gib
	}
	return 1 << 62
}

func (p *plain) room() int64 {
	switch p.way {
	case WholeDisk:
		return p.disk.size
	case Blocked:
		return p.partition
	default:
		return min(p.disk.size, p.diskLimit()) - partitionTakes
	}
}

func (lv *volume) deviceSize() int64 {
	switch {
	case lv.plain == nil:
		return lv.size
	case lv.plain.way == WholeDisk:
		return lv.plain.disk.size
	}
	return lv.plain.partition
}

// MountPlain mounts an operator's XFS that fills a new volume of theirs, and returns that volume's ID.
func (n *Node) MountPlain(path string, spec fakeaws.VolumeSpec, way Plain) (string, error) {
	id, err := n.AddVolume(spec)
	if err != nil {
		return "", err
	}
	defer n.locked()()
	lv := &volume{name: "xfs-" + id, filesystem: "xfs", plain: &plain{n.media[id], way, n.media[id].size - partitionTakes}}
	lv.span, n.mounts[path] = lv.deviceSize(), lv
	return id, nil
}

// PutKubeletOn says which mount has the kubelet's data.
func (m *Machine) PutKubeletOn(path string) {
	defer m.locked()()
	m.kubelet = path
}

func (p *process) HostsKubelet(m lvm.Mount) bool {
	defer p.locked()()
	return p.kubelet == m.Path
}

func (p *process) MountPoints() ([]string, error) {
	defer p.locked()()
	return slices.Sorted(maps.Keys(p.mounts)), nil
}

func (p *process) ReadPlain(m lvm.Mount) (lvm.Group, error) {
	defer p.locked()()
	lv := p.mounts[m.Path]
	if lv == nil || lv.plain == nil {
		return lvm.Group{}, lvm.ErrNotMounted
	}
	size := lv.deviceSize()
	g := lvm.Group{Extent: 1 << 20, LVs: []lvm.LV{{Size: size, Stripes: 1}}}
	pv := lvm.PV{Device: lv.plain.device(), Disk: p.describe(lv.plain.disk), Size: size, Used: size, Unclaimed: lv.plain.room() - size}
	if lv.plain.way != WholeDisk {
		pv.Partition = &lvm.Partition{Room: lv.plain.room(), DiskLimit: lv.plain.diskLimit(), Limit: lv.plain.diskLimit() - partitionTakes}
	}
	if lv.plain.way == Blocked {
		pv.Partition.Fixed = &lvm.Refusal{Reason: "partition 2 lies behind it", Cure: "remove it"}
		g.Locked = pv.Partition.Fixed
	}
	g.PVs = []lvm.PV{pv}
	return g, nil
}

func (p *process) GrowPartition(_ context.Context, pv lvm.PV, size int64) (got int64, err error) {
	err = p.command("partition", "", changeTime, func(*group) error {
		for _, lv := range p.mounts {
			if lv.plain != nil && lv.plain.device() == pv.Device && lv.plain.way != WholeDisk {
				lv.plain.partition = max(lv.plain.partition, min(size, lv.plain.room()))
				got = lv.plain.partition
				return nil
			}
		}
		return errors.New("no such partition")
	})
	return got, err
}

func (p *process) growPlain(path string) error {
	return p.command("growfs", "", changeTime, func(*group) error {
		lv := p.mounts[path]
		if lv == nil {
			return lvm.ErrNotMounted
		}
		lv.span = lv.deviceSize()
		return nil
	})
}

// Snapshot implements fakeaws.Host. The model has no content to keep.
func (m *Machine) Snapshot(map[string]string) error { return nil }
