package store

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// failingFor is how long every write must fail, for any reason, before the database counts as not writable.
	failingFor = 5 * time.Second
	// refusalCounts is how long one write that the storage refused counts. On a full disk, small writes go on succeeding.
	refusalCounts = 30 * time.Second
)

// writes is how this replica's writes have gone lately. Lead tries one every second, so it is current on an idle replica too.
type writes struct {
	mu                    sync.Mutex
	failingSince, refused time.Time
}

func (w *writes) note(err error, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case errors.Is(err, context.Canceled): // the caller's doing
	case !errors.Is(err, ErrUnavailable):
		w.failingSince = time.Time{}
	case storageRefused(err):
		w.refused = now
	case w.failingSince.IsZero():
		w.failingSince = now
	}
}

// storageRefused is for a disk that is full, read-only or failing.
func storageRefused(err error) bool {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return slices.Contains([]int{sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY}, e.Code()&0xff)
	}
	const diskFull, readOnly, systemErrors = "53100", "25006", "58"
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (e.Code == diskFull || e.Code == readOnly || strings.HasPrefix(e.Code, systemErrors))
}

// Writable says whether the database has taken writes lately. It makes no call.
func (s *Store) Writable() bool {
	w, now := &s.writes, s.now()
	w.mu.Lock()
	defer w.mu.Unlock()
	return now.Sub(w.refused) > refusalCounts && (w.failingSince.IsZero() || now.Sub(w.failingSince) < failingFor)
}
