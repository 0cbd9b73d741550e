//go:build services

package demo

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"highwater/controlplane/server"
	"highwater/controlplane/settings"
	"highwater/internal/api"
)

// The demo's own wave, at several times its pace, against a real server.
func TestTheWarehouseWakesGrowsAndSuspends(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var out strings.Builder
	s := newScaling(&screen{out: &out, width: 80}, 150*time.Millisecond)
	defer s.close()
	for name, value := range s.cloud.Env() {
		t.Setenv(name, value)
	}
	parsed, err := settings.Parse([]byte(s.settings()), func(s *settings.Settings) { s.Listen, s.DataDir = "127.0.0.1:0", t.TempDir() })
	check(err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	running, err := server.Start(ctx, server.Options{Version: "test", Settings: parsed, Log: zerolog.Nop()})
	check(err)
	t.Cleanup(func() { check(running.Wait()) })
	tokens := map[api.Role]string{}
	for _, role := range []api.Role{api.RoleViewer, api.RoleEnrol} {
		token, err := running.CreateToken(ctx, api.TokenRequest{Name: string(role), Role: role})
		check(err)
		tokens[role] = token.Secret
	}
	check(s.connect(running.URL(), tokens))

	s.begin()
	check(s.conclude(ctx))
	for _, want := range []string{
		`analytics \(simulated\) from 0 to \d`, `from \d to [34] groups`,
		`to 0 groups`, `Groups    ██ ██ ██`, `Queries: +\d\d finished, 0 failed`,
	} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("no %q in:\n%q", want, &out)
		}
	}
}
