package demand

import (
	"net/http"
	"reflect"
	"testing"
	"time"
)

// newCurrentTrino has no /v1/node. Its pages are written from the source of releases from 477.
func newCurrentTrino(t *testing.T) *trinoFake {
	f := newTrinoFake(t, TrinoSettings{})
	f.modern = true
	return f
}

func (f *trinoFake) lacks(t *testing.T, want map[int]bool) {
	t.Helper()
	if d := f.reads(t); !reflect.DeepEqual(d.Absent, want) {
		t.Fatalf("absent: %v, want %v", d.Absent, want)
	}
}

func TestCurrentTrinoPages(t *testing.T) {
	const detail = "/v1/query/20260102_101500_00007_abcde"
	f := newCurrentTrino(t)
	f.pages = pagesOf(t, "trino-current")
	f.workers = map[string]string{"10.0.0.4": "ACTIVE", "10.0.0.5": "ACTIVE"}
	groups := pagesGroups(2)
	pagesShow(t, f.source, groups, "running 1, waiting 0", "busy map[0:1 1:0], absent map[1:true]")

	f.pages = f.pages.with("/v1/info", "ACTIVE", "DRAINED")
	if done, err := f.source.Drain(t.Context(), groups[0]); done || err != nil {
		t.Errorf("with two tasks, done is %v, with %v", done, err)
	}
	f.pages = f.pages.with(detail, "taskStatus", "renamed")
	pagesShow(t, f.source, groups, "running 1", "busy map[],")
	_, err := f.source.Drain(t.Context(), groups[0])
	errorHas(t, err, "does not say where")
}

func TestCurrentTrinoGroupIsReadyOnceAnnouncedAndActive(t *testing.T) {
	f := newCurrentTrino(t)
	f.heard = []string{"w0"}
	f.lacks(t, map[int]bool{1: true})
	f.heard, f.starting = []string{"w0", "w1"}, "w1"
	f.lacks(t, map[int]bool{1: true})
	f.starting = ""
	f.lacks(t, nil)
	f.workers["w0"] = "DRAINED" // it goes on announcing itself, and nothing restarts it
	f.lacks(t, map[int]bool{0: true})
	clear(f.workers) // a network policy
	f.lacks(t, nil)
}

func TestCurrentTrinoDrainPassesOverAWorkerThatIsDown(t *testing.T) {
	f := newCurrentTrino(t)
	f.reads(t)
	delete(f.workers, "w1")
	_, err := f.source.Drain(t.Context(), trinoGroup(1))
	errorHas(t, err, "connection refused") // the wrong port: it still announces itself
	f.heard = []string{"w0"}
	f.drains(t, 0, true)
}

func TestCurrentTrinoWithDiscoveryByDNS(t *testing.T) {
	f := newCurrentTrino(t)
	f.refuse["GET /v1/announce"], f.starting = http.StatusNotFound, "w1"
	f.lacks(t, map[int]bool{1: true})
	delete(f.workers, "w1")
	group := trinoGroup(1)
	_, err := f.source.Drain(t.Context(), group)
	errorHas(t, err, "connection refused")
	group.Members[0].Ready = false
	if done, err := f.source.Drain(t.Context(), group); !done || err != nil {
		t.Errorf("done is %v, with %v", done, err)
	}
}

func TestTrinoDrainThatIsTakenBackBeginsAgain(t *testing.T) {
	for _, modern := range []bool{false, true} {
		f := newTrinoFake(t, TrinoSettings{})
		f.modern = modern
		f.drains(t, 0, false)
		f.lacks(t, map[int]bool{1: true})
		f.drains(t, 2*time.Minute, true)
		f.workers["w1"] = "ACTIVE" // by an operator, or by the kubelet's restart
		f.lacks(t, nil)
		f.drains(t, 0, false)
		f.drains(t, 119*time.Second, false)
		f.drains(t, time.Second, true)
	}
}

func TestTrinoCoordinatorWithNoneOfTheWorkersIsNotIdle(t *testing.T) {
	f := newCurrentTrino(t)
	f.heard = nil
	if d := f.reads(t); d.Busy != nil {
		t.Errorf("got %+v", d)
	}
	f.now = f.now.Add(time.Minute)
	_, err := f.read(t)
	errorHas(t, err, "lists none of the groups' executors")
	f.heard = []string{"w0"}
	f.reads(t)
	f.heard, f.now = nil, f.now.Add(time.Hour) // a hook has shut them down
	f.reads(t)
}
