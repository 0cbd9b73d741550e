package agent_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

func TestGrowthThroughEachFault(t *testing.T) {
	const create, attach, describe, flag = "CreateVolume", "AttachVolume", "DescribeVolumes", "ModifyInstanceAttribute"
	for _, c := range []struct {
		kind   fakeaws.FaultKind
		action string
		// shows is the condition while the fault lasts. Without one, or with grows, the mount must grow regardless.
		shows string
		grows bool
		// wastes says that volumes have to be deleted and bought again.
		wastes bool
	}{
		{kind: fakeaws.Throttle, shows: "ec2-throttled"},
		{kind: fakeaws.Throttle, action: attach, shows: "ec2-throttled"},
		{kind: fakeaws.Throttle, action: describe, shows: "flag-pending", grows: true},
		{kind: fakeaws.Throttle, action: flag, shows: "flag-pending", grows: true},
		{kind: fakeaws.ServerError, shows: "ec2-unreachable"},
		{kind: fakeaws.ServerError, action: describe, shows: "flag-pending", grows: true},
		{kind: fakeaws.LostReply, action: create, shows: "ec2-unreachable"},
		{kind: fakeaws.LostReply, action: attach},
		{kind: fakeaws.LostReply, action: flag},
		{kind: fakeaws.Hang, action: create, shows: "ec2-unreachable"},
		{kind: fakeaws.Hang, action: attach, shows: "ec2-unreachable"},
		{kind: fakeaws.Hang, action: flag, shows: "flag-pending", grows: true},
		{kind: fakeaws.Late, action: create, shows: "ec2-unreachable"},
		{kind: fakeaws.Late, action: attach},
		{kind: fakeaws.Stale},
		{kind: fakeaws.Backward},
		{kind: fakeaws.EmptyPages},
		{kind: fakeaws.Vanish, shows: "volume-vanished", wastes: true},
		{kind: fakeaws.SpentToken, shows: "volume-vanished", wastes: true},
		{kind: fakeaws.Quota, shows: "quota"},
		{kind: fakeaws.NoCapacity, shows: "no-capacity"},
		{kind: fakeaws.NameTaken, shows: "ec2-refused", wastes: true},
		{kind: fakeaws.StuckAttaching, shows: "attach-stuck", wastes: true},
		{kind: fakeaws.NoSlot, shows: "no-slots", wastes: true},
		{kind: fakeaws.Denied, action: create, shows: "permission-denied"},
		{kind: fakeaws.Denied, action: "CreateTags", shows: "permission-denied"},
		{kind: fakeaws.Denied, action: attach, shows: "permission-denied", wastes: true},
		{kind: fakeaws.Denied, action: flag, shows: "flag-pending", grows: true},
		{kind: fakeaws.ExpiredCredentials, shows: "no-credentials"},
		{kind: fakeaws.MetadataDown}, // the identity is known, and the credentials are good for a while
	} {
		t.Run(string(c.kind)+" "+c.action, func(t *testing.T) {
			simulate(t, attaching(), func(w *world) {
				w.init()
				w.inject(fakeaws.Fault{Kind: c.kind, Action: c.action})
				before := w.calls()
				w.fillTo(92)
				if c.shows != "" {
					if shown := w.awaitCondition(c.shows, 3*time.Minute); shown.Cause == "" || shown.Cure == "" {
						w.t.Errorf("%+v", shown)
					}
				}
				if c.shows == "" || c.grows {
					w.await("growth in spite of the fault", time.Minute, w.roomy)
				}
				w.Write(data, gib)
				time.Sleep(15 * time.Minute)
				if used, _, _ := w.Sizes(data); w.Agent().Status().Mounts[0].Usage.Used != api.Size(used) {
					w.t.Error("sampling has stopped")
				}
				if calls := w.calls() - before; calls > 400 {
					w.t.Errorf("%d calls in a quarter of an hour is no backoff", calls)
				}
				w.cloud.ClearFaults()
				w.awaitRest(2, 6*time.Minute)
				if made := w.cloud.Created(); made != 2 && !c.wastes || made > 12 {
					w.t.Errorf("%d volumes were made", made)
				}
			})
		})
	}
}

func TestTakenNameMovesToTheNext(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.inject(fakeaws.Fault{Kind: fakeaws.NameTaken, Count: 3})
		w.init()
		if w.awaitRest(1, time.Minute); w.cloud.Created() != 1 {
			w.t.Error("a taken name cost a volume")
		}
	})
}

func TestLostReplyThenQuotaFindsTheVolumeByItsTag(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.init()
		w.inject(fakeaws.Fault{Kind: fakeaws.LostReply, Action: "CreateVolume", Count: 1})
		w.cloud.Intercept(func(action string, after bool) {
			if action == "CreateVolume" && after {
				w.inject(fakeaws.Fault{Kind: fakeaws.Quota})
			}
		})
		w.fillTo(92)
		w.awaitRest(2, time.Minute)
	})
}

func TestOrderOlderThanItsTokenIsNotBoughtAgain(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.init()
		w.inject(fakeaws.Fault{Kind: fakeaws.LostReply, Action: "CreateVolume"})
		w.fillTo(92)
		w.awaitCondition("ec2-unreachable", time.Minute)
		w.inject(fakeaws.Fault{Kind: fakeaws.ServerError})
		time.Sleep(13 * time.Hour)
		w.cloud.ClearFaults()
		if w.awaitRest(2, 6*time.Minute); w.cloud.Created() != 2 {
			w.t.Errorf("%d volumes were made", w.cloud.Created())
		}
	})
}

func TestVanishingVolumeNamesKMS(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.inject(fakeaws.Fault{Kind: fakeaws.Vanish})
		if _, err := w.Do(api.Command{Verb: api.Init, Path: data}); err == nil || !strings.Contains(err.Error(), "KMS") {
			w.t.Fatalf("init: %v", err)
		}
		w.cloud.ClearFaults()
		w.init()
		w.awaitRest(1, time.Minute)
	})
}

func TestInitEndsWhenEC2IsDown(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.inject(fakeaws.Fault{Kind: fakeaws.Hang})
		start := time.Now()
		if _, err := w.Do(api.Command{Verb: api.Init, Path: data}); err == nil || time.Since(start) > 4*time.Minute {
			w.t.Fatalf("after %s: %v", time.Since(start), err)
		}
		w.cloud.ClearFaults()
		time.Sleep(10 * time.Minute)
		if len(w.ours()) != 0 || len(w.Agent().Status().Mounts) != 0 {
			w.t.Error("an init that failed left something")
		}
	})
}

func TestUndeletableVolumesStopTheBuying(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.init()
		w.inject(fakeaws.Fault{Kind: fakeaws.NoSlot})
		w.inject(fakeaws.Fault{Kind: fakeaws.Throttle, Action: "DeleteVolume"})
		w.fillTo(92)
		time.Sleep(time.Hour)
		if !w.shows("cleanup-pending") || len(w.outside()) > 2 {
			w.t.Errorf("%d unused volumes, and %+v", len(w.outside()), w.conditions())
		}
		w.cloud.ClearFaults()
		w.awaitRest(2, 6*time.Minute)
	})
}

func TestDoctorAndStartNameEachMissingPermission(t *testing.T) {
	for _, action := range []string{
		"DescribeInstanceTypes", "DescribeVolumes", "CreateVolume", "CreateTags", "AttachVolume", "ModifyInstanceAttribute",
		"DetachVolume", "DeleteVolume", "ModifyVolume", "DescribeVolumesModifications",
	} {
		t.Run(action, func(t *testing.T) {
			simulate(t, setup{}, func(w *world) {
				w.init()
				w.inject(fakeaws.Fault{Kind: fakeaws.Denied, Action: action})
				w.restart()
				if c := w.awaitCondition("permission-denied", 10*time.Second); !strings.Contains(c.Cure, "ec2:"+action) || c.Severity == api.Info {
					w.t.Errorf("%+v", c)
				}
				if checks := w.Agent().Doctor(w.t.Context()); !slices.ContainsFunc(checks, func(c api.Check) bool {
					return c.Result == api.Failed && strings.Contains(c.Cure, "ec2:"+action)
				}) {
					w.t.Errorf("%+v", checks)
				}
				w.cloud.ClearFaults()
				w.awaitRest(1, 2*time.Minute)
			})
		})
	}
}

func TestFreeExtentsNeedNoMetadata(t *testing.T) {
	simulate(t, setup{settings: "mounts: [/data]"}, func(w *world) {
		w.Stop()
		w.must(w.HandMake(data, 1, fakeaws.VolumeSpec{SizeGiB: 200}, 0.5))
		w.inject(fakeaws.Fault{Kind: fakeaws.MetadataDown})
		w.Start()
		w.awaitCondition("no-metadata", 10*time.Second)
		w.fillTo(92)
		w.await("growth", 10*time.Second, w.roomy)
		w.cloud.ClearFaults()
		w.awaitRest(0, time.Minute)
	})
}

func TestFailingCommandBuysNothingMore(t *testing.T) {
	for _, command := range []string{"blkid", "vgextend", "lvextend", "growfs"} {
		t.Run(command, func(t *testing.T) {
			simulate(t, attaching(), func(w *world) {
				w.init()
				w.Fail(command, -1)
				w.fillTo(92)
				w.awaitCondition("command-failed", time.Minute)
				time.Sleep(8 * time.Minute)
				w.Mend()
				if w.awaitRest(2, 90*time.Second); w.cloud.Created() != 2 {
					w.t.Errorf("%d volumes were made", w.cloud.Created())
				}
			})
		})
	}
}
