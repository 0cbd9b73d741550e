package mount

import (
	"context"
	"fmt"
	"time"

	"highwater/agent/health"
	"highwater/agent/job"
	"highwater/agent/state"
	"highwater/internal/api"
)

// command is one operator's command. It waits for EC2 in its own goroutine, so that no growth waits for it,
// and gives the loop only what must be done there, such as starting a job, which it then follows.
type command struct {
	cmd   api.Command
	env   *job.Env
	mount *Mount
}

// Do runs a command, and calls step as each part of it begins. Once the command has started a job, that goes on if ctx ends.
func (m *Mount) Do(ctx context.Context, cmd api.Command, step func(string)) (api.Result, error) {
	c := command{cmd, m.env, m}
	run, ok := map[api.Verb]func(context.Context) (api.Result, error){
		api.Init: c.init, api.Adopt: c.adopt, api.Recover: c.recover, api.Expand: c.expand, api.Shrink: c.shrink,
		api.Unshrink: c.unshrink, api.Keep: c.keep, api.Forget: c.forget, api.Destroy: c.destroy,
	}[cmd.Verb]
	if !ok {
		return api.Result{}, fmt.Errorf("this agent does not know the command %q", cmd.Verb)
	}
	if !cmd.DryRun && cmd.Verb != api.Keep {
		if text := m.env.Progress.Current(); text != "" {
			step("Waiting for the work in progress: " + text)
		}
		defer m.env.Progress.Listen(step)()
	}
	return run(ctx)
}

// Adds says whether a command can begin on a path that is not watched.
func Adds(verb api.Verb) bool {
	return verb == api.Init || verb == api.Adopt || verb == api.Recover || verb == api.Rehome
}

// Takes says whether a command can be given to a path with this record.
func Takes(m *state.Mount, verb api.Verb) bool {
	return Adds(verb) || m.Shown() || m.AwaitsDestroy() && (verb == api.Destroy || verb == api.Forget)
}

// NotWatched refuses any other command on such a path.
func NotWatched(path string) error {
	return fmt.Errorf("%s is not watched: agentctl status lists the mounts, and init or adopt adds one", path)
}

// onLoop has the loop run do, after whatever it is doing. do must not wait for EC2 while the mount could need to grow.
func (c command) onLoop(ctx context.Context, do func(context.Context) error) error {
	done := make(chan error, 1)
	select {
	case c.mount.calls <- func(ctx context.Context) {
		if !Takes(c.env.Record.Get(), c.cmd.Verb) {
			done <- NotWatched(c.env.Path)
		} else {
			done <- do(ctx)
		}
	}:
		return <-done
	case <-ctx.Done():
		return ctx.Err()
	case <-c.mount.stopped:
		return context.Canceled
	}
}

// follow runs start on the loop, and if that returns true, waits for the job that is then on record.
func (c command) follow(ctx context.Context, deadline time.Time, start func(context.Context) (bool, error)) (*api.Event, error) {
	var done <-chan outcome
	err := c.onLoop(ctx, func(ctx context.Context) error {
		following, err := start(ctx)
		if following && err == nil {
			done = c.mount.jobs.follow(deadline)
		}
		return err
	})
	if done == nil {
		return nil, err
	}
	select {
	case out := <-done:
		return out.event, out.err
	case <-c.mount.stopped:
		if len(done) == 0 {
			return nil, context.Canceled
		}
		out := <-done
		return out.event, out.err
	}
}

// deadline is when a command stops waiting out a transient fault.
func (c command) deadline() time.Time {
	if c.cmd.Timeout > 0 {
		return time.Now().Add(time.Duration(min(c.cmd.Timeout, health.LongestWait.Seconds()) * float64(time.Second)))
	}
	return time.Now().Add(health.Timeout)
}

// resultOf gives a command's event, or without one, says that nothing had to be done.
func resultOf(e *api.Event, err error, unchanged string) (api.Result, error) {
	if err != nil {
		return api.Result{}, err
	} else if e == nil {
		return api.Result{Message: unchanged}, nil
	}
	return api.Result{Message: e.Path + ": " + e.Message, Changed: true, Event: e}, nil
}

// SetPaused stops or restarts the triggers, and says whether that was a change. A growth that has spent money still ends.
func (m *Mount) SetPaused(paused bool) (bool, error) {
	defer m.Nudge()
	event := api.Event{Kind: api.EventResume, Message: "growth resumed"}
	if paused {
		event = api.Event{Kind: api.EventPause, Message: "growth paused"}
		if err := job.AbortShrink(m.env.Record, "the mount was paused"); err != nil {
			return false, err
		}
	}
	if m.env.Record.Get().Paused == paused {
		return false, nil
	} else if err := m.env.Record.Update(func(r *state.Mount) { r.Paused = paused }); err != nil {
		return false, err
	}
	m.env.Publish(event)
	return true, nil
}
