package demand

import (
	"slices"
	"testing"
	"time"

	"highwater/internal/warehouse"
)

func calls(d warehouse.Decision, v warehouse.Verb, i int) bool {
	return slices.ContainsFunc(d.Calls, func(a warehouse.Action) bool { return a.Verb == v && a.Group == i })
}

func TestAHookStopsNoGroupOfAnImpalaThatIsPartlySeen(t *testing.T) {
	for _, partial := range []bool{false, true} {
		c, source := newImpalaCluster(t, "http://coordinator-a:25000")
		c.hosts["coordinator-a"], c.hosts["coordinator-b"] = c.hosts["coordinator-b"], c.hosts["coordinator-a"]
		if partial {
			delete(c.hosts, "coordinator-b")
		}
		rules, g := warehouse.DefaultRules(), pagesGroups(1)[0]
		var m warehouse.Memory
		released := false
		for at := time.Duration(0); at < 5*time.Minute; at += rules.Interval {
			d, err := source.Read(t.Context(), []warehouse.Supply{g})
			if err != nil {
				t.Fatal(err)
			}
			var dec warehouse.Decision
			dec, m = warehouse.Decide(rules, m, warehouse.Observation{
				At: time.Unix(1e9, 0).Add(at), Demand: &d, HasHook: true,
				Control: warehouse.Control{Suspended: true}, Groups: []warehouse.Group{{Supply: g, Released: released}},
			})
			released = released || calls(dec, warehouse.Release, 0)
			if calls(dec, warehouse.Stop, 0) {
				t.Errorf("partial=%v: stopped at %s with %d running; conditions %v", partial, at, d.Running, dec.Conditions)
				break
			}
		}
	}
}

// A Deployment's ending and surplus pods are members of a group that is ready without them.
func TestTrinoKeepsAGroupThatHasASpareMember(t *testing.T) {
	for _, extra := range []warehouse.Member{{Name: "pending"}, {Name: "ending", Hosts: []string{"dead"}}} {
		f, g := newCurrentTrino(t), trinoGroup(0)
		f.heard, g.Ready, g.Members = []string{"w0"}, true, append(g.Members, extra)
		if d, err := f.source.Read(t.Context(), []warehouse.Supply{g}); err != nil || d.Absent[0] {
			t.Errorf("%s: %+v, %v", extra.Name, d, err)
		}
	}
}

func TestARepeatedStopDrainsNewMembersFirst(t *testing.T) {
	f := newCurrentTrino(t)
	f.heard, f.workers["w2"] = []string{"w0", "w1", "w2"}, "ACTIVE"
	gs := []warehouse.Supply{trinoGroup(0), trinoGroup(1)}
	for i := range gs {
		gs[i].Whole, gs[i].Ready = true, true
	}
	rules := warehouse.DefaultRules()
	rules.Max = 2
	var m warehouse.Memory
	drained, stops := false, 0
	for range 60 {
		f.now = f.now.Add(rules.Interval)
		d, err := f.source.Read(t.Context(), gs)
		if err != nil {
			t.Fatal(err)
		}
		var dec warehouse.Decision
		dec, m = warehouse.Decide(rules, m, warehouse.Observation{
			At: f.now, Demand: &d, CanDrain: true, Control: warehouse.Control{Pin: new(1)},
			Groups: []warehouse.Group{{Supply: gs[0]}, {Supply: gs[1], Drained: drained}},
		})
		if drained = false; calls(dec, warehouse.Drain, 1) {
			drained, _ = f.source.Drain(t.Context(), gs[1])
		}
		if calls(dec, warehouse.Stop, 1) {
			if stops++; stops == 1 { // refused for a rollout, which replaces the drained pod
				gs[1].Members = trinoGroup(2).Members
			} else if f.workers["w2"] == "ACTIVE" {
				t.Fatal("Stop is called while the group's new pod is ACTIVE, and was never asked to drain")
			}
		}
	}
	if stops < 2 {
		t.Error("the stop was not repeated")
	}
}

func TestANewLeaderSeesADrainedWorkerInTheNodeList(t *testing.T) {
	f := newTrinoFake(t, TrinoSettings{})
	f.workers["w1"] = "DRAINED"
	if d := f.reads(t); !d.Absent[1] {
		t.Error("a DRAINED worker counts as ready")
	}
}
