package agent_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

func layout(key, value string) api.Command {
	return api.Command{Verb: api.Init, Path: data, Settings: map[string]string{key: value}}
}

func (w *world) sizesGiB() (sizes []int) {
	for _, v := range w.ours() {
		sizes = append(sizes, v.SizeGiB)
	}
	return sizes
}

func TestKillWhileASetGrowsInPlace(t *testing.T) {
	atEveryMoment(t, setup{}, 20, func(w *world, arm func()) {
		w.do(layout("stripes", "2"))
		time.Sleep(2 * time.Minute)
		arm()
		w.fillTo(92)
		w.awaitWhole(2)
		if w.KillAt(0); w.ours()[0].SizeGiB != w.ours()[1].SizeGiB {
			w.t.Errorf("%v", w.sizesGiB())
		}
	})
}

func TestASetThatGrewInPartIsFinishedLater(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.do(layout("stripes", "2"))
		w.inject(fakeaws.Fault{Kind: fakeaws.ModifyLimit, Count: 1})
		w.do(api.Command{Verb: api.Expand, By: 20 * gib})
		time.Sleep(2 * time.Hour)
		w.do(api.Command{Verb: api.Expand, By: 2 * gib})
		if got := slices.Sorted(slices.Values(w.sizesGiB())); !slices.Equal(got, []int{10, 10, 60, 60}) {
			t.Errorf("%v", got)
		}
		w.awaitWhole(4)
	})
}

func TestAutoStripesFollowTheBandwidth(t *testing.T) {
	for kind, want := range map[string]int{"m5.large": 1, "r5d.4xlarge": 5} {
		simulate(t, setup{instance: fakeaws.InstanceSpec{Type: kind}}, func(w *world) {
			w.do(layout("stripes", "auto"))
			w.awaitWhole(want)
		})
	}
}

func TestARecoveredStripedMountTakesInNoPartOfASet(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		cmd := layout("stripes", "2")
		cmd.Keep = true
		w.do(cmd)
		tags := maps.Clone(w.ours()[0].Tags)
		tags[ebs.TagSet], tags[ebs.TagToken] = "half", "half"
		half, err := w.AddVolume(fakeaws.VolumeSpec{SizeGiB: 5, Tags: tags})
		w.must(err)
		time.Sleep(2 * time.Minute)
		w.do(api.Command{Verb: api.Recover, From: w.succeed(fakeaws.InstanceSpec{}, false)})
		c := w.awaitCondition("stray-volume", 10*time.Minute)
		if !strings.Contains(c.Cause, half) || w.InGroup(half) || strings.Contains(c.Cure, "recover again") {
			t.Errorf("in the group: %t; %+v", w.InGroup(half), c)
		}
		w.do(layout("stripes", "2"))
		w.refused("holds data recovered", layout("stripes", "4"))
	})
}

func TestDoctorWantsSlotsForAWholeSet(t *testing.T) {
	simulate(t, setup{instance: fakeaws.InstanceSpec{Slots: 7}}, func(w *world) {
		w.do(layout("stripes", "4"))
		checks := w.Agent().Doctor(w.t.Context())
		c := checks[slices.IndexFunc(checks, func(c api.Check) bool { return c.Name == "slots" })]
		if c.Result != api.Failed || strings.HasPrefix(c.Detail, "0 of") {
			t.Errorf("%+v", c)
		}
	})
}

// twoMountsInOneGroup adopts /data and /other, which fill a group of two stripes, and then fills both at once.
func (w *world) twoMountsInOneGroup() {
	w.must(w.HandMake(data, 2, fakeaws.VolumeSpec{SizeGiB: 100, DeleteOnTermination: true}, 0.5))
	_, _, size := w.Sizes(data)
	w.must(w.AddLV("/other", data, size))
	w.do(api.Command{Verb: api.Adopt})
	w.do(api.Command{Verb: api.Adopt, Path: "/other"})
	time.Sleep(time.Minute)
	w.Write(data, 95*gib)
	w.Write("/other", 95*gib)
	time.Sleep(10 * time.Minute)
}

func TestTwoMountsInOneGroupDoNotBothTakeTheLastSlots(t *testing.T) {
	for name, s := range map[string]setup{
		"of the instance": {settings: "defaults: {strategy: attach}", instance: fakeaws.InstanceSpec{Slots: 5}},
		"of max_volumes":  {settings: "defaults: {strategy: attach, max_volumes: 4}"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, s, func(w *world) {
				if w.twoMountsInOneGroup(); w.cloud.Created() != 2 || len(w.outside()) > 0 {
					w.t.Errorf("there was room for one set, and %d volumes were made", w.cloud.Created())
				}
			})
		})
	}
}
