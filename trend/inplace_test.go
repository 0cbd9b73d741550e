package trend_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"highwater/trend"
)

func TestAStepInPlaceLastsUntilTheNextChangeOrIsTheLargest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := trend.Volume{GiB: rapid.IntRange(1, 8000).Draw(t, "GiB"), MaxGiB: 65536}
		for _, minutes := range rapid.SliceOfN(rapid.IntRange(0, 24*60), 0, 3).Draw(t, "changes") {
			v.Changes = append(v.Changes, time.Duration(minutes)*time.Minute)
		}
		rate := rapid.Float64Range(0, 500*mib).Draw(t, "rate")
		r := trend.Room{Size: int64(v.GiB) * gib, Max: 64 * tib, Strategy: trend.Modify, Ready: []trend.Volume{v}, MeanRate: rate}
		p, err := r.Plan(gib)
		after := trend.Volume{GiB: v.GiB + p.GiB, Changes: append(v.Changes, 0)}
		switch {
		case err != nil || !p.InPlace || p.GiB < 1 || p.GiB > 4*v.GiB:
			t.Fatalf("got %+v, %v", p, err)
		case float64(p.Bytes()) < rate*after.Wait().Seconds() && p.GiB < 4*v.GiB:
			t.Fatalf("%+v does not last for %s", p, after.Wait())
		case rate*24*3600 < gib && len(v.Changes) == 0 && p.GiB > v.GiB/20+1:
			t.Fatalf("%+v is a large step for a slow writer", p)
		}
	})
}

func TestWait(t *testing.T) {
	const h = time.Hour
	for want, changes := range map[time.Duration][]time.Duration{0: nil, 4 * h: {20 * h, 2 * h}, 9 * h: {7 * h, 15 * h, 9 * h, 11 * h}} {
		if got := (trend.Volume{GiB: 1024, Changes: changes}).Wait(); got != want {
			t.Errorf("after %v it waits %s, want %s", changes, got, want)
		}
	}
}
