package agent_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/sim"
)

const accepting = "server: {url: 'https://highwater.test', accept_policy: true}\n"

func policy(version int, maxSize string) api.Ack {
	return api.Ack{Policy: &api.Policy{Cluster: "etl", Version: version, Defaults: map[string]string{"max_size": maxSize}}}
}

func (w *world) maxSizeIs(value string, source api.Source) {
	w.t.Helper()
	if got := w.Agent().Status().Mounts[0].Settings[0]; got.Value != value || got.Source != source {
		w.t.Errorf("got %+v, want %s from %s", got, value, source)
	}
}

func TestAPolicyRaisesTheMaximumAndOutlastsARestart(t *testing.T) {
	simulate(t, setup{settings: accepting + "defaults: {max_size: 104GiB}"}, func(w *world) {
		w.init()
		w.Agent().TakePolicy(policy(1, "106 GiB"))
		w.fillTo(99)
		if c := w.awaitCondition("at-maximum", time.Minute); !strings.Contains(c.Cure, "in the cluster's policy") {
			w.t.Errorf("%+v", c)
		}
		w.Agent().TakePolicy(policy(2, "1 TiB"))
		w.await("growth", 15*time.Second, w.roomy)
		w.restart()
		w.maxSizeIs("1 TiB", api.FromPolicy)
		if a := w.Agent(); a.PolicyDigest() != policy(2, "1 TiB").Policy.Digest() || len(w.events(api.EventPolicy)) != 2 {
			w.t.Errorf("%+v", w.events(api.EventPolicy))
		}

		w.Reload(w.parse("defaults: {max_size: 500GiB}"))
		w.Agent().TakePolicy(policy(3, "2 TiB"))
		w.Reload(w.parse(accepting + "defaults: {max_size: 500GiB}"))
		w.maxSizeIs("500 GiB", api.FromDefaults)
	})
}

func TestAFlagOverridesThePolicyUntilItIsTakenBack(t *testing.T) {
	simulate(t, setup{settings: accepting}, func(w *world) {
		w.do(api.Command{Verb: api.Init, Settings: map[string]string{"max_size": "200G"}})
		w.Agent().TakePolicy(policy(1, "1 TiB"))
		w.maxSizeIs("200 GiB", api.FromFlag)
		w.do(api.Command{Verb: api.Init, Settings: map[string]string{"max_size": ""}})
		w.maxSizeIs("1 TiB", api.FromPolicy)
	})
}

func TestAPolicyWithAnotherKeyIsRefusedWhole(t *testing.T) {
	simulate(t, setup{settings: accepting}, func(w *world) {
		w.init()
		w.Agent().TakePolicy(policy(1, "1 TiB"))
		bad := policy(2, "2 TiB")
		bad.Policy.Defaults["modify_adopted"] = "true"
		w.Agent().TakePolicy(bad)
		w.maxSizeIs("1 TiB", api.FromPolicy)
		if !w.shows(api.ConditionPolicyRefused) || w.Agent().PolicyDigest() != bad.Policy.Digest() {
			w.t.Errorf("%+v", w.conditions())
		}
		if w.Agent().TakePolicy(policy(3, "3 TiB")); len(w.conditions()) > 0 {
			w.t.Errorf("%+v", w.conditions())
		}
	})
}

func TestAnEnforcedBudgetStopsOnlyTheTriggersAndLapses(t *testing.T) {
	spent := api.Ack{OverBudget: "the fleet's budget"}
	simulate(t, setup{settings: accepting}, func(w *world) {
		w.init()
		w.Agent().TakePolicy(spent)
		w.Write(data, 1<<50)
		for range 2 * 60 {
			time.Sleep(time.Minute)
			w.Agent().TakePolicy(spent)
		}
		if w.paidGiB() != 100 || !w.shows(api.ConditionOverBudget) || len(w.events(api.EventHold)) > 0 {
			w.t.Fatalf("%d GiB, %+v, %+v", w.paidGiB(), w.conditions(), w.events(api.EventHold))
		}
		w.do(api.Command{Verb: api.Expand, By: 5 * gib})
		paid := w.paidGiB()
		w.restart()
		if time.Sleep(55 * time.Minute); paid < 105 || paid > 106 || w.paidGiB() != paid {
			w.t.Fatalf("%d GiB after the expand, and %d after the restart", paid, w.paidGiB())
		}
		w.await("growth once the server has been away for an hour", 6*time.Minute, w.roomy)
		if !slices.ContainsFunc(w.events(api.EventPolicy), func(e api.Event) bool { return strings.Contains(e.Message, "away for an hour") }) {
			w.t.Errorf("%+v", w.events(api.EventPolicy))
		}

		w.Agent().TakePolicy(spent)
		w.fillTo(95)
		w.awaitCondition(api.ConditionOverBudget, time.Minute)
		w.Agent().TakePolicy(api.Ack{})
		w.await("growth once the budget is raised", 15*time.Second, w.roomy)
	})
}

func TestANodeThatAcceptsNoPolicyEnforcesNoBudget(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.init()
		w.Agent().TakePolicy(api.Ack{OverBudget: "the fleet's budget"})
		w.fillTo(95)
		w.await("growth", 15*time.Second, w.roomy)
	})
}

func policyWith(values map[string]string) api.Ack {
	return api.Ack{Policy: &api.Policy{Cluster: "etl", Version: 1, Defaults: values}}
}

func TestAPolicysStrategyYieldsToSnapshots(t *testing.T) {
	for _, strategy := range []string{"auto", "attach"} {
		simulate(t, setup{settings: accepting + "mounts: [{path: /data, modify_adopted: true}]"}, func(w *world) {
			w.backedUp()
			w.Agent().TakePolicy(policyWith(map[string]string{"strategy": strategy}))
			w.fillTo(91)
			if w.await("growth", time.Minute, w.roomy); w.cloud.Created() != 0 {
				w.t.Errorf("%s: it attached a volume: %+v", strategy, w.conditions())
			}
		})
	}
}

func TestAPolicyKeepsNoMountFromBeingMade(t *testing.T) {
	for _, layout := range []string{"instance_store: scratch", "stripes: 4", "size: 500G"} {
		simulate(t, setup{settings: accepting}, func(w *world) {
			w.stopAndStart(2, func() {})
			w.Agent().TakePolicy(policyWith(map[string]string{"max_size": "60 GiB", "max_volumes": "2"}))
			w.Reload(w.parse(accepting + "mounts: [{path: /data, create: true, " + layout + "}]"))
			w.await(layout, 10*time.Minute, func() bool { return len(w.events(api.EventInit)) == 1 })
		})
	}
}

func TestACloneDropsThePolicyAndTheBudget(t *testing.T) {
	simulate(t, setup{settings: accepting}, func(w *world) {
		w.Agent().TakePolicy(api.Ack{Policy: policy(1, "1 TiB").Policy, OverBudget: "the fleet's budget"})
		clone := sim.Launch(w.cloud, fakeaws.InstanceSpec{}, w.parse(accepting))
		defer clone.Close()
		clone.Restore(w.Record())
		clone.Start()
		if time.Sleep(time.Minute); *clone.Agent().Status().Policy != (api.PolicyStatus{}) {
			w.t.Errorf("%+v", clone.Agent().Status().Policy)
		}
	})
}
