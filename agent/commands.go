package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"highwater/agent/settings"
	"highwater/agent/state"
	"highwater/internal/api"
)

// Do runs a command, and calls step as each part of it begins. Once the command has started, it goes on if ctx ends.
func (a *Agent) Do(ctx context.Context, cmd api.Command, step func(string)) (api.Result, error) {
	result, err := a.dispatch(ctx, cmd, step)
	if err == nil || diagnose(err).name == "node-error" {
		return result, err
	}
	if r := a.record.Get().Mounts[filepath.Clean(cmd.Path)]; r != nil && r.Job != nil && !cmd.DryRun {
		return result, diagnose(err).whileRetried()
	}
	return result, diagnose(err)
}

func (a *Agent) dispatch(ctx context.Context, cmd api.Command, step func(string)) (result api.Result, err error) {
	if cmd.Path != "" || cmd.Verb != api.Pause && cmd.Verb != api.Resume {
		if cmd.Path, err = settings.CleanPath(cmd.Path); err != nil {
			return result, err
		}
	}
	if a.config.Load().ObserveOnly && !cmd.DryRun && slices.Contains([]api.Verb{api.Init, api.Recover, api.Expand, api.Shrink, api.Keep, api.Destroy}, cmd.Verb) {
		return result, fmt.Errorf("the agent only observes: turn observe_only off to use %s", cmd.Verb)
	}
	if cmd.DryRun && cmd.Verb != api.Expand && cmd.Verb != api.Shrink && cmd.Verb != api.Destroy {
		return result, fmt.Errorf("%s has no dry run", cmd.Verb)
	}
	switch cmd.Verb {
	case api.Pause, api.Resume:
		return a.pause(cmd.Path, cmd.Verb == api.Pause)
	case api.Keep:
		m, err := a.find(cmd.Path)
		if err != nil {
			return result, err
		}
		return m.keep(a.life)
	case api.Init:
		return a.submit(ctx, cmd, step, (*mount).init)
	case api.Adopt:
		return a.submit(ctx, cmd, step, (*mount).adopt)
	case api.Recover:
		return a.submit(ctx, cmd, step, (*mount).recover)
	case api.Expand:
		return a.submit(ctx, cmd, step, (*mount).expand)
	case api.Shrink:
		return a.shrink(ctx, cmd, step)
	case api.Forget:
		return a.submit(ctx, cmd, step, (*mount).forget)
	case api.Destroy:
		return a.submit(ctx, cmd, step, (*mount).requestDestroy)
	}
	return result, fmt.Errorf("this agent does not know the command %q", cmd.Verb)
}

func (a *Agent) find(path string) (*mount, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if m := a.mounts[path]; m != nil && m.shown() {
		return m, nil
	}
	return nil, notWatched(path)
}

func notWatched(path string) error {
	return fmt.Errorf("%s is not watched: agentctl status lists the mounts, and init or adopt adds one", path)
}

// shown is false for a mount that is only being cleaned up after.
func (m *mount) shown() bool {
	r := m.record()
	return !r.Forgotten || r.Job != nil
}

// submit has the mount's reconciler run a command, after whatever it is doing.
func (a *Agent) submit(ctx context.Context, cmd api.Command, step func(string), run func(*mount, context.Context, api.Command) (api.Result, error)) (api.Result, error) {
	adds := cmd.Verb == api.Init || cmd.Verb == api.Adopt || cmd.Verb == api.Recover
	a.mu.Lock()
	m := a.mounts[cmd.Path]
	if m == nil && adds {
		m = a.launch(cmd.Path)
	}
	if m != nil {
		m.callers++
	}
	a.mu.Unlock()
	if m == nil {
		return api.Result{}, notWatched(cmd.Path)
	}
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		m.callers--
		m.triggered.send()
	}()

	var result api.Result
	err := notWatched(cmd.Path)
	steps := make(chan string, 64)
	call := func(ctx context.Context) {
		defer close(steps)
		m.progress.listen(steps)
		defer m.progress.listen(nil)
		if adds || m.shown() {
			result, err = run(m, ctx, cmd)
		}
	}
	if text := m.progress.current(); text != "" {
		step("Waiting for the work in progress: " + text)
	}
	select {
	case m.calls <- call:
	case <-ctx.Done():
		return api.Result{}, ctx.Err()
	case <-a.life.Done():
		return api.Result{}, a.life.Err()
	}
	for text := range steps {
		step(text)
	}
	return result, err
}

// patienceOf is how long a command waits out a passing fault.
func patienceOf(cmd api.Command) time.Duration {
	if cmd.Timeout > 0 {
		return time.Duration(min(cmd.Timeout, rarely.Seconds()) * float64(time.Second))
	}
	return patience
}

func resultOf(e *api.Event, err error) (api.Result, error) {
	if err != nil {
		return api.Result{}, err
	}
	if e == nil {
		return api.Result{Message: "nothing to do"}, nil
	}
	return api.Result{Message: e.Path + ": " + e.Message, Changed: true, Event: e}, nil
}

// pause stops the triggers. A growth that has spent money still ends, and expand still works.
func (a *Agent) pause(path string, paused bool) (api.Result, error) {
	mounts := a.watched()
	if path != "" {
		m, err := a.find(path)
		if err != nil {
			return api.Result{}, err
		}
		mounts = []*mount{m}
	}
	kind, word := api.EventResume, "resumed"
	if paused {
		kind, word = api.EventPause, "paused"
	}
	changed := 0
	for _, m := range mounts {
		if paused && m.shrinking() {
			if err := m.update(func(r *state.Mount) { r.CallOff("the mount was paused") }); err != nil {
				return api.Result{}, err
			}
			m.nudge()
		}
		if m.record().Paused == paused {
			continue
		}
		if err := m.update(func(r *state.Mount) { r.Paused = paused }); err != nil {
			return api.Result{}, err
		}
		changed++
		a.publish(api.Event{Path: m.path, Kind: kind, Message: "growth " + word})
		m.nudge()
	}
	if changed == 0 {
		return api.Result{Message: "no mount needed to be " + word}, nil
	}
	return api.Result{Message: fmt.Sprintf("growth %s on %s", word, count(changed, "mount")), Changed: true}, nil
}

func (m *mount) expand(ctx context.Context, cmd api.Command) (api.Result, error) {
	if (cmd.By > 0) == (cmd.To > 0) || max(cmd.By, cmd.To) > 1<<56 {
		return api.Result{}, errors.New("give one size above zero, with --by or with --to")
	}
	if !cmd.DryRun {
		if err := m.callOff(ctx, "an operator expands the mount"); err != nil {
			return api.Result{}, err
		}
	}
	if job := m.record().Job; job != nil && job.Kind != api.EventGrow {
		return api.Result{}, fmt.Errorf("%s is not done with its %s: see agentctl status", m.path, job.Kind)
	} else if job != nil && !cmd.DryRun {
		if _, err := m.drive(ctx, patience); err != nil {
			return api.Result{}, fmt.Errorf("an earlier growth must end first: %w", err)
		}
	}
	v, err := m.survey(ctx, !cmd.DryRun)
	if err != nil {
		return api.Result{}, err
	}
	target, reason := int64(cmd.To), "expand to "+cmd.To.String()
	if cmd.By > 0 {
		target, reason = v.span+max(int64(cmd.By), v.slack()+2*tail), "expand by "+cmd.By.String()
	}
	switch {
	case target <= v.span+v.slack()+tail:
		return api.Result{Message: fmt.Sprintf("%s has %s already", m.path, api.Size(v.span))}, nil
	case target > v.limit.Size:
		return api.Result{}, fmt.Errorf("%s is past the maximum of %s: %s", api.Size(target), describeLimit(v.limit), v.limit.Cure)
	}
	job := growthOf(v, target, api.Cause{Trigger: manual, Reason: reason, Used: api.Size(v.usage.Used), Rate: m.gauge.get().rate})
	if cmd.DryRun {
		plan, err := m.describeGrowth(ctx, v, job)
		return api.Result{Message: "would " + plan}, err
	}
	if err := m.startJob(job); err != nil {
		return api.Result{}, err
	}
	event, err := m.drive(ctx, patience)
	// Near the maximum, whole GiB for each stripe may not fit.
	if now, lost := m.locate(); err == nil && lost == nil && now.Size < min(target, v.limit.Size-int64(v.lv.Stripes)*api.GiB)-2*v.slack()-tail {
		err = fmt.Errorf("%s grew only to %s of %s: see agentctl status, and try again", m.path, api.Size(now.Size), api.Size(target))
	}
	return resultOf(event, err)
}

func (m *mount) forget(ctx context.Context, _ api.Command) (api.Result, error) {
	message := "no longer watched; its data and volumes are as they were"
	if err := m.callOff(ctx, "the mount is being forgotten"); err != nil {
		message = fmt.Sprintf("no longer watched, and its shrink could not be undone (%s): check %s with pvs", diagnose(err).cause, idsOf(m.record().Job.Doomed))
	}
	if job := m.record().Job; job != nil && job.Kind == api.EventDestroy {
		message = "no longer watched, and its destroy is called off: check for what is left of " + idsOf(job.Doomed)
	}
	if err := m.releaseCache(ctx); err != nil {
		message = "no longer watched, but its cache could not be taken off (" + diagnose(err).cause + "), so a boot may not mount it: see lvmcache(7)"
	}
	if err := m.dropJob("its mount was forgotten"); err != nil {
		return api.Result{}, err
	}
	// Any origin but the settings file's makes the record overrule that file's list.
	if err := m.update(func(r *state.Mount) { r.Forgotten, r.Origin = true, state.Adopted }); err != nil {
		return api.Result{}, err
	}
	if m.config.Load().Mounts[m.path] != nil {
		message += ". The settings file still lists it, but only agentctl adopt brings it back"
	}
	return resultOf(m.publish(api.Event{Path: m.path, Kind: api.EventForget, Message: message}), nil)
}

// finishCleanup clears the way for a new record at this path.
func (m *mount) finishCleanup(ctx context.Context) error {
	err := m.discardUnwanted(ctx)
	if err == nil && len(m.record().Unflagged) > 0 {
		_, err = m.setFlags(ctx)
	}
	if err != nil {
		return fmt.Errorf("an earlier mount at %s is not cleaned up yet: %v", m.path, diagnose(err)) //nolint:errorlint // the cause alone would hide this context
	}
	return nil
}

func (m *mount) replace(r state.Mount) error {
	m.conditions.forget(func(s source) bool { return s.path == m.path })
	return m.Agent.record.Update(func(n *state.Node) {
		if n.Mounts == nil {
			n.Mounts = map[string]*state.Mount{}
		}
		n.Mounts[m.path] = &r
	})
}

func (m *mount) storeSettings(given map[string]string) error {
	if len(given) == 0 {
		return nil
	}
	defer m.nudge()
	merged := map[string]string{}
	maps.Copy(merged, m.record().Settings)
	maps.Copy(merged, given)
	if _, err := m.config.Load().For(m.path, merged); err != nil {
		return err
	}
	return m.update(func(r *state.Mount) { r.Settings = merged })
}
