package job

import (
	"context"
	"errors"

	"highwater/agent/health"
	"highwater/agent/layout"
	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
)

const wasWiped = "its mount was on instance store that was wiped"

// Restore brings back a mount that a boot cannot. For a scratch mount whose data is lost, it starts an init.
func Restore(ctx context.Context, e *Env) error {
	if e.Record.Get().InstanceStore == api.StoreScratch && !e.Layouts.Mounted() {
		if _, err := e.Instance.Identify(ctx); err != nil { // or the job would be dropped as an image's
			return err
		}
	}
	err := e.Layouts.Layout().Restore(ctx, !e.Record.Job().Active() && !e.Sampler.Triggered())
	wiped, ok := errors.AsType[*layout.Wiped](err)
	if !ok {
		return err
	}
	old := e.Record.Get()
	job := state.Job{Kind: api.EventInit, Cause: api.Cause{Trigger: state.Recovery}, Disks: wiped.Blank}
	job.Replaces = old.VG
	if job.ToDelete, err = volumesOfWiped(ctx, e, old.VG); err != nil {
		return err
	}
	suspect := func(d lvm.Disk) bool { return len(wiped.Group.PVs) == 0 || d.InstanceStore }
	if err := e.Layouts.Builder.CheckNotHidden(ctx, old.VG, suspect); err != nil {
		return err
	} else if err := e.Layouts.Builder.CheckRemovable(wiped.Group, job.ToDelete); err != nil {
		return err
	}
	e.Layouts.ForgetGroup()
	e.Layouts.Shrinker.Reset()
	e.Node.Conditions.Forget(e.Path, nil)
	e.Swept = true
	return e.Record.Update(func(m *state.Mount) {
		m.Abandon(wasWiped)
		m.VG, m.UUID, m.Cloned, m.Job = groupName(e.Path), "", false, e.newJob(job)
	})
}

// volumesOfWiped lists the attached volumes of a wiped mount, once each has its disk. It goes by EC2's tags,
// since LVM knows nothing of a group whose disks are late.
func volumesOfWiped(ctx context.Context, e *Env, vg string) (toDelete []state.Purchase, err error) {
	attached, err := e.Instance.Describe(ctx)
	for _, v := range attached {
		if !e.Instance.Made(v) || v.Tags[ebs.TagGroup] != vg {
			continue
		}
		if _, here, err := e.Instance.FindDisk(v); err != nil {
			return nil, err
		} else if !here && !e.Node.Record.Get().HasPurchase(v) {
			return nil, health.Lagging("the disk of %s has not shown up yet", v.ID)
		}
		toDelete = append(toDelete, e.Instance.ToDelete(v, wasWiped))
	}
	return toDelete, err
}

// removeReplaced removes the wiped mount that the job on record replaces, if any, and has its volumes deleted.
func removeReplaced(ctx context.Context, e *Env) error {
	job, old := e.Record.Job(), e.Layouts.Intended()
	if job.Replaces == "" {
		return nil
	}
	old.VG = job.Replaces
	if err := e.Layouts.Builder.RemoveWiped(context.WithoutCancel(ctx), old, job.ToDelete); err != nil {
		return err
	}
	return e.Record.UpdateJob(job.ID, func(_ *state.Node, m *state.Mount) error {
		m.MarkForDeletion(job.ToDelete)
		m.Job.Replaces = ""
		return nil
	})
}
