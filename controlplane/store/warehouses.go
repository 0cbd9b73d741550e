package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"time"

	"highwater/internal/api"
)

// Warehouse is what is stored of one warehouse.
type Warehouse struct {
	Control api.WarehouseControl
	// Revision counts the changes of Control.
	Revision int64
	// State is the JSON that the latest Round left, or null.
	State json.RawMessage
}

// Round is one look at a warehouse, and what came of it.
type Round struct {
	// Revision is of the control that the round obeyed.
	Revision int64
	State    any
	// Decision and Load may be nil.
	Decision *api.WarehouseDecision
	Load     *Load
}

func scanWarehouse(r row) (w Warehouse, err error) {
	var control, state []byte
	if err := r.Scan(&w.Revision, &control, &state); err != nil {
		return w, err
	}
	w.State = state
	return w, json.Unmarshal(control, &w.Control)
}

// Warehouse has no control and no state for a name that is new.
func (s *Store) Warehouse(ctx context.Context, name string) (Warehouse, error) {
	w, err := call(ctx, s, single, func(t tx) (Warehouse, error) {
		return one(t, "warehouse", scanWarehouse, `SELECT revision, control, state FROM warehouses WHERE name = $1`, name)
	})
	if errors.Is(err, ErrNotFound) {
		return Warehouse{State: []byte("null")}, nil
	}
	return w, err
}

// lockWarehouse makes the row if need be, and holds it until the commit.
func lockWarehouse(t tx, name string) (Warehouse, error) {
	return one(t, "warehouse", scanWarehouse, `INSERT INTO warehouses (name, revision, control, state) VALUES ($1, 0, $2, $3)
		ON CONFLICT (name) DO UPDATE SET revision = warehouses.revision RETURNING revision, control, state`, name, []byte("{}"), []byte("null"))
}

// ControlWarehouse changes a control and adds the entry to the audit log, both or neither. The entry's Target is the warehouse.
func (s *Store) ControlWarehouse(ctx context.Context, e api.AuditEntry, change func(*api.WarehouseControl)) error {
	return s.run(ctx, exclusive, func(t tx) error {
		w, err := lockWarehouse(t, e.Target)
		if err != nil {
			return err
		}
		change(&w.Control)
		w.Control.Actor, w.Control.Since = e.Actor, new(s.now().UTC())
		control, err := json.Marshal(w.Control)
		t.do(`UPDATE warehouses SET revision = revision + 1, control = $2 WHERE name = $1`, e.Target, control)
		s.audit(t, e)
		return err
	})
}

// SaveRound stores all of a round or none. It gives ErrNotLeader once the lease has ended, and ErrConflict if
// the control has changed since the round read it.
func (l *Lease) SaveRound(ctx context.Context, name string, r Round) error {
	state, badState := json.Marshal(r.State)
	decision, badDecision := json.Marshal(r.Decision)
	if err := cmp.Or(badState, badDecision); err != nil {
		return err
	}
	return l.run(ctx, exclusive, func(t tx) error {
		w, err := lockWarehouse(t, name)
		if err != nil {
			return err
		}
		if w.Revision != r.Revision {
			return api.Errorf(ErrConflict, "an operator has changed the warehouse's control")
		}
		t.do(`UPDATE warehouses SET state = $2 WHERE name = $1`, name, state)
		if d := r.Decision; d != nil {
			t.do(`INSERT INTO decisions (at, acts, warehouse, body) VALUES ($1, $2, $3, $4)`, d.Time.UnixMicro(), len(d.Actions) > 0, name, decision)
		}
		if r.Load != nil {
			l.addLoad(t, name, *r.Load)
		}
		return l.fence(t)
	})
}

// DecisionQuery picks a page of a warehouse's decisions. A zero time leaves that end open.
type DecisionQuery struct {
	Warehouse string
	From, To  time.Time
	// Actions leaves out the decisions to change nothing.
	Actions bool
	Before  string
	Limit   int
}

// Decisions pages them, newest first. ErrInvalid: bad Before.
func (s *Store) Decisions(ctx context.Context, q DecisionQuery) (page api.DecisionPage, err error) {
	below, from, to, limit := int64(math.MaxInt64), q.From.UnixMicro(), int64(math.MaxInt64), pageSize(q.Limit)
	if q.Before != "" {
		if below, err = strconv.ParseInt(q.Before, 10, 64); err != nil {
			return page, api.Errorf(ErrInvalid, "before must be the next of an earlier page")
		}
	}
	if !q.To.IsZero() {
		to = q.To.UnixMicro()
	}
	var numbers []int64
	page.Decisions, err = call(ctx, s, single, func(t tx) ([]api.WarehouseDecision, error) {
		return collect(t, func(r row) (d api.WarehouseDecision, err error) {
			var seq int64
			var body []byte
			if err := r.Scan(&seq, &body); err != nil {
				return d, err
			}
			numbers = append(numbers, seq)
			return d, json.Unmarshal(body, &d)
		},
			`SELECT seq, body FROM decisions WHERE warehouse = $1 AND seq < $2 AND at >= $3 AND at < $4 AND (acts OR $5) ORDER BY seq DESC LIMIT $6`,
			q.Warehouse, below, from, to, !q.Actions, int64(limit+1))
	})
	if len(page.Decisions) > limit {
		page.Decisions, page.Next = page.Decisions[:limit], strconv.FormatInt(numbers[limit-1], 10)
	}
	return page, err
}
