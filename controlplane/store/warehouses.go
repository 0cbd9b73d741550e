package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"highwater/internal/api"
)

// Warehouse is what is stored of one warehouse.
type Warehouse struct {
	Control api.WarehouseControl
	// Settings override the file's, by key.
	Settings map[string]api.SettingOverride
	// Revision counts the changes of Control and Settings.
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
	var control, settings, state []byte
	if err := r.Scan(&w.Revision, &control, &settings, &state); err != nil {
		return w, err
	}
	w.State = state
	return w, cmp.Or(json.Unmarshal(control, &w.Control), json.Unmarshal(settings, &w.Settings))
}

// Warehouse has no control and no state for a name that is new.
func (s *Store) Warehouse(ctx context.Context, name string) (Warehouse, error) {
	w, err := call(ctx, s, single, func(t tx) (Warehouse, error) {
		return one(t, "warehouse", scanWarehouse, `SELECT revision, control, settings, state FROM warehouses WHERE name = $1`, name)
	})
	if errors.Is(err, ErrNotFound) {
		return Warehouse{State: []byte("null")}, nil
	}
	return w, err
}

// lockWarehouse makes the row if need be, and holds it until the commit. ErrConflict: it has another revision.
func lockWarehouse(t tx, name string, revision int64) error {
	stored, err := one(t, "warehouse", scalar[int64], `INSERT INTO warehouses (name, revision, control, state) VALUES ($1, 0, $2, $3)
		ON CONFLICT (name) DO UPDATE SET revision = warehouses.revision RETURNING revision`, name, []byte("{}"), []byte("null"))
	if err == nil && stored != revision {
		return api.Errorf(ErrConflict, "an operator has just changed the warehouse: try again")
	}
	return err
}

// SteerWarehouse stores a warehouse's control and settings, and adds the entry to the audit log, all or nothing.
// The entry's Target is the warehouse. It gives ErrConflict if they have changed since w was read.
func (s *Store) SteerWarehouse(ctx context.Context, w Warehouse, e api.AuditEntry) error {
	control, badControl := json.Marshal(w.Control)
	settings, badSettings := json.Marshal(w.Settings)
	if err := cmp.Or(badControl, badSettings); err != nil {
		return err
	}
	return s.run(ctx, exclusive, func(t tx) error {
		if err := lockWarehouse(t, e.Target, w.Revision); err != nil {
			return err
		}
		t.do(`UPDATE warehouses SET revision = revision + 1, control = $2, settings = $3 WHERE name = $1`, e.Target, control, settings)
		s.audit(t, e)
		return nil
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
		if err := lockWarehouse(t, name, r.Revision); err != nil {
			return err
		}
		t.do(`UPDATE warehouses SET state = $2 WHERE name = $1`, name, state)
		if d := r.Decision; d != nil {
			t.do(`INSERT INTO decisions (at, acts, resizes, start_trouble, warehouse, body) VALUES ($1, $2, $3, $4, $5, $6)`,
				d.Time.UnixMicro(), len(d.Actions) > 0, d.From != d.To, d.StartTrouble != "", name, decision)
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
	Only      DecisionKind
	Before    string
	Limit     int
}

// DecisionKind picks some of the decisions. The zero value picks all.
type DecisionKind string

// The kinds. Resizes includes those that observe-only did not carry out.
const (
	Actions       DecisionKind = "actions"
	Resizes       DecisionKind = "resizes"
	StartTroubles DecisionKind = "start-troubles"
)

// Decisions pages them, newest first. ErrInvalid: bad Before.
func (s *Store) Decisions(ctx context.Context, q DecisionQuery) (page api.DecisionPage, err error) {
	end, limit := decisionPlace{at: math.MaxInt64}, pageSize(q.Limit)
	if !q.To.IsZero() {
		end.at = q.To.UnixMicro()
	}
	if q.Before != "" {
		var before decisionPlace
		if _, err := fmt.Sscanf(q.Before, "%d_%d", &before.at, &before.seq); err != nil {
			return page, api.Errorf(ErrInvalid, "before must be the next of an earlier page")
		} else if before.at < end.at {
			end = before
		}
	}
	return call(ctx, s, snapshot, func(t tx) (page api.DecisionPage, err error) {
		var places []decisionPlace
		if page.Decisions, places, err = q.read(t, q.From.UnixMicro(), end, limit+1); err != nil {
			return page, err
		}
		if len(places) > limit {
			page.Decisions, page.Next = page.Decisions[:limit], fmt.Sprintf("%d_%d", places[limit-1].at, places[limit-1].seq)
		} else if q.Only == "" && !q.From.IsZero() {
			var earlier []api.WarehouseDecision
			if earlier, _, err = q.read(t, math.MinInt64, decisionPlace{at: q.From.UnixMicro()}, 1); len(earlier) > 0 {
				page.InForce = &earlier[0]
			}
		}
		return page, err
	})
}

// decisionPlace orders decisions as their indexes do.
type decisionPlace struct{ at, seq int64 }

func (q DecisionQuery) read(t tx, from int64, end decisionPlace, limit int) (all []api.WarehouseDecision, at []decisionPlace, err error) {
	// A partial index is used only if the statement itself has its condition.
	only := map[DecisionKind]string{Actions: "AND acts", Resizes: "AND resizes", StartTroubles: "AND start_trouble"}[q.Only]
	all, err = collect(t, func(r row) (d api.WarehouseDecision, err error) {
		var place decisionPlace
		var body []byte
		if err := r.Scan(&place.at, &place.seq, &body); err != nil {
			return d, err
		}
		at = append(at, place)
		return d, json.Unmarshal(body, &d)
	}, `SELECT at, seq, body FROM decisions WHERE warehouse = $1 AND at >= $2 AND at <= $3 AND (at < $3 OR seq < $4) `+only+
		` ORDER BY at DESC, seq DESC LIMIT $5`, q.Warehouse, from, end.at, end.seq, int64(limit))
	return all, at, err
}
