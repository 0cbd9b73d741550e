package fleet

import (
	"context"
	"slices"
	"time"

	"highwater/internal/api"
)

const (
	attentionShown = 8
	// maxTotal keeps a sum over any number of nodes from overflowing.
	maxTotal = 1 << 62
)

// Overview sums a cluster, or with an empty name the whole snapshot.
func (s *Snapshot) Overview(ctx context.Context, cluster string, from, to time.Time) (o api.Fleet, err error) {
	f, scope := s.fleet, s.scope.Only(cluster)
	o = s.Totals(cluster)
	o.FixedBasis = f.Baseline()
	if o.FixedMonthlyCost, err = s.FixedCost(ctx, cluster); err != nil {
		return o, err
	}
	growth, err := f.store.Growth(ctx, scope, from, to)
	if err != nil {
		return o, err
	}
	o.Grown, o.Growths, o.Shrunk, o.Shrinks = growth.Bytes, growth.Count, growth.Shrunk, growth.Shrinks
	o.Series, err = f.store.FleetSeries(ctx, scope, from, to)
	if known := slices.DeleteFunc(slices.Clone(o.Series.Used), func(used *float64) bool { return used == nil }); len(known) > 0 {
		o.UsedChange = int64(min(max(*known[len(known)-1]-*known[0], -maxTotal), maxTotal))
	}
	return o, err
}

// Totals is the part of an overview that needs no history.
func (s *Snapshot) Totals(cluster string) api.Fleet {
	o := api.Fleet{Now: s.Time, Attention: []api.Node{}, Clusters: s.clusters}
	for _, l := range s.lines {
		switch {
		case cluster != "" && cluster != l.Cluster:
			continue
		case l.Presence == api.Ended:
			o.Ended++
			continue
		case l.Presence == api.Silent:
			o.Silent++
		default:
			o.Live++
		}
		if l.Simulated {
			o.Simulated++
		}
		o.Size, o.Used = min(o.Size+l.Size, maxTotal), min(o.Used+l.Used, maxTotal)
		o.Volumes, o.Rate, o.MonthlyCost = o.Volumes+l.member.volumes, o.Rate+l.Rate, o.MonthlyCost+l.MonthlyCost
		o.Spare, o.SpareMonthlyCost = min(o.Spare+l.Spare, maxTotal), o.SpareMonthlyCost+l.SpareMonthlyCost
		o.ShrinkableMonthlyCost += l.member.spare.shrinkable
		o.MovableMonthlyCost += l.member.spare.movable
		if needsAttention(&l.Node) {
			if o.NeedAttention++; len(o.Attention) < attentionShown {
				o.Attention = append(o.Attention, l.Node)
			}
		}
	}
	return o
}
