package trend

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
)

const (
	// attachDamping and autoDamping make early steps smaller than an even share of the way to the maximum. Most mounts stop far
	// below their maximum, so starting small costs least. EC2's limit on modifications resets with time, while a used attachment
	// slot stays used, so steps can be smaller still where volumes can be modified.
	attachDamping = 1.5
	autoDamping   = 6
	// lastChangeStep is the least that the last modification before EC2's rate limit adds, as a share of the mount.
	lastChangeStep = 0.5
	// maxVolumeShare is the share of a shrinking mount above which a volume is not enlarged, since emptying it would take too long.
	// The rule is dropped when only lastSlots are left.
	maxVolumeShare = 0.25
	lastSlots      = 6
)

// The reasons why nothing can be bought.
var (
	ErrAtMaximum = errors.New("the mount is at its maximum size")
	ErrNoSlots   = errors.New("the instance has no free attachment slot")
	ErrNoneReady = errors.New("no volume of the mount can be grown in place now")
)

// Strategy is how a mount gets more space.
type Strategy string

// The strategies. Auto grows a volume in place where it can, and else attaches one.
const (
	Auto   Strategy = "auto"
	Attach Strategy = "attach"
	Modify Strategy = "modify"
)

// ParseStrategy reads a strategy in any letter case.
func ParseStrategy(text string) (Strategy, error) {
	if s := Strategy(strings.ToLower(strings.TrimSpace(text))); s == Auto || s == Attach || s == Modify {
		return s, nil
	}
	return "", fmt.Errorf("%q is not a strategy: use auto, attach or modify", text)
}

// Room is what a mount may still buy.
type Room struct {
	// Size is the bytes that the mount has or has paid for. It never passes Max.
	Size, Max int64
	// Slots is the number of volumes that can still be attached for this mount.
	Slots int
	// Stripes is the number of equal volumes that must be added together. Zero means one.
	Stripes int
	// MinGiB and MaxGiB bound the size of a new volume. A trigger buys none under WorthGiB.
	MinGiB, MaxGiB, WorthGiB int
	// Strategy, if empty, is Attach.
	Strategy Strategy
	// Ready are the volumes that can be grown in place now. A set is listed once, by the size of one stripe.
	Ready []Volume
	// Rate is the present fill rate, and MeanRate that of the last minutes, in bytes per second.
	Rate, MeanRate float64
	// Shrinks says that the mount gives space back by itself, so space should be cheap to give back.
	Shrinks bool
}

// Purchase is Count new volumes of GiB each or, in place, GiB more on each of the Count stripes of the
// volume or set with that index in Ready.
type Purchase struct {
	Count, GiB int
	InPlace    bool
	Volume     int
}

// Bytes is the capacity that the purchase adds.
func (p Purchase) Bytes() int64 { return int64(p.Count) * int64(p.GiB) * gib }

// Plan buys for a trigger: at least need bytes, and more as the ways to grow run out, so that the maximum
// stays within reach.
func (r Room) Plan(need int64) (Purchase, error) {
	step := max(need, r.step())
	if p, ok := r.inPlace(max(step, int64(r.width()*r.WorthGiB)*gib/MaxChanges)); ok && !r.hindersShrink(p) {
		return p, nil
	}
	// A step takes no more slots than the need does, and holds what the later slots could not.
	largest := int64(r.width()) * int64(r.MaxGiB) * gib
	used := int64(max(1, ceilDiv(need, largest)))
	if beyond := r.Max - r.Size - (int64(r.sets())-used)*largest; beyond <= used*largest && !r.modifies() {
		step = max(step, beyond)
	}
	return r.attach(max(need, min(max(step, int64(r.width()*r.WorthGiB)*gib), used*largest)))
}

// hindersShrink says whether a purchase would enlarge a volume that is already too large to empty quickly.
func (r Room) hindersShrink(p Purchase) bool {
	return r.Shrinks && r.sets() > lastSlots && r.leftGiB() >= r.MinGiB &&
		float64(r.Ready[p.Volume].GiB*r.width())*gib > maxVolumeShare*float64(r.Size)
}

// Exactly buys need bytes, rounded up to what EBS sells and cut to the maximum.
func (r Room) Exactly(need int64) (Purchase, error) {
	if p, ok := r.inPlace(need); ok {
		return p, nil
	}
	return r.attach(need)
}

// step is the next step towards the maximum. The fewer attachments and modifications are left, the larger its ratio.
func (r Room) step() int64 {
	size, ready := float64(r.Size), len(r.Ready)
	moves, damping := r.sets(), attachDamping
	switch {
	case r.Size <= 0:
		return 0
	case !r.modifies():
	case r.Strategy == Modify && ready > 0:
		return r.lastingStep()
	case r.sets() > 0:
		moves, damping = 2*r.sets()+ready, autoDamping // a new volume can be changed at once
	case ready == 1:
		return r.lastChange()
	default:
		moves = ready + 1
	}
	return int64(size * (math.Pow(float64(r.Max)/size, 1/(1+damping*float64(max(0, moves-1)))) - 1))
}

// lastChange is a step that lasts, at the present rate, until EC2 takes another change.
func (r Room) lastChange() int64 {
	size, limit := float64(r.Size), float64(r.Max)
	step := lastChangeStep * size
	for step < limit && step < r.Rate*max(ChangeWindow/MaxChanges, Cooldown(r.Ready[0].GiB+int(step/gib)/r.width())).Seconds() {
		step *= 1.1
	}
	return int64(min(step, limit))
}

// inPlace picks the smallest volume that can take the growth, since its cooldown is the shortest.
func (r Room) inPlace(need int64) (Purchase, bool) {
	add := min(r.leftGiB(), max(1, ceilDiv(need, gib*int64(r.width()))))
	if !r.modifies() || add < 1 || len(r.Ready) == 0 {
		return Purchase{}, false
	}
	fits := func(v Volume) int { return min(add, v.MaxGiB-v.GiB) }
	best := 0
	for i, v := range r.Ready {
		if cmp.Or(fits(r.Ready[best])-fits(v), v.GiB-r.Ready[best].GiB) < 0 {
			best = i
		}
	}
	p := Purchase{Count: r.width(), GiB: fits(r.Ready[best]), InPlace: true, Volume: best}
	return p, p.GiB == add || p.GiB > 0 && r.sets() == 0
}

func (r Room) attach(need int64) (Purchase, error) {
	left := r.leftGiB()
	switch {
	case left < 1, left < r.MinGiB && !r.modifies():
		return Purchase{}, ErrAtMaximum
	case left < r.MinGiB, r.Strategy == Modify:
		return Purchase{}, ErrNoneReady
	case r.sets() < 1:
		return Purchase{}, ErrNoSlots
	}
	each := min(left, max(1, r.MinGiB, ceilDiv(need, gib*int64(r.width()))))
	if left-each < r.MinGiB {
		each = left // the remainder would be too small to buy
	}
	used := min(r.sets(), ceilDiv(int64(each), int64(r.MaxGiB)))
	return Purchase{Count: used * r.width(), GiB: min(r.MaxGiB, ceilDiv(int64(each), int64(used)), left/used)}, nil
}

func (r Room) modifies() bool { return r.Strategy == Auto || r.Strategy == Modify }

func (r Room) width() int { return max(1, r.Stripes) }

// sets is the number of times that a volume, or a set of stripes, may still be attached.
func (r Room) sets() int {
	if r.Strategy == Modify {
		return 0
	}
	return r.Slots / r.width()
}

// leftGiB is the room under the maximum, per stripe.
func (r Room) leftGiB() int { return int((r.Max - r.Size) / gib / int64(r.width())) }

func ceilDiv(a, b int64) int { return int((a + b - 1) / b) }
