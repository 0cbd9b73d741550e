package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"highwater/controlplane/settings"
	"highwater/controlplane/store"
	"highwater/internal/api"
)

// TestMain makes the property tests repeatable. -rapid.seed=0 explores.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}

// rig is a fleet on a real store, with a clock that moves only when told.
type rig struct {
	*Fleet
	t     *testing.T
	clock atomic.Int64
	lease *store.Lease
	nodes map[string]*store.Node
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRig(t *testing.T, yaml string) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{t: t, nodes: map[string]*store.Node{}}
	r.clock.Store(time.Now().Unix())
	now := func() time.Time { return time.Unix(r.clock.Load(), 0) }
	db := must(store.Open(t.Context(), store.Options{DataDir: t.TempDir(), Now: now}))
	r.Fleet = must(New(t.Context(), db, must(settings.Parse([]byte(yaml))), zerolog.Nop(), now))
	won, stopped := make(chan *store.Lease, 1), make(chan struct{})
	go func() {
		defer close(stopped)
		db.Lead(t.Context(), func(ctx context.Context, l *store.Lease) {
			won <- l
			<-ctx.Done()
		})
	}()
	t.Cleanup(func() {
		<-stopped
		db.Close()
	})
	r.lease = <-won
	r.up(0)
	return r
}

// up lets time pass while the service runs, and down while it does not.
func (r *rig) up(seconds int64) {
	for ; ; seconds -= 10 {
		if err := r.Beat(r.t.Context(), r.lease); err != nil {
			r.t.Fatal(err)
		}
		if seconds <= 0 {
			return
		}
		r.clock.Add(min(10, seconds))
	}
}

func (r *rig) down(seconds int64) { r.clock.Add(seconds) }

func (r *rig) pending() *Snapshot {
	if err := r.Refresh(r.t.Context()); err != nil {
		r.t.Fatal(err)
	}
	r.view.Store(nil) // the clock may not have moved
	return must(r.Snapshot())
}

func (r *rig) send(name string, report api.Report) {
	if r.nodes[name] == nil {
		r.nodes[name] = must(r.Enrol(r.t.Context(), api.Enrolment{Name: name, Instance: "i-" + name, Secret: rand.Text()}))
	}
	must(r.Report(r.t.Context(), r.nodes[name], report))
}

// disk is a report of /data on one gp3 volume. The rate is in MiB a second.
func disk(cluster string, gib int, used, rate float64, conditions ...api.Condition) api.Report {
	return api.Report{
		Digest:  rand.Text(),
		Samples: []api.Sample{{Path: "/data", Size: api.Size(gib) * api.GiB, Used: api.Size(used * api.GiB), Rate: rate * api.MiB}},
		State: &api.NodeState{Cluster: cluster, Status: api.Status{Mounts: []api.Mount{{
			Path: "/data", Conditions: conditions, Volumes: []api.Volume{{ID: "vol-1", Type: "gp3", GiB: gib, Ours: true, MonthlyCost: 1e9}},
		}}}},
	}
}

func (r *rig) lists(q Query, want ...string) {
	r.t.Helper()
	var got []string
	for _, n := range r.pending().List(q).Nodes {
		got = append(got, n.Name)
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("%+v gives %q, want %q", q, got, want)
	}
}

func (r *rig) costs(cluster string, cost, fixed float64) {
	r.t.Helper()
	r.pending()
	o := must(r.Overview(r.t.Context(), cluster, r.now().Add(-time.Hour), r.now()))
	if math.Abs(o.MonthlyCost-cost) > 1e-6 || math.Abs(o.FixedMonthlyCost-fixed) > 1e-6 || o.FixedBasis == "" {
		r.t.Errorf("%q costs %v against %v, want %v against %v", cluster, o.MonthlyCost, o.FixedMonthlyCost, cost, fixed)
	}
}

func TestListsOrderFilterAndPage(t *testing.T) {
	r := newRig(t, "")
	stuck := api.Condition{Name: "at-maximum", Severity: api.Critical}
	r.send("quiet", disk("etl", 100, 5, 0))
	r.up(70)
	r.send("Busy", disk("etl", 400, 320, 500))
	r.send("idle", disk("trino", 100, 10, 0))
	r.send("stuck-later", disk("etl", 100, 95, 0.1, stuck))
	r.send("stuck-soon", disk("trino", 100, 91, 100, stuck))
	r.send("stuck-full", disk("etl", 100, 100, 0, stuck))
	r.send("brimming", disk("etl", 100, 98, 0))
	paused, ended := disk("etl", 100, 50, 1), disk("etl", 100, 99, 1, stuck)
	paused.State.Mounts[0].Paused, ended.Ending = true, true
	r.send("paused", paused)
	r.send("ended", ended)
	r.send("new", api.Report{})

	r.lists(Query{}, "stuck-full", "stuck-soon", "stuck-later", "paused", "brimming", "quiet", "Busy", "idle", "new")
	r.lists(Query{Sort: "attention", Order: "desc", PerPage: 1}, "new")
	r.lists(Query{Sort: "name", PerPage: 3}, "brimming", "Busy", "idle")
	r.lists(Query{Sort: "name", PerPage: 4, Page: 3}, "stuck-soon")
	r.lists(Query{Page: 9})
	r.lists(Query{Sort: "time_to_full", PerPage: 5}, "stuck-soon", "Busy", "paused", "stuck-later", "brimming")
	r.lists(Query{Sort: "fullest", Order: "asc", PerPage: 2}, "quiet", "idle")
	r.lists(Query{Sort: "cost", PerPage: 1}, "Busy")
	r.lists(Query{Text: " STUCK  trino "}, "stuck-soon")
	r.lists(Query{Text: "i-busy /data"}, "Busy")
	r.lists(Query{Cluster: "trino", Condition: "at-maximum"}, "stuck-soon")
	r.lists(Query{Condition: "silent"}, "quiet")
	r.lists(Query{Condition: "paused"}, "paused")
	r.lists(Query{Presence: "ended"}, "ended")
	r.lists(Query{Name: "i-ended"}, "ended")
	r.lists(Query{Name: "stuck"})
	if o := r.pending().Totals(""); o.Live != 8 || o.Silent != 1 || o.Ended != 1 ||
		o.NeedAttention != 6 || o.Size != 1100*api.GiB || o.Volumes != 8 {
		t.Errorf("got %+v", o)
	}
}

func TestSpaceThatIsNotNeededLowersTheSaving(t *testing.T) {
	r := newRig(t, "prices: {gp3: {per_gib: 0.1}}")
	r.send("a", disk("etl", 100, 45, 0))
	r.send("b", disk("etl", 100, 90, 0))
	r.costs("etl", 20, 20)
	r.send("a", disk("etl", 2148, 45, 0))
	r.costs("etl", 224.8, 20)
}

func TestAnAdoptedDiskIsComparedWithWhatItWas(t *testing.T) {
	r := newRig(t, "prices: {gp3: {per_gib: 0.1}}")
	for _, gib := range []int{500, 600} {
		report := disk("etl", gib, 10, 0)
		report.State.Mounts[0].Volumes[0].Ours = false
		report.State.Mounts = append(report.State.Mounts, api.Mount{Path: "/logs", Volumes: report.State.Mounts[0].Volumes})
		report.Samples = append(report.Samples, api.Sample{Path: "/logs", Size: api.GiB})
		r.send("a", report)
		r.costs("etl", float64(gib)/10, 50)
	}
}

func TestGrowthIsOverTheRange(t *testing.T) {
	r := newRig(t, "")
	for _, used := range []float64{10, 50, 30} {
		r.up(600)
		r.send("a", disk("etl", 100, used, 5))
	}
	r.pending()
	for back, want := range map[time.Duration]int64{time.Hour: 20 * api.GiB, 5 * time.Minute: -20 * api.GiB} {
		if got := must(r.Overview(t.Context(), "", r.now().Add(-back), r.now().Add(time.Second))).UsedChange; got != want {
			t.Errorf("over %s: got %d", back, got)
		}
	}
}

func TestTheSavingPricesEachNodeAtItsClustersPeakUse(t *testing.T) {
	r := newRig(t, "prices: {gp3: {per_gib: 0.1}}")
	r.send("small", disk("etl", 100, 1, 0))
	r.send("large", disk("etl", 1000, 900, 0))
	r.send("other", disk("trino", 200, 180, 0))
	unknown := disk("trino", 200, 1, 0)
	unknown.State.Mounts[0].Volumes = nil
	r.send("unknown", unknown)
	r.costs("etl", 110, 200)
	r.costs("", 130, 220)
	if err := r.Remove(t.Context(), r.nodes["large"].ID, "test"); err != nil {
		t.Fatal(err)
	}
	r.up(40)
	r.costs("etl", 10, 100)
}

func TestAFixedSizeReplacesTheLargestAndSharedVolumesCountOnce(t *testing.T) {
	r := newRig(t, "fixed_disk_size: 500GiB")
	report := disk("etl", 100, 1, 0)
	report.State.Mounts = append(report.State.Mounts, api.Mount{Path: "/logs", Volumes: report.State.Mounts[0].Volumes})
	r.send("a", report)
	r.costs("", 8, 80)
}

func TestAMountThatCannotBeReadHasNoUsage(t *testing.T) {
	r := newRig(t, "")
	report := disk("etl", 100, 50, 1)
	r.send("a", report)
	if got := must(r.Node(t.Context(), r.nodes["a"].ID)).Mounts[0].Usage; got == nil || *got.SecondsToFull != 50*1024 {
		t.Fatalf("got %+v", got)
	}
	r.up(70)
	r.send("a", api.Report{Digest: report.Digest})
	if got := must(r.Node(t.Context(), r.nodes["a"].ID)); got.Mounts[0].Usage != nil || got.Node.Fullest != nil || got.Node.Rate != 0 {
		t.Errorf("an old reading passes for a current one: %+v", got)
	}
}

func TestAnOutageSilencesNobodyAndRevivesNobody(t *testing.T) {
	r := newRig(t, "")
	silent := Query{Presence: "silent", Sort: "name"}
	r.send("long-gone", api.Report{})
	r.up(50)
	r.lists(silent)
	r.up(20)
	r.send("returns", api.Report{})
	r.send("died-meanwhile", api.Report{})
	r.lists(silent, "long-gone")

	r.down(30 * 24 * 3600)
	r.lists(silent, "long-gone") // before any leader has noticed
	r.up(20)
	r.down(600) // and again, before anyone could report
	r.up(100)
	if r.lists(silent, "long-gone"); r.Settled() {
		t.Error("nodes may age out before they could report")
	}
	r.send("returns", api.Report{})
	r.up(30)
	if r.lists(silent, "died-meanwhile", "long-gone"); !r.Settled() {
		t.Error("nodes never age out again")
	}
}

func TestAnOldMirrorIsNotShown(t *testing.T) {
	r := newRig(t, "")
	r.pending()
	r.down(6)
	if _, err := r.Snapshot(); !errors.Is(err, store.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}

func TestALargeFleetIsShownSomeSecondsOld(t *testing.T) {
	r := newRig(t, "")
	for i := range 2000 {
		r.members[fmt.Sprint(i)] = r.memberOf(&store.Node{State: &api.NodeState{}}, nil)
	}
	first := must(r.Snapshot())
	for _, step := range []struct {
		seconds     int64
		same, renew bool
	}{{1, true, false}, {2, true, true}, {4, false, false}} {
		r.clock.Add(step.seconds)
		must(0, r.Refresh(t.Context()))
		if same, renew := must(r.Recent()) == first, r.viewed.Swap(false); same != step.same || renew != step.renew {
			t.Errorf("%+v: got %t and %t", step, same, renew)
		}
	}
}
