package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"highwater/internal/api"
)

// Policies keeps every version of each cluster's policy.
type Policies struct{ Store *Store }

func scanPolicy(r row) (v api.PolicyVersion, err error) {
	body, err := scalar[[]byte](r)
	return v, errors.Join(err, json.Unmarshal(body, &v))
}

// Count is the number of versions, which changes whenever some policy does.
func (p Policies) Count(ctx context.Context) (int64, error) {
	return call(ctx, p.Store, single, func(t tx) (int64, error) { return one(t, "count", scalar[int64], `SELECT count(*) FROM policies`) })
}

// Newest is the version in force for each cluster that has one.
func (p Policies) Newest(ctx context.Context) ([]api.PolicyVersion, error) {
	return call(ctx, p.Store, single, func(t tx) ([]api.PolicyVersion, error) {
		return collect(t, scanPolicy,
			`SELECT body FROM policies WHERE (cluster, version) IN (SELECT cluster, max(version) FROM policies GROUP BY cluster)`)
	})
}

// Versions lists a cluster's, newest first, from the one given.
func (p Policies) Versions(ctx context.Context, cluster string, from, limit int) ([]api.PolicyVersion, error) {
	return call(ctx, p.Store, single, func(t tx) ([]api.PolicyVersion, error) {
		const statement = `SELECT body FROM policies WHERE cluster = $1 AND version <= $2 ORDER BY version DESC LIMIT $3`
		return collect(t, scanPolicy, statement, cluster, int64(from), int64(limit))
	})
}

// Add saves a version, with an audit entry. ErrConflict: it is not the next one.
func (p Policies) Add(ctx context.Context, v api.PolicyVersion) error {
	body, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return p.Store.run(ctx, exclusive, func(t tx) error {
		newest, err := one(t, "version", scalar[int64], `SELECT coalesce(max(version), 0) FROM policies WHERE cluster = $1`, v.Cluster)
		if err != nil {
			return err
		} else if newest != int64(v.Version-1) {
			return PolicyMovedOn(v.Cluster, int(newest))
		}
		t.do(`INSERT INTO policies (cluster, version, body) VALUES ($1, $2, $3)`, v.Cluster, int64(v.Version), body)
		detail := fmt.Sprintf("version %d: %s", v.Version, v.Change)
		p.Store.audit(t, api.AuditEntry{Actor: v.Actor, Action: "change policy", Target: v.Cluster, Detail: detail})
		return nil
	})
}

// PolicyMovedOn is the ErrConflict for a change that was made against another version.
func PolicyMovedOn(cluster string, newest int) error {
	return api.Errorf(ErrConflict, "the policy of %s has changed meanwhile, and is at version %d: look at it, and try again", cluster, newest)
}
