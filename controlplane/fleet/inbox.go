package fleet

import (
	"context"
	"slices"
	"sync"
	"time"

	"highwater/internal/api"
	"highwater/internal/wait"
)

// watchEvery bounds how long a command that another replica took waits to be noticed.
const watchEvery = 250 * time.Millisecond

// Inbox returns a node's commands as soon as it has any, or none once the limit has passed. Waiting costs no query.
func (f *Fleet) Inbox(ctx context.Context, nodeID string, limit time.Duration) (api.Inbox, error) {
	w := wait.NewSignal()
	f.inboxes.listen(nodeID, w)
	defer f.inboxes.leave(nodeID, w)
	for until := time.Now().Add(min(limit, api.MaxInboxWait)); ; {
		some, closed := f.inboxes.pending(nodeID)
		if some && !closed {
			if commands, err := f.inboxes.handOuts.take(ctx, f.store, nodeID); err != nil || len(commands) > 0 {
				return api.Inbox{Commands: commands}, err
			}
		}
		if closed || !time.Now().Before(until) {
			return api.Inbox{Commands: []api.Assignment{}}, nil
		}
		select {
		case <-w:
		case <-time.After(time.Until(until)):
		case <-ctx.Done():
			return api.Inbox{}, ctx.Err()
		}
	}
}

func (f *Fleet) watchCommands(ctx context.Context) {
	defer f.inboxes.close()
	for {
		waiting, _ := f.store.Waiting(ctx) // in an outage, which Run tells of, there is nothing to hand out
		if f.inboxes.notify(true, waiting...); wait.Sleep(ctx, watchEvery) != nil {
			return
		}
	}
}

// inboxes wakes the requests that wait for commands.
type inboxes struct {
	mu        sync.Mutex
	closed    bool
	listeners map[string][]wait.Signal
	waiting   map[string]bool
	handOuts  handOuts
}

func (in *inboxes) listen(nodeID string, w wait.Signal) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.listeners[nodeID] = append(in.listeners[nodeID], w)
}

func (in *inboxes) leave(nodeID string, w wait.Signal) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.listeners[nodeID] = slices.DeleteFunc(in.listeners[nodeID], func(other wait.Signal) bool { return other == w })
	if len(in.listeners[nodeID]) == 0 {
		delete(in.listeners, nodeID)
	}
}

func (in *inboxes) pending(nodeID string) (some, closed bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.waiting[nodeID], in.closed
}

// notify marks nodes as having commands, and wakes their long polls. If only is set, it unmarks all other nodes.
func (in *inboxes) notify(only bool, nodeIDs ...string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if only {
		clear(in.waiting)
	}
	for _, id := range nodeIDs {
		in.waiting[id] = true
		for _, w := range in.listeners[id] {
			w.Send()
		}
	}
}

func (in *inboxes) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
	for _, waiters := range in.listeners {
		for _, w := range waiters {
			w.Send()
		}
	}
}
