package store

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
)

// keptChanges is the size of the ring of changes. A feed that is further behind reads every node.
const keptChanges = 4096

// recordChange numbers a change. Since writers take turns, the numbers are in the order of the commits, with no gap.
func recordChange(t tx, nodes ...string) {
	if len(nodes) > 0 {
		t.do(`UPDATE head SET seq = seq + 1`)
		t.do(`INSERT INTO changes (slot, nodes) SELECT seq % $1, $2 FROM head WHERE TRUE
			ON CONFLICT (slot) DO UPDATE SET nodes = excluded.nodes`, int64(keptChanges), strings.Join(nodes, " "))
	}
}

func head(t tx) (int64, error) { return one(t, "head", scalar[int64], `SELECT seq FROM head`) }

// Feed mirrors every node in memory, for one goroutine.
type Feed struct {
	store *Store
	// seq is the last change that nodes has. It is negative when there is no telling.
	seq   int64
	nodes map[string]*Node
}

// Feed starts empty, so that its first Changes has every node.
func (s *Store) Feed() *Feed { return &Feed{s, -1, map[string]*Node{}} }

// Nodes is every node as of the last Next, in no order.
func (f *Feed) Nodes() iter.Seq[*Node] { return maps.Values(f.nodes) }

// Next catches up. It costs one small query when nothing has changed. After an error it can be called again.
func (f *Feed) Next(ctx context.Context) (Changes, error) {
	var seq int64
	c, err := call(ctx, f.store, snapshot, func(t tx) (c Changes, err error) {
		if seq, err = head(t); err != nil || seq == f.seq {
			return c, err
		}
		return f.read(t, seq)
	})
	if err != nil {
		f.seq = -1 // the database may come back as a standby or a backup that lacks the last changes
		return c, err
	}
	f.seq = seq
	for _, n := range c.Changed {
		f.nodes[n.ID] = n
	}
	for _, n := range c.Removed {
		delete(f.nodes, n.ID)
	}
	return c, nil
}

// changedIDs is the IDs of the nodes that may have changed.
func (f *Feed) changedIDs(t tx, seq int64) (ids []string, err error) {
	if f.seq < 0 || seq < f.seq || seq-f.seq > keptChanges {
		ids, err = collect(t, scalar[string], `SELECT id FROM nodes`)
		return slices.AppendSeq(ids, maps.Keys(f.nodes)), err
	}
	var slots []int64
	for i := f.seq + 1; i <= seq; i++ {
		slots = append(slots, i%keptChanges)
	}
	lists, err := collect(t, scalar[string], `SELECT nodes FROM changes WHERE slot = ANY($1)`, slots)
	return strings.Fields(strings.Join(lists, " ")), err
}

func (f *Feed) read(t tx, seq int64) (c Changes, err error) {
	ids, err := f.changedIDs(t, seq)
	if err != nil {
		return c, err
	}
	slices.Sort(ids)
	for ids := range slices.Chunk(slices.Compact(ids), 1000) {
		rows, err := nodesWhere(t, "id = ANY($1)", ids)
		if err != nil {
			return c, err
		}
		var stale []*Node
		found := make(map[string]bool, len(rows))
		for _, r := range rows {
			n, old := r.public(), f.nodes[r.id]
			if old != nil && old.revision == n.revision && old.Digest == n.Digest {
				n.State = old.State
			} else {
				stale = append(stale, n)
			}
			c.Changed, found[n.ID] = append(c.Changed, n), true
		}
		if err := loadStates(t, stale...); err != nil {
			return c, err
		}
		for _, id := range ids {
			if old := f.nodes[id]; old != nil && !found[id] {
				c.Removed = append(c.Removed, old)
			}
		}
	}
	return c, nil
}
