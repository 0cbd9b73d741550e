package demand

import (
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"highwater/internal/warehouse"
)

// impalaCluster is coordinators by host. One that is missing refuses connections.
type impalaCluster struct {
	mu    sync.Mutex
	hosts map[string]pages
	// signedIn is the hosts that were sent credentials.
	signedIn []string
}

func (c *impalaCluster) RoundTrip(r *http.Request) (*http.Response, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.Header.Get("Authorization") != "" {
		c.signedIn = append(c.signedIn, r.URL.Hostname())
	}
	if p := c.hosts[r.URL.Hostname()]; p != nil {
		return p.RoundTrip(r)
	}
	return nil, syscall.ECONNREFUSED
}

// newImpalaCluster lists only url. Coordinator a has never had a query, so it shows no pool, and b runs two.
func newImpalaCluster(t *testing.T, url string) (*impalaCluster, Source) {
	a := impalaQuiet(t).set("/admission", `{"statestore_admission_control_time_since_last_update_ms":1,"resource_pools":[]}`)
	c := &impalaCluster{hosts: map[string]pages{
		"coordinator-a": impalaWithSecondCoordinator(a), "coordinator-b": impalaWithSecondCoordinator(pagesOf(t, "impala")),
	}}
	source, err := newImpala(ImpalaSettings{Connection: Connection{URL: url, User: "highwater", PasswordFile: fileWith(t, "secret")}})
	if err != nil {
		t.Fatal(err)
	}
	source.(*impala).coordinators[0].http.Transport = c
	return c, source
}

// stopsWithinAnHour lets the scaler's rules decide on the source's readings of one running group.
func stopsWithinAnHour(t *testing.T, source Source, graceful bool) bool {
	rules, group := warehouse.DefaultRules(), pagesGroups(1)[0]
	group.Graceful = graceful
	var memory warehouse.Memory
	for at := time.Duration(0); at < time.Hour; at += 2 * rules.Interval {
		seen := warehouse.Observation{At: time.Unix(1e9, 0).Add(at), Groups: []warehouse.Group{{Supply: group}}}
		if d, err := source.Read(t.Context(), []warehouse.Supply{group}); err != nil {
			seen.DemandError = err.Error()
		} else {
			seen.Demand = &d
		}
		var decision warehouse.Decision
		decision, memory = warehouse.Decide(rules, memory, seen)
		if slices.ContainsFunc(decision.Calls, func(a warehouse.Action) bool { return a.Verb == warehouse.Stop && a.Group == 0 }) {
			return true
		}
	}
	return false
}

func TestImpalaQueryOnAnUnlistedCoordinatorStopsNothing(t *testing.T) {
	for _, graceful := range []bool{false, true} {
		c, source := newImpalaCluster(t, "http://coordinator-a:25000")
		if stopsWithinAnHour(t, source, graceful) {
			t.Error("stopped under the other coordinator's queries")
		}
		if delete(c.hosts, "coordinator-b"); stopsWithinAnHour(t, source, graceful) {
			t.Error("stopped while the other coordinator could not be read")
		}
		if c.hosts["coordinator-b"] = c.hosts["coordinator-a"]; !stopsWithinAnHour(t, source, graceful) {
			t.Error("never stopped, though both coordinators were idle")
		}
	}
}

func TestImpalaCountsEachDiscoveredCoordinatorOnce(t *testing.T) {
	for _, url := range []string{"http://coordinator-a:25000", "http://proxy:25000"} {
		c, source := newImpalaCluster(t, url)
		c.hosts["proxy"] = c.hosts["coordinator-b"]
		pagesShow(t, source, pagesGroups(2), "running 2, waiting 2 [1m34s 5.012s]", "busy map[0:2 1:0]", "arrived 41.")
	}
}

func TestImpalaPartialViewShowsWorkButNeverIdleness(t *testing.T) {
	c, source := newImpalaCluster(t, "http://coordinator-a:25000")
	busy := c.hosts["coordinator-b"]
	delete(c.hosts, "coordinator-b")
	pagesShow(t, source, pagesGroups(2), "error: ",
		"name all 2 in url and coordinators (http://coordinator-b:25000, http://coordinator-a:25000)")
	c.hosts["coordinator-a"] = busy
	pagesShow(t, source, pagesGroups(2), "running 2, waiting 2", "busy map[],")
}

func TestImpalaSendsCredentialsOnlyToListedCoordinatorsAndMembers(t *testing.T) {
	for web, want := range map[string]bool{
		"https://10.0.0.4:25000": true, "http://10.0.0.4:25000": false, "https://ip-10-0-0-4.example.com:25000": false,
		"https://coordinator-b:25000": false,
	} {
		c, source := newImpalaCluster(t, "https://coordinator-a:25000")
		c.hosts["coordinator-a"] = c.hosts["coordinator-a"].
			with("/backends", `"is_coordinator":true}`, `"is_coordinator":true,"webserver_url":"`+web+`"}`)
		_, _ = source.Read(t.Context(), pagesGroups(1)) // only the requests matter
		if got := slices.ContainsFunc(c.signedIn, func(host string) bool { return host != "coordinator-a" }); got != want {
			t.Errorf("%s: credentials went to %v", web, c.signedIn)
		}
	}
}
