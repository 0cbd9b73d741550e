package fleet

import (
	"context"
	"sync"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

// maxRound keeps a transaction short, since reports wait for it.
const maxRound = 500

// handOuts lets the nodes that fetch commands at the same time share a transaction. A cluster's command wakes thousands at once.
type handOuts struct {
	turn sync.Mutex // held during a transaction
	mu   sync.Mutex // guards open and its nodes
	open *round
}

type round struct {
	nodes    []string
	run      func()
	commands map[string][]api.Assignment
	err      error
}

func (h *handOuts) take(ctx context.Context, db *store.Store, nodeID string) ([]api.Assignment, error) {
	h.mu.Lock()
	r := h.open
	if r == nil || len(r.nodes) == maxRound {
		r = &round{}
		r.run = sync.OnceFunc(func() { h.run(context.WithoutCancel(ctx), db, r) }) // one node that hangs up fails no other
		h.open = r
	}
	r.nodes = append(r.nodes, nodeID)
	h.mu.Unlock()
	r.run()
	return r.commands[nodeID], r.err
}

// run lets nodes join a round until it has its turn.
func (h *handOuts) run(ctx context.Context, db *store.Store, r *round) {
	h.turn.Lock()
	defer h.turn.Unlock()
	h.mu.Lock()
	if h.open == r {
		h.open = nil
	}
	h.mu.Unlock()
	r.commands, r.err = db.HandOut(ctx, r.nodes...)
}
