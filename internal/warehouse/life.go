package warehouse

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const (
	// A failed start is tried again after firstRetry, which doubles up to lastRetry.
	firstRetry, lastRetry = time.Minute, 32 * time.Minute
	// stuckAfter is when a drain or a stop is reported.
	stuckAfter = 30 * time.Minute
	// startWeight is the share of the newest start in the smoothed start time.
	startWeight = 0.3
)

// readGroups brings each group's life in line with what the target shows.
func (t *evaluation) readGroups() {
	first, n := len(t.m.Groups) == 0, max(t.Max, len(t.m.Groups))
	inOrder := true
	for i, g := range t.o.Groups {
		n, inOrder = max(n, g.Index+1), inOrder && g.Index == i
	}
	if t.groups = t.o.Groups; !inOrder || len(t.groups) < n { // a simulation takes millions of turns, and need not copy
		t.groups = make([]Group, n)
		for _, g := range t.o.Groups {
			if g.Index >= 0 {
				t.groups[g.Index] = g
			}
		}
	}
	for len(t.m.Groups) < n {
		t.m.Groups = append(t.m.Groups, Life{Phase: Stopped})
	}
	// A warehouse that is first seen with no groups is suspended, and need not start one only to find it idle.
	t.m.Asleep = t.m.Asleep || first
	for i := range t.groups {
		t.follow(i)
	}
}

func (t *evaluation) follow(i int) {
	g, life := &t.groups[i], &t.m.Groups[i]
	switch life.Phase {
	case Stopped, Failed, Stopping:
		if g.Wanted && (life.Phase != Stopping || life.Obeyed) { // someone else has started it
			t.enter(i, Starting)
			life.Used, t.m.Asleep, t.m.IdleSince = true, false, time.Time{}
		}
	case Ready, Draining, Starting:
		if !g.Wanted && !life.Ordered { // someone else has stopped it
			t.enter(i, Stopping)
		}
	}
	switch life.Phase {
	case Starting:
		life.Used = life.Used || g.Ready || t.demand.Busy[i] > 0 ||
			slices.ContainsFunc(g.Members, func(m Member) bool { return m.Ready && !m.Coordinator })
		if t.usable(i) {
			if took := t.since(life.Since).Seconds(); life.Ordered && t.since(life.Since) <= t.StartTimeout {
				t.m.StartTime = cmp.Or(t.m.StartTime, took)*(1-startWeight) + took*startWeight
			}
			*life = Life{Phase: Ready, Since: t.o.At, Used: true}
		}
	case Ready:
		if !t.usable(i) { // it has as long to come back as a new group has to start
			*life = Life{Phase: Starting, Since: t.o.At, Used: true}
		}
	case Stopping:
		life.Obeyed = life.Obeyed || !g.Wanted
		if !g.Wanted && len(g.Members) == 0 {
			t.enter(i, Failed)
		}
	case Stopped:
		if len(g.Members) > 0 {
			t.enter(i, Stopping)
			life.Obeyed = true
		}
	}
	if life.Phase == Failed && !t.o.At.Before(life.Retry) {
		life.Phase = Stopped
	}
}

func (t *evaluation) usable(i int) bool {
	g := &t.groups[i]
	return g.Wanted && g.Whole && g.Ready && !t.demand.Absent[i]
}

// enter begins a phase afresh, with only the record of failed starts.
func (t *evaluation) enter(i int, phase Phase) {
	old := t.m.Groups[i]
	t.m.Groups[i] = Life{Phase: phase, Since: t.o.At, Failures: old.Failures, Trouble: old.Trouble, Retry: old.Retry}
}

// add takes back the drains that it can, and starts groups for the rest.
func (t *evaluation) add(n int) {
	alive := 0
	for i, life := range t.m.Groups {
		if life.Phase != Stopped && life.Phase != Failed {
			alive++
		}
		if n > 0 && life.Phase == Draining && !life.Touched && t.usable(i) {
			t.m.Groups[i] = Life{Phase: Ready, Since: t.o.At, Used: true}
			t.take(Action{Verb: Keep, Group: i}, 1)
			t.tell("Keeping %s after all.", i)
			n--
		}
	}
	// A group that has failed comes after those that have not, since the fault may be its own.
	for _, retry := range []bool{false, true} {
		for i, life := range t.m.Groups[:t.Max] {
			if n > 0 && alive < t.Max && life.Phase == Stopped && life.Failures > 0 == retry {
				t.enter(i, Starting)
				t.m.Groups[i].Ordered = true
				t.take(Action{Verb: Start, Group: i}, 1)
				t.tell("Starting %s.", i)
				n, alive = n-1, alive+1
			}
		}
	}
	if n > 0 {
		t.say("No other group can start until one has stopped, or a failed start may be tried again.")
	}
}

// advance makes the calls that a group's phase asks for.
func (t *evaluation) advance(i int) {
	g, life := &t.groups[i], &t.m.Groups[i]
	if life.Phase == Starting && t.since(life.Since) >= t.StartTimeout {
		life.Failures++
		life.Trouble = cmp.Or(strings.TrimSuffix(g.Trouble, "."), "the target gives no cause")
		if g.Ready && t.demand.Absent[i] {
			life.Trouble = "its machines are up, but the engine does not use them"
		}
		life.Retry = t.o.At.Add(min(firstRetry<<min(life.Failures-1, 10), lastRetry))
		t.tell("Giving up on %s, not ready within "+span(t.StartTimeout)+".", i)
		t.retire(i)
	}
	switch life.Phase {
	case Starting:
		if !g.Wanted || !g.Whole {
			t.call(Start, i)
		}
	case Draining, Stopping:
		if !life.Obeyed {
			t.drain(i)
		}
	}
}

func (t *evaluation) take(a Action, change int) {
	t.d.Actions, t.d.Change = append(t.d.Actions, a), t.d.Change+change
}

func (t *evaluation) call(v Verb, i int) {
	t.d.Calls = append(t.d.Calls, Action{Verb: v, Group: i, Forced: v == Stop && t.m.Groups[i].Forced})
}

func (t *evaluation) warnOfGroups() {
	for i, life := range t.m.Groups {
		if life.Failures > 0 && life.Phase != Stopped {
			t.warn(StartFailed, true, "Group %d was not ready within %s (%s): %s.",
				i, span(t.StartTimeout), count(life.Failures, "time"), life.Trouble)
		}
		if life.Phase == Starting && life.Failures == 0 && t.slow(i) && t.trouble(i) != "" {
			t.warn(StartSlow, true, "Group %d is not ready after twice the usual time%s.", i, t.trouble(i))
		}
		if life.Phase == Stopping && life.Forced {
			t.warn(DrainForced, true, "Group %d was stopped at the drain deadline, and its queries may have failed.", i)
		}
		if (life.Phase == Draining || life.Phase == Stopping) && t.since(life.Since) >= stuckAfter {
			t.warn(DrainStuck, true, "Group %d has been %s for over %s%s.", i, life.Phase, span(stuckAfter), t.trouble(i))
		}
	}
}

func (t *evaluation) slow(i int) bool {
	return t.since(t.m.Groups[i].Since) >= max(2*seconds(t.d.Inputs.StartTime), time.Minute)
}

// trouble is the problem that the target reports for a group, as the end of a sentence, or empty.
func (t *evaluation) trouble(i int) string {
	if i >= len(t.groups) || t.groups[i].Trouble == "" {
		return ""
	}
	return ": " + strings.TrimSuffix(t.groups[i].Trouble, ".")
}
