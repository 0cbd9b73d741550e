package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"highwater/internal/api"
)

const (
	selectTokens = `SELECT id, name, role, created, expires FROM tokens WHERE `
	unexpired    = "(expires IS NULL OR expires > $2)"
	maxLifetime  = 100 * 365 * daySeconds
)

func scanToken(r row) (token api.Token, err error) {
	var created int64
	var expires *int64
	err = r.Scan(&token.ID, &token.Name, &token.Role, &created, &expires)
	if token.Created = timeOf(created); expires != nil {
		token.Expires = new(timeOf(*expires))
	}
	return token, err
}

func newSecret() string { return rand.Text() + rand.Text() }

// CreateToken makes a token and its secret, with an audit entry. ErrInvalid: bad name, role or lifetime.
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
	token := api.Token{ID: newID(), Name: clean(r.Name), Role: r.Role, Created: timeOf(s.now().UnixMicro()), Secret: "hw_" + newSecret()}
	detail := fmt.Sprintf("%s token %s", token.Role, token.ID)
	var expires any
	if r.LifetimeSeconds > 0 {
		token.Expires = new(token.Created.Add(time.Duration(r.LifetimeSeconds) * time.Second))
		expires, detail = token.Expires.UnixMicro(), detail+", until "+token.Expires.Format(time.RFC3339)
	}
	return call(ctx, s, exclusive, func(t tx) (api.Token, error) {
		t.do(`INSERT INTO tokens (id, secret, name, role, created, expires) VALUES ($1, $2, $3, $4, $5, $6)`,
			token.ID, hashed(token.Secret), token.Name, string(token.Role), token.Created.UnixMicro(), expires)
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

// Tokens is those that are not revoked, recently expired ones too.
func (s *Store) Tokens(ctx context.Context) (api.TokenList, error) {
	tokens, err := call(ctx, s, single, func(t tx) ([]api.Token, error) {
		return collect(t, scanToken, selectTokens+"TRUE ORDER BY created DESC, id")
	})
	return api.TokenList{Tokens: tokens}, err
}

// RevokeToken ends a token and its logins, with an audit entry.
func (s *Store) RevokeToken(ctx context.Context, id, actor string) error {
	return s.run(ctx, exclusive, func(t tx) error {
		token, err := one(t, "token", scanToken, selectTokens+"id = $1", id)
		if err != nil {
			return err
		}
		t.do(`DELETE FROM tokens WHERE id = $1`, id)
		t.do(`DELETE FROM sessions WHERE token = $1`, id)
		s.audit(t, api.AuditEntry{Actor: actor, Action: "revoke token", Target: token.Name, Detail: fmt.Sprintf("%s token %s", token.Role, id)})
		return nil
	})
}

// CreateSession logs a token in, and returns the cookie's secret.
func (s *Store) CreateSession(ctx context.Context, tokenID string, lifetime time.Duration) (string, error) {
	return call(ctx, s, exclusive, func(t tx) (string, error) {
		if _, err := one(t, "token", scanToken, selectTokens+"id = $1 AND "+unexpired, tokenID, s.now().UnixMicro()); err != nil {
			return "", err
		}
		secret := newSecret()
		t.do(`INSERT INTO sessions (secret, token, expires) VALUES ($1, $2, $3)`, hashed(secret), tokenID, s.now().Add(lifetime).UnixMicro())
		return secret, nil
	})
}

// Session is the token behind a login, or ErrNotFound once either has ended.
func (s *Store) Session(ctx context.Context, secret string) (api.Token, error) {
	return call(ctx, s, single, func(t tx) (api.Token, error) {
		return one(t, "login", scanToken,
			selectTokens+"id = (SELECT token FROM sessions WHERE sessions.secret = $1 AND sessions.expires > $2) AND "+unexpired,
			hashed(secret), s.now().UnixMicro())
	})
}

// EndSession logs out.
func (s *Store) EndSession(ctx context.Context, secret string) error {
	return s.run(ctx, exclusive, func(t tx) error {
		t.do(`DELETE FROM sessions WHERE secret = $1`, hashed(secret))
		return nil
	})
}
