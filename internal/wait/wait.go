// Package wait has the ways in which goroutines wait: for a time, between retries, for a signal and for a lock.
package wait

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Sleep fails if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Backoff gives waits that double from first to most. Each varies by up to half, which keeps a fleet's retries apart.
func Backoff(first, most time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: most, Multiplier: 2, RandomizationFactor: 0.5}
}

// Signal wakes one goroutine. Sending never blocks, and sends that are not yet seen count as one.
type Signal chan struct{}

// NewSignal returns a signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send wakes the receiver, now or when it next waits.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Lock may be held across slow calls. Unlike with a sync.Mutex, simulated time passes while a goroutine waits for it.
type Lock chan struct{}

// NewLock returns a lock that is free.
func NewLock() Lock { return make(Lock, 1) }

// Take waits for the lock.
func (l Lock) Take() (release func()) {
	l <- struct{}{}
	return func() { <-l }
}
