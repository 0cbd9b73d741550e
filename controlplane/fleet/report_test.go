package fleet

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"highwater/internal/api"
)

func wildReport(t *rapid.T) api.Report {
	size := rapid.Map(rapid.OneOf(rapid.Int64(), rapid.Int64Range(0, 2*maxMountSize)), func(n int64) api.Size { return api.Size(n) })
	number := rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{math.MaxFloat64, -math.MaxFloat64, math.SmallestNonzeroFloat64}))
	text := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"/data", "gp3", "\x1b[2J\x00\n", strings.Repeat("é", 5000)}))
	r := api.Report{Digest: text.Draw(t, "digest"), State: &api.NodeState{Cluster: text.Draw(t, "cluster")}}
	for i := range rapid.SampledFrom([]int{1, 2, 3, 140}).Draw(t, "mounts") {
		path := fmt.Sprint(i, text.Draw(t, "path"))
		r.State.Mounts = append(r.State.Mounts, api.Mount{
			Path: path, Conditions: []api.Condition{{Name: text.Draw(t, "name"), Severity: api.Severity(text.Draw(t, "severity"))}},
			Volumes: []api.Volume{
				{
					ID: fmt.Sprint(i), Type: "gp3", Ours: true, GiB: rapid.Int().Draw(t, "gib"),
					IOPS: rapid.Int().Draw(t, "iops"), MonthlyCost: number.Draw(t, "cost"),
				},
			},
			Spare:         &api.Spare{Bytes: size.Draw(t, "spare"), MonthlyCost: number.Draw(t, "spare cost"), Blocked: text.Draw(t, "blocked")},
			InstanceStore: &api.InstanceStore{Use: rapid.OneOf(text, rapid.Just(api.StoreScratch)).Draw(t, "use"), Bytes: size.Draw(t, "local")},
		})
		r.Samples = append(r.Samples, api.Sample{
			Path: path, Age: rapid.OneOf(rapid.Just(0.0), number).Draw(t, "age"),
			Size: size.Draw(t, "size"), Used: size.Draw(t, "used"), Rate: number.Draw(t, "rate"),
		})
	}
	r.Events = []api.Event{{
		ID: text.Draw(t, "id"), Kind: rapid.SampledFrom([]api.EventKind{api.EventGrow, api.EventShrink}).Draw(t, "kind"),
		From: size.Draw(t, "from"), To: size.Draw(t, "to"), Message: text.Draw(t, "message"),
		Time: time.Unix(rapid.Int64Range(0, 2e11).Draw(t, "time"), 0), Cause: &api.Cause{Rate: number.Draw(t, "rate")},
	}}
	return r
}

func TestNoReportBreaksTheViewsOrAnotherCluster(t *testing.T) {
	r := newRig(t, "")
	r.send("sound", disk("etl", 100, 50, 1))
	from, to := r.now().Add(-time.Hour), r.now().Add(time.Hour)
	rapid.Check(t, func(t *rapid.T) {
		r.clock.Add(1)
		r.send("sound", disk("etl", 100, 50, 1))
		r.send("wild", wildReport(t))
		list := r.pending().List(Query{})
		all, etl := must(r.Overview(t.Context(), "", from, to)), must(r.Overview(t.Context(), "etl", from, to))
		if etl.Size != 100*api.GiB || etl.Used != 50*api.GiB || etl.MonthlyCost != 8 || etl.FixedMonthlyCost != 4.48 { // 50 GiB are 90% of 56
			t.Fatalf("the sound node's cluster has become %+v", etl)
		}
		if all.Used < etl.Used || all.Used > all.Size || all.Size > (maxMounts+1)*maxMountSize || all.Grown < 0 ||
			all.Shrunk < 0 || all.Spare < 0 || all.SpareMonthlyCost < 0 || all.SpareMonthlyCost > all.MonthlyCost || all.FixedMonthlyCost < 4.48 ||
			all.MonthlyCost < 8 || all.MonthlyCost > 1e6 || math.Abs(all.Rate) > (maxMounts+1)*maxRate {
			t.Fatalf("the totals have become %+v", all)
		}
		text, err := json.Marshal([]any{all, list, must(r.Node(t.Context(), r.nodes["wild"].ID))})
		if err != nil || strings.Contains(string(text), `\u001b`) || strings.Contains(string(text), strings.Repeat("é", maxText)) {
			t.Fatalf("%v: %.500s", err, text)
		}
	})
}

func TestImpossibleNumbersCountForNothing(t *testing.T) {
	r := newRig(t, "")
	r.send("sound", disk("etl", 100, 50, 1))
	report := disk("etl", 1<<22, 1, 0)
	report.Events = []api.Event{{ID: "e", Kind: api.EventGrow, To: math.MaxInt64}}
	r.send("huge", report)
	r.send("fast", disk("etl", 100, 50, 1e12))
	r.pending()
	o := must(r.Overview(t.Context(), "", r.now().Add(-time.Hour), r.now().Add(time.Hour)))
	if o.Size != 200*api.GiB || o.Rate != api.MiB || o.MonthlyCost != 16 || o.Grown != 0 {
		t.Errorf("got %+v", o)
	}
}

func TestEveryMountThatAnAgentMayHaveIsKept(t *testing.T) {
	const mounts = 1000
	r, report := newRig(t, ""), api.Report{Digest: "d", State: &api.NodeState{}}
	for i := range mounts {
		path := fmt.Sprint("/data", i)
		report.State.Mounts = append(report.State.Mounts, api.Mount{Path: path})
		report.Samples = append(report.Samples, api.Sample{Path: path, Size: api.GiB, Used: api.MiB})
	}
	r.send("many", report)
	n := must(r.store.Node(t.Context(), r.nodes["many"].ID))
	if len(n.State.Mounts) != mounts || len(n.Readings) != mounts {
		t.Errorf("%d mounts and %d readings were kept", len(n.State.Mounts), len(n.Readings))
	}
}
