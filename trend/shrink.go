package trend

import (
	"cmp"
	"slices"
	"time"
)

const (
	// AbortDelay is what calling a shrink off may add to a growth. While one runs, callers add it to Situation.Lead.
	AbortDelay = 10 * time.Second
	// ShrinkEvery is how often to ask ShrinkPolicy.Due.
	ShrinkEvery = time.Minute

	// releaseDelay and moveSpeed are a release's calls to LVM and EC2, and its copying on a plain gp3.
	releaseDelay = 40 * time.Second
	moveSpeed    = 125 * mib
	// memory is how far back an ShrinkPolicy looks.
	memory = 24 * time.Hour
	// patience is the least time that use must stay low.
	patience = 10 * time.Minute
	// unusedPatience and unusedShare are the wait and the least saving on a mount whose space was never seen in use.
	unusedPatience = 6 * time.Hour
	unusedShare    = 1.0 / 3
	// leastShare is the least saving, as a share of the bill, that is worth a shrink, and replaceShare a replacement.
	leastShare   = 0.05
	replaceShare = 0.15
	// headroom is kept above use and its reserve, as a share of both.
	headroom = 0.04
	// nuisance prices an hour of a shrink's copying, in hours of the mount's bill.
	nuisance = 0.2
	// smallMount is the size under which the reserves for a burst are capped too low for the guarantee.
	smallMount = 100 * gib
)

// ReleaseTime is about how long a shrink takes that moves this many bytes.
func ReleaseTime(moved int64) time.Duration {
	return releaseDelay + time.Duration(float64(moved)/moveSpeed*float64(time.Second))
}

// Least is the smallest size that present use allows: no trigger fires there, even during a shrink.
func (p Policy) Least(s Situation) int64 {
	least := p.sizeToLast(float64(s.Used), p.threats(s), s.Lead+AbortDelay)
	if s.Inodes > 0 {
		soon := float64(s.InodesUsed+1) + s.InodeRate*(s.Lead+AbortDelay).Seconds()
		least = max(least, float64(s.Size)*soon/(p.MaxInodesUsed*float64(s.Inodes)))
	}
	return int64(least)
}

// ample is Least with whole reserves: those that Check caps for a small filesystem are no reason to make one.
func (p Policy) ample(s Situation) int64 {
	threats := p.threats(s)
	for i := range threats {
		threats[i].actual = true
	}
	return max(p.Least(s), int64(p.sizeToLast(float64(s.Used), threats, s.Lead+AbortDelay)))
}

// ShrinkPolicy decides when a mount gives space back by itself. The zero value is ready for use.
type ShrinkPolicy struct {
	// highs has the highest use of each minute, oldest first. The last is of the present one, which is minute.
	highs  []int64
	minute time.Duration
	// highest is the most that was used since someone chose the size, and smallest the smallest that the mount has been.
	highest, smallest int64
	// changed is when the size last changed, and grown whether a trigger has grown it since that choice.
	changed time.Duration
	grown   bool
	regrets regrets
}

// Add records a reading. A time that runs backwards, or a gap of many minutes, starts the watch afresh.
func (e *ShrinkPolicy) Add(at time.Duration, used int64) {
	const kept = int(memory/time.Minute) + 1
	minute := at / time.Minute
	switch gap := minute - e.minute; {
	case gap < 0 || gap > patience/time.Minute || len(e.highs) == 0:
		e.highs, e.changed, e.regrets.last = append(e.highs[:0], used), at, min(e.regrets.last, at)
	case gap == 0:
		e.highs[len(e.highs)-1] = max(e.highs[len(e.highs)-1], used)
	default:
		for range gap {
			e.highs = append(slices.Delete(e.highs, 0, max(0, len(e.highs)+1-kept)), used)
		}
	}
	e.minute, e.highest = minute, max(e.highest, used)
}

// Grew records that a growth ended, or called a shrink off.
func (e *ShrinkPolicy) Grew(at time.Duration) {
	e.grown = true
	e.Shrank(at)
}

// Expanded records that an operator made the mount larger. That space is then kept as a generous first size is.
func (e *ShrinkPolicy) Expanded(at time.Duration) {
	e.Shrank(at)
	e.highs, e.highest, e.grown = e.highs[:0], 0, false
}

// Shrank records that a shrink ended, or failed. The size that Due is next given tells which.
func (e *ShrinkPolicy) Shrank(at time.Duration) {
	e.changed = at
	e.regrets.end(at)
}

// Due says whether to shrink now, and how. A release is due once the money that it would have saved, over the
// time that use has stayed low enough for it, outweighs its copying. Of those it takes the one that gains most.
func (e *ShrinkPolicy) Due(at time.Duration, p Policy, s Situation, stock Volumes) (best Release, due bool) {
	e.smallest = min(cmp.Or(e.smallest, stock.Size), stock.Size)
	e.regrets.judge(at, e.changed, stock.Size)
	if at-e.changed < patience {
		return Release{}, false
	}
	first, least := patience, leastShare
	if !e.grown && float64(e.needed(p, s, stock, e.highest)) < (1-leastShare)*float64(stock.Size) {
		first, least = unusedPatience, unusedShare // someone chose this size, perhaps for what is still to come
	}
	var most float64
	tried := int64((1 - least) * float64(stock.Size))
	for low := (time.Duration(len(e.highs)) - 1) * time.Minute; low >= first; low = shorter(low, first) {
		highs := e.highs[len(e.highs)-1-int(low/time.Minute):]
		size := max(e.needed(p, s, stock, slices.Max(highs)+rise(highs)), e.regrets.held(at, low))
		if size > tried { // a longer stretch has done as well
			continue
		}
		tried = size - size/100
		// A replacement copies so much that it waits while a still smaller one is in sight.
		settled := float64(e.needed(p, s, stock, slices.Max(highs[len(highs)/2:]))) > (1-replaceShare)*float64(size)
		for _, r := range stock.releases(size, quickSums, settled && stock.Room.Strategy != Modify) {
			if gain := stock.gain(r, low, least); gain > most {
				best, most, due = r, gain, true
			}
		}
	}
	if due {
		e.regrets.trial = trial{from: stock.Size, to: best.Size}
	}
	return best, due
}

// shorter gives the next stretch of the past to try, without skipping the last.
func shorter(low, last time.Duration) time.Duration {
	next := low - max(time.Minute, (low/8).Truncate(time.Minute))
	if low > last {
		return max(next, last)
	}
	return next
}

// needed is the smallest logical volume to shrink to, for this much use.
func (e *ShrinkPolicy) needed(p Policy, s Situation, stock Volumes, used int64) int64 {
	s.Used = max(s.Used, used)
	overhead := max(0, stock.Size-s.Size)
	return max(int64((1+headroom)*float64(p.ample(s)))+overhead, min(e.smallest, smallMount-stock.rounding()))
}

// rise is how much use would climb in as long again, going by the lowest points of the two halves of a stretch.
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
	return r.Saves - (nuisance*bill+twice)*ReleaseTime(r.Moved).Hours()/low.Hours()
}
