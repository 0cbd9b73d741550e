package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"highwater/agent/health"
	"highwater/agent/layout"
	"highwater/agent/state"
	"highwater/agent/volumes"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

// maxRounds is far more than a growth needs, even if each of its stripes arrives alone.
const maxRounds = 50

// growth brings a mount to its target. Space that is paid for comes first.
type growth struct {
	base
	// unfinished is set from a change to LVM until the filesystem has all of it.
	unfinished bool
	// size is the filesystem's after the last extension.
	size   int64
	rounds int
}

func (g *growth) awaiting() bool {
	return len(g.Record.Get().Wanted()) > 0 || len(g.Volumes.Enlarger.Awaited()) > 0
}

func (g *growth) Committed() bool {
	return g.unfinished || len(g.Record.Job().Volumes) > 0 && !g.awaiting()
}

func (g *growth) Obsolete() string {
	if g.Record.Job().Automatic() && !g.Spending() && !g.GrowthDue() {
		return "it is no longer needed"
	}
	return ""
}

func (g *growth) Abort(context.Context, string) (*api.Event, error) {
	if job := g.Record.Job(); g.size > job.FromSize {
		return g.event(job), nil
	}
	return nil, nil
}

func (g *growth) Step(ctx context.Context) (*api.Event, error) {
	committed := g.Committed()
	v, err := g.Survey(ctx, true)
	if err != nil {
		return nil, err
	}
	job, err := g.record(ctx, false)
	if err != nil {
		return nil, err
	}
	if v.Spare(job.Target) > 0 || v.Reach(job.Target) >= min(job.Target, v.Limit.Size)-v.Slack() || committed || len(job.Volumes) > 0 {
		before := v.Span
		if v, err = g.extend(ctx, job, nil); err != nil {
			return nil, err
		} else if g.satisfied(v) {
			return g.finish(ctx, v)
		} else if committed || v.Span > before {
			return nil, nil // the loop decides whether it may go on to buy
		}
	} else if g.satisfied(v) {
		return g.finish(ctx, v)
	}
	disks, err := g.acquire(ctx, v, job)
	if err != nil {
		return nil, err
	} else if len(disks) == 0 {
		if g.rounds++; g.rounds%maxRounds == 0 {
			return nil, health.Fault("not-grown", "a volume has its new size, but LVM does not show it", "compare lsblk with pvs")
		}
		return nil, nil
	}
	if v, err = g.extend(ctx, g.Record.Job(), disks); err != nil {
		return nil, err
	}
	return g.finish(ctx, v)
}

// acquire gets space from EC2. It returns new disks, or none if a growth in place has arrived or was given up.
func (g *growth) acquire(ctx context.Context, v layout.View, job state.Job) ([]lvm.Disk, error) {
	if _, err := g.record(ctx, true); err != nil {
		return nil, err
	} else if !g.awaiting() {
		if err := order(ctx, g.Env, v, job); err != nil || !g.awaiting() {
			return nil, err
		}
	}
	if changes := g.Volumes.Enlarger.Awaited(); len(changes) > 0 {
		return nil, g.Volumes.Enlarger.Enlarge(ctx, changes)
	}
	disks, err := g.Volumes.Delivery.Deliver(ctx)
	if errors.Is(err, volumes.ErrOvertaken) {
		return nil, nil
	}
	return disks, err
}

func (g *growth) extend(ctx context.Context, job state.Job, disks []lvm.Disk) (layout.View, error) {
	v, changed, err := g.Layouts.Layout().Extend(ctx, job.Target, disks)
	if g.unfinished = err != nil && (changed || g.unfinished); err == nil {
		g.size = v.Usage.Size
		g.Sampler.Set(&v.Usage)
	}
	return v, err
}

// satisfied says whether the job needs no purchase. A trigger is content with any growth, and fires again if that was too little.
func (g *growth) satisfied(v layout.View) bool {
	switch job := g.Record.Job(); {
	case g.awaiting():
	case len(job.Volumes) > 0, job.Maps && len(v.LV.Holes) == 0:
		return true
	case job.Automatic():
		return v.Span > job.FromSpan || job.Cause.Trigger == state.Recovery
	}
	return v.LV.Size >= min(g.Record.Job().Target, v.Limit.Size)-v.Slack()
}

func (g *growth) finish(ctx context.Context, v layout.View) (*api.Event, error) {
	if err := volumes.NoteJoined(g.Record, v.Group); err != nil {
		return nil, err
	}
	job, err := g.record(ctx, false)
	switch {
	case err != nil:
		return nil, err
	case v.Span <= job.FromSpan: // another logical volume took the space, or the maximum was lowered
		const cause = "the space for this growth went elsewhere, or is past max_size"
		return nil, cmp.Or(g.End(""), error(&health.Problem{Name: "not-grown", Cause: cause, Cure: "see lvs", Transient: job.Automatic()}))
	case v.Usage.Size <= job.FromSize && !v.Mount.Balloon: // there, df shows only what the agent has set
		g.unfinished = true
		return nil, layout.NotGrown("the filesystem grew to %s, but df still shows %s", api.Size(v.Span), api.Size(v.Usage.Size))
	}
	g.size = cmp.Or(v.Usage.Size, v.Span)
	return g.event(job), nil
}

func (g *growth) event(job state.Job) *api.Event {
	if job.Automatic() {
		g.Sampler.WithShrinkPolicy((*trend.ShrinkPolicy).Grew)
	} else {
		g.Sampler.WithShrinkPolicy((*trend.ShrinkPolicy).Expanded)
	}
	added := slices.DeleteFunc(slices.Clone(job.Volumes), func(id string) bool { return slices.Contains(job.Changes, id) })
	e := &api.Event{Cause: &job.Cause, From: api.Size(job.FromSize), To: api.Size(g.size), Volumes: job.Volumes}
	var means []string
	if e.InPlace = len(added) < len(job.Volumes); e.InPlace {
		means = append(means, "by enlarging "+strings.Join(job.Changes, ", "))
	}
	if len(added) > 0 {
		means = append(means, "by adding "+strings.Join(added, ", "))
	}
	how := cmp.Or(strings.Join(means, " and "), "from "+spareSpace(g.Env))
	e.Message = fmt.Sprintf("grew from %s to %s %s (%s: %s)", e.From, e.To, how, job.Cause.Trigger, job.Cause.Reason)
	if job.LastResort && len(added) > 0 {
		e.Message += ". It was about to fill, and now lies on several volumes, so a snapshot of one no longer restores it: " +
			volumes.SnapshotAsASet
	}
	return e
}

// spareSpace words the space that a growth need not buy.
func spareSpace(e *Env) string {
	if e.Record.Get().Plain() {
		return "free space on its volume"
	}
	return "free space in the volume group"
}
