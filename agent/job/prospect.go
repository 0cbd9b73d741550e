package job

import (
	"slices"
	"sync/atomic"
	"time"

	"highwater/agent/health"
	"highwater/internal/api"
)

// Prospect is what the loop last found out about whether the mount can get more space. Any goroutine may read it.
type Prospect struct {
	// room means that the mount can grow, and is under its maximum. It is unset until LVM has been read,
	// which waits for any resize that an earlier agent left running.
	room atomic.Bool
	// stuck means that the last attempt met a fault that needs a person, or that the next is too far off to wait for.
	stuck atomic.Bool
	// undoing means that a shrink is being called off, and that its own resize has ended.
	undoing atomic.Bool
}

// Forget is for a filesystem that has just been resized, and may have no more room. The next survey tells.
func (p *Prospect) Forget() {
	p.room.Store(false)
	p.undoing.Store(false)
}

// SpaceComing says whether the mount needs space, and waiting can bring it. This is the one rule for when writers may be held.
func (e *Env) SpaceComing() bool {
	if e.Node.ObserveOnly() || e.Prospect.stuck.Load() || !e.GrowthDue() || e.Layouts.GroupWaitsForThaw() {
		return false
	}
	switch job := e.Record.Job(); {
	case !job.Active(), job.Kind == api.EventGrow:
		return e.Prospect.room.Load()
	case job.Kind == api.EventShrink:
		u := e.Sampler.Usage() // a shrink that has taken no space yet has none to give back
		return e.Prospect.undoing.Load() && u != nil && u.Size < job.FromSize
	}
	return false
}

// NoteAttempt takes the error of the loop's last attempt, or nil, and when the next is due.
func (e *Env) NoteAttempt(err error, next time.Time) {
	// The next survey sees a raised maximum or budget, so a growth after that need not wait for the attempt's end.
	limits := []string{atMaximum, api.ConditionOverBudget}
	failed := err != nil && (e.Prospect.room.Load() || !slices.Contains(limits, health.Diagnose(err).Name))
	e.Prospect.stuck.Store(failed && (!health.IsTransient(err) || time.Until(next) > max(e.Settings().MaxHold, 2*health.TransientWait)))
}
