// Package scaler runs the warehouses: the leader looks at each, has the policy decide, stores the decision and only
// then acts on it. Any replica can show a warehouse or change its control, since both live in the store.
package scaler

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

// Nodes is the fleet at one moment.
type Nodes interface {
	// Find is the node that a machine is, or nil. Kept names a mount of it that is, or may be, meant to outlive it.
	Find(instance string, hosts []string) (node *api.Node, kept string)
	ByID(id string) *api.Node
}

// Scaler is safe for concurrent use.
type Scaler struct {
	// plans are by name.
	plans   []plan
	store   *store.Store
	nodes   func() (Nodes, error)
	log     zerolog.Logger
	now     func() time.Time
	started time.Time
}

// New makes no call.
func New(all Warehouses, db *store.Store, nodes func() (Nodes, error), log zerolog.Logger) (*Scaler, error) {
	s := &Scaler{store: db, nodes: nodes, log: log, now: time.Now, started: time.Now()}
	for _, settings := range all {
		p, err := settings.plan()
		if err != nil {
			return nil, err
		}
		s.plans = append(s.plans, p)
	}
	slices.SortFunc(s.plans, func(a, b plan) int { return strings.Compare(a.Name, b.Name) })
	return s, nil
}

// Lead scales until ctx ends. Each warehouse has a goroutine of its own, so none waits for another's engine.
func (s *Scaler) Lead(ctx context.Context, lease *store.Lease) {
	var running sync.WaitGroup
	for _, p := range s.plans {
		running.Go(func() { s.newLoop(p, lease).run(ctx) })
	}
	running.Wait()
}

func (s *Scaler) find(name string) (plan, error) {
	var names []string
	for _, p := range s.plans {
		if p.Name == name {
			return p, nil
		}
		names = append(names, p.Name)
	}
	return plan{}, api.Errorf(store.ErrNotFound, "there is no warehouse %.70q: the server's settings have %.200s",
		name, cmp.Or(strings.Join(names, ", "), "none"))
}

// Check gives store.ErrNotFound for a name that is not in the settings.
func (s *Scaler) Check(name string) error {
	_, err := s.find(name)
	return err
}

// Control stores and audits an operator's request. No decision that the leader takes afterwards ignores it.
func (s *Scaler) Control(ctx context.Context, name string, r api.ControlRequest, actor string) (api.Warehouse, error) {
	p, err := s.find(name)
	if err != nil {
		return api.Warehouse{}, err
	}
	change := map[string]func(*api.WarehouseControl){
		api.ControlPin:     func(c *api.WarehouseControl) { c.Pinned, c.Suspended = r.Groups, false },
		api.ControlUnpin:   func(c *api.WarehouseControl) { c.Pinned = nil },
		api.ControlSuspend: func(c *api.WarehouseControl) { c.Pinned, c.Suspended = nil, true },
		api.ControlPause:   func(c *api.WarehouseControl) { c.Paused = true },
		api.ControlObserve: func(c *api.WarehouseControl) { c.Paused, c.ObserveOnly = false, true },
		api.ControlResume:  func(c *api.WarehouseControl) { *c = api.WarehouseControl{Resumed: new(s.now().UTC())} },
	}[r.Verb]
	entry := api.AuditEntry{Actor: actor, Action: r.Verb + " warehouse", Target: name}
	switch {
	case change == nil:
		return api.Warehouse{}, api.Errorf(store.ErrInvalid, "the verb is pin, unpin, pause, observe, suspend or resume")
	case (r.Verb == api.ControlPin) != (r.Groups != nil):
		return api.Warehouse{}, api.Errorf(store.ErrInvalid, "pin needs a number of groups, and no other verb takes one")
	case r.Groups != nil && (*r.Groups < 0 || *r.Groups > p.rules.Max):
		return api.Warehouse{}, api.Errorf(store.ErrInvalid, "%s can have 0 to %d groups: for more, raise max_groups in the server's settings",
			name, p.rules.Max)
	case r.Groups != nil:
		entry.Detail = fmt.Sprintf("groups: %d", *r.Groups)
	}
	if err := s.store.ControlWarehouse(ctx, entry, change); err != nil {
		return api.Warehouse{}, err
	}
	w, _, err := s.view(ctx, p)
	return w, err
}
