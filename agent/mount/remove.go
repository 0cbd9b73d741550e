package mount

import (
	"cmp"
	"context"
	"fmt"

	"highwater/agent/health"
	"highwater/agent/job"
	"highwater/agent/state"
	"highwater/internal/api"
)

func (c command) forget(ctx context.Context) (api.Result, error) {
	e := c.env
	var event *api.Event
	err := c.onLoop(ctx, func(ctx context.Context) error {
		message := "no longer watched; its data and volumes are as they were"
		if err := c.mount.jobs.abortShrink(ctx, "the mount is being forgotten"); err != nil {
			const format = "no longer watched, and its shrink could not be undone (%s): check %s with pvs"
			message = fmt.Sprintf(format, health.Diagnose(err).Cause, state.IDs(e.Record.Job().ToDelete))
		}
		var err error
		switch m := e.Record.Get(); {
		case m.Job.Kind == api.EventDestroy:
			message = "no longer watched, and its destroy is called off: check for what is left of " + state.IDs(m.Job.ToDelete)
		case !m.Live():
		case m.InstanceStore == api.StoreCache && e.Node.ObserveOnly():
			err = errCacheObserved()
		default:
			err = e.Layouts.Layout().Release(ctx)
		}
		if err != nil {
			const format = "no longer watched, but its cache could not be taken off (%s), so a boot may not mount it: see lvmcache(7)"
			message = fmt.Sprintf(format, health.Diagnose(err).Cause)
		}
		if err := e.End("its mount was forgotten"); err != nil {
			return err
		}
		// Any origin but the settings file's makes the record overrule that file's list.
		if err := e.Record.Update(func(m *state.Mount) { m.Forgotten, m.Origin = true, state.Adopted }); err != nil {
			return err
		}
		if c.mount.jobs.abandoned = true; e.Listed() {
			message += ". The settings file still lists it, but only agentctl adopt brings it back"
		}
		event = e.Publish(api.Event{Kind: api.EventForget, Message: message})
		return nil
	})
	return resultOf(event, err, "")
}

func (c command) destroy(ctx context.Context) (api.Result, error) {
	e, vg := c.env, c.env.Record.Get().VG
	if _, err := e.Instance.Identify(ctx); err != nil {
		return api.Result{}, err
	}
	var event *api.Event
	var text string
	var failure error
	err := health.Persist(ctx, health.Timeout, func(limit context.Context) (err error) {
		var described error
		if m := e.Record.Get(); m.Job.Kind == api.EventDestroy && c.cmd.DryRun {
			text = "finish the destroy that has begun"
			return nil
		} else if m.Job.Kind != api.EventDestroy && m.Origin == state.Made {
			_, described = e.Instance.Describe(limit)
		}
		if c.cmd.DryRun {
			text, err = job.DescribeDestroy(ctx, e, described)
			return err
		}
		started := false
		event, failure = c.follow(ctx, c.deadline(), func(ctx context.Context) (_ bool, err error) {
			if m := e.Record.Get(); m.VG != vg {
				err = fmt.Errorf("%s has become another mount since this command began, and is left alone", e.Path)
			} else if m.Job.Kind != api.EventDestroy {
				if m.Origin == state.Made {
					err = c.mount.jobs.abortShrink(ctx, "the mount is being destroyed")
				}
				if err == nil {
					err = job.StartDestroy(ctx, e, described)
				}
			}
			started = err == nil
			return true, err
		})
		if started { // the job has had its own retries
			return nil
		}
		return failure
	})
	return resultOf(event, cmp.Or(err, failure), "would "+text)
}
