package ebs_test

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"highwater/ebs"
	"highwater/internal/lab/fakeaws"
)

func volumeTypes() []string { return []string{"gp3", "gp2", "io1", "io2", "st1", "sc1", "standard"} }

func TestSpecLimitsAgreeWithEC2(t *testing.T) {
	plainly(t, func(r *rig) {
		sells := func(s ebs.Spec, gib int) bool {
			o := r.order()
			o.Spec, o.GiB = s, gib
			return r.client.ProbeCreate(r.Context(), o) == nil
		}
		specs := []ebs.Spec{{Type: "gp4"}, {Type: "gp3", KMSKey: "k"}}
		for _, kind := range volumeTypes() {
			for _, iops := range []int{0, 99, 100, 2999, 3000, 3001, 8000, 64000, 64001, 80000, 80001, 256000, 256001} {
				for _, throughput := range []int{0, 124, 125, 750, 751, 2000, 2001} {
					specs = append(specs, ebs.Spec{Type: kind, IOPS: iops, Throughput: throughput})
				}
			}
		}
		for _, s := range specs {
			low, high := s.Sizes()
			switch err := s.Validate(); {
			case (err == nil) != sells(s, max(1, high)):
				r.Errorf("EC2 disagrees on %+v: %v", s, err)
			case err == nil && (!sells(s, low) || sells(s, low-1) || sells(s, high+1)):
				r.Errorf("%+v is not sold from %d to %d GiB", s, low, high)
			}
		}
	})
}

func TestAnyVolumeCanBeTakenAfter(t *testing.T) {
	plainly(t, func(r *rig) {
		for _, kind := range volumeTypes() {
			own, err := r.node.AddVolume(fakeaws.VolumeSpec{
				Type: kind, SizeGiB: 500, IOPS: map[string]int{"gp3": 16000, "io1": 5000, "io2": 5000}[kind], Encrypted: true,
			})
			r.ok(err)
			o := r.order()
			o.Spec = r.volume(own.ID).Spec
			r.ok(o.Spec.Validate())
			o.GiB, _ = o.Spec.Sizes()
			r.equal(r.volume(r.create(o)).Spec, o.Spec)
			r.equal([]any{o.Spec.Type, o.Spec.KMSKey, o.Spec.Speed(o.GiB) > 0}, []any{kind, own.KMSKey, true})
		}
	})
}

func TestWishesWinAndSilenceInherits(t *testing.T) {
	base := ebs.Spec{Type: "gp3", IOPS: 6000, Throughput: 500, Encrypted: true, KMSKey: "old"}
	for want, w := range map[ebs.Spec]ebs.VolumeOptions{
		base: {Type: "gp3", Encrypted: new(true)},
		{Type: "st1", Encrypted: true, KMSKey: "old"}:                              {Type: "st1"},
		{Type: "gp3", IOPS: 9000, Throughput: 500, Encrypted: true, KMSKey: "new"}: {IOPS: 9000, KMSKey: "new"},
		{Type: "gp3", IOPS: 6000, Throughput: 250}:                                 {Throughput: 250, Encrypted: new(false)},
	} {
		if got := w.Over(base); got != want {
			t.Errorf("%+v: got %+v, want %+v", w, got, want)
		}
	}
}

func TestEncryptionEndsOnlyOnRequest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := ebs.VolumeOptions{
			Type: rapid.SampledFrom(append(volumeTypes(), "")).Draw(t, "type"), IOPS: rapid.IntRange(0, 9000).Draw(t, "iops"),
			KMSKey: rapid.SampledFrom([]string{"", "new"}).Draw(t, "key"), Encrypted: rapid.Ptr(rapid.Just(true), true).Draw(t, "encrypted"),
		}
		if got := w.Over(ebs.Spec{Type: "gp2", Encrypted: true, KMSKey: "old"}); !got.Encrypted || got.KMSKey == "" {
			t.Fatalf("got %+v", got)
		}
	})
}

func TestMonthlyCostOf1000GiB(t *testing.T) {
	for spec, want := range map[ebs.Spec]float64{
		{Type: "gp3"}: 80, {Type: "gp3", IOPS: 3000, Throughput: 125}: 80, {Type: "gp3", IOPS: 4000, Throughput: 225}: 89,
		{Type: "gp2"}: 100, {Type: "io1", IOPS: 1000}: 190, {Type: "st1"}: 45, {Type: "sc1"}: 15,
	} {
		if got := spec.MonthlyCost(1000); math.Abs(got-want) > 0.005 {
			t.Errorf("%+v: got %.2f, want %.2f", spec, got, want)
		}
	}
}
