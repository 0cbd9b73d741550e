package httpapi

import (
	"cmp"
	"flag"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"highwater/internal/api"
)

func TestMain(m *testing.M) {
	flag.Bool("update", false, "write openapi.json anew")
	m.Run()
}

func (route Route) example() (method, path string) {
	return cmp.Or(route.Method, http.MethodPut), strings.NewReplacer("{id}", "some-id", "{$}", "").Replace(route.Path)
}

func TestEachRouteRefusesTheWrongRoleAndNoRole(t *testing.T) {
	r := newRig(t)
	viewer := r.token(api.RoleViewer, 0).Secret
	bearers := map[api.Role]string{api.RoleAdmin: r.admin, api.RoleViewer: viewer, api.RoleEnrol: r.enrol, api.RoleNode: r.node("a").secret}
	allowed := map[api.Role][]api.Role{
		api.RoleAdmin: {api.RoleAdmin}, api.RoleViewer: {api.RoleViewer, api.RoleAdmin},
		api.RoleEnrol: {api.RoleEnrol}, api.RoleNode: {api.RoleNode},
	}
	for _, route := range r.Routes() {
		if route.Role == Open {
			continue
		}
		if allowed[route.Role] == nil {
			t.Fatalf("%s has the role %q", route.Path, route.Role)
		}
		method, path := route.example()
		for _, headers := range [][]string{
			nil, {"Authorization", "Bearer wrong"}, {"Authorization", "Basic " + r.admin}, {"Cookie", "highwater=" + r.admin},
		} {
			r.limits.failures.Purge()
			if got := r.call("", method, path, nil, headers...); !route.Page {
				got.is(http.StatusUnauthorized, `"detail"`)
			} else if to := got.is(http.StatusSeeOther).Header().Get("Location"); !strings.HasPrefix(to, "/login?next=") {
				t.Errorf("%s sent a stranger to %q", path, to)
			}
		}
		for role, token := range bearers {
			ways := [][]string{{"Authorization", "Bearer " + token}}
			if role == api.RoleAdmin || role == api.RoleViewer {
				ways = append(ways, []string{"Cookie", r.cookie(token)})
			}
			for _, headers := range ways {
				got := r.call("", method, path, nil, headers...)
				if !slices.Contains(allowed[route.Role], role) {
					got.is(http.StatusForbidden, "needs the role "+string(route.Role))
				} else if got.Code == http.StatusUnauthorized || got.Code >= 500 ||
					strings.Contains(got.Body.String(), "needs the role") && route.Path != prefix+"/openapi.json" {
					t.Errorf("%s %s as %s by %s: %d %.200s", method, path, role, headers[0], got.Code, got.Body)
				}
			}
		}
	}
}

// The test above takes each route's role on trust. This one does not.
func TestRolesFollowTheRules(t *testing.T) {
	var open []string
	for _, route := range newRig(t).Routes() {
		changes := route.Method != "" && route.Method != http.MethodGet
		switch name := route.Method + " " + route.Path; {
		case route.Role == Open:
			open = append(open, name)
		case route.Role == api.RoleViewer && changes && route.Path != "/logout":
			t.Errorf("a viewer may %s", name)
		case route.Role != api.RoleAdmin && (strings.HasPrefix(route.Path, prefix+"/tokens") || route.Path == prefix+"/audit"):
			t.Errorf("%s is not kept to admins", name)
		}
	}
	want := []string{"GET /healthz", "GET /readyz", "GET /static/", "GET /login", "POST /login", "POST /api/v1/enrolments/iam"}
	if !slices.Equal(open, want) {
		t.Errorf("open are %q, want %q", open, want)
	}
}

func TestEachRouteThatChangesSomethingRefusesOtherSites(t *testing.T) {
	r := newRig(t)
	cookie := r.cookie(r.admin)
	for _, route := range r.Routes() {
		if method, path := route.example(); method != http.MethodGet {
			for _, from := range [][]string{
				{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://other.test"}, {"Origin", "null"},
			} {
				r.call("", method, path, "{}", append(from, "Cookie", cookie)...).is(http.StatusForbidden, "another site")
			}
		}
	}
	r.call("", http.MethodPost, prefix+"/tokens", api.TokenRequest{Name: "n", Role: api.RoleViewer},
		"Cookie", cookie, "Sec-Fetch-Site", "same-origin").is(http.StatusOK)
}

func TestOpenAPIFileIsCurrent(t *testing.T) {
	const file = "../../openapi.json"
	served := newRig(t).get("/openapi.json").is(http.StatusOK).Body.Bytes()
	if flag.Lookup("update").Value.String() == "true" {
		if err := os.WriteFile(file, served, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if stored, _ := os.ReadFile(file); !slices.Equal(stored, served) {
		t.Fatal("openapi.json is out of date: run go test ./controlplane/httpapi -run OpenAPI -update")
	}
}
