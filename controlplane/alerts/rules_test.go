package alerts

import (
	"slices"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"highwater/internal/api"
)

func orphans(sets ...api.OrphanSet) api.Orphans {
	return api.Orphans{Enabled: true, Checked: new(time.Now()), Sets: sets}
}

func TestEachKindFiresOnceAndClearsOnce(t *testing.T) {
	for kind, cause := range map[string]func(*rig){
		KindWillFill:      func(r *rig) { r.condition(0, "at-maximum"); r.nodes[0].Mounts[0].Usage.SecondsToFull = new(600.0) },
		KindGrowthFailing: func(r *rig) { r.condition(0, "from-a-newer-agent") },
		KindAtMaximum:     func(r *rig) { r.condition(0, "at-maximum") },
		KindHeld: func(r *rig) {
			r.nodes[0].Mounts[0].Conditions = []api.Condition{{Name: api.ConditionHeld, Severity: api.Warning, Since: time.Now().UTC()}}
		},
		KindSilent:       func(r *rig) { r.nodes[0].Node.Presence = api.Silent },
		KindPaused:       func(r *rig) { r.nodes[0].Mounts[0].Paused, r.nodes[0].PausedSince = true, time.Now().Add(-5*time.Hour) },
		KindSpend:        func(r *rig) { r.world.MonthlyCost = 1001 },
		KindGrowth:       func(r *rig) { r.world.GrownLastDay = 2 * api.TiB },
		KindOrphans:      func(r *rig) { r.world.Orphans = orphans(api.OrphanSet{ID: "set-1", Instance: "i-1"}) },
		KindSweepFailing: func(r *rig) { r.world.Orphans = api.Orphans{Enabled: true, Error: "denied"} },
	} {
		t.Run(kind, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.settings.MaxMonthlyCost, r.settings.MaxGrowthPerDay = 1000, api.TiB
				r.restart()
				r.expect(time.Minute)
				cause(r)
				fired := r.expect(20*time.Minute, "firing "+kind+" 1")[0].Alerts[0]
				r.equal(r.current().Alerts, []api.Alert{fired})
				r.equal(fired.Severity, severityOf(kind))
				r.restart()
				r.expect(time.Minute)
				saves := r.store.saves
				r.expect(time.Hour)
				r.equal(r.store.saves, saves)

				r.nodes, r.world = healthy(2), World{}
				r.restart()
				toResolve := r.expect(time.Hour, "resolved "+kind+" 1")[0].Alerts[0]
				toResolve.Summary, toResolve.Cure, toResolve.Path = fired.Summary, fired.Cure, fired.Path
				r.equal(toResolve, fired)
				r.equal(r.current(), api.AlertList{Alerts: []api.Alert{}})
			})
		})
	}
}

func TestWhatNeedsNobodyIsNoAlert(t *testing.T) {
	simulate(t, func(r *rig) {
		r.nodes = healthy(5)
		r.nodes[0].Mounts[0].Usage.SecondsToFull = new(30.0) // it can grow
		r.condition(1, "ec2-throttled")
		r.nodes[1].Mounts[0].Conditions[0].Severity = api.Warning
		r.condition(2, "instance-ending")
		r.nodes[3].Mounts[0].Paused, r.nodes[3].PausedSince = true, time.Now()
		r.world = World{
			MonthlyCost: 1e9, GrownLastDay: 1 << 50, Orphans: orphans(api.OrphanSet{Blocked: "a growth in progress", Since: time.Now()}),
		}
		r.condition(4, "quota")
		r.run(20 * time.Second)
		r.condition(4, "")
		r.expect(50 * time.Minute)
	})
}

func TestOneCauseIsOneAlertThatOnlyGetsWorse(t *testing.T) {
	simulate(t, func(r *rig) {
		r.condition(0, "ec2-throttled")
		key := r.expect(5*time.Minute, "firing growth-failing 1")[0].Alerts[0].Key
		r.condition(0, "quota")
		r.expect(5 * time.Minute)
		usage := r.nodes[0].Mounts[0].Usage
		usage.Used = usage.Size
		r.equal(r.expect(5*time.Minute, "firing will-fill 1")[0].Alerts[0].Key, key)
		for _, used := range []api.Size{api.GiB, usage.Size, api.GiB} {
			usage.Used = used
			r.expect(10 * time.Minute)
		}
		r.condition(0, "")
		r.nodes[0].Mounts[0].Usage = nil // unknown is not well
		r.expect(10 * time.Minute)
		r.nodes[0].Mounts[0].Usage = usage
		r.expect(5*time.Minute, "resolved will-fill 1")

		r.nodes[1].Mounts[0].Paused, r.nodes[1].PausedSince = true, time.Now()
		r.nodes[1].Mounts[0].Usage.SecondsToFull = new(60.0)
		r.expect(5*time.Hour, "firing will-fill 1")
	})
}

func TestNoFlapping(t *testing.T) {
	simulate(t, func(r *rig) {
		flap := func(on, off time.Duration) {
			for range 10 {
				r.condition(0, "at-maximum")
				r.run(on)
				r.condition(0, "")
				r.run(off)
			}
		}
		flap(time.Minute, time.Minute)
		r.expect(2*time.Hour, "firing at-maximum 1", "resolved at-maximum 1")
		flap(5*time.Minute, 10*time.Minute)
		r.expect(time.Hour, "firing at-maximum 1", "resolved at-maximum 1", "firing at-maximum 1", "resolved at-maximum 1")

		r.settings.MaxMonthlyCost = 1000
		r.restart()
		for _, r.world.MonthlyCost = range []float64{990, 1010, 990, 1010, 990} {
			r.run(10 * time.Minute)
		}
		r.expect(0, "firing fleet-spend 1")
	})
}

func TestSilenceFreezesANodesOtherAlerts(t *testing.T) {
	simulate(t, func(r *rig) {
		r.condition(0, "quota")
		r.expect(time.Minute, "firing growth-failing 1")
		r.condition(0, "")
		r.condition(1, "quota")
		r.nodes[0].Node.Presence, r.nodes[1].Node.Presence = api.Silent, api.Silent
		r.expect(time.Hour, "firing node-silent 2")
		r.equal(r.current().Total, 3)

		r.nodes = healthy(2)
		r.condition(0, "quota")
		r.expect(time.Hour, "resolved node-silent 2")
		r.nodes = r.nodes[1:]
		r.contains(r.expect(time.Hour, "resolved growth-failing 1")[0].Alerts[0].Summary, "the node has ended: worker-0 /data")
	})
}

func TestOrphansHoldWhileUnknownOrChanging(t *testing.T) {
	simulate(t, func(r *rig) {
		r.world.Orphans = orphans(api.OrphanSet{ID: "set-1", Instance: "i-1", Kept: true})
		r.contains(r.expect(time.Minute, "firing orphans 1")[0].Alerts[0].Summary, "kept data")
		r.world.Orphans = api.Orphans{Enabled: true}
		r.expect(10 * time.Minute)
		r.world.Orphans = orphans(api.OrphanSet{ID: "set-2", Instance: "i-1"}, api.OrphanSet{ID: "set-3", Instance: "i-2"})
		r.expect(10*time.Minute, "firing orphans 1")
	})
}

func TestAWholeFleetGoesSilent(t *testing.T) {
	simulate(t, func(r *rig) {
		r.nodes = healthy(10000)
		for _, phase := range []struct {
			presence api.Presence
			firing   int
		}{{api.Silent, 10000}, {api.Live, 0}} {
			for part := range slices.Chunk(r.nodes, 1000) {
				for i := range part {
					part[i].Node.Presence = phase.presence
				}
				r.run(5 * time.Second)
			}
			r.run(3 * time.Minute)
			got, told := r.take("a"), 0
			for _, m := range got {
				told += m.Count
			}
			r.equal([]int{len(got), told, r.current().Total}, []int{2, 10000, phase.firing})
			if state, list := len(r.store.docs[stateDocument]), len(r.store.docs[listDocument]); state > 1<<20 || list > 100<<10 {
				t.Fatalf("the documents have %d and %d bytes", state, list)
			}
			r.restart()
		}
	})
}

func TestTheStateHasABound(t *testing.T) {
	simulate(t, func(r *rig) {
		r.settings.FireAfter = 0
		r.restart()
		r.nodes = healthy(maxFiring + 100)
		for i := range r.nodes {
			r.nodes[i].Node.Presence = api.Silent
		}
		r.expect(10*time.Second, "firing node-silent 25000", "firing too-many-alerts 1")
		r.equal(r.current().Total, maxFiring+1)
	})
}

func BenchmarkStep(b *testing.B) {
	for _, presence := range []api.Presence{api.Live, api.Silent} {
		b.Run("10000 nodes "+string(presence), func(b *testing.B) {
			nodes := healthy(10000)
			for i := range nodes {
				nodes[i].Node.Presence = presence
			}
			a := New(Settings{}, &memory{docs: map[string][]byte{}}, zerolog.Nop())
			for b.Loop() {
				if err := a.Step(b.Context(), World{Now: time.Now(), Nodes: slices.Values(nodes)}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
