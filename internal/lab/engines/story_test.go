//go:build engines

package engines

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/controlplane/demand"
	"highwater/internal/api"
)

const suspendAfter = 8 * time.Second

// story is one warehouse's day. Its chapters share the engines, which are slow to start.
type story struct {
	cluster *cluster
	trino   *trino
	kubelet *kubelet
	line    *line
	server  *server
	// open is the queries whose clients have not yet read their results.
	open []*query
	// pods are those of the first two groups.
	pods [2]pod
	// changes is how often the Deployment had been changed when the server first started.
	changes int
	// leaving and staying are the groups' indexes, once the server has chosen one to go, and last is of the final start.
	leaving, staying, last int
}

func TestWarehouse(t *testing.T) {
	s := &story{trino: newTrino(t), cluster: newCluster(t)}
	port := freePort()
	s.cluster.useAccount("deployment-rbac.yaml", "highwater-trino-worker")
	check(t, s.cluster.upgradeTrino("--set", "server.workers=0,service.port="+port))
	_, s.changes = s.cluster.scale(trinoWorkers)
	s.kubelet, s.line = newKubelet(t, s.cluster, s.trino, port), newLine(t, s.trino.url)
	await(t, "the coordinator", func() bool { return s.trino.says(s.trino.url+"/v1/info", `"starting":false`) })
	s.server = newServer(t, fmt.Sprintf(`
warehouses:
  - name: bi
    size: 1
    slots: 3
    max_groups: 2
    policy: adaptive
    # Long queries are worth a group at once, and a patient target lets it go soon.
    query_time: 1h
    target_wait: 2h
    start_time: 15s
    suspend: %s
    interval: 1s
    source:
      trino: {url: %q, worker_url: "http://{host}:%s", grace_period: %s}
    target:
      kubernetes: {kubeconfig: %q, namespace: trino, deployment: trino-worker}
`, suspendAfter, s.line.url, s.kubelet.port, gracePeriod, s.cluster.kubeconfig))
	for _, chapter := range []struct {
		name string
		play func(*testing.T)
	}{
		{"a query wakes the suspended warehouse", s.wake},
		{"a resource group's queue adds no group", s.holdBack},
		{"load adds a group, whose worker takes tasks", s.grow},
		{"nothing stops while the source is down", s.goBlind},
		{"a drain outlasts its query and the server", s.drain},
		{"without a trusted hook the server drains the last group itself", s.dismiss},
		{"a query during the last drain gets another group", s.comeBack},
		{"the warehouse suspends", s.suspend},
		{"no query failed and no action was repeated", s.account},
	} {
		if !t.Run(chapter.name, chapter.play) {
			return
		}
	}
}

func (s *story) replicas() int {
	n, _ := s.cluster.scale(trinoWorkers)
	return n
}

// meet waits for a group's pod to have a process.
func (s *story) meet(t *testing.T, group int) {
	await(t, "a worker's process", func() bool {
		for _, p := range s.cluster.pods() {
			if p.Metadata.Annotations["highwater/group"] == fmt.Sprint(group) && p.Status.PodIP != "" {
				s.pods[group] = p
			}
		}
		return len(s.kubelet.runs(s.podOf(group))) > 0
	})
}

// only is the group that the Deployment has, when it has one.
func (s *story) only(t *testing.T) (group int) {
	var d struct {
		Metadata struct{ Annotations map[string]string }
	}
	check(t, s.cluster.call(http.MethodGet, trinoWorkers, "", &d))
	must(fmt.Sscanf(d.Metadata.Annotations["highwater/groups"], "%d=1", &group))
	return group
}

func (s *story) podOf(group int) string { return s.pods[group].Metadata.Name }

// stateOf is where a group's worker gives its state.
func (s *story) stateOf(group int) string {
	return fmt.Sprintf("http://%s:%s/v1/info/state", s.pods[group].Status.PodIP, s.kubelet.port)
}

func (s *story) finishAll(t *testing.T) {
	t.Helper()
	// A resource group admits its queue in an order of its own, and a query holds its slot until it is read.
	for _, q := range s.open {
		q.read()
	}
	for _, q := range s.open {
		q.finish(t)
	}
	s.open = nil
}

// spread leaves one more query open, with tasks on both workers.
func (s *story) spread(t *testing.T) {
	await(t, "a query on both workers", func() bool {
		q := s.trino.submit("ana", readTable)
		if len(q.workers(t)) == 2 {
			s.open = append(s.open, q)
			return true
		}
		q.finish(t)
		return false
	})
}

// refusesWeakUsers shows that Trino's empty list for such a user is not taken for idleness.
func (s *story) refusesWeakUsers(t *testing.T) {
	for user, want := range map[string]string{"weak": "let the user view all queries", "nobody": "let it read system information"} {
		if list := must(s.trino.ask(user, http.MethodGet, s.trino.url+"/v1/query", "")); list != "[]" {
			t.Fatalf("%s is not weak: it sees %.100s", user, list)
		}
		source := must(demand.New(demand.Settings{Trino: &demand.TrinoSettings{Connection: demand.Connection{URL: s.trino.url, User: user}}}))
		if d, err := source.Read(t.Context(), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s read %+v, %v", user, d, err)
		}
	}
}

func (s *story) wake(t *testing.T) {
	s.server.shows(t, "a suspended warehouse", func(w api.Warehouse) bool { return w.State == api.WarehouseSuspended })
	if s.replicas() != 0 {
		t.Fatal("a group runs")
	}
	q := s.trino.submit("ana", createTable)
	s.server.shows(t, "a waiting query and a starting group", func(w api.Warehouse) bool {
		return w.Demand != nil && w.Demand.Waiting == 1 && *w.Demand.WaitMax > 1 && w.Groups.Starting == 1
	})
	s.refusesWeakUsers(t)
	s.meet(t, 0)
	q.finish(t)
}

func (s *story) holdBack(t *testing.T) {
	s.open = append(s.open, s.trino.submit("etl", readTable))
	s.open[0].workers(t)
	for range 3 {
		s.open = append(s.open, s.trino.submit("etl", "SELECT 1"))
	}
	s.server.shows(t, "the limit", func(w api.Warehouse) bool {
		return w.Demand != nil && w.Demand.Running == 1 && w.Demand.Held == 3 &&
			w.Demand.Limit == "resource group all.etl's hardConcurrencyLimit of 1"
	})
	s.refusesWeakUsers(t)
	throughout(t, 3*time.Second, "one group runs", func() bool { return s.replicas() == 1 })
}

func (s *story) grow(t *testing.T) {
	for range 7 {
		s.open = append(s.open, s.trino.submit("ana", readTable))
	}
	s.meet(t, 1)
	s.kubelet.runs(s.podOf(1))[0].kill() // a crash on the way up only delays the group
	s.server.shows(t, "two ready groups", func(w api.Warehouse) bool { return w.Groups.Ready == 2 })
	s.spread(t)
	await(t, "the server to see who is busy", func() bool {
		groups := must(s.server.api.Warehouse(t.Context(), "bi")).Groups
		return groups[0].Busy != nil && *groups[0].Busy == 9 && *groups[1].Busy == 1
	})
}

func (s *story) goBlind(t *testing.T) {
	s.line.cut.Store(true)
	s.server.shows(t, "unknown demand", func(w api.Warehouse) bool { return w.State == api.WarehouseUnknown && len(w.Conditions) > 0 })
	s.finishAll(t)
	throughout(t, suspendAfter+2*time.Second, "both groups run", func() bool { return s.replicas() == 2 })
}

func (s *story) drain(t *testing.T) {
	s.spread(t)
	s.line.cut.Store(false)
	await(t, "a group to be stopped under the query", func() bool { return s.replicas() == 1 })
	s.server.process.kill()
	s.staying = s.only(t)
	s.leaving = 1 - s.staying
	await(t, "the preStop hook", func() bool { return s.trino.says(s.stateOf(s.leaving), "SHUTTING_DOWN") })
	s.server.start()

	runs := s.kubelet.runs(s.podOf(s.leaving))
	worker := runs[len(runs)-1]
	throughout(t, gracePeriod, "the worker runs", worker.alive)
	late := s.trino.submit("ana", readTable)
	if on := late.workers(t); !slices.Equal(on, []string{s.podOf(s.staying)}) {
		t.Errorf("a query during the drain ran on %v", on)
	}
	late.finish(t)
	throughout(t, gracePeriod+2*time.Second, "the worker outlives both grace periods",
		func() bool { return s.trino.says(s.stateOf(s.leaving), "SHUTTING_DOWN") })
	s.server.shows(t, "the new server to carry on", func(w api.Warehouse) bool { return *w.Groups == api.GroupCounts{Ready: 1, Draining: 1} })
}

func (s *story) dismiss(t *testing.T) {
	check(t,
		s.cluster.call(http.MethodPatch, core+"pods/"+s.podOf(s.staying), `{"metadata":{"annotations":{"highwater/prestop-drains":null}}}`, nil))
	s.finishAll(t)
	await(t, "the server's request to shut down", func() bool { return s.trino.says(s.stateOf(s.staying), "SHUTTING_DOWN") })
	if s.replicas() != 1 {
		t.Error("the group was stopped before it had drained")
	}
	await(t, "the drained group to be stopped", func() bool { return s.replicas() == 0 })
}

// Reported as trinodb/trino 9976: a shutdown cannot be cancelled when load comes back.
func (s *story) comeBack(t *testing.T) {
	q := s.trino.submit("ana", readTable)
	await(t, "a group to start", func() bool { return s.replicas() == 1 })
	s.last = s.only(t)
	q.finish(t)
}

func (s *story) suspend(t *testing.T) {
	s.server.shows(t, "a suspended warehouse",
		func(w api.Warehouse) bool { return w.State == api.WarehouseSuspended && w.Groups.Total() == 0 })
	s.kubelet.mu.Lock()
	defer s.kubelet.mu.Unlock()
	for name, runs := range s.kubelet.workers {
		if slices.ContainsFunc(runs, (*process).alive) {
			t.Errorf("the worker of %s still runs", name)
		}
	}
}

func (s *story) account(t *testing.T) {
	if failed := must(s.trino.ask("highwater", http.MethodGet, s.trino.url+"/v1/query?state=FAILED", "")); failed != "[]" {
		t.Errorf("queries failed: %s", failed)
	}
	var finished []struct{}
	check(t, json.Unmarshal([]byte(must(s.trino.ask("highwater", http.MethodGet, s.trino.url+"/v1/query?state=FINISHED", ""))), &finished))
	t.Logf("%d queries finished", len(finished))
	want := fmt.Sprintf("start 0, start 1, drain %[1]d, stop %[1]d, drain %[2]d, stop %[2]d, start %[3]d, drain %[3]d, stop %[3]d",
		s.leaving, s.staying, s.last)
	if got := strings.Join(s.server.actions(t), ", "); got != want {
		t.Errorf("the actions were %s, not %s", got, want)
	}
	if _, changes := s.cluster.scale(trinoWorkers); changes-s.changes != 2*strings.Count(want, "start") {
		t.Errorf("the Deployment was changed %d times", changes-s.changes)
	}
}
