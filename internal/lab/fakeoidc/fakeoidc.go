// Package fakeoidc runs a mock OpenID Connect provider on loopback, for tests.
package fakeoidc

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/oauth2-proxy/mockoidc"

	"highwater/controlplane/signin"
)

// Provider signs in whoever is next in its queue, without asking.
type Provider struct {
	*mockoidc.MockOIDC
	secretFile string
}

// Start runs one until the test ends. Each of the wrappers sees every request.
func Start(t testing.TB, wrappers ...func(http.Handler) http.Handler) *Provider {
	t.Helper()
	check := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	mock, err := mockoidc.NewServer(nil)
	check(err)
	for _, wrap := range wrappers {
		check(mock.AddMiddleware(wrap))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	check(mock.Start(listener, nil))
	t.Cleanup(func() { check(mock.Server.Close()) })
	p := &Provider{mock, filepath.Join(t.TempDir(), "client-secret")}
	check(os.WriteFile(p.secretFile, []byte(mock.ClientSecret+"\n"), 0o600))
	return p
}

// Settings are a server's for this provider.
func (p *Provider) Settings(groups ...signin.Group) *signin.Settings {
	s := &signin.Settings{Issuer: p.Issuer(), ClientID: p.ClientID, ClientSecretFile: p.secretFile, Groups: groups}
	s.SetDefaults()
	return s
}

// Next queues a person, whose address is NAME@example.com.
func (p *Provider) Next(name string, groups ...string) {
	p.QueueUser(&mockoidc.MockUser{Subject: "id-of-" + name, Email: name + "@example.com", EmailVerified: true, Groups: groups})
}
