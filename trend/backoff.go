package trend

import (
	"slices"
	"time"
)

const (
	// minShrinkLifetime is how long a shrink must last before a growth no longer counts as undoing it.
	minShrinkLifetime = 2 * time.Hour
	// maxDoublings of minLowTime take it past the lookback, so more would change nothing.
	maxDoublings = 9
	// muchLarger is how many times as much must be spare as at an undone shrink, for that one to cause no wait.
	muchLarger = 1.5
)

// shrinkBackoff records the shrinks that failed or were soon undone. Each doubles the wait before the next shrink, but only
// below the size that it started from, and not once much more is spare, so that small ups and downs delay no real saving.
type shrinkBackoff struct {
	// undone has each such shrink, oldest first.
	undone []pastShrink
	// last is when one was last added, and lastChange when one was added or dropped.
	last, lastChange time.Duration
	// recent has the shrinks that Due proposed, until it is known whether they lasted. Several may follow one peak.
	recent []pastShrink
}

type pastShrink struct {
	// needed is the size that use called for. Whole volumes, or the backoff, may have left to above it.
	from, to, needed int64
	over             bool
	ended            time.Duration
}

func waitAfter(shrinkBackoff int) time.Duration { return min(lookback, minLowTime<<shrinkBackoff) }

func (r *shrinkBackoff) end(at time.Duration) {
	if last := len(r.recent) - 1; last >= 0 && !r.recent[last].over {
		r.recent[last].over, r.recent[last].ended = true, at
	}
}

// update doubles the wait before the next shrink if the mount soon grew back by half of what a recent one released.
// It undoes about one doubling a day. changed is when the mount got its present size.
func (r *shrinkBackoff) update(at, changed time.Duration, size int64) {
	wait := waitAfter(len(r.undone))
	r.recent = slices.DeleteFunc(r.recent, func(t pastShrink) bool {
		if !t.over || changed-t.ended > max(minShrinkLifetime, wait) {
			return true
		} else if size < (t.from+t.to)/2 {
			return false
		}
		r.undone = append(slices.Delete(r.undone, 0, max(0, len(r.undone)+1-maxDoublings)), t)
		r.last, r.lastChange = at, at
		return true
	})
	if len(r.undone) > 0 && at-r.lastChange >= lookback+wait {
		r.undone, r.lastChange = slices.Delete(r.undone, 0, 1), at
	}
}

// allowed raises the size to shrink to as far as the backoff demands, given how long use has been low.
func (r *shrinkBackoff) allowed(at, low time.Duration, size int64) int64 {
	var sorted [maxDoublings]int64
	sizes := sorted[:0]
	for _, t := range r.undone {
		if float64(t.from-size) < muchLarger*float64(t.from-t.needed) {
			sizes = append(sizes, t.from)
		}
	}
	slices.Sort(sizes)
	for n := 1; n <= len(sizes); n++ {
		if min(low, at-r.last) < waitAfter(n) {
			return max(size, sizes[len(sizes)-n])
		}
	}
	return size
}
