package warehouse

import (
	"cmp"
	"fmt"
)

// want is the groups that should be ready or starting. It says why.
func (t *evaluation) want() int {
	switch c := t.o.Control; {
	case c.Suspended:
		t.say("The operator has suspended the warehouse.")
		return 0
	case c.Pin != nil:
		n := min(max(*c.Pin, 0), t.Max)
		t.say("The operator has pinned %s.", count(n, "group"))
		return n
	case !t.known:
		return t.wantWithoutDemand()
	case t.m.Asleep && t.active() == 0:
		t.say("The warehouse is suspended until a query comes.")
		return 0
	case t.m.Asleep:
		t.say("No query has come for %s, so the warehouse is suspended.", span(t.Suspend))
		return 0
	}
	n, why := t.policy()
	if t.demand.Held > 0 {
		limit := cmp.Or(t.demand.Limit, "a limit of the engine")
		t.warn(EngineLimit, false, "More groups would not help %s held by %s.", count(t.demand.Held, "query"), limit)
		// Spare slots are for queries to come, and those would be held too.
		if useful := max(t.active(), ceilDiv(t.demand.Running+t.demand.Waiting, t.Slots)); n > useful {
			n, why = useful, fmt.Sprintf("%s More groups would not help %s held by %s.", why, count(t.demand.Held, "query"), limit)
		}
	}
	switch {
	case t.active() == 0 && t.queries() > 0:
		t.say("The warehouse has %s and no group, so it resumes.", count(t.queries(), "query"))
		return min(max(n, t.Min, 1), t.Max)
	case t.active() < t.Min && n <= t.Min:
		t.say("The minimum is %s.", count(t.Min, "group"))
		return t.Min
	case n > t.Max:
		t.say("%s It is capped at the maximum of %s.", why, count(t.Max, "group"))
		if t.d.Inputs.Free < 0 && t.active() >= t.Max {
			t.warn(AtMaximum, false, "The maximum of %s has too few slots for the queries.", count(t.Max, "group"))
		}
		return t.Max
	case n < t.Min:
		t.say("%s The minimum is %s.", why, count(t.Min, "group"))
		return t.Min
	case n < 1 && t.queries() > 0:
		t.say("%s One group stays while there are queries.", why)
		return 1
	}
	t.reasons = append(t.reasons, why)
	return n
}

// wantWithoutDemand is for when demand cannot be read. It removes no group, and keeps one up for queries that it cannot see.
func (t *evaluation) wantWithoutDemand() int {
	switch {
	case t.active() < max(t.Min, 1) && t.demandUnknownTooLong():
		t.say("Demand has been unknown for %s, and queries may be waiting.", span(t.since(t.m.BlindSince)))
		return max(t.Min, 1)
	case t.active() < t.Min && !t.m.Asleep:
		t.say("Demand is unknown, and the minimum is %s.", count(t.Min, "group"))
		return t.Min
	}
	t.say("Demand is unknown, which is not idle, so the number of groups stays.")
	return t.active()
}

// policy is what the chosen policy asks for, before any bound.
func (t *evaluation) policy() (groups int, why string) {
	if t.Policy == Adaptive {
		return t.adaptive()
	}
	in, n, spare := t.d.Inputs, t.active(), 0
	if t.Policy == Headroom {
		spare = t.Headroom
	}
	switch waited := seconds(in.LongestWait); {
	case in.Starting > 0:
		return n, "A group is still starting."
	case t.Policy == Headroom && in.Free < spare:
		return n + 1, fmt.Sprintf("Free slots are at %d, below the headroom of %d.", in.Free, spare)
	case t.Policy == WaitTime && waited > t.Wait:
		return n + 1, fmt.Sprintf("A query has waited %s, more than %s.", span(waited), span(t.Wait))
	case in.Free-spare >= t.Slots && in.Waiting == 0:
		return n - 1, fmt.Sprintf("Free slots are at %d, so a whole group is spare.", in.Free)
	case t.Policy == Headroom:
		return n, fmt.Sprintf("Free slots are at %d, for a headroom of %d.", in.Free, spare)
	}
	return n, fmt.Sprintf("No query has waited more than %s, and no group is spare.", span(t.Wait))
}
