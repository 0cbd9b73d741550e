package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

// progressEvery is how often LVM is asked how far a move has come.
const progressEvery = 5 * time.Second

var (
	// errUnderWay means that a long step of a shrink has yet to end.
	errUnderWay = errors.New("data is being moved")
	errOutgrown = errors.New("the space is needed again")
)

// errand is a long step. It runs beside the reconciler, which has to be able to call it off.
type errand struct {
	step string
	done chan struct{}
	err  error
}

func (e *errand) running() bool {
	if e == nil {
		return false
	}
	select {
	case <-e.done:
		return false
	default:
		return true
	}
}

func (m *mount) shrinking() bool {
	job := m.record().Job
	return job != nil && job.Kind == api.EventShrink
}

func (m *mount) relocating(vg string) bool { return m.errand.running() || m.Shrinker.Relocating(vg) }

// pursueShrink takes the shrink as far as it goes without waiting. Any trigger, and any lasting fault, calls it off.
func (m *mount) pursueShrink(ctx context.Context) {
	job := *m.record().Job
	if why := m.forbidden(job); job.CalledOff == "" && why != "" {
		job.CalledOff = why
	}
	if job.CalledOff == "" && !m.pressed() {
		if m.errand != nil && !m.errand.running() {
			m.work.next = time.Time{}
		}
		if !m.work.due() {
			return
		}
		err := m.advanceShrink(ctx, job)
		m.noteSlowShrink(job)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil || errors.Is(err, errJobDropped):
			m.work = retry{}
			return
		case errors.Is(err, errUnderWay):
			m.work = retry{next: time.Now().Add(progressEvery)}
			return
		case m.pressed() || errors.Is(err, errOutgrown):
		case (diagnose(err).passing || errors.Is(err, lvm.ErrNotMounted)) && (m.work.since.IsZero() || time.Since(m.work.since) < patience):
			m.progress.begin("retry", "Trying again after: %s", diagnose(err).cause)
			m.work.after(err)
			return
		default:
			job.CalledOff, m.shrinkFailed = diagnose(err).cause, time.Now()
			m.note("shrink", api.Warning, &problem{name: "shrink-failed", cause: job.CalledOff, cure: "no data was lost; " + diagnose(err).cure})
		}
		m.work = retry{}
	} else if job.CalledOff == "" || m.work.backoff == nil {
		m.work = retry{}
	}
	if m.work.due() {
		m.conclude(ctx, m.callOff(ctx, cmp.Or(job.CalledOff, errOutgrown.Error())))
	}
}

// forbidden is why the settings, reloaded since it began, no longer allow a shrink. Mostly it is empty.
func (m *mount) forbidden(job state.Job) string {
	if m.config.Load().ObserveOnly {
		return "the agent now only observes"
	} else if job.Cause.Trigger == lowUse && !m.settings().Shrink {
		return "shrinking was turned off"
	}
	return ""
}

// noteSlowShrink speaks up for a step that the reconciler does not wait on, and so would never see stall.
func (m *mount) noteSlowShrink(job state.Job) {
	var err error
	if m.shrinking() && age(job.Started) > outage+5*m.moveTime(job.Moves) {
		err = &problem{name: "step-stalled", cause: "the shrink has taken five times as long as it should", cure: "check the volumes' load and status; agentctl pause calls it off"}
	}
	m.note("slow shrink", api.Warning, err)
}

// advanceShrink takes each step that is missing between the node and the job, in an order that is safe to stop anywhere.
func (m *mount) advanceShrink(ctx context.Context, job state.Job) error {
	if _, err := m.identify(ctx); err != nil {
		return err
	} else if !m.shrinking() {
		return errJobDropped
	}
	if vg := m.record().VG; m.relocating(vg) {
		if g, err := m.readGroup(ctx, vg, true); err == nil && g.Moving != "" && g.Moved >= 10 {
			m.progress.say(fmt.Sprintf("Moving the data off %s: %d%%", g.Moving, int(g.Moved/10)*10))
		}
		return errUnderWay
	}
	for {
		if m.pressed() || m.record().Job.CalledOff != "" {
			m.triggered.send()
			return errUnderWay
		}
		v, err := m.survey(ctx, true)
		if err == nil {
			err = m.noteJoined(v.group)
		}
		if err != nil {
			return err
		}
		leaving := v.group.Where(func(pv lvm.PV) bool { return isDoomed(job, pv) })
		if len(leaving) == 0 {
			return m.finishShrink(ctx, v, job)
		}
		if job.Smaller > 0 && len(m.record().Job.Volumes) == 0 {
			err = m.attachSmaller(ctx, v, job)
		} else {
			err = m.shrinkStep(ctx, v, job, leaving)
		}
		if err != nil {
			return err
		}
	}
}

func isDoomed(job state.Job, pv lvm.PV) bool {
	return slices.ContainsFunc(job.Doomed, func(p state.Purchase) bool { return isDiskOf(p, pv.Disk) })
}

func (m *mount) attachSmaller(ctx context.Context, v view, job state.Job) error {
	limit, cancel := m.untilPressed(ctx)
	defer cancel()
	if len(m.record().Wanted()) == 0 {
		if err := m.order(limit, v, job); err != nil {
			return err
		}
	}
	disks, err := m.deliver(limit)
	if err != nil {
		return err
	}
	if m.outgrown(v, job.Target) {
		return errOutgrown
	}
	m.progress.begin("vgextend", "Adding %s to the volume group %s", diskNames(disks), v.group.Name)
	return m.Groups.ExtendGroup(context.WithoutCancel(ctx), v.group.Name, disks)
}

// outgrown says whether a trigger would fire at once at this size.
func (m *mount) outgrown(v view, size int64) bool {
	return size+v.slack() < m.guard().Least(m.situation(*cmp.Or(m.gauge.get().usage, &v.usage)))
}

// shrinkStep takes the next step on the node.
func (m *mount) shrinkStep(ctx context.Context, v view, job state.Job, leaving []lvm.PV) error {
	if err := m.shrinkable(v.group, v.lv); err != nil {
		return err
	}
	lanes, room, err := m.destinations(ctx, v, job)
	if err != nil {
		return err
	}
	unit := v.group.Extent * int64(v.lv.Stripes)
	size, vg := min(job.Target, room)/unit*unit, v.group.Name
	ctx = context.WithoutCancel(ctx)
	open := slices.DeleteFunc(slices.Clone(leaving), func(pv lvm.PV) bool { return pv.Leaving })
	// A move that a power cut left comes first, since LVM does only one at a time.
	next := slices.IndexFunc(leaving, func(pv lvm.PV) bool { return pv.Device == v.group.Moving || v.group.Moving == "" && pv.Used > 0 })
	switch {
	case len(open) > 0:
		if err := m.checkOurs(job); err != nil {
			return err
		}
		m.progress.begin("pvchange", "Barring %s from new data", idsOf(job.Doomed))
		return m.Shrinker.SetLeaving(ctx, vg, lvm.Devices(open), true)
	case v.span > size:
		if m.outgrown(v, size) {
			return errOutgrown
		}
		m.progress.begin("filesystem", "Shrinking the filesystem to %s", api.Size(size))
		return m.startErrand("filesystem", func() error { return m.Shrinker.ShrinkFilesystem(ctx, v.mount, size) })
	case v.lv.Size > size:
		m.progress.begin("lvreduce", "Reducing %s/%s to %s", vg, v.lv.Name, api.Size(size))
		return m.Shrinker.ReduceLV(ctx, v.mount, size)
	case next >= 0:
		from := leaving[next]
		lane := slices.IndexFunc(job.Doomed, func(p state.Purchase) bool { return isDiskOf(p, from.Disk) }) % v.lv.Stripes
		m.progress.begin("pvmove", "Moving %s off %s", api.Size(from.Used), from.Device)
		return m.startErrand("pvmove "+from.Device, func() error { return m.Shrinker.Move(ctx, vg, from.Device, lanes[lane]) })
	}
	m.progress.begin("vgreduce", "Taking %s out of the volume group", idsOf(job.Doomed))
	return m.Shrinker.ReduceGroup(ctx, vg, lvm.Devices(leaving))
}

// checkOurs goes by EC2's latest word, in case a tag was changed since the plan. The deletion checks once more.
func (m *mount) checkOurs(job state.Job) error {
	for _, v := range m.lastDescribed() {
		if !v.MadeBy(m.self.Load().ID) && slices.ContainsFunc(job.Doomed, func(p state.Purchase) bool { return p.ID == v.ID }) {
			return &lvm.Refusal{Reason: "the tags of " + v.ID + " no longer say that it is ours", Cure: "it stays"}
		}
	}
	return nil
}

// destinations lists, for each stripe, the devices that may take its extents, and how large an LV fits once all have moved.
// No two stripes share a device, so the moves cannot get in each other's way.
func (m *mount) destinations(ctx context.Context, v view, job state.Job) (lanes [][]string, room int64, err error) {
	staying := v.group.Where(func(pv lvm.PV) bool { return !isDoomed(job, pv) })
	if v.lv.Stripes == 1 {
		return [][]string{lvm.Devices(slices.DeleteFunc(slices.Clone(staying), func(pv lvm.PV) bool { return pv.Free == 0 }))}, roomOn(staying, 1), nil
	}
	limit, cancel := m.untilPressed(ctx)
	defer cancel()
	k, err := m.readVolumes(limit, v.group)
	lanes = make([][]string, v.lv.Stripes)
	for _, pv := range staying {
		room += pv.Used
	}
	for _, set := range setsOf(k.members, v.lv.Stripes) {
		slices.SortFunc(set, func(a, b ebs.Volume) int { return cmp.Compare(a.ID, b.ID) })
		if pvs := m.pvsOf(v.group, set); len(pvs) == len(set) && !isDoomed(job, pvs[0]) {
			room += roomOn(pvs, v.lv.Stripes)
			for i, pv := range pvs {
				lanes[i], room = append(lanes[i], pv.Device), room-pv.Used
			}
		}
	}
	return lanes, room, err
}

// startErrand fails if this very step has just run: what LVM shows decides whether it worked, not how it ended.
func (m *mount) startErrand(step string, run func() error) error {
	if last := m.errand; last != nil && last.step == step {
		return cmp.Or(last.err, fmt.Errorf("the step %q ended without its effect", step))
	}
	e := &errand{step: step, done: make(chan struct{})}
	m.errand = e
	go func() { // not waited for: the command outlives the agent, and the next one finds it by its lock
		e.err = run()
		close(e.done)
		m.triggered.send()
	}()
	return errUnderWay
}

func (m *mount) finishShrink(ctx context.Context, v view, job state.Job) error {
	m.gauge.set(&v.usage)
	m.gauge.withEbb((*trend.ShrinkPolicy).Shrank)
	m.shrinkFailed = time.Time{}
	m.note("shrink", api.Info, nil)
	e := api.Event{Cause: &job.Cause, From: api.Size(job.FromSize), To: api.Size(v.usage.Size)}
	for _, p := range job.Doomed {
		e.Volumes = append(e.Volumes, p.ID)
	}
	e.Message = fmt.Sprintf("shrank from %s to %s by giving back %s (%s: %s)", e.From, e.To, idsOf(job.Doomed), job.Cause.Trigger, job.Cause.Reason)
	return m.endShrink(ctx, v.group, job, e)
}

// endShrink hands the volumes that have left the group, which is complete, over to be deleted.
func (m *mount) endShrink(ctx context.Context, g lvm.Group, job state.Job, e api.Event) error {
	err := m.update(func(r *state.Mount) {
		r.Condemn(slices.DeleteFunc(slices.Clone(job.Doomed), func(p state.Purchase) bool { return holds(g, p) }))
	})
	if err != nil {
		return err
	}
	m.errand = nil
	m.note("slow shrink", api.Info, nil)
	if _, err := m.finishJob(job, e); err != nil {
		return err
	}
	if m.triggered.send(); !m.pressed() { // else the growth that follows does this
		m.afterChange(ctx, g.Name)
	}
	return nil
}
