package store

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"highwater/internal/api"
)

func openTogether(w *world) {
	var g errgroup.Group
	for range 4 {
		g.Go(func() error {
			s, err := Open(w.Context(), w.options)
			if err != nil {
				return err
			}
			return s.Close()
		})
	}
	w.ok(g.Wait())
	w.equal(w.rows("head"), 1)
}

func newerSchema(w *world) {
	w.sql("INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, TRUE)")
	if _, err := Open(w.Context(), w.options); err == nil || !strings.Contains(err.Error(), "newer release") {
		w.Fatal(err)
	}
}

func closed(w *world) {
	id := w.join("a", "")
	w.ok(w.store().Close())
	w.is(w.store().Ping(w.Context()), ErrUnavailable)
	w.is(errorOf(w.store().Ingest(w.Context(), id, api.Report{})), ErrUnavailable)
	w.equal(must(w.replica().Node(w.Context(), id)).Digest, "d")
}

func retention(w *world) {
	s, ctx := w.store(), w.Context()
	stays, ends := w.join("stays", "etl"), w.join("ends", "old")
	w.join("silent", "old")
	var week []api.Sample
	var events []api.Event
	for age := 7 * day; age >= 0; age -= 7 * time.Minute {
		week = append(week, reading(age, api.Size(8*day-age)/4096, 1024*gib))
		events = append(events, api.Event{ID: fmt.Sprint(age), Kind: api.EventGrow, Time: w.ago(age), To: gib},
			api.Event{ID: fmt.Sprint("shrink", age), Kind: api.EventShrink, Time: w.ago(age), From: 3 * gib, To: gib})
	}
	w.report(stays, api.Report{Digest: "d", Samples: week, Events: events[:250]})
	w.report(ends, api.Report{Digest: "d", Samples: week, Ending: true})
	must(s.CreateCommand(ctx, Order{NodeID: stays, Lifetime: time.Minute}))
	must(s.CreateSession(ctx,
		must(s.CreateToken(ctx, api.TokenRequest{Name: "t", Role: api.RoleAdmin, LifetimeSeconds: 60}, "")).ID, time.Hour))

	from, to := w.ago(8*day), w.now()
	past := func() []any {
		return []any{
			must(s.FleetSeries(ctx, nil, from, to)), must(s.NodeSeries(ctx, stays, "", from, to)), must(s.Growth(ctx, api.Scope{"etl"}, from, to)),
		}
	}
	last := []float64{float64(week[len(week)-1].Used)}
	age := func(d time.Duration) {
		w.pass(d)
		w.report(stays, api.Report{Digest: "d"})
		w.ok(s.Tidy(ctx))
		w.equal(w.fleet("", 0), last)
	}
	w.pass(time.Hour)
	before := past()
	age(3 * day)
	w.equal(past(), before)
	w.equal([]int{w.rows("samples WHERE step < 600"), w.rows("totals WHERE step < 600"), w.rows("nodes"), w.rows("events")},
		[]int{0, 0, 2, 250})
	w.equal(must(s.Peaks(ctx))[Place{"old", "/data"}].Size, api.Size(1024*gib))

	age(30 * day)
	for table, want := range map[string]int{
		"samples": 0, "events": 0, "commands": 0, "peaks": 0, "tokens": 0,
		"sessions": 0, "nodes": 1, "states": 1, "totals": 2, "instances": 3, "audit": 2,
	} {
		w.equal(fmt.Sprint(table, w.rows(table)), fmt.Sprint(table, want))
	}
	age(401 * day)
	w.equal([]int{w.rows("instances"), w.rows("audit")}, []int{1, 0})
}

func longAbsence(w *world) {
	w.join("a", "")
	w.pass(10 * day)
	restarted := w.replica()
	w.ok(restarted.Tidy(w.Context()))
	w.equal(w.rows("nodes"), 1)
	w.pass(grace)
	w.ok(restarted.Tidy(w.Context()))
	w.equal(w.rows("nodes"), 0)
}

func TestBackupUnderLoad(t *testing.T) {
	w := newWorld(t, embeddedDatabase(t))
	id := w.join("a", "etl")
	token := must(w.store().CreateToken(t.Context(), api.TokenRequest{Name: "t", Role: api.RoleAdmin}, ""))
	login := must(w.store().CreateSession(t.Context(), token.ID, time.Hour))
	w.send(id, reading(time.Hour, 1, 9), reading(0, 2, 9))
	ctx, stop := context.WithCancel(t.Context())
	var load errgroup.Group
	load.Go(func() (err error) {
		for ctx.Err() == nil && err == nil {
			_, err = w.store().Ingest(t.Context(), id, api.Report{Digest: "d"})
		}
		return err
	})
	restored := newWorld(t, Options{DataDir: t.TempDir()})
	file := filepath.Join(restored.options.DataDir, sqliteFile)
	w.ok(w.replica().Backup(t.Context(), file))
	stop()
	w.ok(load.Wait())

	w.is(w.store().Backup(t.Context(), file), ErrConflict)
	for _, path := range []string{file, filepath.Join(w.options.DataDir, sqliteFile), filepath.Join(w.options.DataDir, sqliteFile+"-wal")} {
		w.equal(must(os.Stat(path)).Mode().Perm(), os.FileMode(0o600))
	}
	for _, secret := range []string{"secret-a", token.Secret, login} {
		w.equal(bytes.Contains(must(os.ReadFile(file)), []byte(secret)), false)
	}
	w.equal(restored.series(id, "", day), w.series(id, "", day))
	w.equal(must(restored.store().Session(t.Context(), login)).ID, token.ID)
	restored.send(id, reading(0, 3, 9))
}

func TestOpenNamesTheCause(t *testing.T) {
	notes := t.TempDir()
	if err := os.WriteFile(filepath.Join(notes, sqliteFile), bytes.Repeat([]byte("notes "), 200), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, o := range map[string]Options{
		"must start with postgres://": {Database: "mysql://u:hunter2@127.0.0.1/x"},
		"write it like":               {Database: "postgres://u:hunter2%zz@127.0.0.1:x/y"},
		"not a database":              {DataDir: notes},
		"neither":                     {},
	} {
		if _, err := Open(t.Context(), o); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestASlowSQLiteStatementEndsAtTheDeadline(t *testing.T) {
	const slow = `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000000) SELECT max(i) FROM n`
	w := newWorld(t, embeddedDatabase(t))
	id := w.join("a", "")
	for a, work := range map[access]func(tx) error{
		single: func(t tx) error { return errorOf(one(t, "row", scalar[int], slow)) },
		exclusive: func(t tx) error {
			t.do("DELETE FROM nodes")
			t.do("UPDATE head SET seq = (" + slow + ")")
			return t.flush()
		},
	} {
		for range sqliteReaders {
			ctx, cancel := context.WithTimeout(w.Context(), 50*time.Millisecond)
			w.is(w.store().run(ctx, a, work), ErrUnavailable)
			cancel()
		}
	}
	w.send(id, reading(0, 1, 2)) // nothing was deleted, and the connections still work
	w.equal(len(w.node(id).Readings), 1)
}
