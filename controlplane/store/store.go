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
	// callTimeout is the longest that a call waits for the database.
	callTimeout = 5 * time.Second
)

// Store is safe for concurrent use. No call waits for the database much longer than 5 s.
type Store struct {
	engine    engine
	now       func() time.Time
	retention Retention
	tiers     tiers
	// writeSlot admits one writer at a time besides the reports, so that reports never queue behind many.
	writeSlot chan struct{}
	queue     chan *pendingReport
	// reachable is since when Tidy has reached the database without a failure.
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
	s := &Store{
		now: o.Now, writeSlot: make(chan struct{}, 1), queue: make(chan *pendingReport), stopped: make(chan struct{}), retention: Retention{
			History:     cmp.Or(o.Retention.History, 30*day),
			EndedNodes:  cmp.Or(o.Retention.EndedNodes, 2*day),
			SilentNodes: cmp.Or(o.Retention.SilentNodes, 7*day),
			Audit:       cmp.Or(o.Retention.Audit, 400*day),
		},
	}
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
	if a >= concurrent {
		s.writes.note(err, s.now())
	}
	return err
}

// run is one transaction, limited to callTimeout.
func (s *Store) run(ctx context.Context, a access, work func(tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if a == exclusive {
		select {
		case s.writeSlot <- struct{}{}:
			defer func() { <-s.writeSlot }()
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
