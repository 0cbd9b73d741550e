package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/internal/api"
)

const (
	selectTokens     = `SELECT id, name, role, clusters, created, expires, used FROM tokens WHERE `
	unexpired        = "(expires IS NULL OR expires > $2)"
	maxLifetime      = 100 * 365 * daySeconds
	maxTokenClusters = 100
)

func scanToken(r row) (token api.Token, err error) {
	var created int64
	var clusters string
	var expires, used *int64
	if err := r.Scan(&token.ID, &token.Name, &token.Role, &clusters, &created, &expires, &used); err != nil {
		return token, err
	}
	if token.Created = timeOf(created); expires != nil {
		token.Expires = new(timeOf(*expires))
	}
	if used != nil {
		token.LastUsed = new(timeOf(*used))
	}
	if clusters != "[]" {
		err = json.Unmarshal([]byte(clusters), &token.Clusters)
	}
	return token, err
}

// clustersOf tidies a request's list.
func clustersOf(r api.TokenRequest) (clusters []string, err error) {
	for _, name := range r.Clusters {
		if err := checkName("a cluster's name", name); err != nil {
			return nil, err
		}
		clusters = append(clusters, clean(strings.TrimSpace(name)))
	}
	slices.Sort(clusters)
	switch clusters = slices.Compact(clusters); {
	case r.Clusters != nil && len(clusters) == 0:
		return nil, api.Errorf(ErrInvalid, "the list of clusters is empty: name some, or leave it out for the whole fleet")
	case len(clusters) > maxTokenClusters:
		return nil, api.Errorf(ErrInvalid, "a token can have at most %d clusters: leave them out for the whole fleet", maxTokenClusters)
	}
	return clusters, nil
}

// describeToken is for the audit log.
func describeToken(t api.Token) string {
	text := fmt.Sprintf("%s token %s", t.Role, t.ID)
	if len(t.Clusters) > 0 {
		text += " for " + strings.Join(t.Clusters, ", ")
	}
	return text
}

func newSecret() string { return rand.Text() + rand.Text() }

// CreateToken makes a token and its secret, with an audit entry. ErrInvalid: bad name, role, clusters or lifetime.
func (s *Store) CreateToken(ctx context.Context, r api.TokenRequest, actor string) (api.Token, error) {
	if err := checkName("a token's name", r.Name); err != nil {
		return api.Token{}, err
	}
	if !slices.Contains([]api.Role{api.RoleViewer, api.RoleAdmin, api.RoleEnrol}, r.Role) {
		return api.Token{}, api.Errorf(ErrInvalid, "a token's role must be viewer, admin or enrol")
	}
	if r.LifetimeSeconds < 0 || r.LifetimeSeconds > maxLifetime {
		return api.Token{}, api.Errorf(ErrInvalid, "a token's lifetime must be positive and under 100 years, or left out")
	}
	clusters, err := clustersOf(r)
	if err != nil {
		return api.Token{}, err
	}
	listed, err := json.Marshal(append([]string{}, clusters...))
	if err != nil {
		return api.Token{}, err
	}
	token := api.Token{
		ID: newID(), Name: clean(r.Name), Role: r.Role, Clusters: clusters, Created: timeOf(s.now().UnixMicro()), Secret: "hw_" + newSecret(),
	}
	detail := describeToken(token)
	var expires any
	if r.LifetimeSeconds > 0 {
		token.Expires = new(token.Created.Add(time.Duration(r.LifetimeSeconds) * time.Second))
		expires, detail = token.Expires.UnixMicro(), detail+", until "+token.Expires.Format(time.RFC3339)
	}
	return call(ctx, s, exclusive, func(t tx) (api.Token, error) {
		t.do(`INSERT INTO tokens (id, secret, name, role, clusters, created, expires) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
			token.ID, hashed(token.Secret), token.Name, string(token.Role), string(listed), token.Created.UnixMicro(), expires)
		s.audit(t, api.AuditEntry{Actor: actor, Action: "create token", Target: token.Name, Detail: detail})
		return token, nil
	})
}

// TokenBySecret gives ErrNotFound for a token that is unknown, revoked or expired.
func (s *Store) TokenBySecret(ctx context.Context, secret string) (api.Token, error) {
	return call(ctx, s, single, func(t tx) (api.Token, error) {
		return one(t, "token", scanToken, selectTokens+"secret = $1 AND "+unexpired, hashed(secret), s.now().UnixMicro())
	})
}

func (s *Store) liveToken(t tx, id string) (api.Token, error) {
	return one(t, "token", scanToken, selectTokens+"id = $1 AND "+unexpired, id, s.now().UnixMicro())
}

// Tokens is those that are not revoked, recently expired ones too.
func (s *Store) Tokens(ctx context.Context) (api.TokenList, error) {
	tokens, err := call(ctx, s, single, func(t tx) ([]api.Token, error) {
		return collect(t, scanToken, selectTokens+"TRUE ORDER BY created DESC, id")
	})
	return api.TokenList{Tokens: tokens}, err
}

// RevokeToken ends a token and its logins, with an audit entry.
// ErrConflict: it is the last admin token for the whole fleet, and that is not confirmed.
func (s *Store) RevokeToken(ctx context.Context, id, actor string, confirmed bool) error {
	return s.run(ctx, exclusive, func(t tx) error {
		token, err := one(t, "token", scanToken, selectTokens+"id = $1", id)
		if err != nil {
			return err
		}
		admins, err := collect(t, scalar[string],
			`SELECT id FROM tokens WHERE role = $1 AND clusters = '[]' AND `+unexpired, string(api.RoleAdmin), s.now().UnixMicro())
		if err != nil {
			return err
		}
		if !confirmed && slices.Equal(admins, []string{id}) {
			return api.Errorf(ErrConflict, "this is the last admin token for the whole fleet: create another first, or repeat with confirm=true")
		}
		t.do(`DELETE FROM tokens WHERE id = $1`, id)
		t.do(`DELETE FROM sessions WHERE token = $1`, id)
		s.audit(t, api.AuditEntry{Actor: actor, Action: "revoke token", Target: token.Name, Detail: describeToken(token)})
		return nil
	})
}

// NoteUse records that a token was used just now.
func (s *Store) NoteUse(ctx context.Context, id string) error {
	return s.run(ctx, concurrent, func(t tx) error {
		t.do(`UPDATE tokens SET used = $2 WHERE id = $1`, id, s.now().UnixMicro())
		return nil
	})
}
