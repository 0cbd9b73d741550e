// Package scaler runs the warehouses: the leader looks at each, has the policy decide, stores the decision and only
// then acts on it. Any replica can show a warehouse or change its control, since both live in the store.
package scaler

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"highwater/controlplane/store"
	"highwater/controlplane/target"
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
	// plans are the file's, by name.
	plans     []plan
	store     *store.Store
	nodes     func() (Nodes, error)
	log       zerolog.Logger
	now       func() time.Time
	started   time.Time
	newTarget func(context.Context, target.Settings, target.Shape) (target.Target, error)
}

// New makes no call.
func New(all Warehouses, db *store.Store, nodes func() (Nodes, error), log zerolog.Logger) (*Scaler, error) {
	s := &Scaler{store: db, nodes: nodes, log: log, now: time.Now, started: time.Now(), newTarget: target.New}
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

// steer stores and audits an operator's change, and gives the warehouse as it then is. No decision that the leader takes
// afterwards ignores it. The edit gives the entry's action, or none if it changes nothing, and may be called again.
func (s *Scaler) steer(ctx context.Context, name, actor string, when api.Precondition,
	edit func(file plan, w *store.Warehouse, st state) (action, detail string, err error)) (api.Warehouse, error) {
	file, err := s.find(name)
	if err != nil {
		return api.Warehouse{}, err
	}
	for {
		stored, st, err := s.load(ctx, name)
		if err != nil {
			return api.Warehouse{}, err
		}
		before := s.describe(file, stored, &st)
		action, detail, err := edit(file, &stored, st)
		switch {
		case err != nil || action == "":
			return before, err
		case when.IfRevision != nil && *when.IfRevision != stored.Revision:
			return before, api.Errorf(store.ErrConflict, "someone has changed %s meanwhile, so nothing was done: look again, and repeat it", name)
		case when.DryRun:
			return before, nil
		}
		err = s.store.SteerWarehouse(ctx, stored, api.AuditEntry{Actor: actor, Action: action, Target: name, Detail: detail})
		if stored.Revision++; !errors.Is(err, store.ErrConflict) {
			return s.describe(file, stored, &st), err
		}
	}
}
