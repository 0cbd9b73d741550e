package warehouse

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// WaitCause is why queries have no slot.
type WaitCause string

// The causes.
const (
	WaitNoCapacity    WaitCause = "no-capacity"
	WaitTargetUnknown WaitCause = "target-unknown"
	WaitPaused        WaitCause = "paused"
	WaitObserving     WaitCause = "observe-only"
	WaitSuspended     WaitCause = "suspended"
	WaitPinned        WaitCause = "pinned"
	WaitAtMaximum     WaitCause = "at-maximum"
	WaitEngineLimit   WaitCause = "engine-limit"
	WaitDraining      WaitCause = "draining"
	WaitStarting      WaitCause = "starting"
	WaitPolicy        WaitCause = "policy"
)

// longWait is the wait that needs attention where groups run, and only an override keeps more from starting.
const longWait = time.Minute

// HasMachine is false until the cloud or the cluster has found room for some part of the group.
func (s Supply) HasMachine() bool {
	return s.Ready || slices.ContainsFunc(s.Members, func(m Member) bool { return m.Ready || m.Instance != "" || len(m.Hosts) > 0 })
}

// wantAndSay is want, but for its words where they mislead: the adaptive policy speaks of the mean load, though
// there is a queue, and a pin may be above the maximum.
func (t *evaluation) wantAndSay() int {
	n, c := t.want(), t.o.Control
	switch {
	case c.Suspended:
	case c.Pin != nil && *c.Pin > t.Max:
		t.reasons = []string{fmt.Sprintf("The operator has pinned %s, but the maximum is %d.", count(*c.Pin, "group"), t.Max)}
	case c.Pin != nil || t.Policy != Adaptive || t.demand.Waiting == 0:
	case n == t.Max && n < t.active():
		t.reasons = []string{"The maximum is " + count(n, "group") + "."}
	case n == t.active():
		t.reasons = []string{"The count stays at " + count(n, "group") + "."}
	}
	return n
}

// explainWaits comes last, so that it sees the groups as the decision has left them.
func (t *evaluation) explainWaits() {
	t.d.StartTrouble = t.startTrouble()
	queries := t.demand.Waiting
	cause, why := WaitEngineLimit, "more groups would not lift "+cmp.Or(t.demand.Limit, "a limit of the engine")
	if queries > 0 {
		cause, why = t.waitCause()
	} else if queries = t.demand.Held; queries == 0 {
		return
	}
	verb := " are waiting: "
	if queries == 1 {
		verb = " is waiting: "
	}
	t.d.WaitCause, t.d.WhyWaiting = cause, count(queries, "query")+verb+why+"."
	mild := cause == WaitPinned || cause == WaitObserving
	if cause == WaitPaused || cause == WaitSuspended || mild && (t.active() == 0 || seconds(t.d.Inputs.LongestWait) >= longWait) {
		t.warn(QueriesWaiting, true, "%s", t.d.WhyWaiting)
	}
}

func (t *evaluation) waitCause() (WaitCause, string) {
	ready, starting := 0, 0
	for _, life := range t.m.Groups {
		switch life.Phase {
		case Ready:
			ready++
		case Starting:
			starting++
		}
	}
	switch c := t.o.Control; {
	case c.Paused:
		return WaitPaused, "scaling is paused, so no group starts"
	case t.o.OtherAutoscaler:
		return WaitTargetUnknown, "another autoscaler has the target, so Highwater starts no group"
	case t.o.SupplyError != "":
		return WaitTargetUnknown, "the target cannot be read, so no group starts"
	case t.ObserveOnly:
		return WaitObserving, "the warehouse only observes, so no group starts"
	case c.Suspended:
		return WaitSuspended, "the warehouse is suspended by hand, so no group starts"
	case t.d.StartTrouble != "" && ready < t.d.Wanted:
		return WaitNoCapacity, t.d.StartTrouble
	case ready+starting < t.d.Wanted:
		return WaitDraining, "no group can start until a draining one has stopped"
	case starting == 1:
		return WaitStarting, "a group is not ready yet"
	case starting > 1:
		return WaitStarting, count(starting, "group") + " are not ready yet"
	case c.Pin != nil:
		return WaitPinned, "the warehouse is pinned, and has " + count(ready, "group")
	case ready >= t.Max:
		return WaitAtMaximum, "the warehouse is at its maximum of " + count(t.Max, "group")
	case t.Policy == Adaptive:
		return WaitPolicy, "a target_wait of " + span(t.TargetWait) + " allows a queue this short, so no group is added"
	}
	return WaitPolicy, "the policy adds no group for them yet"
}

// startTrouble is about the first group that was asked for and is not coming. A target also reports mere caveats,
// so a group that has a machine gets its time.
func (t *evaluation) startTrouble() string {
	for i, life := range t.m.Groups {
		switch {
		case life.Phase == Starting && t.o.StartError != "":
			return strings.TrimSuffix(t.o.StartError, ".")
		case life.Phase == Starting && t.trouble(i) != "" && life.Since.Before(t.o.At) && (!t.groups[i].HasMachine() || t.slow(i)):
			return fmt.Sprintf("group %d has not started%s", i, t.trouble(i))
		case life.Failures > 0 && life.Phase != Stopped && life.Phase != Starting:
			return fmt.Sprintf("group %d did not start: %s", i, life.Trouble)
		}
	}
	return ""
}
