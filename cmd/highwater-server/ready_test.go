//go:build services

package main

import (
	"net/http"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sys/unix"

	"highwater/internal/lab/postgres"
)

func TestNotReadyWhileTheDatabaseCanBeReadButNotWritten(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, r *replica, spoil, mend func()) {
		t.Helper()
		viewer := r.token("viewer")
		answers := func(want int) func() bool {
			return func() bool { status, _ := r.get("", "/readyz"); return status == want }
		}
		await(t, "readyz", answers(http.StatusOK))
		spoil()
		await(t, "readyz failing", answers(http.StatusServiceUnavailable))
		if status, body := r.get(viewer, "/api/v1/nodes"); status != http.StatusOK {
			t.Errorf("reading gives %d: %s", status, body)
		}
		mend()
		await(t, "readyz again", answers(http.StatusOK))
	}
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		r := newReplica(t, "", "")
		limitFiles := func(bytes uint64) func() {
			return func() {
				if err := unix.Prlimit(r.process.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil); err != nil {
					t.Fatal(err)
				}
			}
		}
		check(t, r, limitFiles(0), limitFiles(unix.RLIM_INFINITY))
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		url := postgres.Start(t).Database(t)
		r, conn := newReplica(t, url, ""), must(pgx.Connect(t.Context(), url))
		defer conn.Close(t.Context())
		run := func(sql string) func() { return func() { must(conn.Exec(t.Context(), sql)) } }
		check(t, r, run(`CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
			CREATE TRIGGER no_room BEFORE INSERT ON documents EXECUTE FUNCTION no_room()`), run(`DROP TRIGGER no_room ON documents`))
	})
}
