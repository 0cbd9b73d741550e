package store

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"highwater/internal/api"
)

const (
	// beginWrite keeps a frozen or cut-off replica from holding its locks, and makes the commit durable.
	beginWrite = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '3s';
		SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`
	migrationLock = 0x6869676877617472
)

type postgres struct{ pool *pgxpool.Pool }

func openPostgres(ctx context.Context, url string) (engine, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil { // its text can hold the password
		return nil, errors.New("the URL cannot be read, or names a file that cannot: write it like postgres://user:password@host:5432/highwater")
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, 2*time.Second)
	config.MaxConns = max(config.MaxConns, 8)
	if err := migratePostgres(ctx, config.ConnConfig); err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	return postgres{pool}, err
}

func migratePostgres(ctx context.Context, config *pgx.ConnConfig) error {
	lock, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return unavailable(err)
	}
	defer lock.Close(ctx)
	if _, err := lock.Exec(ctx, "SELECT pg_advisory_lock($1)", int64(migrationLock)); err != nil {
		return unavailable(err)
	}
	db := stdlib.OpenDB(*config)
	defer db.Close()
	return migrate(ctx, db, goose.DialectPostgres, "postgres")
}

func (p postgres) close() error {
	p.pool.Close()
	return nil
}

func (postgres) backup(context.Context, string) error {
	return api.Errorf(ErrInvalid, "this backs up only the embedded database: for PostgreSQL use pg_dump --format=custom")
}

func (p postgres) transact(ctx context.Context, a access, work func(tx) error) error {
	conn, err := p.pool.Acquire(ctx)
	if err != nil {
		return unavailable(err)
	}
	defer conn.Release() // closes a connection that is broken or still in a transaction
	t := &postgresTx{ctx: ctx, conn: conn.Conn()}
	if err = t.run(a, work); err != nil && conn.Conn().IsClosed() && ctx.Err() == nil {
		p.pool.Reset() // the other connections have most likely gone the same way
	}
	return err
}

type postgresTx struct {
	ctx     context.Context
	conn    *pgx.Conn
	pending pgx.Batch
	err     error
}

func (t *postgresTx) run(a access, work func(tx) error) error {
	begin := beginWrite
	switch a {
	case single:
		return work(t)
	case snapshot:
		begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
	case exclusive:
		begin += "; SELECT FROM head FOR UPDATE"
	}
	_, err := t.conn.Exec(t.ctx, begin)
	if err = classify(err); err == nil {
		err = work(t)
	}
	if err == nil {
		t.do("COMMIT")
		err = t.flush()
	}
	if err != nil {
		_, _ = t.conn.Exec(t.ctx, "ROLLBACK")
	}
	return err
}

func (t *postgresTx) do(statement string, args ...any) {
	t.pending.Queue(withClock(statement), cleanArgs(args)...)
}

func (t *postgresTx) ask(each func(row) error, statement string, args ...any) {
	t.pending.Queue(withClock(statement), cleanArgs(args)...).Query(func(rows pgx.Rows) error {
		for t.err == nil && rows.Next() {
			t.err = each(rows)
		}
		return nil
	})
}

func (t *postgresTx) flush() error {
	if batch := t.pending; t.err == nil && batch.Len() > 0 {
		t.pending = pgx.Batch{}
		err := t.conn.SendBatch(t.ctx, &batch).Close()
		t.err = cmp.Or(classify(err), t.err)
	}
	return t.err
}

func withClock(statement string) string {
	return strings.ReplaceAll(statement, "CLOCK", "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint")
}

// classify separates errors caused by the data (bad value, broken constraint, too large) from failures of the database.
func classify(err error) error {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		for _, class := range []string{"22", "23", "54"} {
			if strings.HasPrefix(e.Code, class) {
				return err
			}
		}
	}
	if err != nil {
		return unavailable(err)
	}
	return nil
}
