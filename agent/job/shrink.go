package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"highwater/agent/balloon"
	"highwater/agent/health"
	"highwater/agent/layout"
	"highwater/agent/state"
	"highwater/agent/volumes"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

// SpaceNeeded is why a trigger aborts a shrink.
const SpaceNeeded = "the space is needed again"

var errSpaceNeeded = errors.New(SpaceNeeded)

// shrink gives volumes back. It can be aborted at any step, and a lasting fault aborts it.
type shrink struct {
	base
	retry health.Retry
}

func (*shrink) Committed() bool { return false }

func (s *shrink) Obsolete() string {
	switch m := s.Record.Get(); {
	case m.Job.Aborted != "":
		return m.Job.Aborted
	case m.Forgotten:
		return "the mount is no longer watched"
	case m.Job.Cause.Trigger == state.LowUse && !s.Settings().Shrink:
		return "shrinking was turned off"
	}
	return ""
}

// AbortShrink marks the job on record to be undone, if it is a shrink. Any goroutine may call it.
func AbortShrink(record state.Record, why string) error {
	if job := record.Job(); job.Kind != api.EventShrink || job.Aborted != "" {
		return nil
	}
	return record.Update(func(m *state.Mount) {
		if m.Job.Kind == api.EventShrink {
			m.Job.Aborted = cmp.Or(m.Job.Aborted, why)
		}
	})
}

func (s *shrink) Step(ctx context.Context) (*api.Event, error) {
	event, err := s.step(ctx)
	if job := s.Record.Job(); state.Age(job.Started) > health.Outage+5*moveTime(s.Env, job.Moves) && job.ID == s.id {
		// The loop does not wait on a background step, and so would never see it stall.
		const cure = "check the volumes' load and status; agentctl pause calls it off"
		s.Report("slow shrink", api.Warning, health.Fault("step-stalled", "the shrink has taken five times as long as it should", cure))
	}
	switch {
	case errors.Is(err, layout.ErrBusy):
		s.retry.After(nil)
		return nil, ErrWaiting
	case err == nil, ctx.Err() != nil, errors.Is(err, state.ErrJobGone):
		s.retry.After(nil)
		return event, err
	case s.Record.Get().Exposed.After(s.Record.Job().Started): // which has a condition of its own
		return nil, AbortShrink(s.Record, "space in use is not mapped")
	case errors.Is(err, errSpaceNeeded) || errors.Is(err, balloon.ErrNoRoom) || s.Sampler.Triggered():
		return nil, AbortShrink(s.Record, SpaceNeeded)
	}
	p := health.Diagnose(err)
	if s.retry.After(err); (p.Transient || errors.Is(err, lvm.ErrNotMounted)) && s.retry.Failing() < health.Timeout {
		s.Progress.Begin("retry", "Trying again after: %s", p.Cause)
		return nil, ErrWaiting
	}
	s.shrinkFailed = time.Now()
	s.Report("shrink", api.Warning, health.Fault("shrink-failed", p.Cause, "no data was lost; "+p.Cure))
	return nil, AbortShrink(s.Record, p.Cause)
}

func (s *shrink) step(ctx context.Context) (*api.Event, error) {
	job, err := s.record(ctx, true)
	if err != nil {
		return nil, err
	}
	if vg := s.Record.Get().VG; s.Layouts.Shrinker.Busy(vg) {
		g, err := s.Layouts.Group(ctx, vg, true)
		if err == nil && g.Moving != "" && g.Moved >= 10 {
			s.Progress.Say(fmt.Sprintf("Moving the data off %s: %d%%", g.Moving, int(g.Moved/10)*10))
		}
		return nil, cmp.Or(s.Layouts.Shrinker.CheckDuringMove(g), layout.ErrBusy)
	}
	v, err := s.Survey(ctx, true)
	switch {
	case err != nil:
		return nil, err
	case v.Exposed > 0:
		return nil, balloon.Exposure(s.Path, v.Exposed)
	case !slices.ContainsFunc(job.ToDelete, func(p state.Purchase) bool { return p.In(v.Group) }):
		return s.finish(v, job)
	case job.Smaller > 0 && len(s.Record.Job().Volumes) == 0:
		return nil, s.attachSmaller(ctx, v, job)
	}
	if err := cmp.Or(s.Layouts.Shrinker.Check(v.Group), s.checkOurs(job)); err != nil {
		return nil, err
	}
	goal, err := s.goal(ctx, v, job)
	if err != nil {
		return nil, err
	} else if v.Span > goal.Size && s.outgrown(v, goal.Size) {
		return nil, errSpaceNeeded
	}
	return nil, s.Layouts.Shrinker.Step(ctx, v, goal)
}

func (s *shrink) attachSmaller(ctx context.Context, v layout.View, job state.Job) error {
	if len(s.Record.Get().Wanted()) == 0 {
		if err := order(ctx, s.Env, v, job); err != nil {
			return err
		}
	}
	disks, err := s.Volumes.Delivery.Deliver(ctx)
	if err != nil {
		return err
	} else if s.outgrown(v, job.Target) {
		return errSpaceNeeded
	}
	return s.Layouts.Shrinker.AddDisks(ctx, v.Group.Name, disks)
}

// outgrown says whether a trigger would fire at once at this size.
func (s *shrink) outgrown(v layout.View, size int64) bool {
	job := s.Record.Job()
	return size+v.Slack() < leastVolume(s.Env, *cmp.Or(s.Sampler.Usage(), &v.Usage), job.FromSpan-job.FromSize)
}

// checkOurs goes by EC2's latest word, in case a tag was changed since the plan. The deletion checks once more.
func (s *shrink) checkOurs(job state.Job) error {
	for _, v := range s.Instance.Described() {
		if !s.Instance.Made(v) && slices.ContainsFunc(job.ToDelete, func(p state.Purchase) bool { return p.ID == v.ID }) {
			return &lvm.Refusal{Reason: "the tags of " + v.ID + " no longer say that it is ours", Cure: "it stays"}
		}
	}
	return nil
}

// goal finds where the extents can go, and how large a logical volume fits once all have moved.
// No two stripes share a device, so the moves cannot get in each other's way.
func (s *shrink) goal(ctx context.Context, v layout.View, job state.Job) (layout.Evacuation, error) {
	stays := func(pv lvm.PV) bool {
		return !slices.ContainsFunc(job.ToDelete, func(p state.Purchase) bool { return p.Is(pv.Disk) })
	}
	staying, stripes := v.Group.Where(stays), v.LV.Stripes
	room, destinations := roomOn(staying, 1), [][]string{lvm.Devices(v.Group.Where(func(pv lvm.PV) bool { return stays(pv) && pv.Free > 0 }))}
	if stripes > 1 {
		c, err := s.Volumes.Buyer.Read(ctx, v.Group)
		if err != nil {
			return layout.Evacuation{}, err
		}
		room, destinations = 0, make([][]string, stripes)
		for _, pv := range staying {
			room += pv.Used
		}
		for _, set := range volumes.Sets(c.Members, stripes) {
			slices.SortFunc(set, func(a, b ebs.Volume) int { return cmp.Compare(a.ID, b.ID) })
			if pvs := s.Instance.PVs(v.Group, set...); len(pvs) == len(set) && stays(pvs[0]) {
				room += roomOn(pvs, stripes)
				for i, pv := range pvs {
					destinations[i], room = append(destinations[i], pv.Device), room-pv.Used
				}
			}
		}
	}
	unit := v.Group.Extent * int64(stripes)
	return layout.Evacuation{Size: min(job.Target, room) / unit * unit, Leaving: job.ToDelete, Destinations: destinations}, nil
}

func (s *shrink) finish(v layout.View, job state.Job) (*api.Event, error) {
	s.Sampler.WithShrinkPolicy((*trend.ShrinkPolicy).Shrank)
	s.shrinkFailed = time.Time{}
	s.Clear("shrink")
	e := &api.Event{Cause: &job.Cause, From: api.Size(job.FromSize), To: api.Size(v.Usage.Size)}
	for _, p := range job.ToDelete {
		e.Volumes = append(e.Volumes, p.ID)
	}
	const format = "shrank from %s to %s by giving back %s (%s: %s)"
	e.Message = fmt.Sprintf(format, e.From, e.To, state.IDs(job.ToDelete), job.Cause.Trigger, job.Cause.Reason)
	return s.end(v, e)
}

// Abort gives the mount all the space that is still paid for.
func (s *shrink) Abort(ctx context.Context, why string) (*api.Event, error) {
	start := time.Now()
	s.Layouts.Shrinker.StopBalloon() // first, since forget ends the job even if the rest fails
	if err := AbortShrink(s.Record, why); err != nil {
		return nil, err
	}
	m, why := s.Layouts.Intended(), s.Record.Job().Aborted
	s.Progress.Begin("abort", "Calling the shrink off: %s", why)
	g, err := s.Layouts.Group(ctx, m.VG, true)
	if err != nil {
		return nil, err
	}
	defer s.Prospect.undoing.Store(false)
	s.Prospect.undoing.Store(g.Moving != "" || !s.Layouts.Shrinker.Busy(m.VG)) // else the filesystem may be resizing
	if g, err = s.Layouts.Shrinker.Abort(ctx, m, g); err != nil {
		return nil, err
	} else if err := volumes.NoteJoined(s.Record, g); err != nil {
		return nil, err
	}
	s.Prospect.undoing.Store(true)
	v, _, err := s.Layouts.Layout().Extend(ctx, s.Settings().MaxSize, nil)
	if err != nil {
		return nil, err
	}
	s.Sampler.WithShrinkPolicy((*trend.ShrinkPolicy).Grew)
	size := api.Size(v.Usage.Size)
	message := fmt.Sprintf("called a shrink off, and was back at %s after %.1f s: %s", size, time.Since(start).Seconds(), why)
	return s.end(v, &api.Event{Kind: api.EventRecover, To: size, Message: message})
}

// end hands the volumes that have left the group, which is complete, over to be deleted.
func (s *shrink) end(v layout.View, e *api.Event) (*api.Event, error) {
	s.Sampler.Set(&v.Usage)
	s.Layouts.Shrinker.Reset()
	s.Clear("slow shrink")
	err := s.Record.UpdateJob(s.id, func(_ *state.Node, m *state.Mount) error {
		m.MarkForDeletion(slices.DeleteFunc(slices.Clone(m.Job.ToDelete), func(p state.Purchase) bool { return p.In(v.Group) }))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return e, nil
}
