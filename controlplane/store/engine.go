package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"highwater/internal/api"
)

// access is what a transaction may do.
type access int

const (
	// single is for one query, which needs no transaction.
	single access = iota
	// snapshot reads the database as of one moment.
	snapshot
	// concurrent writes, without waiting for other writers where the engine allows that.
	concurrent
	// exclusive writes while no other exclusive transaction does, on any replica.
	exclusive
)

// engine hides how the two databases differ. Statements are written for PostgreSQL, in the part of its SQL
// that SQLite shares, plus "= ANY($n)" for a slice and CLOCK for the database's time in microseconds.
type engine interface {
	// transact commits if work returns nil. Failures that are not the fault of the data are ErrUnavailable.
	transact(ctx context.Context, a access, work func(tx) error) error
	backup(ctx context.Context, file string) error
	close() error
}

// tx may put statements off until a flush or the commit, to send many in one round trip. Their first error comes then.
// Whoever asks must flush before the commit.
type tx interface {
	do(statement string, args ...any)
	// ask calls each for every row, which must not use the transaction.
	ask(each func(row) error, statement string, args ...any)
	flush() error
}

func query(t tx, each func(row) error, statement string, args ...any) error {
	t.ask(each, statement, args...)
	return t.flush()
}

type row interface{ Scan(into ...any) error }

// collect runs a query, and gathers what scan makes of each row. The result is never nil.
func collect[T any](t tx, scan func(row) (T, error), statement string, args ...any) ([]T, error) {
	all := []T{}
	err := query(t, func(r row) error {
		v, err := scan(r)
		all = append(all, v)
		return err
	}, statement, args...)
	return all, err
}

// one is the first row of a query, or ErrNotFound.
func one[T any](t tx, what string, scan func(row) (T, error), statement string, args ...any) (v T, err error) {
	all, err := collect(t, scan, statement, args...)
	if err != nil {
		return v, err
	}
	if len(all) == 0 {
		return v, api.Errorf(ErrNotFound, "there is no such %s", what)
	}
	return all[0], nil
}

// scalar scans a row of one column.
func scalar[T any](r row) (v T, err error) {
	err = r.Scan(&v)
	return v, err
}

func unavailable(err error) error { return fmt.Errorf("%w: %w", ErrUnavailable, err) }

// clean replaces what PostgreSQL refuses in text.
func clean(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

func cleanArgs(args []any) []any {
	for i, arg := range args {
		switch v := arg.(type) {
		case string:
			args[i] = clean(v)
		case []string:
			cleaned := make([]string, len(v))
			for j := range v {
				cleaned[j] = clean(v[j])
			}
			args[i] = cleaned
		}
	}
	return args
}

// clip is clean text of at most so many characters.
func clip(s string, limit int) string {
	if s = clean(s); len(s) > limit {
		return fmt.Sprintf("%.*s", limit, s)
	}
	return s
}

func checkName(what, name string) error {
	if strings.TrimSpace(name) == "" || utf8.RuneCountInString(name) > api.MaxNameLength {
		return api.Errorf(ErrInvalid, "%s must have 1 to %d characters", what, api.MaxNameLength)
	}
	return nil
}

// keyOf stands in an index for text of any length.
func keyOf(text string) int64 {
	sum := sha256.Sum256([]byte(text))
	return int64(binary.BigEndian.Uint64(sum[:]))
}

func hashed(secret string) []byte {
	h := HashOf(secret)
	return h[:]
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }

// timeOf reads a stored time, of which zero means none.
func timeOf(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros).UTC()
}

func pageSize(limit int) int {
	if limit <= 0 {
		return 50
	}
	return min(limit, 500)
}
