package mount

import (
	"context"
	"sync/atomic"
)

// interrupter cancels what the loop is waiting for, when something more urgent has come.
type interrupter struct{ current atomic.Pointer[func()] }

// when returns a context that ends at the first check that finds urgent true.
func (i *interrupter) when(ctx context.Context, urgent func() bool) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	i.current.Store(new(func() {
		if urgent() {
			cancel()
		}
	}))
	i.check()
	return ctx, func() {
		i.current.Store(nil)
		cancel()
	}
}

// check may be called from any goroutine.
func (i *interrupter) check() {
	if check := i.current.Load(); check != nil {
		(*check)()
	}
}
