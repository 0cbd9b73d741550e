package warehouse

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// evaluation holds the working state of one decision.
type evaluation struct {
	Rules
	o Observation
	m Memory
	d Decision
	// demand is empty unless known.
	demand Demand
	known  bool
	// groups is by index, and as long as m.Groups.
	groups []Group
	// reasons is the sentences of the reason.
	reasons []string
	// steps end the reason, with one sentence for all groups that share a step.
	steps []step
}

// Decide takes one decision under valid rules. It changes none of its arguments. Store the new memory before making
// the decision's calls: whoever decides next then carries on, and takes no step twice.
func Decide(r Rules, m Memory, o Observation) (Decision, Memory) {
	t := &evaluation{Rules: r, o: o, m: m, d: Decision{At: o.At}}
	t.m.At, t.m.Groups = o.At, slices.Clone(m.Groups)
	t.readDemand()
	if o.SupplyError == "" {
		t.readGroups()
	}
	t.measure(o.At.Sub(m.At))
	t.d.State, t.d.Wanted = t.state(), t.active()
	switch {
	case o.OtherAutoscaler:
		t.warn(OtherAutoscaler, true, "%s.", o.SupplyError)
		t.say("Another autoscaler has the target, so nothing changes.")
	case o.SupplyError != "":
		t.warn(SupplyUnknown, true, "The target cannot be read: %s.", strings.TrimSuffix(o.SupplyError, "."))
		t.say("The target cannot be read, so nothing changes.")
	case o.Control.Paused:
		t.say("The operator has paused scaling.")
	case r.ObserveOnly:
		t.observe()
	default:
		t.act()
	}
	t.warnOfGroups()
	t.explainWaits()
	t.d.Reason = t.reason()
	return t.d, t.m
}

func (t *evaluation) readDemand() {
	why := cmp.Or(strings.TrimSuffix(t.o.DemandError, "."), "the source gave no reading")
	switch d := t.o.Demand; {
	case d == nil:
	case !t.o.DemandAt.IsZero() && t.since(t.o.DemandAt) > t.staleAfter():
		why = fmt.Sprintf("the last reading is %s old", span(t.since(t.o.DemandAt)))
	case min(d.Running, d.Waiting, d.Held) < 0:
		why = "the source gave a negative count"
	default:
		t.demand, t.known, t.m.Spread = *d, true, d.Spread
		return
	}
	t.warn(DemandUnknown, true, "Demand is unknown: %s.", why)
}

// measure fills in the inputs, and moves the clocks on by the time since the last decision.
func (t *evaluation) measure(elapsed time.Duration) {
	in, d := &t.d.Inputs, t.demand
	in.Known, in.Running, in.Waiting, in.Held = t.known, d.Running, d.Waiting, d.Held
	ordered := false
	for _, life := range t.m.Groups {
		switch life.Phase {
		case Ready:
			in.Ready++
		case Starting:
			in.Starting++
			ordered = ordered || life.Ordered
		case Draining, Stopping:
			in.Draining++
		}
	}
	in.Free = t.active()*t.Slots - d.Running - d.Waiting

	// Time in which nobody looked is no proof of idleness, and a group gets its chance to work once it has started.
	watched, woken := elapsed >= 0 && elapsed <= t.staleAfter(), t.o.Control.Woken.After(t.m.Woken)
	if woken {
		t.m.Woken = t.o.Control.Woken
	}
	// A query may come and go between two readings. One that did so without any group is no cause to start one.
	served := t.active() > 0 && t.m.Forecast.Arrived > 0 && d.Arrived > t.m.Forecast.Arrived
	if woken = woken || served; !watched || woken {
		t.m.IdleSince = time.Time{}
	}
	t.clock(&t.m.IdleSince, t.known && t.queries() == 0 && !ordered)
	t.clock(&t.m.BlindSince, !t.known)
	// An engine that admits every query is short of slots without having a queue.
	t.clock(&t.m.ShortSince, d.Waiting > 0 || in.Free < 0)
	switch {
	case t.queries() > 0 || woken || t.Suspend == 0 || t.demandUnknownTooLong():
		t.m.Asleep = false
	case t.since(t.m.IdleSince) >= t.Suspend:
		t.m.Asleep = true
	}

	longest := t.since(t.m.ShortSince)
	if len(d.Waits) > 0 {
		longest = slices.Max(d.Waits)
	}
	in.LongestWait, in.StartTime = longest.Seconds(), cmp.Or(t.m.StartTime, t.StartTime.Seconds())
	if t.known {
		t.learn(elapsed, watched)
	}
	in.Load = t.m.Forecast.load()
}

// clock keeps the time since which something has been true.
func (t *evaluation) clock(since *time.Time, running bool) {
	if !running {
		*since = time.Time{}
	} else if since.IsZero() {
		*since = t.o.At
	}
}

// since is 0 for a clock that is not running.
func (t *evaluation) since(at time.Time) time.Duration {
	if at.IsZero() {
		return 0
	}
	return max(0, t.o.At.Sub(at))
}

// demandUnknownTooLong lets one failed reading pass without waking a warehouse.
func (t *evaluation) demandUnknownTooLong() bool { return t.since(t.m.BlindSince) >= 2*t.staleAfter() }

func (t *evaluation) queries() int { return t.demand.Running + t.demand.Waiting + t.demand.Held }

// active is the groups that were ready or starting when the evaluation began.
func (t *evaluation) active() int { return t.d.Inputs.Ready + t.d.Inputs.Starting }

func (t *evaluation) state() State {
	switch c := t.o.Control; {
	case c.Paused:
		return StatePaused
	case t.o.SupplyError != "":
		return StateUnknown
	case t.ObserveOnly:
		return StateObserving
	case c.Suspended:
		return StateSuspended
	case c.Pin != nil:
		return StatePinned
	case !t.known:
		return StateUnknown
	case t.m.Asleep:
		return StateSuspended
	}
	return StateRunning
}

func (t *evaluation) observe() {
	switch t.d.Wanted = t.wantAndSay(); {
	case t.d.Wanted > t.active():
		t.say("Observing only: would add %s.", count(t.d.Wanted-t.active(), "group"))
	case t.d.Wanted < t.active():
		t.say("Observing only: would drain %s.", count(t.active()-t.d.Wanted, "group"))
	default:
		t.say("Observing only: would change nothing.")
	}
}

func (t *evaluation) act() {
	t.d.Wanted = t.wantAndSay()
	if more := t.d.Wanted - t.active(); more > 0 {
		t.add(more)
	} else if more < 0 {
		t.remove(-more)
	}
	for i := range t.m.Groups {
		t.advance(i)
	}
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func ceilDiv(a, b int) int { return (a + b - 1) / b }
