package warehouse_test

import (
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"highwater/internal/warehouse"
)

// world is a rig with an engine that knows the truth, and tells Decide only a part of it.
type world struct {
	*rig
	t *rapid.T
	// running is each group's queries. A closed group takes no more.
	running        []int
	closed         []bool
	waiting        int
	tellsBusy      bool
	drainingSince  []time.Time
	hookAnswersYes bool
}

func newWorld(t *rapid.T) *world {
	w := &world{rig: newRig(t, rapid.SampledFrom(policies()).Draw(t, "policy"), 0), t: t}
	w.Max = rapid.IntRange(1, 5).Draw(t, "max")
	w.Min, w.Slots = rapid.IntRange(0, w.Max).Draw(t, "min"), rapid.IntRange(1, 3).Draw(t, "slots")
	w.Suspend = rapid.SampledFrom([]time.Duration{0, 20 * time.Second}).Draw(t, "suspend")
	w.DrainDeadline = rapid.SampledFrom([]time.Duration{0, 0, 30 * time.Second}).Draw(t, "deadline")
	w.StartTime, w.StartTimeout, w.Wait = 10*time.Second, time.Minute, 10*time.Second
	w.CanDrain, w.HasHook, w.tellsBusy = w.chance(2), w.chance(3), w.chance(2)
	if w.chance(3) {
		w.graceful()
	}
	for i := range rapid.IntRange(0, w.Max).Draw(t, "ready") {
		w.up(i)
	}
	w.running, w.closed, w.drainingSince = make([]int, 5), make([]bool, 5), make([]time.Time, 5)
	return w
}

func (w *world) chance(oneIn int) bool { return rapid.IntRange(1, oneIn).Draw(w.t, "chance") == oneIn }

// stir lets ten seconds pass: queries come and go, groups start, and things break.
func (w *world) stir(load int, operator bool) {
	w.waiting += rapid.IntRange(0, load).Draw(w.t, "arrivals")
	d := &warehouse.Demand{}
	for i := range w.Groups {
		g := &w.Groups[i]
		if g.Wanted && !g.Ready && w.chance(3) {
			w.up(i)
		}
		w.running[i] -= rapid.IntRange(0, w.running[i]).Draw(w.t, "ended")
		if g.Ready && !w.closed[i] {
			n := min(w.waiting, w.Slots-w.running[i])
			w.running[i], w.waiting = w.running[i]+n, w.waiting-n
		}
		if d.Running += w.running[i]; w.tellsBusy {
			if d.Busy == nil {
				d.Busy = map[int]int{}
			}
			d.Busy[i] = w.running[i]
		}
		if g.Kept = ""; g.Ready && w.chance(30) {
			g.Kept = "/data"
		}
	}
	d.Waiting, w.Demand, w.deaf, w.hookAnswersYes = w.waiting, d, w.chance(6), w.chance(2)
	if w.chance(8) {
		w.Demand = nil
	}
	if operator && w.chance(8) {
		if w.Control = (warehouse.Control{Paused: w.chance(5), Suspended: w.chance(4)}); w.chance(2) {
			w.pin(rapid.IntRange(0, 7).Draw(w.t, "pin"))
		}
	}
}

// step takes a decision, and gives the groups as they were before it.
func (w *world) step() []warehouse.Group {
	before := slices.Clone(w.Groups)
	for _, a := range w.tick().Actions {
		if a.Verb == warehouse.Drain {
			w.drainingSince[a.Group] = w.At
		}
	}
	return before
}

func (w *world) answer() {
	for i := range w.Groups {
		w.Groups[i].Released, w.Groups[i].Drained = false, false
	}
	for _, call := range w.last.Calls {
		switch i := call.Group; {
		case w.deaf:
		case call.Verb == warehouse.Stop:
			w.running[i], w.closed[i] = 0, false
		case call.Verb == warehouse.Drain:
			w.closed[i], w.Groups[i].Drained = true, w.running[i] == 0
		case call.Verb == warehouse.Release && (w.CanDrain || w.Groups[i].Graceful || w.tellsBusy): // it only moves data
			w.Groups[i].Released = w.hookAnswersYes
		case call.Verb == warehouse.Release: // nothing else can drain, so it must
			w.closed[i], w.Groups[i].Released = true, w.running[i] == 0
		}
	}
}

func TestNoQueryIsKilledBeforeADeadline(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		for range 6 {
			load := rapid.IntRange(0, 4).Draw(t, "load")
			for range 15 {
				w.stir(load, true)
				before := w.step()
				for _, call := range w.last.Calls {
					g := before[call.Group]
					overdue := w.DrainDeadline > 0 && w.At.Sub(w.drainingSince[g.Index]) >= w.DrainDeadline
					if call.Verb == warehouse.Stop && (g.Kept != "" || call.Forced && !overdue || w.running[g.Index] > 0 && !g.Graceful && !call.Forced) {
						t.Fatalf("%+v runs %d queries: %+v", g, w.running[g.Index], w.last)
					}
				}
				w.answer()
			}
		}
	})
}

func TestGroupsStayWithinTheirBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, operator := newWorld(t), rapid.Bool().Draw(t, "operator")
		for range 6 {
			load := rapid.IntRange(0, 8).Draw(t, "load")
			for range 15 {
				w.stir(load, operator)
				w.step()
				d, free := w.last, w.Control == warehouse.Control{}
				switch active := d.Inputs.Ready + d.Inputs.Starting; {
				case d.Wanted > w.Max, active+d.Inputs.Draining > w.Max,
					slices.ContainsFunc(w.Groups[w.Max:], func(g warehouse.Group) bool { return g.Wanted }):
					t.Fatalf("over the maximum: %+v", d)
				case free && d.Wanted < w.Min && !w.memory.Asleep:
					t.Fatalf("under the minimum: %+v", d)
				case free && d.Wanted == 0 && d.Inputs.Running+d.Inputs.Waiting > 0:
					t.Fatalf("no group for the queries: %+v", d)
				case free && w.Demand == nil && d.Wanted < active:
					t.Fatalf("unknown demand was taken for idle: %+v", d)
				case w.Control.Paused && len(d.Calls) > 0, d.Reason == "":
					t.Fatalf("got %+v", d)
				}
				w.answer()
			}
		}
	})
}

func TestDecideIsPureAndRepeatsNoStep(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		for range 40 {
			w.stir(2, true)
			lives := slices.Clone(w.memory.Groups)
			first, memory := warehouse.Decide(w.Rules, w.memory, w.Observation)
			if again, _ := warehouse.Decide(w.Rules, w.memory, w.Observation); !reflect.DeepEqual(first, again) ||
				!slices.Equal(lives, w.memory.Groups) {
				t.Fatalf("got %+v, then %+v", first, again)
			}
			next, _ := warehouse.Decide(w.Rules, memory, w.Observation)
			if slices.ContainsFunc(next.Actions, func(a warehouse.Action) bool { return slices.Contains(first.Actions, a) }) {
				t.Fatalf("%+v repeats %+v", next, first)
			}
			w.step()
			w.answer()
		}
	})
}

func TestSkippingQuietTimeChangesNoOutcome(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		oneOf := func(name string, seconds ...float64) time.Duration {
			return time.Duration(rapid.SampledFrom(seconds).Draw(t, name) * 1e9)
		}
		r := warehouse.DefaultRules()
		r.Policy = rapid.SampledFrom(append(policies(), warehouse.Adaptive, warehouse.Adaptive)).Draw(t, "policy")
		r.Min, r.Slots = rapid.IntRange(0, 2).Draw(t, "min"), rapid.IntRange(1, 3).Draw(t, "slots")
		r.Headroom = rapid.IntRange(0, 3).Draw(t, "headroom")
		r.TargetWait, r.Suspend = oneOf("target", 0.1, 5, 60), oneOf("suspend", 0, 25, 300)
		r.Interval, r.StartTime = oneOf("interval", 10, 7, 60), oneOf("start", 60, 0, 205)
		var log []warehouse.Query
		var at time.Duration
		for range rapid.IntRange(1, 15).Draw(t, "bursts") {
			at += oneOf("gap", 0, 10, 95.5, 600, 4000)
			for range rapid.SampledFrom([]int{1, 1, 2, 7}).Draw(t, "queries") {
				log = append(log, warehouse.Query{Arrival: at, Run: oneOf("run", 0, 3, 30, 400, 3000)})
			}
		}
		got, err := warehouse.Simulate(r, log)
		want, wantErr := warehouse.SimulateEveryDecision(r, log)
		if math.Abs(got.GroupHours-want.GroupHours) < 1e-9 { // the same hours, summed in fewer parts
			got.GroupHours = want.GroupHours
		}
		if err != nil || wantErr != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v; want %+v, %v", got, err, want, wantErr)
		}
	})
}
