//go:build services

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/postgres"
)

// load is nodes that each send a new event as soon as the last is acknowledged, and never send that one again.
type load struct {
	stop    func()
	count   atomic.Int64
	acked   sync.Map
	refused sync.Map // by status
}

func startLoad(r *replica, nodes int) *load {
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	l, token := &load{stop: func() { cancel(); running.Wait() }}, r.token("enrol")
	r.t.Cleanup(l.stop)
	for i := range nodes {
		node := r.as(r.enrol(token, fmt.Sprint("n", i)))
		running.Go(func() {
			for n := 0; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
				id := fmt.Sprint(i, "-", n)
				_, err := node.Report(ctx, api.Report{
					Digest: "d", State: &api.NodeState{Status: api.Status{Mounts: []api.Mount{{Path: "/data"}}}},
					Samples: []api.Sample{{Path: "/data", Size: api.TiB, Used: api.Size(n)}}, Events: []api.Event{{ID: id, Kind: api.EventGrow}},
				})
				if refusal, ok := errors.AsType[*api.Refusal](err); ok {
					l.refused.Store(refusal.Status, refusal)
				} else if err == nil {
					l.acked.Store(id, true)
					l.count.Add(1)
					n++
				}
			}
		})
	}
	return l
}

func (l *load) more(t *testing.T, events int64) time.Duration {
	t.Helper()
	goal := l.count.Load() + events
	return await(t, "more events acknowledged", func() bool { return l.count.Load() >= goal })
}

func (l *load) verify(t *testing.T, viewer *api.Server) {
	t.Helper()
	l.stop()
	stored := map[string]int{}
	for query := (url.Values{"limit": {"500"}}); ; {
		page := must(viewer.Events(t.Context(), query))
		for _, e := range page.Events {
			stored[e.ID]++
		}
		if query.Set("before", page.Next); page.Next == "" {
			break
		}
	}
	for id := range l.acked.Range {
		if n := stored[id.(string)]; n != 1 {
			t.Fatalf("event %s was acknowledged, and is stored %d times", id, n)
		}
	}
	t.Logf("%d events acknowledged, each stored once", l.count.Load())
}

func TestKillingTheServerLosesNoAcknowledgedEvent(t *testing.T) {
	for name, database := range map[string]string{"sqlite": "", "postgres": postgres.Start(t).Database(t)} {
		t.Run(name, func(t *testing.T) {
			r := newReplica(t, database, "")
			l := startLoad(r, 100)
			for range 5 {
				l.more(t, 700)
				r.kill()
				r.start()
			}
			l.more(t, 200)
			l.verify(t, r.as(r.token("viewer")))
		})
	}
}

func TestADatabaseOutageIsSurvived(t *testing.T) {
	t.Parallel()
	db, hook := postgres.Start(t), newWebhook(t)
	r := newReplica(t, db.Database(t), hook.settings("4s"))
	viewer := r.token("viewer")
	r.enrol(r.token("enrol"), "gone")
	l := startLoad(r, 20)
	await(t, "the alert on a node that is really silent", func() bool { return len(hook.heard()) > 0 })
	time.Sleep(time.Second) // for the note that it was delivered

	db.Kill()
	answers := func(token, path string, want int) func() bool {
		return func() bool { status, _ := r.get(token, path); return status == want }
	}
	t.Logf("not ready after %v", await(t, "readyz failing", answers("", "/readyz", http.StatusServiceUnavailable)))
	for path, want := range map[string]int{"/healthz": 200, "/login": 200, "/api/v1/nodes": 503, "/": 503} {
		if !answers(viewer, path, want)() {
			t.Errorf("%s does not answer %d", path, want)
		}
	}
	if _, err := r.as("a node that enrolled at another replica").Report(t.Context(),
		api.Report{}); api.StatusOf(err) != http.StatusServiceUnavailable {
		t.Errorf("a credential that cannot be checked got %v", err)
	}
	time.Sleep(7 * time.Second) // past the lease, and three times what makes a node silent

	db.Restart()
	t.Logf("reports acknowledged %v after the database was back", l.more(t, 1))
	t.Logf("jobs running after a further %v", await(t, "a leader", func() bool { return r.leads(viewer) }))
	await(t, "readyz", answers("", "/readyz", http.StatusOK))
	l.more(t, 600)
	if got := hook.heard(); !slices.Equal(got, []string{"firing gone"}) {
		t.Errorf("the outage caused alerts: %q", got)
	}
	l.verify(t, r.as(viewer))
	if _, seen := l.refused.Load(http.StatusServiceUnavailable); !seen {
		t.Error("no report was refused")
	}
	for status, refusal := range l.refused.Range {
		if status != http.StatusServiceUnavailable || refusal.(*api.Refusal).RetryAfter == 0 {
			t.Errorf("a report got %v", refusal)
		}
	}
}

func twoReplicas(t *testing.T, yaml string) (leader, follower *replica, admin string) {
	database := postgres.Start(t).Database(t)
	leader = newReplica(t, database, yaml)
	admin = leader.token("admin")
	await(t, "a leader", func() bool { return leader.leads(admin) })
	return leader, newReplica(t, database, yaml), admin
}

func TestKillingTheLeaderMovesTheJobsAndNoneRunsTwice(t *testing.T) {
	t.Parallel()
	hook := newWebhook(t)
	leader, follower, admin := twoReplicas(t, hook.settings("10m"))
	token := leader.token("enrol")
	a, b := follower.as(leader.enrol(token, "a")), follower.as(leader.enrol(token, "b"))
	report := func(node *api.Server, conditions ...api.Condition) {
		must(node.Report(t.Context(), api.Report{
			State:   &api.NodeState{Status: api.Status{Mounts: []api.Mount{{Path: "/data", Conditions: conditions}}}},
			Samples: []api.Sample{{Path: "/data", Size: api.TiB, Used: api.GiB}},
		}))
	}
	heard := func(want ...string) {
		t.Helper()
		await(t, fmt.Sprint(want), func() bool { return len(hook.heard()) >= len(want) })
		time.Sleep(2 * time.Second) // four more rounds of the job
		if got := hook.heard(); !slices.Equal(got, want) {
			t.Fatalf("the webhook got %q, want %q", got, want)
		}
	}
	trouble := api.Condition{Name: "quota", Severity: api.Critical}
	report(a, trouble)
	if heard("firing a"); follower.leads(admin) {
		t.Fatal("both replicas lead")
	}

	leader.kill()
	killed := time.Now()
	report(b, trouble)
	await(t, "the new leader's first alert", func() bool { return len(hook.heard()) > 1 })
	if took := time.Since(killed).Round(time.Millisecond); took > 15*time.Second {
		t.Errorf("the jobs moved only after %v", took)
	} else {
		t.Logf("the other replica delivered an alert %v after the kill", took)
	}
	leader.start()
	if heard("firing a", "firing b"); leader.leads(admin) || !follower.leads(admin) {
		t.Error("the old leader took over again")
	}
	report(a)
	heard("firing a", "firing b", "resolved a")
}

func TestCommandsAndRevocationsCrossReplicas(t *testing.T) {
	one, other, admin := twoReplicas(t, "")
	secret := one.enrol(one.token("enrol"), "a")
	var id string
	await(t, "the node", func() bool {
		for _, n := range must(one.as(admin).Nodes(t.Context(), nil)).Nodes {
			id = n.ID
		}
		return id != ""
	})
	for name, node := range map[string]*api.Server{"the same replica": one.as(secret), "another replica": other.as(secret)} {
		var slowest time.Duration
		for i := range 8 {
			arrived := make(chan api.Inbox)
			go func() { arrived <- must(node.Inbox(t.Context(), api.MaxInboxWait)) }()
			time.Sleep(time.Duration(250+37*i) * time.Millisecond)
			began := time.Now()
			command := must(one.as(admin).Order(t.Context(), id, api.CommandRequest{Verb: api.Pause}))
			if got := (<-arrived).Commands; len(got) != 1 || got[0].ID != command.ID {
				t.Fatalf("got %v", got)
			}
			slowest = max(slowest, time.Since(began))
			must(node.Report(t.Context(), api.Report{Commands: []api.CommandUpdate{{ID: command.ID, State: api.Succeeded}}}))
		}
		if t.Logf("the slowest of 8 commands through %s took %v", name, slowest.Round(time.Millisecond)); slowest > 2*time.Second {
			t.Error("that is over 2 s")
		}
	}

	req := must(http.NewRequestWithContext(t.Context(), http.MethodDelete, one.url+"/api/v1/nodes/"+id, nil))
	req.Header.Set("Authorization", "Bearer "+admin)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	if _, err := other.as(secret).Report(t.Context(), api.Report{}); api.StatusOf(err) != http.StatusUnauthorized {
		t.Errorf("a removed node's report got %v", err)
	}
}
