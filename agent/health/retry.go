package health

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"

	"highwater/internal/wait"
)

const (
	// TransientWait is the longest mean wait after a transient fault. It is short enough that a throttled fleet
	// uses all of EC2's request rate.
	TransientWait = 6 * time.Second
	// lastingWait is the longest mean wait after a fault that needs a person.
	lastingWait = 40 * time.Second
	// LongestWait is the longest wait between looks at a standing warning.
	LongestWait = 12 * time.Hour
	// Outage is how long a fault may last before it no longer counts as transient.
	Outage = 10 * time.Minute
	// Timeout is how long a command or a shrink retries a transient fault.
	Timeout = 3 * time.Minute
)

// Retry is when something that failed may be tried again. The zero value is due.
type Retry struct {
	backoff     *backoff.ExponentialBackOff
	since, next time.Time
}

// Due is false while the wait after a failure lasts.
func (r *Retry) Due() bool { return r.backoff == nil || !time.Now().Before(r.next) }

// Next is when to try again, or zero if nothing is waiting.
func (r *Retry) Next() time.Time { return r.next }

// Failing is how long every attempt has failed.
func (r *Retry) Failing() time.Duration {
	if r.backoff == nil {
		return 0
	}
	return time.Since(r.since)
}

// After notes how an attempt ended.
func (r *Retry) After(err error) {
	if err == nil {
		*r = Retry{}
		return
	}
	if r.backoff == nil {
		r.since, r.backoff = time.Now(), wait.Backoff(500*time.Millisecond, lastingWait)
	}
	r.backoff.MaxInterval = lastingWait
	if IsTransient(err) && r.Failing() < Outage {
		r.backoff.MaxInterval = TransientWait
	}
	r.next = time.Now().Add(min(r.backoff.NextBackOff(), r.backoff.MaxInterval*3/2))
}

// Postpone puts the next attempt off by at least d.
func (r *Retry) Postpone(d time.Duration) { r.next = time.Now().Add(max(d, time.Until(r.next))) }

// Now makes the next attempt due.
func (r *Retry) Now() { r.next = time.Time{} }

// Timer fires when the first of the retries is due, or never if none is waiting.
func Timer(retries ...*Retry) <-chan time.Time {
	var first time.Time
	for _, r := range retries {
		if !r.next.IsZero() && (first.IsZero() || r.next.Before(first)) {
			first = r.next
		}
	}
	if first.IsZero() {
		return nil
	}
	return time.After(time.Until(first))
}

// Persist repeats attempt until it works, fails for good, or the time is up.
func Persist(ctx context.Context, limit time.Duration, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for r := (Retry{}); ; {
		err := attempt(ctx)
		if !IsTransient(err) {
			return err
		}
		if r.After(err); wait.Sleep(ctx, time.Until(r.next)) != nil {
			return err
		}
	}
}
