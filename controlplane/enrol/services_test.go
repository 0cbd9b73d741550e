//go:build services

package enrol_test

import (
	"testing"

	"highwater/internal/lab/postgres"
)

func TestPostgres(t *testing.T) {
	server := postgres.Start(t)
	suite(t, func(t *testing.T) string { return server.Database(t) })
}
