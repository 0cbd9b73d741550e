// Package fleet takes the nodes' reports in, and gives views of the fleet out. Each replica mirrors the
// nodes in memory, so that neither a credential nor a list costs a query.
package fleet

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"highwater/controlplane/settings"
	"highwater/controlplane/store"
	"highwater/internal/api"
	"highwater/internal/wait"
)

const (
	refreshEvery = 500 * time.Millisecond
	// staleAfter is how long views are served from a mirror that cannot be refreshed.
	staleAfter = 5 * time.Second
)

// ErrTooLarge is the kind of error for a report that is past a limit.
var ErrTooLarge = errors.New("too large")

// Fleet is one replica's view of the nodes. It is safe for concurrent use.
type Fleet struct {
	store    *store.Store
	settings *settings.Settings
	log      zerolog.Logger
	now      func() time.Time
	inboxes  inboxes
	peaks    storedPeaks

	refreshing sync.Mutex // guards feed
	feed       *store.Feed

	mu           sync.RWMutex
	members      map[string]*member
	byCredential map[store.Hash]*member
	availability availability
	refreshed    time.Time

	viewing sync.Mutex // is held while a view is made
	view    atomic.Pointer[Snapshot]
	// viewed says that Recent has given an old view, and that Run should make the next.
	viewed atomic.Bool
}

// New reads the nodes. Run keeps them current.
func New(ctx context.Context, db *store.Store, s *settings.Settings, log zerolog.Logger, now func() time.Time) (*Fleet, error) {
	f := &Fleet{
		store: db, settings: s, log: log, now: now, feed: db.Feed(),
		inboxes: inboxes{listeners: map[string][]wait.Signal{}, waiting: map[string]bool{}},
		members: map[string]*member{}, byCredential: map[store.Hash]*member{},
	}
	return f, f.Refresh(ctx)
}

// Run keeps the mirror current until ctx ends, and then ends every long poll.
func (f *Fleet) Run(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { f.watchCommands(ctx) })
	for failing := false; wait.Sleep(ctx, refreshEvery) == nil; {
		err := f.Refresh(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			f.log.Error().Err(err).Msg("The database does not answer; nodes keep their reports until it does")
		} else if err == nil && failing {
			f.log.Info().Msg("The database answers again")
		}
		if failing = err != nil; f.viewed.Swap(false) {
			_, _ = f.Snapshot()
		}
	}
}

// Refresh brings the mirror up to date.
func (f *Fleet) Refresh(ctx context.Context) error {
	f.refreshing.Lock()
	defer f.refreshing.Unlock()
	var uptime availability
	if _, err := f.store.LoadDocument(ctx, availabilityDocument, &uptime); err != nil {
		return err
	}
	changes, err := f.feed.Next(ctx)
	if err != nil {
		return err
	}
	changed := make([]*member, len(changes.Changed))
	for i, n := range changes.Changed {
		changed[i] = f.memberOf(n, f.members[n.ID]) // only this method writes the map
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, n := range changes.Removed {
		delete(f.members, n.ID)
		delete(f.byCredential, n.Credential)
	}
	for _, m := range changed {
		f.members[m.ID], f.byCredential[m.Credential] = m, m
	}
	f.availability, f.refreshed = uptime, f.now()
	return nil
}

// Current says whether the database has answered lately.
func (f *Fleet) Current() bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.now().Sub(f.refreshed) <= staleAfter
}

// Size is the number of nodes, ended ones too.
func (f *Fleet) Size() int {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return len(f.members)
}

// Known is the node that a credential belongs to, or nil. It misses one that enrolled a moment ago.
func (f *Fleet) Known(credential store.Hash) *store.Node {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if m := f.byCredential[credential]; m != nil {
		return m.Node
	}
	return nil
}

// Remove revokes a node's credential and frees its name.
func (f *Fleet) Remove(ctx context.Context, id, actor string) error {
	if err := f.store.DeleteNode(ctx, id, actor); err != nil {
		return err
	}
	_ = f.Refresh(ctx) // for the list that the caller looks at next; Run tries again
	f.view.Store(nil)
	return nil
}

// Node reads one node from the database, so that it shows what was acknowledged a moment ago.
func (f *Fleet) Node(ctx context.Context, id string) (api.NodeDetail, error) {
	n, err := f.store.Node(ctx, id)
	if err != nil {
		return api.NodeDetail{}, err
	}
	f.mu.RLock()
	uptime := f.availability
	f.mu.RUnlock()
	return f.detail(f.memberOf(n, nil), f.presence(n, uptime, f.now())), nil
}
