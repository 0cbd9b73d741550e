package trend_test

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"highwater/trend"
)

// shrinkRig plays use against an ShrinkPolicy, a minute at a time.
type shrinkRig struct {
	trend.ShrinkPolicy
	volumes trend.Volumes
	now     time.Duration
}

func (d *shrinkRig) situation() trend.Situation {
	return trend.Situation{Size: d.volumes.Size, Used: d.volumes.Used, Burst: 125 * mib, Lead: 15 * time.Second}
}

// grown starts a mount that a peak has just grown to these volumes.
func grown(volumes trend.Volumes) *shrinkRig {
	d := &shrinkRig{volumes: volumes}
	d.Add(0, volumes.Size/10*9)
	d.Grew(0)
	return d
}

// until holds use level, and gives the wait for a shrink, or zero if none came within the limit.
func (d *shrinkRig) until(used int64, limit time.Duration) (time.Duration, trend.Release) {
	d.volumes.Used = used
	for start := d.now; d.now-start < limit; {
		d.now += time.Minute
		d.Add(d.now, used)
		if r, due := d.Due(d.now, trend.Default(), d.situation(), d.volumes); due {
			return d.now - start, r
		}
	}
	return 0, trend.Release{}
}

func TestADueShrinkLeavesRoomForRecentUse(t *testing.T) {
	offered := 0
	rapid.Check(t, func(t *rapid.T) {
		d := grown(drawVolumes(t))
		var uses []int64
		for _, percent := range rapid.SliceOfN(rapid.Int64Range(0, 80), 8, 8).Draw(t, "% used") {
			start := d.now
			wait, r := d.until(d.volumes.Size/100*percent, time.Duration(rapid.IntRange(1, 20).Draw(t, "minutes"))*time.Minute)
			uses = append(uses, slices.Repeat([]int64{d.volumes.Used}, int((d.now-start)/time.Minute))...)
			if wait == 0 {
				continue
			}
			offered++
			checkRelease(t, d.volumes, r)
			if len(uses) < 5 || r.Size < 99*gib {
				t.Fatalf("%+v after %s", r, d.now)
			}
			s := d.situation()
			s.Size, s.Used, s.Lead = r.Size, slices.Max(uses[len(uses)-5:]), s.Lead+trend.AbortDelay
			if v := trend.Default().Check(s); v.Trigger != "" {
				t.Fatalf("%+v would be undone by the use of the last five minutes: %+v", r, v)
			}
			return
		}
	})
	if offered < 10 {
		t.Errorf("only %d shrinks were checked", offered)
	}
}

func TestTheWaitFollowsTheDataToMove(t *testing.T) {
	cheap, r := grown(volumesOf(0, 0, 200, 800)).until(50*gib, 24*time.Hour)
	if cheap < 5*time.Minute || cheap > 7*time.Minute || r.Size > 200*gib {
		t.Errorf("%+v after %s", r, cheap)
	}
	if dear, r := grown(volumesOf(0, 0, 1000)).until(650*gib, 24*time.Hour); dear < 5*time.Hour || r.NewGiB == 0 {
		t.Errorf("%+v after %s", r, dear)
	}
}

func TestEachFailureDoublesTheWait(t *testing.T) {
	d := grown(volumesOf(0, 0, 100, 900))
	for n := range 11 {
		want := min(5*time.Minute<<n, 24*time.Hour)
		if wait, _ := d.until(20*gib, 48*time.Hour); wait < want || wait > want+2*time.Minute {
			t.Fatalf("after %d failures: waited %s, want %s", n, wait, want)
		}
		d.Shrank(d.now) // and the size is as before
	}
}

func TestBackoffDoesNotDelayShrinkingFromAHigherPeak(t *testing.T) {
	d := grown(volumesOf(0, 0, 100, 100))
	for range 5 {
		d.until(20*gib, 24*time.Hour)
		d.Grew(d.now)
	}
	d.until(150*gib, time.Minute)
	d.volumes = volumesOf(0, 0, 100, 100, 800)
	d.Grew(d.now)
	if wait, r := d.until(20*gib, time.Hour); wait != 5*time.Minute || r.Size != 200*gib {
		t.Errorf("%+v after %s", r, wait)
	}
}

func TestSmallShrinksThatWereUndoneDoNotDelayALargeOne(t *testing.T) {
	d := grown(volumesOf(0, 0, 100, 800, 100))
	for n := range 5 {
		if wait, r := d.until(720*gib, 24*time.Hour); r.Size < 800*gib || wait < 5*time.Minute<<n {
			t.Fatalf("%+v after %s", r, wait)
		}
		d.Grew(d.now)
	}
	if wait, r := d.until(20*gib, time.Hour); wait > 7*time.Minute || r.Size == 0 || r.Size > 200*gib {
		t.Errorf("%+v after %s", r, wait)
	}
}

func TestASecondShrinkDoesNotHideThatTheFirstWasUndone(t *testing.T) {
	d := grown(volumesOf(0, 0, 100, 50, 850))
	for _, step := range []struct {
		used int64
		left []int
	}{{110 * gib, []int{100, 50}}, {20 * gib, []int{100}}} {
		if _, r := d.until(step.used, time.Hour); r.Size != volumesOf(0, 0, step.left...).Size {
			t.Fatalf("got %+v, want %v", r, step.left)
		}
		d.volumes = volumesOf(0, 0, step.left...)
		d.Shrank(d.now)
	}
	d.volumes = volumesOf(0, 0, 100, 50, 850)
	d.until(880*gib, time.Minute)
	d.Grew(d.now)
	if wait, r := d.until(110*gib, time.Hour); wait < 10*time.Minute {
		t.Errorf("%+v after %s", r, wait)
	}
}

func TestAChosenSizeIsKeptUnlessItClearlyPays(t *testing.T) {
	expanded := grown(volumesOf(0, 0, 300, 700))
	expanded.Expanded(0)
	for name, d := range map[string]*shrinkRig{"first size": {volumes: volumesOf(0, 0, 1000)}, "expanded": expanded} {
		if wait, r := d.until(200*gib, 24*time.Hour); wait < 6*time.Hour || wait > 7*time.Hour || r.Size > 300*gib {
			t.Errorf("%s: %+v after %s", name, r, wait)
		}
	}
	if wait, r := (&shrinkRig{volumes: volumesOf(0, 0, 750, 250)}).until(600*gib, 48*time.Hour); wait != 0 {
		t.Errorf("a quarter was given back: %+v", r)
	}
}

func TestASmallMountReturnsToItsOwnSize(t *testing.T) {
	d := &shrinkRig{volumes: volumesOf(0, 4*mib, 30)}
	d.until(gib, time.Minute)
	d.volumes = volumesOf(0, 4*mib, 30, 20, 20)
	d.Grew(d.now)
	if _, r := d.until(gib, time.Hour); !slices.Equal(r.Leaving, []int{1, 2}) || r.NewGiB != 0 {
		t.Errorf("got %+v", r)
	}
}

func TestModifyBuysNoReplacement(t *testing.T) {
	d := grown(volumesOf(0, 0, 1000))
	d.volumes.Room.Strategy = trend.Modify
	if wait, r := d.until(20*gib, 24*time.Hour); wait != 0 {
		t.Errorf("got %+v", r)
	}
}

func TestTimeUnwatchedIsNotLowUse(t *testing.T) {
	for _, step := range []time.Duration{5 * time.Hour, -3 * time.Minute} {
		d := grown(volumesOf(0, 0, 100, 900))
		d.until(20*gib, 4*time.Minute)
		d.now += step
		if wait, _ := d.until(20*gib, time.Hour); wait < 5*time.Minute {
			t.Errorf("after a step of %s: waited %s", step, wait)
		}
	}
}
