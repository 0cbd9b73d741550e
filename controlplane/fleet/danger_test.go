package fleet

import (
	"slices"
	"testing"

	"highwater/internal/api"
)

func TestTheListAndTheNodesPageAgreeOnDanger(t *testing.T) {
	r := newRig(t, "")
	throttled := api.Condition{Name: "ec2-throttled", Severity: api.Warning}
	paused := disk("", 100, 80, 50)
	paused.State.Mounts[0].Paused = true
	want := map[string]string{"failing": "about-to-fill", "paused": "about-to-fill", "full": "full", "says so": "full"}
	for name, report := range map[string]api.Report{
		"failing": disk("", 100, 90, 200, throttled), "paused": paused, "full": disk("", 100, 99.99, 0),
		"says so": disk("", 100, 10, 0, api.Condition{Name: "full", Severity: api.Critical}),
		"healthy": disk("", 100, 90, 500), "slow": disk("", 100, 90, 1, throttled),
	} {
		r.send(name, report)
	}
	for range 2 { // live, then silent
		for n := range r.pending().Nodes() {
			page := must(r.Node(t.Context(), n.ID)).Mounts[0].Conditions
			critical := slices.DeleteFunc(page, func(c api.Condition) bool { return c.Severity != api.Critical })
			if name := want[n.Name]; name == "" && (n.Severity == api.Critical || len(critical) > 0) ||
				name != "" && (n.Severity != api.Critical || n.Conditions[0] != name || len(critical) != 1 || critical[0].Name != name) {
				t.Errorf("%s, %s: the list has %s %v, and the page %v", n.Name, n.Presence, n.Severity, n.Conditions, critical)
			}
		}
		r.up(600)
	}
}

func TestWhateverNeedsAttentionHasACauseAndACure(t *testing.T) {
	r := newRig(t, "")
	for name, used := range map[string]float64{"half": 50, "brimming": 98, "full": 100} {
		r.send(name, disk("", 100, used, 0))
		paused := disk("", 100, used, 1)
		paused.State.Mounts[0].Paused = true
		r.send("paused "+name, paused)
	}
	r.lists(Query{Condition: api.ConditionNearlyFull}, "brimming")
	r.lists(Query{Text: "VOL-1 brimming", Sort: "name"}, "brimming", "paused brimming")
	for _, want := range []int{5, 6} { // live, then silent
		attention := r.pending().Totals("").Attention
		if len(attention) != want {
			t.Errorf("%d nodes need attention, want %d", len(attention), want)
		}
		for _, n := range attention {
			page := must(r.Node(t.Context(), n.ID))
			var explained []string
			for _, c := range append(page.Conditions, page.Mounts[0].Conditions...) {
				if c.Cause != "" && c.Cure != "" {
					explained = append(explained, c.Name)
				}
			}
			if slices.Sort(explained); len(explained) == 0 || !slices.Equal(explained, slices.Sorted(slices.Values(n.Conditions))) {
				t.Errorf("%s is listed with %v, and its page explains %v", n.Name, n.Conditions, explained)
			}
		}
		r.up(600)
	}
}
