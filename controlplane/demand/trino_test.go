package demand

import (
	"net/http"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"highwater/internal/warehouse"
)

// Reported as trinodb/charts 277: such a query is neither queued nor running, and its queuedTime stands still.
func TestTrinoWorkerlessQueryIsWaiting(t *testing.T) {
	f := newTrinoFake(t, TrinoSettings{}, trinoFakeQuery{state: "WAITING_FOR_RESOURCES", elapsed: "1.50m"}, trinoFakeQuery{state: "FAILED"})
	f.heard = nil
	want := warehouse.Demand{Waiting: 1, Waits: []time.Duration{90 * time.Second}, Arrived: 2, Spread: true,
		Busy: map[int]int{0: 0, 1: 0}, Absent: map[int]bool{0: true, 1: true}}
	if got := f.reads(t); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestTrinoQueueIsHeldByTheFullResourceGroup(t *testing.T) {
	f := newTrinoFake(t, TrinoSettings{}, trinoRunning("w0"), trinoFakeQuery{state: "QUEUED", elapsed: "9.00s"},
		trinoFakeQuery{state: "QUEUED", elapsed: "3.00ms"}, trinoFakeQuery{state: "A_NEW_STATE", elapsed: "1.00d"})
	if d := f.reads(t); d.Running != 2 || d.Waiting != 0 || d.Held != 1 || d.Limit != "resource group all's hardConcurrencyLimit of 2" {
		t.Errorf("got %+v", d)
	}
	f.refuse["GET /v1/resourceGroupState/all"] = http.StatusForbidden
	if d := f.reads(t); d.Limit != "a limit of resource group all.etl" {
		t.Errorf("got %+v", d)
	}
}

func TestTrinoFreshBurstIsNeitherLoadNorIdleness(t *testing.T) {
	f := newTrinoFake(t, TrinoSettings{}, slices.Repeat([]trinoFakeQuery{{state: "QUEUED", elapsed: "3.00ms"}}, 5)...)
	if d := f.reads(t); d.Running != 1 || d.Waiting+d.Held != 0 {
		t.Errorf("got %+v", d)
	}
}

func TestTrinoWeakAccountIsNotIdle(t *testing.T) {
	for _, state := range []string{"RUNNING", "QUEUED", "WAITING_FOR_RESOURCES"} {
		_, err := newTrinoFake(t, TrinoSettings{}, trinoRunning("w0"), trinoFakeQuery{state: state, hidden: true}).read(t)
		errorHas(t, err, "counts 2 unfinished queries and shows this user 1")
	}
}

func TestTrinoQueryBetweenTheRequestsIsNoFault(t *testing.T) {
	f := newTrinoFake(t, TrinoSettings{})
	f.beforeGauges = func() { f.queries = append(f.queries, trinoRunning("w0")) }
	if d := f.reads(t); d.Running != 1 {
		t.Errorf("got %+v", d)
	}
}

func TestTrinoWithoutGauges(t *testing.T) {
	f := newTrinoFake(t, TrinoSettings{}, trinoRunning("w0"))
	f.refuse["GET /metrics"] = http.StatusNotFound
	_, err := f.read(t)
	errorHas(t, err, "trust_query_list")
	f.source.settings.TrustQueryList = true
	before := f.reads(t).Arrived
	f.queries = append(f.queries, trinoFakeQuery{state: "FINISHED"}, trinoRunning("w0"))
	if d := f.reads(t); d.Arrived != before+2 || d.Running != 2 {
		t.Errorf("got %+v after %d", d, before)
	}
}

// Reported as airflow-helm/charts 339: the busy worker went and the idle one stayed.
func TestTrinoTellsTheBusyGroupFromTheIdle(t *testing.T) {
	for _, modern := range []bool{false, true} {
		f := newTrinoFake(t, TrinoSettings{}, trinoRunning("w0", "w0"), trinoRunning("W0.ip"))
		f.modern = modern
		if d := f.reads(t); !reflect.DeepEqual(d.Busy, map[int]int{0: 2, 1: 0}) || len(d.Absent) > 0 {
			t.Errorf("got %+v", d)
		}
	}
}

func TestTrinoWorkersUnderOtherNamesAreNeitherIdleNorAbsent(t *testing.T) {
	f := newTrinoFake(t, TrinoSettings{}, trinoRunning("w1 as alias"))
	f.heard = []string{"alias"}
	if d := f.reads(t); d.Busy != nil || d.Absent != nil {
		t.Errorf("got %+v", d)
	}
	f.drains(t, 0, false)
	f.drains(t, time.Hour, false) // the task is known by its node's id
}

// Reported as awslabs/data-on-eks 726.
func TestTrinoDrainWaitsForALiveQuery(t *testing.T) {
	f := newTrinoFake(t, TrinoSettings{}, trinoRunning("w0", "w1"), trinoRunning("w0"))
	f.drains(t, 0, false)
	f.drains(t, 24*time.Hour, false)
	f.queries[0].state = "FINISHED"
	f.drains(t, 0, true)
}

// Reported as valeriano-manassero/helm-charts 185: workers took tasks until they died.
func TestTrinoDrainStopsNewTasksFirst(t *testing.T) {
	f := newTrinoFake(t, TrinoSettings{})
	f.drains(t, 0, false)
	if f.workers["w1"] != "SHUTTING_DOWN" || f.workers["w0"] != "ACTIVE" {
		t.Fatalf("got %v", f.workers)
	}
	f.drains(t, 119*time.Second, false)
	f.workers["w1"] = "ACTIVE" // restarted
	f.drains(t, time.Second, false)
	f.drains(t, 119*time.Second, false)
	f.drains(t, time.Second, true)
}

// Reported as trinodb/trino 18329: a worker with no queries stayed in SHUTTING_DOWN for hours.
func TestTrinoDrainDoesNotWaitForTheExit(t *testing.T) {
	f := newTrinoFake(t, TrinoSettings{GracePeriod: time.Minute})
	f.workers["w1"] = "SHUTTING_DOWN" // as a new leader finds it
	f.drains(t, 0, false)
	f.drains(t, time.Minute, true)
}

func TestTrinoDrainPrefersTheStateThatDoesNotExit(t *testing.T) {
	f := newTrinoFake(t, TrinoSettings{})
	f.modern = true
	if f.drains(t, 0, false); f.workers["w1"] != "DRAINING" {
		t.Fatalf("got %v", f.workers)
	}
	f.workers["w1"] = "DRAINED"
	f.drains(t, 0, true)
}

func TestTrinoDrainThatIsRefusedIsNeverDone(t *testing.T) {
	f := newTrinoFake(t, TrinoSettings{})
	f.refuse["PUT /v1/info/state"] = http.StatusForbidden
	_, err := f.source.Drain(t.Context(), trinoGroup(1))
	errorHas(t, err, "write system information")

	delete(f.workers, "w1") // the wrong port: the coordinator still hears from it
	_, err = f.source.Drain(t.Context(), trinoGroup(1))
	errorHas(t, err, "connection refused")
	f.heard = []string{"alias"}
	_, err = f.source.Drain(t.Context(), trinoGroup(1))
	errorHas(t, err, "connection refused")
	f.heard = []string{"w0"}
	f.reads(t)
	f.drains(t, 0, true)
}

// Whatever happens between two calls, a drain is done only with no task on a worker that takes no more.
func TestTrinoDrainKillsNothing(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		f := newTrinoFake(t, TrinoSettings{}, trinoRunning())
		var activeAt time.Time
		for _, step := range rapid.SliceOf(rapid.IntRange(0, 5)).Draw(r, "steps") {
			switch step {
			case 0:
				f.workers["w1"] = "ACTIVE"
			case 1:
				f.queries[0].on = []string{"w0", "w1"}
			case 2:
				f.queries[0].on = []string{"w0"}
			case 3:
				clear(f.source.leaving)
			default:
				f.now = f.now.Add(time.Minute)
			}
			if f.workers["w1"] == "ACTIVE" {
				activeAt = f.now
			}
			done, err := f.source.Drain(t.Context(), trinoGroup(1))
			if err != nil || done && (slices.Contains(f.queries[0].on, "w1") || f.now.Sub(activeAt) < 2*time.Minute) {
				r.Fatalf("done is %v, with %v", done, err)
			}
		}
	})
}

func TestTrinoDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"12.00ns": 12, "1.50us": 1500, "47.24ms": 47240000, "1.10m": 66 * time.Second, "1.50d": 36 * time.Hour,
	} {
		if got, err := trinoDuration(text); got != want || err != nil {
			t.Errorf("%s gave %s, %v", text, got, err)
		}
	}
	rapid.Check(t, func(r *rapid.T) {
		if d, _ := trinoDuration(rapid.StringMatching(`-?[0-9]{0,8}(\.[0-9]{2})?(ms|h|d|x)?`).Draw(r, "text")); d < 0 {
			r.Fatal(d)
		}
	})
}

func TestTrinoKeepsCredentialsFromPlainWorkers(t *testing.T) {
	source, err := newTrino(TrinoSettings{
		Connection: Connection{URL: "https://trino", User: "ana", PasswordFile: fileWith(t, "secret")}, WorkerURL: "http://{host}:8080",
	})
	if err != nil {
		t.Fatal(err)
	}
	worker, _ := source.(*trino).worker("fd00::1")
	request := &http.Request{Header: http.Header{}}
	if err := worker.authorize(request); err != nil || len(request.Header) > 0 ||
		worker.base.Host != "[fd00::1]:8080" || worker.header.Get("X-Trino-User") != "ana" {
		t.Errorf("got %v, %v, %+v", err, request.Header, worker)
	}
}

func TestTrinoNamesTheUserOnlyWhereCredentialsDoNot(t *testing.T) {
	secret := fileWith(t, "secret")
	for c, want := range map[Connection]string{
		{}: "highwater", {User: "ana", PasswordFile: secret}: "", {TokenFile: secret}: "", {User: "ana", TokenFile: secret}: "ana",
	} {
		c.URL = "https://trino"
		source, err := newTrino(TrinoSettings{Connection: c})
		if err != nil || source.(*trino).coordinator.header.Get("X-Trino-User") != want {
			t.Errorf("%+v gave %v, and not the user %q", c, err, want)
		}
	}
}
