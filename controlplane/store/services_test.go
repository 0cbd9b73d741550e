//go:build services

package store

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"highwater/internal/api"
	labpostgres "highwater/internal/lab/postgres"
)

func TestPostgres(t *testing.T) {
	server := labpostgres.Start(t)
	database := func(t *testing.T) Options { return Options{Database: server.Database(t)} }
	suite(t, database)
	t.Run("frozen replica", func(t *testing.T) { frozenReplica(newWorld(t, database(t))) })
	t.Run("killed", func(t *testing.T) { killed(newWorld(t, database(t))) })
	t.Run("dump and restore", func(t *testing.T) { dumpAndRestore(newWorld(t, database(t)), newWorld(t, database(t)), server) })
	t.Run("earlier release", func(t *testing.T) { earlierRelease(newWorld(t, database(t)), server) })
	t.Run("outage", func(t *testing.T) { outage(newWorld(t, database(t)), server) })
}

func TestSQLiteKilled(t *testing.T) {
	if os.Getenv("VICTIM") != "" {
		victim()
	}
	killed(newWorld(t, embeddedDatabase(t)))
}

func frozenReplica(w *world) {
	id, frozen := w.join("a", ""), w.replica()
	w.is(frozen.run(w.Context(), exclusive, func(t tx) error {
		w.send(id, reading(0, 1, 2)) // while the other holds the writers' lock, and says nothing
		t.do("DELETE FROM nodes")
		return nil
	}), ErrUnavailable)
	w.equal(len(must(frozen.Node(w.Context(), id)).Readings), 1)
}

func outage(w *world, server *labpostgres.Server) {
	s, ctx := w.store(), w.Context()
	id, feed := w.join("a", ""), s.Feed()
	terms, _ := w.campaign(s)
	before := <-terms
	w.report(id, api.Report{Digest: "d", Events: []api.Event{{ID: "before"}}})
	server.Kill()
	for _, err := range []error{
		s.Ping(ctx), s.Tidy(ctx), errorOf(s.Ingest(ctx, id, api.Report{})), errorOf(feed.Next(ctx)),
		errorOf(s.NodeBySecret(ctx, "secret-a")), errorOf(s.TokenBySecret(ctx, "x")), errorOf(s.Command(ctx, "x")), errorOf(Open(ctx, w.options)),
	} {
		w.is(err, ErrUnavailable)
	}
	<-before.ctx.Done()
	w.is(context.Cause(before.ctx), ErrNotLeader)

	server.Restart()
	w.report(id, api.Report{Digest: "d", Events: []api.Event{{ID: "after"}}})
	w.equal([]int{w.rows("events"), len(must(feed.Next(ctx)).Changed)}, []int{2, 1})
	after := <-terms
	w.ok(after.lease.SaveDocument(after.ctx, "d", 1))
}

func dumpAndRestore(w, restored *world, server *labpostgres.Server) {
	id := w.join("a", "etl")
	w.report(id, api.Report{Digest: "d", Samples: []api.Sample{reading(time.Hour, 1, 9), reading(0, 2, 9)}, Events: []api.Event{{ID: "1"}}})
	file := filepath.Join(w.TempDir(), "highwater.dump")
	w.is(w.store().Backup(w.Context(), file), ErrInvalid)
	for _, cmd := range []*exec.Cmd{
		exec.Command(server.Tool("pg_dump"), "--format=custom", "--file="+file, w.options.Database),
		exec.Command(server.Tool("pg_restore"), "--no-owner", "--single-transaction", "--dbname="+restored.options.Database, file),
	} {
		if out, err := cmd.CombinedOutput(); err != nil {
			w.Fatalf("%v: %s", err, out)
		}
	}
	w.equal([]any{restored.node(id), restored.series(id, "", day), restored.fleet("etl", day)},
		[]any{w.node(id), w.series(id, "", day), w.fleet("etl", day)})
	restored.report(id, api.Report{Events: []api.Event{{ID: "1"}, {ID: "2"}}})
	w.equal(restored.rows("events"), 2)
}

func earlierRelease(w *world, server *labpostgres.Server) {
	restore := exec.Command(server.Tool("pg_restore"), "--no-owner", "--single-transaction", "--dbname="+w.options.Database)
	restore.Stdin = bytes.NewReader(fixture("postgres.dump"))
	if out, err := restore.CombinedOutput(); err != nil {
		w.Fatalf("%v: %s", err, out)
	}
	opensWhole(w, "postgres.json")
}

// killed runs a child process, which leads and prints each event that the store has acknowledged.
func killed(w *world) {
	child := exec.Command(os.Args[0], "-test.run=^TestSQLiteKilled$")
	child.Env = append(os.Environ(), "VICTIM=1", "VICTIM_DIR="+w.options.DataDir, "VICTIM_URL="+w.options.Database)
	child.Stderr = os.Stderr
	lines := bufio.NewScanner(must(child.StdoutPipe()))
	w.ok(child.Start())
	var acknowledged []string
	var death time.Time
	for lines.Scan() {
		if acknowledged = append(acknowledged, lines.Text()); len(acknowledged) == 500 {
			w.ok(child.Process.Kill())
			death = time.Now()
		}
	}
	if err := child.Wait(); death.IsZero() {
		w.Fatal(err, acknowledged)
	}
	terms, _ := w.campaign(w.store())
	for _, id := range acknowledged {
		w.equal(w.rows(fmt.Sprint("events WHERE key = ", keyOf(id))), 1)
	}
	select {
	case <-terms:
		w.Logf("the lease moved after %s", time.Since(death).Round(100*time.Millisecond))
	case <-time.After(15*time.Second - time.Since(death)):
		w.Fatal("the lease did not move")
	}
}

func victim() {
	s := must(Open(context.Background(), Options{DataDir: os.Getenv("VICTIM_DIR"), Database: os.Getenv("VICTIM_URL")}))
	s.Lead(context.Background(), func(ctx context.Context, _ *Lease) {
		for i := range 20 {
			n := must(s.Enrol(ctx, api.Enrolment{Name: fmt.Sprint(i), Secret: fmt.Sprint(i)}))
			go func() {
				for {
					id := newID()
					must(s.Ingest(ctx, n.ID, api.Report{Events: []api.Event{{ID: id}}}))
					fmt.Println(id)
				}
			}()
		}
		<-ctx.Done()
	})
}
