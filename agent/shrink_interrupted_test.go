package agent_test

import (
	"fmt"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

func TestWritesFitWhenAMountIsUnlistedDuringAShrink(t *testing.T) {
	for _, step := range []string{"Shrinking", "Moving"} {
		t.Run(step, func(t *testing.T) {
			simulate(t, attaching(), func(w *world) {
				w.grownBtrfs(1)
				// Without its record, the mount is watched only because the settings list it.
				w.Stop()
				w.Restore(nil)
				w.Start()
				w.Reload(w.parse("mounts: [/data]\ndefaults: {strategy: attach}"))
				time.Sleep(time.Minute)
				result := w.shrinkInBackground(44 * gib)
				w.awaitActivity(step)
				w.Reload(w.parse("defaults: {strategy: attach}"))
				for second := range 200 {
					if time.Sleep(time.Second); !w.Write(data, 500*api.MiB) {
						w.t.Fatalf("a write failed after %d s", second)
					}
				}
				if err := <-result; err == nil {
					w.t.Error("the shrink was not called off")
				}
				w.await("the mount is no longer watched", 10*time.Minute, func() bool { return len(w.Agent().Status().Mounts) == 0 })
				if _, _, size := w.Sizes(data); w.Barred() || len(w.outside()) > 0 || size < int64(w.paidGiB()-1)*gib {
					w.t.Errorf("%s of %d GiB is in use; barred: %t", api.Size(size), w.paidGiB(), w.Barred())
				}
			})
		})
	}
}

func TestShrinkEndsWhenItsMountIsUnmounted(t *testing.T) {
	for _, after := range []time.Duration{0, 300 * time.Millisecond} { // before and after the LV is cut
		t.Run(after.String(), func(t *testing.T) {
			simulate(t, attaching(), func(w *world) {
				w.grownBtrfs(1)
				result := w.shrinkInBackground(120 * gib)
				w.awaitActivity("Reducing")
				time.Sleep(after)
				remount := w.UnmountByHand(data)
				select {
				case err := <-result:
					if err == nil {
						w.t.Error("the command reported success")
					}
				case <-time.After(15 * time.Minute):
					w.t.Error("the command has not ended after 15 minutes")
				}
				remount()
				time.Sleep(15 * time.Minute)
				volumes := map[int]int{360: 3, 120: 2}[w.paidGiB()] // undone, or finished
				if used, _, size := w.Sizes(data); used != 20*gib || size < int64(w.paidGiB()-1)*gib || w.Barred() || len(w.ours()) != volumes {
					w.t.Errorf("%s in %s, on %d GiB; barred: %t", api.Size(used), api.Size(size), w.paidGiB(), w.Barred())
				}
				if m := w.Agent().Status().Mounts[0]; m.Activity != "" || len(w.outside()) > 0 {
					w.t.Errorf("%d volumes are outside the group; %+v", len(w.outside()), m)
				}
			})
		})
	}
}

// The clone's mount is full, so it starts to undo the shrink at once. It learns that the job is another instance's
// after each number of LVM commands in turn.
func TestACloneLearnsItsIdentityWhileItUndoesAShrink(t *testing.T) {
	for commands := range 14 {
		t.Run(fmt.Sprint(commands), func(t *testing.T) {
			simulate(t, attaching(), func(w *world) {
				w.grownBtrfs(1)
				w.shrinkInBackground(120 * gib)
				w.awaitActivity("Moving")
				original := w.Node
				original.Close()
				clone, err := original.Clone(w.cloud, fakeaws.InstanceSpec{}, true)
				w.must(err)
				w.Node, clone.Log = clone, original.Log
				before := pretty(w.cloud.Volumes())

				w.fillTo(95)
				w.inject(fakeaws.Fault{Kind: fakeaws.MetadataDown})
				w.Start()
				for end := time.Now().Add(time.Minute); w.Commands() < commands && time.Now().Before(end); {
					time.Sleep(20 * time.Millisecond)
				}
				time.Sleep(20 * time.Millisecond)
				w.cloud.ClearFaults()
				w.Agent().Doctor(w.t.Context())

				w.awaitRest(0, 5*time.Minute)
				if after := pretty(w.cloud.Volumes()); after != before || w.Barred() {
					w.t.Errorf("the volumes went from %s to %s; barred: %t", before, after, w.Barred())
				}
			})
		})
	}
}
