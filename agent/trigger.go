package agent

import (
	"context"
	"fmt"

	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/trend"
)

// startIfNeeded turns a trigger into a job. It takes a reading of its own, since the one that woke the
// reconciler may be from before the last growth.
func (m *mount) startIfNeeded(ctx context.Context) error {
	if m.record().Job != nil {
		return nil
	}
	v, err := m.survey(ctx, true)
	if err != nil {
		return err
	}
	s := m.situation(v.usage)
	verdict := m.settings().Policy.Check(s)
	if verdict.Trigger == "" {
		return nil
	}
	// The need is in usable bytes, and the filesystem's overhead grows with it.
	need := float64(verdict.Need) * max(1, float64(v.span)/float64(v.usage.Size))
	job := growthOf(v, v.span+int64(need), causeOf(s, verdict))
	if m.config.Load().ObserveOnly {
		return m.observe(ctx, v, job, verdict.Need)
	}
	if err := m.checkMaximum(v, job); err != nil {
		return err
	}
	return m.startJob(job)
}

func growthOf(v view, target int64, cause api.Cause) state.Job {
	return state.Job{Kind: api.EventGrow, Cause: cause, Target: target, FromSize: v.usage.Size, FromSpan: v.span}
}

func causeOf(s trend.Situation, v trend.Verdict) api.Cause {
	c := api.Cause{Trigger: string(v.Trigger), Used: api.Size(s.Used), Limit: api.Size(v.Limit), Rate: s.Rate, LeadSeconds: s.Lead.Seconds()}
	switch {
	case v.Trigger == trend.Inodes:
		c.Reason = fmt.Sprintf("%d of %d inodes used, rising by %.0f a second", s.InodesUsed, s.Inodes, s.InodeRate)
	case v.Trigger == trend.Metadata:
		c.Reason = fmt.Sprintf("%s is left for metadata, unallocated space included, and it rises by %s/s", api.Size(s.MetadataFree), api.Size(s.MetadataRate))
	case s.Used >= v.Limit:
		c.Reason = fmt.Sprintf("%s used is past the limit of %s", c.Used, c.Limit)
	default:
		pace, goal, left, allowed := "a burst at", "the limit of "+c.Limit.String(), v.Limit-s.Used, s.Lead
		if v.Rate == s.Rate {
			pace = "writing at"
		}
		if v.Full {
			goal, left, allowed = "the disk's end", s.Size-s.Used, trend.Slow(s.Lead)
		}
		c.Reason = fmt.Sprintf("%s used; %s %s/s would reach %s in %.0f s, and a growth may take %.0f s",
			c.Used, pace, api.Size(v.Rate), goal, float64(left)/v.Rate, allowed.Seconds())
	}
	return c
}

// observe says what a growth would have done: once, and again whenever the need has doubled.
func (m *mount) observe(ctx context.Context, v view, job state.Job, need int64) error {
	if need < 2*m.observed {
		return nil
	}
	plan, err := m.describeGrowth(ctx, v, job)
	if err != nil {
		return err
	}
	m.observed = need
	m.publish(api.Event{
		Path: m.path, Kind: api.EventWouldGrow, Cause: &job.Cause, From: api.Size(v.usage.Size),
		Message: fmt.Sprintf("would %s (%s: %s)", plan, job.Cause.Trigger, job.Cause.Reason),
	})
	m.note("observed", api.Warning, &problem{name: "would-grow", cause: "the agent would " + plan, cure: "turn observe_only off to let it"})
	return nil
}
