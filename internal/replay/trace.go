// Package replay plays a record of disk use against growth policies, and scores what each would have bought.
// It also draws a warehouse's simulation.
package replay

import (
	"slices"
	"time"

	"highwater/agent/settings"
)

const day = 86400

// Point is one reading of a disk.
type Point struct {
	// At is in seconds from the first point.
	At   float64
	Used int64
}

// Trace is disk use at rising times, with straight lines between the points.
type Trace []Point

// Seconds is the length of the trace.
func (t Trace) Seconds() float64 {
	if len(t) == 0 {
		return 0
	}
	return t[len(t)-1].At
}

// Peak is the highest use.
func (t Trace) Peak() int64 {
	var peak int64
	for _, p := range t {
		peak = max(peak, p.Used)
	}
	return peak
}

// Cursor reads a trace at times that never go back, in one pass.
type Cursor struct{ rest Trace }

// Cursor starts at the first point. The trace must have one.
func (t Trace) Cursor() *Cursor { return &Cursor{t} }

// Used is the use at a time; past the end, it is the last point's.
func (c *Cursor) Used(at float64) int64 {
	for len(c.rest) > 1 && c.rest[1].At <= at {
		c.rest = c.rest[1:]
	}
	a := c.rest[0]
	if len(c.rest) == 1 {
		return a.Used
	}
	b := c.rest[1]
	return a.Used + int64(float64(b.Used-a.Used)*(at-a.At)/(b.At-a.At))
}

// straightUntil is the end of the straight line that the last reading was on.
func (c *Cursor) straightUntil() float64 { return c.rest[min(1, len(c.rest)-1)].At }

// Thin keeps the first, lowest, highest and last point of each of so many equal stretches of time. On that many columns of pixels,
// they draw the same line as all points.
func (t Trace) Thin(columns float64) (kept Trace) {
	for scale := columns / t.Seconds(); len(t) > 0; {
		column, n, low, high := int(t[0].At*scale), 0, 0, 0
		for ; n < len(t) && int(t[n].At*scale) == column; n++ {
			if t[n].Used < t[low].Used {
				low = n
			}
			if t[n].Used > t[high].Used {
				high = n
			}
		}
		for _, i := range slices.Compact([]int{0, min(low, high), max(low, high), n - 1}) {
			kept = append(kept, t[i])
		}
		t = t[n:]
	}
	return kept
}

// DefaultSlots is how many volumes a mount may hold on most Nitro instances.
const DefaultSlots = 27

// Options describe the node on which a trace is played.
type Options struct {
	// Initial is the size of the first volume, in bytes.
	Initial int64
	// Latency is the time from an order to usable space.
	Latency time.Duration
	// Slots is how many volumes the mount may hold, the first included.
	Slots    int
	Settings settings.Mount
	// Today is the size of the disk that the trace is of, or 0 if that is not known.
	Today int64
	// ShrinkEvery, if longer than the daemon's minute, is how often a shrink is considered.
	ShrinkEvery time.Duration
	// WorstPlacement puts as much of the data as fits on the volumes that a shrink removes. The policy does not know it.
	WorstPlacement bool
}

// The kinds of change.
const (
	KindAttach  = "attach"
	KindModify  = "modify"
	KindRelease = "release"
)

// Change is one purchase or release. Times are in seconds from the first point.
type Change struct {
	Kind string `json:"kind"`
	// Volume counts from 0, the first volume.
	Volume  int     `json:"volume"`
	Ordered float64 `json:"ordered_s"`
	Ready   float64 `json:"ready_s"`
	// GiB is the change in size, negative for a release.
	GiB int `json:"gib"`
}
