package trend

import (
	"slices"
	"time"
)

// EC2's limits on growing one volume in place.
const (
	MaxChanges   = 4
	ChangeWindow = 24 * time.Hour
)

const (
	// firstStepLasts is the least that the first step of a day should last, where a mount grows only in place.
	// Each further one should last twice as long, so that the last need not carry most of the day.
	firstStepLasts = time.Hour
	// stepMargin covers the part of a step that the limit keeps free, and that EC2's waits are only estimates.
	stepMargin = 1.25
	// largestStep is the most that such a step adds, as a multiple of the mount. Most fast writers stop soon.
	largestStep = 4
)

// Cooldown is about how long a volume takes no other change after one that left it at this size.
func Cooldown(sizeGiB int) time.Duration {
	return max(5*time.Minute, 6*time.Hour/1024*time.Duration(sizeGiB))
}

// Volume is one that can be grown in place, up to MaxGiB.
type Volume struct {
	GiB, MaxGiB int
	// Changes are how long ago its changes within the ChangeWindow were.
	Changes []time.Duration
}

// Wait is about how long it is until EC2 takes another change.
func (v Volume) Wait() (wait time.Duration) {
	ages := slices.Sorted(slices.Values(v.Changes))
	if len(ages) > 0 {
		wait = Cooldown(v.GiB) - ages[0]
	}
	if len(ages) >= MaxChanges {
		wait = max(wait, ChangeWindow-ages[MaxChanges-1])
	}
	return max(0, wait)
}

// lastingStep lasts, at the mean rate, until EC2 takes another change of the smallest volume.
func (r Room) lastingStep() (step int64) {
	before := slices.MinFunc(r.Ready, func(a, b Volume) int { return a.GiB - b.GiB })
	// A writer that allocates in jumps has no rate, and shows only in how many changes the day has needed.
	least := [MaxChanges]float64{0.05, 0.1, 0.25, 0.5}[min(len(before.Changes), MaxChanges-1)]
	step = int64(least * float64(r.Size))
	after := Volume{Changes: append([]time.Duration{0}, before.Changes...)}
	for {
		after.GiB = before.GiB + ceilDiv(step, gib*int64(r.width()))
		lasts := max(after.Wait(), firstStepLasts<<len(before.Changes))
		need := int64(min(stepMargin*r.MeanRate*lasts.Seconds(), largestStep*float64(r.Size)))
		if need <= step {
			return step
		}
		step = need // a larger volume waits longer
	}
}
