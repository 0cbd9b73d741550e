package store

import (
	"context"
	"encoding/json"

	"highwater/internal/api"
)

const selectNodes = `SELECT id, name, instance, credential, enrolled, seen, ended, paused, digest, revision, cluster, ` +
	`cluster_fixed, simulated, tracks FROM nodes WHERE `

type nodeRow struct {
	id, name, instance            string
	credential                    []byte
	enrolled, seen, ended, paused int64
	digest                        string
	// revision counts the states that were stored.
	revision int64
	cluster  string
	// clusterFixed means that the enrolment set the cluster, and that reports do not.
	clusterFixed bool
	simulated    bool
	tracks       []*track
	// damage fails the node's own reports. It can still be listed and deleted.
	damage error
	// evidence is read only for a report that adds to it.
	evidence Evidence
}

func scanNode(r row) (*nodeRow, error) {
	n := &nodeRow{}
	var tracks []byte
	err := r.Scan(&n.id, &n.name, &n.instance, &n.credential, &n.enrolled, &n.seen,
		&n.ended, &n.paused, &n.digest, &n.revision, &n.cluster, &n.clusterFixed, &n.simulated, &tracks)
	if err != nil {
		return nil, err
	}
	n.tracks, n.damage = unpackTracks(tracks)
	return n, nil
}

func nodesWhere(t tx, condition string, args ...any) ([]*nodeRow, error) {
	return collect(t, scanNode, selectNodes+condition, args...)
}

func nodeWhere(t tx, condition string, args ...any) (*nodeRow, error) {
	return one(t, "node", scanNode, selectNodes+condition, args...)
}

// public leaves State to the caller.
func (n *nodeRow) public() *Node {
	node := &Node{
		ID: n.id, Name: n.name, Instance: n.instance, Digest: n.digest, revision: n.revision,
		Enrolled: timeOf(n.enrolled), LastSeen: timeOf(n.seen), Ended: timeOf(n.ended), PausedSince: timeOf(n.paused),
	}
	copy(node.Credential[:], n.credential)
	if n.clusterFixed {
		node.fixedCluster = new(n.cluster)
	}
	for _, t := range n.tracks {
		if t.last.size > 0 && (t.listed || t.counted) {
			node.Readings = append(node.Readings, t.reading())
		}
	}
	return node
}

func loadStates(t tx, nodes ...*Node) error {
	if len(nodes) == 0 {
		return nil
	}
	ids, states := make([]string, len(nodes)), map[string]*api.NodeState{}
	for i, n := range nodes {
		n.State = &api.NodeState{}
		ids[i], states[n.ID] = n.ID, n.State
	}
	err := query(t, func(r row) error {
		var id string
		var body []byte
		if err := r.Scan(&id, &body); err != nil {
			return err
		}
		return json.Unmarshal(body, states[id])
	}, `SELECT node, body FROM states WHERE node = ANY($1)`, ids)
	for _, n := range nodes {
		n.fixCluster()
	}
	return err
}

func (b *batch) save(n *nodeRow) {
	b.tx.do(`UPDATE nodes SET seen = $2, ended = $3, paused = $4, digest = $5, `+
		`revision = $6, cluster = $7, simulated = $8, tracks = $9 WHERE id = $1`,
		n.id, n.seen, n.ended, n.paused, n.digest, n.revision, n.cluster, n.simulated, packTracks(n.tracks))
	b.changed = append(b.changed, n.id)
}

// remove leaves the node's samples and events to expire.
func (b *batch) remove(n *nodeRow) {
	for _, t := range n.tracks {
		b.withdraw(n.cluster, t)
	}
	b.tx.do(`DELETE FROM nodes WHERE id = $1`, n.id)
	b.tx.do(`DELETE FROM states WHERE node = $1`, n.id)
	b.tx.do(`UPDATE instances SET heard = $2 WHERE id = $1 AND (heard = 0 OR $3)`, n.instance, n.seen, n.revision > 0)
	b.changed = append(b.changed, n.id)
}

// Node reads one node, fresh.
func (s *Store) Node(ctx context.Context, id string) (*Node, error) {
	return s.node(ctx, "id = $1", id)
}

// NodeBySecret is for a credential that the Feed does not have yet.
func (s *Store) NodeBySecret(ctx context.Context, secret string) (*Node, error) {
	return s.node(ctx, "credential = $1", hashed(secret))
}

func (s *Store) node(ctx context.Context, condition string, key any) (*Node, error) {
	return call(ctx, s, snapshot, func(t tx) (*Node, error) {
		n, err := nodeWhere(t, condition, key)
		if err != nil {
			return nil, err
		}
		node := n.public()
		return node, loadStates(t, node)
	})
}

// DeleteNode revokes a node's credential and frees its name, with an audit entry.
func (s *Store) DeleteNode(ctx context.Context, id, actor string) error {
	return s.run(ctx, exclusive, func(t tx) error {
		n, err := nodeWhere(t, "id = $1", id)
		if err != nil {
			return err
		}
		b := s.batch(t)
		b.remove(n)
		s.audit(t, api.AuditEntry{Actor: actor, Action: "delete node", Target: n.name, Detail: n.instance})
		return b.finish()
	})
}

// Terminated marks the instance's node as ended, if there is one.
func (s *Store) Terminated(ctx context.Context, instance string) error {
	return s.run(ctx, exclusive, func(t tx) error {
		nodes, err := nodesWhere(t, "instance = $1 AND instance <> '' AND ended = 0", instance)
		if err != nil {
			return err
		}
		b := s.batch(t)
		for _, n := range nodes {
			n.ended = s.now().UnixMicro()
			b.settle(n, false)
			b.save(n)
		}
		return b.finish()
	})
}
