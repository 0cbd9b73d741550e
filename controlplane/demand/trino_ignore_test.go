package demand

import (
	"testing"
	"time"
)

func TestTrinoIgnoredQueriesAreNotDemand(t *testing.T) {
	checks := []trinoFakeQuery{
		{state: "FINISHED", user: "gateway"}, {state: "RUNNING", elapsed: "80.00ms", user: "gateway", on: []string{"w0"}},
		{state: "WAITING_FOR_RESOURCES", elapsed: "9.00s", source: "probe"}, {state: "QUEUED", elapsed: "9.00s", source: "probe"},
	}
	f := newTrinoFake(t, TrinoSettings{IgnoreUsers: []string{" Gateway"}, IgnoreSources: []string{"probe"}})
	f.reads(t)
	f.queries = checks
	if d := f.reads(t); !isIdle(d) || d.Arrived != 0 || d.Busy[0] != 1 {
		t.Errorf("got %+v", d)
	}
	f.queries = append(f.queries, trinoFakeQuery{state: "FINISHED"}, trinoRunning("w0"))
	if d := f.reads(t); d.Arrived != 2 || d.Running != 1 {
		t.Errorf("got %+v", d)
	}
	if d := newTrinoFake(t, TrinoSettings{}, checks...).reads(t); d.Running != 1 || d.Waiting != 1 || d.Held != 1 {
		t.Errorf("by default, got %+v", d)
	}
	errorHas(t, TrinoSettings{IgnoreSources: []string{" "}}.Validate(), "ignore_sources has an empty name")
}

func TestTrinoIgnoredQueriesAreNotKilled(t *testing.T) {
	query := trinoFakeQuery{state: "RUNNING", elapsed: "80.00ms", user: "gateway", on: []string{"w1"}}
	f := newTrinoFake(t, TrinoSettings{IgnoreUsers: []string{"gateway"}}, query, query)
	if d := f.reads(t); d.Ignored != 2 || !d.Spread {
		t.Fatalf("the scaler would keep no group for them: %+v", d)
	}
	f.queries[0].elapsed, f.queries[1].elapsed = "1.00m", "1.00m"
	if d := f.reads(t); d.Running != 1 {
		t.Fatalf("the last group could go: %+v", d)
	}
	if d, err := f.source.Read(t.Context(), nil); !isIdle(d) || err != nil {
		t.Fatalf("a group would start: %+v, %v", d, err)
	}
	f.reads(t)
	f.drains(t, 0, false)
	f.drains(t, time.Hour, false)
	f.queries[0].state, f.queries[1].state = "FINISHED", "FINISHED"
	f.drains(t, 0, true)
}
