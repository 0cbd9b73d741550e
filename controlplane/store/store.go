package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	day = 24 * time.Hour
	// patience is the longest that a call waits for the database.
	patience = 5 * time.Second
)

// Store is safe for concurrent use. No call waits for the database much longer than 5 s.
type Store struct {
	engine    engine
	now       func() time.Time
	retention Retention
	tiers     tiers
	// turn admits one writer besides the reports, so that they never queue behind many.
	turn  chan struct{}
	queue chan *delivery
	// reachable is since when Tidy has not missed the database.
	reachable atomic.Int64
	writes    writes
	// open is held for reading by every transaction.
	open    sync.RWMutex
	closing context.Context
	stop    context.CancelFunc
	stopped chan struct{}
	close   func() error
}

// Open migrates the database, and refuses one from a newer release.
func Open(ctx context.Context, o Options) (*Store, error) {
	s := &Store{now: o.Now, turn: make(chan struct{}, 1), queue: make(chan *delivery), stopped: make(chan struct{}), retention: Retention{
		History:     cmp.Or(o.Retention.History, 30*day),
		EndedNodes:  cmp.Or(o.Retention.EndedNodes, 2*day),
		SilentNodes: cmp.Or(o.Retention.SilentNodes, 7*day),
		Audit:       cmp.Or(o.Retention.Audit, 400*day),
	}}
	if s.now == nil {
		s.now = time.Now
	}
	s.reachable.Store(s.now().UnixMicro())
	s.tiers = tiersFor(s.retention.History)
	var err error
	switch {
	case min(s.retention.History, s.retention.EndedNodes, s.retention.SilentNodes, s.retention.Audit) < 0:
		err = errors.New("a retention is negative")
	case strings.HasPrefix(o.Database, "postgres://"), strings.HasPrefix(o.Database, "postgresql://"):
		s.engine, err = openPostgres(ctx, o.Database)
	case o.Database != "":
		err = errors.New("its URL must start with postgres://; leave it out to use the embedded database")
	case o.DataDir == "":
		err = errors.New("there is neither a data directory nor a URL")
	default:
		s.engine, err = openSQLite(ctx, o.DataDir)
	}
	if err != nil {
		return nil, fmt.Errorf("open the database: %w", err)
	}
	s.closing, s.stop = context.WithCancel(context.Background())
	s.close = sync.OnceValue(func() error {
		s.stop()
		<-s.stopped
		s.open.Lock()
		defer s.open.Unlock()
		return s.engine.close()
	})
	go s.commitReports()
	return s, nil
}

// Close waits for the transactions under way. Later calls give ErrUnavailable.
func (s *Store) Close() error { return s.close() }

// Ping says whether the database answers.
func (s *Store) Ping(ctx context.Context) error {
	_, err := call(ctx, s, single, head)
	return err
}

// Backup writes a consistent copy of a SQLite database to a new file, beside a running server.
func (s *Store) Backup(ctx context.Context, file string) error { return s.engine.backup(ctx, file) }

func (s *Store) transact(ctx context.Context, a access, work func(tx) error) error {
	s.open.RLock()
	defer s.open.RUnlock()
	if err := cmp.Or(s.closing.Err(), ctx.Err()); err != nil {
		return unavailable(err)
	}
	err := s.engine.transact(ctx, a, work)
	if a >= aside {
		s.writes.note(err, s.now())
	}
	return err
}

// run is one transaction, within the store's patience.
func (s *Store) run(ctx context.Context, a access, work func(tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if a == exclusive {
		select {
		case s.turn <- struct{}{}:
			defer func() { <-s.turn }()
		case <-ctx.Done():
			return unavailable(ctx.Err())
		}
	}
	return s.transact(ctx, a, work)
}

// call is run for work that has a result.
func call[T any](ctx context.Context, s *Store, a access, work func(tx) (T, error)) (T, error) {
	var result, none T
	if err := s.run(ctx, a, func(t tx) (err error) {
		result, err = work(t)
		return err
	}); err != nil {
		return none, err
	}
	return result, nil
}
