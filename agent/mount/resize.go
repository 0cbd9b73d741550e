package mount

import (
	"context"
	"errors"
	"fmt"
	"time"

	"highwater/agent/health"
	"highwater/agent/job"
	"highwater/agent/layout"
	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/internal/wait"
	"highwater/lvm"
)

func (c command) expand(ctx context.Context) (api.Result, error) {
	if (c.cmd.By > 0) == (c.cmd.To > 0) || max(c.cmd.By, c.cmd.To) > 1<<56 {
		return api.Result{}, errors.New("give one size above zero, with --by or with --to")
	}
	return c.grow(ctx, c.env.Layouts.Layout, func(v layout.View) (state.Job, error) { return job.PlanExpand(c.env, v, c.cmd) })
}

// unshrink turns shrinking off first, or the policy would soon give the space back again.
func (c command) unshrink(ctx context.Context) (api.Result, error) {
	e := c.env
	if !e.Record.Get().Balloon {
		return api.Result{Message: "all of " + e.Path + " is always mapped: only an XFS or ext4 that was made to shrink has holes"}, nil
	}
	unmapped := func() (api.Size, error) {
		v, err := e.Layouts.Mapping().Observe(ctx, false)
		return api.Size(v.LV.Holes.Size()), err
	}
	if !c.cmd.DryRun {
		if err := job.StoreSettings(e, map[string]string{"shrink": "false"}); err != nil {
			return api.Result{}, err
		}
	}
	if left, err := unmapped(); err == nil && left == 0 && !e.Shrinking() { // and need not wait for a growth
		return api.Result{Message: "all of " + e.Path + " is mapped already"}, nil
	} else if !c.cmd.DryRun {
		if err := job.LetJobMap(e); err != nil {
			return api.Result{}, err
		}
	}
	result, err := c.grow(ctx, e.Layouts.Mapping, func(v layout.View) (state.Job, error) { return job.PlanUnshrink(v), nil })
	if err != nil || c.cmd.DryRun {
		return result, err
	}
	left, err := unmapped()
	if err == nil && left > 0 {
		err = fmt.Errorf("%s of %s is still not mapped: see agentctl status, and run this again", left, e.Path)
	}
	result.Message += ". All of it is mapped, and shrink is off"
	return result, err
}

// grow runs the growth that choose plans, after any that is under way.
func (c command) grow(ctx context.Context, on func() layout.Layout, choose func(layout.View) (state.Job, error)) (api.Result, error) {
	e := c.env
	var v layout.View
	var growth state.Job
	plan := func(ctx context.Context) (err error) {
		if now := e.Record.Job(); now.Active() && now.Kind != api.EventGrow {
			return job.Busy(e.Path, now)
		} else if v, err = on().Observe(ctx, !c.cmd.DryRun); err == nil {
			growth, err = choose(v)
		}
		return err
	}
	already := func() string { return fmt.Sprintf("%s has %s already", e.Path, api.Size(v.Span)) }
	if c.cmd.DryRun {
		if err := plan(ctx); err != nil || !growth.Active() {
			return resultOf(nil, err, already())
		}
		text, err := job.DescribeGrowth(ctx, e, v, growth)
		return resultOf(nil, err, "would "+text)
	}
	for {
		var earlier bool
		event, err := c.follow(ctx, c.deadline(), func(ctx context.Context) (bool, error) {
			if err := c.mount.jobs.abortShrink(ctx, "an operator expands the mount"); err != nil {
				return false, err
			} else if earlier = e.Record.Job().Kind == api.EventGrow; earlier {
				return true, nil
			} else if err := plan(ctx); err != nil || !growth.Active() {
				return false, err
			}
			return true, e.Start(growth)
		})
		if _, dropped := errors.AsType[aborted](err); earlier && (err == nil || dropped) {
			continue
		} else if earlier {
			return api.Result{}, fmt.Errorf("an earlier growth must end first: %w", err)
		}
		// Near the maximum, whole GiB for each stripe may not fit.
		least := min(growth.Target, v.Limit.Size-int64(v.LV.Stripes)*api.GiB) - 2*v.Slack() - layout.Tail
		now, lost := e.Layouts.Locate()
		if g := e.Layouts.LastGroup(); g != nil {
			lv, _ := g.LV(now.LV)
			now.Size -= lv.Holes.Size()
		}
		if err == nil && lost == nil && now.Size < least {
			err = fmt.Errorf("%s grew only to %s of %s: see agentctl status, and try again", e.Path, api.Size(now.Size), api.Size(growth.Target))
		}
		return resultOf(event, err, already())
	}
}

func (c command) shrink(ctx context.Context) (api.Result, error) {
	e := c.env
	if c.cmd.To <= 0 {
		return api.Result{}, errors.New("give a size above zero with --to")
	}
	shrink, text, err := job.PlanShrink(ctx, e, c.cmd.To, func(g lvm.Group) error {
		return health.Persist(ctx, health.Timeout, func(ctx context.Context) error {
			_, err := e.Volumes.Buyer.Read(ctx, g)
			return err
		})
	})
	if err != nil || !shrink.Active() {
		return resultOf(nil, err, text)
	} else if c.cmd.DryRun {
		return api.Result{Message: "would " + text}, nil
	}
	event, err := c.follow(ctx, time.Time{}, func(ctx context.Context) (_ bool, err error) { // the mount may have changed meanwhile
		if shrink, text, err = job.PlanShrink(ctx, e, c.cmd.To, func(lvm.Group) error { return nil }); err != nil || !shrink.Active() {
			return false, err
		}
		e.Progress.Tell("Going to " + text)
		return true, e.Start(shrink)
	})
	for deadline := time.Now().Add(health.Timeout); err == nil && len(e.Record.Get().Unwanted()) > 0; err = wait.Sleep(ctx, time.Second/10) {
		if left := state.IDs(e.Record.Get().Unwanted()); time.Now().After(deadline) {
			return api.Result{}, fmt.Errorf("%s has shrunk, but %s is not deleted yet; the agent keeps trying: see agentctl status", e.Path, left)
		}
	}
	return resultOf(event, err, text)
}
