package demand

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"highwater/internal/warehouse"
)

// trinoFake plays a coordinator and its workers, w0 and up, in process. internal/lab/engines has the real ones.
type trinoFake struct {
	mu      sync.Mutex
	queries []trinoFakeQuery
	// workers has each host's state. One that is missing refuses connections.
	workers map[string]string
	// heard is the hosts whose heartbeats the coordinator gets.
	heard []string
	// modern answers as releases from 477 do, with the pages in testdata/trino-current.
	modern bool
	// starting is the worker that has not finished starting.
	starting string
	// pages overrule the answers at their paths.
	pages pages
	info  string
	// refuse gives a status in place of the answer to "METHOD path".
	refuse map[string]int
	// beforeGauges runs once, between the list of queries and the gauges.
	beforeGauges func()
	now          time.Time
	source       *trino
}

type trinoFakeQuery struct {
	state, elapsed string
	on             []string
	hidden         bool
	user, source   string
}

func newTrinoFake(t *testing.T, s TrinoSettings, queries ...trinoFakeQuery) *trinoFake {
	f := &trinoFake{
		queries: queries, workers: map[string]string{"w0": "ACTIVE", "w1": "ACTIVE"}, heard: []string{"w0", "w1"}, refuse: map[string]int{},
	}
	f.now = time.Unix(1e9, 0)
	f.info = pagesOf(t, "trino-current")["/v1/info"]
	s.URL = "http://coordinator:8080"
	source, err := New(Settings{Trino: &s})
	if err != nil {
		t.Fatal(err)
	}
	f.source = source.(*trino)
	f.source.coordinator.http.Transport, f.source.now = f, func() time.Time { return f.now }
	return f
}

func trinoRunning(on ...string) trinoFakeQuery {
	return trinoFakeQuery{state: "RUNNING", elapsed: "3.00s", on: on}
}

func trinoGroup(index int) warehouse.Supply {
	name := fmt.Sprint("w", index)
	return warehouse.Supply{Index: index, Wanted: true, Members: []warehouse.Member{{Name: name, Hosts: []string{name}, Ready: true}}}
}

func (f *trinoFake) RoundTrip(r *http.Request) (*http.Response, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	w, host := httptest.NewRecorder(), r.URL.Hostname()
	switch code := f.refuse[r.Method+" "+r.URL.Path]; {
	case host != "coordinator" && f.workers[host] == "":
		return nil, syscall.ECONNREFUSED
	case r.Header.Get("X-Trino-User") != "highwater":
		w.WriteHeader(http.StatusUnauthorized)
	case code != 0:
		w.WriteHeader(code)
	case r.Method == http.MethodPut:
		body, _ := io.ReadAll(r.Body)
		if state := strings.Trim(string(body), `"`); state == "SHUTTING_DOWN" || f.modern {
			f.workers[host] = state
		} else {
			w.WriteHeader(http.StatusBadRequest)
		}
	case r.URL.Path == "/metrics":
		f.gauges(w)
	case r.URL.Path == "/v1/node" && f.modern, r.URL.Path == "/v1/announce" && !f.modern:
		w.WriteHeader(http.StatusNotFound)
	case f.pages[r.URL.Path] != "":
		f.pages.ServeHTTP(w, r)
	case r.URL.Path == "/v1/info" && f.modern:
		fmt.Fprint(w, strings.NewReplacer("worker-1", "id-"+host, "ACTIVE", f.workers[host],
			`"starting": false`, fmt.Sprint(`"starting": `, host == f.starting)).Replace(f.info))
	default:
		_ = json.NewEncoder(w).Encode(f.page(host, r.URL.Path))
	}
	return w.Result(), nil
}

func (f *trinoFake) gauges(w io.Writer) {
	if f.beforeGauges != nil {
		f.beforeGauges()
		f.beforeGauges = nil
	}
	count := map[string]int{}
	for _, q := range f.queries {
		count[q.state]++
	}
	fmt.Fprintf(w, `# TYPE trino_execution_name_QueryManager_RunningQueries gauge
trino_execution_name_QueryManager_RunningQueries %d.0
trino_execution_name_QueryManager_QueuedQueries %d.0
trino_execution_name_QueryManager_SubmittedQueries %d
trino_execution_name_ClusterSizeMonitor_RequiredWorkers %d.0
`, count["RUNNING"], count["QUEUED"], len(f.queries), min(count["WAITING_FOR_RESOURCES"], 1))
}

func (f *trinoFake) page(host, path string) any {
	type object = map[string]any
	list := []any{}
	switch path {
	case "/v1/status":
		return object{"nodeId": "id-" + host, "internalAddress": "10.0.9.1"}
	case "/v1/info":
		return object{"nodeVersion": object{"version": "434"}, "starting": host == f.starting}
	case "/v1/announce":
		for _, name := range append([]string{"10.0.9.1"}, f.heard...) {
			list = append(list, "http://"+name+":8080")
		}
		return list
	case "/v1/info/state":
		return f.workers[host]
	case "/v1/resourceGroupState/all/etl":
		return object{"numRunningQueries": 1, "hardConcurrencyLimit": 5}
	case "/v1/resourceGroupState/all":
		return object{"numRunningQueries": 2, "hardConcurrencyLimit": 2}
	case "/v1/node":
		for _, name := range f.heard {
			list = append(list,
				object{"uri": "http://" + name + ":8080/v1/status", "recentFailureRatio": map[bool]any{true: "NaN", false: 0.01}[name == "w1"]})
		}
		return append(list, object{"uri": "http://exited:8080/v1/status", "recentFailureRatio": 0.8})
	case "/v1/query":
		for i, q := range f.queries {
			if !q.hidden {
				list = append(list, object{"queryId": fmt.Sprint(i), "state": q.state, "resourceGroupId": []string{"all", "etl"},
					"session":    object{"user": cmp.Or(q.user, "ana"), "source": q.source},
					"queryStats": object{"queuedTime": "40.00ms", "elapsedTime": q.elapsed}})
			}
		}
		return list
	}
	list = append(list, object{"taskStatus": object{"self": "http://w1:8080/v1/task/done", "nodeId": "id-w1", "state": "FINISHED"}})
	for _, name := range f.queries[path[len(path)-1]-'0'].on {
		name, alias, _ := strings.Cut(name, " as ")
		list = append(list,
			object{"taskStatus": object{"self": "http://" + cmp.Or(alias, name) + ":8080/v1/task/t", "nodeId": "id-" + name, "state": "FLUSHING"}})
	}
	if f.modern {
		return object{"stages": object{"stages": []any{object{"subStages": []string{"q.1"}}, object{"tasks": list}}}}
	}
	return object{"outputStage": object{"subStages": []any{object{"tasks": list}}}}
}

func (f *trinoFake) read(t *testing.T) (warehouse.Demand, error) {
	return f.source.Read(t.Context(), []warehouse.Supply{trinoGroup(0), trinoGroup(1)})
}

func (f *trinoFake) reads(t *testing.T) warehouse.Demand {
	t.Helper()
	d, err := f.read(t)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// drains lets time pass, and drains group 1.
func (f *trinoFake) drains(t *testing.T, after time.Duration, want bool) {
	t.Helper()
	f.now = f.now.Add(after)
	if done, err := f.source.Drain(t.Context(), trinoGroup(1)); done != want || err != nil {
		t.Fatalf("done is %v, with %v", done, err)
	}
}

func errorHas(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}
