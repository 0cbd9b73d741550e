package estimate

import (
	"math"
	"slices"
	"strings"
	"time"

	"highwater/agent/settings"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/input"
	"highwater/internal/replay"
	"highwater/trend"
)

const (
	nearFull = 0.9
	// fineStep is the seconds between readings up to which they show a burst, and jump the share of the peak that suggests one.
	fineStep, jump = 300, 0.1
	// worthMoving is the share of its cost that a new mount must save.
	worthMoving = 0.1
	latency     = 10 * time.Second
)

// Way is how a disk gets its cost with Highwater.
type Way string

// The ways. A volume cannot be made smaller, so only a new mount saves money.
const (
	Adopt    Way = "adopt"
	NewMount Way = "new mount"
)

// Disk is one disk's estimate.
type Disk struct {
	Name  string `json:"name"`
	Host  string `json:"host"`
	Mount string `json:"mount"`
	GiB   int64  `json:"size_gib"`
	Peak  int64  `json:"peak_used_bytes"`
	// Share is of the period, for which it has readings.
	Share float64 `json:"share_of_period"`
	Costs
	// NearFull is how often use passed 90% of today's size.
	NearFull int `json:"times_near_full"`
	Way      Way `json:"way"`
	// Shrinks means that shrinking would save more than that way does.
	Shrinks bool `json:"shrinks"`
	// FirstGiB is the size that it starts with in that way.
	FirstGiB int64 `json:"first_gib"`
	// MaxSize is set if the setting must be raised to that.
	MaxSize api.Size `json:"max_size_bytes,omitempty"`
	// Step is the usual seconds between its readings. Bursty means that they are coarse, and use jumps between them.
	Step   float64 `json:"step_s"`
	Bursty bool    `json:"bursty"`

	trace    replay.Trace
	settings settings.Mount
}

// Steps says what it takes to get the disk's cost.
func (d Disk) Steps() string {
	steps := string(d.Way)
	if d.Way == NewMount {
		steps += " of " + api.Size(d.FirstGiB*api.GiB).String()
	}
	if d.Shrinks && d.Way == NewMount {
		steps += ", --shrink"
	} else if d.Shrinks {
		steps += ", or move --shrink"
	}
	if d.MaxSize > 0 {
		steps += ", max_size " + d.MaxSize.String()
	}
	return steps
}

func wholeGiB(bytes int64) int64 { return int64(api.Size(bytes).WholeGiB()) }

func estimateDisk(in input.Disk, m settings.Mount, period float64) Disk {
	d := Disk{Name: in.Name, Host: in.Host, Mount: in.Mount, GiB: wholeGiB(in.Size), Peak: in.Trace.Peak(), Way: Adopt, settings: m}
	d.study(in)
	if d.settings.Shrink = false; float64(d.Peak) > nearFull*nearFull*float64(m.MaxSize) {
		d.settings.MaxSize = 2 * wholeGiB(d.Peak) * api.GiB
		d.MaxSize = api.Size(d.settings.MaxSize)
	}
	spec, fresh := m.Volume.Over(ebs.DefaultSpec()), d.settings
	if !strings.Contains(in.Device, "mapper/") && !strings.HasPrefix(strings.TrimPrefix(in.Device, "/dev/"), "dm-") {
		d.settings.Strategy = trend.Modify // without LVM
	}
	monthly := func(r replay.Result) float64 { return r.Dollars * secondsAMonth / period }
	_, adopted := d.play(d.GiB, d.settings)
	d.Share, d.FirstGiB = d.trace.Seconds()/period, d.GiB
	d.Today, d.Growing, d.Shrinking = spec.MonthlyCost(int(d.GiB))*d.Share, monthly(adopted), monthly(adopted)
	if in.Mount == "/" { // Highwater cannot make a root
		return d
	}
	least, _ := spec.Sizes()
	first := trend.Situation{Used: d.trace[0].Used, Burst: spec.Speed(int(wholeGiB(d.trace[0].Used))), Lead: trend.Lead(nil)}
	firstGiB := max(int64(least), wholeGiB(fresh.Policy.Least(first)))
	// A saving counts only if the disk is no more often full for it.
	saves := func(r replay.Result) bool {
		return r.SecondsFull+r.SecondsHeld <= adopted.SecondsFull+adopted.SecondsHeld && r.Dollars < (1-worthMoving)*adopted.Dollars
	}
	if _, grown := d.play(firstGiB, fresh); saves(grown) {
		d.Way, d.FirstGiB, d.settings, d.Growing, d.Shrinking = NewMount, firstGiB, fresh, monthly(grown), monthly(grown)
	}
	fresh.Shrink = true
	if _, shrunk := d.play(firstGiB, fresh); saves(shrunk) && monthly(shrunk) < d.Shrinking {
		d.Shrinks, d.Shrinking = true, monthly(shrunk)
	}
	return d
}

// study takes the gaps out of the trace: it may be of several instances that had one address, and a gap is charged to neither side.
func (d *Disk) study(in input.Disk) {
	steps := make([]float64, len(in.Trace)-1)
	for i := range steps {
		steps[i] = in.Trace[i+1].At - in.Trace[i].At
	}
	d.Step, d.trace = slices.Sorted(slices.Values(steps))[len(steps)/2], in.Trace
	if longest := max(3600, 10*d.Step); slices.Max(steps) > longest {
		d.trace = slices.Clone(in.Trace)
		for i, step := range steps {
			if step > longest {
				step = max(d.Step, fineStep)
			}
			d.trace[i+1].At = d.trace[i].At + step
		}
	}
	near := false
	for i, p := range d.trace {
		if !near && float64(p.Used) >= nearFull*float64(in.Size) {
			near = true
			d.NearFull++
		} else if float64(p.Used) < (nearFull-0.02)*float64(in.Size) { // a disk that hovers at the line came near once
			near = false
		}
		d.Bursty = d.Bursty || i > 0 && d.Step > fineStep && math.Abs(float64(p.Used-d.trace[i-1].Used)) > jump*float64(d.Peak)
	}
}

// play considers a shrink once for each reading, which says nothing of any finer time. That can only make it later, and dearer.
func (d *Disk) play(firstGiB int64, m settings.Mount) (replay.Play, replay.Result) {
	o := replay.Options{
		Initial: firstGiB * api.GiB, Latency: latency, Slots: replay.DefaultSlots, Settings: m,
		ShrinkEvery: time.Duration(max(d.Step, fineStep)) * time.Second,
	}
	play := replay.Highwater(d.trace, o)
	return play, play.Score(d.trace, o)
}
