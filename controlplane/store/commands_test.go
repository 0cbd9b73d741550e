package store

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"highwater/internal/api"
)

func clusterOutcomes(w *world) {
	s, ctx, ids := w.store(), w.Context(), map[string]string{}
	for _, name := range []string{"takes", "fails", "silent", "ended", "hangs", "swamped"} {
		ids[name] = w.join(name, "etl")
	}
	other := w.join("other", "bi")
	w.report(ids["ended"], api.Report{Digest: "d", Ending: true})
	for range maxQueued {
		w.order(ids["swamped"])
	}
	o, entries := Order{Key: "k", Command: api.Command{Verb: api.Pause}, Actor: "ann", Lifetime: time.Minute}, w.rows("audit")
	c := must(s.ClusterCommands().Create(ctx, "etl", o))
	w.equal([]any{c.State, c.Message, c.Total}, []any{api.Running, "4 queued, 1 failed, 1 skipped", 6})
	w.equal([]any{must(w.replica().ClusterCommands().Create(ctx, "etl", o)), w.rows("audit")}, []any{c, entries + 1})
	w.equal(must(s.ClusterCommands().Waiting(ctx)), []api.ClusterCommand{c})

	handed := must(s.HandOut(ctx, ids["takes"], ids["fails"], ids["hangs"], ids["ended"], other))
	w.equal(len(handed), 3)
	for name, state := range map[string]api.CommandState{"takes": api.Succeeded, "fails": api.Faulted, "hangs": api.Running} {
		w.tell(ids[name], handed[ids[name]][0].ID, state)
	}
	w.pass(lostAfter + time.Second)
	const summary = "1 succeeded, 2 failed, 1 expired, 1 lost, 1 skipped"
	w.equal(must(s.AuditLog(ctx, "", 1)).Entries[0].Outcome,
		&api.AuditOutcome{CommandID: c.ID, Cluster: "etl", State: api.Faulted, Message: summary})
	var got []string
	for offset := 0; offset < 6; offset += 4 {
		for _, n := range must(s.ClusterCommands().Get(ctx, c.ID, offset, 4)).Nodes {
			got = append(got, n.Node+" "+string(n.State))
		}
	}
	w.equal(got, []string{"fails failed", "hangs lost", "silent expired", "swamped failed", "takes succeeded", "ended skipped"})
	w.equal(must(s.ClusterCommands().Waiting(ctx)), []api.ClusterCommand{})

	o.Command.Verb = api.Resume
	w.is(errorOf(s.ClusterCommands().Create(ctx, "etl", o)), ErrConflict)
	w.is(errorOf(s.ClusterCommands().Create(ctx, "ETL", o)), ErrNotFound)
	w.report(other, api.Report{Digest: "d", Ending: true})
	w.is(errorOf(s.ClusterCommands().Create(ctx, "bi", o)), ErrConflict)
	w.is(errorOf(s.ClusterCommands().Get(ctx, "", 0, 1)), ErrNotFound)
}

func commandScope(w *world) {
	s, ctx := w.store(), w.Context()
	mine, theirs := w.order(w.join("a", "etl")), w.order(w.join("b", "bi"))
	w.equal(must(s.Commands(ctx, "", "etl", "ml")).Commands, []api.FleetCommand{mine})
	w.equal(must(s.Command(ctx, mine.ID, "etl")), mine)
	w.equal(len(must(s.Commands(ctx, theirs.NodeID, "etl")).Commands), 0)
	w.is(errorOf(s.Command(ctx, theirs.ID, "etl")), ErrNotFound)
	w.is(errorOf(s.Command(ctx, theirs.ID, api.Scope{}...)), ErrNotFound)
}

func (w *world) outcomes() (states []api.CommandState) {
	for _, e := range must(w.store().AuditLog(w.Context(), "", 0)).Entries {
		if e.Outcome != nil {
			states = append(states, e.Outcome.State)
		}
	}
	return states
}

func auditOutcomes(w *world) {
	s, ctx, a := w.store(), w.Context(), w.enrol("a")
	w.tell(a, w.order(a).ID, api.Faulted)
	for _, to := range []api.Size{99 * gib, 100 * gib} {
		c := must(s.CreateCommand(ctx, Order{NodeID: a, Command: api.Command{Verb: api.Expand, Path: "/data", To: to}, Lifetime: time.Minute}))
		w.report(a, api.Report{Commands: []api.CommandUpdate{{ID: c.ID, State: api.Succeeded, Message: "/data has 100 GiB already"}}})
	}
	unfetched := w.order(a)
	w.ok(s.Audit(ctx, api.AuditEntry{Action: "create token", Detail: "(command " + unfetched.ID + ")"}))
	w.pass(time.Minute)
	w.equal(w.outcomes(), []api.CommandState{api.Expired, api.Succeeded, api.Faulted, api.Faulted})

	w.ok(s.DeleteNode(ctx, a, "ann"))
	last := must(s.AuditLog(ctx, "", 3)).Entries[2].Outcome
	w.equal([]string{last.CommandID, last.NodeID}, []string{unfetched.ID, ""})
	w.pass(31 * day)
	w.ok(s.Tidy(ctx))
	w.equal(w.outcomes()[0], api.CommandState("unknown"))
}

func TestAnEarlierReleasesAuditLogShowsOutcomes(t *testing.T) {
	dir := t.TempDir()
	w := newWorld(t, Options{DataDir: dir})
	w.ok(os.WriteFile(filepath.Join(dir, sqliteFile), fixture("sqlite.db"), 0o600))
	w.pass(2 * time.Hour)
	w.equal(w.outcomes(), []api.CommandState{api.Expired, api.Succeeded})
}
