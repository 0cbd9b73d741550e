package agent_test

import (
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/lvm"
)

func (w *world) held() bool {
	_, held, _ := w.Held(data)
	return held
}

// writeFor writes ten times a second, makes up for any wait at ten times that speed, and counts the failures.
func (w *world) writeFor(d time.Duration, rate int64) (failed int) {
	began := time.Now()
	for due := time.Duration(0); due < d; due += time.Second / 10 {
		if time.Sleep(max(time.Until(began.Add(due)), time.Second/100)); !w.Write(data, rate/10) {
			failed++
		}
	}
	return failed
}

// holdInAnOutage leaves /data held, with EC2 down until the faults are cleared.
func (w *world) holdInAnOutage() {
	w.t.Helper()
	w.inject(fakeaws.Fault{Kind: fakeaws.Throttle})
	w.fillTo(100)
	w.await("a hold", 5*time.Second, w.held)
}

func (w *world) lastHoldEnded(until lvm.HoldEnd) api.Event {
	w.t.Helper()
	time.Sleep(2 * time.Second)
	ends := w.events(api.EventHoldEnded)
	if len(ends) == 0 || !strings.Contains(ends[len(ends)-1].Message, string(until)) {
		w.t.Fatalf("want a hold until %s: %+v", until, ends)
	}
	return ends[len(ends)-1]
}

func TestNoWriteFailsThroughAnOutage(t *testing.T) {
	for _, strategy := range []string{"auto", "attach", "modify"} {
		for _, f := range []fakeaws.Fault{
			{Kind: fakeaws.Throttle, For: 45 * time.Second}, {Kind: fakeaws.Throttle, For: 100 * time.Second},
			{Kind: fakeaws.ServerError, For: 100 * time.Second}, {Kind: fakeaws.Hang, For: 45 * time.Second},
			{Kind: fakeaws.Throttle, Action: "ModifyVolume", For: 45 * time.Second},
		} {
			simulate(t, setup{settings: "defaults: {strategy: " + strategy + "}"}, func(w *world) {
				w.do(api.Command{Verb: api.Init, Size: 10 * gib})
				time.Sleep(time.Minute)
				w.inject(f)
				lasts := f.For + 30*time.Second
				if strategy == "modify" { // which can grow only once
					lasts = 30 * time.Second
				}
				if failed := w.writeFor(lasts, 400*api.MiB); failed > 0 {
					w.t.Errorf("%s, %+v: %d writes failed", strategy, f, failed)
				} else if f.Action == "" {
					w.lastHoldEnded(lvm.SpaceArrived)
				}
				if paid := w.paidGiB(); paid > 300 {
					w.t.Errorf("%s, %+v: the burst after the hold has bought %d GiB", strategy, f, paid)
				}
			})
		}
	}
}

func TestAHoldComesAsLateAsIsSafe(t *testing.T) {
	for _, rate := range []int64{api.MiB, 40 * api.MiB, 2 * gib} {
		simulate(t, setup{}, func(w *world) {
			w.init()
			w.inject(fakeaws.Fault{Kind: fakeaws.Throttle})
			used, size, _ := w.Sizes(data)
			w.Write(data, size-used-64*api.MiB-40*rate)
			for ; !w.held(); time.Sleep(time.Second / 10) {
				if !w.Write(data, rate/10) {
					w.t.Fatal("a write failed")
				}
			}
			used, _, _ = w.Sizes(data)
			if left := float64(size-used-64*api.MiB) / float64(rate); left < 2 || left > 9.5 {
				w.t.Errorf("at %s/s, held with %.1f s left", api.Size(rate), left)
			}
		})
	}
}

func TestAHoldThatRanOutIsNotRepeated(t *testing.T) {
	for _, restart := range []bool{false, true} {
		simulate(t, setup{}, func(w *world) {
			w.init()
			w.holdInAnOutage()
			time.Sleep(2 * time.Minute)
			if e := w.lastHoldEnded(lvm.RanOut); e.Seconds != 120 {
				w.t.Errorf("%+v", e)
			}
			if restart {
				w.restart()
			}
			if w.within(5*time.Minute, w.held) {
				w.t.Fatal("held again")
			}
			w.fillTo(95)
			time.Sleep(2 * time.Second)
			w.holdInAnOutage()
		})
	}
}

func TestAFallThatFiresNoTriggerAllowsAnotherHold(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.init()
		w.holdInAnOutage()
		w.fillTo(10) // which waits for the hold to run out
		w.restart()
		time.Sleep(time.Minute)
		w.holdInAnOutage()
	})
}

func TestAHoldEndsWhenWaitingCannotHelp(t *testing.T) {
	reload := func(text string) func(*world) { return func(w *world) { w.Reload(w.parse(text)) } }
	for name, c := range map[string]struct {
		do     func(*world)
		within time.Duration
	}{
		"pause":        {func(w *world) { w.do(api.Command{Verb: api.Pause}) }, time.Second / 10},
		"observe_only": {reload("observe_only: true"), time.Second / 10},
		"turned off":   {reload("defaults: {max_hold: 0}"), time.Second / 10},
		"max_size":     {reload("defaults: {max_size: 100GiB}"), time.Second},
		"forget":       {func(w *world) { w.do(api.Command{Verb: api.Forget}) }, time.Second},
		"release":      {func(w *world) { w.Thaw(data, lvm.Released) }, 0},
		"stop":         {func(w *world) { w.Stop() }, 0},
		"denied":       {func(w *world) { w.cloud.ClearFaults(); w.inject(fakeaws.Fault{Kind: fakeaws.Denied}) }, 10 * time.Second},
		"lvm fails":    {func(w *world) { w.cloud.ClearFaults(); w.Fail("lvextend", -1) }, 20 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, setup{}, func(w *world) {
				w.init()
				w.holdInAnOutage()
				c.do(w)
				if time.Sleep(c.within); w.held() {
					w.t.Fatal("still held")
				}
				time.Sleep(10 * time.Minute)
				if began, ended := w.events(api.EventHold), w.events(api.EventHoldEnded); len(began) != 1 || len(ended) != 1 || w.shows("held") {
					w.t.Errorf("%+v\n%+v", began, ended)
				}
			})
		})
	}
}

func TestNoHoldAtTheMaximum(t *testing.T) {
	simulate(t, setup{settings: "defaults: {max_size: 120GiB}"}, func(w *world) {
		w.do(api.Command{Verb: api.Init, Size: 100 * gib})
		if failed := w.writeFor(10*time.Minute, 400*api.MiB); failed == 0 || len(w.events(api.EventHold)) > 0 {
			w.t.Errorf("%d writes failed; holds: %+v", failed, w.events(api.EventHold))
		}
	})
}

func TestNoHoldThatThePageCacheWouldOutlast(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.init()
		w.SetUnwritten(20 * gib)
		w.inject(fakeaws.Fault{Kind: fakeaws.Throttle})
		w.fillTo(100)
		if w.awaitCondition("cannot-hold", 5*time.Second); w.held() {
			w.t.Error("held")
		}
		w.SetUnwritten(gib)
		w.await("a hold", 5*time.Second, w.held)
	})
}

func TestAnotherProgramsFreezeIsLeftAndShown(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.init()
		w.fillTo(100)
		thaw := w.FreezeByHand(data)
		if c := w.awaitCondition("frozen", time.Minute); c.Severity != api.Critical || w.roomy() {
			w.t.Errorf("%+v", c)
		}
		time.Sleep(10 * time.Minute)
		thaw()
		w.awaitRest(1, time.Minute)
	})
}

func TestAHoldShowsInMetrics(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		value := func(name string) float64 {
			families, err := w.Agent().Metrics.Gather()
			w.must(err)
			for _, f := range families {
				if f.GetName() == name {
					return f.GetMetric()[0].GetGauge().GetValue() + f.GetMetric()[0].GetCounter().GetValue()
				}
			}
			return -1
		}
		w.init()
		w.holdInAnOutage()
		time.Sleep(30 * time.Second)
		if now, total := value("highwater_hold_seconds"), value("highwater_held_seconds_total"); int(now) != 30 || total != 0 {
			w.t.Errorf("during the hold: %v and %v", now, total)
		}
		w.cloud.ClearFaults()
		w.await("the growth", time.Minute, w.roomy)
		e := w.lastHoldEnded(lvm.SpaceArrived)
		if now, total := value("highwater_hold_seconds"), value("highwater_held_seconds_total"); now != 0 || total != e.Seconds {
			w.t.Errorf("afterwards: %v and %v", now, total)
		}
	})
}

func TestCallingAShrinkOffHoldsWritersOnlyOutsideAResize(t *testing.T) {
	for step, holds := range map[string]bool{"Shrinking the filesystem": false, "Moving": true} {
		simulate(t, attaching(), func(w *world) {
			w.grownBtrfs(1)
			result := w.shrinkInBackground(60 * gib)
			w.awaitActivity(step)
			time.Sleep(3 * time.Second)
			w.fillTo(100)
			<-result
			if got := w.events(api.EventHold); holds && len(got) == 0 { // the other is harm to the model
				w.t.Errorf("%s: no hold", step)
			}
		})
	}
}

func TestWritersAreHeldAgain(t *testing.T) {
	for name, c := range map[string]struct {
		settings string
		before   func(*world)
	}{
		"after a growth in place, with no other way": {"defaults: {strategy: modify}", func(w *world) {
			w.do(api.Command{Verb: api.Expand, By: 2 * gib})
			time.Sleep(8 * time.Hour)
		}},
		"in the first attempt after the maximum was raised": {"defaults: {max_size: 100GiB}", func(w *world) {
			w.fillTo(95)
			w.awaitCondition("at-maximum", time.Minute)
			w.inject(fakeaws.Fault{Kind: fakeaws.Hang})
			w.Reload(w.parse(""))
		}},
		"after a pause": {"", func(w *world) {
			w.holdInAnOutage()
			w.Thaw(data, lvm.Paused)
			w.do(api.Command{Verb: api.Pause})
			time.Sleep(time.Minute)
			w.do(api.Command{Verb: api.Resume})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, setup{settings: c.settings}, func(w *world) {
				w.do(api.Command{Verb: api.Init, Size: 100 * gib})
				c.before(w)
				w.holdInAnOutage()
				if time.Sleep(30 * time.Second); !w.held() {
					w.t.Error("the hold did not last")
				}
			})
		})
	}
}

func TestWhatAFreezeFreesDoesNotAllowAnotherHold(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.init()
		w.SetFreedByFreeze(200 * api.MiB)
		w.holdInAnOutage()
		time.Sleep(125 * time.Second)
		if w.fillTo(100); w.within(time.Minute, w.held) {
			w.t.Error("held again")
		}
	})
}

func TestNoHoldBehindANeighbourThatAnotherProgramHasFrozen(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.must(w.HandMake(data, 1, fakeaws.VolumeSpec{SizeGiB: 300}, 0.3))
		w.must(w.AddLV(secondMount, data, 100*gib))
		w.do(api.Command{Verb: api.Adopt})
		w.do(api.Command{Verb: api.Adopt, Path: secondMount})
		w.fill(secondMount, 95)
		defer w.FreezeByHand(secondMount)()
		w.awaitCondition("frozen", time.Minute)
		if w.fillTo(100); w.within(time.Minute, w.held) {
			w.t.Error("held")
		}
	})
}
