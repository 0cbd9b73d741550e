package agent

import (
	"context"
	"errors"
	"fmt"

	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/lvm"
)

// create takes each step that is missing between nothing and a mounted filesystem.
func (m *mount) create(ctx context.Context, job state.Job) (*api.Event, error) {
	if err := m.clearReplaced(ctx, job); err != nil {
		return nil, err
	}
	if err := m.settleStripes(ctx, job.Target); err != nil {
		return nil, err
	}
	r := m.record()
	g, err := m.readGroup(ctx, r.VG, true)
	if errors.Is(err, lvm.ErrNoGroup) && len(job.Volumes) == 0 {
		g, err = m.createGroup(ctx, job)
	}
	if err != nil {
		return nil, err
	}
	ctx, m.extending = context.WithoutCancel(ctx), true
	if err := m.noteJoined(g); err != nil {
		return nil, err
	}
	if err := m.markStore(ctx, g); err != nil {
		return nil, err
	}
	lv, ok := g.LV(r.LV)
	if !ok {
		m.progress.begin("lvcreate", "Creating the logical volume %s/%s", r.VG, r.LV)
		if err := m.Groups.CreateLV(ctx, r.VG, r.LV, len(g.PVs)); err != nil {
			return nil, err
		}
		lv = lvm.LV{Name: r.LV, Unformatted: true}
	} else if err := m.Groups.Activate(ctx, r.VG, r.LV); err != nil {
		return nil, err
	}
	if lv.Unformatted {
		m.progress.begin("mkfs", "Making the %s filesystem", r.Filesystem)
		if err := m.Mounts.Format(ctx, r.VG, lv, r.Filesystem, m.settings().MaxSize); err != nil {
			return nil, err
		}
	}
	m.progress.begin("mount", "Mounting it at %s, now and at every boot", m.path)
	if err := m.Mounts.Mount(ctx, m.intended()); err != nil {
		return nil, err
	}
	if err := m.Mounts.Relabel(ctx, m.intended()); err != nil {
		return nil, err
	}
	if err := m.setOwner(ctx); err != nil {
		return nil, err
	}
	return m.finishCreation(ctx, job)
}

func (m *mount) createGroup(ctx context.Context, job state.Job) (lvm.Group, error) {
	r := m.record()
	disks, err := m.firstDisks(ctx, job)
	if err != nil {
		return lvm.Group{}, err
	}
	ctx = context.WithoutCancel(ctx)
	m.progress.begin("vgcreate", "Creating the volume group %s on %s", r.VG, diskNames(disks))
	if err := m.Groups.CreateGroup(ctx, r.VG, disks); err != nil {
		return lvm.Group{}, err
	}
	m.extending = true
	return m.readGroup(ctx, r.VG, true)
}

// firstDisks buys the group's first disks, unless the job names some.
func (m *mount) firstDisks(ctx context.Context, job state.Job) ([]lvm.Disk, error) {
	if len(job.Disks) > 0 {
		disks, err := m.stillBlank(ctx, job.Disks)
		if r := m.record(); err != nil && r.Store == api.StoreScratch { // a stop and start brings other disks
			if disks, err = m.blankStore(ctx, r.VG, r.StoreDisks); err == nil {
				return m.stillBlank(ctx, disks)
			}
		}
		return disks, err
	}
	if len(m.record().Wanted()) == 0 {
		nothing := view{lv: lvm.LV{Stripes: max(1, m.record().Stripes)}, limit: lvm.Limit{Size: m.settings().MaxSize}}
		if err := m.order(ctx, nothing, job); err != nil {
			return nil, err
		}
	}
	return m.deliver(ctx)
}

// stillBlank finds disks again that were blank when the job began. A bare label is from an attempt that was cut short.
func (m *mount) stillBlank(ctx context.Context, named []lvm.Disk) (disks []lvm.Disk, err error) {
	vg := m.record().VG
	for _, want := range named {
		d, found, err := m.firstDisk(want.Is)
		if err != nil {
			return nil, err
		} else if !found {
			return nil, &lvm.Refusal{Reason: "the disk that was " + want.Path + " is gone", Cure: "attach it again, or use agentctl forget"}
		}
		content, err := m.Disks.Inspect(ctx, vg, d)
		if content.Holds != "" {
			err = &lvm.Refusal{Reason: d.Path + " now holds " + content.Holds, Cure: "it is left alone; use agentctl forget"}
		} else if content.Noise {
			err = m.Disks.ClearNoise(ctx, vg, d)
		}
		if err != nil {
			return nil, err
		}
		disks = append(disks, d)
	}
	return disks, nil
}

func (m *mount) setOwner(ctx context.Context) error {
	making := m.settings().Making
	return m.Mounts.SetOwner(ctx, m.intended(), making.Owner, making.Mode)
}

func (m *mount) intended() lvm.Mount {
	r := m.record()
	return lvm.Mount{Path: m.path, Filesystem: r.Filesystem, VG: r.VG, LV: r.LV, UUID: r.UUID, Options: r.Options}
}

// unmountForNow keeps the operator's mount options for the next line in fstab.
func (m *mount) unmountForNow(ctx context.Context, old lvm.Mount) error {
	options, err := m.Mounts.Options(old)
	if err == nil {
		err = m.update(func(r *state.Mount) { r.Options = options })
	}
	if err != nil {
		return err
	}
	return m.Mounts.Unmount(ctx, old)
}

func (m *mount) mountLV(ctx context.Context) error {
	r := m.record()
	if err := m.Groups.Activate(ctx, r.VG, r.LV); err != nil {
		return err
	}
	return m.Mounts.Mount(ctx, m.intended())
}

func (m *mount) finishCreation(ctx context.Context, job state.Job) (*api.Event, error) {
	found, err := m.Mounts.Locate(m.path)
	if err != nil {
		return nil, err
	}
	if err := m.bind(found); err != nil {
		return nil, err
	}
	u, err := m.read(nil)
	if err != nil {
		return nil, err
	}
	fate := "Its volumes are scratch: they are deleted with the instance (agentctl keep changes that)"
	switch {
	case job.Keep:
		fate = "Its volumes are kept: they outlive the instance, and are billed until someone deletes them"
	case m.record().Store == api.StoreScratch:
		fate = "It is on instance store, which a stop wipes, and buys scratch volumes only when that fills"
	case len(job.Disks) > 0:
		fate = "New volumes share the fate of " + diskNames(job.Disks) + " at the instance's end"
	}
	if fate += m.stripesAdvice(u.Size); job.Cause.Trigger == recovery {
		fate = "The instance store was wiped, as by a stop and start, so the mount is empty"
	}
	event, err := m.finishJob(job, api.Event{
		To: api.Size(u.Size), Volumes: m.record().Job.Volumes,
		Message: fmt.Sprintf("made %s of %s, which grows to at most %s. %s", api.Size(u.Size), found.Filesystem, api.Size(m.settings().MaxSize), fate),
	})
	m.gauge.set(u)
	m.recheck.send() // now there is a volume of ours to try the permissions on
	m.afterChange(ctx, found.VG)
	m.tendStore(ctx)
	return event, err
}
