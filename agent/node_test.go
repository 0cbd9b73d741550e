package agent_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/sim"
)

func TestCallsWhenGrowingIdleAndAtTheMaximum(t *testing.T) {
	simulate(t, setup{settings: "defaults: {max_size: 104GiB}"}, func(w *world) {
		quiet := func(when string) {
			calls, metadata, commands := w.calls(), w.Instance.MetadataCalls(), w.Commands()
			time.Sleep(time.Hour)
			if w.calls() != calls || w.Instance.MetadataCalls() != metadata || w.Commands() != commands {
				w.t.Errorf("%s: %d calls, %d to metadata, %d commands", when,
					w.calls()-calls, w.Instance.MetadataCalls()-metadata, w.Commands()-commands)
			}
		}
		w.init()
		quiet("idle")
		before := w.calls()
		w.fillTo(99)
		w.awaitCondition("at-maximum", time.Minute)
		time.Sleep(time.Minute)
		if calls := w.calls() - before; calls > 8 || len(w.events(api.EventGrow)) != 1 {
			w.t.Errorf("%d calls for %+v", calls, w.events(api.EventGrow))
		}
		quiet("at the maximum")
		if failures := w.events(api.EventFailure); len(failures) != 1 {
			w.t.Errorf("want one event for the maximum: %+v", failures)
		}
		w.Reload(w.parse("defaults: {max_size: 1TiB}"))
		w.await("growth under the new maximum", 15*time.Second, w.roomy)
	})
}

func TestHungMountStallsNoOther(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.do(api.Command{Verb: api.Init, Path: "/another"})
		w.init()
		release := w.Hang("/another")
		w.awaitCondition("mount-hung", 20*time.Second)
		w.fillTo(92)
		w.await("growth", 15*time.Second, w.roomy)
		if u := w.Agent().Status().Mounts[0].Usage; u != nil {
			w.t.Errorf("a hung mount shows %+v", u)
		}
		release()
		w.await("the condition clears", 5*time.Second, func() bool { return len(w.conditions()) == 0 })
	})
}

func TestExpandRacingATriggerBuysOnce(t *testing.T) {
	for after := time.Duration(0); after < 6*time.Second; after += 400 * time.Millisecond {
		simulate(t, attaching(), func(w *world) {
			w.init()
			w.fillTo(90)
			time.Sleep(after)
			var both sync.WaitGroup
			for range 2 {
				both.Go(func() {
					if _, err := w.Do(api.Command{Verb: api.Expand, Path: data, To: 110 * gib}); err != nil {
						w.t.Error(err)
					}
				})
			}
			both.Wait()
			w.awaitRest(2, time.Minute)
		})
	}
}

func TestTwoMountsShareTheSlots(t *testing.T) {
	s := attaching()
	s.instance.Slots = 9
	simulate(t, s, func(w *world) {
		w.init()
		w.do(api.Command{Verb: api.Init, Path: "/other"})
		for range 20 {
			w.Write(data, 1<<50)
			w.Write("/other", 1<<50)
			time.Sleep(time.Minute)
		}
		for _, path := range []string{data, "/other"} {
			if _, _, size := w.Sizes(path); size < 8*api.TiB-gib || size > 8*api.TiB {
				w.t.Errorf("%s ends at %s", path, api.Size(size))
			}
		}
	})
}

func TestObserveOnlySaysWhatItWouldBuy(t *testing.T) {
	simulate(t, setup{settings: "observe_only: true"}, func(w *world) {
		w.must(w.HandMake(data, 1, fakeaws.VolumeSpec{SizeGiB: 100}, 1))
		w.do(api.Command{Verb: api.Adopt})
		w.fillTo(92)
		time.Sleep(time.Hour)
		events := w.events(api.EventWouldGrow)
		if len(events) != 1 || !strings.Contains(events[0].Message, "would buy 1 gp3 volume") || !w.shows("would-grow") {
			w.t.Errorf("%+v", events)
		}
		if _, err := w.Do(api.Command{Verb: api.Expand, Path: data, By: gib}); err == nil || w.cloud.Created() != 0 {
			w.t.Error("it bought")
		}
		w.Reload(w.parse(""))
		w.await("growth", 15*time.Second, w.roomy)
	})
}

func TestCloneLeavesTheOriginalsVolumesAlone(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.init()
		w.inject(fakeaws.Fault{Kind: fakeaws.Throttle, Action: "AttachVolume"})
		w.fillTo(92)
		w.awaitCondition("ec2-throttled", time.Minute)
		w.Close()
		w.cloud.ClearFaults()
		before := pretty(w.cloud.Volumes())

		clone := sim.Launch(w.cloud, fakeaws.InstanceSpec{}, w.parse(""))
		defer clone.Close()
		clone.Restore(w.Record())
		clone.Start()
		time.Sleep(time.Hour)
		clone.Stop()
		if after := pretty(w.cloud.Volumes()); after != before || strings.Contains(string(clone.Record()), "vol-") {
			w.t.Errorf("the volumes went from %s to %s; the clone's record is %s", before, after, clone.Record())
		}
	})
}

func TestSettingsListMounts(t *testing.T) {
	simulate(t, setup{settings: "mounts: [/data]"}, func(w *world) {
		w.awaitCondition("mount-missing", 5*time.Second)
		time.Sleep(time.Hour)
		if w.cloud.Created() != 0 {
			w.t.Fatal("it bought for the filesystem beneath")
		}
		w.must(w.HandMake(data, 2, fakeaws.VolumeSpec{SizeGiB: 50, DeleteOnTermination: true}, 1))
		w.fillTo(92)
		w.awaitRest(2, time.Minute)
		w.do(api.Command{Verb: api.Forget})
		w.restart()
		time.Sleep(time.Second)
		if mounts := w.Agent().Status().Mounts; len(mounts) != 0 {
			w.t.Errorf("a forgotten mount is back: %+v", mounts)
		}
		w.do(api.Command{Verb: api.Adopt})
		w.awaitRest(2, time.Minute)
	})
}

func TestSettingsReachTheVolume(t *testing.T) {
	const text = `defaults: {volume: {iops: 8000, throughput: 500, kms_key: alias/mine, tags: {"a:b": "c, \"d\""}}}`
	simulate(t, setup{settings: text}, func(w *world) {
		w.do(api.Command{Verb: api.Init, Size: gib})
		// 8,000 IOPS need 16 GiB.
		if v := w.ours()[0]; v.SizeGiB != 16 || v.IOPS != 8000 || v.Throughput != 500 || v.KMSKey != "alias/mine" || v.Tags["a:b"] != `c, "d"` {
			w.t.Errorf("%+v", v)
		}
	})
}

func TestMetrics(t *testing.T) {
	simulate(t, setup{settings: "defaults: {max_size: 104GiB}"}, func(w *world) {
		w.init()
		w.fillTo(95)
		for range 30 {
			w.Write(data, 10*api.MiB)
			time.Sleep(time.Second)
		}
		families, err := w.Agent().Metrics.Gather()
		w.must(err)
		var text strings.Builder
		for _, f := range families {
			_, err := expfmt.MetricFamilyToText(&text, f)
			w.must(err)
		}
		for _, want := range []string{
			`highwater_used_bytes{mount="/data"} 1.0`, `highwater_fill_rate_bytes_per_second{mount="/data"} 1.0`,
			`highwater_time_to_full_seconds{mount="/data"} 8`,
			`highwater_volumes{mount="/data"}`, `highwater_growth_step_seconds_count{step="lvextend"} 1`,
			`highwater_ec2_calls_total{action="CreateVolume",result="ok"}`,
			`highwater_condition{condition="at-maximum",mount="/data",severity="critical"} 1`,
		} {
			if !strings.Contains(text.String(), want) {
				w.t.Errorf("no %s in\n%s", want, &text)
			}
		}
	})
}
