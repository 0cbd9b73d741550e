package store

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"highwater/internal/api"
)

func events(w *world) {
	s, ctx := w.store(), w.Context()
	a, b := w.join("a", "etl"), w.join("b", "trino")
	sent := []api.Event{
		{ID: "1", Time: w.ago(3 * day), Path: "/data", Kind: api.EventGrow, From: gib, To: 3 * gib, Cause: &api.Cause{Trigger: "trend"}},
		{ID: "2", Time: w.ago(time.Hour), Path: "/logs", Kind: "from-a-newer-agent"},
		{ID: "3", Time: w.ago(time.Hour), Path: "/data", Kind: api.EventGrow, From: 3 * gib, To: 4 * gib},
	}
	for _, id := range []string{a, b, a} {
		w.report(id, api.Report{Digest: "d", Events: append(sent, sent...)})
	}
	for q, want := range map[*EventQuery]string{
		{}: "b3 b2 a3 a2 b1 a1", {NodeID: a}: "a3 a2 a1", {Cluster: "trino", Kind: api.EventGrow}: "b3 b1", {Path: "/logs"}: "b2 a2",
		{From: w.ago(day), NodeID: b, Path: "/data"}: "b3", {To: w.ago(day)}: "b1 a1", {Kind: "none"}: "",
		{Scope: api.Scope{"etl", "ml"}}: "a3 a2 a1", {Scope: api.Scope{"etl", "trino"}}: "b3 b2 a3 a2 b1 a1", {Scope: api.Scope{}}: "",
		{Scope: api.Scope{"etl", "ml"}, NodeID: b}: "", {Scope: api.Scope{"etl"}, Cluster: "trino"}: "",
	} {
		var got []string
		for q.Limit = 2; ; {
			page := must(s.Events(ctx, *q))
			for _, e := range page.Events {
				got = append(got, e.Node+e.ID)
			}
			if q.Before = page.Next; q.Before == "" {
				break
			}
		}
		w.equal(strings.Join(got, " "), want)
	}
	w.is(errorOf(s.Events(ctx, EventQuery{Before: "1.2x"})), ErrInvalid)
	w.equal(must(s.Growth(ctx, nil, w.ago(7*day), w.now())), Growth{Bytes: 6 * gib, Count: 4})
	w.equal(must(s.Growth(ctx, api.Scope{"etl"}, w.ago(day), w.now())), Growth{Bytes: gib, Count: 1})
	w.equal(must(s.Growth(ctx, api.Scope{"etl", "trino"}, w.ago(7*day), w.now())), Growth{Bytes: 6 * gib, Count: 4})
	w.equal(must(s.Growth(ctx, nil, w.ago(59*time.Minute), w.now())), Growth{})
	w.ok(s.DeleteNode(ctx, a, ""))
	w.equal(must(s.Events(ctx, EventQuery{NodeID: a})).Events[2], api.FleetEvent{NodeID: a, Node: "a", Cluster: "etl", Event: sent[0]})

	again := w.join("a", "etl")
	w.report(again, api.Report{Digest: "d", Events: sent})
	w.equal([]int{w.rows("events"), len(must(s.Events(ctx, EventQuery{NodeID: again})).Events)}, []int{6, 3})
	w.equal(must(s.Growth(ctx, nil, w.ago(7*day), w.now())), Growth{Bytes: 6 * gib, Count: 4})
}

func (w *world) order(node string) api.FleetCommand {
	return must(w.store().CreateCommand(w.Context(),
		Order{NodeID: node, Command: api.Command{Verb: api.Expand, Path: "/data", By: gib}, Actor: "ann", Lifetime: time.Minute}))
}

// tell reports on a command, and gives the state that it has then.
func (w *world) tell(node, id string, state api.CommandState, steps ...string) api.CommandState {
	w.report(node, api.Report{Commands: []api.CommandUpdate{{ID: id, State: state, Steps: steps}}})
	return must(w.store().Command(w.Context(), id)).State
}

func commands(w *world) {
	s, ctx := w.store(), w.Context()
	a, b := w.enrol("a"), w.enrol("b")
	first, second := w.order(a), w.order(a)
	w.equal(must(s.Commands(ctx, a)).Commands, []api.FleetCommand{second, first})
	w.equal([]any{must(s.Waiting(ctx)), len(must(s.HandOut(ctx, b))), len(must(s.Commands(ctx, "")).Commands)}, []any{[]string{a}, 0, 2})
	for range 2 {
		w.equal(must(s.HandOut(ctx, a, b))[a], []api.Assignment{{ID: first.ID, Command: first.Command}, {ID: second.ID, Command: second.Command}})
	}
	w.equal([]api.CommandState{
		w.tell(b, first.ID, api.Succeeded), w.tell(a, first.ID, "odd"),
		w.tell(a, first.ID, api.Running, "1", "2"), w.tell(a, first.ID, api.Queued),
		w.tell(a, first.ID, api.Succeeded), w.tell(a, first.ID, api.Running), w.tell(a, first.ID, api.Faulted),
	}, []api.CommandState{api.Queued, api.Queued, api.Running, api.Running, api.Succeeded, api.Succeeded, api.Succeeded})
	w.equal([]any{must(s.Command(ctx, first.ID)).Steps, len(must(s.HandOut(ctx, a))[a])}, []any{[]string{"1", "2"}, 1})
	w.is(errorOf(s.Command(ctx, "none")), ErrNotFound)
	w.equal(must(s.AuditLog(ctx, "", 1)).Entries,
		[]api.AuditEntry{{
			Time: w.now(), Actor: "ann", Action: "expand", Target: "a", Detail: "/data by 1 GiB (command " + second.ID + ")",
			Outcome: &api.AuditOutcome{CommandID: second.ID, NodeID: a, State: api.Queued},
		}})
}

func commandDeadlines(w *world) {
	s, ctx, a := w.store(), w.Context(), w.enrol("a")
	handed, running := w.order(a).ID, w.order(a).ID
	must(s.HandOut(ctx, a))
	w.tell(a, running, api.Running)
	unfetched := w.order(a).ID
	w.pass(time.Minute)
	w.equal([]int{len(must(s.Waiting(ctx))), len(must(s.HandOut(ctx, a)))}, []int{0, 0})
	w.equal([]api.CommandState{w.tell(a, unfetched, api.Succeeded), w.tell(a, handed, ""), w.tell(a, running, api.Running)},
		[]api.CommandState{api.Expired, api.Lost, api.Running})
	w.pass(lostAfter + time.Second)
	w.equal([]api.CommandState{w.tell(a, running, api.Running), w.tell(a, running, api.Succeeded)},
		[]api.CommandState{api.Lost, api.Succeeded})

	shown := w.order(a).ID
	w.pass(time.Minute)
	w.equal(must(s.Command(ctx, shown)).State, api.Expired)
	w.pass(-time.Second) // a replica whose clock is behind
	w.equal([]any{len(must(s.HandOut(ctx, a))), must(s.Command(ctx, shown)).State}, []any{0, api.Expired})
}

func commandKeys(w *world) {
	s, ctx := w.store(), w.Context()
	o := Order{NodeID: w.enrol("a"), Key: "k", Command: api.Command{Verb: api.Pause}, Lifetime: time.Minute}
	w.equal(must(s.CreateCommand(ctx, o)), must(w.replica().CreateCommand(ctx, o)))
	w.equal(w.rows("audit"), 1)
	o.Command.Verb = api.Resume
	w.is(errorOf(s.CreateCommand(ctx, o)), ErrConflict)
	o.NodeID = w.enrol("b")
	for range maxQueued {
		must(s.CreateCommand(ctx, o))
		o.Key = ""
	}
	w.is(errorOf(s.CreateCommand(ctx, o)), ErrConflict)
	w.is(errorOf(s.CreateCommand(ctx, Order{NodeID: "none"})), ErrNotFound)
}

func tokens(w *world) {
	s, ctx := w.store(), w.Context()
	for _, bad := range []api.TokenRequest{
		{Role: api.RoleAdmin}, {Name: "n", Role: api.RoleNode}, {Name: "n", Role: api.RoleAdmin, LifetimeSeconds: 1 << 62},
		{Name: "n", Role: api.RoleAdmin, Clusters: []string{}}, {Name: "n", Role: api.RoleAdmin, Clusters: []string{" "}},
	} {
		w.is(errorOf(s.CreateToken(ctx, bad, "")), ErrInvalid)
	}
	brief := must(s.CreateToken(ctx, api.TokenRequest{Name: "brief", Role: api.RoleViewer, LifetimeSeconds: 60}, "ann"))
	lasting := must(s.CreateToken(ctx, api.TokenRequest{Name: "lasting", Role: api.RoleAdmin}, "ann"))
	shown := brief
	shown.Secret = ""
	login := func(t api.Token, d time.Duration) string { return must(s.CreateSession(ctx, t.ID, d)) }
	ofBrief, short, left, long := login(brief, day), login(lasting, time.Minute), login(lasting, day), login(lasting, day)
	w.equal([]api.Token{must(s.TokenBySecret(ctx, brief.Secret)), must(s.Session(ctx, ofBrief)).Token}, []api.Token{shown, shown})

	w.pass(time.Minute)
	w.ok(s.EndSession(ctx, left))
	for _, ended := range []string{ofBrief, short, left, lasting.Secret, ""} {
		w.is(errorOf(s.Session(ctx, ended)), ErrNotFound)
	}
	w.is(errorOf(s.TokenBySecret(ctx, brief.Secret)), ErrNotFound)
	w.equal(must(s.Session(ctx, long)).Role, api.RoleAdmin)
	w.is(s.RevokeToken(ctx, lasting.ID, "ann", false), ErrConflict)
	w.ok(s.RevokeToken(ctx, lasting.ID, "ann", true))
	w.is(errorOf(s.Session(ctx, long)), ErrNotFound)
	w.is(errorOf(s.TokenBySecret(ctx, lasting.Secret)), ErrNotFound)
	w.equal([]any{must(s.Tokens(ctx)).Tokens, w.rows("audit")}, []any{[]api.Token{shown}, 3})

	limited := must(s.CreateToken(ctx, api.TokenRequest{Name: "n", Role: api.RoleAdmin, Clusters: []string{"ml ", "etl", "ml"}}, "ann"))
	w.ok(s.NoteUse(ctx, limited.ID))
	limited = must(s.TokenBySecret(ctx, limited.Secret))
	w.equal([]any{limited.Clusters, limited.LastUsed.Unix()}, []any{[]string{"etl", "ml"}, w.now().Unix()})
	w.ok(s.RevokeToken(ctx, limited.ID, "ann", false))

	ann := Person{Issuer: "https://id.test", Subject: "1", Name: "ann", Groups: []string{"ops"}}
	ofAnn := must(s.SignIn(ctx, ann, time.Minute))
	w.equal(must(s.Session(ctx, ofAnn)), Login{Person: &ann})
	w.pass(time.Minute)
	w.is(errorOf(s.Session(ctx, ofAnn)), ErrNotFound)
}

func auditLog(w *world) {
	s, ctx := w.store(), w.Context()
	for i := range 4 {
		w.ok(s.Audit(ctx, api.AuditEntry{Action: fmt.Sprint(i)}))
	}
	first := must(s.AuditLog(ctx, "", 2))
	second := must(s.AuditLog(ctx, first.Next, 2))
	w.equal([]string{first.Entries[0].Action, second.Entries[0].Action, second.Next}, []string{"3", "1", ""})
	w.is(errorOf(s.AuditLog(ctx, "x", 0)), ErrInvalid)
}

func documents(w *world) {
	var got []string
	w.equal(must(w.store().LoadDocument(w.Context(), "d", &got)), false)
	w.ok(w.store().SaveDocument(w.Context(), "d", []string{"old"}))
	w.ok(w.store().SaveDocument(w.Context(), "d", []string{"\x00"}))
	w.equal(must(w.replica().LoadDocument(w.Context(), "d", &got)), true)
	w.equal(got, []string{"\x00"})
}

func fencing(w *world) {
	ctx := w.Context()
	old, next := &Lease{w.store(), "old"}, &Lease{w.replica(), "next"}
	w.ok(old.take(ctx))
	w.pass(day) // a replica's clock has no say
	w.is(next.take(ctx), ErrNotLeader)
	w.ok(old.renew(ctx))
	w.ok(old.SaveDocument(ctx, "d", 1))

	w.sql("UPDATE leader SET expires = CLOCK - 1000")
	w.is(old.SaveDocument(ctx, "d", 2), ErrNotLeader)
	w.is(old.renew(ctx), ErrNotLeader)
	w.ok(next.take(ctx))
	w.is(old.SaveDocument(ctx, "d", 3), ErrNotLeader)
	old.release(ctx)
	var got int
	must(next.LoadDocument(ctx, "d", &got))
	w.equal([]any{got, next.renew(ctx)}, []any{1, nil})
}

type term struct {
	ctx   context.Context
	lease *Lease
}

// campaign reports each term that a store wins. Stop returns when it has stepped down.
func (w *world) campaign(s *Store) (terms chan term, stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	terms = make(chan term, 8)
	var leading sync.WaitGroup
	leading.Go(func() {
		s.Lead(ctx, func(ctx context.Context, l *Lease) {
			terms <- term{ctx, l}
			<-ctx.Done()
		})
	})
	w.Cleanup(leading.Wait)
	return terms, func() {
		cancel()
		leading.Wait()
	}
}

func handover(w *world) {
	first, stop := w.campaign(w.store())
	old := <-first
	second, _ := w.campaign(w.replica())
	w.ok(old.lease.SaveDocument(old.ctx, "d", 1))
	w.equal(len(second), 0)
	stop()
	w.equal(w.rows("leader WHERE expires > CLOCK AND holder = '"+old.lease.holder+"'"), 0)
	next := <-second
	w.ok(next.lease.SaveDocument(next.ctx, "d", 2))
	w.is(old.lease.SaveDocument(w.Context(), "d", 3), ErrNotLeader)
}
