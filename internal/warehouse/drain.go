package warehouse

import (
	"cmp"
	"slices"
)

const (
	keptForMount   = "Leaving %s up for a kept mount."
	keptForQueries = "Leaving %s up until the running queries have ended, since they fail with no group."
)

// remove chooses up to n groups to go.
func (t *evaluation) remove(n int) {
	var order []int
	for i, life := range t.m.Groups {
		if life.Phase == Ready || life.Phase == Starting {
			order = append(order, i)
		}
	}
	// Engines fill their groups from the first, so the last is the least likely to get the next query.
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(t.removalCost(a)-t.removalCost(b), b-a) })
	var kept []int
	inUse := false
	for _, i := range order {
		switch g := &t.groups[i]; {
		case n == 0:
			return
		case t.kept(i):
			kept = append(kept, i)
		case t.neededByQueries(i) && t.DrainDeadline == 0:
			t.tell(keptForQueries, i)
		case g.Graceful || t.o.CanDrain || t.o.HasHook || t.DrainDeadline > 0 || t.neverStarted(i) || t.quiet(i):
			t.retire(i)
			n--
		default:
			inUse = true
		}
	}
	if n == 0 {
		return
	}
	for _, i := range kept {
		t.tell(keptForMount, i)
		t.warnOfKept(i)
	}
	if inUse {
		t.say("Nothing can drain a group, so it stays until it is seen to be idle.")
		if len(t.demand.Busy) == 0 {
			t.warn(CannotDrain, false,
				"The source cannot tell which group is busy and nothing can drain one, so groups stop only when the whole warehouse is idle.")
		}
	}
}

// removalCost orders groups by what is lost with them: one that never worked, then an idle one, then the least busy.
func (t *evaluation) removalCost(i int) int {
	if !t.m.Groups[i].Used {
		return -2
	}
	n, told := t.demand.Busy[i]
	rank := 2 * n
	if !told && (!t.known || t.demand.Running > 0) {
		rank = 1
	}
	if t.m.Groups[i].Phase == Starting {
		return 2*rank - 1
	}
	return 2 * rank
}

func (t *evaluation) retire(i int) {
	used := t.m.Groups[i].Used
	t.enter(i, Draining)
	t.m.Groups[i].Used = used
	t.take(Action{Verb: Drain, Group: i}, -1)
}

// drain takes a chosen group as far towards its stop as is safe. A stop that the target has not yet shown is judged
// again each time, since a query may have come while it failed or while no server led.
func (t *evaluation) drain(i int) {
	g, life := &t.groups[i], &t.m.Groups[i]
	life.Released = life.Released || life.Touched && g.Released
	overdue := life.Forced || life.Phase == Draining && t.DrainDeadline > 0 && t.since(life.Since) >= t.DrainDeadline
	switch {
	case t.kept(i):
		t.tell(keptForMount, i)
		t.warnOfKept(i)
	case t.neverStarted(i), t.drained(i) && !t.neededByQueries(i):
		t.stop(i, false)
	case overdue:
		t.stop(i, true)
	case t.neededByQueries(i):
		t.tell(keptForQueries, i)
	case t.o.HasHook && !life.Released:
		life.Touched = true
		t.call(Release, i)
		t.tell("Draining %s through the hook.", i)
	case t.o.CanDrain:
		life.Touched = true
		t.call(Drain, i)
		t.tell("Draining %s in the engine.", i)
	default:
		t.tell("Waiting to see %s idle.", i)
	}
	if life.Phase == Stopping && !slices.ContainsFunc(t.d.Calls, func(a Action) bool { return a.Group == i && a.Verb == Stop }) {
		life.Phase = Draining // so that the deadline holds, and the next stop is on record
	}
}

// drained is true of a group whose stop kills no query.
func (t *evaluation) drained(i int) bool {
	g, life := &t.groups[i], &t.m.Groups[i]
	switch {
	case t.o.HasHook && !life.Released:
		return false
	case g.Graceful:
		return true
	case t.demand.Busy[i] > 0: // whatever was said before: a drained worker may have been restarted
		return false
	case t.o.CanDrain: // also before a stop is repeated, since the group may have new members
		return life.Touched && g.Drained
	}
	// A hook may only have moved data, so its word stands for the queries only where the source has none.
	_, told := t.demand.Busy[i]
	return t.quiet(i) || t.o.HasHook && t.known && !told && !t.demand.Partial
}

// idle is true of a group that the engine says runs nothing.
func (t *evaluation) idle(i int) bool {
	n, told := t.demand.Busy[i]
	return t.known && n == 0 && (told || t.demand.Running == 0)
}

// quiet is true of an idle group on which no query that is in sight can land. A source that cannot tell groups apart
// may also lag, so there the whole warehouse must have been idle for a while.
func (t *evaluation) quiet(i int) bool {
	if _, told := t.demand.Busy[i]; !told {
		return t.known && t.queries() == 0 && t.since(t.m.IdleSince) >= 2*t.staleAfter()
	}
	return t.idle(i) && t.demand.Waiting+t.demand.Held == 0
}

// neverStarted is true of a group that never came up, and so has nothing to drain.
func (t *evaluation) neverStarted(i int) bool {
	g := &t.groups[i]
	if t.m.Groups[i].Used || g.Ready || t.demand.Busy[i] > 0 ||
		slices.ContainsFunc(g.Members, func(m Member) bool { return m.Ready && !m.Coordinator }) {
		return false
	}
	return len(g.Members) == 0 || g.Graceful || t.demand.Absent[i] || t.idle(i)
}

// neededByQueries is true of a group that running queries cannot do without, however gently it goes.
func (t *evaluation) neededByQueries(i int) bool {
	if !t.m.Spread || t.known && t.demand.Running+t.demand.Ignored == 0 || t.neverStarted(i) {
		return false
	}
	for j, life := range t.m.Groups {
		if j != i && life.Phase == Ready {
			return false
		}
	}
	return true
}

func (t *evaluation) kept(i int) bool { return t.groups[i].Kept != "" && !t.StopKept }

func (t *evaluation) warnOfKept(i int) {
	t.warn(KeptMount, t.m.Groups[i].Phase == Draining, "Group %d is not stopped, because of a kept mount: %s.", i, t.groups[i].Kept)
}

func (t *evaluation) stop(i int, forced bool) {
	if life := &t.m.Groups[i]; life.Phase != Stopping {
		life.Phase, life.Since, life.Forced = Stopping, t.o.At, forced
		t.take(Action{Verb: Stop, Group: i, Forced: forced}, 0)
		if forced {
			t.tell("Stopping %s at the drain deadline of "+span(t.DrainDeadline)+", though queries may fail.", i)
		} else {
			t.tell("Stopping %s.", i)
		}
	}
	t.call(Stop, i)
}
