package uplink

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"highwater/agent/settings"
	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/internal/wait"
)

// rig plays the agent, its storage and the server around an Uplink.
type rig struct {
	sync.Mutex
	t         *testing.T
	tokenFile string
	stop      func()

	instance, condition string
	history             state.History
	changed             chan struct{}
	stored              []byte
	ran                 []api.Command

	// trouble decides for each call whether it is lost on the way there, or its reply on the way back.
	trouble  func() (there, back bool)
	secrets  map[string]string
	reports  int
	states   int
	events   []string
	samples  []time.Time
	queue    []api.Assignment
	outcomes map[string]api.CommandUpdate
}

func simulate(t *testing.T, test func(r *rig)) {
	tokenFile := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(tokenFile, []byte("\ufeffenrol\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		r := &rig{
			t: t, tokenFile: tokenFile, instance: "i-1", changed: make(chan struct{}, 1),
			secrets: map[string]string{}, outcomes: map[string]api.CommandUpdate{},
		}
		r.setOutage(false)
		r.start()
		test(r)
		r.stop()
		time.Sleep(time.Minute)
	})
}

func (r *rig) locked() func() {
	r.Lock()
	return r.Unlock
}

func (r *rig) setOutage(down bool) {
	defer r.locked()()
	r.trouble = func() (bool, bool) { return down, false }
}

func (r *rig) start() {
	u, err := New(r, r)
	if err != nil {
		r.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		u.Run(ctx, Link{Server: settings.Server{TokenFile: r.tokenFile}, As: func(token string) Server { return client{r, token} }})
	})
	r.stop = func() { cancel(); running.Wait() }
}

func (r *rig) Load() ([]byte, error) { defer r.locked()(); return r.stored, nil }
func (r *rig) Save(doc []byte) error { defer r.locked()(); r.stored = doc; return nil }
func (r *rig) News() <-chan struct{} { return r.changed }

func (*rig) PolicyDigest() string    { return "" }
func (*rig) TakePolicy(api.Ack) bool { return false }

func (r *rig) NoteServer(name, _, _ string) { defer r.locked()(); r.condition = name }

func (r *rig) History(string) []api.Event { defer r.locked()(); return slices.Clone(r.history.Events) }

func (r *rig) Status() api.Status {
	defer r.locked()()
	return api.Status{
		Instance: api.Instance{ID: r.instance},
		Mounts:   []api.Mount{{Path: "/data", Usage: &api.Usage{Size: api.TiB, Used: api.Size(time.Now().Unix())}}},
	}
}

func (r *rig) Do(_ context.Context, cmd api.Command, step func(string)) (api.Result, error) {
	r.Lock()
	r.ran = append(r.ran, cmd)
	r.Unlock()
	step("working")
	time.Sleep(5 * time.Second)
	return api.Result{Message: "done"}, nil
}

func (r *rig) publish(id int) {
	defer r.locked()()
	r.history.Add(api.Event{ID: fmt.Sprint(id)})
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

func (r *rig) order(id string, cmd api.Command) {
	defer r.locked()()
	r.queue = append(r.queue, api.Assignment{ID: id, Command: cmd})
}

type client struct {
	*rig
	token string
}

func (c client) call(effect func() error) error {
	defer c.locked()()
	there, back := c.trouble()
	if there {
		return errors.New("no route")
	}
	if err := effect(); !back {
		return err
	}
	return errors.New("no reply")
}

func (c client) Enrol(_ context.Context, e api.Enrolment) error {
	return c.call(func() error {
		if held := c.secrets[e.Name]; c.token != "enrol" || held != "" && held != e.Secret {
			return &api.Refusal{Status: http.StatusConflict}
		}
		c.secrets[e.Name] = e.Secret
		return nil
	})
}

func (c client) Report(_ context.Context, report api.Report) (api.Ack, error) {
	return api.Ack{IntervalSeconds: 10}, c.call(func() error {
		if c.secrets[c.instance] != c.token {
			return &api.Refusal{Status: http.StatusUnauthorized}
		}
		if c.reports++; report.State != nil {
			c.states++
		}
		if len(report.Events) > api.MaxReportEvents || len(report.Samples) > api.MaxReportSamples {
			c.t.Error("a report is past the limits")
		}
		for _, e := range report.Events {
			if !slices.Contains(c.events, e.ID) {
				c.events = append(c.events, e.ID)
			}
		}
		for _, s := range report.Samples {
			at := time.Now().Add(-time.Duration(s.Age * float64(time.Second)))
			if c.samples = append(c.samples, at); at.Sub(time.Unix(int64(s.Used), 0)).Abs() > 2*time.Second {
				c.t.Errorf("a sample of %d is dated %d", s.Used, at.Unix())
			}
		}
		for _, u := range report.Commands {
			c.outcomes[u.ID] = u
			c.queue = slices.DeleteFunc(c.queue, func(a api.Assignment) bool { return a.ID == u.ID })
		}
		return nil
	})
}

func (c client) Inbox(ctx context.Context, limit time.Duration) (inbox api.Inbox, err error) {
	pending := func() bool { defer c.locked()(); return len(c.queue) > 0 }
	for end := time.Now().Add(limit); ctx.Err() == nil && time.Now().Before(end) && !pending(); {
		_ = wait.Sleep(ctx, 250*time.Millisecond)
	}
	if err = errors.Join(ctx.Err(), c.call(func() error { inbox.Commands = slices.Clone(c.queue); return nil })); err != nil {
		return api.Inbox{}, err
	}
	return inbox, nil
}

func TestReportsAtTheIntervalAndAtOnceOnNews(t *testing.T) {
	simulate(t, func(r *rig) {
		time.Sleep(1003 * time.Second)
		r.publish(1)
		time.Sleep(time.Second)
		defer r.locked()()
		if r.reports < 100 || r.reports > 103 || r.states != 1 || len(r.events) != 1 {
			r.t.Errorf("%d reports, %d with the state, and the events %v", r.reports, r.states, r.events)
		}
	})
}

func TestEventsAndCommandsSurviveLossesAndRestarts(t *testing.T) {
	for seed := range uint64(30) {
		simulate(t, func(r *rig) {
			dice, losses := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, 1))
			r.Lock()
			r.trouble = func() (bool, bool) { return losses.IntN(4) == 0, losses.IntN(3) == 0 }
			r.Unlock()
			var want []string
			for i := range 40 {
				r.publish(i)
				r.order(fmt.Sprint(i), api.Command{Verb: api.Expand, By: api.Size(i)})
				want = append(want, fmt.Sprint(i))
				if time.Sleep(time.Duration(dice.IntN(20_000)) * time.Millisecond); dice.IntN(5) == 0 {
					r.stop()
					time.Sleep(6 * time.Second)
					r.start()
				}
			}
			r.setOutage(false)
			time.Sleep(2 * time.Minute)
			defer r.locked()()
			if !slices.Equal(r.events, want) {
				r.t.Errorf("seed %d: events %v", seed, r.events)
			}
			for i, cmd := range r.ran {
				if slices.ContainsFunc(r.ran[:i], func(earlier api.Command) bool { return earlier.By == cmd.By }) {
					r.t.Errorf("seed %d: %+v ran twice", seed, cmd)
				}
			}
			for _, id := range want {
				if !r.outcomes[id].State.Ended() || r.outcomes[id].State == "" {
					r.t.Errorf("seed %d: %s is %+v", seed, id, r.outcomes[id])
				}
			}
		})
	}
}

func TestLongOutageIsBufferedWithinBounds(t *testing.T) {
	simulate(t, func(r *rig) {
		r.publish(-1)
		time.Sleep(time.Minute)
		r.setOutage(true)
		began := time.Now()
		for i := range 400 {
			r.publish(i)
			time.Sleep(10 * time.Minute)
		}
		r.Lock()
		r.samples = nil
		if r.condition != "server-unreachable" {
			r.t.Errorf("the condition is %q", r.condition)
		}
		r.Unlock()
		r.setOutage(false)
		time.Sleep(time.Minute)
		defer r.locked()()
		if len(r.events) != 302 || r.events[1] != "gap--1" || r.events[301] != "399" || r.condition != "" {
			r.t.Errorf("%d events, the second %s, and the condition %q", len(r.events), r.events[1], r.condition)
		}
		for _, at := range r.samples {
			if at.Sub(began) > 5*time.Minute || len(r.samples) > maxSamples+10 {
				r.t.Fatalf("%d samples, with a hole before %s", len(r.samples), at)
			}
			began = at
		}
	})
}

func TestServerCannotDestroy(t *testing.T) {
	simulate(t, func(r *rig) {
		for _, verb := range []api.Verb{api.Destroy, api.Forget, api.Init, api.Adopt, api.Keep, "later"} {
			r.order(string(verb), api.Command{Verb: verb, Path: "/data"})
		}
		time.Sleep(time.Minute)
		defer r.locked()()
		if len(r.ran) > 0 || r.outcomes["destroy"].State != api.Faulted {
			r.t.Errorf("ran %+v, with %+v", r.ran, r.outcomes)
		}
	})
}

func TestCommandCutShortByACrashIsNotRunAgain(t *testing.T) {
	simulate(t, func(r *rig) {
		time.Sleep(time.Second)
		r.order("a", api.Command{Verb: api.Expand})
		time.Sleep(2 * time.Second)
		atCrash, _ := r.Load()
		r.stop()
		time.Sleep(time.Minute)
		_ = r.Save(atCrash)
		r.order("a", api.Command{Verb: api.Expand})
		r.start()
		time.Sleep(time.Minute)
		defer r.locked()()
		if len(r.ran) != 1 || r.outcomes["a"].State != api.Lost {
			r.t.Errorf("ran %+v, with %+v", r.ran, r.outcomes)
		}
	})
}

func TestCloneAndForgottenNodeEnrolAfresh(t *testing.T) {
	simulate(t, func(r *rig) {
		time.Sleep(time.Minute)
		r.stop()
		r.instance = "i-2"
		r.start()
		time.Sleep(time.Minute)
		r.Lock()
		original, clone := r.secrets["i-1"], r.secrets["i-2"]
		delete(r.secrets, "i-2")
		r.Unlock()
		time.Sleep(time.Minute)
		defer r.locked()()
		if again := r.secrets["i-2"]; clone == "" || clone == original || again == "" || again == clone {
			r.t.Errorf("the secrets are %q, %q and %q", original, clone, again)
		}
	})
}
