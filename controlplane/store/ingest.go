package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"highwater/internal/api"
)

const (
	// commitGap is the least time between the starts of two commits of reports, so that more share each.
	commitGap = 10 * time.Millisecond
	// maxBatchWeight is 500 ordinary reports.
	maxBatchWeight = 500 * 21
)

// Ingest stores a report as it came, and returns once it is durable. It corrects the node's clock by Sent, drops
// impossible samples, and applies command updates. ErrNotFound: the node is gone. ErrInvalid: this report can never be stored.
func (s *Store) Ingest(ctx context.Context, nodeID string, r api.Report) (wantState bool, err error) {
	d, err := s.prepare(nodeID, r)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	select {
	case s.queue <- d:
	case <-s.closing.Done():
		return false, unavailable(s.closing.Err())
	case <-ctx.Done():
		return false, unavailable(ctx.Err())
	}
	select {
	case o := <-d.done:
		return o.wantState, o.err
	case <-ctx.Done():
		return false, unavailable(ctx.Err())
	}
}

// Import stores a report of each of many nodes, by ID, in one transaction of any length. It is for loading
// history into a database that no server is using.
func (s *Store) Import(ctx context.Context, reports map[string]api.Report) error {
	var all []*pendingReport
	for id, r := range reports {
		d, err := s.prepare(id, r)
		if err != nil {
			return err
		}
		all = append(all, d)
	}
	outcomes, err := s.store(ctx, all)
	for _, o := range outcomes {
		err = errors.Join(err, o.err)
	}
	return err
}

func (s *Store) commitReports() {
	defer close(s.stopped)
	var last time.Time
	for {
		select {
		case <-s.closing.Done():
			return
		case first := <-s.queue:
			time.Sleep(commitGap - time.Since(last))
			last = time.Now()
			s.commit(s.gather(first))
		}
	}
}

func (s *Store) gather(first *pendingReport) []*pendingReport {
	all := []*pendingReport{first}
	for weight := first.weight; weight < maxBatchWeight; {
		select {
		case d := <-s.queue:
			all, weight = append(all, d), weight+d.weight
		default:
			return all
		}
	}
	return all
}

// commit answers every delivery. If the data is at fault, it halves the batch until the bad report is alone.
func (s *Store) commit(all []*pendingReport) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	outcomes, err := s.store(ctx, all)
	if err != nil && !errors.Is(err, ErrUnavailable) && len(all) > 1 {
		s.commit(all[:len(all)/2])
		s.commit(all[len(all)/2:])
		return
	}
	for i, d := range all {
		if err != nil {
			outcomes[i] = outcome{err: err}
		}
		d.done <- outcomes[i]
	}
}

func (s *Store) store(ctx context.Context, all []*pendingReport) ([]outcome, error) {
	outcomes, ids := make([]outcome, len(all)), make([]string, len(all))
	for i, d := range all {
		ids[i] = d.node
	}
	return outcomes, s.transact(ctx, exclusive, func(t tx) error {
		rows, err := nodesWhere(t, "id = ANY($1)", ids)
		if err != nil {
			return err
		}
		b, nodes := s.batch(t), make(map[string]*nodeRow, len(rows))
		for _, n := range rows {
			nodes[n.id] = n
		}
		for _, d := range all {
			if n := nodes[d.node]; n != nil {
				b.askEvents(n, d.events)
				b.askEvidence(n, d)
			}
		}
		if err := t.flush(); err != nil {
			return err
		}
		for i, d := range all {
			if n := nodes[d.node]; n == nil {
				outcomes[i].err = api.Errorf(ErrNotFound, "there is no such node")
			} else if outcomes[i].wantState, err = b.apply(n, d); err != nil {
				return err
			}
		}
		for _, n := range rows {
			b.save(n)
		}
		return b.finish()
	})
}

// batch is an exclusive transaction that changes nodes, with what it will write at its end.
// However many ordinary reports it has, it takes at most five round trips.
type batch struct {
	tx      tx
	tiers   *tiers
	now     int64
	archive map[mountKey][]point
	// events is those of the batch that are in the database, with the node that each is filed under.
	events  map[eventKey]string
	totals  totals
	peaks   map[peakKey]Peak
	changed []string
}

func (s *Store) batch(t tx) *batch {
	return &batch{
		tx: t, tiers: &s.tiers, now: s.now().Unix(), archive: map[mountKey][]point{},
		events: map[eventKey]string{}, totals: totals{}, peaks: map[peakKey]Peak{},
	}
}

func (b *batch) finish() error {
	b.writeTotals()
	recordChange(b.tx, b.changed...)
	return b.writeSamples()
}

func (b *batch) apply(n *nodeRow, d *pendingReport) (wantState bool, err error) {
	if n.damage != nil {
		return false, fmt.Errorf("node %s: %w: delete the node, and let it enrol again", n.id, n.damage)
	}
	n.seen, n.ended = d.received.UnixMicro(), 0
	if d.ending {
		n.ended = n.seen
	}
	if d.state != nil && (d.digest != n.digest || d.digest == "") {
		b.setState(n, d)
	}
	for path, samples := range d.samples {
		if err := b.record(n, n.track(path), samples); err != nil {
			return false, err
		}
	}
	wantState = n.revision == 0 || d.digest != n.digest
	b.settle(n, wantState)
	b.addEvidence(n, d)
	b.addEvents(n, d.events)
	return wantState, updateCommands(b.tx, n.id, d.updates, d.received)
}

func (b *batch) setState(n *nodeRow, d *pendingReport) {
	cluster := d.state.Cluster
	if n.clusterFixed {
		cluster = n.cluster
	}
	for _, t := range n.tracks {
		if t.listed = false; t.counted && n.cluster != cluster {
			b.withdraw(n.cluster, t)
			b.count(cluster, t, t.last)
			b.notePeak(cluster, t.path, t.last.point())
		}
	}
	paused := false
	for _, m := range d.state.Mounts {
		t := n.track(m.Path)
		t.listed, paused = true, paused || m.Paused
		t.noteAdopted(m.Volumes)
	}
	if !paused {
		n.paused = 0
	} else if n.paused == 0 {
		n.paused = n.seen
	}
	n.digest, n.cluster, n.simulated, n.revision = d.digest, cluster, d.state.Simulated, n.revision+1
	b.tx.do(`INSERT INTO states (node, body) VALUES ($1, $2) ON CONFLICT (node) DO UPDATE SET body = excluded.body`, n.id, d.stateJSON)
}
