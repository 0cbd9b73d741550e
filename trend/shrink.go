package trend

import (
	"cmp"
	"slices"
	"time"
)

const (
	// AbortDelay is what aborting a shrink may add to a growth. While a shrink runs, callers add it to Situation.Lead.
	AbortDelay = 10 * time.Second
	// ShrinkEvery is how often to ask ShrinkPolicy.Due.
	ShrinkEvery = time.Minute

	// releaseDelay is the time that a shrink spends in calls to LVM and EC2, and moveSpeed how fast it copies on a default gp3.
	releaseDelay = 40 * time.Second
	moveSpeed    = 125 * mib
	// lookback is how much history a ShrinkPolicy keeps.
	lookback = 24 * time.Hour
	// minLowTime is the least time that use must stay low.
	minLowTime = 5 * time.Minute
	// unusedLowTime and unusedShare are the wait and the least saving on a mount whose space was never seen in use.
	unusedLowTime = 6 * time.Hour
	unusedShare   = 1.0 / 3
	// leastShare is the least saving, as a share of the bill, that justifies a shrink, and replaceShare one that buys a replacement.
	leastShare   = 0.03
	replaceShare = 0.07
	// headroom is kept above use and its reserve, as a share of both.
	headroom = 0.04
	// copyCostFactor is the assumed cost of an hour of copying, in hours of the mount's bill. It is higher on btrfs, which
	// can hold writers up while it moves data.
	copyCostFactor, btrfsCopyCostFactor = 0.05, 0.2
	// smallMount is the size under which the reserves for a burst are capped too low for the guarantee.
	smallMount = 100 * gib
)

// ReleaseTime is about how long a shrink takes that moves this many bytes.
func ReleaseTime(moved int64) time.Duration {
	return releaseDelay + time.Duration(float64(moved)/moveSpeed*float64(time.Second))
}

// Least is the smallest size that present use allows: no trigger fires there, even during a shrink.
func (p Policy) Least(s Situation) int64 {
	least := p.sizeToLast(float64(s.Used), p.rateReserves(s), s.Lead+AbortDelay)
	if s.Inodes > 0 {
		soon := float64(s.InodesUsed+1) + s.InodeRate*(s.Lead+AbortDelay).Seconds()
		least = max(least, float64(s.Size)*soon/(p.MaxInodesUsed*float64(s.Inodes)))
	}
	return int64(least)
}

// leastUncapped is Least without the cap that Check puts on a small filesystem's reserves, so that no shrink relies on that cap.
func (p Policy) leastUncapped(s Situation) int64 {
	rateReserves := p.rateReserves(s)
	for i := range rateReserves {
		rateReserves[i].actual = true
	}
	return max(p.Least(s), int64(p.sizeToLast(float64(s.Used), rateReserves, s.Lead+AbortDelay)))
}

// ShrinkPolicy decides when a mount gives space back by itself. The zero value is ready for use.
type ShrinkPolicy struct {
	// highs has the highest use of each minute, oldest first. The last entry is for the current minute.
	highs  []int64
	minute time.Duration
	// highest is the most that was used since someone chose the size, and smallest the smallest that the mount has been.
	highest, smallest int64
	// changed is when the size last changed, and grown whether a trigger has grown it since that choice.
	changed       time.Duration
	grown         bool
	shrinkBackoff shrinkBackoff
}

// Add records a reading. A time that runs backwards, or a gap of many minutes, clears the history.
func (e *ShrinkPolicy) Add(at time.Duration, used int64) {
	const kept = int(lookback/time.Minute) + 1
	minute := at / time.Minute
	switch gap := minute - e.minute; {
	case gap < 0 || gap > minLowTime/time.Minute || len(e.highs) == 0:
		e.highs, e.changed, e.shrinkBackoff.last = append(e.highs[:0], used), at, min(e.shrinkBackoff.last, at)
	case gap == 0:
		e.highs[len(e.highs)-1] = max(e.highs[len(e.highs)-1], used)
	default:
		for range gap {
			e.highs = append(e.highs[max(0, len(e.highs)+1-kept):], used)
		}
	}
	e.minute, e.highest = minute, max(e.highest, used)
}

// Grew records that a growth ended, or aborted a shrink.
func (e *ShrinkPolicy) Grew(at time.Duration) {
	e.grown = true
	e.Shrank(at)
}

// Expanded records that an operator made the mount larger. That space is then kept as long as an unused initial size is.
func (e *ShrinkPolicy) Expanded(at time.Duration) {
	e.Shrank(at)
	e.highs, e.highest, e.grown = e.highs[:0], 0, false
}

// Shrank records that a shrink ended, or failed. The size that Due is next given tells which.
func (e *ShrinkPolicy) Shrank(at time.Duration) {
	e.changed = at
	e.shrinkBackoff.end(at)
}

// Due says whether to shrink now, and how. A release is due once the money that it would have saved since use dropped
// exceeds the cost of its copying. Of the releases that are due, it picks the one that gains most.
func (e *ShrinkPolicy) Due(at time.Duration, p Policy, s Situation, volumes Volumes) (best Release, due bool) {
	e.smallest = min(cmp.Or(e.smallest, volumes.Size), volumes.Size)
	e.shrinkBackoff.update(at, e.changed, volumes.Size)
	if at-e.changed < minLowTime {
		return Release{}, false
	}
	first, least := minLowTime, leastShare
	if !e.grown && float64(e.needed(p, s, volumes, e.highest)) < (1-leastShare)*float64(volumes.Size) {
		first, least = unusedLowTime, unusedShare // someone chose this size, perhaps for what is still to come
	}
	var most float64
	var proposed pastShrink
	tried := int64((1 - least) * float64(volumes.Size))
	if e.needed(p, s, volumes, 0) > tried { // history could only ask for more
		return Release{}, false
	}
	for low := (time.Duration(len(e.highs)) - 1) * time.Minute; low >= first; low = shorter(low, first) {
		highs := e.highs[len(e.highs)-1-int(low/time.Minute):]
		needed := e.needed(p, s, volumes, slices.Max(highs)+rise(highs))
		size := e.shrinkBackoff.allowed(at, low, needed)
		if size > tried { // a longer stretch has done as well
			continue
		}
		tried = size - size/100
		// A replacement copies a lot, so it waits while use is still falling enough to allow a smaller one.
		settled := float64(e.needed(p, s, volumes, slices.Max(highs[len(highs)/2:]))) > (1-replaceShare)*float64(size)
		for _, r := range volumes.releases(size, quickSums, settled && volumes.Room.Strategy != Modify) {
			if gain := volumes.gain(r, low, least); gain > most {
				best, most, due, proposed = r, gain, true, pastShrink{from: volumes.Size, to: r.Size, needed: needed}
			}
		}
	}
	if due {
		e.shrinkBackoff.recent = append(e.shrinkBackoff.recent, proposed)
	}
	return best, due
}

// shorter gives the next, shorter window of history to try. It never skips last.
func shorter(low, last time.Duration) time.Duration {
	next := low - max(time.Minute, (low/8).Truncate(time.Minute))
	if low > last {
		return max(next, last)
	}
	return next
}

// needed is the smallest logical volume to shrink to, for this much use.
func (e *ShrinkPolicy) needed(p Policy, s Situation, volumes Volumes, used int64) int64 {
	s.Used = max(s.Used, used)
	overhead := max(0, volumes.Size-s.Size)
	return max(int64((1+headroom)*float64(p.leastUncapped(s)))+overhead, min(e.smallest, smallMount-volumes.rounding()))
}

// rise estimates how much use will climb in another window of the same length, from the lowest points of its two halves.
func rise(highs []int64) int64 {
	half := len(highs) / 2
	return 2 * max(0, slices.Min(highs[half:])-slices.Min(highs[:half]))
}

// gain is what a release saves a month, less its cost spread over the time that use has been low. It is zero
// for one that saves under the least share of the bill.
func (s Volumes) gain(r Release, low time.Duration, least float64) float64 {
	var bill, twice float64
	for _, h := range s.Sets {
		bill += h.Monthly
	}
	if r.NewGiB > 0 {
		least, twice = max(least, replaceShare), float64(s.Room.width())*s.Monthly(r.NewGiB)
	}
	if r.Saves < least*bill {
		return 0
	}
	factor := btrfsCopyCostFactor
	if s.Balloon {
		factor = copyCostFactor
	}
	return r.Saves - (factor*bill+twice)*ReleaseTime(r.Moved).Hours()/low.Hours()
}
