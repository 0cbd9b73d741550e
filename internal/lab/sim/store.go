package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"highwater/lvm"
)

// ReplaceStore is the disks' part of a stop and start: nothing is mounted, and the instance store is so many blank
// disks. The agent must not be running.
func (m *Machine) ReplaceStore(disks int, sizeGiB int64) {
	defer m.locked()()
	m.plugged = slices.DeleteFunc(m.plugged, func(disk *medium) bool { return disk.store })
	for path, lv := range m.mounts {
		if slices.ContainsFunc(lv.group.pvs, func(pv *medium) bool { return pv.store }) {
			delete(m.mounts, path)
			lv.group.changes++
		}
	}
	for range disks {
		path := fmt.Sprintf("/dev/nvme%dn1", 100+len(m.media))
		disk := &medium{id: fmt.Sprint("AWS", len(m.media)), path: path, size: sizeGiB * gib, store: true}
		m.media[disk.id], m.plugged = disk, append(m.plugged, disk)
	}
}

// Cached says whether a mount has a cache.
func (m *Machine) Cached(path string) bool {
	defer m.locked()()
	return m.mounts[path] != nil && m.mounts[path].cached
}

func (p *process) MarkInstanceStore(_ context.Context, vg string, devices []string) error {
	return p.command("pvchange", vg, changeTime, func(g *group) error {
		for _, device := range devices {
			p.at(device).marked = true
		}
		g.changes++
		return nil
	})
}

func (p *process) RemoveMissing(_ context.Context, vg string) error {
	return p.command("vgreduce", vg, changeTime, func(g *group) error {
		return p.takeOut(g, func(pv *medium) bool { return !slices.Contains(p.plugged, pv) })
	})
}

func (p *process) ClearLabel(_ context.Context, _ string, d lvm.Disk) error {
	return p.command("wipefs", "", changeTime, func(*group) error {
		disk, err := p.writable(d)
		if err == nil && disk.group == nil {
			disk.labelled = false
		}
		return err
	})
}

func (p *process) AddCache(_ context.Context, g lvm.Group, name string) error {
	return p.onLV("lvconvert", g.Name, name, func(lv *volume) error {
		for _, pv := range lv.group.pvs {
			if pv.marked {
				pv.used, lv.cached = pv.measured, true
			}
		}
		if lv.group.changes++; !lv.cached {
			return errors.New("no disk for it")
		}
		return nil
	})
}

func (p *process) DropCache(_ context.Context, vg string, target lvm.LV) error {
	return p.onLV("lvconvert", vg, target.Name, func(lv *volume) error {
		lv.uncache()
		return nil
	})
}

func (p *process) AllowActivation(_ context.Context, vg, name string) error {
	return p.onLV("lvchange", vg, name, func(lv *volume) error {
		lv.group.changes++
		return nil
	})
}

func (lv *volume) uncache() {
	for _, pv := range lv.group.pvs {
		if lv.cached && pv.marked {
			pv.used = 0
		}
	}
	lv.cached = false
	lv.group.changes++
}

// HideVolumes has the EBS disks show late, as in a boot, when show is called.
func (m *Machine) HideVolumes() (show func()) {
	defer m.locked()()
	hidden := slices.DeleteFunc(slices.Clone(m.plugged), func(disk *medium) bool { return disk.store })
	m.plugged = slices.DeleteFunc(m.plugged, func(disk *medium) bool { return !disk.store })
	return func() {
		defer m.locked()()
		m.plugged = append(m.plugged, hidden...)
	}
}
