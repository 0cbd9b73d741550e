package mount

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"highwater/agent/health"
	"highwater/agent/job"
	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
)

// identify comes before a new mount, so that a record from an image neither stands in its way nor takes its job along.
func (c command) identify(ctx context.Context, deadline time.Time) error {
	if m := c.env.Record.Get(); !m.Forgotten && !m.Job.Active() && c.env.Layouts.Mounted() {
		return nil // and needs no metadata
	}
	return health.Persist(ctx, time.Until(deadline), func(ctx context.Context) error {
		_, err := c.env.Instance.Identify(ctx)
		return err
	})
}

// init makes a mount. Run again, it finishes that job or finds it done.
func (c command) init(ctx context.Context) (api.Result, error) {
	e, deadline := c.env, c.deadline()
	if err := c.identify(ctx, deadline); err != nil {
		return api.Result{}, err
	}
	var started bool
	event, err := c.follow(ctx, deadline, func(ctx context.Context) (bool, error) {
		if err := job.ForgetIfLeftBehind(ctx, e); err != nil {
			return false, err
		}
		c.mount.restoreLayout(ctx) // user data may run again after a stop and start, ahead of the loop
		switch m := e.Record.Get(); {
		case m.Job.Kind == api.EventInit:
			return true, nil
		case m.Job.Kind == api.EventDestroy:
			return false, fmt.Errorf("%s is still being destroyed: see agentctl status", e.Path)
		case !m.Forgotten && m.Origin == state.Made:
			return false, nil
		case !m.Forgotten && m.UUID != "":
			return false, fmt.Errorf("%s is an adopted mount: use agentctl forget first if it is gone for good", e.Path)
		case m.Job.Active():
			return false, job.Busy(e.Path, m.Job)
		}
		started = true
		return true, job.StartInit(ctx, e, c.cmd, state.Manual)
	})
	if started || err != nil {
		return resultOf(event, err, "")
	}
	// The mount may have been made with other flags.
	ctx = context.WithoutCancel(ctx)
	var result api.Result
	err = c.onLoop(ctx, func(ctx context.Context) (err error) {
		result, err = c.initAgain(ctx)
		return err
	})
	if err == nil && c.cmd.Keep {
		_, err = c.keep(ctx)
	}
	return result, err
}

// initAgain mounts the filesystem if it is not mounted, and refuses flags that it cannot honour.
func (c command) initAgain(ctx context.Context) (api.Result, error) {
	e, m, flags := c.env, c.env.Record.Get(), c.cmd.Settings
	s, err := e.SettingsWith(flags)
	otherStripes := flags["stripes"] != "" && s.Making.Stripes > 0 && s.Making.Stripes != max(1, m.Stripes)
	otherLayout := otherStripes || flags["instance_store"] != "" && s.Making.InstanceStore != m.InstanceStore
	switch {
	case err != nil:
	case m.Forgotten || !m.Live():
		err = fmt.Errorf("%s was destroyed or forgotten meanwhile: run this again", e.Path)
	case c.cmd.Filesystem != "" && c.cmd.Filesystem != m.Filesystem:
		err = fmt.Errorf("%s was made as %s, not %s: destroy it first, or pick another path", e.Path, m.Filesystem, c.cmd.Filesystem)
	case otherLayout && m.From != "":
		const format = "%s holds data recovered from %s, on %s and with no instance store: leave those flags out"
		err = fmt.Errorf(format, e.Path, m.From, english.Plural(m.Stripes, "stripe", ""))
	case otherLayout:
		err = fmt.Errorf("%s was made with other stripes or instance store: destroy it first, or pick another path", e.Path)
	default:
		err = job.CheckShrinkFlag(e, c.cmd, *m)
	}
	remount := !e.Layouts.Mounted()
	if err == nil && remount {
		err = e.Layouts.Builder.Mount(ctx, e.Layouts.Intended())
	}
	if err != nil {
		return api.Result{}, err
	}
	defer c.mount.Nudge()
	v, err := e.Survey(ctx, !e.Shrinking())
	if err == nil {
		err = job.StoreSettings(e, flags)
	}
	if err == nil && (flags["owner"] != "" || flags["mode"] != "") {
		err = e.Layouts.Builder.SetOwner(ctx)
	}
	message := fmt.Sprintf("%s was made already, and has %s", e.Path, api.Size(v.Usage.Size))
	if int64(c.cmd.Size) > v.LV.Size+v.Slack() {
		message += "; use agentctl expand to enlarge it"
	}
	return api.Result{Message: message, Changed: remount}, err
}

func (c command) adopt(ctx context.Context) (api.Result, error) {
	var adoption job.Adoption
	err := health.Persist(ctx, time.Until(c.deadline()), func(ctx context.Context) (err error) {
		adoption, err = job.PlanAdoption(ctx, c.env, c.cmd)
		return err
	})
	if err != nil {
		return api.Result{}, err
	}
	var event *api.Event
	err = c.onLoop(ctx, func(ctx context.Context) (err error) {
		defer c.mount.Nudge()
		if m := c.env.Record.Get(); m.MayLeak() && !m.Forgotten { // it may have to wait for EC2, on a mount that is watched
			var done func()
			ctx, done = c.mount.jobs.interrupter.when(ctx, c.env.GrowthDue)
			defer done()
		}
		if event, err = job.Adopt(ctx, c.env, adoption); err != nil && ctx.Err() != nil && c.env.GrowthDue() {
			err = fmt.Errorf("%s must grow first: run this again", c.env.Path)
		}
		return err
	})
	return resultOf(event, err, c.env.Path+" is watched already")
}

func (c command) recover(ctx context.Context) (api.Result, error) {
	e, deadline := c.env, c.deadline()
	if len(ebs.InstanceIDs(c.cmd.From)) == 0 {
		const format = "%q is not an instance's ID: write it like i-0a1b2c3d4e5f60718; agentctl orphans lists those that left volumes"
		return api.Result{}, fmt.Errorf(format, c.cmd.From)
	} else if _, err := e.SettingsWith(c.cmd.Settings); err != nil {
		return api.Result{}, err
	}
	e.Progress.Tell("Looking for the volumes of " + c.cmd.From)
	var set []ebs.Volume
	var event *api.Event
	err := health.Persist(ctx, time.Until(deadline), func(ctx context.Context) (err error) {
		set, err = e.Volumes.Recovery.Find(ctx, c.cmd.From, c.cmd.Group)
		return err
	})
	if err == nil {
		err = c.onLoop(ctx, func(ctx context.Context) (err error) {
			if err = job.ForgetIfLeftBehind(ctx, e); err == nil {
				event, err = job.Recover(ctx, e, c.cmd, set, deadline)
			}
			return err
		})
	}
	return resultOf(event, err, e.Path+" is recovered already")
}
