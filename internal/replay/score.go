package replay

import (
	"cmp"
	"slices"

	"highwater/ebs"
	"highwater/internal/api"
)

const (
	// ceiling is the share of a disk that every policy is scored against, whatever its own settings.
	ceiling       = 0.9
	gibHour       = float64(api.GiB) * 3600
	secondsAMonth = ebs.HoursAMonth * 3600
)

// Result is what a policy cost over a trace, and how well it kept ahead.
type Result struct {
	GiBHours      float64 `json:"gib_hours"`
	Dollars       float64 `json:"dollars"`
	CostOverFloor float64 `json:"cost_over_floor"`
	// Volumes is the most that were held at once.
	Volumes       int     `json:"volumes"`
	FinalGiB      float64 `json:"final_gib"`
	SecondsFull   float64 `json:"seconds_full"`
	SecondsHeld   float64 `json:"seconds_held"`
	SecondsOver90 float64 `json:"seconds_over_90"`
}

// Score bills space from its order and counts it as usable when it is ready. Released space is
// unusable from the order and billed until the release is done. A release that was called off is
// billed throughout, and unusable while it lasted. The bill ends with the trace.
func Score(t Trace, o Options, changes []Change, calledOff ...CalledOff) Result {
	r := bill(t.Seconds(), o, changes)
	if floor := Floor(t, o.Initial); floor > 0 {
		r.CostOverFloor = r.GiBHours / floor
	}
	r.SecondsFull, r.SecondsOver90 = secondsOver(t, capacity(o.Initial, changes, calledOff))
	return r
}

// Score is that of the changes, with the seconds in which writers waited.
func (p Play) Score(t Trace, o Options) Result {
	r := Score(t, o, p.Changes, p.CalledOff...)
	countHolds(&r, t, capacity(o.Initial, p.Changes, p.CalledOff), p.Holds)
	return r
}

// Capacity is the usable bytes over so many seconds, as a line of steps.
func (p Play) Capacity(initial int64, seconds float64) Trace {
	steps := Trace{{0, initial}}
	for _, level := range capacity(initial, p.Changes, p.CalledOff)[1:] {
		if level.At <= seconds {
			steps = append(steps, Point{level.At, steps[len(steps)-1].Used}, level)
		}
	}
	return append(steps, Point{seconds, steps[len(steps)-1].Used})
}

// secondsOver is for how long use was at the capacity, and over the ceiling.
func secondsOver(t Trace, levels []Point) (full, over90 float64) {
	for i := 1; i < len(t); i++ {
		a, b := t[i-1], t[i]
		for from, used := a.At, float64(a.Used); from < b.At; {
			for len(levels) > 1 && levels[1].At <= from {
				levels = levels[1:]
			}
			to, next := b.At, float64(b.Used)
			if len(levels) > 1 && levels[1].At < to {
				to = levels[1].At
				next = float64(a.Used) + float64(b.Used-a.Used)*(to-a.At)/(b.At-a.At)
			}
			size := float64(levels[0].Used)
			full += (to - from) * (1 - shareAbove(-used, -next, -size)) // a disk with no byte free is full
			over90 += (to - from) * shareAbove(used, next, ceiling*size)
			from, used = to, next
		}
	}
	return full, over90
}

// shareAbove is the part of the straight line from a to b that lies above a level.
func shareAbove(a, b, level float64) float64 {
	low, high := min(a, b), max(a, b)
	switch {
	case high <= level:
		return 0
	case low >= level:
		return 1
	}
	return (high - level) / (high - low)
}

// capacity gives the usable bytes from each moment at which they change.
func capacity(initial int64, changes []Change, calledOff []CalledOff) []Point {
	levels := []Point{{0, initial}}
	for _, c := range changes {
		at := c.Ready
		if c.GiB < 0 {
			at = c.Ordered
		}
		levels = append(levels, Point{at, int64(c.GiB) * api.GiB})
	}
	for _, c := range calledOff {
		levels = append(levels, Point{c.Ordered, -int64(c.GiB) * api.GiB}, Point{c.Usable, int64(c.GiB) * api.GiB})
	}
	slices.SortStableFunc(levels, func(a, b Point) int { return cmp.Compare(a.At, b.At) })
	for i := 1; i < len(levels); i++ {
		levels[i].Used += levels[i-1].Used
	}
	// Changes at one moment are one step, so a replacement and its release draw no spike.
	merged := levels[:1]
	for _, level := range levels[1:] {
		if last := len(merged) - 1; last > 0 && merged[last].At == level.At {
			merged = merged[:last]
		}
		merged = append(merged, level)
	}
	return merged
}

func bill(end float64, o Options, changes []Change) Result {
	billedAt := func(c Change) float64 {
		if c.GiB < 0 {
			return c.Ready
		}
		return c.Ordered
	}
	changes = slices.SortedStableFunc(slices.Values(changes), func(a, b Change) int { return cmp.Compare(billedAt(a), billedAt(b)) })
	sizes := map[int]int64{0: o.Initial}
	r, total, from := Result{Volumes: 1}, o.Initial, 0.0
	charge := func(to float64) {
		hours := float64(total) * (to - from) / gibHour
		r.GiBHours += hours
		r.Dollars += price(o, hours, float64(len(sizes))*(to-from))
		from = to
	}
	for _, c := range changes {
		if billedAt(c) > end {
			break
		}
		charge(billedAt(c))
		total += int64(c.GiB) * api.GiB
		if sizes[c.Volume] += int64(c.GiB) * api.GiB; sizes[c.Volume] <= 0 {
			delete(sizes, c.Volume)
		}
		r.Volumes = max(r.Volumes, len(sizes))
	}
	charge(end)
	r.FinalGiB = float64(total) / float64(api.GiB)
	return r
}

// price charges for space, and once a volume for provisioned IOPS and throughput.
func price(o Options, gibHours, volumeSeconds float64) float64 {
	spec := o.Settings.Volume.Over(ebs.DefaultSpec())
	perVolume := spec.MonthlyCost(0)
	return ((spec.MonthlyCost(1)-perVolume)*gibHours*3600 + perVolume*volumeSeconds) / secondsAMonth
}

// Floor is the GiB-hours of a policy that knows the future, never shrinks and never passes 90% used.
func Floor(t Trace, initial int64) float64 {
	if len(t) == 0 {
		return 0
	}
	sum, high := 0.0, max(ceiling*float64(initial), float64(t[0].Used))
	for i := 1; i < len(t); i++ {
		seconds, used := t[i].At-t[i-1].At, float64(t[i].Used)
		sum += high * seconds
		if used > high {
			sum += (used - high) / 2 * seconds * shareAbove(float64(t[i-1].Used), used, high)
			high = used
		}
	}
	return sum / ceiling / gibHour
}
