package store

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"highwater/internal/api"
)

const (
	// tailSeconds is how much history gathers in a node's own row before it moves to the samples table.
	tailSeconds = 300
)

// sample is a reading at a Unix millisecond, by the server's clock.
type sample struct {
	millis, used, size int64
	rate               float64
}

func (s sample) point() point { return point{s.millis / 1000, s.used, s.size} }

// track is a mount's part of its node's row, which is all that an ordinary report rewrites.
type track struct {
	path string
	// listed means that the node's state names the mount, and counted that last is part of the fleet's totals.
	listed, counted bool
	last            sample
	largest         int64
	// adoptedGiB is the first size of its volumes that Highwater did not make.
	adoptedGiB int64
	// tail is the packed points that are not yet in the samples table.
	tail []byte
}

func packTracks(tracks []*track) []byte {
	b := make([]byte, 0, 256)
	for _, t := range tracks {
		var flags int64
		if t.listed {
			flags |= 1
		}
		if t.counted {
			flags |= 2
		}
		if t.adoptedGiB > 0 {
			flags |= 4
		}
		b = appendField(b, []byte(t.path))
		for _, n := range []int64{flags, t.last.millis, t.last.used, t.last.size, int64(math.Float64bits(t.last.rate)), t.largest} {
			b = binary.AppendVarint(b, n)
		}
		if b = appendField(b, t.tail); t.adoptedGiB > 0 {
			b = binary.AppendVarint(b, t.adoptedGiB)
		}
	}
	return b
}

func unpackTracks(packed []byte) (tracks []*track, err error) {
	r := reader{rest: packed}
	for len(r.rest) > 0 {
		t := &track{path: string(r.field())}
		flags := r.int()
		t.listed, t.counted = flags&1 != 0, flags&2 != 0
		t.last = sample{r.int(), r.int(), r.int(), math.Float64frombits(uint64(r.int()))}
		if t.largest, t.tail = r.int(), r.field(); flags&4 != 0 {
			t.adoptedGiB = r.int()
		}
		tracks = append(tracks, t)
	}
	return tracks, r.err
}

func (t *track) reading() Reading {
	return Reading{
		t.path, time.UnixMilli(t.last.millis).UTC(), api.Size(t.last.size), api.Size(t.last.used), t.last.rate,
		api.Size(t.largest), int(t.adoptedGiB),
	}
}

// noteAdopted starts anew once the path has a mount that is all Highwater's.
func (t *track) noteAdopted(volumes []api.Volume) {
	var foreign int64
	for _, v := range volumes {
		if !v.Ours {
			foreign += int64(v.GiB)
		}
	}
	if len(volumes) > 0 && (foreign == 0 || t.adoptedGiB == 0) {
		t.adoptedGiB = foreign
	}
}

func (n *nodeRow) track(path string) *track {
	i := slices.IndexFunc(n.tracks, func(t *track) bool { return t.path == path })
	if i < 0 {
		i, n.tracks = len(n.tracks), append(n.tracks, &track{path: path})
	}
	return n.tracks[i]
}

// record takes a mount's samples, which are in order among themselves.
func (b *batch) record(n *nodeRow, t *track, samples []sample) error {
	tail, err := unpack(nil, t.tail, finest)
	if err != nil {
		return err
	}
	newest := t.last.millis
	if newest > (b.now+60)*1000 { // the server's clock has been set back
		newest = 0
	}
	late, _ := slices.BinarySearchFunc(samples, newest, func(s sample, millis int64) int { return cmp.Compare(s.millis, millis) })
	if err := b.backfill(n, t, tail, samples[:late]); err != nil {
		return err
	}
	points := make([]point, 0, len(samples))
	for i, s := range samples {
		p := s.point()
		if points, t.largest = add(points, p, finest), max(t.largest, s.size); i < late {
			b.notePeak(n.cluster, t.path, p)
			continue
		}
		if !t.counted || s.size != t.last.size || s.used/api.GiB > t.last.used/api.GiB ||
			floor(p.at, daySeconds) != floor(t.last.point().at, daySeconds) {
			b.notePeak(n.cluster, t.path, p)
		}
		b.count(n.cluster, t, s)
	}
	tail = merge(tail, points, finest)
	if due(tail, keyOf(n.id)&0xffff) {
		m := mountKey{n.id, t.path}
		b.archive[m] = merge(b.archive[m], tail, finest)
		tail = tail[len(tail)-1:] // it stays, so that a repeat of it is known at a glance
	}
	t.tail = pack(tail, finest)
	return nil
}

// due says whether a tail moves to the samples table. Each node has a phase of its own, and a short silence
// does not count, so that a fleet does not move its tails all at once.
func due(tail []point, phase int64) bool {
	if len(tail) < 2 {
		return false
	}
	before, last := tail[len(tail)-2].at, tail[len(tail)-1].at
	return len(tail) >= 2*tailSeconds/finest || last-before <= 60 && (before+phase)/tailSeconds != (last+phase)/tailSeconds
}

// settle takes out of the totals the mounts that are gone, and forgets them when their history has expired.
// While a state is wanted, any mount may be a new one.
func (b *batch) settle(n *nodeRow, wantState bool) {
	if len(n.tracks) > api.MaxMounts {
		rank := func(t *track) int64 {
			if t.listed {
				return math.MaxInt64
			}
			return t.last.millis
		}
		slices.SortStableFunc(n.tracks, func(x, y *track) int { return cmp.Compare(rank(y), rank(x)) })
	}
	kept := n.tracks[:0]
	for i, t := range n.tracks {
		if n.ended != 0 || !t.listed && !wantState || i >= api.MaxMounts {
			b.withdraw(n.cluster, t)
		}
		if i < api.MaxMounts && (t.listed || t.counted || t.last.point().at >= b.now-b.tiers.coarsest().keep) {
			kept = append(kept, t)
		}
	}
	n.tracks = kept
}
