package httpapi

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/controlplane/store"
	"highwater/internal/api"
	"highwater/internal/lab/fakeoidc"
)

// use is a request to a route that admits people who have only some clusters. In its query and its body,
// CLUSTER, NODE, COMMAND and BATCH stand for those of each site in turn. id is one of these too, for the path.
type use struct {
	route, id, query, body string
	// lists says that the reply names every site that the person sees. unnamed is a site that it cannot name.
	lists   bool
	unnamed string
	// named says that the request cannot be about the nodes of no cluster.
	named bool
}

// uses needs a row for each route that is marked byCluster. A row with a placeholder must work at the sites where the person has
// the route's role, and be refused at the others. No reply may tell of a site that the person does not see.
func uses() []use {
	return []use{
		{route: "GET /fleet", lists: true},
		{route: "GET /fleet", query: "cluster=CLUSTER", named: true},
		{route: "GET /nodes", lists: true},
		{route: "GET /nodes", query: "q=-1&sort=size", lists: true},
		{route: "GET /nodes", query: "name=cedar-1"},
		{route: "GET /nodes", query: "cluster=CLUSTER", named: true},
		{route: "GET /nodes/{id}", id: "NODE"},
		{route: "GET /nodes/{id}/series", id: "NODE"},
		{route: "GET /events", lists: true},
		{route: "GET /events", query: "cluster=CLUSTER", named: true},
		{route: "GET /alerts", lists: true},
		{route: "GET /spend", query: "by=node", lists: true},
		{route: "GET /spend", query: "by=month", lists: true, unnamed: "stray"},
		{route: "GET /spend", query: "cluster=CLUSTER", named: true},
		{route: "GET /spend.csv", query: "by=node", lists: true},
		{route: "GET /spend.csv", query: "cluster=CLUSTER", named: true},
		{route: "GET /commands", lists: true},
		{route: "GET /commands/{id}", id: "COMMAND"},
		{route: "POST /nodes/{id}/commands", id: "NODE", body: `{"verb": "pause"}`},
		{route: "GET /cluster-commands", lists: true, unnamed: "stray"},
		{route: "GET /cluster-commands/{id}", id: "BATCH", named: true},
		{route: "POST /cluster-commands", body: `{"verb": "pause", "cluster": "CLUSTER"}`, named: true},
		{route: "POST /enrolments", body: `{"name": "NODE", "secret": "secret-of-a-new-node-beside-NODE", "cluster": "CLUSTER"}`, named: true},
		{route: "GET /policies", lists: true, unnamed: "stray"},
		{route: "GET /policy", query: "cluster=CLUSTER", named: true},
		{route: "POST /policy", body: `{"cluster": "CLUSTER", "set": {"max_size": "1T"}}`, named: true},
		{route: "GET /budgets", lists: true, unnamed: "stray"},
		{route: "GET /openapi.json"},
		{route: "DELETE /nodes/{id}", id: "NODE"}, // last, since the nodes are gone then
	}
}

// site is a cluster with one node. Its word is in all of its names.
type site struct {
	word, cluster, command, batch string
	node
	used api.Size
}

func (r *rig) site(word, cluster string, used api.Size) site {
	s := site{word: word, cluster: cluster, used: used, node: node{secret: rand.Text()}}
	r.post(r.enrol, "/enrolments", api.Enrolment{Name: word + "-1", Secret: s.secret}).is(http.StatusOK)
	r.post(s.secret, "/reports", api.Report{
		Sent: time.Now(), Digest: "1", State: &api.NodeState{Cluster: cluster, Status: api.Status{
			Mounts: []api.Mount{{Path: "/" + word}}, Conditions: []api.Condition{{Name: word + "-trouble", Severity: api.Warning}},
		}},
		Samples: []api.Sample{{Path: "/" + word, Size: 100 * api.GiB, Used: used}},
		Events:  []api.Event{{ID: "1", Time: time.Now(), Path: "/" + word, Kind: api.EventGrow, From: api.GiB, To: api.GiB + used}},
	}).is(http.StatusOK)
	must(0, r.Fleet.Refresh(r.t.Context()))
	s.id = r.Fleet.Known(store.HashOf(s.secret)).ID
	s.command = read[api.FleetCommand](r.post(r.admin, "/nodes/"+s.id+"/commands", `{"verb": "resume"}`)).ID
	if cluster != "" {
		r.post(r.admin, "/budgets", api.BudgetRequest{Cluster: cluster, Monthly: 100}).is(http.StatusOK)
		s.batch = read[api.ClusterCommand](r.post(r.admin, "/cluster-commands", api.ClusterCommandRequest{Cluster: cluster, Verb: "resume"})).ID
	}
	return s
}

// sites have sizes whose sum tells which were added, and spend and an alert each.
func (r *rig) sites() []site {
	sites := []site{
		r.site("amber", "amber", api.GiB), r.site("birch", "birch", 2*api.GiB),
		r.site("cedar", "cedar", 4*api.GiB), r.site("stray", "", 8*api.GiB),
	}
	spends, firing := store.Spends{}, api.AlertList{Total: len(sites)}
	for _, s := range sites {
		spends[store.Spender{Cluster: s.cluster, ID: s.id, Name: s.word + "-1"}] = store.Spend{Growth: float64(s.used)}
		firing.Alerts = append(firing.Alerts, api.Alert{Key: s.id, Node: s.word + "-1", Cluster: s.cluster})
	}
	must(0, r.Store.SaveDocument(r.t.Context(), "alerts", firing))
	ctx, done := context.WithCancel(r.t.Context())
	r.Store.Lead(ctx, func(ctx context.Context, lease *store.Lease) {
		defer done()
		must(0, lease.Charge(ctx, map[int64]store.Spends{time.Now().Unix() / 86400 * 86400: spends}, nil))
	})
	return sites
}

// visitor has a token, or else signs in with groups. sees, runs and enrols are the words of the sites where they have each role.
type visitor struct {
	token              api.TokenRequest
	groups             []string
	sees, runs, enrols string
}

const everywhere = "amber birch cedar stray"

func (v visitor) has(role api.Role, words string) bool {
	return strings.Contains(map[api.Role]string{api.RoleViewer: v.sees, api.RoleAdmin: v.runs, api.RoleEnrol: v.enrols}[role], words)
}

func TestEveryRouteForEachRoleAndScope(t *testing.T) {
	t.Parallel()
	token := func(role api.Role, clusters ...string) api.TokenRequest {
		return api.TokenRequest{Name: "visitor", Role: role, Clusters: clusters}
	}
	for name, v := range map[string]visitor{
		"viewer of the fleet":               {token: token(api.RoleViewer), sees: everywhere},
		"admin of the fleet":                {token: token(api.RoleAdmin), sees: everywhere, runs: everywhere},
		"viewer of one":                     {token: token(api.RoleViewer, "amber"), sees: "amber"},
		"admin of one":                      {token: token(api.RoleAdmin, "birch"), sees: "birch", runs: "birch"},
		"viewer of two":                     {token: token(api.RoleViewer, "cedar", "amber"), sees: "amber cedar"},
		"admin of two":                      {token: token(api.RoleAdmin, "amber", "birch"), sees: "amber birch", runs: "amber birch"},
		"admin of an empty one":             {token: token(api.RoleAdmin, "empty"), sees: "empty", runs: "empty"},
		"enrolment to two":                  {token: token(api.RoleEnrol, "amber", "birch"), enrols: "amber birch"},
		"person who runs the fleet":         {groups: []string{"watches", "platform"}, sees: everywhere, runs: everywhere},
		"person who runs one of two":        {groups: []string{"watches", "runs amber"}, sees: "amber birch", runs: "amber"},
		"person who runs one, and sees all": {groups: []string{"everyone", "runs amber"}, sees: everywhere, runs: "amber"},
	} {
		t.Run(name, func(t *testing.T) {
			p := fakeoidc.Start(t)
			s := scoped{rig: newRig(t, withProvider(p)), visitor: v}
			if p.Next("ann", v.groups...); v.groups != nil {
				s.credential = []string{"Cookie", s.signIn().cookies()}
			} else {
				s.credential = []string{"Authorization", "Bearer " + read[api.Token](s.post(s.admin, "/tokens", v.token)).Secret}
			}
			s.all = s.sites()
			if v.sees != "" {
				s.checkSums()
				s.checkPages()
			}
			s.checkRoutes()
		})
	}
}

type scoped struct {
	*rig
	visitor
	credential []string
	all        []site
}

// ask fails the test if the reply tells of a site that the visitor does not see, in other words than the request's.
func (s scoped) ask(method, path, body string) response {
	s.t.Helper()
	got := s.call("", method, path, body, s.credential...)
	for _, site := range s.all {
		for _, word := range []string{site.word, site.id} {
			if !s.has(api.RoleViewer, site.word) && !s.has(api.RoleEnrol, site.word) && strings.Contains(got.Body.String(), word) &&
				(got.Code == http.StatusOK || !strings.Contains(path+body, word)) {
				s.t.Errorf("%s tells of %s: %.400s", got.what, site.word, got.Body)
			}
		}
	}
	return got
}

func (s scoped) checkRoutes() {
	byCluster := map[string]Route{}
	for _, route := range s.Routes() {
		method, path := route.example()
		name := route.Method + " " + strings.TrimPrefix(route.Path, prefix)
		switch {
		case route.Role == Open, route.ByCluster && route.Page && s.sees != "" && route.Path != "/logout":
		case route.Path == "/logout" && s.sees != "":
			defer func() { s.ask(method, path, "").is(http.StatusSeeOther) }()
		case route.Path == "/api/" && s.sees != "":
			s.ask(method, path, "").is(http.StatusNotFound)
		case route.Page, route.Path == "/api/":
			s.ask(method, path, "").is(http.StatusForbidden)
		case route.ByCluster:
			if byCluster[name] = route; !slices.ContainsFunc(uses(), func(u use) bool { return u.route == name }) {
				s.t.Errorf("%s admits people who have only some clusters: add a row for it to uses", name)
			}
		case !s.has(route.Role, everywhere):
			s.ask(method, path, "").is(http.StatusForbidden, "needs the role")
		default:
			if got := s.ask(method, path, ""); got.Code == http.StatusForbidden || got.Code == http.StatusUnauthorized || got.Code >= 500 {
				s.t.Errorf("%s: %d %.200s", name, got.Code, got.Body)
			}
		}
	}
	for _, u := range uses() {
		route, found := byCluster[u.route]
		if !found {
			s.t.Fatalf("%s is not a route that is marked byCluster", u.route)
		}
		for _, site := range s.all {
			if site.cluster != "" || !u.named {
				s.checkUse(route, u, site)
			}
		}
	}
}

func (s scoped) checkUse(route Route, u use, at site) {
	fill := strings.NewReplacer("CLUSTER", at.cluster, "NODE", at.id, "COMMAND", at.command, "BATCH", at.batch).Replace
	path := strings.NewReplacer("{id}", u.id).Replace(route.Path) + "?" + u.query
	got := s.ask(route.Method, fill(path), fill(u.body))
	switch general := fill(path+u.body) == path+u.body; {
	case s.sees == "" && route.Role != api.RoleEnrol:
		got.is(http.StatusForbidden)
	case u.lists && s.has(api.RoleViewer, at.word) && at.word != u.unnamed:
		got.is(http.StatusOK, at.word)
	case general || s.has(route.Role, at.word):
		got.is(http.StatusOK)
	case got.Code != http.StatusForbidden && got.Code != http.StatusNotFound:
		s.t.Errorf("%s at %s: %d %.200s", got.what, at.word, got.Code, got.Body)
	}
}

// checkSums looks at the figures, which name no site.
func (s scoped) checkSums() {
	var used api.Size
	var nodes int
	for _, site := range s.all {
		if s.has(api.RoleViewer, site.word) {
			used, nodes = used+site.used, nodes+1
		}
		s.ask(http.MethodGet, prefix+"/events?node="+site.id, "").is(http.StatusOK)
		s.ask(http.MethodGet, prefix+"/commands?node="+site.id, "").is(http.StatusOK)
	}
	get := func(path string) response { return s.ask(http.MethodGet, prefix+path, "") }
	o, last := read[api.Fleet](get("/fleet")), new(0.0)
	if n := len(o.Series.Used); o.Series.Used[n-1] != nil {
		last = o.Series.Used[n-1]
	}
	got := []any{
		o.Used, o.Grown, api.Size(*last), api.Size(read[api.SpendReport](get("/spend")).Total.Growth),
		o.Live, read[api.NodePage](get("/nodes")).Total, read[api.AlertList](get("/alerts")).Total,
	}
	if want := []any{used, used, used, used, nodes, nodes, nodes}; !slices.Equal(got, want) {
		s.t.Errorf("the sums are %s, want %s", must(json.Marshal(got)), must(json.Marshal(want)))
	}
	if got := get("/spend.csv?no_cluster=true"); (got.Code == http.StatusOK) != s.has(api.RoleViewer, everywhere) {
		s.t.Errorf("the spend of no cluster: %d", got.Code)
	}
}

func (s scoped) checkPages() {
	needs := map[string]api.Role{"/warehouses": api.RoleViewer, "/orphans": api.RoleViewer, "/audit": api.RoleAdmin, "/access": api.RoleAdmin}
	for _, pattern := range s.Dashboard.Pages() {
		_, path := Route{Path: pattern}.example()
		section := strings.TrimSuffix(path, "/some-id")
		open := needs[section] == "" || s.has(needs[section], everywhere)
		page := s.ask(http.MethodGet, path, "")
		if (page.Code == http.StatusOK) != open || strings.Contains(page.Body.String(), `href="`+section+`"`) != open {
			s.t.Errorf("%s: %d, and it should be open and linked: %t", path, page.Code, open)
		}
	}
}
