package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"highwater/internal/api"
)

const (
	sqliteFile    = "highwater.db"
	sqliteReaders = 4
)

// sqliteEngine is SQLite, with one connection that writes and a few that read beside it.
type sqliteEngine struct {
	db              *sql.DB
	writer, readers chan *sqliteConn
	conns           []*sqliteConn
}

func openSQLite(ctx context.Context, dir string) (engine, error) {
	path, err := filepath.Abs(filepath.Join(dir, sqliteFile))
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, err
	}
	defer lock.Close()
	// SQLite would let everyone read a new file. One that exists is left shut: closing it drops this process's locks.
	if f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		f.Close()
	}
	pragmas := url.Values{
		"_pragma": {"busy_timeout(4000)", "journal_mode(WAL)", "synchronous(FULL)", "journal_size_limit(67108864)", "temp_store(MEMORY)"},
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: pragmas.Encode()}).String())
	if err != nil {
		return nil, err
	}
	e := &sqliteEngine{db: db, writer: make(chan *sqliteConn, 1), readers: make(chan *sqliteConn, sqliteReaders)}
	if err = migrate(ctx, db, goose.DialectSQLite3, "sqlite"); err == nil {
		err = errors.Join(e.fill(ctx, e.writer, "PRAGMA cache_size = -24000"), e.fill(ctx, e.readers, "PRAGMA query_only = ON"))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), e.close())
	}
	return e, nil
}

func (e *sqliteEngine) fill(ctx context.Context, pool chan *sqliteConn, pragma string) error {
	for range cap(pool) {
		conn, err := e.db.Conn(ctx)
		if err != nil {
			return err
		}
		c := &sqliteConn{conn: conn, prepared: map[string]*sql.Stmt{}}
		e.conns = append(e.conns, c)
		if _, err := conn.ExecContext(ctx, pragma); err != nil {
			return err
		}
		pool <- c
	}
	return nil
}

func (e *sqliteEngine) close() error {
	for _, c := range e.conns {
		for _, stmt := range c.prepared {
			stmt.Close()
		}
		c.conn.Close()
	}
	return e.db.Close()
}

func (e *sqliteEngine) transact(ctx context.Context, a access, work func(tx) error) error {
	pool, begin := e.readers, "BEGIN"
	if a >= concurrent {
		pool, begin = e.writer, "BEGIN IMMEDIATE"
	}
	var c *sqliteConn
	select {
	case c = <-pool:
	case <-ctx.Done():
		return unavailable(ctx.Err())
	}
	committed := false
	defer func() {
		if c.ctx, c.err = context.Background(), nil; !committed {
			c.do("ROLLBACK") // fails if SQLite has rolled back by itself
		}
		c.err = nil
		pool <- c
	}()
	c.ctx = context.Background()
	c.do(begin) // busy_timeout bounds its wait
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		c.ctx, cancel = context.WithDeadline(c.ctx, deadline)
		defer cancel()
	}
	if err := work(c); err != nil {
		return err
	}
	c.ctx = context.Background() // an interrupted commit would leave its outcome unknown
	c.do("COMMIT")
	committed = c.err == nil
	return c.err
}

func (e *sqliteEngine) backup(ctx context.Context, file string) error {
	if _, err := os.Lstat(file); err == nil {
		return api.Errorf(ErrConflict, "%s exists already: name a new file", file)
	}
	part, err := os.CreateTemp(filepath.Dir(file), filepath.Base(file)+".*.part")
	if err != nil {
		return err
	}
	defer os.Remove(part.Name())
	defer part.Close()
	target, err := filepath.Abs(part.Name()) // so that no name reads as a URI
	if err != nil {
		return err
	}
	if _, err := e.db.ExecContext(ctx, "VACUUM INTO $1", target); err != nil {
		return err
	}
	if err := part.Sync(); err != nil {
		return err
	}
	return os.Rename(target, file)
}

// sqliteConn is a connection, and the transaction that it is running.
type sqliteConn struct {
	// ctx interrupts statements at the caller's deadline, but not when the caller hangs up.
	ctx      context.Context
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
	err      error
}

func (c *sqliteConn) prepare(statement string, args []any) *sql.Stmt {
	stmt := c.prepared[statement]
	if c.err == nil && stmt == nil {
		text := regexp.MustCompile(`= ANY\((\$\d+)\)`).ReplaceAllString(statement, "IN (SELECT value FROM json_each($1))")
		text = regexp.MustCompile(`\bCLOCK\b`).ReplaceAllString(text, "CAST(unixepoch('subsec') * 1000000 AS INTEGER)")
		var err error
		if stmt, err = c.conn.PrepareContext(context.Background(), text); !c.failed(err) {
			c.prepared[statement] = stmt
		}
	}
	for i, arg := range cleanArgs(args) {
		switch arg.(type) {
		case []string, []int64:
			list, _ := json.Marshal(arg) // these types cannot fail
			args[i] = string(list)
		}
	}
	return stmt
}

// failed keeps the transaction's first error.
func (c *sqliteConn) failed(err error) bool {
	if c.err == nil && err != nil {
		c.err = unavailable(err)
		if e, ok := errors.AsType[*sqlite.Error](err); ok &&
			slices.Contains([]int{sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_TOOBIG, sqlite3.SQLITE_MISMATCH}, e.Code()&0xff) {
			c.err = err
		}
	}
	return c.err != nil
}

func (c *sqliteConn) do(statement string, args ...any) {
	if stmt := c.prepare(statement, args); c.err == nil {
		_, err := stmt.ExecContext(c.ctx, args...)
		c.failed(err)
	}
}

func (c *sqliteConn) ask(each func(row) error, statement string, args ...any) {
	stmt := c.prepare(statement, args)
	if c.err != nil {
		return
	}
	rows, err := stmt.QueryContext(c.ctx, args...)
	if c.failed(err) {
		return
	}
	defer rows.Close()
	for c.err == nil && rows.Next() {
		c.err = each(rows)
	}
	c.failed(rows.Err())
}

func (c *sqliteConn) flush() error { return c.err }
