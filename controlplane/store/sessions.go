package store

import (
	"context"
	"encoding/json"
	"time"

	"highwater/internal/api"
)

// Person is who an identity provider said that somebody was, when they signed in.
type Person struct {
	Issuer  string   `json:"issuer"`
	Subject string   `json:"subject"`
	Name    string   `json:"name"`
	Groups  []string `json:"groups"`
}

// Login is a person's, or else a token's.
type Login struct {
	api.Token
	Person *Person
}

func (s *Store) addSession(t tx, tokenID, person string, lifetime time.Duration) string {
	secret := newSecret()
	t.do(`INSERT INTO sessions (secret, token, person, expires) VALUES ($1, $2, $3, $4)`,
		hashed(secret), tokenID, person, s.now().Add(lifetime).UnixMicro())
	return secret
}

// CreateSession logs a token in, and returns the cookie's secret.
func (s *Store) CreateSession(ctx context.Context, tokenID string, lifetime time.Duration) (string, error) {
	return call(ctx, s, exclusive, func(t tx) (string, error) {
		if _, err := s.liveToken(t, tokenID); err != nil {
			return "", err
		}
		return s.addSession(t, tokenID, "", lifetime), nil
	})
}

// SignIn logs a person in, and returns the cookie's secret.
func (s *Store) SignIn(ctx context.Context, p Person, lifetime time.Duration) (string, error) {
	person, err := json.Marshal(p)
	if err != nil {
		return "", err
	}
	return call(ctx, s, exclusive, func(t tx) (string, error) { return s.addSession(t, "", string(person), lifetime), nil })
}

// Session is who is behind a login, or ErrNotFound once it or its token has ended.
func (s *Store) Session(ctx context.Context, secret string) (Login, error) {
	return call(ctx, s, snapshot, func(t tx) (Login, error) {
		login, err := one(t, "login", func(r row) (l Login, err error) {
			var person string
			if err = r.Scan(&l.ID, &person); err == nil && person != "" {
				err = json.Unmarshal([]byte(person), &l.Person)
			}
			return l, err
		}, `SELECT token, person FROM sessions WHERE secret = $1 AND expires > $2`, hashed(secret), s.now().UnixMicro())
		if err == nil && login.Person == nil {
			login.Token, err = s.liveToken(t, login.ID)
		}
		return login, err
	})
}

// EndSession logs out.
func (s *Store) EndSession(ctx context.Context, secret string) error {
	return s.run(ctx, exclusive, func(t tx) error {
		t.do(`DELETE FROM sessions WHERE secret = $1`, hashed(secret))
		return nil
	})
}
