package store

import (
	"context"
	"encoding/json"
	"errors"
)

// LoadDocument reads a named JSON document.
func (s *Store) LoadDocument(ctx context.Context, name string, into any) (found bool, err error) {
	body, err := call(ctx, s, single, func(t tx) ([]byte, error) {
		return one(t, "document", scalar[[]byte], `SELECT body FROM documents WHERE name = $1`, name)
	})
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, json.Unmarshal(body, into)
}

// SaveDocument replaces a named JSON document.
func (s *Store) SaveDocument(ctx context.Context, name string, v any) error {
	return s.saveDocument(ctx, name, v, func(tx) error { return nil })
}

func (s *Store) saveDocument(ctx context.Context, name string, v any, fence func(tx) error) error {
	body, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return s.run(ctx, concurrent, func(t tx) error {
		if err := fence(t); err != nil {
			return err
		}
		t.do(`INSERT INTO documents (name, body) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET body = excluded.body`, name, body)
		return nil
	})
}
