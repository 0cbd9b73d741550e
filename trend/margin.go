package trend

import "time"

const (
	// holdAhead covers a reading and the start of a freeze, and resizeTime the time from the thaw until the filesystem has grown.
	holdAhead, resizeTime = 2 * time.Second, 600 * time.Millisecond
	// Writers that have waited go up to catchUpFactor times as fast, and the page cache takes up to catchUpRate.
	catchUpFactor, catchUpRate = 10, 4 * gib
	// closeAhead is how long before the end the readings come faster.
	closeAhead = 5 * time.Second
	// Filesystems refuse writes a little early, so a hold never waits for less than this to be left.
	leastBytes, leastInodes, leastMetadata = 64 * mib, 256, 32 * mib
	// surgeSpan is the shortest interval that a Surge measures, and surgeMemory the oldest that it uses.
	surgeSpan, surgeMemory = 200 * time.Millisecond, 2 * time.Second
)

// Resource is something that a filesystem can run out of.
type Resource string

// The resources. The zero value means none.
const (
	Space        Resource = "space"
	FreeInodes   Resource = "inodes"
	MetadataRoom Resource = "room for metadata"
)

// RunningOut names what has so little left that writers must wait now, or fail.
func (s Situation) RunningOut() Resource { return s.runningOut(s.Rate, holdAhead) }

// CloseToEnd says whether a writer, also one that starts from rest, could run out between ordinary readings.
func (s Situation) CloseToEnd() bool {
	return s.runningOut(max(s.Rate, s.Peak, s.Burst, cachedBurst), closeAhead) != ""
}

func (s Situation) runningOut(rate float64, within time.Duration) Resource {
	needed := func(rate float64) float64 {
		return rate*within.Seconds() + max(rate, min(catchUpFactor*rate, catchUpRate))*resizeTime.Seconds()
	}
	switch {
	case s.Size <= 0:
	case float64(s.Size-s.Used) < max(needed(rate), float64(s.Step))+leastBytes:
		return Space
	case s.Inodes > 0 && float64(s.Inodes-s.InodesUsed) < needed(s.InodeRate)+leastInodes:
		return FreeInodes
	case s.MetadataUsed > 0 && float64(s.MetadataFree) < needed(s.MetadataRate)+min(leastMetadata, minMetadataShare*float64(s.Size)/2):
		return MetadataRoom
	}
	return ""
}

// AboutToFill says whether a growth that is only a last resort can be put off no longer.
func (s Situation) AboutToFill() bool {
	const left, mostLeft = 0.03, 4 * gib
	slow := 2 * Slow(s.Lead).Seconds()
	return s.Size > 0 && (float64(s.Size-s.Used) < s.Rate*slow+min(left*float64(s.Size), mostLeft)+float64(s.Step) ||
		s.Inodes > 0 && float64(s.Inodes-s.InodesUsed) < s.InodeRate*slow+left*float64(s.Inodes) ||
		Policy{Fixed: true, Trend: true}.metadataNeed(s) > 0 || s.RunningOut() != "")
}

// Eased says whether the filesystem has grown, or its use has fallen, since an earlier moment.
func (s Situation) Eased(since Situation) bool {
	return s.Size > since.Size || s.Used < since.Used-leastBytes || s.InodesUsed < since.InodesUsed-leastInodes ||
		s.MetadataUsed < since.MetadataUsed-leastMetadata
}

// Surge measures a rate within half a second, where a Meter takes three. One jump is no rate. The zero value is ready for use.
type Surge struct {
	at    time.Duration
	value int64
	rates [2]float64
}

// Add records a reading, and returns the rise per second.
func (s *Surge) Add(at time.Duration, value int64) float64 {
	if elapsed := at - s.at; s.at == 0 || elapsed > surgeMemory {
		*s = Surge{at: at, value: value}
	} else if elapsed >= surgeSpan {
		*s = Surge{at: at, value: value, rates: [2]float64{s.rates[1], float64(value-s.value) / elapsed.Seconds()}}
	}
	return max(0, min(s.rates[0], s.rates[1]))
}
