package server

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"highwater/internal/api"
)

const firstAdminDocument = "server.first-admin"

// FirstAdmin gives the first admin token and the file that holds it, or nothing once the file or the token is gone.
// It makes the token only for a new database: a restart must not undo a revocation.
func (s *Server) FirstAdmin(ctx context.Context) (secret, file string, err error) {
	if s.Settings.DataDir == "" {
		return "", "", nil
	}
	file = filepath.Join(s.Settings.DataDir, "admin-token")
	if secret, err := api.ReadToken(file); err == nil {
		if _, err := s.store.TokenBySecret(ctx, secret); err == nil {
			return secret, file, nil
		}
	}
	if made, err := s.store.LoadDocument(ctx, firstAdminDocument, new(bool)); made || err != nil {
		return "", "", err
	}
	list, err := s.store.Tokens(ctx)
	if err != nil {
		return "", "", err
	}
	if !slices.ContainsFunc(list.Tokens, func(t api.Token) bool { return t.Access().May(api.RoleAdmin, "") }) {
		if secret, err = s.writeFirstAdmin(ctx, file); err != nil {
			return "", "", err
		}
	}
	return secret, file, s.store.SaveDocument(ctx, firstAdminDocument, true)
}

func (s *Server) writeFirstAdmin(ctx context.Context, file string) (string, error) {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return "", err
	}
	token, err := s.CreateToken(ctx, api.TokenRequest{Name: "first-admin", Role: api.RoleAdmin})
	if err != nil {
		return "", err
	}
	if err := renameio.WriteFile(file, []byte(token.Secret+"\n"), 0o600, renameio.WithStaticPermissions(0o600)); err != nil {
		return "", errors.Join(err, s.store.RevokeToken(ctx, token.ID, "highwater-server", true))
	}
	return token.Secret, nil
}
