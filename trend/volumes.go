package trend

import (
	"cmp"
	"math"
	"slices"
)

const (
	// sizeTolerance is how far above the target size, as a share of it, removing volumes may leave the mount before a replacement is bought.
	sizeTolerance = 0.1
	// The search keeps one of any choices whose totals differ by less than one part in this many. The quick search runs every minute.
	exactSums, quickSums = 16384, 512
)

// Span is a stretch of the logical volume, in bytes.
type Span struct{ Start, Size int64 }

// VolumeSet is one volume, or one set of stripes.
type VolumeSet struct {
	// GiB is what is paid for, all stripes together. It is zero for instance store.
	GiB int
	// Size is the bytes that it gives the logical volume.
	Size int64
	// Monthly is its price in dollars.
	Monthly float64
	// Ours says that Highwater created it. No other volume is ever removed.
	Ours bool
	// Spans are where its extents lie.
	Spans []Span
}

// Volumes is what a mount holds.
type Volumes struct {
	Sets []VolumeSet
	// Size is that of the logical volume, and Used what the filesystem holds.
	Size, Used int64
	// Balloon means that free space leaves the logical volume wherever it lies, as on XFS and ext4, and not only at its end.
	// Size then counts only what is mapped.
	Balloon bool
	// Room bounds a replacement. Its Size is all that is paid for, which with a replacement must not pass its Max.
	Room Room
	// Monthly is the price of one new volume. Without it no replacement is bought.
	Monthly func(gib int) float64
}

// Release is a way to shrink.
type Release struct {
	// Leaving are indices of Sets, in rising order.
	Leaving []int
	// NewGiB, unless zero, is the size of each stripe of a smaller replacement that is attached first.
	NewGiB int
	// Size is that of the logical volume afterwards. Moved estimates the bytes that are copied.
	Size, Moved int64
	// Saves is in dollars a month.
	Saves float64
}

// To plans a shrink to a size, or as little above it as whole GiB allow. It buys a replacement only where
// releases alone miss by much, and of equal plans takes the one that moves least. False means that none saves money.
func (s Volumes) To(size int64) (Release, bool) {
	if size >= s.Size {
		return Release{}, false
	}
	size -= s.rounding()
	plans := s.releases(max(1, size), exactSums, true)
	if len(plans) == 0 {
		return Release{}, false
	}
	over := func(r Release) int64 { return (r.Size - size) / gib }
	nearest := slices.MinFunc(plans, func(a, b Release) int { return cmp.Compare(a.Size, b.Size) })
	rank := func(r Release) int {
		switch {
		case r.NewGiB == 0 && float64(r.Size-nearest.Size) <= sizeTolerance*float64(size):
			return 0
		case r.NewGiB > 0:
			return 1
		}
		return 2
	}
	return slices.MinFunc(plans, func(a, b Release) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(over(a), over(b)), cmp.Compare(a.Moved, b.Moved), cmp.Compare(b.Saves, a.Saves))
	}), true
}

// choice is a selection of volume sets, as a linked list that shares its tail with other choices.
type choice struct {
	holding int
	rest    *choice
	// size is what the selected sets give the logical volume, and below how much of that lies under its end after the shrink.
	size, below int64
}

// appendTo adds the selected sets in rising order.
func (c *choice) appendTo(list []int) []int {
	if c.rest == nil {
		return list
	}
	return append(c.rest.appendTo(list), c.holding)
}

// choices gives each volume set alone and, for each total size that can be removed, the selection with the least data to move.
func (s Volumes) choices(size, sums int64) []*choice {
	var total int64
	for _, h := range s.Sets {
		total += h.Size
	}
	grain, none := max(gib, total/sums), new(choice)
	best := make([]*choice, total/grain+2)
	best[0] = none
	var alone []*choice
	for i, h := range s.Sets {
		if !h.Ours || h.GiB <= 0 {
			continue
		}
		below := h.below(s.end(size))
		alone = append(alone, &choice{i, none, h.Size, below})
		for _, c := range slices.Backward(best) {
			if c == nil {
				continue
			}
			if at := (c.size + h.Size + grain/2) / grain; best[at] == nil || c.below+below < best[at].below {
				best[at] = &choice{i, c, c.size + h.Size, c.below + below}
			}
		}
	}
	return append(alone, slices.DeleteFunc(best, func(c *choice) bool { return c == nil || c == none })...)
}

// end is where the logical volume ends once it has shrunk to a size. A balloon leaves holes in it, and cuts nothing off.
func (s Volumes) end(size int64) int64 {
	if s.Balloon {
		return math.MaxInt64
	}
	return size
}

// moved estimates what a shrink to a size copies, given how much of the leaving sets lies under the end. Data is taken to be spread evenly.
func (s Volumes) moved(size, below int64) int64 {
	dataIn := func(bytes int64) int64 { return int64(float64(s.Used) * float64(bytes) / float64(s.Size)) }
	if s.Balloon {
		// The leaving sets' data moves. So does free space, where the sets that stay have too little mapped to make up the size.
		return max(dataIn(below), size-(s.Size-below))
	}
	// btrfs copies the data beyond the new end. pvmove copies extents, used or not.
	return dataIn(s.Size-size) + below
}

// below is how much of the volume set lies within the first size bytes of the logical volume.
func (h VolumeSet) below(size int64) (sum int64) {
	for _, span := range h.Spans {
		sum += max(0, min(span.Size, size-span.Start))
	}
	return sum
}

// releases lists ways to save money that leave at least size bytes.
func (s Volumes) releases(size, sums int64, replace bool) []Release {
	var total int64
	for _, h := range s.Sets {
		total += h.Size
	}
	overhead, choices := s.overhead(), s.choices(size, sums)
	plans, lists := make([]Release, 0, len(choices)), make([]int, 0, len(choices)*len(s.Sets)/2) // one allocation for most
	for _, c := range choices {
		r := Release{Size: total - c.size}
		if r.Size < size {
			if r.NewGiB = s.replacement(size - r.Size + overhead); r.NewGiB == 0 || !replace {
				continue
			}
			r.Size += int64(r.NewGiB*s.Room.width())*gib - overhead
			r.Saves = -float64(s.Room.width()) * s.Monthly(r.NewGiB)
		}
		first := len(lists)
		lists = c.appendTo(lists)
		r.Leaving, r.Size = slices.Clip(lists[first:]), min(r.Size, s.Size)
		freed, below, end := -r.NewGiB*s.Room.width(), int64(0), s.end(r.Size)
		for _, i := range r.Leaving {
			h := &s.Sets[i]
			below, r.Saves, freed = below+h.below(end), r.Saves+h.Monthly, freed+h.GiB
		}
		if r.Moved = s.moved(r.Size, below); freed > 0 && r.Saves > 0 {
			plans = append(plans, r)
		}
	}
	return plans
}

// replacement is the size of each stripe of a set that holds this many bytes, or zero if none can be bought.
func (s Volumes) replacement(bytes int64) int {
	r := s.Room
	each := max(1, r.MinGiB, ceilDiv(bytes, gib*int64(r.width())))
	if s.Monthly == nil || r.Slots < r.width() || each > r.MaxGiB || each > r.leftGiB() {
		return 0
	}
	return each
}

// rounding is what a size may be missed by: LVM keeps a few MiB of each volume, and 100 GiB of them count as 100 GiB.
func (s Volumes) rounding() int64 { return min(s.overhead()*int64(len(s.Sets)), gib/2) }

// overhead is what LVM keeps of a volume or a set, as those of the mount show.
func (s Volumes) overhead() int64 {
	least := int64(-1)
	for _, h := range s.Sets {
		if kept := int64(h.GiB)*gib - h.Size; h.Ours && h.GiB > 0 && (least < 0 || kept < least) {
			least = max(0, kept)
		}
	}
	return max(0, least)
}
