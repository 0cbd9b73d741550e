package store

import (
	"context"
	"errors"
	"time"

	"highwater/internal/wait"
)

const (
	// leaseLasts plus campaignEvery is the longest that a dead leader goes unreplaced.
	leaseLasts    = 10 * time.Second
	campaignEvery = time.Second
	// leaseTrusted counts from before the request that won or renewed the lease, so work ends well before it does.
	leaseTrusted = 7 * time.Second
)

// Lease is the store as the leader's jobs see it.
type Lease struct {
	*Store
	holder string
}

// SaveDocument gives ErrNotLeader once the lease has ended.
func (l *Lease) SaveDocument(ctx context.Context, name string, v any) error {
	return l.saveDocument(ctx, name, v, l.fence)
}

// fence locks the lease's row, so nobody can take over between this check and the commit.
func (l *Lease) fence(t tx) error {
	return l.update(t, `SET holder = holder WHERE holder = $1 AND expires > CLOCK`)
}

func (l *Lease) update(t tx, change string, args ...any) error {
	_, err := one(t, "lease", scalar[string], "UPDATE leader "+change+" RETURNING holder", append([]any{l.holder}, args...)...)
	if errors.Is(err, ErrNotFound) {
		return ErrNotLeader
	}
	return err
}

// take also succeeds if an earlier try did, and its reply was lost.
func (l *Lease) take(ctx context.Context) error {
	return l.run(ctx, concurrent, func(t tx) error {
		return l.update(t, `SET holder = $1, expires = CLOCK + $2 WHERE holder = $1 OR expires <= CLOCK`, leaseLasts.Microseconds())
	})
}

func (l *Lease) renew(ctx context.Context) error {
	return l.run(ctx, concurrent, func(t tx) error {
		return l.update(t, `SET expires = CLOCK + $2 WHERE holder = $1 AND expires > CLOCK`, leaseLasts.Microseconds())
	})
}

func (l *Lease) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = l.run(ctx, concurrent, func(t tx) error { return l.update(t, `SET expires = 0 WHERE holder = $1`) }) // or else it runs out
}

// Lead campaigns until ctx ends, through outages too. Each time that this replica wins, it calls work with a context
// that ends before the lease can, and renews the lease until work returns. Then it gives the lease up.
func (s *Store) Lead(ctx context.Context, work func(ctx context.Context, lease *Lease)) {
	for l := (&Lease{s, newID()}); ; {
		if asked := time.Now(); l.take(ctx) == nil {
			l.serve(ctx, asked, work)
			l = &Lease{s, newID()} // a job left over from the last term stays fenced out
		}
		if wait.Sleep(ctx, campaignEvery) != nil {
			return
		}
	}
}

func (l *Lease) serve(ctx context.Context, asked time.Time, work func(context.Context, *Lease)) {
	term, end := context.WithCancelCause(ctx)
	defer end(nil)
	distrust := time.AfterFunc(leaseTrusted-time.Since(asked), func() { end(ErrNotLeader) })
	defer distrust.Stop()
	defer l.release(ctx)
	working, done := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer done()
		work(term, l)
	}()
	for wait.Sleep(working, campaignEvery) == nil {
		asked := time.Now()
		if err := l.renew(working); err == nil {
			distrust.Reset(leaseTrusted - time.Since(asked))
		} else if errors.Is(err, ErrNotLeader) {
			end(err)
		}
	}
}
