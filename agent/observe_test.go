package agent_test

import (
	"testing"
	"time"

	"highwater/internal/lab/fakeaws"
)

func TestObserveOnlyBuysNothingForADeclaredMountOnRecord(t *testing.T) {
	for name, fault := range map[string]fakeaws.Fault{
		"before the purchase": {Kind: fakeaws.Quota},
		"after the purchase":  {Kind: fakeaws.Throttle, Action: "AttachVolume"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, setup{}, func(w *world) {
				w.inject(fault)
				w.Reload(w.parse(declaredMount))
				time.Sleep(30 * time.Second)
				w.Reload(w.parse("observe_only: true\n" + declaredMount))
				bought := w.cloud.Created()
				time.Sleep(time.Second)
				w.cloud.ClearFaults()
				time.Sleep(15 * time.Minute)
				if _, size, _ := w.Sizes(data); size > 0 || w.cloud.Created() != bought || len(w.ours()) > 0 {
					w.t.Fatalf("it bought %d more volumes, holds %d, and mounted %d bytes", w.cloud.Created()-bought, len(w.ours()), size)
				}
				w.Reload(w.parse(declaredMount))
				w.awaitRest(1, 5*time.Minute)
			})
		})
	}
}

func TestObserveOnlyBuysNothingForAnExpandOnRecord(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.init()
		w.leaveExpandOnRecord(50 * gib)
		w.Reload(w.parse("observe_only: true"))
		w.Start()
		if time.Sleep(15 * time.Minute); w.cloud.Created() != 1 || w.paidGiB() != 100 {
			w.t.Errorf("%d volumes were made, and %d GiB are paid for", w.cloud.Created(), w.paidGiB())
		}
	})
}

func TestWouldGrowClearsWhenObservingEndsAtTheMaximum(t *testing.T) {
	const limit = "defaults: {max_size: 104GiB}"
	simulate(t, setup{settings: limit}, func(w *world) {
		w.init()
		w.Reload(w.parse("observe_only: true\n" + limit))
		w.fillTo(99)
		w.awaitCondition("would-grow", time.Minute)
		w.Reload(w.parse(limit))
		w.awaitCondition("at-maximum", time.Minute)
		w.await("would-grow clears", time.Minute, func() bool { return !w.shows("would-grow") })
	})
}
