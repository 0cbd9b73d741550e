package store

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"highwater/internal/api"
)

func enrolment(w *world) {
	s, ctx := w.store(), w.Context()
	id := w.enrol("a")
	w.equal(w.enrol("a"), id)
	for e, want := range map[api.Enrolment]error{
		{Name: "a", Secret: "other"}:                  ErrConflict,
		{Name: "b", Secret: "other", Instance: "i-a"}: ErrConflict,
		{Name: "b", Secret: "secret-a"}:               ErrConflict,
		{Name: " ", Secret: "x"}:                      ErrInvalid,
		{Name: strings.Repeat("é", 129), Secret: "x"}: ErrInvalid,
		{Name: "no secret"}:                           ErrInvalid,
		{Name: strings.Repeat("é", 128), Secret: "1"}: nil,
		{Name: "no instance either", Secret: "2"}:     nil,
	} {
		w.is(errorOf(s.Enrol(ctx, e)), want)
	}
	n := must(s.NodeBySecret(ctx, "secret-a"))
	w.equal([]any{n.ID, n.Credential, n.LastSeen, n.State}, []any{id, HashOf("secret-a"), w.now(), &api.NodeState{}})

	w.ok(s.DeleteNode(ctx, id, "ann"))
	w.is(s.DeleteNode(ctx, id, "ann"), ErrNotFound)
	w.is(errorOf(s.NodeBySecret(ctx, "secret-a")), ErrNotFound)
	w.is(errorOf(s.Ingest(ctx, id, api.Report{})), ErrNotFound)
	w.ok(errorOf(s.Enrol(ctx, api.Enrolment{Name: "a", Instance: "i-a", Secret: "other"})))
}

func stateByDigest(w *world) {
	id := w.enrol("a")
	w.equal(w.report(id, api.Report{Digest: "1"}), true)
	w.equal(w.report(id, api.Report{Digest: "1", State: stateOf("etl")}), false)
	w.equal(w.report(id, api.Report{Digest: "1"}), false)
	w.report(id, api.Report{Digest: "1", State: stateOf("not written")})
	w.equal(w.report(id, api.Report{Digest: "2"}), true)
	w.equal(w.node(id).State.Cluster, "etl")
}

func presence(w *world) {
	id, began := w.join("a", ""), w.now()
	paused := stateOf("", "/data")
	paused.Mounts[0].Paused = true
	w.report(id, api.Report{Digest: "1", State: paused, Samples: []api.Sample{reading(0, 1, 20)}})
	w.pass(time.Hour)
	w.report(id,
		api.Report{Digest: "2", State: paused, Ending: true, Samples: []api.Sample{{Path: "/data", Age: 1.5, Used: 3, Size: 10, Rate: -0.5}}})
	n := w.node(id)
	w.equal([]time.Time{n.PausedSince, n.LastSeen, n.Ended}, []time.Time{began, w.now(), w.now()})
	w.equal(n.Readings, []Reading{{"/data", w.ago(1500 * time.Millisecond), 10, 3, -0.5, 20, 0}})

	w.report(id, api.Report{Digest: "3", State: stateOf("")})
	n = w.node(id)
	w.equal([]any{n.PausedSince, n.Ended, len(n.Readings)}, []any{time.Time{}, time.Time{}, 0})
	w.ok(w.store().Terminated(w.Context(), "i-unknown"))
	w.ok(w.store().Terminated(w.Context(), "i-a"))
	w.equal(w.node(id).Ended, w.now())
}

func instances(w *world) {
	with := func(volumes ...api.Volume) api.Report {
		s := stateOf("", "/data")
		s.Mounts[0].Volumes = volumes
		return api.Report{State: s}
	}
	scratch := func(id string) api.Volume { return api.Volume{ID: id, DeleteOnTermination: true} }
	var many []api.Volume
	var ids []string
	for i := range maxFlagged + 1 {
		many, ids = append(many, scratch(fmt.Sprint(i))), append(ids, fmt.Sprint(i))
	}
	for name, c := range map[string]struct {
		reports []api.Report
		want    Evidence
	}{
		"mute":       {[]api.Report{{}}, Evidence{}},
		"simulated":  {[]api.Report{{State: &api.NodeState{Simulated: true}}}, Evidence{}},
		"first init": {[]api.Report{with()}, Evidence{Enrolled: true}},
		"scratch": {
			[]api.Report{with(scratch("1")), with(scratch("1"), scratch("2")), with()}, Evidence{Enrolled: true, Flagged: []string{"1", "2"}},
		},
		"late flag": {[]api.Report{with(api.Volume{ID: "1", Undecided: true})}, Evidence{Enrolled: true}},
		"kept":      {[]api.Report{with(api.Volume{ID: "1"}), with()}, Evidence{Enrolled: true, Kept: true}},
		"told":      {[]api.Report{{Events: []api.Event{{ID: "e", Kind: api.EventKeep}}}, with()}, Evidence{Enrolled: true, Kept: true}},
		"too many":  {[]api.Report{with(many...)}, Evidence{Enrolled: true, Kept: true, Flagged: ids[:maxFlagged]}},
	} {
		for _, r := range c.reports {
			id := w.enrol(name)
			w.report(id, r)
			w.ok(w.store().DeleteNode(w.Context(), id, ""))
		}
		got := must(w.store().Evidence(w.Context(), "i-"+name))
		got.Heard = time.Time{}
		w.equal([]any{name, got}, []any{name, c.want})
	}

	heard := func() int64 { return must(w.store().Evidence(w.Context(), "i-quiet")).Heard.Unix() }
	id := w.enrol("quiet")
	w.report(id, with())
	w.pass(time.Hour)
	w.report(id, api.Report{})
	last := w.now().Unix()
	w.pass(time.Hour)
	w.equal(heard(), last)
	w.ok(w.store().DeleteNode(w.Context(), id, ""))
	w.equal(heard(), last)
	id = w.enrol("quiet") // which says nothing of its volumes
	w.equal(heard(), last)
	w.ok(w.store().DeleteNode(w.Context(), id, ""))
	w.equal(heard(), last)
}

func feedFollows(w *world) {
	a, b := w.join("a", "etl"), w.join("b", "etl")
	feed := w.replica().Feed()
	first := must(feed.Next(w.Context()))
	w.equal(len(first.Changed), 2)
	w.equal(must(feed.Next(w.Context())), Changes{})

	w.send(a, reading(0, 1, 2))
	w.ok(w.store().DeleteNode(w.Context(), b, ""))
	c := must(feed.Next(w.Context()))
	w.equal([]any{c.Changed, len(c.Removed), c.Removed[0].ID}, []any{[]*Node{w.node(a)}, 1, b})
	w.equal(slices.ContainsFunc(first.Changed, func(n *Node) bool { return n.State == c.Changed[0].State }), true)
	w.report(a, api.Report{Digest: "new", State: stateOf("trino")})
	must(feed.Next(w.Context()))
	w.equal(slices.Collect(feed.Nodes()), []*Node{w.node(a)})
}

func feedFarBehind(w *world) {
	gone, feed := w.enrol("gone"), w.store().Feed()
	must(feed.Next(w.Context()))
	w.ok(w.store().DeleteNode(w.Context(), gone, ""))
	id := w.enrol("new")
	w.ok(w.store().run(w.Context(), exclusive, func(t tx) error {
		for range keptChanges {
			recordChange(t, "other")
		}
		return nil
	}))
	must(feed.Next(w.Context()))
	w.equal(slices.Collect(feed.Nodes()), []*Node{w.node(id)})
	w.equal(w.rows("changes"), keptChanges)
}

// replicas sends every report to two stores at once, while a third follows and tidies.
func replicas(w *world) {
	const nodes, rounds = 30, 15
	stores, follower := []*Store{w.store(), w.replica()}, w.replica()
	var g errgroup.Group
	for i := range nodes {
		id := w.join(fmt.Sprint(i), fmt.Sprint(i%3))
		for _, s := range stores {
			g.Go(func() (err error) {
				for r := 1; r <= rounds && err == nil; r++ {
					_, err = s.Ingest(w.Context(), id, api.Report{
						Digest: "d", Samples: []api.Sample{reading(time.Duration(rounds-r)*time.Minute, api.Size(r), 100)},
						Events: []api.Event{{ID: fmt.Sprint(r), Kind: api.EventGrow, To: 1}},
					})
				}
				return err
			})
		}
	}
	done, feed := make(chan error, 1), follower.Feed()
	go func() { done <- g.Wait() }()
	for last := false; !last; time.Sleep(10 * time.Millisecond) {
		last = len(done) > 0
		must(feed.Next(w.Context()))
		w.ok(follower.Tidy(w.Context()))
	}
	w.ok(<-done)
	w.equal(len(slices.Collect(feed.Nodes())), nodes)
	for n := range feed.Nodes() {
		w.equal(n, w.node(n.ID))
	}
	w.equal(w.rows("events"), nodes*rounds)
	w.equal(must(follower.Growth(w.Context(), nil, w.ago(day), w.now())), Growth{Bytes: nodes * rounds, Count: nodes * rounds})
	w.equal(w.fleet("", 0), []float64{nodes * rounds})
}

func badReport(w *world) {
	ids := []string{w.join("a", ""), w.join("refused", ""), "gone", w.join("damaged", ""), w.join("b", "")}
	w.sql("UPDATE nodes SET tracks = $1 WHERE name = 'damaged'", []byte{0xff})
	w.sql("CREATE UNIQUE INDEX trap ON events (kind) WHERE name = 'refused'")
	var all []*pendingReport
	for _, id := range ids {
		all = append(all,
			must(w.store().prepare(id, api.Report{Digest: "d", Samples: []api.Sample{reading(0, 1, 2)}, Events: []api.Event{{ID: "1"}, {ID: "2"}}})))
	}
	w.store().commit(all)
	var stored []bool
	for _, d := range all {
		stored = append(stored, (<-d.done).err == nil)
	}
	w.equal(stored, []bool{true, false, false, false, true})
	w.equal([]any{w.rows("events"), w.fleet("", 0)}, []any{4, []float64{2}})
	w.equal(len(must(w.store().Feed().Next(w.Context())).Changed), 4)
	w.ok(w.store().DeleteNode(w.Context(), ids[3], ""))
}

func anyText(w *world) {
	const nasty, cleaned = "a\x00\xff'; --", "a\uFFFD\uFFFD'; --"
	s, ctx, id := w.store(), w.Context(), w.enrol(nasty)
	long := nasty
	for i := range 2000 { // does not compress to what an index takes
		long += fmt.Sprint(keyOf(fmt.Sprint(i)))
	}
	for _, text := range []string{long, nasty} {
		c := must(s.CreateCommand(ctx, Order{id, text, api.Command{Path: text}, text, time.Minute}))
		w.report(id, api.Report{
			Digest: text, State: stateOf(text, text), Samples: []api.Sample{{Path: text, Size: 1, Age: 900}, {Path: text, Size: 2}},
			Events:   []api.Event{{ID: text, Kind: api.EventKind(text), Path: text, Message: text, Volumes: []string{text}}},
			Commands: []api.CommandUpdate{{ID: text}, {ID: c.ID, State: api.Faulted, Message: text, Steps: []string{text}}},
		})
	}
	page := must(s.Events(ctx, EventQuery{Cluster: nasty, Path: nasty, Kind: nasty}))
	w.equal([]any{len(page.Events), page.Events[0].Node, page.Events[0].Message}, []any{1, cleaned, cleaned})
	w.equal([]any{w.series(id, nasty, 0), w.fleet(nasty, 0)}, []any{[]float64{0}, []float64{0}})
	w.is(errorOf(s.Node(ctx, nasty)), ErrNotFound)
}

func wrongClock(w *world) {
	id := w.enrol("a")
	for i, sent := range []time.Time{time.Unix(5000, 0), w.now().AddDate(500, 0, 0), w.ago(time.Hour)} {
		state := stateOf("")
		state.Conditions = []api.Condition{{Since: sent.Add(-time.Minute)}}
		w.report(id, api.Report{Sent: sent, State: state, Events: []api.Event{
			{ID: fmt.Sprint("past", i), Time: sent.Add(-time.Minute)},
			{ID: fmt.Sprint("future", i), Time: sent.Add(day)}, {ID: fmt.Sprint("unset", i)},
		}})
		w.equal(w.node(id).State.Conditions[0].Since, w.ago(time.Minute))
	}
	w.equal([]int{
		w.rows(fmt.Sprint("events WHERE at = ", w.ago(time.Minute).UnixMicro())), w.rows(fmt.Sprint("events WHERE at = ", w.now().UnixMicro())),
	}, []int{3, 6})

	id = w.join("b", "")
	w.send(id, reading(0, 1, 9))
	w.pass(-day) // the server's own
	w.send(id, reading(0, 2, 9))
	w.equal(w.node(id).Readings[0].Used, api.Size(2))
}

func impossibleSamples(w *world) {
	id := w.join("a", "")
	w.send(id, reading(0, 1, 0), reading(0, -1, 5), reading(0, 1, math.MaxInt64), reading(9*day, 1, 5), api.Sample{Size: 5, Age: math.Inf(1)})
	w.equal([]int{len(w.node(id).Readings), w.rows("totals")}, []int{0, 0})
	w.send(id, api.Sample{Path: "/data", Age: -1e300, Size: 5, Used: 9, Rate: math.NaN()})
	w.equal(w.node(id).Readings, []Reading{{"/data", w.now(), 5, 5, 0, 5, 0}})

	var many []api.Sample
	for i := range 2 * api.MaxMounts {
		many = append(many, api.Sample{Path: fmt.Sprint(i), Size: 1, Used: 1})
	}
	w.is(errorOf(w.store().Ingest(w.Context(), id, api.Report{Samples: many})), ErrInvalid)
	w.report(id, api.Report{Samples: many[:api.MaxMounts]})
	w.report(id, api.Report{Samples: many[api.MaxMounts:]})
	w.equal([]any{len(w.node(id).Readings), w.fleet("", 0)}, []any{api.MaxMounts, []float64{5 + api.MaxMounts - 1}})
}
