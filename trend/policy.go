package trend

import (
	"cmp"
	"time"
)

const (
	mib = 1 << 20
	gib = 1 << 30

	// horizon is how long a step should last at the present rate, in lead times.
	horizon = 2
	// minStep is the least that a step should last for, as a share of what is used.
	minStep = 0.01
	// slowGrowth allows a minute for EC2, plus the time to detect a writer.
	slowGrowth = 75 * time.Second
	// cachedBurst is a rate that the page cache, or a few volumes at once, can take for a while on slower volumes.
	cachedBurst = 500 * mib
	// usualBandwidth, the most that mid-sized instances reach, stands in for an unknown one.
	usualBandwidth = 1250e6
	// maxReserve caps the reserve for a burst, which would otherwise take most of a small filesystem.
	maxReserve = 0.1
	// twoGrowths is what 250 MiB/s writes during two slow growths. Growths run one at a time, so a burst that starts just as one
	// is ordered must fit in that step until the next has ended. It adds at most maxBurstShare of the size.
	twoGrowths, maxBurstShare = 32 * gib, 0.15
	// inodeTarget is the share of the inode limit that is in use after a growth for inodes.
	inodeTarget = 0.75
	// minMetadata is the room kept for btrfs's metadata, or on a small filesystem, minMetadataShare of its size.
	minMetadata, minMetadataShare = 512 * mib, 1.0 / 32
	// metadataCopies is how often btrfs stores its metadata.
	metadataCopies = 2
)

// Trigger names the rule that asks for a growth.
type Trigger string

// The triggers. The zero value means that none fired.
const (
	Fixed    Trigger = "fixed"
	Trend    Trigger = "trend"
	Inodes   Trigger = "inodes"
	Metadata Trigger = "metadata"
)

// Policy is what an operator can set about when to grow.
type Policy struct {
	Fixed, Trend bool
	// MaxUsed and MaxInodesUsed are shares, between 0 and 1.
	MaxUsed, MaxInodesUsed float64
	// MinFree is in bytes. On a filesystem under twice this size, half is kept free.
	MinFree int64
	// MaxHeadroom is the largest share of the filesystem that is kept free for a burst that is only possible. Zero means half.
	MaxHeadroom float64
}

func (p Policy) headroom() float64 { return cmp.Or(p.MaxHeadroom, 0.5) }

// Default keeps use under the 90% at which YARN and Trino stop using a disk.
func Default() Policy {
	return Policy{Fixed: true, Trend: true, MaxUsed: 0.9, MaxInodesUsed: 0.9, MinFree: 10 * gib}
}

// Situation is a filesystem at one moment.
type Situation struct {
	Size, Used int64
	// Inodes is zero where growth adds none.
	Inodes, InodesUsed int64
	// MetadataUsed is zero unless metadata has room of its own, as in btrfs. That can run out while Used is low.
	MetadataUsed, MetadataFree int64
	// Rate, InodeRate and MetadataRate are per second.
	Rate, InodeRate, MetadataRate float64
	// MeanRate is the Rate of about the last ten minutes.
	MeanRate float64
	// Burst is what the volumes can sustain, Peak the highest rate seen lately, and Bandwidth, if known, the
	// most that the instance can write. A writer could reach these from rest.
	Burst, Peak, Bandwidth float64
	// Step is the most that has repeatedly been written within a second, in the last minute.
	Step int64
	// Lead is how long a growth may take.
	Lead time.Duration
}

// Speed is how fast the volumes can be written on this instance.
func (s Situation) Speed() float64 { return min(s.Burst, cmp.Or(s.Bandwidth, s.Burst)) }

// Verdict is a Policy's answer.
type Verdict struct {
	Trigger Trigger
	// Limit is the use, in bytes, that the policy stays under.
	Limit int64
	// Rate is the write rate that fired a trigger for bytes. Full means that it would fill the filesystem within Slow,
	// though it would not reach the limit within the lead time.
	Rate float64
	Full bool
	// Need is the number of bytes to add.
	Need int64
}

// Slow is how long a growth may take when EC2 is slow. Use may then pass the limit, but must not fill the disk.
func Slow(lead time.Duration) time.Duration { return max(lead, slowGrowth) }

// rateReserve is a write rate for which the policy keeps space free.
type rateReserve struct {
	trigger Trigger
	rate    float64
	// actual is set for the measured rate. The reserve for a rate that is only possible is capped.
	actual bool
	// brief is set for a rate that cannot last. It may pass the limit, but cannot fill the filesystem.
	brief bool
}

// writes is what the rate would write within the lead time, and during a slow growth.
func (t rateReserve) writes(lead time.Duration) (soon, slowly float64) {
	if t.brief {
		return t.rate * lead.Seconds(), 0
	}
	return t.rate * lead.Seconds(), t.rate * Slow(lead).Seconds()
}

func (p Policy) rateReserves(s Situation) (list [4]rateReserve) {
	if p.Trend {
		// Use rises faster than the instance can write only while files are preallocated, which ends too soon to buy for.
		bandwidth := cmp.Or(s.Bandwidth, usualBandwidth)
		list[0] = rateReserve{trigger: Trend, rate: min(s.Rate, max(bandwidth, cachedBurst)), actual: true}
		list[2] = rateReserve{trigger: Trend, rate: min(s.Peak, bandwidth)}
	}
	if p.Fixed {
		list[1] = rateReserve{trigger: Fixed, rate: s.Speed()}
	}
	if p.Fixed && s.Burst > 0 {
		list[3] = rateReserve{trigger: Fixed, rate: cachedBurst, brief: true}
	}
	return list
}

// Check says whether to grow now. A filesystem of unknown size never grows.
func (p Policy) Check(s Situation) Verdict {
	if s.Size <= 0 {
		return Verdict{}
	}
	size, used := float64(s.Size), float64(s.Used)
	limit := p.limit(size)
	v := Verdict{Limit: int64(limit)}
	rateReserves := p.rateReserves(s)
	for _, t := range rateReserves {
		underLimit, underEnd := t.writes(s.Lead)
		if !t.actual {
			underLimit, underEnd = min(underLimit, maxReserve*limit), min(underEnd, size*p.headroom())
		}
		if near := used+underLimit >= limit; v.Trigger == "" && t.rate > 0 && (near || used+underEnd >= size) {
			v.Trigger, v.Rate, v.Full = t.trigger, t.rate, !near
		}
	}
	if p.Fixed && used >= limit {
		v.Trigger = Fixed
	}
	want := size
	if v.Trigger != "" {
		want = p.sizeToLast(used+max(rateReserves[0].rate*s.Lead.Seconds()*horizon, minStep*used), rateReserves, s.Lead)
		if p.Fixed && s.Burst > 0 {
			want = max(want, min(used+twoGrowths, (1+maxBurstShare)*size))
		}
	}
	if inodes := p.inodeFactor(s); inodes > 0 {
		v.Trigger, want = cmp.Or(v.Trigger, Inodes), max(want, size*inodes)
	}
	if more := p.metadataNeed(s); more > 0 {
		v.Trigger, want = cmp.Or(v.Trigger, Metadata), max(want, size+more)
	}
	if v.Trigger != "" {
		v.Need = int64(max(want-size, gib))
	}
	return v
}

// sizeToLast is the size at which no trigger fires until this much is used.
func (p Policy) sizeToLast(used float64, rateReserves [4]rateReserve, lead time.Duration) (size float64) {
	for _, t := range rateReserves {
		soon, slowly := t.writes(lead)
		limit, end := used+soon, used+slowly
		if !t.actual {
			limit, end = min(limit, used/(1-maxReserve)), min(end, used/(1-p.headroom()))
		}
		size = max(size, p.sizeFor(limit), end)
	}
	return size + mib
}

// inodeFactor is how many times larger the filesystem should be for its inodes, or zero if they are not scarce.
func (p Policy) inodeFactor(s Situation) float64 {
	limit, soon := p.MaxInodesUsed*float64(s.Inodes), float64(s.InodesUsed)
	rising := p.Trend && s.InodeRate > 0
	if rising {
		soon += s.InodeRate * s.Lead.Seconds()
	}
	if s.Inodes <= 0 || !p.Fixed && !rising || soon < limit {
		return 0
	}
	return min(2, soon/(inodeTarget*limit))
}

// metadataNeed is how many bytes to add for metadata, or zero if it has room.
func (p Policy) metadataNeed(s Situation) float64 {
	var room float64
	if p.Fixed {
		room = min(minMetadata, minMetadataShare*float64(s.Size))
	}
	if p.Trend {
		room += s.MetadataRate * Slow(s.Lead).Seconds()
	}
	if s.MetadataUsed <= 0 || float64(s.MetadataFree) >= room {
		return 0
	}
	return metadataCopies * (horizon*room - float64(s.MetadataFree))
}

// limit is the most that may be used of a filesystem of this size.
func (p Policy) limit(size float64) float64 {
	return min(p.MaxUsed*size, size-min(float64(p.MinFree), size/2))
}

// sizeFor is the inverse of limit.
func (p Policy) sizeFor(used float64) float64 {
	return max(used/p.MaxUsed, min(used+float64(p.MinFree), 2*used))
}
