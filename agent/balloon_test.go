package agent_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/sim"
)

// shrinkable is init --shrink, with no automatic shrinking to get in a test's way.
func shrinkable(filesystem string, size api.Size) api.Command {
	return api.Command{Verb: api.Init, Filesystem: filesystem, Size: size, Settings: map[string]string{"shrinkable": "true"}}
}

// grownBalloon is grownBtrfs for XFS. Its data lies on all three volumes.
func (w *world) grownBalloon() {
	w.do(shrinkable("xfs", 240*gib))
	w.do(api.Command{Verb: api.Expand, By: 60 * gib})
	w.do(api.Command{Verb: api.Expand, By: 60 * gib})
	w.Scatter(data, 10*gib)
	w.Write(data, 20*gib)
	time.Sleep(5 * time.Minute)
}

// shrunkBalloon leaves /data on two volumes of 60 GiB, with 240 GiB of holes.
func (w *world) shrunkBalloon() {
	w.grownBalloon()
	w.do(api.Command{Verb: api.Shrink, To: 120 * gib})
	w.awaitSettled(2)
}

func (w *world) balloon() sim.Balloon {
	w.t.Helper()
	b, ok := w.Balloon(data)
	if !ok {
		w.t.Fatal("the mount has no balloon")
	}
	return b
}

// awaitSettled waits for rest, with a sealed balloon that holds just the holes, and a df that shows what is paid for.
func (w *world) awaitSettled(volumes int) {
	w.t.Helper()
	w.awaitWhole(volumes)
	paid := int64(w.paidGiB()) * gib
	w.await("a settled balloon", 2*time.Minute, func() bool {
		b, u := w.balloon(), w.Agent().Status().Mounts[0].Usage
		return b == sim.Balloon{Held: b.Holes, Holes: b.Holes, Sealed: true} && u != nil && int64(u.Size) <= paid && int64(u.Size) > paid-gib
	})
}

func TestABalloonShrinksAndGrowsAgain(t *testing.T) {
	for _, c := range []struct {
		filesystem  string
		to, volumes int
	}{{"xfs", 120, 2}, {"ext4", 44, 1}} {
		simulate(t, attaching(), func(w *world) {
			w.do(shrinkable(c.filesystem, 240*gib))
			w.do(api.Command{Verb: api.Expand, By: 60 * gib})
			w.do(api.Command{Verb: api.Expand, By: 60 * gib})
			w.Write(data, 20*gib)
			time.Sleep(5 * time.Minute)
			w.do(api.Command{Verb: api.Shrink, To: api.Size(c.to) * gib})
			w.awaitSettled(c.volumes)
			if used, _, _ := w.Sizes(data); used != 20*gib || w.paidGiB() != c.to {
				t.Fatalf("%s on %d GiB", api.Size(used), w.paidGiB())
			}

			// The model counts an lvextend as harm while there are holes.
			w.do(api.Command{Verb: api.Expand, To: 200 * gib})
			w.awaitSettled(c.volumes + 1)
			if holes := w.balloon().Holes; holes < 159*gib || holes > 161*gib {
				t.Errorf("at 200 GiB of 360, the holes have %s", api.Size(holes))
			}
			if failed := w.writeFor(15*time.Minute, 400*api.MiB); failed > 0 || w.balloon().Holes > 0 {
				t.Errorf("%d writes failed; %+v", failed, w.balloon())
			}
			w.awaitSettled(len(w.ours()))
			w.do(api.Command{Verb: api.Destroy})
			w.await("the end of every volume", time.Minute, func() bool { return len(w.ours()) == 0 })
		})
	}
}

func TestOnlyTheFlagOrItsKeyMakesABalloon(t *testing.T) {
	const listed = "{defaults: {shrink: true}, mounts: [{path: /data, create: true, size: 400GiB, filesystem: ext4, shrinkable: %t}]}"
	for _, shrinks := range []bool{false, true} {
		simulate(t, setup{settings: fmt.Sprintf(listed, shrinks)}, func(w *world) {
			w.awaitRest(1, time.Minute)
			w.Write(data, 330*gib)
			time.Sleep(5 * time.Minute)
			w.Write(data, -310*gib)
			w.within(2*time.Hour, func() bool { return w.paidGiB() < 200 })
			spare := w.Agent().Status().Mounts[0].Spare
			if _, has := w.Balloon(data); has != shrinks || w.paidGiB() < 200 != shrinks || spare.Automatic != shrinks {
				t.Fatalf("shrinkable is %t, and it has %d GiB; %+v", shrinks, w.paidGiB(), spare)
			} else if shrinks {
				w.awaitSettled(len(w.ours()))
				return
			}
			w.refused("agentctl move /data --shrink", api.Command{Verb: api.Shrink, To: 50 * gib})
			if !spare.NeedsMove {
				t.Errorf("status does not name move: %+v", spare)
			}
		})
	}
}

func TestABalloonTakesNeitherStripesNorInstanceStore(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		for _, other := range [][2]string{{"stripes", "2"}, {"stripes", "auto"}, {"instance_store", "cache"}, {"instance_store", "scratch"}} {
			cmd := shrinkable("xfs", 0)
			cmd.Settings[other[0]] = other[1]
			w.refused("neither stripes nor instance store", cmd)
		}
		if w.cloud.Created() > 0 {
			t.Error("it bought a volume")
		}
	})
}

func TestAutomaticShrinkingGivesAVolumeBackWithoutBuyingOne(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.do(shrinkable("xfs", 100*gib))
		w.do(api.Command{Verb: api.Expand, By: 300 * gib})
		w.Write(data, 60*gib)
		w.Reload(w.parse("defaults: {strategy: attach, shrink: true}"))
		w.await("a shrink", 48*time.Hour, func() bool { return len(w.events(api.EventShrink)) > 0 })
		if w.awaitSettled(1); w.cloud.Created() != 2 {
			t.Errorf("%d volumes were made", w.cloud.Created())
		}
	})
}

// Half of the kills come with a power cut, which loses what the balloon has not sealed.
func TestKillDuringAShrinkWithABalloon(t *testing.T) {
	t.Parallel()
	var runs int
	atEveryMoment(t, attaching(), 20, func(w *world, arm func()) {
		w.do(shrinkable("xfs", 12*gib))
		w.Write(data, gib)
		w.do(api.Command{Verb: api.Expand, By: 12 * gib})
		if runs++; runs <= 20 {
			arm()
		} else {
			w.KillAt(runs + 112) // past the rounds in which the balloon only takes and gives back again
		}
		err := <-w.shrinkInBackground(12 * gib)
		if runs%4 < 2 && w.Kills() > 0 {
			w.LoseUnsynced()
		}
		time.Sleep(2 * time.Minute)
		if w.KillAt(0); err != nil && w.paidGiB() > 12 && len(w.events(api.EventRecover)) == 0 { // killed before it was on record
			w.must(<-w.shrinkInBackground(12 * gib))
		}
		if w.awaitSettled(1); len(w.events(api.EventShrink)) != 1 {
			w.t.Errorf("it has %d GiB", w.paidGiB())
		}
	})
}

func TestGrowthWinsAtEveryStepOfAShrinkWithABalloon(t *testing.T) {
	for _, step := range []string{"Creating", "Barring", "Shrinking", "Moving", "Taking", "Detaching"} {
		t.Run(step, func(t *testing.T) {
			simulate(t, attaching(), func(w *world) {
				w.grownBalloon()
				w.inject(fakeaws.Fault{Kind: fakeaws.Late, Count: 1})
				result := w.shrinkInBackground(44 * gib)
				w.awaitActivity(step)
				if failed := w.writeFor(200*time.Second, 500*api.MiB); failed > 0 {
					t.Errorf("%d writes failed", failed)
				}
				<-result
				w.awaitSettled(len(w.ours()))
			})
		})
	}
}

func TestAFailingStepUndoesAShrinkWithABalloon(t *testing.T) {
	for _, step := range []string{"quotactl", "fallocate", "punch", "fsync", "vgcfgrestore", "pvmove"} {
		t.Run(step, func(t *testing.T) {
			simulate(t, attaching(), func(w *world) {
				w.grownBalloon()
				w.Fail(step, 1)
				if err := <-w.shrinkInBackground(120 * gib); err != nil {
					w.awaitCondition("shrink-failed", time.Minute)
					if _, size, _ := w.Sizes(data); size < 359*gib || w.Barred() {
						t.Errorf("it left %s", api.Size(size))
					}
					w.do(api.Command{Verb: api.Shrink, To: 120 * gib})
				}
				if w.awaitSettled(2); w.Failing(step) {
					t.Error("the shrink has no such step")
				}
			})
		})
	}
}

func TestAShrinkWithABalloonWhoseRecordIsLostIsTakenBack(t *testing.T) {
	for _, step := range []string{"Shrinking", "Moving"} {
		simulate(t, setup{settings: "{mounts: [/data], defaults: {strategy: attach}}"}, func(w *world) {
			w.grownBalloon()
			result := w.shrinkInBackground(120 * gib)
			w.awaitActivity(step)
			time.Sleep(200 * time.Millisecond)
			w.Stop()
			<-result
			w.Restore(nil)
			w.Start()
			if failed := w.writeFor(6*time.Minute, 500*api.MiB); failed > 0 || w.Barred() || w.cloud.Created() != 3 {
				t.Errorf("%s: %d writes failed, and %d volumes were made; barred: %t", step, failed, w.cloud.Created(), w.Barred())
			}
			w.awaitRest(3, time.Minute)
		})
	}
}

// awaitMappedAgain is for a balloon that has lost blocks.
func (w *world) awaitMappedAgain(limit time.Duration) {
	w.t.Helper()
	w.await("all that is in use is mapped", limit, func() bool { return w.balloon().Exposed == 0 })
	time.Sleep(time.Minute)
	if c := w.awaitCondition(api.ConditionUnmapped, time.Second); c.Severity != api.Critical {
		w.t.Errorf("%+v", c)
	}
	if !slices.ContainsFunc(w.Agent().Doctor(w.t.Context()), func(c api.Check) bool {
		return c.Result == api.Failed && strings.HasPrefix(c.Detail, api.ConditionUnmapped)
	}) {
		w.t.Error("doctor does not fail")
	}
	if b, u := w.balloon(), w.Agent().Status().Mounts[0].Usage; b.Held != b.Holes || !b.Sealed || int64(u.Size) > int64(w.paidGiB())*gib {
		w.t.Errorf("%+v, and df shows %s", b, u.Size)
	}
}

func TestBlocksThatTheBalloonLosesAreMappedAtOnce(t *testing.T) {
	for name, lose := range map[string]func(*world){
		"a few":  func(w *world) { w.Puncture(data, 64<<10) },
		"many":   func(w *world) { w.Puncture(data, 30*gib) },
		"all":    func(w *world) { w.Puncture(data, 1<<50) },
		"paused": func(w *world) { w.do(api.Command{Verb: api.Pause}); w.Puncture(data, gib) },
		"at its maximum": func(w *world) {
			w.Reload(w.parse("defaults: {strategy: attach, max_size: 120GiB}"))
			w.Puncture(data, gib)
		},
		"while the agent is stopped": func(w *world) {
			w.Stop()
			w.Puncture(data, gib)
			w.Start()
		},
		"during a growth that covers it": func(w *world) {
			w.inBackground(api.Command{Verb: api.Expand, Path: data, By: 10 * gib})
			w.awaitActivity("Creating")
			w.Puncture(data, gib)
		},
		"during a growth": func(w *world) {
			w.inBackground(api.Command{Verb: api.Expand, Path: data, By: 10 * gib})
			w.awaitActivity("Creating")
			w.Puncture(data, 30*gib)
		},
		"during a shrink": func(w *world) {
			w.shrinkInBackground(60 * gib)
			w.awaitActivity("Shrinking")
			w.Puncture(data, gib)
		},
		"during a move": func(w *world) {
			w.shrinkInBackground(44 * gib)
			w.awaitActivity("Moving")
			time.Sleep(2 * time.Second)
			w.Puncture(data, gib)
		},
		"under observe_only": func(w *world) {
			w.Reload(w.parse("observe_only: true"))
			w.Puncture(data, gib)
			w.awaitCondition(api.ConditionUnmapped, 5*time.Second)
			if time.Sleep(time.Minute); w.balloon().Exposed != gib || w.cloud.Created() != 3 {
				w.t.Error("it did more than observe")
			}
			w.Reload(w.parse(attaching().settings))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, attaching(), func(w *world) {
				w.shrunkBalloon()
				lose(w)
				limit := 30 * time.Second // for a purchase
				if name == "during a shrink" || name == "during a move" {
					limit = 8 * time.Second
				}
				w.awaitMappedAgain(limit)
			})
		})
	}
}

func TestAStaleTableIsLoadedBeforeTheBalloonGivesBlocksBack(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.shrunkBalloon()
		w.Fail("lvchange", -1)
		w.inBackground(api.Command{Verb: api.Expand, Path: data, By: 50 * gib})
		w.await("a stale table", time.Minute, func() bool { return w.balloon().Stale })
		w.restart()
		if time.Sleep(2 * time.Minute); w.balloon().Held < 239*gib || len(w.conditions()) == 0 {
			t.Errorf("%+v, with the conditions %+v", w.balloon(), w.conditions())
		}
		w.Mend()
		w.awaitSettled(3)
	})
}

func TestFragmentedFreeSpaceIsRefusedBeforeAnythingIsBought(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.do(shrinkable("xfs", 20*gib))
		w.Scatter(data, 12*api.MiB)
		time.Sleep(5 * time.Minute)
		w.refused("too many small pieces", api.Command{Verb: api.Shrink, To: 15 * gib})
		if w.cloud.Created() != 1 || w.balloon().Held > 0 {
			t.Errorf("%d volumes were made; %+v", w.cloud.Created(), w.balloon())
		}
	})
}

func TestUnshrinkMapsEverythingForGood(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.shrunkBalloon()
		w.Reload(w.parse("observe_only: true"))
		w.refused("turn observe_only off", api.Command{Verb: api.Unshrink})
		w.Reload(w.parse("defaults: {strategy: attach, shrink: true}"))
		if plan := w.do(api.Command{Verb: api.Unshrink, DryRun: true}); plan.Changed || w.paidGiB() != 120 {
			t.Errorf("a dry run left %d GiB: %+v", w.paidGiB(), plan)
		}
		w.do(api.Command{Verb: api.Unshrink})
		w.awaitSettled(3)
		again, spare := w.do(api.Command{Verb: api.Unshrink}), w.Agent().Status().Mounts[0].Spare
		if b := w.balloon(); b.Held > 0 || again.Changed || spare.Automatic || w.paidGiB() > 361 {
			t.Errorf("%+v on %d GiB, then %+v, and %+v", b, w.paidGiB(), again, spare)
		}
	})
}

// A filesystem that needs a repair cannot be mounted, and cannot be repaired with holes.
func TestUnshrinkNeedsNoMount(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.shrunkBalloon()
		remount := w.UnmountByHand(data)
		w.do(api.Command{Verb: api.Unshrink})
		if remount(); w.balloon().Holes > 0 {
			t.Errorf("%+v", w.balloon())
		}
		w.awaitRest(3, 2*time.Minute)
		w.await("an empty balloon", 2*time.Minute, func() bool { return w.balloon().Held == 0 })
	})
}

func TestAMountWithHolesIsRecoveredOnAnotherInstance(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.shrunkBalloon()
		w.do(api.Command{Verb: api.Keep})
		w.do(api.Command{Verb: api.Recover, From: w.succeed(fakeaws.InstanceSpec{}, false)})
		time.Sleep(time.Minute)
		w.fillTo(95)
		w.await("a growth", 2*time.Minute, w.roomy)
		if b := w.balloon(); b.Holes == 0 || b.Holes > 230*gib || b.Held != b.Holes {
			t.Errorf("%+v", b)
		}
	})
}
