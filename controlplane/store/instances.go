package store

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"highwater/internal/api"
)

const maxFlagged = 256

// Evidence is what an instance's reports have said of its volumes. It outlasts the node.
type Evidence struct {
	// Enrolled means that it has reported a state or a keep event, and was not simulated.
	Enrolled bool
	// Kept means that some volume was meant to outlive it, or that it had more than Flagged can hold.
	Kept bool
	// Flagged is the volumes that ever had delete-on-termination set. One that outlived the instance was kept by hand.
	Flagged []string
	// Heard is when its last report came.
	Heard time.Time
}

// The time of the last report is in the node's row for as long as there is one.
const selectEvidence = `SELECT kept, flagged,
	coalesce((SELECT seen FROM nodes WHERE instance = $1 AND instance <> '' AND revision > 0), heard)
	FROM instances WHERE id = $1`

func scanEvidence(r row) (e Evidence, err error) {
	var flagged []byte
	var heard int64
	if err := r.Scan(&e.Kept, &flagged, &heard); err != nil {
		return e, err
	}
	e.Enrolled, e.Heard, err = true, timeOf(heard), json.Unmarshal(flagged, &e.Flagged)
	return e, err
}

// Evidence is zero for an instance that is unknown.
func (s *Store) Evidence(ctx context.Context, instance string) (Evidence, error) {
	e, err := call(ctx, s, single, func(t tx) (Evidence, error) {
		return one(t, "instance", scanEvidence, selectEvidence, instance)
	})
	if errors.Is(err, ErrNotFound) {
		return e, nil
	}
	return e, err
}

func (d *pendingReport) keeps() bool {
	return slices.ContainsFunc(d.events, func(e eventRow) bool { return e.kind == string(api.EventKeep) })
}

func (d *pendingReport) addsEvidence(n *nodeRow) bool {
	return n.instance != "" && (d.state != nil || d.keeps())
}

func (b *batch) askEvidence(n *nodeRow, d *pendingReport) {
	if d.addsEvidence(n) {
		b.tx.ask(func(r row) (err error) {
			n.evidence, err = scanEvidence(r)
			return err
		}, selectEvidence, n.instance)
	}
}

func (b *batch) addEvidence(n *nodeRow, d *pendingReport) {
	if !d.addsEvidence(n) || n.simulated {
		return
	}
	e, old := &n.evidence, n.evidence
	e.Enrolled, e.Kept = true, e.Kept || d.keeps()
	if d.state != nil {
		for _, m := range d.state.Mounts {
			for _, v := range m.Volumes {
				e.note(v)
			}
		}
	}
	if !old.Enrolled || e.Kept != old.Kept || len(e.Flagged) != len(old.Flagged) {
		flagged, _ := json.Marshal(e.Flagged) // strings cannot fail
		b.tx.do(`INSERT INTO instances (id, kept, flagged, heard) VALUES ($1, $2, $3, 0)
			ON CONFLICT (id) DO UPDATE SET kept = excluded.kept, flagged = excluded.flagged`, n.instance, e.Kept, flagged)
	}
}

func (e *Evidence) note(v api.Volume) {
	switch id := clip(v.ID, api.MaxNameLength); {
	case !v.DeleteOnTermination:
		e.Kept = e.Kept || !v.Undecided
	case slices.Contains(e.Flagged, id):
	case len(e.Flagged) < maxFlagged:
		e.Flagged = append(e.Flagged, id)
	default:
		e.Kept = true
	}
}
