package scaler

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"highwater/controlplane/store"
	"highwater/controlplane/target"
	"highwater/internal/api"
	"highwater/internal/warehouse"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// engine is a source and a target of three groups, which start and stop at once.
type engine struct {
	mu sync.Mutex
	up [3]bool
	// running queries are on group 0.
	running, waiting int
	drains           bool
	arrived          int64
	// noRoom is why a group that is asked for gets no machine.
	noRoom string
	// fault is by call: read, groups, start, stop or drain.
	fault map[string]func(context.Context) error
	calls []string
	reads int
}

func down(context.Context) error { return errors.New("connection refused") }

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func (e *engine) set(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
}

func (e *engine) call(ctx context.Context, name string, effect func()) error {
	var fault func(context.Context) error
	if e.set(func() { fault = e.fault[name] }); fault != nil {
		if err := fault(ctx); err != nil {
			return err
		}
	}
	e.set(effect)
	return nil
}

func (e *engine) Read(ctx context.Context, _ []warehouse.Supply) (d warehouse.Demand, err error) {
	err = e.call(ctx, "read", func() {
		e.reads++
		d = warehouse.Demand{Running: e.running, Waiting: e.waiting, Arrived: e.arrived, Busy: map[int]int{0: e.running, 1: 0, 2: 0}}
		for i := range e.waiting {
			d.Waits = append(d.Waits, time.Duration(i+1)*time.Second)
		}
	})
	return d, err
}

func (e *engine) Groups(ctx context.Context) (groups []warehouse.Supply, err error) {
	err = e.call(ctx, "groups", func() {
		for i, up := range e.up {
			groups = append(groups, warehouse.Supply{Index: i, Wanted: up, Whole: up, Ready: up})
			if up && e.noRoom != "" {
				groups[i].Ready, groups[i].Trouble = false, e.noRoom
			} else if up {
				groups[i].Members = []warehouse.Member{
					{Name: fmt.Sprint("worker-", i), Instance: fmt.Sprint("i-", i), Hosts: []string{fmt.Sprint("10.0.0.", i)}, Ready: true},
				}
			}
		}
	})
	return groups, err
}

func (e *engine) Start(ctx context.Context, i int) error {
	return e.call(ctx, "start", func() { e.up[i], e.calls = true, append(e.calls, fmt.Sprint("start ", i)) })
}

func (e *engine) Stop(ctx context.Context, i int) error {
	return e.call(ctx, "stop", func() { e.up[i], e.calls = false, append(e.calls, fmt.Sprint("stop ", i)) })
}

func (e *engine) Drain(ctx context.Context, _ warehouse.Supply) (done bool, err error) {
	err = e.call(ctx, "drain", func() { done = e.drains })
	return done, err
}

// keeping is a fleet in which every instance is a node, and the listed ones keep /data.
type keeping []string

func (k keeping) Find(instance string, _ []string) (*api.Node, string) {
	if slices.Contains(k, instance) {
		return k.ByID(instance), "/data on " + instance
	}
	return k.ByID(instance), ""
}

func (keeping) ByID(id string) *api.Node { return &api.Node{ID: id} }

// rig is the warehouse "bi" on a real store, with a clock that the test can put forward.
type rig struct {
	*testing.T
	*engine
	settings Settings
	db       *store.Store
	ahead    atomic.Int64
	kept     keeping
	shape    target.Shape
	fleetErr error
	log      strings.Builder
	scaler   *Scaler
	loop     *loop
	resign   func()
}

func newRig(t *testing.T, changes ...func(*Settings)) *rig {
	t.Parallel()
	r := &rig{T: t, engine: &engine{drains: true, fault: map[string]func(context.Context) error{}}, settings: Defaults(), resign: func() {}}
	s := &r.settings
	s.Name, s.Policy, s.MaxGroups, s.ExecutorHourlyCost = "bi", "headroom", new(3), 1.5
	for _, change := range changes {
		change(s)
	}
	r.db = must(store.Open(t.Context(), store.Options{DataDir: t.TempDir(), Now: r.now}))
	t.Cleanup(func() {
		r.resign()
		r.loop.hooking.Wait()
		r.db.Close()
	})
	r.failOver()
	return r
}

func (r *rig) now() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) }

func (r *rig) replica() *Scaler {
	s := must(New(Warehouses{r.settings}, r.db, func() (Nodes, error) { return r.kept, r.fleetErr }, zerolog.New(zerolog.SyncWriter(&r.log))))
	s.now, s.newTarget = r.now, func(_ context.Context, _ target.Settings, shape target.Shape) (target.Target, error) {
		r.shape = shape
		return r.engine, nil
	}
	return s
}

// failOver ends the leader's term, and has a new replica lead that knows only what is stored.
func (r *rig) failOver() {
	r.resign()
	ctx, cancel := context.WithCancel(r.Context())
	won := make(chan *store.Lease)
	var leading sync.WaitGroup
	leading.Go(func() {
		r.db.Lead(ctx, func(ctx context.Context, l *store.Lease) {
			won <- l
			<-ctx.Done()
		})
	})
	r.resign = func() {
		cancel()
		leading.Wait()
	}
	r.scaler = r.replica()
	r.loop = r.scaler.newLoop(r.scaler.plans[0], <-won)
	r.loop.source, r.loop.target = r.engine, r.engine
}

// rounds are each an interval apart, and give a hook the time to answer.
func (r *rig) rounds(n int) {
	r.Helper()
	for range n {
		r.ahead.Add(int64(r.settings.Interval))
		r.equal(r.loop.round(r.Context()), nil)
		r.loop.hooking.Wait()
	}
}

// expect runs rounds, and checks the calls that the target has had since the last check.
func (r *rig) expect(rounds int, calls ...string) {
	r.Helper()
	r.rounds(rounds)
	slices.Sort(r.calls)
	r.equal(r.calls, calls)
	r.calls = nil
}

// control goes through a replica that does not lead.
func (r *rig) control(verb string, groups ...int) api.ControlResult {
	return r.controlAs("ann", verb, groups...)
}

func (r *rig) controlAs(actor, verb string, groups ...int) api.ControlResult {
	request := api.ControlRequest{Verb: verb}
	if len(groups) > 0 {
		request.Groups = &groups[0]
	}
	return must(r.replica().Control(r.Context(), "bi", request, actor))
}

func (r *rig) shown() api.WarehouseDetail { return must(r.replica().Detail(r.Context(), "bi")) }

func (r *rig) condition(name string) api.Condition {
	r.Helper()
	all := r.shown().Warehouse.Conditions
	i := slices.IndexFunc(all, func(c api.Condition) bool { return c.Name == name })
	if i < 0 || all[i].Cure == "" {
		r.Fatalf("no condition %s with a cure: %+v", name, all)
	}
	return all[i]
}

func (r *rig) decisions() []api.WarehouseDecision {
	return must(r.db.Decisions(r.Context(), store.DecisionQuery{Warehouse: "bi", Limit: 500})).Decisions
}

// recorded is the stored actions, oldest first.
func (r *rig) recorded() (actions []string) {
	for _, d := range slices.Backward(r.decisions()) {
		for _, a := range d.Actions {
			actions = append(actions, fmt.Sprint(a.Verb, " ", a.Group))
		}
	}
	return actions
}

// live runs a loop in real time, until the test ends.
func (r *rig) live(l *loop) {
	var running sync.WaitGroup
	running.Go(func() { l.run(r.Context()) })
	r.Cleanup(running.Wait)
}

func (r *rig) await(what string, holds func() bool) {
	r.Helper()
	for deadline, ok := time.Now().Add(30*time.Second), false; ; time.Sleep(10 * time.Millisecond) {
		if r.set(func() { ok = holds() }); ok {
			return
		} else if time.Now().After(deadline) {
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (r *rig) equal(got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Fatalf("got %+v, want %+v\n%s", got, want, &r.log)
	}
}

func (r *rig) contains(text, part string) {
	r.Helper()
	if !strings.Contains(text, part) {
		r.Fatalf("got %q, want %q in it", text, part)
	}
}
