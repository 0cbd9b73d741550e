package fleet

import (
	"context"
	"strings"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

const (
	minSecret   = 26
	maxSecret   = 256
	tokenPrefix = "hw_"
)

// Enrol is Admit for a node whose reports choose its cluster.
func (f *Fleet) Enrol(ctx context.Context, e api.Enrolment) (*store.Node, error) {
	return f.Admit(ctx, e, store.Admission{})
}

// Admit gives a node its name and credential.
func (f *Fleet) Admit(ctx context.Context, e api.Enrolment, a store.Admission) (*store.Node, error) {
	if len(e.Secret) < minSecret || len(e.Secret) > maxSecret ||
		strings.ContainsFunc(e.Secret, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, api.Errorf(store.ErrInvalid, "the secret must be %d to %d random ASCII characters, without spaces", minSecret, maxSecret)
	}
	if strings.HasPrefix(e.Secret, tokenPrefix) { // the token would pass for this node from then on, for everyone who has it
		return nil, api.Errorf(store.ErrInvalid, "the secret must be the node's own, and cannot begin with %s as a token does", tokenPrefix)
	}
	if e.Instance != word(e.Instance) || e.Cluster != word(e.Cluster) {
		return nil, api.Errorf(store.ErrInvalid, "the instance and the cluster are each one line of at most %d characters", maxWord)
	}
	return f.store.Admit(ctx, e, a)
}
