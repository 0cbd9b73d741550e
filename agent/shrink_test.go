package agent_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

// grownBtrfs makes /data of three sets, the largest first, with 20 GiB in it.
func (w *world) grownBtrfs(stripes int) {
	w.do(api.Command{Verb: api.Init, Filesystem: "btrfs", Size: 240 * gib, Settings: map[string]string{"stripes": fmt.Sprint(stripes)}})
	w.do(api.Command{Verb: api.Expand, By: 60 * gib})
	w.do(api.Command{Verb: api.Expand, By: 60 * gib})
	w.Write(data, 20*gib)
	time.Sleep(5 * time.Minute)
}

// awaitWhole waits for rest, with every byte that is paid for in the filesystem.
func (w *world) awaitWhole(volumes int) {
	w.t.Helper()
	w.awaitRest(volumes, 20*time.Minute)
	if _, _, size := w.Sizes(data); w.Barred() || size < int64(w.paidGiB()-1)*gib {
		w.t.Errorf("%s of %d GiB is in use; barred: %t", api.Size(size), w.paidGiB(), w.Barred())
	}
}

func (w *world) shrinkInBackground(to int64) (result chan error) {
	result = make(chan error, 1)
	go func() {
		_, err := w.Do(api.Command{Verb: api.Shrink, Path: data, To: api.Size(to)})
		result <- err
	}()
	return result
}

func (w *world) awaitActivity(text string) {
	w.t.Helper()
	deadline := time.Now().Add(10 * time.Minute)
	for ; !strings.Contains(w.Agent().Status().Mounts[0].Activity, text); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatalf("never saw %q", text)
		}
	}
}

func TestKillDuringShrink(t *testing.T) {
	for _, c := range []struct{ stripes, to, volumes int }{{1, 120, 2}, {1, 44, 1}, {2, 120, 4}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			atEveryMoment(t, attaching(), 20, func(w *world, arm func()) {
				w.grownBtrfs(c.stripes)
				arm()
				err := <-w.shrinkInBackground(int64(c.to) * gib)
				time.Sleep(10 * time.Minute)
				if w.KillAt(0); err != nil && w.paidGiB() == 360 && len(w.events(api.EventRecover)) == 0 { // killed before it was on record
					w.must(<-w.shrinkInBackground(int64(c.to) * gib))
				}
				w.awaitWhole(c.volumes)
				if used, _, _ := w.Sizes(data); used != 20*gib || w.paidGiB() != c.to || len(w.events(api.EventShrink)) != 1 {
					w.t.Errorf("%s on %d GiB", api.Size(used), w.paidGiB())
				}
			})
		})
	}
}

func TestGrowthWinsAtEveryStepOfAShrink(t *testing.T) {
	for _, step := range []string{"Creating", "Attaching", "Barring", "Shrinking", "Reducing", "Moving", "Taking", "Detaching"} {
		t.Run(step, func(t *testing.T) {
			simulate(t, attaching(), func(w *world) {
				w.grownBtrfs(1)
				w.inject(fakeaws.Fault{Kind: fakeaws.Late, Count: 1})
				result := w.shrinkInBackground(44 * gib)
				w.awaitActivity(step)
				for range 200 {
					if time.Sleep(time.Second); !w.Write(data, 500*api.MiB) {
						w.t.Fatal("a write failed")
					}
				}
				<-result
				w.awaitWhole(len(w.ours()))
			})
		})
	}
}

func TestKillWhileAShrinkIsCalledOff(t *testing.T) {
	for _, step := range []string{"Shrinking", "Moving"} {
		atEveryMoment(t, attaching(), 10, func(w *world, arm func()) {
			w.grownBtrfs(1)
			result := w.shrinkInBackground(120 * gib)
			w.awaitActivity(step)
			time.Sleep(3 * time.Second)
			arm()
			w.Write(data, 95*gib)
			<-result
			w.awaitWhole(3)
			if w.KillAt(0); w.cloud.Created() != 3 {
				w.t.Error("it bought instead of taking the space back")
			}
		})
	}
}

func TestCommandsCallAShrinkOff(t *testing.T) {
	for verb, volumes := range map[api.Verb]int{api.Pause: 3, api.Expand: 4, api.Forget: 3, api.Destroy: 0} {
		simulate(t, attaching(), func(w *world) {
			w.grownBtrfs(1)
			result := w.shrinkInBackground(120 * gib)
			w.awaitActivity("Moving")
			w.do(api.Command{Verb: verb, By: gib})
			if err := <-result; err == nil || !strings.Contains(err.Error(), "called a shrink off") || len(w.ours()) != volumes || w.Barred() {
				t.Errorf("%s: %v, with %d volumes", verb, err, len(w.ours()))
			}
		})
	}
}

func TestAFailingStepUndoesTheShrink(t *testing.T) {
	for _, command := range []string{"pvchange", "shrinkfs", "lvreduce", "pvmove", "vgreduce"} {
		simulate(t, attaching(), func(w *world) {
			w.grownBtrfs(1)
			w.Fail(command, 1)
			w.refused("on purpose", api.Command{Verb: api.Shrink, To: 120 * gib})
			w.awaitCondition("shrink-failed", time.Minute)
			if _, _, size := w.Sizes(data); size < 359*gib || w.Barred() {
				t.Errorf("%s left %s", command, api.Size(size))
			}
			w.do(api.Command{Verb: api.Shrink, To: 120 * gib})
			w.awaitWhole(2)
		})
	}
}

func TestAShrinkWhoseRecordIsLostIsTakenBack(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.grownBtrfs(1)
		before := w.Record()
		result := w.shrinkInBackground(120 * gib)
		w.awaitActivity("Moving")
		time.Sleep(3 * time.Second)
		w.Stop()
		<-result
		w.Restore(before)
		w.Start()
		w.Write(data, 95*gib)
		if w.awaitRest(3, time.Minute); w.Barred() {
			t.Error("a volume is still barred")
		}
	})
}

func TestShrinkRefusals(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.refused("use --shrink", api.Command{Verb: api.Init, Settings: map[string]string{"shrink": "true"}})
		w.init()
		w.refused("not made to shrink", api.Command{Verb: api.Shrink, To: 50 * gib})
		s := w.Agent().Status().Mounts[0].Spare
		if s.Bytes < 80*gib || s.MonthlyCost != float64(s.Bytes/gib)*8/100 || !strings.Contains(s.Blocked, "xfs") {
			t.Errorf("%+v", s)
		}
	})
	simulate(t, attaching(), func(w *world) {
		w.grownBtrfs(1)
		w.refused("would grow again", api.Command{Verb: api.Shrink, To: 21 * gib})
		plan := w.do(api.Command{Verb: api.Shrink, To: 300 * gib, DryRun: true}).Message
		if !strings.Contains(plan, w.ours()[2].ID) || w.paidGiB() != 360 {
			t.Errorf("the last volume needs no pvmove, and the plan is: %s", plan)
		}
	})
}

func TestAutomaticShrinking(t *testing.T) {
	for settings, shrinks := range map[string]bool{"": false, "defaults: {shrink: true}": true} {
		simulate(t, setup{settings: settings}, func(w *world) {
			w.do(api.Command{Verb: api.Init, Filesystem: "btrfs"})
			for range 1000 {
				w.Write(data, 400*api.MiB)
				time.Sleep(time.Second)
			}
			time.Sleep(time.Minute) // the last write may have started a growth
			peak := w.paidGiB()
			w.Write(data, -370*gib)
			time.Sleep(time.Hour)
			if paid := w.paidGiB(); (paid < peak/3) != shrinks || !shrinks && paid != peak {
				t.Errorf("%q: from %d to %d GiB", settings, peak, paid)
			}
			w.awaitRest(len(w.ours()), time.Hour)
		})
	}
}

func TestAReloadThatForbidsAShrinkCallsItOff(t *testing.T) {
	for _, after := range []string{"{observe_only: true, defaults: {shrink: true}}", "defaults: {shrink: false}"} {
		simulate(t, setup{settings: "defaults: {shrink: true, strategy: attach}"}, func(w *world) {
			w.do(api.Command{Verb: api.Init, Filesystem: "btrfs", Size: 400 * gib})
			w.Write(data, 20*gib)
			for start := time.Now(); !strings.Contains(w.Agent().Status().Mounts[0].Activity, "Moving"); time.Sleep(time.Second) {
				if time.Since(start) > 48*time.Hour {
					t.Fatal("it never shrank")
				}
			}
			w.Reload(w.parse(after))
			time.Sleep(time.Hour)
			if _, _, size := w.Sizes(data); size < 399*gib || len(w.events(api.EventShrink)) > 0 || w.Barred() {
				t.Errorf("%s: the size is %s", after, api.Size(size))
			}
		})
	}
}
