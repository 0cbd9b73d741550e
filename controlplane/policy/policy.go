// Package policy keeps each cluster's central settings, hands them to its nodes, and shows what they have made of them.
package policy

import (
	"context"
	"math"
	"time"

	"highwater/controlplane/fleet"
	"highwater/controlplane/store"
	"highwater/ebs"
	"highwater/internal/api"
)

const (
	// cacheFor bounds how long a change through another replica goes unnoticed.
	cacheFor      = 500 * time.Millisecond
	historyLength = 50
)

// Policies is safe for concurrent use.
type Policies struct {
	store  store.Policies
	fleet  func() (*fleet.Snapshot, error)
	prices ebs.Prices
	newest store.Cached[newest]
}

// newest is the policies in force, and their digests, by cluster.
type newest struct {
	count    int64
	versions map[string]api.PolicyVersion
	digests  map[string]string
}

// New makes no call.
func New(db *store.Store, snapshot func() (*fleet.Snapshot, error), prices ebs.Prices) *Policies {
	p := &Policies{store: store.Policies{Store: db}, fleet: snapshot, prices: prices}
	p.newest.For, p.newest.Read = cacheFor, p.readNewest
	return p
}

func (p *Policies) readNewest(ctx context.Context, before newest) (newest, error) {
	count, err := p.store.Count(ctx)
	if err != nil || count == before.count && before.digests != nil {
		return before, err
	}
	list, err := p.store.Newest(ctx)
	n := newest{count, map[string]api.PolicyVersion{}, map[string]string{"": api.Policy{}.Digest()}}
	for _, v := range list {
		n.versions[v.Cluster], n.digests[v.Cluster] = v, v.Digest()
	}
	return n, err
}

// digest is that of the zero policy for a cluster that has none.
func (n newest) digest(cluster string) string {
	if digest, found := n.digests[cluster]; found {
		return digest
	}
	return n.digests[""]
}

// For gives a node its cluster's policy, or nil if it has that already.
func (p *Policies) For(ctx context.Context, cluster, digest string) (*api.Policy, error) {
	n, err := p.newest.Get(ctx)
	if err != nil || n.digest(cluster) == digest {
		return nil, err
	}
	// The node may have had a newer one from another replica, and must not be set back.
	v, err := p.version(ctx, cluster, math.MaxInt32)
	if v.Version == 0 {
		v.Cluster = ""
	}
	if err != nil || v.Digest() == digest {
		return nil, err
	}
	return &v.Policy, nil
}

// version reads the newest that is not past a number. It is version zero if there is none.
func (p *Policies) version(ctx context.Context, cluster string, number int) (api.PolicyVersion, error) {
	list, err := p.store.Versions(ctx, cluster, number, 1)
	if len(list) == 0 {
		return api.PolicyVersion{Policy: api.Policy{Cluster: cluster}}, err
	}
	return list[0], err
}

// Change saves a new version, unless it is a dry run or nothing would change. Either way it says what the change does.
func (p *Policies) Change(ctx context.Context, r api.PolicyRequest, actor string) (result api.PolicyResult, err error) {
	s, err := p.fleet()
	if err != nil {
		return result, err
	}
	before, err := p.version(ctx, r.Cluster, math.MaxInt32)
	if err == nil && before.Version == 0 {
		err = s.CheckCluster(r.Cluster)
	}
	if err != nil {
		return result, err
	} else if r.IfVersion != nil && *r.IfVersion != before.Version {
		return result, store.PolicyMovedOn(r.Cluster, before.Version)
	}
	next, err := p.next(ctx, before.Policy, r)
	if err != nil {
		return result, err
	}
	result = api.PolicyResult{PolicyVersion: before, Preview: preview(s, before.Policy, next, p.prices)}
	change := describe(before.Policy, next, r.RollbackTo)
	if change == "" {
		return result, nil
	}
	next.Version = before.Version + 1
	result.PolicyVersion, result.Changed = api.PolicyVersion{Policy: next, Time: time.Now().UTC(), Actor: actor, Change: change}, true
	if r.DryRun {
		return result, nil
	} else if err := p.store.Add(ctx, result.PolicyVersion); err != nil {
		return result, err
	}
	_, _ = p.newest.Fresh(ctx) // or else the next report reads it
	return result, nil
}

func (p *Policies) next(ctx context.Context, before api.Policy, r api.PolicyRequest) (api.Policy, error) {
	switch edits := len(r.Set)+len(r.Unset) > 0; {
	case r.RollbackTo == nil && edits:
		return edit(before, r)
	case r.RollbackTo == nil || edits || r.Path != "":
		return before, api.Errorf(store.ErrInvalid, "either set or unset some keys, or roll the whole policy back")
	case *r.RollbackTo > before.Version:
		return before, api.Errorf(store.ErrInvalid, "%s has no version %d: its newest is %d", r.Cluster, *r.RollbackTo, before.Version)
	}
	old, err := p.version(ctx, r.Cluster, *r.RollbackTo)
	return old.Policy, err
}
