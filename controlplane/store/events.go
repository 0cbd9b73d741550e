package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"highwater/internal/api"
)

// maxEventBytes keeps a page of events small. An agent's are under 2 KiB.
const maxEventBytes = 32 << 10

type eventRow struct {
	key, at, mount int64
	kind           string
	totals         delta
	body           []byte
}

func prepareEvent(e api.Event, c clock) (eventRow, error) {
	r := eventRow{
		key: keyOf(cmp.Or(e.ID, fmt.Sprint(e.Time.UnixNano(), e.Path, e.Kind, e.Message))), kind: clip(string(e.Kind), api.MaxNameLength),
	}
	e.ID, e.Time, e.Kind = clip(e.ID, maxText), c.correct(e.Time), api.EventKind(r.kind)
	e.Path, e.Message = clip(e.Path, maxPath), clip(e.Message, maxText)
	r.at, r.mount = e.Time.UnixMicro(), keyOf(e.Path)
	switch e.Kind {
	case api.EventGrow:
		r.totals = delta{growths: 1, grown: rise(e.From, e.To)}
	case api.EventShrink:
		if fall := rise(e.To, e.From); fall > 0 && e.To > 0 { // one that was called off gave nothing back
			r.totals = delta{shrinks: 1, shrunk: fall}
		}
	}
	var err error
	if r.body, err = json.Marshal(e); len(r.body) > maxEventBytes {
		e.Cause, e.Volumes, e.Steps, e.Message = nil, nil, nil, e.Message+" (its details were too large to keep)"
		r.body, err = json.Marshal(e)
	}
	return r, err
}

// rise is zero unless both sizes are possible, and in this order.
func rise(low, high api.Size) float64 {
	if 0 <= low && low < high && high <= maxMountSize {
		return float64(high - low)
	}
	return 0
}

type eventKey struct{ origin, key int64 }

// origin is the same for a node that was removed and enrols again, which then sends its history once more.
func (n *nodeRow) origin() int64 {
	if n.instance == "" {
		return keyOf("name " + n.name)
	}
	return keyOf("instance " + n.instance)
}

func (b *batch) askEvents(n *nodeRow, events []eventRow) {
	for _, e := range events {
		key := eventKey{n.origin(), e.key}
		b.tx.ask(func(r row) (err error) {
			b.events[key], err = scalar[string](r)
			return err
		}, `SELECT node FROM events WHERE origin = $1 AND key = $2`, key.origin, key.key)
	}
}

func (b *batch) addEvents(n *nodeRow, events []eventRow) {
	for _, e := range events {
		key := eventKey{n.origin(), e.key}
		switch b.events[key] {
		case n.id:
		case "":
			b.change(n.cluster, e.at/1e6, e.totals)
			b.tx.do(`INSERT INTO events (at, origin, key, mount, node, name, cluster, simulated, kind, body) `+
				`VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
				e.at, key.origin, e.key, e.mount, n.id, n.name, n.cluster, n.simulated, e.kind, e.body)
		default:
			b.tx.do(`UPDATE events SET node = $3, name = $4 WHERE origin = $1 AND key = $2`, key.origin, e.key, n.id, n.name)
		}
		b.events[key] = n.id
	}
}

// sql leaves the scope to its caller.
func (q EventQuery) sql() (statement string, args []any, err error) {
	conditions := []string{"TRUE"}
	where := func(condition string, values ...any) {
		for _, v := range values {
			args = append(args, v)
			condition = strings.Replace(condition, "?", fmt.Sprint("$", len(args)), 1)
		}
		conditions = append(conditions, condition)
	}
	at, cluster, kind, mount := "at", "cluster", "kind", "mount"
	if q.NodeID != "" {
		// A node has few events. The other columns become expressions, so that no planner prefers their indexes.
		at, cluster, kind, mount = "at + 0", "cluster || ''", "kind || ''", "mount + 0"
		where("node = ?", q.NodeID)
	}
	if q.Cluster != "" {
		where(cluster+" = ?", q.Cluster)
	}
	if q.Kind != "" {
		where(kind+" = ?", string(q.Kind))
	}
	if q.Path != "" {
		where(mount+" = ?", keyOf(clean(q.Path)))
	}
	micros := func(seconds int64, nanoseconds int) int64 {
		return min(max(seconds, 0), 1<<40)*1e6 + int64(nanoseconds/1000)
	}
	if !q.From.IsZero() {
		where(at+" >= ?", micros(q.From.Unix(), q.From.Nanosecond()))
	}
	if !q.To.IsZero() { // to the end of its second
		where(at+" < ?", micros(q.To.Unix(), 0)+1e6)
	}
	if q.Before != "" {
		var before, seq int64
		if _, err := fmt.Sscanf(q.Before+"\n", "%d.%d\n", &before, &seq); err != nil {
			return "", nil, api.Errorf(ErrInvalid, "before must be the next of an earlier page")
		}
		where("("+at+", seq) < (?, ?)", before, seq)
	}
	return fmt.Sprintf(`SELECT at, seq, node, name, cluster, simulated, body `+
		`FROM events WHERE %s ORDER BY %s DESC, seq DESC LIMIT CAST($%d AS BIGINT)`,
		strings.Join(conditions, " AND "), at, len(args)+1), append(args, int64(pageSize(q.Limit)+1)), nil
}

// storedEvent has its body still packed.
type storedEvent struct {
	api.FleetEvent
	at, seq int64
	body    []byte
}

// newestEvents is a page and one more. It asks for each cluster of a scope alone, which an index answers in order:
// one query for several sorts all of their events.
func newestEvents(t tx, q EventQuery) (newest []storedEvent, err error) {
	clusters := q.Scope.Only(q.Cluster)
	if clusters == nil {
		clusters = api.Scope{""}
	}
	for _, q.Cluster = range clusters {
		statement, args, err := q.sql()
		if err != nil {
			return nil, err
		}
		found, err := collect(t, func(r row) (e storedEvent, err error) {
			err = r.Scan(&e.at, &e.seq, &e.NodeID, &e.Node, &e.Cluster, &e.Simulated, &e.body)
			return e, err
		}, statement, args...)
		if err != nil {
			return nil, err
		}
		newest = append(newest, found...)
		slices.SortFunc(newest, func(a, b storedEvent) int { return cmp.Or(cmp.Compare(b.at, a.at), cmp.Compare(b.seq, a.seq)) })
		newest = newest[:min(len(newest), pageSize(q.Limit)+1)]
	}
	return newest, nil
}

// Events pages events, newest first. ErrInvalid: bad Before.
func (s *Store) Events(ctx context.Context, q EventQuery) (page api.EventPage, err error) {
	found, err := call(ctx, s, single, func(t tx) ([]storedEvent, error) { return newestEvents(t, q) })
	if err != nil {
		return page, err
	}
	if limit := pageSize(q.Limit); len(found) > limit {
		found, page.Next = found[:limit], fmt.Sprintf("%d.%d", found[limit-1].at, found[limit-1].seq)
	}
	page.Events = make([]api.FleetEvent, len(found))
	for i, e := range found {
		page.Events[i] = e.FleetEvent
		if err := json.Unmarshal(e.body, &page.Events[i].Event); err != nil {
			return api.EventPage{}, err
		}
	}
	return page, nil
}
