package agent_test

import (
	"sync"
	"testing"
	"time"

	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/sim"
	"highwater/lvm"
)

// holdRules checks each hold against what the operator has said and what the node has. It does not ask the agent.
type holdRules struct {
	t     *testing.T
	limit time.Duration
	max   int64
	mu    sync.Mutex
	// observing and paused, by path, have since when that has been so for certain.
	observing time.Time
	paused    map[string]time.Time
	// lowest is each mount's least use since its last hold began, and resized whether its size has changed.
	lowest  map[string]int64
	resized map[string]bool
}

// noticeWithin is how long the agent may take to act on a change.
const noticeWithin = 200 * time.Millisecond

func (r *holdRules) setObserving(on bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !on {
		r.observing = time.Time{}
	} else if r.observing.IsZero() {
		r.observing = time.Now()
	}
}

func (r *holdRules) setPaused(path string, on bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.paused, path); on {
		r.paused[path] = time.Now()
	}
}

// checkAllowed is for a mount that is held, or about to be. The caller holds r.mu.
func (r *holdRules) checkAllowed(path string) {
	for what, since := range map[string]time.Time{"under observe_only": r.observing, "while paused": r.paused[path]} {
		if !since.IsZero() && time.Since(since) > noticeWithin {
			r.t.Errorf("%s is held %s", path, what)
		}
	}
}

// begin checks that a growth can come, and that no earlier hold has waited for the same one in vain.
func (r *holdRules) begin(n *sim.Node, path string, h lvm.Hold) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checkAllowed(path)
	_, size, lvSize := n.Sizes(path)
	_, _, last := n.Held(path)
	switch {
	case h.Limit != r.limit:
		r.t.Errorf("%s is held for up to %s, and max_hold is %s", path, h.Limit, r.limit)
	case n.Unused(path) == 0 && !n.Barred() && lvSize+gib > r.max:
		r.t.Errorf("%s is held at its maximum", path)
	case last.End == lvm.RanOut && size == last.At.Size && !r.resized[path] && r.lowest[path] >= last.At.Used:
		r.t.Errorf("%s is held again after a hold ran out", path)
	}
	r.lowest[path], r.resized[path] = h.At.Used, false
}

// check is for every moment.
func (r *holdRules) check(n *sim.Node, path string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	used, size, _ := n.Sizes(path)
	lasted, held, last := n.Held(path)
	r.lowest[path], r.resized[path] = min(r.lowest[path], used), r.resized[path] || size != last.At.Size
	if max(lasted, last.Lasted) > r.limit {
		r.t.Errorf("a hold of %s has outlasted its bound: %s", path, max(lasted, last.Lasted))
	} else if held {
		r.checkAllowed(path)
	}
}

func (m *model) checkHoldsOf(n *sim.Node) {
	n.OnHold = func(path string, h lvm.Hold) { m.holds.begin(n, path, h) }
}

// holdDuringAnOutage makes the steps of a long hold meet.
func (m *model) holdDuringAnOutage() {
	m.addFault(fakeaws.Fault{Kind: pick(m.Rand, fakeaws.Hang, fakeaws.Throttle), For: 3 * time.Minute})
	m.note("fill to the end")
	m.fillTo(100)
	m.pass(pick(m.Rand, time.Second, m.holds.limit+10*time.Second))
}
