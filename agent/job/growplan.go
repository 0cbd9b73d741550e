package job

import (
	"context"
	"fmt"
	"slices"

	"highwater/agent/health"
	"highwater/agent/layout"
	"highwater/agent/plan"
	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/trend"
)

func growthOf(v layout.View, target int64, cause api.Cause) state.Job {
	cause.Used = api.Size(v.Usage.Used)
	return state.Job{Kind: api.EventGrow, Cause: cause, Target: target, FromSize: v.Usage.Size, FromSpan: v.Span}
}

// PlanGrowth gives the growth that a trigger asks for, if one fires.
func PlanGrowth(e *Env, v layout.View) (state.Job, error) {
	s := e.Sampler.Situation(v.Usage)
	verdict := plan.Check(e.Settings(), s, false)
	if verdict.Trigger == "" {
		return state.Job{}, nil
	}
	// The need is in usable bytes, and the filesystem's overhead grows with it.
	target := v.Span + int64(float64(verdict.Need)*max(1, float64(v.Span)/float64(v.Usage.Size)))
	if verdict.Trigger == trend.Inodes && v.Mount.Filesystem == "ext4" { // which has the inodes of its holes already
		target += int64(float64(v.LV.Holes.Size()) * float64(target) / float64(v.Span))
	}
	return growthOf(v, target, causeOf(s, verdict)), checkRoom(e, v, target)
}

func causeOf(s trend.Situation, v trend.Verdict) api.Cause {
	c := api.Cause{Trigger: string(v.Trigger), Used: api.Size(s.Used), Limit: api.Size(v.Limit), Rate: s.Rate, LeadSeconds: s.Lead.Seconds()}
	switch {
	case v.Trigger == trend.Inodes:
		c.Reason = fmt.Sprintf("%d of %d inodes used, rising by %.0f a second", s.InodesUsed, s.Inodes, s.InodeRate)
	case v.Trigger == trend.Metadata:
		const format = "%s is left for metadata, unallocated space included, and it rises by %s/s"
		c.Reason = fmt.Sprintf(format, api.Size(s.MetadataFree), api.Size(s.MetadataRate))
	case s.Used >= v.Limit:
		c.Reason = fmt.Sprintf("%s used is past the limit of %s", c.Used, c.Limit)
	default:
		writer, goal, left, allowed := "a burst at", "the limit of "+c.Limit.String(), v.Limit-s.Used, s.Lead
		if v.Rate == s.Rate {
			writer = "writing at"
		}
		if v.Full {
			goal, left, allowed = "the disk's end", s.Size-s.Used, trend.Slow(s.Lead)
		}
		c.Reason = fmt.Sprintf("%s used; %s %s/s would reach %s in %.0f s, and a growth may take %.0f s",
			c.Used, writer, api.Size(v.Rate), goal, float64(left)/v.Rate, allowed.Seconds())
	}
	return c
}

// PlanExpand gives the growth that an operator asks for, or none if the mount is as large already.
func PlanExpand(e *Env, v layout.View, cmd api.Command) (state.Job, error) {
	target, reason := int64(cmd.To), "expand to "+cmd.To.String()
	if cmd.By > 0 {
		target, reason = v.Span+max(int64(cmd.By), v.Slack()+2*layout.Tail), "expand by "+cmd.By.String()
	}
	switch {
	case target <= v.Span+v.Slack()+layout.Tail:
		return state.Job{}, nil
	case target > v.Limit.Size:
		return state.Job{}, fmt.Errorf("%s is past the maximum of %s: %s", api.Size(target), layout.DescribeLimit(v.Limit), v.Limit.Cure)
	}
	return growthOf(v, target, api.Cause{Trigger: state.Manual, Reason: reason, Rate: e.Sampler.Situation(v.Usage).Rate}), nil
}

// Sweep starts a growth onto any volume that was bought for the group, and that the record has lost.
// Of a group with volumes that are not ours, it also reads the snapshots.
func Sweep(ctx context.Context, e *Env) error {
	// A growth from free extents needs no EC2, and must not wait long for it.
	ctx, cancel := context.WithTimeout(ctx, health.TransientWait)
	defer cancel()
	if _, err := e.Instance.Identify(ctx); err != nil {
		return err
	}
	v, err := e.Survey(ctx, false)
	if err != nil {
		return err
	}
	found, err := e.Volumes.Buyer.FindUnused(ctx, v.Group, v.LV.Stripes)
	foreign := func(v ebs.Volume) bool { return !e.Instance.Made(v) }
	if known, _ := e.Volumes.Buyer.Known(v.Group); err == nil && len(found) == 0 && slices.ContainsFunc(known.Members, foreign) {
		unanswered := e.Volumes.Backups.Read(ctx, known.Members)
		if e.Volumes.Backups.ReportRisk(v.Group); health.IsTransient(unanswered) {
			err = unanswered
		}
	}
	if len(found) > 0 {
		job := growthOf(v, v.Paid(), api.Cause{Trigger: state.Recovery, Reason: "a volume bought earlier was not in use"})
		for _, p := range found {
			job.Target += int64(p.Order.GiB) * api.GiB
		}
		if err = e.Start(job); err == nil {
			err = e.Volumes.Buyer.Enter(e.Record.Job(), found)
		}
	}
	e.Swept = err == nil
	return err
}
