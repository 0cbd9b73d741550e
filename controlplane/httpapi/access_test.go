package httpapi

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"highwater/controlplane/settings"
	"highwater/internal/api"
)

func behindProxy(s *settings.Settings) { s.TLS.Proxy, s.PublicURL = true, "https://Highwater.test/" }

func TestTokensAndTheirLoginsEnd(t *testing.T) {
	r := newRig(t)
	expiring, revoked, lasting := r.token(api.RoleViewer, 60), r.token(api.RoleAdmin, 0), r.token(api.RoleViewer, 0)
	enrolment := r.token(api.RoleEnrol, 60)
	cookies := map[string]string{}
	for _, token := range []api.Token{expiring, revoked, lasting} {
		cookies[token.ID] = r.cookie(token.Secret)
	}
	check := func(token api.Token, bearer, cookie int) {
		t.Helper()
		r.call(token.Secret, http.MethodGet, prefix+"/nodes", nil).is(bearer)
		r.call("", http.MethodGet, prefix+"/nodes", nil, "Cookie", cookies[token.ID]).is(cookie)
	}
	check(expiring, 200, 200)
	check(revoked, 200, 200)
	r.call(r.admin, http.MethodDelete, prefix+"/tokens/"+revoked.ID, nil).is(http.StatusOK)
	check(revoked, 401, 401)
	r.ahead.Store(int64(61 * time.Second))
	check(expiring, 401, 401)
	check(lasting, 200, 200)
	r.logIn(expiring.Secret, "/").is(http.StatusUnauthorized, "has expired")
	r.post(enrolment.Secret, "/enrolments", api.Enrolment{Name: "late", Secret: strings.Repeat("s", 32)}).is(http.StatusUnauthorized)
	r.ahead.Store(int64(r.Settings.LoginLifetime + time.Minute))
	check(lasting, 200, 401)
}

func TestLogoutEndsTheLoginOnTheServer(t *testing.T) {
	r := newRig(t)
	cookie := r.cookie(" " + r.admin + "\r\n")
	r.call("", http.MethodGet, "/", nil, "Cookie", cookie).is(http.StatusOK, "the admin")
	r.call("", http.MethodPost, "/logout", nil, "Cookie", cookie).is(http.StatusSeeOther)
	if to := r.call("", http.MethodGet, "/nodes?q=a%26b",
		nil, "Cookie", cookie).is(http.StatusSeeOther).Header().Get("Location"); to != "/login?next=%2Fnodes%3Fq%3Da%2526b" {
		t.Errorf("sent to %s", to)
	}
}

func TestAgentsCannotLogIn(t *testing.T) {
	r := newRig(t)
	for _, token := range []string{r.enrol, r.node("a").secret} {
		if got := r.logIn(token, "/").is(http.StatusForbidden, "for agents"); got.Header().Get("Set-Cookie") != "" ||
			strings.Contains(got.Body.String(), token) {
			t.Error("the refusal set a cookie, or repeated the token")
		}
	}
}

func TestLoginLeadsOnlyToThisServer(t *testing.T) {
	r := newRig(t)
	for next, want := range map[string]string{
		"/nodes/a?from=1&to=2": "/nodes/a?from=1&to=2", "": "/", "nodes": "/", "//other.test": "/", `/\other.test`: "/", "/\t/other.test": "/",
		"https://other.test/": "/", "javascript:x": "/", "/a\r\nSet-Cookie: x": "/",
		"/login": "/", "///other.test": "/", `/x/../\other.test`: "/",
	} {
		if got := r.logIn(r.admin, next).is(http.StatusSeeOther).Header().Get("Location"); got != want {
			t.Errorf("next=%q led to %q", next, got)
		}
	}
}

func TestCookieAndHeadersUnderTLS(t *testing.T) {
	r := newRig(t, behindProxy)
	got := r.logIn(r.admin, "/", "Host", "inner.test", "Origin", "https://highwater.test").is(http.StatusSeeOther)
	c := must(http.ParseSetCookie(got.Header().Get("Set-Cookie")))
	if c.Name != "__Host-highwater" || !c.Secure || !c.HttpOnly ||
		c.SameSite != http.SameSiteLaxMode || c.Path != "/" || strings.Contains(c.Value, r.admin) {
		t.Errorf("the cookie is %v", c)
	}
	for _, path := range []string{"/login", "/", "/static/mark.svg", prefix + "/nodes", "/nowhere"} {
		header := r.call(r.admin, http.MethodGet, path, nil).Header()
		for name, part := range map[string]string{
			"Content-Security-Policy": "default-src 'none'", "X-Content-Type-Options": "nosniff", "Strict-Transport-Security": "max-age",
		} {
			if !strings.Contains(header.Get(name), part) || strings.Contains(header.Get(name), "unsafe") {
				t.Errorf("%s has %s: %q", path, name, header.Get(name))
			}
		}
	}
}

func TestWithoutTLSOnlyItsOwnNamesAreServed(t *testing.T) {
	r := newRig(t, func(s *settings.Settings) { s.PublicURL = "http://tunnel.test:8470" })
	for host, status := range map[string]int{
		"localhost:9000": 200, "127.0.0.1": 200, "[::1]:8470": 200,
		"Tunnel.test:8470": 200, "rebound.test:8470": 421, "localhost.rebound.test": 421,
	} {
		r.call("", http.MethodGet, "/login", nil, "Host", host).is(status)
		r.call(r.admin, http.MethodGet, prefix+"/nodes", nil, "Host", host).is(status)
		r.call("", http.MethodGet, "/healthz", nil, "Host", host).is(http.StatusOK)
	}
}

// exhaust repeats a call until it is refused for its rate.
func exhaust(t *testing.T, call func() response, phrase string) (passed int) {
	t.Helper()
	for ; passed < 5000; passed++ {
		if got := call(); got.Code == http.StatusTooManyRequests {
			if got.is(got.Code, phrase).Header().Get("Retry-After") == "" {
				t.Error("no Retry-After")
			}
			return passed
		}
	}
	t.Fatal("there is no limit")
	return 0
}

func TestWrongTokensAreLimitedAndLockNobodyOut(t *testing.T) {
	r := newRig(t)
	old := r.node("old")
	if n := exhaust(t, func() response { return r.logIn("guess", "/") }, "wrong tokens"); n < failureBurst {
		t.Errorf("limited after %d failures", n)
	}
	exhaust(t, func() response { return r.call("guess", http.MethodGet, prefix+"/nodes", nil) }, "wrong tokens")
	// All of these come from the stranger's address.
	r.post(old.secret, "/reports", "{}").is(http.StatusOK)
	r.node("new")
	r.logIn(r.token(api.RoleViewer, 0).Secret, "/").is(http.StatusSeeOther)
	r.post("a node that a restored database has never seen", "/reports", "{}").is(http.StatusUnauthorized)
}

func TestFailuresCountByTheAddressThatTheProxySaw(t *testing.T) {
	r := newRig(t, behindProxy)
	exhaust(t, func() response {
		return r.logIn("guess", "/", "X-Forwarded-For", time.Now().Format("192.0.2.5")+", 2001:db8::1")
	}, "wrong tokens")
	r.logIn("typo", "/", "X-Forwarded-For", "2001:db8::1, 192.0.2.200").is(http.StatusUnauthorized)
}

func TestOneCredentialsRateLeavesOthersAlone(t *testing.T) {
	r := newRig(t)
	busy, quiet := r.node("busy"), r.node("quiet")
	exhaust(t, func() response { return r.call(busy.secret, http.MethodGet, prefix+"/inbox", nil) }, "10 requests a second")
	r.post(quiet.secret, "/reports", "{}").is(http.StatusOK)
	viewer := r.token(api.RoleViewer, 0).Secret
	exhaust(t, func() response { return r.call(viewer, http.MethodGet, prefix+"/nodes", nil) }, "100 requests a second")
	r.get("/nodes").is(http.StatusOK)
}

func TestANodeCannotHoldManyRequests(t *testing.T) {
	r := newRig(t)
	n, codes := r.node("a"), make([]int, 12)
	var calls sync.WaitGroup
	for i := range codes {
		calls.Go(func() { codes[i] = r.call(n.secret, http.MethodGet, prefix+"/inbox?wait=2", nil).Code })
	}
	calls.Wait()
	if slices.Sort(codes); codes[7] != http.StatusOK || codes[8] != http.StatusTooManyRequests {
		t.Errorf("got %v", codes)
	}
	r.post(n.secret, "/reports", "{}").is(http.StatusOK)
}

func TestBodiesHaveLimits(t *testing.T) {
	r := newRig(t)
	n := r.node("a")
	huge := `{"digest":"` + strings.Repeat("x", api.MaxReportBytes) + `"}`
	r.post(n.secret, "/reports", huge).is(http.StatusRequestEntityTooLarge, "1 MiB")
	r.call(n.secret, http.MethodPost, prefix+"/reports", huge, "Transfer-Encoding", "chunked").is(http.StatusRequestEntityTooLarge, "1048576")
	r.post(n.secret, "/reports",
		api.Report{Samples: make([]api.Sample, api.MaxReportSamples+1)}).is(http.StatusRequestEntityTooLarge, "2000 samples")
	r.post(n.secret, "/reports",
		api.Report{Events: make([]api.Event, api.MaxReportEvents+1)}).is(http.StatusRequestEntityTooLarge, "100 events")
	r.post(r.admin, "/tokens", huge[:maxBody+1]).is(http.StatusRequestEntityTooLarge, "16 KiB")
	r.logIn(huge[:maxBody+1], "/").is(http.StatusRequestEntityTooLarge, "16 KiB")
	r.logIn(huge[:maxBody+1], "/", "Transfer-Encoding", "chunked").is(http.StatusBadRequest, "16 KiB")
}

func TestBacklogsWaitForMemory(t *testing.T) {
	r := newRig(t)
	n := r.node("a")
	if !r.limits.reports.TryAcquire(reportBudget) {
		t.Fatal("a finished report still holds part of the budget")
	}
	if r.post(n.secret, "/reports", "{}").is(http.StatusServiceUnavailable, "busy").Header().Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	r.limits.reports.Release(reportBudget)
	r.post(n.secret, "/reports", "{}").is(http.StatusOK)
}

func TestTheAuditLogSaysWhoDidWhat(t *testing.T) {
	r := newRig(t)
	n := r.node("a")
	oncall := read[api.Token](r.post(r.admin, "/tokens", api.TokenRequest{Name: "oncall", Role: api.RoleAdmin}))
	cookie := r.cookie(oncall.Secret)
	r.call("", http.MethodPost, prefix+"/nodes/"+n.id+"/commands", `{"verb":"pause"}`, "Cookie", cookie).is(http.StatusOK)
	r.call(oncall.Secret, http.MethodDelete, prefix+"/nodes/"+n.id, nil).is(http.StatusOK)
	r.call(r.admin, http.MethodDelete, prefix+"/tokens/"+oncall.ID, nil).is(http.StatusOK)
	var got []string
	for _, e := range read[api.AuditPage](r.get("/audit?limit=5")).Entries {
		got = append(got, e.Actor+": "+e.Action+" "+e.Target)
	}
	if want := []string{
		"the admin: revoke token oncall", "oncall: delete node a", "oncall: pause a", "oncall: login ", "the admin: create token oncall",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if all := r.get("/audit").Body.String() + r.get("/tokens").Body.String(); strings.Contains(all, oncall.Secret) ||
		strings.Contains(all, r.enrol) {
		t.Error("a secret can be read back")
	}
}
