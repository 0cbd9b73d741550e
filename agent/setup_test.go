package agent_test

import (
	"strings"
	"testing"
	"time"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/sim"
)

const declaredMount = "mounts: [{path: /data, create: true, size: 30GiB, filesystem: ext4}]"

// succeed moves the world to another instance. With image, that starts from a copy of this one's root disk.
func (w *world) succeed(spec fakeaws.InstanceSpec, image bool) (former string) {
	former, record, log := w.Instance.ID, w.Record(), w.Log
	w.Node = w.Succeed(w.cloud, spec)
	if w.Log = log; image {
		w.Restore(record)
	}
	time.Sleep(time.Minute)
	w.Start()
	return former
}

func (w *world) refused(reason string, cmd api.Command) {
	w.t.Helper()
	if cmd.Path == "" {
		cmd.Path = data
	}
	if _, err := w.Do(cmd); err == nil || !strings.Contains(err.Error(), reason) {
		w.t.Fatalf("%s gave %v, want a refusal with %q", cmd.Verb, err, reason)
	}
}

func TestInitWaitsForCredentials(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.inject(fakeaws.Fault{Kind: fakeaws.MetadataDown, For: 40 * time.Second})
		w.inject(fakeaws.Fault{Kind: fakeaws.ExpiredCredentials, For: 100 * time.Second})
		w.restart()
		w.init()
		w.awaitRest(1, 5*time.Minute)
	})
}

func TestInitEndsInTimeWhileEC2IsDown(t *testing.T) {
	for _, kind := range []fakeaws.FaultKind{fakeaws.Hang, fakeaws.MetadataDown} {
		simulate(t, setup{}, func(w *world) {
			w.inject(fakeaws.Fault{Kind: kind})
			w.restart()
			start := time.Now()
			if _, err := w.Do(api.Command{Verb: api.Init, Path: data, Timeout: 30}); err == nil || time.Since(start) > time.Minute {
				t.Errorf("%s: after %s: %v", kind, time.Since(start), err)
			}
		})
	}
}

func TestDeclaredMountIsMadeOnce(t *testing.T) {
	atEveryMoment(t, setup{}, 20, func(w *world, arm func()) {
		arm()
		w.Reload(w.parse(declaredMount))
		w.awaitRest(1, 5*time.Minute)
		w.KillAt(0)
		if m := w.Agent().Status().Mounts[0]; m.Filesystem != "ext4" || w.ours()[0].SizeGiB != 30 || w.cloud.Created() != 1 {
			w.t.Errorf("%+v", m)
		}
	})
	simulate(t, setup{settings: declaredMount}, func(w *world) {
		w.awaitRest(1, 5*time.Minute)
		w.do(api.Command{Verb: api.Destroy})
		w.restart()
		if time.Sleep(10 * time.Minute); len(w.ours()) > 0 {
			t.Error("a destroyed mount came back")
		}
	})
}

func TestDeclaredMountOutlastsAnOutage(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.inject(fakeaws.Fault{Kind: fakeaws.Quota, For: time.Hour})
		w.Reload(w.parse(declaredMount))
		w.awaitCondition("quota", time.Minute)
		w.refused("quota", api.Command{Verb: api.Init})
		w.awaitRest(1, 2*time.Hour)
	})
}

func TestImageWithoutItsVolumesMakesTheMountAgain(t *testing.T) {
	simulate(t, setup{settings: declaredMount}, func(w *world) {
		w.awaitRest(1, 5*time.Minute)
		w.succeed(fakeaws.InstanceSpec{}, true)
		w.awaitRest(1, 5*time.Minute)
	})
	simulate(t, setup{}, func(w *world) {
		w.init()
		w.succeed(fakeaws.InstanceSpec{}, true)
		w.init()
		w.awaitRest(1, 5*time.Minute)
	})
}

func TestInstanceTagsAreCopied(t *testing.T) {
	simulate(t, setup{
		settings: "defaults: {strategy: attach, volume: {instance_tags: true, tags: {team: ours}}}",
		instance: fakeaws.InstanceSpec{Tags: map[string]string{"team": "theirs", "cost:centre": `a,"b" ü`, "aws:autoscaling:groupName": "x"}},
	}, func(w *world) {
		w.init()
		w.inject(fakeaws.Fault{Kind: fakeaws.Denied, Action: "DescribeInstances"})
		w.do(api.Command{Verb: api.Expand, By: gib})
		w.awaitCondition("permission-denied", time.Minute)
		for _, v := range w.ours() {
			if v.Tags["team"] != "ours" || v.Tags["cost:centre"] != `a,"b" ü` || len(v.Tags) != 9 {
				t.Errorf("%v", v.Tags)
			}
		}
	})
}

func TestMaxVolumes(t *testing.T) {
	simulate(t, setup{settings: "defaults: {strategy: attach, max_volumes: 3, max_size: 1TiB}"}, func(w *world) {
		w.init()
		for range 5 {
			w.fillTo(95)
			time.Sleep(time.Minute)
		}
		if _, size, _ := w.Sizes(data); len(w.ours()) != 3 || size < 1000*gib {
			t.Errorf("%s on %d volumes", api.Size(size), len(w.ours()))
		}
	})
}

// leaveKeptMount ends the instance with 7 GiB in a kept mount of two volumes.
func (w *world) leaveKeptMount(next fakeaws.InstanceSpec) api.Command {
	w.do(api.Command{Verb: api.Init, Keep: true})
	w.do(api.Command{Verb: api.Expand, By: 10 * gib})
	w.Write(data, 7*gib)
	time.Sleep(2 * time.Minute)
	return api.Command{Verb: api.Recover, Path: data, From: w.succeed(next, false)}
}

func TestRecoverWithAKillAtEveryMoment(t *testing.T) {
	atEveryMoment(t, attaching(), 20, func(w *world, arm func()) {
		cmd := w.leaveKeptMount(fakeaws.InstanceSpec{})
		time.Sleep(time.Minute)
		arm()
		_, _ = w.Do(cmd)
		w.KillAt(0)
		time.Sleep(5 * time.Second)
		w.do(cmd)
		w.do(api.Command{Verb: api.Expand, By: gib})
		time.Sleep(2 * time.Minute)
		if used, _, _ := w.Sizes(data); used != 7*gib || len(w.ours()) != 3 || len(w.conditions()) > 0 {
			w.t.Errorf("%s on %d volumes: %+v", api.Size(used), len(w.ours()), w.conditions())
		}
		for _, v := range w.ours() {
			if v.DeleteOnTermination || v.Tags[ebs.TagLifecycle] != ebs.Keep || !strings.HasSuffix(v.Tags[ebs.TagOwner], "/"+w.Instance.ID) {
				w.t.Errorf("%+v", v)
			}
		}
	})
}

func TestRecoverRefusesBeforeItTouchesAnything(t *testing.T) {
	for reason, spec := range map[string]fakeaws.InstanceSpec{
		"on an instance there": {Zone: fakeaws.Region + "c"}, "attachment slots": {Slots: 2},
	} {
		simulate(t, attaching(), func(w *world) {
			cmd := w.leaveKeptMount(spec)
			w.refused(reason, cmd)
			w.refused("left no volume", api.Command{Verb: api.Recover, From: "i-0123456789abcdef0"})
			w.refused("not an instance's ID", api.Command{Verb: api.Recover, From: "*"})
			if len(w.ours()) > 0 {
				t.Error("a volume was claimed")
			}
		})
	}
}

func TestRecoverLeavesALiveInstanceAlone(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		other := w.cloud.Launch(fakeaws.InstanceSpec{})
		_, err := other.AddVolume(fakeaws.VolumeSpec{SizeGiB: 1, Tags: map[string]string{
			ebs.TagManaged: "true", ebs.TagInstance: other.ID, ebs.TagGroup: "hw_x", ebs.TagLifecycle: ebs.Keep,
		}})
		w.must(err)
		w.refused("still attached", api.Command{Verb: api.Recover, From: other.ID})
	})
}

func TestRecoverMountsNoPartOfASet(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.must(w.HandMake(data, 1, fakeaws.VolumeSpec{SizeGiB: 20}, 1))
		w.do(api.Command{Verb: api.Adopt})
		w.do(api.Command{Verb: api.Expand, By: 10 * gib})
		time.Sleep(time.Minute)
		w.refused("not complete", api.Command{Verb: api.Recover, From: w.succeed(fakeaws.InstanceSpec{}, false)})
		if time.Sleep(time.Hour); len(w.ours()) != 1 || w.ours()[0].DeleteOnTermination {
			t.Errorf("%+v", w.ours())
		}
	})
}

func TestInitThatJoinsADeclaredOneKeepsItsFlags(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.inject(fakeaws.Fault{Kind: fakeaws.ExpiredCredentials, For: 30 * time.Second})
		w.Reload(w.parse(declaredMount))
		time.Sleep(time.Second)
		w.do(api.Command{Verb: api.Init, Keep: true})
		if time.Sleep(5 * time.Minute); w.ours()[0].DeleteOnTermination {
			t.Error("the volume is scratch")
		}
	})
}

func TestImageMadeAfterADestroyMakesItsMount(t *testing.T) {
	simulate(t, setup{settings: declaredMount}, func(w *world) {
		w.awaitRest(1, 5*time.Minute)
		w.do(api.Command{Verb: api.Destroy})
		w.succeed(fakeaws.InstanceSpec{}, true)
		w.awaitRest(1, 5*time.Minute)
	})
}

func TestInitOnAnImageWaitsForMetadata(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.inject(fakeaws.Fault{Kind: fakeaws.MetadataDown, For: 80 * time.Second})
		w.succeed(fakeaws.InstanceSpec{}, true)
		w.init()
		w.awaitRest(1, 5*time.Minute)
	})
}

func TestRecoverOnAnImageOfTheDeadNodeAndAgainstARival(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.do(api.Command{Verb: api.Init, Keep: true})
		from := w.succeed(fakeaws.InstanceSpec{}, true)
		w.do(api.Command{Verb: api.Recover, From: from})
		rival := sim.Launch(w.cloud, fakeaws.InstanceSpec{}, w.parse(""))
		rival.Start()
		defer rival.Close()
		w.must(rival.Agent().Cloud.Claim(w.t.Context(), w.ours()[0].ID, from, data))
		w.do(api.Command{Verb: api.Expand, By: gib})
		w.await("the tags are put back", time.Minute, func() bool { return len(w.ours()) == 2 })
	})
}

func TestRecoverIsNotFooledByACopyOfTheSet(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.do(api.Command{Verb: api.Init, Keep: true})
		dead := w.cloud.Launch(fakeaws.InstanceSpec{})
		_, err := dead.AddVolume(fakeaws.VolumeSpec{SizeGiB: 1, Tags: map[string]string{
			ebs.TagManaged: "true", ebs.TagInstance: dead.ID, ebs.TagGroup: w.ours()[0].Tags[ebs.TagGroup], ebs.TagLifecycle: ebs.Keep,
		}})
		w.must(err)
		dead.Terminate()
		time.Sleep(time.Minute)
		w.refused("older copy", api.Command{Verb: api.Recover, From: dead.ID})
	})
}
