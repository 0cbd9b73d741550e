package store

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"time"

	"highwater/internal/api"
)

// proofMemory is how long a used proof is remembered: far longer than it is valid, since replicas' clocks may differ.
const proofMemory = time.Hour

// Admission is the terms on which a node may enrol. With none, its reports choose its cluster.
type Admission struct {
	// Cluster, if set, is the node's for as long as it is enrolled.
	Cluster *string
	// Role is the IAM role that the node has proved, if any. Proof names that proof, which is taken only once.
	Role, Proof string
}

// Enrol is Admit with no terms.
func (s *Store) Enrol(ctx context.Context, e api.Enrolment) (*Node, error) {
	return s.Admit(ctx, e, Admission{})
}

// Admit adds a node, or finds it again by name and secret. It never replaces a credential: a node that is silent, or that
// reported a shutdown, may be back in a moment. ErrConflict: the name, instance or secret is another's, or the proof
// was used. ErrInvalid: bad name.
func (s *Store) Admit(ctx context.Context, e api.Enrolment, a Admission) (*Node, error) {
	if err := checkName("a node's name", e.Name); err != nil {
		return nil, err
	}
	if len(e.Instance) > api.MaxNameLength || e.Secret == "" {
		return nil, api.Errorf(ErrInvalid, "a node needs a secret, and its instance may have at most %d characters", api.MaxNameLength)
	}
	now := s.now()
	n := &nodeRow{
		id: newID(), name: clean(e.Name), instance: clean(e.Instance), credential: hashed(e.Secret),
		enrolled: now.UnixMicro(), seen: now.UnixMicro(),
	}
	if a.Cluster != nil {
		n.cluster, n.clusterFixed = clip(*a.Cluster, api.MaxNameLength), true
	}
	return call(ctx, s, exclusive, func(t tx) (*Node, error) {
		if err := useProof(t, a.Proof, now); err != nil {
			return nil, err
		}
		same, err := findOrFree(t, n)
		if err != nil {
			return nil, err
		}
		if same == nil {
			t.do(`INSERT INTO nodes (id, name, instance, credential, enrolled, seen, cluster, cluster_fixed)
				VALUES ($1, $2, $3, $4, $5, $5, $6, $7)`,
				n.id, n.name, n.instance, n.credential, n.enrolled, n.cluster, n.clusterFixed)
			recordChange(t, n.id)
			if a.Role != "" {
				s.audit(t, api.AuditEntry{Actor: a.Role, Action: "enrol node", Target: n.name, Detail: n.instance + " in " + clusterName(n.cluster)})
			}
		}
		node := cmp.Or(same, n).public()
		return node, loadStates(t, node)
	})
}

func conflict(cause, cure string) error {
	return api.Errorf(ErrConflict, "%s", api.WithCure(cause, cure))
}

func useProof(t tx, proof string, now time.Time) error {
	if proof == "" {
		return nil
	}
	t.do(`DELETE FROM proofs WHERE used < $1`, now.Add(-proofMemory).UnixMicro())
	added, err := collect(t, scalar[int], `INSERT INTO proofs (id, used) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING 1`,
		proof, now.UnixMicro())
	if err == nil && len(added) == 0 {
		return conflict("this signed request was used before", "sign a new one, as the agent does by itself")
	}
	return err
}

// findOrFree gives the node with this one's name and secret, or nil if nobody has those or its instance.
func findOrFree(t tx, n *nodeRow) (*nodeRow, error) {
	// Three lookups, since a plan made while the table was small would scan it for an OR.
	holders, err := nodesWhere(t, "credential = $1 UNION ALL "+selectNodes+"instance = $3 AND instance <> '' UNION ALL "+
		selectNodes+"name = $2", n.credential, n.name, n.instance)
	if err != nil || len(holders) == 0 {
		return nil, err
	}
	for _, h := range holders {
		if h.name == n.name && bytes.Equal(h.credential, n.credential) {
			return h, nil
		}
	}
	const cure = "have an admin remove that node on the dashboard"
	switch h := holders[0]; {
	case bytes.Equal(h.credential, n.credential):
		return nil, conflict("this secret is enrolled under another name", cure)
	case n.instance != "" && h.instance == n.instance:
		return nil, conflict(fmt.Sprintf("the instance %q belongs to another node, or to this one before it lost its state", n.instance), cure)
	}
	return nil, conflict(fmt.Sprintf("the name %q belongs to another node", n.name), "set another server.name, or "+cure)
}

// fixCluster puts the cluster of the enrolment in place of the reported one, and says so if the node named another.
func (n *Node) fixCluster() {
	if n.fixedCluster == nil {
		return
	}
	if named := n.State.Cluster; named != "" && named != *n.fixedCluster {
		n.State.Conditions = append(n.State.Conditions, api.Condition{
			Name: "cluster-fixed", Severity: api.Info, Since: n.Enrolled,
			Cause: fmt.Sprintf("server.cluster is %q, but the node was enrolled in %s", named, clusterName(*n.fixedCluster)),
			Cure:  "correct server.cluster; or allow its role or token that cluster and remove the node, which then enrols again",
		})
	}
	n.State.Cluster = *n.fixedCluster
}

func clusterName(cluster string) string {
	if cluster == "" {
		return "no cluster"
	}
	return "the cluster " + cluster
}
