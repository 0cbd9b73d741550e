package agent_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

// backedUp mounts an operator's logical volume on one volume that has a snapshot.
func (w *world) backedUp() (volumeID string) {
	w.must(w.HandMake(data, 1, fakeaws.VolumeSpec{SizeGiB: 100}, 1))
	volumeID = w.cloud.Volumes()[0].ID
	w.must(w.cloud.Snapshot(volumeID))
	return volumeID
}

func TestAMountWithSnapshotsStaysOnItsVolume(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		id := w.backedUp()
		text := w.do(api.Command{Verb: api.Adopt}).Message
		if !strings.Contains(text, "snapshots of "+id) || !strings.Contains(text, "modify_adopted") {
			w.t.Error(text)
		}
		for range 8 {
			w.fillTo(100)
			time.Sleep(20 * time.Minute)
			w.restart()
		}
		if c := w.awaitCondition("one-volume", time.Minute); c.Severity != api.Info || !strings.Contains(c.Cause, id) || w.paidGiB() < 150 {
			w.t.Errorf("%d GiB, and %+v", w.paidGiB(), c)
		}
		w.onlyEnlarged()
		w.Reload(w.parse("defaults: {strategy: attach}"))
		w.fillTo(92)
		w.await("the operator's strategy attaches", time.Minute, w.roomy)
		w.awaitCondition("backups-split", time.Minute)
	})
}

func TestAdoptAsksForAPermissionOrAStrategy(t *testing.T) {
	for _, action := range []string{"DescribeSnapshots", "ModifyVolume"} {
		simulate(t, setup{}, func(w *world) {
			w.backedUp()
			w.inject(fakeaws.Fault{Kind: fakeaws.Denied, Action: action})
			w.refuses("ec2:"+action, api.Command{Verb: api.Adopt, Path: data})
			w.refuses("--set strategy=auto", api.Command{Verb: api.Adopt, Path: data})
			w.do(api.Command{Verb: api.Adopt, Settings: map[string]string{"strategy": "auto"}})
			w.fillTo(92)
			w.await("growth", time.Minute, w.roomy)
		})
	}
	simulate(t, setup{}, func(w *world) {
		w.backedUp()
		w.refuses("modify_adopted", api.Command{Verb: api.Adopt, Path: data, Settings: map[string]string{"modify_adopted": "false"}})
	})
}

func TestTheRootOnLVMGrowsInPlace(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.must(w.HandMake("/", 1, fakeaws.VolumeSpec{SizeGiB: 20}, 1))
		if text := w.do(api.Command{Verb: api.Adopt, Path: "/"}).Message; !strings.Contains(text, "modify_adopted is now on") {
			w.t.Error(text)
		}
		w.fill("/", 95)
		w.await("growth", time.Minute, func() bool { return w.hasRoom("/") })
		w.onlyEnlarged()
	})
}

func TestAWatchedMountThatCannotGrowInPlaceAttachesOnlyAsItIsAboutToFill(t *testing.T) {
	for name, afterAdopt := range map[string]func(*world){
		"snapshots begin": func(w *world) { w.must(w.cloud.Snapshot(w.cloud.Volumes()[0].ID)) },
		"EC2 will not say": func(w *world) {
			w.inject(fakeaws.Fault{Kind: fakeaws.Denied, Action: "DescribeSnapshots"})
			w.restart()
			w.awaitCondition("backups-at-risk", time.Minute)
		},
		"EC2 will not enlarge": func(w *world) {
			w.must(w.cloud.Snapshot(w.cloud.Volumes()[0].ID))
			w.inject(fakeaws.Fault{Kind: fakeaws.Denied, Action: "ModifyVolume"})
			w.Reload(w.parse("defaults: {modify_adopted: true}"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, setup{}, func(w *world) {
				w.must(w.HandMake(data, 1, fakeaws.VolumeSpec{SizeGiB: 100}, 1))
				w.do(api.Command{Verb: api.Adopt})
				time.Sleep(time.Minute)
				afterAdopt(w)
				w.fillTo(93)
				time.Sleep(time.Hour)
				calls := w.calls()
				time.Sleep(time.Hour)
				warned := slices.ContainsFunc(w.conditions(), func(c api.Condition) bool { return strings.Contains(c.Cause, "will then not restore") })
				if s := w.Agent().Status(); w.cloud.Created() != 0 || !warned || s.Worst() != api.Warning || w.calls()-calls > 60 {
					w.t.Fatalf("%d volumes and %d calls an hour, with %+v", w.cloud.Created(), w.calls()-calls, w.conditions())
				}
				w.refuses("strategy", api.Command{Verb: api.Expand, Path: data, By: gib})
				w.writeSteadily(data, 125<<20, 3*time.Minute)
				if e := w.events(api.EventGrow); len(e) == 0 || !strings.Contains(e[0].Message, "no longer restores") {
					w.t.Errorf("%+v", e)
				}
				if w.shows("backups-at-risk") || !w.shows("backups-split") && name != "EC2 will not say" {
					w.t.Errorf("%+v", w.conditions())
				}
			})
		})
	}
}

func TestAWatchedMountWithSnapshotsGrowsInPlaceWhereItMay(t *testing.T) {
	simulate(t, setup{settings: "mounts: [{path: /data, modify_adopted: true}]"}, func(w *world) {
		w.backedUp()
		w.writeSteadily(data, 10<<20, 12*time.Hour)
		w.onlyEnlarged()
		w.writeSteadily(data, 200<<20, 3*time.Hour)
		if w.cloud.Created() == 0 {
			w.t.Error("it never had to attach")
		}
	})
}

func TestDoctorTellsSnapshotsOfASetFromThoseOfOneVolumeAtATime(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		split := func() bool {
			time.Sleep(time.Minute)
			return slices.ContainsFunc(w.Agent().Doctor(context.Background()), func(c api.Check) bool {
				return c.Result == api.Failed && strings.Contains(c.Detail, "one volume at a time")
			})
		}
		w.init()
		w.must(w.cloud.Snapshot(w.ours()[0].ID))
		if w.do(api.Command{Verb: api.Expand, By: gib}); split() {
			w.t.Error("a set that was whole when it was taken is named")
		}
		first, second := w.ours()[0].ID, w.ours()[1].ID
		w.must(w.cloud.Snapshot(first))
		time.Sleep(time.Second)
		if w.must(w.cloud.Snapshot(second)); !split() {
			w.t.Error("snapshots a second apart are not named")
		}
		if w.must(w.cloud.Snapshot(first, second)); split() {
			w.t.Error("a set is named")
		}
	})
}

func TestAnOldAnswerDoesNotLetASecondVolumeIn(t *testing.T) {
	for _, snapshotted := range []bool{true, false} {
		simulate(t, setup{}, func(w *world) {
			w.must(w.HandMake(data, 1, fakeaws.VolumeSpec{SizeGiB: 100}, 1))
			w.do(api.Command{Verb: api.Adopt})
			if time.Sleep(time.Hour); snapshotted {
				w.must(w.cloud.Snapshot(w.cloud.Volumes()[0].ID))
			}
			w.inject(fakeaws.Fault{Kind: fakeaws.Throttle, Action: "DescribeSnapshots"})
			w.fillTo(92)
			w.awaitCondition("ec2-throttled", time.Minute)
			w.cloud.ClearFaults()
			if time.Sleep(30 * time.Second); (w.cloud.Created() == 0) != snapshotted {
				w.t.Errorf("with snapshots %t, %d volumes were attached", snapshotted, w.cloud.Created())
			}
		})
	}
}

func TestAdoptingAgainRulesTheLastResortOut(t *testing.T) {
	simulate(t, setup{settings: "observe_only: true"}, func(w *world) {
		w.backedUp()
		w.do(api.Command{Verb: api.Adopt})
		w.Reload(w.parse(""))
		w.awaitCondition("backups-at-risk", time.Minute)
		w.do(api.Command{Verb: api.Adopt})
		for range 3 {
			w.fillTo(100)
			time.Sleep(time.Minute)
		}
		if w.onlyEnlarged(); w.paidGiB() == 100 || w.shows("backups-at-risk") {
			w.t.Errorf("%d GiB, and %+v", w.paidGiB(), w.conditions())
		}
	})
}

func TestAMountOnOneVolumeThatMayNoLongerGrowIsNamedAtOnce(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.backedUp()
		w.do(api.Command{Verb: api.Adopt})
		w.Reload(w.parse("mounts: [{path: /data, modify_adopted: false}]"))
		w.awaitCondition("cannot-grow", time.Second)
	})
}

func TestAnOperatorMayExpandAGuardedMountThatIsAboutToFill(t *testing.T) {
	simulate(t, setup{settings: "mounts: [/data]"}, func(w *world) {
		w.backedUp()
		time.Sleep(time.Minute)
		w.do(api.Command{Verb: api.Pause})
		w.fillTo(99)
		if e := w.do(api.Command{Verb: api.Expand, By: 20 * gib}).Event; !strings.Contains(e.Message, "no longer restores") {
			w.t.Errorf("%+v", e)
		}
	})
}
