//go:build services

package browser_test

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/oauth2-proxy/mockoidc"

	"highwater/controlplane/settings"
	"highwater/controlplane/signin"
	"highwater/internal/api"
	"highwater/internal/lab/fakeoidc"
)

// withConsent gives the provider a page with a form, so that the way back begins on its site, as with a real one.
func withConsent(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != mockoidc.AuthorizationEndpoint || r.Method == http.MethodPost {
			next.ServeHTTP(w, r)
			return
		}
		fmt.Fprint(w, `<!doctype html><link rel="icon" href="data:,"><form method="post"><button id="consent">Continue</button></form>`)
	})
}

func TestSignIn(t *testing.T) {
	provider := fakeoidc.Start(t, withConsent)
	r := start(t, func(s *settings.Settings) {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer free.Close()
		// To the browser, localhost is another site than the provider's 127.0.0.1.
		s.Listen = free.Addr().String()
		s.PublicURL, s.SignIn = "http://"+strings.Replace(s.Listen, "127.0.0.1", "localhost", 1), provider.Settings(
			signin.Group{Name: "platform", Role: "admin", Clusters: []string{signin.WholeFleet}},
			signin.Group{Name: "data", Role: "admin", Clusters: []string{"etl"}},
			signin.Group{Name: "data", Role: "viewer", Clusters: []string{"ml"}})
	})
	ids := map[string]string{}
	for _, cluster := range []string{"etl", "ml", "payroll"} {
		ids[cluster] = r.nodeIn(cluster).ID
	}
	signIn := func(name string, groups ...string) {
		provider.Next(name, groups...)
		r.Click("#sso")
		r.Click("#consent")
	}
	// The login is the public name's, which Go does not use.
	open := func(path string) {
		r.run(`location.assign("` + path + `"); delete document.body.dataset.state`)
		r.Wait(`location.pathname === "` + path + `" && document.body.dataset.state === "live"`)
	}

	r.Go("/nodes?sort=name")
	r.fits("login-sso")
	r.Expect("status of 403")
	signIn("bob", "sales")
	r.WaitText("bob@example.com", "none of your groups has a role here")
	r.fits("login-refused")

	signIn("dee", "data")
	r.WaitText("dee@example.com", "etl-1", "ml-1")
	if at := r.Location(); at != "/nodes?sort=name" {
		t.Errorf("led to %s", at)
	}
	for path, shown := range map[string]string{"/": "2 nodes", "/nodes": "ml-1", "/events": "of ml", "/spend": "Saving"} {
		open(path)
		r.WaitText(shown)
		r.holds(`!document.body.innerHTML.includes("payroll")`)
		r.holds(`!document.querySelector("a[href='/orphans'], a[href='/warehouses'], a[href='/access'], a[href='/audit']")`)
		r.fits("scoped" + strings.ReplaceAll(path, "/", "-"))
	}
	open("/nodes/" + ids["ml"])
	r.WaitText("ml-1")
	r.holds(`!document.querySelector("[name=expand], [name=pause], [name=remove]")`)
	open("/nodes/" + ids["etl"])
	r.Click("[name=remove]")
	r.Click("dialog .danger")
	r.listed(url.Values{"name": {"etl-1"}}, 0)

	r.Wait(`location.pathname === "/nodes"`)
	r.Click(`form[action="/logout"] button`)
	signIn("ann", "platform")
	r.WaitText("ann@example.com")
	open("/audit")
	r.Wait(`[...document.querySelectorAll("tr")].some((row) => /delete node.*dee@example.com/s.test(row.innerText))`)

	r.check(provider.Shutdown())
	r.LogIn(r.token("fallback", api.RoleAdmin))
	r.WaitText("fallback", "payroll")
}

func (r *rig) nodeIn(cluster string) api.Node {
	r.t.Helper()
	secret := strings.Repeat(cluster, 26)
	r.check(r.admin.As(r.token("enrols one", api.RoleEnrol)).Enrol(r.ctx, api.Enrolment{Name: cluster + "-1", Secret: secret}))
	_, err := r.admin.As(secret).Report(r.ctx, api.Report{
		Sent: time.Now(), Digest: "only", State: &api.NodeState{Cluster: cluster, Status: api.Status{Mounts: []api.Mount{{Path: "/data"}}}},
		Samples: []api.Sample{{Path: "/data", Size: 100 * api.GiB, Used: 50 * api.GiB}},
		Events:  []api.Event{{ID: "1", Time: time.Now(), Path: "/data", Kind: api.EventGrow, Message: "a growth of " + cluster}},
	})
	r.check(err)
	return r.listed(url.Values{"cluster": {cluster}}, 1).Nodes[0]
}

func TestTokensOnTheAccessPage(t *testing.T) {
	r := start(t)
	oncall, err := r.server.CreateToken(r.ctx, api.TokenRequest{Name: "oncall", Role: api.RoleAdmin})
	r.check(err)
	r.LogIn(oncall.Secret)
	r.Go("/access?role=admin")
	r.Type("input[name=name]", "data team")
	r.Type("input[name=clusters]", " ml,etl, "+kb.Enter)
	r.Click("dialog .buttons button")
	r.WaitText("etl, ml", oncall.ID, "not recorded")
	r.Wait(`/ago|now/.test(document.querySelector("tr:has([aria-label='Revoke oncall']) [data-label='Last used']").innerText)`)
	r.fits("access-tokens")

	r.Click(`[aria-label="Revoke rig"]`)
	r.Click("dialog .danger")
	r.Wait(`!document.querySelector("dialog, [aria-label='Revoke rig']")`)
	r.Expect("status of 409", "status of 401")
	r.Click(`[aria-label="Revoke oncall"]`)
	r.Click("dialog .danger")
	r.WaitText("Revoke the last admin token?")
	r.Wait(`document.querySelectorAll("dialog").length === 1`)
	r.waitUpdates("tokens")
	r.holds(`document.body.dataset.state === "live"`)
	r.fits("access-last-admin")
	r.Click("dialog input[type=checkbox]")
	r.Click("dialog .danger")
	r.WaitText("Your session has ended")
}
