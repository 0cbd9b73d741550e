package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

// maxRounds is far more than a growth needs, even if each of its stripes arrives alone.
const maxRounds = 50

// grow takes each step that is missing between the node and the job's target. Space that is paid for comes first.
func (m *mount) grow(ctx context.Context, job state.Job) (*api.Event, error) {
	for range maxRounds {
		v, err := m.survey(ctx, true)
		if err != nil {
			return nil, err
		}
		if err := m.noteJoined(v.group); err != nil {
			return nil, err
		}
		if m.usesSpare(v, job) {
			if v, err = m.extend(ctx, v, nil); err != nil {
				return nil, err
			}
		}
		if m.satisfied(v, job) {
			return m.finishGrowth(ctx, v, job)
		}
		disks, err := m.acquire(ctx, v, job)
		if err != nil {
			return nil, err
		}
		if len(disks) > 0 {
			if v, err = m.extend(ctx, v, disks); err != nil {
				return nil, err
			}
			return m.finishGrowth(ctx, v, job)
		}
		now := m.record().Job
		if now == nil {
			return nil, errJobDropped
		}
		job = *now
		m.distrustGroup()
	}
	return nil, &problem{name: "not-grown", cause: "a volume has its new size, but LVM does not show it", cure: "compare lsblk with pvs"}
}

// acquire gets space from EC2. It returns new disks, or none if a growth in place has arrived or was given up.
func (m *mount) acquire(ctx context.Context, v view, job state.Job) ([]lvm.Disk, error) {
	if len(m.record().Wanted()) == 0 && len(m.awaitedChanges()) == 0 {
		if v.stale {
			var err error
			if v, err = m.survey(ctx, true); err != nil {
				return nil, err
			}
		}
		if err := m.order(ctx, v, job); err != nil {
			return nil, err
		}
	}
	if changes := m.awaitedChanges(); len(changes) > 0 {
		return nil, m.enlarge(ctx, changes)
	}
	disks, err := m.deliver(ctx)
	if errors.Is(err, errOvertaken) {
		return nil, nil
	}
	return disks, err
}

func (m *mount) usesSpare(v view, job state.Job) bool {
	return v.reach(job.Target)-v.span > tail || v.reach(job.Target) >= min(job.Target, v.limit.Size)-v.slack() || m.begun()
}

// satisfied says whether the job needs no purchase. A trigger is content with any growth, and fires again if that was too little.
func (m *mount) satisfied(v view, job state.Job) bool {
	waiting := len(m.record().Wanted()) > 0 || len(m.awaitedChanges()) > 0
	if now := m.record().Job; now != nil && len(now.Volumes) > 0 && !waiting {
		return true
	}
	if automatic(&job) && !waiting {
		return v.span > job.FromSpan || job.Cause.Trigger == recovery
	}
	return v.lv.Size >= min(job.Target, v.limit.Size)-v.slack()
}

// extend adds the disks to the group, and then grows the LV and the filesystem as far as the job's target.
// Once it has started, a stopping agent lets it end.
func (m *mount) extend(ctx context.Context, v view, disks []lvm.Disk) (view, error) {
	ctx = context.WithoutCancel(ctx)
	defer m.groupTurn(v.group.Name).take()()
	v, err := m.survey(ctx, true) // it may have changed while EC2 worked
	if err != nil {
		return v, err
	}
	job := m.record().Job
	if job == nil {
		return v, errJobDropped
	}
	vg := v.group.Name
	v.stale = true
	for _, d := range v.enlarged {
		m.progress.begin("pvresize", "Taking up the new space on %s", d.Path)
		if err := m.Groups.ResizePV(ctx, vg, d); err != nil {
			return v, err
		}
	}
	if len(disks) > 0 {
		m.progress.begin("vgextend", "Adding %s to the volume group %s", diskNames(disks), vg)
		if err := m.Groups.ExtendGroup(ctx, vg, disks); err != nil {
			return v, err
		}
		m.extending, v.group = true, v.group.With(disks)
	}
	if size := v.reach(job.Target); size > v.lv.Size {
		m.progress.begin("lvextend", "Extending %s/%s to %s", vg, v.lv.Name, api.Size(size))
		if err := m.Groups.ExtendLV(ctx, vg, v.lv.Name, size, m.placement(v)); err != nil {
			return v, err
		}
		v.lv.Size = size
	}
	if v.lv.Size-v.span > tail {
		m.extending = true
		m.progress.begin("filesystem", "Growing the %s filesystem", v.mount.Filesystem)
		if err := m.Mounts.GrowFilesystem(ctx, v.mount); err != nil {
			return v, err
		}
	}
	if err := m.Mounts.Checkpoint(v.mount); err != nil { // also if a crash came just after the growth
		return v, err
	}
	m.progress.end()
	return m.readBack(v)
}

func (m *mount) readBack(v view) (view, error) {
	u, err := m.read(&v.usage)
	if err != nil {
		return v, err
	}
	v.usage = *u
	m.gauge.set(u)
	if v.span, err = m.Mounts.Span(v.mount); err != nil {
		return v, err
	}
	if v.lv.Size-v.span > tail {
		return v, notGrown("the filesystem covers %s of its volume's %s", api.Size(v.span), api.Size(v.lv.Size))
	}
	return v, nil
}

func notGrown(format string, args ...any) *problem {
	return &problem{name: "not-grown", cause: fmt.Sprintf(format, args...), cure: "look for a quota, and see the kernel's log; nothing more is bought until it grows"}
}

func (m *mount) finishGrowth(ctx context.Context, v view, job state.Job) (*api.Event, error) {
	if err := m.noteJoined(v.group); err != nil {
		return nil, err
	}
	now := m.record().Job
	switch {
	case now == nil:
		return nil, errJobDropped
	case v.span <= job.FromSpan: // another LV took the space, or the maximum was lowered
		if err := m.dropJob(""); err != nil {
			return nil, err
		}
		return nil, &problem{name: "not-grown", cause: "the space for this growth went elsewhere, or is past max_size", cure: "see lvs", passing: automatic(&job)}
	case v.usage.Size <= job.FromSize:
		m.extending = true
		return nil, notGrown("the filesystem grew to %s, but df still shows %s", api.Size(v.span), api.Size(v.usage.Size))
	}
	e := api.Event{Cause: &job.Cause, From: api.Size(job.FromSize), To: api.Size(v.usage.Size), Volumes: now.Volumes}
	e.InPlace = len(now.Changes) > 0 && slices.Contains(now.Volumes, now.Changes[0])
	e.Message = fmt.Sprintf("grew from %s to %s %s (%s: %s)", e.From, e.To, means(*now), job.Cause.Trigger, job.Cause.Reason)
	event, err := m.finishJob(job, e)
	if automatic(&job) {
		m.gauge.withEbb((*trend.ShrinkPolicy).Grew)
	} else {
		m.gauge.withEbb((*trend.ShrinkPolicy).Expanded)
	}
	m.afterChange(ctx, v.group.Name)
	return event, err
}

func means(job state.Job) string {
	added := slices.DeleteFunc(slices.Clone(job.Volumes), func(id string) bool { return slices.Contains(job.Changes, id) })
	var parts []string
	if len(added) < len(job.Volumes) {
		parts = append(parts, "by enlarging "+strings.Join(job.Changes, ", "))
	}
	if len(added) > 0 {
		parts = append(parts, "by adding "+strings.Join(added, ", "))
	}
	return cmp.Or(strings.Join(parts, " and "), "from free space in the volume group")
}

// afterChange does what was kept off the urgent path. It also leaves a fresh reading of LVM for the next growth.
func (m *mount) afterChange(ctx context.Context, vg string) {
	m.inspect(ctx)
	err := m.Groups.Backup(ctx, vg)
	if err != nil {
		err = &problem{name: "backup-failed", cause: "LVM's metadata backup is out of date: " + err.Error(), cure: cureForWrite(err, "/etc/lvm") + ", and run vgcfgbackup"}
	}
	m.note("backup", api.Info, err)
}

func diskNames(disks []lvm.Disk) string {
	var names []string
	for _, d := range disks {
		names = append(names, d.Path)
	}
	return strings.Join(names, ", ")
}
