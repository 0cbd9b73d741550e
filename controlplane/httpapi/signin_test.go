package httpapi

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"highwater/controlplane/settings"
	"highwater/controlplane/signin"
	"highwater/internal/api"
	"highwater/internal/lab/fakeoidc"
)

func withProvider(p *fakeoidc.Provider) func(*settings.Settings) {
	return func(s *settings.Settings) {
		s.PublicURL, s.SignIn = "http://127.0.0.1:8470", p.Settings(
			signin.Group{Name: "platform", Role: "admin", Clusters: []string{signin.WholeFleet}},
			signin.Group{Name: "everyone", Role: "viewer", Clusters: []string{signin.WholeFleet}},
			signin.Group{Name: "runs amber", Role: "admin", Clusters: []string{"amber"}},
			signin.Group{Name: "watches", Role: "viewer", Clusters: []string{"amber", "birch"}})
	}
}

// cookies is the Cookie header of a browser that has had only this reply.
func (r response) cookies() string {
	var pairs []string
	for _, line := range r.Header().Values("Set-Cookie") {
		if c := must(http.ParseSetCookie(line)); c.MaxAge > 0 {
			pairs = append(pairs, c.Name+"="+c.Value)
		}
	}
	return strings.Join(pairs, "; ")
}

// visitProvider goes as far as the provider's answer. It gives the path that leads back, and the browser's cookies.
func (r *rig) visitProvider(next string) (back, cookies string) {
	r.t.Helper()
	begun := r.call("", http.MethodGet, signInPath+"?next="+url.QueryEscape(next), nil).is(http.StatusSeeOther)
	answer, err := http.DefaultTransport.RoundTrip(must(http.NewRequest(http.MethodGet, begun.Header().Get("Location"), nil)))
	must(0, err)
	defer answer.Body.Close()
	return must(answer.Location()).RequestURI(), begun.cookies()
}

func (r *rig) open(path, cookies string) response {
	return r.call("", http.MethodGet, path, nil, "Cookie", cookies)
}

func (r *rig) signIn() response { return r.open(r.visitProvider("/")) }

// replica is another server on the same database.
func (r *rig) replica(change func(*Options)) *rig {
	o := r.Options
	o.Metrics = prometheus.NewRegistry()
	change(&o)
	return &rig{Handler: must(New(o)), t: r.t, admin: r.admin}
}

func TestASignInEndsOnAnyReplicaAndIsAudited(t *testing.T) {
	p := fakeoidc.Start(t)
	r := newRig(t, withProvider(p))
	p.Next("ann", "unrelated", "platform")
	done := r.replica(func(*Options) {}).open(r.visitProvider("/nodes?q=a b&page=2")).is(http.StatusSeeOther)
	if to := done.Header().Get("Location"); to != "/nodes?q=a b&page=2" {
		t.Errorf("led to %q", to)
	}
	ann := done.cookies()
	r.open("/access", ann).is(http.StatusOK, "ann@example.com")
	r.call("", http.MethodDelete, prefix+"/nodes/"+r.node("a").id, nil, "Cookie", ann).is(http.StatusOK)
	entries := read[api.AuditPage](r.get("/audit")).Entries
	if removal, login := entries[0], entries[1]; removal.Actor != "ann@example.com" || login.Actor != removal.Actor ||
		!strings.HasSuffix(login.Detail, "by SSO, as subject id-of-ann in platform") {
		t.Errorf("the audit log has %+v", entries[:2])
	}
	r.call("", http.MethodPost, "/logout", nil, "Cookie", ann).is(http.StatusSeeOther)
	r.open(prefix+"/nodes", ann).is(http.StatusUnauthorized)

	for _, next := range []string{"//other.test", signInPath, "/" + strings.Repeat("x", 5000)} {
		p.Next("ann", "platform")
		if to := r.open(r.visitProvider(next)).is(http.StatusSeeOther).Header().Get("Location"); to != "/" {
			t.Errorf("%.20s led to %.20q", next, to)
		}
	}
}

func TestALoginEndsWithItsLifetimeItsGroupOrItsProvider(t *testing.T) {
	p := fakeoidc.Start(t)
	r := newRig(t, withProvider(p))
	p.Next("ann", "platform")
	ann := r.signIn().cookies()
	after := func(change func(*settings.Settings)) *rig {
		return r.replica(func(o *Options) { o.Settings = must(settings.Parse(nil, withProvider(p), change)) })
	}
	after(func(s *settings.Settings) { s.SignIn.Groups[0].Role = "viewer" }).open(prefix+"/tokens", ann).is(http.StatusForbidden)
	for _, change := range []func(*settings.Settings){
		func(s *settings.Settings) { s.SignIn.Groups = s.SignIn.Groups[1:] },
		func(s *settings.Settings) { s.SignIn.Issuer += "/other" },
		func(s *settings.Settings) { s.SignIn = nil },
	} {
		after(change).open(prefix+"/nodes", ann).is(http.StatusUnauthorized)
	}
	r.open(prefix+"/tokens", ann).is(http.StatusOK)
	r.ahead.Store(int64(r.Settings.LoginLifetime))
	r.open(prefix+"/tokens", ann).is(http.StatusUnauthorized)
}

func (r response) letsNobodyIn(status int, phrases ...string) {
	r.t.Helper()
	if r.is(status, append(phrases, `id="sso"`, `id="token"`)...); r.cookies() != "" {
		r.t.Errorf("%s set %s", r.what, r.cookies())
	}
}

func TestAnAnswerCountsOnlyOnceAndInItsOwnBrowser(t *testing.T) {
	p := fakeoidc.Start(t)
	r := newRig(t, withProvider(p))
	visit := func() (back, cookies string) {
		p.Next("ann", "platform")
		return r.visitProvider("/")
	}
	back, cookies := visit()
	_, others := visit()
	r.open(back, "").letsNobodyIn(http.StatusBadRequest, "sign in again")
	r.open(back, others).letsNobodyIn(http.StatusBadRequest, "sign in again")
	r.open(callbackPath, "").letsNobodyIn(http.StatusBadRequest, "sign in again")
	r.open(back+"&error=access_denied&error_description=<b>no", cookies).letsNobodyIn(http.StatusForbidden, "&lt;b&gt;no")
	r.open(back, cookies).is(http.StatusSeeOther)
	r.open(back, cookies).letsNobodyIn(http.StatusBadGateway)
	for _, part := range []string{"nonce=", "verifier="} {
		back, cookies = visit()
		r.open(back, strings.Replace(cookies, part, part+"x", 1)).letsNobodyIn(http.StatusBadGateway)
	}
}

func TestAPersonWithoutARoleIsToldWhy(t *testing.T) {
	p := fakeoidc.Start(t)
	r := newRig(t, withProvider(p))
	p.Next("bob", "sales", "Platform")
	r.signIn().letsNobodyIn(http.StatusForbidden, "bob@example.com", "none of your groups", "sales")
	p.Next("bob")
	r.signIn().letsNobodyIn(http.StatusForbidden, "bob@example.com", "sent no groups")
}

// said is a person of whom the provider says exactly this, in the ID token and as user info.
type said struct{ token, info map[string]any }

func (said) ID() string                          { return "1" }
func (s said) Userinfo([]string) ([]byte, error) { return json.Marshal(s.info) }

func (s said) Claims(_ []string, base *mockoidc.IDTokenClaims) (jwt.Claims, error) {
	claims := jwt.MapClaims{}
	err := json.Unmarshal(must(json.Marshal(base)), &claims)
	for name, value := range s.token {
		claims[name] = value
	}
	return claims, err
}

func TestClaimsAsProvidersSendThem(t *testing.T) {
	type claims = map[string]any
	p := fakeoidc.Start(t)
	r, in := newRig(t, withProvider(p)), []string{"platform"}
	for _, c := range []struct {
		claim string
		said
		name string // empty if refused
	}{
		{"groups", said{nil, claims{"sub": "1", "email": "a@b.test", "groups": in}}, "a@b.test"},
		{"groups", said{claims{"groups": "platform", "preferred_username": "ann", "email": "a@b.test", "email_verified": false}, nil}, "ann"},
		{"realm.roles", said{claims{"realm": claims{"roles": in}}, claims{"sub": "1"}}, "1"},
		{"https://a.test/groups", said{claims{"https://a.test/groups": []any{7, "platform"}, "email": "a@b.test"}, nil}, "a@b.test"},
		{"groups", said{nil, claims{"sub": "2", "groups": in}}, ""},
		{"groups", said{claims{"groups": in, "email": "a@b.test", "aud": "another client"}, nil}, ""},
		{"groups", said{claims{"groups": in, "email": "a@b.test", "iss": "https://other.test"}, nil}, ""},
		{"groups", said{claims{"groups": in, "email": "a@b.test", "exp": time.Now().Unix() - 600}, nil}, ""},
	} {
		r.Settings.SignIn.GroupsClaim = c.claim
		if p.QueueUser(c.said); c.name == "" {
			r.signIn().letsNobodyIn(http.StatusBadGateway)
		} else {
			r.open("/access", r.signIn().is(http.StatusSeeOther).cookies()).is(http.StatusOK, "<bdi>"+c.name+"</bdi>")
		}
	}
}

func TestGroupsAreAskedForOnlyWhereTheyAreOffered(t *testing.T) {
	p := fakeoidc.Start(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			reply := httptest.NewRecorder()
			next.ServeHTTP(reply, r)
			_, _ = w.Write(bytes.ReplaceAll(reply.Body.Bytes(), []byte(`"groups"`), []byte(`"phone"`)))
		})
	})
	r := newRig(t, withProvider(p))
	for want, scopes := range map[string][]string{"openid profile email": nil, "openid roles": {"roles"}} {
		r.Settings.SignIn.Scopes = scopes
		asked := must(url.Parse(r.open(signInPath, "").is(http.StatusSeeOther).Header().Get("Location"))).Query()
		if asked.Get("scope") != want || asked.Get("code_challenge_method") != "S256" {
			t.Errorf("asked for %v, want the scope %s", asked, want)
		}
	}
}

func TestAWrongSecretIsNotLoggedAndANewOneNeedsNoRestart(t *testing.T) {
	p, log := fakeoidc.Start(t), new(bytes.Buffer)
	r := newRig(t, withProvider(p)).replica(func(o *Options) { o.Log = zerolog.New(log) })
	file := r.Settings.SignIn.ClientSecretFile
	try := func(secret string) response {
		must(0, os.WriteFile(file, []byte(secret), 0o600))
		p.Next("ann", "platform")
		return r.signIn()
	}
	refused := try("hunter2")
	refused.letsNobodyIn(http.StatusBadGateway)
	if text := log.String() + refused.Body.String(); strings.Contains(text, "hunter2") || !strings.Contains(text, "invalid_client") {
		t.Errorf("the log has %s", log)
	}
	try("\ufeff" + p.ClientSecret + "\r\n").is(http.StatusSeeOther)

	must(0, os.Remove(file))
	o := r.Options
	o.Metrics = prometheus.NewRegistry()
	if _, err := New(o); err == nil || !strings.Contains(err.Error(), "client_secret_file") {
		t.Errorf("a start without the secret: %v", err)
	}
}

func TestTokensWorkWhileTheProviderIsDown(t *testing.T) {
	p := fakeoidc.Start(t)
	r := newRig(t, withProvider(p))
	p.QueueError(&mockoidc.ServerError{Code: http.StatusServiceUnavailable})
	r.open("/", r.cookie(r.admin)).is(http.StatusOK)
	r.open(signInPath, "").letsNobodyIn(http.StatusBadGateway, "log in with a token")
	p.Next("ann", "platform")
	ann := r.signIn().is(http.StatusSeeOther).cookies()

	must(0, p.Shutdown())
	restarted := r.replica(func(*Options) {})
	restarted.open(signInPath, "").letsNobodyIn(http.StatusBadGateway, "log in with a token")
	restarted.open("/", restarted.cookie(r.admin)).is(http.StatusOK)
	restarted.open("/", ann).is(http.StatusOK)
}

func TestWithoutAProviderThereIsNoSignIn(t *testing.T) {
	r := newRig(t)
	if page := r.open("/login", "").is(http.StatusOK).Body.String(); strings.Contains(page, "SSO") {
		t.Error(page)
	}
	r.open(signInPath, r.cookie(r.admin)).is(http.StatusNotFound)
}
