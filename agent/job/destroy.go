package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"highwater/agent/state"
	"highwater/agent/volumes"
	"highwater/internal/api"
	"highwater/lvm"
)

// destroyLapses is how long after the operator's word the data may still be deleted. It allows for a reboot.
const destroyLapses = 10 * time.Minute

// destruction deletes a mount, its data and its volumes.
type destruction struct {
	base
	dataGone bool
}

func (d *destruction) Committed() bool { return d.dataGone }

// Abort asks LVM whether an earlier agent has deleted the data already.
func (d *destruction) Abort(ctx context.Context, _ string) (*api.Event, error) {
	if !d.resumed {
		return nil, nil
	}
	m := d.Record.Get()
	g, err := d.Layouts.Group(ctx, m.VG, true)
	if _, hasLV := g.LV(m.LV); hasLV || err != nil && !errors.Is(err, lvm.ErrNoGroup) {
		return nil, err
	}
	d.dataGone = true
	return nil, ErrCommitted
}

func (d *destruction) Step(ctx context.Context) (*api.Event, error) {
	job, err := d.record(ctx, true)
	if err != nil {
		return nil, err
	} else if err := d.removeFromNode(context.WithoutCancel(ctx), job); err != nil {
		return nil, err
	}
	d.dataGone = true
	if err := d.Layouts.Builder.ClearLabels(ctx, job.Disks); err != nil {
		return nil, err
	}
	var ids []string
	for _, p := range job.ToDelete {
		ids = append(ids, p.ID)
	}
	d.Layouts.ForgetGroup()
	err = d.Record.UpdateJob(job.ID, func(_ *state.Node, m *state.Mount) error {
		if len(m.Job.Volumes) == 0 { // else an earlier attempt has listed them
			m.MarkForDeletion(job.ToDelete)
			m.Job.Volumes = ids
		}
		m.UUID, m.Forgotten = "", true
		return nil
	})
	if err != nil {
		return nil, err
	} else if err := d.Volumes.Deleter.DeleteUnwanted(ctx); err != nil {
		return nil, err
	}
	return &api.Event{Volumes: ids, Message: "destroyed the filesystem and " + count(len(ids), "volume")}, nil
}

// removeFromNode checks again before each removal, since a crash may have put hours between the request and now.
// Until the data is gone, any failure ends the job: it must not strike later, when the mount is in use again.
func (d *destruction) removeFromNode(ctx context.Context, job state.Job) error {
	m := d.Record.Get()
	g, err := d.Layouts.Group(ctx, m.VG, true)
	if errors.Is(err, lvm.ErrNoGroup) {
		return d.checkGroupGone(job)
	} else if err != nil {
		return err
	}
	err = d.Layouts.Builder.CheckRemovable(g, job.ToDelete)
	if _, hasLV := g.LV(m.LV); hasLV {
		if err == nil && state.Age(job.Started) > destroyLapses {
			reason := "the destroy of " + d.Path + " was interrupted, and is called off"
			err = &lvm.Refusal{Reason: reason, Cure: "run it again, or run agentctl init to mount it"}
		} else if err == nil {
			err = d.Layouts.Builder.RemoveFilesystem(ctx)
		}
		if err != nil {
			return errors.Join(err, d.End(""))
		}
	}
	if d.dataGone = true; err != nil {
		return err
	}
	return d.Layouts.Builder.RemoveGroup(ctx, g)
}

// checkGroupGone tells a group that was removed from one that LVM cannot see for now, as early in a boot.
func (d *destruction) checkGroupGone(job state.Job) error {
	if len(job.Volumes) > 0 {
		return nil
	}
	for _, p := range job.ToDelete {
		if here, err := d.Instance.HasDisk(p); err != nil {
			return err
		} else if !here {
			return &lvm.Refusal{Reason: p.ID + " went away in the middle of the destroy", Cure: "attach it again, or use agentctl forget"}
		}
	}
	return nil
}

// planDestroy checks that everything it would delete was made by init. described is how the caller's Describe has just ended.
func planDestroy(ctx context.Context, e *Env, described error) (state.Job, error) {
	m, job := e.Record.Get(), state.Job{Kind: api.EventDestroy, Cause: api.Cause{Trigger: state.Manual}}
	if m.Origin != state.Made {
		return job, fmt.Errorf("%s was adopted, and destroy deletes only what init made: use agentctl forget", e.Path)
	}
	g, err := e.Layouts.Group(ctx, m.VG, true)
	if errors.Is(err, lvm.ErrNoGroup) && m.UUID == "" { // an init that got no further than its purchase
		return job, e.Layouts.Builder.CheckUnused()
	} else if err != nil {
		return job, fmt.Errorf("%w; if its volumes are gone, use agentctl forget", err)
	}
	known, err := e.Volumes.Buyer.Known(g)
	if err := cmp.Or(described, err); err != nil {
		return job, err
	}
	for _, v := range known.Members {
		if e.Instance.Made(v) {
			job.ToDelete = append(job.ToDelete, e.Instance.ToDelete(v, volumes.Destroyed))
		}
	}
	job.Disks = lvm.DisksOf(g.Where(func(pv lvm.PV) bool { return e.Layouts.Local.Owns(pv) && !pv.Missing }))
	return job, cmp.Or(e.Layouts.Builder.CheckRemovable(g, job.ToDelete), e.Layouts.Builder.CheckUnused())
}

// StartDestroy puts a destroy on record, in place of any other job.
func StartDestroy(ctx context.Context, e *Env, described error) error {
	if err := removeReplaced(ctx, e); err != nil { // only the job on record knows of a wiped mount's volumes
		return err
	}
	job, err := planDestroy(ctx, e, described)
	if err != nil {
		return err
	}
	return e.Record.Update(func(m *state.Mount) {
		m.Job = e.newJob(job)
		m.Abandon(volumes.Destroyed)
	})
}

// DescribeDestroy says what a destroy would delete, and changes nothing.
func DescribeDestroy(ctx context.Context, e *Env, described error) (string, error) {
	job, err := planDestroy(ctx, e, described)
	if now := e.Record.Job(); now.Replaces != "" {
		job.ToDelete = append(job.ToDelete, now.ToDelete...)
	}
	data := "everything"
	if u := e.Sampler.Usage(); u != nil {
		data = "the " + api.Size(u.Used).String()
	}
	return fmt.Sprintf("delete %s in %s, and %s (%s)", data, e.Path, count(len(job.ToDelete), "volume"), state.IDs(job.ToDelete)), err
}
