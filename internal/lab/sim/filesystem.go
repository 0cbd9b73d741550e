package sim

import (
	"context"
	"errors"
	"math"

	"highwater/lvm"
)

func (p *process) Locate(path string) (lvm.Mount, error) {
	defer p.locked()()
	lv := p.mounts[path]
	if lv == nil {
		return lvm.Mount{}, lvm.ErrNotMounted
	}
	if lv.plain != nil {
		return lvm.Mount{Path: path, Filesystem: lv.filesystem, Plain: lv.plain.device(), UUID: lv.name, Size: lv.deviceSize()}, nil
	}
	vg := lv.group.name
	return lvm.Mount{
		Path: path, Filesystem: lv.filesystem, VG: vg, LV: lv.name, UUID: vg + lv.name, Size: lv.size, Suspended: lv.suspended,
		Balloon: lv.blocks != nil,
	}, nil
}

// Usage of a path where nothing is mounted is that of a root filesystem that is nearly full.
func (p *process) Usage(path string) (lvm.Usage, error) {
	p.mu.Lock()
	hang := p.node.hung[path]
	p.mu.Unlock()
	if hang != nil {
		<-hang
	}
	defer p.locked()()
	if lv := p.mounts[path]; lv != nil && lv.blocks != nil {
		used, size := lv.blocks.df()
		return lvm.Usage{Size: size, Used: used, Taken: used, ID: [2]int32{1}}, nil
	} else if lv != nil {
		cut := max(0, lv.committed-lv.span) // as in btrfs, what is being cut off reads as used
		return lvm.Usage{Size: lv.usable() + cut, Used: lv.used + cut, Taken: lv.used, ID: [2]int32{1}}, nil
	}
	return lvm.Usage{Size: 8 * gib, Used: 8*gib - extent}, nil
}

func (p *process) Span(m lvm.Mount) (int64, error) {
	defer p.locked()()
	if lv := p.mounts[m.Path]; lv != nil {
		return lv.span, nil
	}
	return 0, lvm.ErrNotMounted
}

func (p *process) Limit(lvm.Mount) (lvm.Limit, error) { return lvm.Limit{Size: math.MaxInt64}, nil }

func (p *process) GrowFilesystem(_ context.Context, m lvm.Mount, watch func(waiting bool)) error {
	unlock := p.ownWrite("the growth", m.Path, func() { watch(true) })
	if lv := p.mounts[m.Path]; lv != nil && !p.dead.Load() {
		lv.growing = true
		defer func() {
			defer p.locked()()
			lv.growing = false
		}()
	}
	unlock()
	if m.VG == "" {
		return p.growPlain(m.Path)
	}
	return p.onLV("growfs", m.VG, m.LV, func(lv *volume) error {
		if lv.committed > 0 {
			return errors.New("another operation is in progress")
		} else if lv.blocks != nil {
			lv.blocks.grow(lv.span, lv.size)
		}
		lv.span = lv.size
		return nil
	})
}

func (p *process) Checkpoint(m lvm.Mount) error {
	p.ownWrite("the checkpoint", m.Path, func() {})()
	return nil
}

// GrowthOnlyInLog is false, as on a kernel that takes a checkpoint.
func (p *process) GrowthOnlyInLog(lvm.Mount) (bool, error) { return false, nil }

func (p *process) Format(_ context.Context, vg string, target lvm.LV, filesystem string, _ int64) error {
	return p.format(vg, target, filesystem, func(*volume) {})
}

// format calls tag as it marks the LV as formatted.
func (p *process) format(vg string, target lvm.LV, filesystem string, tag func(*volume)) error {
	err := p.onLV("mkfs", vg, target.Name, func(lv *volume) error {
		if !lv.unformatted {
			p.harmed("%s/%s was to be formatted again", vg, lv.name)
			return errors.New("it is formatted")
		}
		lv.filesystem, lv.span, lv.used = filesystem, lv.size, 0
		return nil
	})
	if err != nil {
		return err
	}
	return p.onLV("lvchange", vg, target.Name, func(lv *volume) error {
		lv.unformatted = false
		tag(lv)
		lv.group.changes++
		return nil
	})
}

func (p *process) Reserve(m lvm.Mount) error {
	if _, err := p.Locate(m.Path); err == nil {
		return &lvm.Refusal{Reason: "something is mounted there", Cure: "adopt it"}
	}
	return nil
}

func (p *process) Mount(_ context.Context, m lvm.Mount) error {
	return p.onLV("mount", m.VG, m.LV, func(lv *volume) error {
		if lv.span == 0 {
			return errors.New("no filesystem")
		} else if m.Balloon != (lv.blocks != nil) {
			p.harmed("%s was mounted with the wrong type", m.Path)
		}
		p.mounts[m.Path] = lv
		return nil
	})
}

func (p *process) Busy(lvm.Mount) error { return nil }

func (p *process) Unmount(_ context.Context, m lvm.Mount) error {
	return p.command("umount", "", changeTime, func(*group) error {
		delete(p.mounts, m.Path)
		return nil
	})
}

func (p *process) Probe(_ context.Context, vg, name string) (filesystem string, err error) {
	err = p.onLV("blkid", vg, name, func(lv *volume) error {
		filesystem = lv.filesystem
		return nil
	})
	return filesystem, err
}

// The model has no users, no fstab, no lvm.conf and no SELinux.

func (p *process) CheckCreatable(context.Context, lvm.Mount) error { return nil }

func (p *process) CrashRisk(lvm.Mount) string { return "" }

func (p *process) CheckCache(context.Context) error { return nil }

func (p *process) CheckBoot(lvm.Mount, lvm.LV) error { return nil }

func (p *process) Relabel(context.Context, lvm.Mount) error { return nil }

func (p *process) Options(lvm.Mount) (string, error) { return "", nil }

func (p *process) CheckOwner(context.Context, string) error { return nil }

func (p *process) SetOwner(context.Context, lvm.Mount, string, string) error { return nil }

func (p *process) Admit(context.Context, string, []lvm.Disk) error { return nil }
