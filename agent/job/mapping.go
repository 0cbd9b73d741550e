package job

import (
	"context"
	"errors"

	"highwater/agent/health"
	"highwater/agent/layout"
	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/lvm"
)

// mapExposed starts a growth, paused or not, if the filesystem can use blocks that are not mapped.
func mapExposed(e *Env, v layout.View) error {
	if v.Exposed == 0 || e.Node.ObserveOnly() {
		return nil
	} else if e.Record.Job().Active() {
		return LetJobMap(e)
	}
	return e.Start(mappingOf(v, v.Exposed, api.Cause{Trigger: state.Unmapped, Reason: "space in use was not mapped"}))
}

// LetJobMap has a growth or a shrink that is under way end without the filesystem if it must, so that a mapping can follow.
func LetJobMap(e *Env) error {
	if job := e.Record.Job(); job.Maps || job.Kind != api.EventGrow && job.Kind != api.EventShrink {
		return nil
	}
	return e.Record.Update(func(m *state.Mount) { m.Job.Maps = m.Job.Active() && m.Live() })
}

// inspectFailing checks the invariant of a mount with a balloon that cannot grow, which a hole may well be the cause of.
func inspectFailing(ctx context.Context, e *Env, fault error) error {
	v, err := e.Layouts.Mapping().Observe(ctx, false)
	if err != nil || len(v.LV.Holes) == 0 {
		return fault
	}
	e.Layouts.NoteExposure(v)
	if p := health.Diagnose(fault); !p.Transient && !errors.Is(fault, lvm.ErrNotMounted) {
		p.Cure += ". Before any repair, run agentctl unshrink " + e.Path
		fault = p
	}
	_ = mapExposed(e, v) // a failure to save is a condition
	return fault
}

// PlanUnshrink gives the growth that maps every hole, or none if there is none.
func PlanUnshrink(v layout.View) state.Job {
	if len(v.LV.Holes) == 0 {
		return state.Job{}
	}
	return mappingOf(v, v.LV.Holes.Size(), api.Cause{Trigger: state.Manual, Reason: "map everything again"})
}

// mappingOf asks for a little more than size, since a volume gives a little less than it has.
func mappingOf(v layout.View, size int64, cause api.Cause) state.Job {
	least := v.Slack() + 2*layout.Tail
	if v.Paid()-v.LV.Size < size {
		size += least
	}
	job := growthOf(v, v.LV.Size+max(size, least), cause)
	job.Maps = true
	return job
}
