package warehouse_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/internal/warehouse"
)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// rig is a target that obeys at once, but whose groups are ready only when a test says so. Its memory goes through
// JSON at every decision, as if the leader had changed.
type rig struct {
	tester
	warehouse.Rules
	warehouse.Observation
	memory warehouse.Memory
	last   warehouse.Decision
	// deaf drops the calls, as a server does that dies once it has stored its decision.
	deaf bool
}

func policies() []warehouse.Policy {
	return []warehouse.Policy{warehouse.Adaptive, warehouse.Headroom, warehouse.WaitTime}
}

func newRig(t tester, policy warehouse.Policy, ready int) *rig {
	r := &rig{tester: t, Rules: warehouse.DefaultRules()}
	r.Policy, r.At, r.Demand = policy, time.Date(2026, 1, 5, 6, 0, 0, 0, time.UTC), &warehouse.Demand{}
	for i := range r.Max {
		if r.Groups = append(r.Groups, warehouse.Group{Supply: warehouse.Supply{Index: i}}); i < ready {
			r.up(i)
		}
	}
	return r
}

func (r *rig) up(i int) {
	g := &r.Groups[i]
	g.Wanted, g.Whole, g.Ready, g.Members = true, true, true, []warehouse.Member{{Name: "executor", Ready: true}}
}

func (r *rig) graceful() *rig {
	for i := range r.Groups {
		r.Groups[i].Graceful = true
	}
	return r
}

// busy sets the running queries of each group, with none waiting.
func (r *rig) busy(each ...int) {
	r.Demand = &warehouse.Demand{Busy: map[int]int{}}
	for i, n := range each {
		r.Demand.Busy[i] = n
		r.Demand.Running += n
	}
}

func (r *rig) pin(n int) { r.Control.Pin = &n }

func (r *rig) tick() warehouse.Decision {
	r.At = r.At.Add(r.Interval)
	d, next := warehouse.Decide(r.Rules, r.memory, r.Observation)
	stored, err := json.Marshal(next)
	r.last, r.memory = d, warehouse.Memory{}
	if err != nil || json.Unmarshal(stored, &r.memory) != nil {
		r.Fatalf("the memory %+v does not survive JSON: %v", next, err)
	}
	for _, call := range d.Calls {
		switch g := &r.Groups[call.Group]; {
		case r.deaf:
		case call.Verb == warehouse.Start:
			g.Wanted, g.Whole = true, true
		case call.Verb == warehouse.Stop:
			*g = warehouse.Group{Supply: warehouse.Supply{Index: g.Index, Graceful: g.Graceful}}
		}
	}
	return d
}

func written(actions []warehouse.Action) string {
	var words []string
	for _, a := range actions {
		if words = append(words, fmt.Sprint(a.Verb, " ", a.Group)); a.Forced {
			words[len(words)-1] += " forced"
		}
	}
	return strings.Join(words, ", ")
}

// calls takes one decision, and checks its calls.
func (r *rig) calls(want string) {
	r.Helper()
	if got := written(r.tick().Calls); got != want {
		r.Fatalf("got the calls %q, want %q: %+v", got, want, r.last)
	}
}

// during checks the calls of every decision for a time.
func (r *rig) during(d time.Duration, want string) {
	r.Helper()
	for range d / r.Interval {
		r.calls(want)
	}
}

func (r *rig) took(want string) {
	r.Helper()
	if got := written(r.last.Actions); got != want {
		r.Fatalf("got the actions %q, want %q: %+v", got, want, r.last)
	}
}

func (r *rig) shows(kind, text string) {
	r.Helper()
	if !slices.ContainsFunc(r.last.Conditions,
		func(c warehouse.Condition) bool { return c.Kind == kind && strings.Contains(c.Message, text) }) {
		r.Fatalf("no %s with %q in %+v", kind, text, r.last)
	}
}

func (r *rig) says(text string) {
	r.Helper()
	if !strings.Contains(r.last.Reason, text) {
		r.Fatalf("the reason %q lacks %q", r.last.Reason, text)
	}
}

func eachPolicy(t tester, ready int, test func(*rig)) {
	t.Helper()
	for _, p := range policies() {
		test(newRig(t, p, ready))
	}
}
