package trend

import (
	"slices"
	"time"
)

const (
	// minShrinkLifetime is how long a shrink must last before a growth no longer counts as undoing it.
	minShrinkLifetime = 2 * time.Hour
	// maxDoublings of minLowTime take it past the lookback, so more would change nothing.
	maxDoublings = 8
)

// shrinkBackoff records the shrinks that failed or were soon undone. Each doubles the wait before the next shrink, but only
// below the size that it started from, so that small ups and downs do not delay giving back a later peak.
type shrinkBackoff struct {
	// sizes has the mount's size before each such shrink, oldest first.
	sizes []int64
	// last is when a size was last added, and lastChange when one was added or dropped.
	last, lastChange time.Duration
	lastShrink       lastShrink
}

// lastShrink is the latest shrink that Due proposed, until it is known whether it lasted.
type lastShrink struct {
	from, to int64
	over     bool
	ended    time.Duration
}

func waitAfter(shrinkBackoff int) time.Duration { return min(lookback, minLowTime<<shrinkBackoff) }

func (r *shrinkBackoff) end(at time.Duration) {
	if !r.lastShrink.over {
		r.lastShrink.over, r.lastShrink.ended = true, at
	}
}

// update doubles the wait before the next shrink if the mount soon grew back by half of what the last one released.
// It undoes about one doubling a day. changed is when the mount got its present size.
func (r *shrinkBackoff) update(at, changed time.Duration, size int64) {
	wait := waitAfter(len(r.sizes))
	switch t := r.lastShrink; {
	case t.from == 0 || !t.over || changed-t.ended > max(minShrinkLifetime, wait):
		r.lastShrink = lastShrink{}
	case size >= (t.from+t.to)/2:
		r.sizes = append(slices.Delete(r.sizes, 0, max(0, len(r.sizes)+1-maxDoublings)), t.from)
		r.last, r.lastChange, r.lastShrink = at, at, lastShrink{}
	}
	if len(r.sizes) > 0 && at-r.lastChange >= lookback+wait {
		r.sizes, r.lastChange = slices.Delete(r.sizes, 0, 1), at
	}
}

// minSize is the size below which the backoff forbids a shrink, given how long use has been low.
func (r *shrinkBackoff) minSize(at, low time.Duration) int64 {
	var sorted [maxDoublings]int64
	sizes := sorted[:copy(sorted[:], r.sizes)]
	slices.Sort(sizes)
	for n := 1; n <= len(sizes); n++ {
		if min(low, at-r.last) < waitAfter(n) {
			return sizes[len(sizes)-n]
		}
	}
	return 0
}
