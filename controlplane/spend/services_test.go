//go:build services

package spend

import (
	"testing"

	"highwater/controlplane/store"
	"highwater/internal/lab/postgres"
)

func TestPostgres(t *testing.T) {
	server := postgres.Start(t)
	suite(t, func(t *testing.T) store.Options { return store.Options{Database: server.Database(t)} })
}
