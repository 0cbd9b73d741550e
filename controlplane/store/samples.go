package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"highwater/internal/api"
)

const (
	maxRows = 600
	// maxBridgedGap is the longest silence, in seconds, that a node's series does not show as a gap.
	maxBridgedGap = 600
)

type mountKey struct{ node, path string }

func searchPoints(points []point, at int64) (int, bool) {
	return slices.BinarySearchFunc(points, at, func(p point, at int64) int { return cmp.Compare(p.at, at) })
}

// askChunks gives, once the transaction is flushed, the points of every chunk that overlaps a range.
// Each is asked for by its whole key: a plan for a list, made while the table was small, reads everyone's.
func askChunks(t tx, m mountKey, level tier, from, to int64) *[]point {
	points, mount := new([]point), keyOf(m.path)
	for start := floor(from, level.span()); start <= to; start += level.span() {
		t.ask(func(r row) error {
			packed, err := scalar[[]byte](r)
			if err == nil {
				*points, err = unpack(*points, packed, level.step)
			}
			return err
		}, `SELECT points FROM samples WHERE step = $1 AND start = $2 AND node = $3 AND mount = $4`, level.step, start, m.node, mount)
	}
	return points
}

// writeSamples merges points into every tier that still keeps their time, so no later job has to roll them up.
func (b *batch) writeSamples() error {
	var writes []func()
	for m, all := range b.archive {
		for _, level := range b.tiers {
			first, _ := searchPoints(all, floor(b.now-level.keep, level.span()))
			if first < len(all) {
				stored := askChunks(b.tx, m, level, all[first].at, all[len(all)-1].at)
				writes = append(writes, func() { writeChunks(b.tx, m, level, merge(*stored, all[first:], level.step)) })
			}
		}
	}
	if len(writes) == 0 {
		return nil
	}
	if err := b.tx.flush(); err != nil {
		return err
	}
	for _, write := range writes {
		write()
	}
	return nil
}

func writeChunks(t tx, m mountKey, level tier, points []point) {
	for len(points) > 0 {
		start := floor(points[0].at, level.span())
		end, _ := searchPoints(points, start+level.span())
		t.do(`INSERT INTO samples (step, start, node, mount, points) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (step, start, node, mount) DO UPDATE SET points = excluded.points`,
			level.step, start, m.node, keyOf(m.path), pack(points[:end], level.step))
		points = points[end:]
	}
}

// history is all of a mount's points, each part of it from the finest tier that has it.
func (b *batch) history(m mountKey, tail []point) (all []point, err error) {
	var stored [len(b.tiers)]*[]point
	for i, level := range b.tiers {
		stored[i] = askChunks(b.tx, m, level, b.now-level.keep, b.now)
	}
	err = b.tx.flush()
	for i, level := range slices.Backward(b.tiers[:]) {
		coarser, _ := searchPoints(all, floor(b.now-level.keep, level.span()))
		all = append(all[:coarser], *stored[i]...)
	}
	return merge(merge(all, b.archive[m], finest), tail, finest), err
}

// frame is the rows of a series: their first time and step, and the tier to read them from.
type frame struct {
	api.Series
	from, to int64
	tier     tier
}

func (s *Store) frame(from, to time.Time) (frame, error) {
	if to.Before(from) {
		return frame{}, api.Errorf(ErrInvalid, "the time range ends before it begins")
	}
	now := s.now().Unix()
	f := frame{from: max(from.Unix(), now-s.tiers.coarsest().keep), to: min(to.Unix(), now)}
	// A range of exactly a tier's length, asked for a moment ago, still gets that tier.
	least := max(s.tiers.at(f.from+finest, now).step, (f.to-f.from+maxRows-1)/maxRows)
	step := floor(least+3599, 3600)
	steps := []int64{10, 20, 30, 60, 120, 180, 300, 600, 1200, 1800}
	if i, _ := slices.BinarySearch(steps, least); i < len(steps) {
		step = steps[i]
	}
	for _, level := range s.tiers {
		if step%level.step == 0 {
			f.tier = level
		}
	}
	f.StepSeconds, f.Times, f.from = step, []int64{}, floor(f.from, step)
	for at := f.from; at <= f.to; at += step {
		f.Times = append(f.Times, at)
	}
	f.Used, f.Size = make([]*float64, len(f.Times)), make([]*float64, len(f.Times))
	return f, nil
}

// NodeSeries is one mount's history, or with an empty path the sum of the node's mounts. Each row is the peak of its step.
func (s *Store) NodeSeries(ctx context.Context, nodeID, path string, from, to time.Time) (api.Series, error) {
	f, err := s.frame(from, to)
	if err != nil {
		return api.Series{}, err
	}
	return call(ctx, s, snapshot, func(t tx) (api.Series, error) {
		n, err := nodeWhere(t, "id = $1", nodeID)
		if err != nil {
			return f.Series, err
		}
		for _, mount := range n.tracks {
			if len(f.Times) == 0 || path != "" && clean(path) != mount.path {
				continue
			}
			stored := askChunks(t, mountKey{n.id, mount.path}, f.tier, f.from-maxBridgedGap, f.to+max(maxBridgedGap, f.StepSeconds))
			tail, err := unpack(nil, mount.tail, finest)
			if err := cmp.Or(t.flush(), err); err != nil {
				return f.Series, err
			}
			f.draw(merge(*stored, tail, f.StepSeconds), mount.counted && f.to-mount.last.point().at <= 6*finest)
		}
		return f.Series, nil
	})
}

// draw adds a mount to the series. A mount that is current lasts to the end, as its next sample is on its way.
func (f *frame) draw(points []point, current bool) {
	step := f.StepSeconds
	for i, p := range points {
		until := p.at
		if i == len(points)-1 && current {
			until = f.to
		} else if i < len(points)-1 && points[i+1].at-p.at <= maxBridgedGap {
			until = points[i+1].at - step
		}
		for at := max(p.at, f.from); at <= min(until, f.to); at += step {
			row := (at - f.from) / step
			if f.Used[row] == nil {
				f.Used[row], f.Size[row] = new(0.0), new(0.0)
			}
			*f.Used[row] += float64(p.used)
			*f.Size[row] += float64(p.size)
		}
	}
}
