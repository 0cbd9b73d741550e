package trend

import (
	"slices"
	"time"
)

const (
	// probation is how long a shrink must last, at the least, not to be regretted.
	probation = 2 * time.Hour
	// maxRegrets doublings take the patience past the memory.
	maxRegrets = 8
)

// regrets are the shrinks that failed or were soon undone. Each doubles the wait, but only for the space that it
// concerned, so that small ups and downs do not hold up the return of a later peak.
type regrets struct {
	// sizes are the mount's before each, oldest first.
	sizes []int64
	// last is when one was added, and calm when one was added or forgiven.
	last, calm time.Duration
	trial      trial
}

// trial is the last shrink that was offered, until it is judged.
type trial struct {
	from, to int64
	over     bool
	ended    time.Duration
}

func waitAfter(regrets int) time.Duration { return min(memory, patience<<regrets) }

func (r *regrets) end(at time.Duration) {
	if !r.trial.over {
		r.trial.over, r.trial.ended = true, at
	}
}

// judge regrets the last shrink if half of its space was back too soon, and forgives about one regret a day.
// The mount has had its size since changed.
func (r *regrets) judge(at, changed time.Duration, size int64) {
	wait := waitAfter(len(r.sizes))
	switch t := r.trial; {
	case t.from == 0 || !t.over || changed-t.ended > max(probation, wait):
		r.trial = trial{}
	case size >= (t.from+t.to)/2:
		r.sizes = append(slices.Delete(r.sizes, 0, max(0, len(r.sizes)+1-maxRegrets)), t.from)
		r.last, r.calm, r.trial = at, at, trial{}
	}
	if len(r.sizes) > 0 && at-r.calm >= memory+wait {
		r.sizes, r.calm = slices.Delete(r.sizes, 0, 1), at
	}
}

// held is the size that the mount keeps, when use has been low for only so long.
func (r *regrets) held(at, low time.Duration) int64 {
	var sorted [maxRegrets]int64
	sizes := sorted[:copy(sorted[:], r.sizes)]
	slices.Sort(sizes)
	for n := 1; n <= len(sizes); n++ {
		if min(low, at-r.last) < waitAfter(n) {
			return sizes[len(sizes)-n]
		}
	}
	return 0
}
