package scaler

import (
	"cmp"
	"context"
	"errors"
	"time"

	"highwater/controlplane/demand"
	"highwater/controlplane/target"
	"highwater/internal/api"
	"highwater/internal/warehouse"
)

// observation is an observation, with what the policy has no use for.
type observation struct {
	warehouse.Observation
	// supply is never nil.
	supply  []warehouse.Supply
	nodeIDs map[place]string
}

// place is a group's index, and a member's position in the group.
type place struct{ group, member int }

// observe reads the demand last, so that it is as fresh as can be when a group is stopped.
func (l *loop) observe(ctx context.Context, c api.WarehouseControl, drained map[int]bool) observation {
	seen := observation{supply: []warehouse.Supply{}, nodeIDs: map[place]string{}}
	seen.HasHook, seen.StartError = l.DrainHook != nil, l.startError
	seen.Control = warehouse.Control{Paused: c.Paused, Suspended: c.Suspended, Pin: c.Pinned, Woken: *cmp.Or(c.Resumed, &time.Time{})}
	if supply, err := l.readSupply(ctx); err != nil {
		seen.SupplyError, seen.OtherAutoscaler = err.Error(), errors.Is(err, target.ErrOtherAutoscaler)
	} else {
		seen.supply = append(seen.supply, supply...)
	}
	for _, g := range seen.supply {
		seen.Groups = append(seen.Groups, warehouse.Group{Supply: g, Released: l.released(g.Index), Drained: drained[g.Index]})
	}
	l.findNodes(&seen)
	seen.DemandAt = l.scaler.now()
	if d, err := l.readDemand(ctx, seen.supply); err != nil {
		seen.DemandError = err.Error()
	} else {
		seen.Demand = &d
	}
	_, seen.CanDrain = l.source.(demand.Drainer)
	seen.At = l.scaler.now()
	return seen
}

func (l *loop) findNodes(seen *observation) {
	nodes, err := l.scaler.nodes()
	for i := range seen.Groups {
		g := &seen.Groups[i]
		for j, m := range g.Members {
			if err != nil {
				g.Kept = "its nodes' mounts cannot be read: " + err.Error()
			} else if n, kept := nodes.Find(m.Instance, append([]string{m.Name}, m.Hosts...)); n != nil {
				seen.nodeIDs[place{g.Index, j}], g.Kept = n.ID, cmp.Or(g.Kept, kept)
			}
		}
	}
}

func (l *loop) readSupply(ctx context.Context) ([]warehouse.Supply, error) {
	ctx, cancel := context.WithTimeout(ctx, l.Timeout)
	defer cancel()
	if l.target == nil {
		made, err := l.scaler.newTarget(ctx, l.Target, target.Shape{Warehouse: l.Name, Executors: l.executors, MaxGroups: l.rules.Max})
		if err != nil {
			return nil, err
		}
		l.target = made
	}
	groups, err := l.target.Groups(ctx)
	return groups, l.explain(ctx, err)
}

func (l *loop) readDemand(ctx context.Context, groups []warehouse.Supply) (warehouse.Demand, error) {
	if l.source == nil {
		made, err := demand.New(l.Source)
		if err != nil {
			return warehouse.Demand{}, err
		}
		l.source = made
	}
	ctx, cancel := context.WithTimeout(ctx, l.Timeout)
	defer cancel()
	d, err := l.source.Read(ctx, groups)
	return d, l.explain(ctx, err)
}
