package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"highwater/agent/balloon"
	"highwater/agent/health"
	"highwater/agent/layout"
	"highwater/agent/plan"
	"highwater/agent/state"
	"highwater/agent/volumes"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

// afterFailedShrink is a long wait, because each attempt may move a lot of data.
const afterFailedShrink = 6 * time.Hour

// leastSize is the smallest filesystem that a reading allows.
func leastSize(e *Env, u lvm.Usage) int64 {
	return plan.ForShrinking(e.Settings()).Least(e.Sampler.Situation(u))
}

// leastVolume adds what a mount with a balloon needs beyond that: its filesystem's overhead, and what a shrink borrows.
func leastVolume(e *Env, u lvm.Usage, overhead int64) int64 {
	least := leastSize(e, u)
	if e.Record.Get().Balloon {
		least += max(0, overhead) + 2*balloon.Borrowed(least-u.Used)
	}
	return least
}

// moveTime goes by one volume's speed, since stripes are moved one after another.
func moveTime(e *Env, bytes int64) time.Duration {
	return time.Duration(float64(bytes) / e.Settings().Volume.Over(ebs.DefaultSpec()).Speed(int(bytes/api.GiB)+1024) * float64(time.Second))
}

// roomOn is how much of a logical volume one set can hold. Stripes can use only what each of them has.
func roomOn(set []lvm.PV, stripes int) (room int64) {
	for i, pv := range set {
		if stripes == 1 {
			room += pv.Used + pv.Free
		} else if all := int64(stripes) * (pv.Used + pv.Free); i == 0 || all < room {
			room = all
		}
	}
	return room
}

// Spare is the space on a mount's volumes that the present use does not need, at their mean price.
func Spare(e *Env, g lvm.Group, u lvm.Usage, members []api.Volume) *api.Spare {
	lv, ok := g.LV(e.Record.Get().LV)
	if !ok {
		return nil
	}
	var all, ours int64
	var cost float64
	for _, v := range members {
		if all += int64(v.GiB); v.Ours {
			ours, cost = ours+int64(v.GiB), cost+v.MonthlyCost
		} else {
			cost += ebs.SpaceCost(v.Type, v.GiB)
		}
	}
	size := u.Size
	if len(g.LVs) == 1 {
		size += g.Claiming(g.PVs).WithoutInstanceStore(lv).Usable(e.Layouts.Stripes(g))
	}
	s, gib := &api.Spare{Automatic: e.Settings().Shrink && ours > 0}, max(0, min(all, (size-leastSize(e, u))/api.GiB))
	if gib > 0 {
		s.Bytes, s.MonthlyCost = api.Size(gib*api.GiB), cost*float64(gib)/float64(all)
	}
	if err := e.Layouts.Shrinker.Check(g); err != nil {
		s.Blocked, s.Automatic = health.Diagnose(err).Cause, false
		m := e.Record.Get() // a move would cost a mount its stripes or its instance store
		s.NeedsMove = e.Path != "/" && (g.IsPlain() || m.Filesystem != "btrfs" && !m.Balloon) && lv.Stripes <= 1 && m.InstanceStore == ""
	} else if gib > ours {
		s.Blocked = fmt.Sprintf("%d GiB of it lie on volumes that Highwater did not make", gib-ours)
	}
	return s
}

// describeVolumes tells the policy what the mount has: its sets, and last whatever else the logical volume lies on.
func describeVolumes(e *Env, v layout.View, c volumes.Capacity, sets [][]ebs.Volume) (trend.Volumes, error) {
	spec, err := e.Volumes.Buyer.Spec(c.Members)
	m := purchase{env: e, view: v, capacity: c, spec: spec, strategy: e.Settings().Strategy}.mount()
	m.Paid += v.Slack()
	all := trend.Volumes{Size: v.LV.Size, Used: v.Usage.Used, Balloon: v.Mount.Balloon, Room: m.Room(), Monthly: spec.MonthlyCost}
	var rest trend.VolumeSet
	for _, pv := range v.Group.PVs {
		rest.Size += pv.Used
	}
	for _, members := range sets {
		pvs := e.Instance.PVs(v.Group, members...)
		set := trend.VolumeSet{Ours: len(pvs) == len(members), Size: roomOn(pvs, v.LV.Stripes)}
		for _, m := range members {
			set.GiB, set.Monthly, set.Ours = set.GiB+m.GiB, set.Monthly+m.Spec.MonthlyCost(m.GiB), set.Ours && e.Instance.Made(m)
		}
		for _, pv := range pvs {
			rest.Size -= pv.Used
			set.Ours = set.Ours && pv.Device == pv.Disk.Path && !pv.Barred // an operator has neither partitioned nor barred it
		}
		for _, r := range v.LV.On(pvs) {
			set.Spans = append(set.Spans, trend.Span{Start: r.Start, Size: r.Size()})
		}
		all.Sets = append(all.Sets, set)
	}
	all.Sets = append(all.Sets, rest)
	return all, err
}

// chooser picks a release that leaves at least this size. It is asked again if the filesystem turns out to need more than zero.
type chooser func(all trend.Volumes, least int64) (trend.Release, bool)

// planRelease has choose pick what to give back, by EC2's last answer, and makes a job of it. It changes nothing.
func planRelease(ctx context.Context, e *Env, v layout.View, choose chooser) (job state.Job, text string, err error) {
	c, err := e.Volumes.Buyer.Known(v.Group)
	if err := cmp.Or(e.Volumes.Enlarger.Stalled(v.Group), err); err != nil {
		return job, "", err
	}
	sets := volumes.Sets(c.Members, v.LV.Stripes)
	all, err := describeVolumes(e, v, c, sets)
	if err != nil {
		return job, "", err
	}
	r, ok := choose(all, 0)
	if !ok {
		return job, "", nil
	} else if v.Mount.Balloon {
		forecast, err := e.Layouts.Shrinker.Forecast(ctx, v)
		if err != nil {
			return job, "", err
		} else if least := max(forecast.Least(), leastVolume(e, v.Usage, v.Span-v.Usage.Size)-v.Slack()); r.Size < least {
			if r, ok = choose(all, least); !ok && least == forecast.Least() {
				return job, "", balloon.Fragmented(e.Path, least)
			} else if !ok {
				return job, "", nil
			}
		}
		var leaving []lvm.PV
		for _, i := range r.Leaving {
			leaving = append(leaving, e.Instance.PVs(v.Group, sets[i]...)...)
		}
		r.Moved = forecast.Moved(r.Size, v.LV.On(leaving))
	} else if err := checkMetadata(e, v, r.Size); err != nil {
		return job, "", err
	}
	job = state.Job{Kind: api.EventShrink, Target: r.Size, FromSize: v.Usage.Size, FromSpan: v.Span}
	job.Smaller, job.Moves, job.Cause.Used = r.NewGiB, r.Moved, api.Size(v.Usage.Used)
	for _, i := range r.Leaving {
		for _, member := range sets[i] {
			job.ToDelete = append(job.ToDelete, e.Instance.ToDelete(member, "the mount has shrunk, and its data has moved"))
		}
	}
	text = fmt.Sprintf("shrink %s from %s to %s, ", e.Path, api.Size(v.LV.Size), api.Size(r.Size))
	if r.NewGiB > 0 {
		text += fmt.Sprintf("attach %s of %d GiB, ", count(v.LV.Stripes, "volume"), r.NewGiB)
	}
	took := strings.Replace((moveTime(e, r.Moved) + time.Minute).Round(time.Minute).String(), "m0s", "m", 1)
	const format = "%smove about %s in about %s, and delete %s, which saves $%.2f a month"
	return job, fmt.Sprintf(format, text, api.Size(r.Moved), took, state.IDs(job.ToDelete), r.Saves), nil
}

// checkMetadata refuses a size at which a btrfs would at once be short of room for metadata, however little it holds.
func checkMetadata(e *Env, v layout.View, size int64) (err error) {
	s := e.Sampler.Situation(v.Usage)
	if s.MetadataFree, err = e.Layouts.Shrinker.MetadataFreeAt(v.Mount, size); err != nil {
		return err
	}
	if s.Size = size; plan.Check(e.Settings(), s, true).Trigger == trend.Metadata {
		reason := fmt.Sprintf("at %s, %s would have too little unallocated space for its metadata", api.Size(size), e.Path)
		return &lvm.Refusal{Reason: reason, Cure: "run btrfs balance start -dusage=50 " + e.Path + " first"}
	}
	return nil
}

// StartShrinkIfDue decides from what the agent knows already, and so makes no call.
func StartShrinkIfDue(ctx context.Context, e *Env) {
	if time.Since(e.shrinkFailed) < afterFailedShrink {
		return
	}
	e.Clear("shrink")
	if m := e.Record.Get(); !e.Settings().Shrink || m.Forgotten || m.Paused || m.Job.Active() || m.MayLeak() {
		return
	}
	v, err := e.Survey(ctx, false)
	if err != nil || e.Layouts.Shrinker.Check(v.Group) != nil {
		return // the inspection, or status, says why
	}
	s, policy := e.Sampler.Situation(v.Usage), plan.ForShrinking(e.Settings())
	var best trend.Release
	job, text, err := planRelease(ctx, e, v, func(all trend.Volumes, least int64) (r trend.Release, due bool) {
		if least > 0 { // worth it only if much of the saving is left
			r, due = all.To(least + api.GiB)
			return r, due && r.Saves >= best.Saves/2
		}
		e.Sampler.WithShrinkPolicy(func(p *trend.ShrinkPolicy, now time.Duration) { best, due = p.Due(now, policy, s, all) })
		return best, due
	})
	if _, refused := errors.AsType[*lvm.Refusal](err); refused {
		e.shrinkFailed = time.Now()
		e.Report("shrink", api.Warning, health.Rename(err, "shrink-failed", ""))
	}
	job.Cause.Trigger, job.Cause.Reason = state.LowUse, fmt.Sprintf("use has stayed low, and is %s", api.Size(v.Usage.Used))
	if job.Active() && e.Start(job) == nil { // a failure to save is a condition
		e.Node.Log.Info().Msg("about to " + text)
	}
}

// PlanShrink gives the shrink that an operator asks for, or none if no whole GiB is over, and words it. It changes nothing.
// refresh is called before EC2's last answer is relied on.
func PlanShrink(ctx context.Context, e *Env, to api.Size, refresh func(lvm.Group) error) (job state.Job, text string, err error) {
	if now := e.Record.Job(); now.Active() {
		return job, "", Busy(e.Path, now)
	}
	v, err := e.Layouts.Layout().Observe(ctx, false)
	if err != nil {
		return job, "", err
	} else if err := e.Layouts.Shrinker.Check(v.Group); err != nil {
		return job, "", err
	}
	if int64(to) > v.Paid()-api.GiB+v.Slack() {
		return job, fmt.Sprintf("%s has only %s, so no whole GiB is over", e.Path, api.Size(v.Paid())), nil
	} else if least := leastVolume(e, v.Usage, v.Span-v.Usage.Size) + v.Slack(); int64(to) < least {
		const format = "with %s used, %s would grow again at once: use at least --to %dGiB"
		return job, "", fmt.Errorf(format, api.Size(v.Usage.Used), e.Path, least/api.GiB+1)
	} else if err := refresh(v.Group); err != nil {
		return job, "", err
	}
	job, text, err = planRelease(ctx, e, v, func(all trend.Volumes, least int64) (trend.Release, bool) {
		r, ok := all.To(int64(to))
		return r, ok && r.Size >= least
	})
	if err == nil && !job.Active() {
		err = fmt.Errorf("no volume can be given back on the way to %s. "+
			"Only Highwater's own can, and a smaller one in its place needs a free slot and room under max_size", to)
	}
	job.Cause.Trigger, job.Cause.Reason = state.Manual, "shrink to "+to.String()
	return job, text, err
}
