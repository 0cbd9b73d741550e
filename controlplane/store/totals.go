package store

import (
	"context"
	"slices"
	"time"

	"highwater/internal/api"
)

// The totals table holds how the fleet's sums changed in each slot, not the sums. So a mount counts from one
// sample to its next however the nodes' reports interleave, and rolling up is adding.

const daySeconds = 24 * 3600

// delta is in floating point, which is exact for sums of whole blocks and cannot overflow.
type delta struct {
	used, size float64
	mounts     int64
	grown      float64
	growths    int64
	shrunk     float64
	shrinks    int64
}

func (d delta) plus(e delta) delta {
	return delta{
		d.used + e.used, d.size + e.size, d.mounts + e.mounts,
		d.grown + e.grown, d.growths + e.growths, d.shrunk + e.shrunk, d.shrinks + e.shrinks,
	}
}

// between is what changes when a mount goes from one point to another. A zero point is no mount.
func between(from, to point) delta {
	return delta{used: float64(to.used - from.used), size: float64(to.size - from.size), mounts: min(to.size, 1) - min(from.size, 1)}
}

// slot is a row of one scope's totals.
type slot struct{ step, at uint32 }

type sums map[slot]*delta

func (s sums) add(key slot, d delta) {
	if sum := s[key]; sum != nil {
		*sum = sum.plus(d)
	} else {
		s[key] = new(d)
	}
}

// totals is what a transaction adds, by cluster or by scope.
type totals map[string]sums

func (t totals) of(name string) sums {
	s := t[name]
	if s == nil {
		s = sums{}
		t[name] = s
	}
	return s
}

// Peak is the largest that a mount has been, and to within a GiB, the most that one has used.
type Peak struct{ Size, Used api.Size }

type peakKey struct {
	Place
	day int64
}

// scopeOf is the key of a cluster's totals, or of the whole fleet's.
func scopeOf(cluster string) string { return "/" + cluster }

// keysOf are those of the totals whose sum is a scope's.
func keysOf(scope api.Scope) []string {
	if scope == nil {
		return []string{scopeOf("")}
	}
	keys := make([]string, len(scope))
	for i, cluster := range scope {
		keys[i] = scopeOf(cluster)
	}
	return keys
}

func (b *batch) change(cluster string, at int64, d delta) {
	step := b.tiers.at(at, b.now).step
	b.totals.of(cluster).add(slot{uint32(step), uint32(floor(at, step))}, d)
}

// count makes a sample its mount's share of the totals, from the sample's time on.
func (b *batch) count(cluster string, t *track, s sample) {
	var before point
	if t.counted {
		before = t.last.point()
	}
	b.change(cluster, s.point().at, between(before, s.point()))
	t.last, t.counted = s, true
}

// withdraw ends a mount's share at its last sample: it turns out not to have been there since.
func (b *batch) withdraw(cluster string, t *track) {
	if t.counted {
		b.change(cluster, t.last.point().at, between(t.last.point(), point{}))
		t.counted = false
	}
}

// backfill corrects the totals for samples that are older than their mount's newest. Each counts until the next
// point, in place of the one before it. Those that fall into a slot with a point are repeats.
func (b *batch) backfill(n *nodeRow, t *track, tail []point, late []sample) error {
	if !slices.ContainsFunc(late, func(s sample) bool {
		_, found := searchPoints(tail, floor(s.point().at, finest))
		return !found
	}) {
		return nil
	}
	known, err := b.history(mountKey{n.id, t.path}, tail)
	if err != nil {
		return err
	}
	var fresh []point
	for _, s := range late {
		p := s.point()
		step := b.tiers.at(p.at, b.now).step
		if i, _ := searchPoints(known, floor(p.at, step)); i < len(known) && known[i].at >= floor(p.at, step)+step {
			fresh = add(fresh, p, step)
		}
	}
	for i, p := range fresh {
		next, _ := searchPoints(known, p.at)
		var before point
		if next > 0 {
			before = known[next-1]
		}
		until := known[next].at
		if i+1 < len(fresh) {
			until = min(until, fresh[i+1].at)
		}
		b.change(n.cluster, p.at, between(before, p))
		b.change(n.cluster, until, between(p, before))
	}
	return nil
}

func (b *batch) notePeak(cluster, path string, p point) {
	key := peakKey{Place{cluster, path}, floor(p.at, daySeconds)}
	b.peaks[key] = Peak{max(b.peaks[key].Size, api.Size(p.size)), max(b.peaks[key].Used, api.Size(p.used))}
}

func (b *batch) writeTotals() {
	fleet := sums{}
	for cluster, s := range b.totals {
		if cluster != "" {
			s.write(b.tx, scopeOf(cluster))
		}
		for key, d := range s {
			fleet.add(key, *d)
		}
	}
	fleet.write(b.tx, scopeOf(""))
	for key, p := range b.peaks {
		b.tx.do(`INSERT INTO peaks (day, cluster, mount, path, size, used) VALUES ($1, $2, $3, $4, $5, $6)
			ON CONFLICT (day, cluster, mount) DO UPDATE
			SET size = CASE WHEN peaks.size < excluded.size THEN excluded.size ELSE peaks.size END,
				used = CASE WHEN peaks.used < excluded.used THEN excluded.used ELSE peaks.used END
			WHERE peaks.size < excluded.size OR peaks.used < excluded.used`,
			key.day, key.Cluster, keyOf(key.Path), key.Path, int64(p.Size), int64(p.Used))
	}
}

func (s sums) write(t tx, scope string) {
	for key, d := range s {
		if *d == (delta{}) {
			continue
		}
		t.do(`INSERT INTO totals (scope, step, at, used, size, mounts, grown, growths, shrunk, shrinks)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
			ON CONFLICT (scope, at, step) DO UPDATE SET used = totals.used + excluded.used, size = totals.size + excluded.size,
			mounts = totals.mounts + excluded.mounts, grown = totals.grown + excluded.grown, growths = totals.growths + excluded.growths,
			shrunk = totals.shrunk + excluded.shrunk, shrinks = totals.shrinks + excluded.shrinks`,
			scope, int64(key.step), int64(key.at), d.used, d.size, d.mounts, d.grown, d.growths, d.shrunk, d.shrinks)
	}
}

// FleetSeries is the sum over the nodes of a scope, at the end of each step.
// A silent node counts with its last sample. Once it has ended, it counts only up to that sample.
func (s *Store) FleetSeries(ctx context.Context, scope api.Scope, from, to time.Time) (api.Series, error) {
	f, err := s.frame(from, to)
	if err != nil || len(f.Times) == 0 {
		return f.Series, err
	}
	changes := make([]delta, len(f.Times))
	if err := s.run(ctx, single, func(t tx) error {
		return query(t, func(r row) error {
			var i int64
			var d delta
			err := r.Scan(&i, &d.used, &d.size, &d.mounts)
			changes[i] = d
			return err
		}, `SELECT CASE WHEN at < $2 THEN 0 ELSE (at - $2) / $3 END, sum(used), sum(size), CAST(sum(mounts) AS BIGINT)
			FROM totals WHERE scope = ANY($1) AND at < $4 GROUP BY 1`,
			keysOf(scope), f.from, f.StepSeconds, f.Times[len(f.Times)-1]+f.StepSeconds)
	}); err != nil {
		return api.Series{}, err
	}
	var sum delta
	for i, d := range changes {
		if sum = sum.plus(d); sum.mounts > 0 {
			f.Used[i], f.Size[i] = new(max(sum.used, 0)), new(max(sum.size, 0))
		}
	}
	return f.Series, nil
}

// Growth totals the growths and the shrinks of a scope. It is cheap for any range,
// whose ends it rounds outward to the resolution that history has there.
func (s *Store) Growth(ctx context.Context, scope api.Scope, from, to time.Time) (Growth, error) {
	return call(ctx, s, single, func(t tx) (Growth, error) {
		return one(t, "total", func(r row) (g Growth, err error) {
			var grown, shrunk float64
			err = r.Scan(&grown, &g.Count, &shrunk, &g.Shrinks)
			g.Bytes, g.Shrunk = api.Size(min(grown, 1<<62)), api.Size(min(shrunk, 1<<62))
			return g, err
		}, `SELECT coalesce(sum(grown), 0), CAST(coalesce(sum(growths), 0) AS BIGINT),
			coalesce(sum(shrunk), 0), CAST(coalesce(sum(shrinks), 0) AS BIGINT) FROM totals
			WHERE scope = ANY($1) AND at > $2 AND at + step > $3 AND at <= $4`,
			keysOf(scope), from.Unix()-s.tiers.coarsest().step, from.Unix(), to.Unix())
	})
}

// Peaks are those of each place within retention, on nodes that are gone too.
func (s *Store) Peaks(ctx context.Context) (map[Place]Peak, error) {
	return call(ctx, s, single, func(t tx) (map[Place]Peak, error) {
		peaks := map[Place]Peak{}
		return peaks, query(t, func(r row) error {
			var p Place
			var size, used int64
			err := r.Scan(&p.Cluster, &p.Path, &size, &used)
			peaks[p] = Peak{api.Size(size), api.Size(used)}
			return err
		}, `SELECT cluster, path, max(size), max(used) FROM peaks WHERE day > $1 GROUP BY cluster, path`,
			s.now().Add(-s.retention.History-day).Unix())
	})
}
