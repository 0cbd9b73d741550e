package scaler

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"highwater/controlplane/demand"
	"highwater/internal/api"
	"highwater/internal/warehouse"
)

// act makes a decision's calls. One that fails is not tried again here: the next decision asks for it, if it still holds.
func (l *loop) act(ctx context.Context, calls []warehouse.Action, seen observation, m warehouse.Memory) {
	l.drainErrors, l.drained, l.startError = nil, map[int]bool{}, ""
	groups := map[int]warehouse.Group{}
	for _, g := range seen.Groups {
		groups[g.Index] = g
	}
	// Stops go first, since the reading that makes them safe gets older.
	l.each(ctx, calls, warehouse.Stop, targetFailing, func(ctx context.Context, index int) error { return l.target.Stop(ctx, index) })
	l.each(ctx, calls, warehouse.Start, targetFailing, func(ctx context.Context, index int) error { return l.target.Start(ctx, index) })
	if source, can := l.source.(demand.Drainer); can {
		l.each(ctx, calls, warehouse.Drain, drainFailing, func(ctx context.Context, index int) error {
			done, err := source.Drain(ctx, groups[index].Supply)
			if l.drained[index] = done && err == nil; l.drained[index] && !groups[index].Drained {
				l.wake.Send()
			}
			return err
		})
	}
	for index, call := range l.hooks {
		if m.Phase(index) != warehouse.Draining {
			call.cancel()
			delete(l.hooks, index)
		}
	}
	for _, c := range calls {
		if c.Verb == warehouse.Release && ctx.Err() == nil {
			l.callHook(ctx, groups[c.Group].Supply)
		}
	}
}

// each makes the calls of one verb, within one timeout for them all, and none once the lease is in doubt.
func (l *loop) each(ctx context.Context, calls []warehouse.Action,
	verb warehouse.Verb, condition string, call func(context.Context, int) error) {
	ctx, cancel := context.WithTimeout(ctx, l.Timeout)
	defer cancel()
	for _, c := range calls {
		if c.Verb != verb || ctx.Err() != nil {
			continue
		}
		err := l.explain(ctx, call(ctx, c.Group))
		if err == nil {
			continue
		}
		cause := fmt.Sprintf("the call to %s group %d failed: %v", verb, c.Group, err)
		if verb == warehouse.Start {
			l.startError = cause
		}
		if !slices.ContainsFunc(l.drainErrors, func(t api.Condition) bool { return t.Name == condition }) {
			l.drainErrors = append(l.drainErrors, trouble(condition, cause))
		}
	}
}

// hookCall is the operator's hook for one drain. It runs beside the loop, so that a slow one holds up no decision.
type hookCall struct {
	cancel  context.CancelFunc
	running atomic.Bool
	// last is nil until the hook has answered.
	last atomic.Pointer[hookAnswer]
}

type hookAnswer struct {
	done bool
	err  error
}

// callHook leaves a call that is under way alone.
func (l *loop) callHook(ctx context.Context, group warehouse.Supply) {
	call := l.hooks[group.Index]
	if call == nil {
		call = &hookCall{}
		l.hooks[group.Index] = call
	}
	if l.released(group.Index) || call.running.Swap(true) {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	call.cancel = cancel
	l.hooking.Go(func() {
		defer call.running.Store(false)
		defer cancel()
		done, err := l.DrainHook.ask(ctx, l.Name, group)
		if call.last.Store(&hookAnswer{done, err}); done {
			l.wake.Send()
		}
	})
}

func (l *loop) hookAnswer(index int) hookAnswer {
	if call := l.hooks[index]; call != nil && call.last.Load() != nil {
		return *call.last.Load()
	}
	return hookAnswer{}
}

func (l *loop) released(index int) bool { return l.hookAnswer(index).done }

func (l *loop) hookErrors() []api.Condition {
	for _, index := range slices.Sorted(maps.Keys(l.hooks)) {
		if err := l.hookAnswer(index).err; err != nil {
			return []api.Condition{trouble(hookFailing, fmt.Sprintf("the drain hook failed for group %d: %v", index, err))}
		}
	}
	return nil
}
