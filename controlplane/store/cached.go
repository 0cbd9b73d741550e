package store

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Cached holds what was read from the database for a moment, for callers that are too many to cost a query each.
type Cached[T any] struct {
	For time.Duration
	// Read is given the value before, or the zero value.
	Read func(ctx context.Context, before T) (T, error)

	reading sync.Mutex
	last    atomic.Pointer[cachedValue[T]]
}

type cachedValue[T any] struct {
	value T
	until time.Time
}

// Get reads again if the value is old. Meanwhile, other callers get the old one.
func (c *Cached[T]) Get(ctx context.Context) (T, error) {
	last := c.last.Load()
	if last == nil {
		return c.Fresh(ctx)
	} else if time.Now().Before(last.until) || !c.reading.TryLock() {
		return last.value, nil
	}
	defer c.reading.Unlock()
	return c.read(ctx)
}

// Fresh reads again now.
func (c *Cached[T]) Fresh(ctx context.Context) (T, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	return c.read(ctx)
}

func (c *Cached[T]) read(ctx context.Context) (value T, err error) {
	if last := c.last.Load(); last != nil {
		value = last.value
	}
	if value, err = c.Read(ctx, value); err == nil {
		c.last.Store(&cachedValue[T]{value, time.Now().Add(c.For)})
	}
	return value, err
}
