package job

import (
	"time"

	"highwater/agent/balloon"
	"highwater/agent/health"
	"highwater/agent/layout"
	"highwater/agent/state"
	"highwater/internal/api"
)

// exposureShown is how long the condition outlasts its cause, since writes may have been lost meanwhile.
const exposureShown = 24 * time.Hour

// guardInvariant starts a growth, paused or not, if the filesystem can use blocks that are not mapped.
func guardInvariant(e *Env, v layout.View) error {
	var fault, err error
	switch last := e.Record.Get().Exposed; {
	case v.Exposed > 0:
		fault = health.Rename(balloon.Exposure(e.Path, v.Exposed), api.ConditionUnmapped, "")
		err = e.Record.Update(func(m *state.Mount) { m.Exposed = time.Now() })
	case !last.IsZero() && state.Age(last) < exposureShown:
		fault = health.Fault(api.ConditionUnmapped,
			"until "+last.UTC().Format(time.RFC3339)+", "+e.Path+" could use space that was not mapped; it is mapped now",
			"look for I/O errors in the kernel's log, and check what was written then; this clears after a day")
	}
	e.Report("invariant", api.Critical, fault)
	if v.Exposed == 0 || e.Node.ObserveOnly() || e.Record.Job().Active() {
		return err
	}
	return e.Start(growthOf(v, v.LV.Size+leastGrowth(v, v.Exposed), api.Cause{Trigger: state.Unmapped, Reason: "space in use was not mapped"}))
}

// leastGrowth is a growth that brings at least size, although a volume gives a little less than it has.
func leastGrowth(v layout.View, size int64) int64 {
	if v.Paid()-v.LV.Size >= size {
		return max(size, v.Slack()+2*layout.Tail)
	}
	return size + v.Slack() + 2*layout.Tail
}

// PlanUnshrink gives the growth that maps every hole, or none if there is none.
func PlanUnshrink(e *Env, v layout.View) (state.Job, error) {
	if len(v.LV.Holes) == 0 {
		return state.Job{}, nil
	}
	job, err := PlanExpand(e, v, api.Command{To: api.Size(v.LV.Size + leastGrowth(v, v.LV.Holes.Size()))})
	job.Cause.Reason = "map everything again"
	return job, err
}
