package store

import (
	"errors"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	"highwater/internal/api"
)

const gib = api.GiB

// suite is what both databases must pass. Each test gets an empty one.
func suite(t *testing.T, database func(*testing.T) Options) {
	for name, test := range map[string]func(*world){
		"open together": openTogether, "newer schema": newerSchema, "closed": closed,
		"enrolment": enrolment, "state by digest": stateByDigest, "presence": presence, "instances": instances,
		"feed": feedFollows, "feed far behind": feedFarBehind, "replicas": replicas,
		"bad report": badReport, "any text": anyText, "wrong clock": wrongClock, "impossible samples": impossibleSamples,
		"node series": nodeSeries, "ranges": ranges, "no dip": noDip, "leaving the totals": leavingTotals, "any order": anyOrder,
		"events": events, "retention": retention, "long absence": longAbsence,
		"commands": commands, "command deadlines": commandDeadlines, "command keys": commandKeys,
		"cluster commands": clusterOutcomes, "command scope": commandScope, "audit outcomes": auditOutcomes,
		"tokens": tokens, "audit": auditLog, "documents": documents, "fencing": fencing, "handover": handover,
		"controls": controls, "rounds": rounds, "decisions": decisions, "load series": loadSeries, "load retention": loadRetention,
	} {
		t.Run(name, func(t *testing.T) { test(newWorld(t, database(t))) })
	}
}

func embeddedDatabase(t *testing.T) Options { return Options{DataDir: t.TempDir() + "/a dir?x=%41#"} }

func TestSQLite(t *testing.T) { suite(t, embeddedDatabase) }

// world is a database, with a clock that the test moves.
type world struct {
	*testing.T
	options Options
	clock   atomic.Int64
	first   *Store
}

func newWorld(t *testing.T, o Options) *world {
	w := &world{T: t, options: o}
	w.clock.Store(time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC).UnixNano())
	w.options.Now = w.now
	return w
}

func (w *world) now() time.Time                { return time.Unix(0, w.clock.Load()).UTC() }
func (w *world) ago(d time.Duration) time.Time { return w.now().Add(-d) }
func (w *world) pass(d time.Duration)          { w.clock.Add(int64(d)) }

func (w *world) replica() *Store {
	s := must(Open(w.Context(), w.options))
	w.Cleanup(func() { w.ok(s.Close()) })
	return s
}

func (w *world) store() *Store {
	if w.first == nil {
		w.first = w.replica()
	}
	return w.first
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errorOf[T any](_ T, err error) error { return err }

func (w *world) ok(err error) {
	w.Helper()
	w.is(err, nil)
}

func (w *world) is(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("got error %v, want %v", err, want)
	}
}

func (w *world) equal(got, want any) {
	w.Helper()
	if !reflect.DeepEqual(got, want) {
		w.Fatalf("got %+v, want %+v", got, want)
	}
}

func (w *world) sql(statement string, args ...any) {
	w.Helper()
	w.ok(w.store().run(w.Context(), exclusive, func(t tx) error {
		t.do(statement, args...)
		return nil
	}))
}

func (w *world) rows(from string) int {
	return must(call(w.Context(), w.store(), single,
		func(t tx) (int, error) { return one(t, "count", scalar[int], "SELECT count(*) FROM "+from) }))
}

func stateOf(cluster string, paths ...string) *api.NodeState {
	s := &api.NodeState{Cluster: cluster}
	for _, path := range paths {
		s.Mounts = append(s.Mounts, api.Mount{Path: path, Volumes: []api.Volume{{DeleteOnTermination: true}}})
	}
	return s
}

func (w *world) enrol(name string) string {
	return must(w.store().Enrol(w.Context(), api.Enrolment{Name: name, Instance: "i-" + name, Secret: "secret-" + name})).ID
}

// join enrols a node that watches /data, with the digest "d".
func (w *world) join(name, cluster string) string {
	id := w.enrol(name)
	w.report(id, api.Report{Digest: "d", State: stateOf(cluster, "/data")})
	return id
}

func (w *world) report(id string, r api.Report) (wantState bool) {
	w.Helper()
	wantState, err := w.store().Ingest(w.Context(), id, r)
	w.ok(err)
	return wantState
}

func reading(age time.Duration, used, size api.Size) api.Sample {
	return api.Sample{Path: "/data", Age: age.Seconds(), Used: used, Size: size}
}

func (w *world) send(id string, samples ...api.Sample) {
	w.Helper()
	w.report(id, api.Report{Digest: "d", Samples: samples})
}

func (w *world) node(id string) *Node { return must(w.store().Node(w.Context(), id)) }

// fleet is the used bytes of each row of a series that ends now, with -1 for a gap.
func (w *world) fleet(cluster string, back time.Duration) []float64 {
	return values(must(w.store().FleetSeries(w.Context(), api.Scope(nil).Only(cluster), w.ago(back), w.now())).Used)
}

func (w *world) series(id, path string, back time.Duration) []float64 {
	return values(must(w.store().NodeSeries(w.Context(), id, path, w.ago(back), w.now())).Used)
}

func values(column []*float64) (all []float64) {
	for _, v := range column {
		if v == nil {
			v = new(-1.0)
		}
		all = append(all, *v)
	}
	return all
}
