package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/agent/health"
	"highwater/agent/layout"
	"highwater/agent/plan"
	"highwater/agent/state"
	"highwater/agent/volumes"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/trend"
)

const (
	atMaximum = "at-maximum"
	// deferFor is how long a mount that should stay on one volume waits before it asks EC2 again, unless it is about to fill.
	deferFor = 5 * time.Minute
)

// purchase sizes what one job buys, from the mount as it is and what EC2 says.
type purchase struct {
	env      *Env
	job      state.Job
	view     layout.View
	capacity volumes.Capacity
	spec     ebs.Spec
	strategy trend.Strategy
	// ready are the sets that can be grown in place now.
	ready [][]ebs.Volume
	// unknown is why others may be ready too.
	unknown error
	// guard is why a volume is attached only as a last resort, or is empty.
	guard string
}

// readPurchase asks EC2, and changes nothing.
func readPurchase(ctx context.Context, e *Env, v layout.View, job state.Job) (p purchase, err error) {
	p = purchase{env: e, job: job, view: v, strategy: trend.Attach}
	if p.capacity, err = e.Volumes.Buyer.Read(ctx, v.Group); err != nil {
		return p, err
	} else if p.spec, err = e.Volumes.Buyer.Spec(p.capacity.Members); err != nil {
		return p, err
	}
	growing := job.Kind == api.EventGrow
	if growing && e.Volumes.Backups.Guards(v.Group, p.capacity.Members) {
		_ = e.Volumes.Backups.Read(ctx, p.capacity.Members) // without an answer, the guard holds
		e.Volumes.Backups.ReportRisk(v.Group)
		p.guard = e.Volumes.Backups.Guard(v.Group, p.capacity.Members)
	}
	if growing {
		p.strategy, p.ready, p.unknown = e.Volumes.Enlarger.Ready(ctx, job, v.Group, p.capacity.Members, v.LV.Stripes, p.spec, p.guard != "")
	}
	if v.Group.IsPlain() {
		return p, nil
	}
	// A growth does without the tags, and its volume then takes after the others. The first has none to take after.
	if p.capacity.InstanceTags, err = e.Volumes.Buyer.ReadInstanceTags(ctx); err != nil && growing {
		e.Node.Recheck.Send()
		return p, nil
	}
	return p, err
}

// order puts a job's purchase on record.
func order(ctx context.Context, e *Env, v layout.View, job state.Job) error {
	if err := checkBudget(e); err != nil && job.Automatic() {
		return err
	}
	e.Progress.Begin("plan", "Planning the purchase")
	p, err := readPurchase(ctx, e, v, job)
	if err != nil {
		return err
	} else if err := cmp.Or(e.Instance.CheckSpotNotice(ctx), ctx.Err()); err != nil {
		return err
	}
	defer e.Instance.Ordering.Take()()
	size, err := p.size()
	if job.Automatic() && isGuarded(err) {
		e.Sampler.Defer(deferFor) // so the job is no longer needed
		return nil
	} else if err == nil && p.guard != "" && !size.InPlace {
		err = e.Record.UpdateJob(job.ID, func(_ *state.Node, m *state.Mount) error { m.Job.LastResort = true; return nil })
	}
	if err != nil {
		return err
	}
	if !size.InPlace {
		if job.Kind != api.EventShrink {
			job.Target = v.Paid() + size.Bytes()
		}
		return e.Volumes.Buyer.Order(job, p.capacity, v.Group, v.LV.Stripes, size)
	}
	// A set that EC2 enlarged in part is made even, if the maximum allows.
	set := p.ready[size.Volume]
	_, pending := e.Node.Record.Get().Pending(v.Group)
	if even := set[len(set)-1].GiB - set[0].GiB; v.Paid()+v.Stranded()+pending+int64(even*len(set))*api.GiB <= v.Limit.Size {
		size.GiB = max(size.GiB, even)
	}
	job.Target = v.Paid() + size.Bytes()
	return e.Volumes.Enlarger.Order(job, set, set[0].GiB+size.GiB)
}

// mount describes the mount to the planner.
func (p purchase) mount() plan.Mount {
	v, record, now := p.view, p.env.Node.Record.Get(), p.env.Sampler.Situation(p.view.Usage)
	// A stalled change is no help now, but it may still arrive, and must not take the mount past its maximum then.
	_, pending := record.Pending(v.Group)
	m := plan.Mount{
		Settings: p.env.Settings(), Spec: p.spec, Paid: v.Paid() + pending, Max: v.Limit.Size - v.Stranded(), Stripes: v.LV.Stripes,
		Volumes: len(p.capacity.Members), FreeSlots: p.capacity.FreeSlots(record), Strategy: p.strategy,
		Rate: now.Rate, MeanRate: now.MeanRate, CanShrink: p.env.Layouts.Shrinker.Check(v.Group) == nil,
	}
	if v.Group.NoNewDisks != nil {
		m.FreeSlots = 0
	}
	for _, set := range p.ready {
		described, _ := p.env.Volumes.Enlarger.Describe(set[0], v.Group)
		m.Ready = append(m.Ready, described)
	}
	for _, other := range record.Mounts {
		for _, bought := range other.Wanted() {
			if other.VG == v.Group.Name && !bought.In(v.Group) { // on its way into the same group
				m.Volumes++
			}
		}
		// A trigger's steps leave the maximum within reach of this mount's share of the slots.
		if p.job.Automatic() && !other.Forgotten && !other.Plain() {
			m.Sharers++
		}
	}
	return m
}

func isGuarded(err error) bool { return err != nil && health.Diagnose(err).Name == volumes.OneVolume }

// size is in place for a guarded mount, unless that is impossible now and the mount is about to fill.
func (p purchase) size() (trend.Purchase, error) {
	if p.guard == "" {
		return p.sizeByStrategy()
	}
	inPlace := p
	inPlace.strategy = trend.Modify
	size, err := inPlace.sizeByStrategy()
	switch {
	case err == nil || health.Diagnose(err).Name == atMaximum:
		return size, err
	case p.env.Sampler.Situation(p.view.Usage).AboutToFill():
		return p.sizeByStrategy()
	case health.IsTransient(p.env.Volumes.Backups.Unknown()): // the next attempt may find no snapshot
		return size, p.env.Volumes.Backups.Unknown()
	}
	cause := fmt.Sprintf("%s cannot grow in place now, and stays on one volume because %s", p.env.Path, p.guard)
	return size, health.Fault(volumes.OneVolume, cause, "see agentctl status; with strategy set to auto, a volume is attached")
}

func (p purchase) sizeByStrategy() (size trend.Purchase, err error) {
	v, m := p.view, p.mount()
	need := p.job.Target - v.Paid() - v.Slack()
	if v.Group.Extent >= api.GiB { // a volume gives only whole extents, and its label takes one
		need = max(need, 2*v.Group.Extent*int64(v.LV.Stripes))
	}
	switch {
	case p.job.Kind == api.EventShrink && m.FreeSlots < m.Stripes:
		err = trend.ErrNoSlots
	case p.job.Kind == api.EventShrink: // which was planned whole, within the maximum
		size = trend.Purchase{Count: m.Stripes, GiB: p.job.Smaller}
	case p.job.Automatic():
		size, err = m.Room().Plan(need)
	default:
		size, err = m.Room().Exactly(need)
	}
	switch noSlots := errors.Is(err, trend.ErrNoSlots); {
	case err == nil:
		return size, nil
	case p.unknown != nil && len(p.ready) == 0 && !errors.Is(err, trend.ErrAtMaximum) && health.IsTransient(p.unknown):
		return size, p.unknown
	case errors.Is(err, trend.ErrNoneReady):
		err = cmp.Or(p.env.Volumes.Enlarger.CheckAllowed(v.Group, p.capacity.Members), err)
	case noSlots && v.Group.NoNewDisks != nil:
		err = v.Group.NoNewDisks
	case noSlots && m.Capped():
		cause := fmt.Sprintf("%s may have no more than %s", p.env.Path, count(m.Settings.MaxVolumes, "volume"))
		err = health.Fault("no-slots", cause, p.env.HowToRaise("max_volumes"))
	}
	return size, cmp.Or(p.env.Volumes.Enlarger.Stalled(v.Group), explainMaximum(p.env, v, err))
}

// checkBudget fails while the triggers may not buy. Commands may.
func checkBudget(e *Env) error {
	b := e.Node.Record.Get().OverBudget
	if !b.Binds() {
		return nil
	}
	cause := fmt.Sprintf("%s is filling, and %s is spent and enforced", e.Path, b.Name)
	return health.Fault(api.ConditionOverBudget, cause, "delete files, raise the budget, or use agentctl expand on the node")
}

// checkRoom fails for a mount that a trigger cannot grow. It makes no call.
func checkRoom(e *Env, v layout.View, target int64) error {
	if err := checkMaximum(e, v, target); err != nil || v.Spare(target) > 0 {
		return err
	}
	return checkBudget(e)
}

// checkMaximum fails for a mount that can neither take spare space nor buy any. It makes no call.
func checkMaximum(e *Env, v layout.View, target int64) error {
	if v.Spare(target) > 0 {
		return nil
	}
	known, _ := e.Volumes.Buyer.Known(v.Group)
	spec, err := e.Volumes.Buyer.Spec(known.Members)
	if err != nil {
		spec = ebs.DefaultSpec()
	}
	room := plan.Mount{Spec: spec, Paid: v.Paid(), Max: v.Limit.Size - v.Stranded(), Stripes: v.LV.Stripes, FreeSlots: v.LV.Stripes}.Room()
	enlargeable := func(member ebs.Volume) bool { return e.Volumes.Enlarger.MayEnlarge(member, v.Group) }
	if e.Settings().Strategy != trend.Attach && slices.ContainsFunc(known.Members, enlargeable) {
		room.MinGiB = 1
	}
	_, err = room.Exactly(1)
	return explainMaximum(e, v, err)
}

func explainMaximum(e *Env, v layout.View, err error) error {
	if !errors.Is(err, trend.ErrAtMaximum) {
		return err
	}
	cause := fmt.Sprintf("%s is filling, and no volume fits under its maximum of %s", e.Path, layout.DescribeLimit(v.Limit))
	return health.Fault(atMaximum, cause, "delete files, or "+v.Limit.Cure)
}

// DescribeGrowth says what a growth would do, and changes nothing.
func DescribeGrowth(ctx context.Context, e *Env, v layout.View, job state.Job) (string, error) {
	spare := v.Spare(job.Target)
	local := fmt.Sprintf("use %s of %s, and ", api.Size(spare), spareSpace(e))
	if spare == 0 {
		local = ""
	} else if job.Automatic() || v.Reach(job.Target) >= job.Target-v.Slack() {
		return local + "buy nothing", nil
	}
	if err := checkMaximum(e, v, job.Target); err != nil {
		return "", err
	}
	p, err := readPurchase(ctx, e, v, job)
	if err != nil {
		return "", err
	}
	size, err := p.size()
	if job.Automatic() && isGuarded(err) {
		return local + "wait until it is about to fill, since " + health.Diagnose(err).Cause, nil
	} else if size.InPlace {
		set := p.ready[size.Volume]
		cost := float64(len(set)) * (set[0].Spec.MonthlyCost(size.GiB) - set[0].Spec.MonthlyCost(0))
		return fmt.Sprintf("%senlarge %s by %d GiB for $%.2f a month", local, strings.Join(volumes.IDs(set), ", "), size.GiB, cost), err
	}
	cost := float64(size.Count) * p.spec.MonthlyCost(size.GiB)
	return fmt.Sprintf("%sbuy %s for $%.2f a month", local, volumes.Describe(size.Count, size.GiB, p.spec), cost), err
}
