package trend_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"highwater/trend"
)

func TestReadingsQuickenBeforeAHoldIsDue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := trend.Situation{Size: rapid.Int64Range(gib, 64*tib).Draw(t, "size"), Rate: rapid.Float64Range(0, 4*gib).Draw(t, "rate")}
		s.Used = s.Size - rapid.Int64Range(0, min(s.Size, 64*gib)).Draw(t, "free")
		free, next := float64(s.Size-s.Used), s
		next.Used += int64(s.Rate)
		switch {
		case next.RunningOut() != "" && !s.CloseToEnd():
			t.Fatal("a hold is due within a second, and the readings are slow")
		case free < 2*s.Rate && s.RunningOut() != trend.Space:
			t.Fatal("under two seconds are left, and no hold is due")
		case free > min(8*s.Rate, 3*s.Rate+3*gib)+100*mib && s.RunningOut() != "":
			t.Fatal("a hold is due with room to spare")
		}
	})
}

func TestAWriterOfLargePiecesIsHeldWithRoomForOne(t *testing.T) {
	d := newDisk()
	for range 5 {
		d.write(11, 0)
		d.write(1, gib)
	}
	s := trend.Situation{Size: 100 * gib, Used: 99 * gib, Rate: d.Rate(), Step: d.Step()}
	if s.RunningOut() != trend.Space {
		t.Errorf("%+v", s)
	}
}

func TestASurgeIsSeenWithinHalfASecondAndAJumpIsNone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var jumping, surging trend.Surge
		from, rate := rapid.IntRange(1, 40).Draw(t, "from"), rapid.Int64Range(mib, 8*gib).Draw(t, "rate")
		for i := 1; i < 60; i++ {
			at, since := time.Duration(i)*50*time.Millisecond, int64(max(0, i-from))
			if got := jumping.Add(at, min(since, 1)*rate); got != 0 {
				t.Fatalf("a jump gives %v", got)
			}
			if got := surging.Add(at, since*rate/20); since >= 12 && got < 0.99*float64(rate) {
				t.Fatalf("%v after %d readings", got, since)
			}
		}
	})
}

func TestNeitherAWaitNorMakingUpForItChangesTheRate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rate, held := rapid.Float64Range(mib, gib).Draw(t, "rate"), rapid.IntRange(1, 120).Draw(t, "held")
		speedUp := rapid.SampledFrom([]float64{1, 10, 100}).Draw(t, "speed-up")
		var meter trend.Meter
		var wait trend.Wait
		var used float64
		for second := range 200 {
			waiting := second >= 20 && second < 20+held
			if !waiting {
				used = min(used+speedUp*rate, float64(second)*rate)
			}
			meter.Add(wait.Omit(time.Duration(second)*time.Second, int64(used), waiting, meter.Rate()))
			if second > 5 && (meter.Rate() < 0.9*rate || meter.Peak() > 1.1*rate) {
				t.Fatalf("at %d s: a rate of %v and a peak of %v", second, meter.Rate(), meter.Peak())
			}
		}
	})
}
