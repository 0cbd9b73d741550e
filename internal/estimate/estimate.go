// Package estimate works out what an estate's disks cost today, and would cost with Highwater, from a replay of each.
package estimate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"highwater/agent/settings"
	"highwater/ebs"
	"highwater/internal/input"
)

const secondsAMonth = ebs.HoursAMonth * 3600

// Costs are dollars a month. A saving is negative where Highwater would buy space that the disk lacks.
type Costs struct {
	Today           float64 `json:"today_monthly_usd"`
	Growing         float64 `json:"highwater_monthly_usd"`
	Shrinking       float64 `json:"shrinking_monthly_usd"`
	Saving          float64 `json:"saving_monthly_usd"`
	ShrinkingSaving float64 `json:"shrinking_saving_monthly_usd"`
}

func (c Costs) inCents() Costs {
	cents := func(dollars float64) float64 { return math.Round(dollars*100)/100 + 0 } // adding turns -0 into 0
	c = Costs{Today: cents(c.Today), Growing: cents(c.Growing), Shrinking: cents(c.Shrinking)}
	c.Saving, c.ShrinkingSaving = cents(c.Today-c.Growing), cents(c.Today-c.Shrinking)
	return c
}

// Total sums the disks.
type Total struct {
	Costs
	Disks int `json:"disks"`
	// NearFull, NewMounts and Bursty count disks.
	NearFull  int `json:"near_full"`
	NewMounts int `json:"new_mounts"`
	Bursty    int `json:"bursty"`
}

// Estimate has its disks by their saving, the largest first.
type Estimate struct {
	// Read has a line for each source.
	Read       []string  `json:"read"`
	Seconds    float64   `json:"period_s"`
	VolumeType string    `json:"volume_type"`
	Total      Total     `json:"total"`
	Disks      []Disk    `json:"disks"`
	LeftOut    []LeftOut `json:"left_out"`
	Notes      []string  `json:"notes"`
}

// Options are for Run.
type Options struct {
	Settings *settings.Settings
	// Progress is told the share of the disks that is done, from any goroutine.
	Progress func(done float64)
}

// Run estimates every disk that Highwater could serve. The period is from the first reading of any of them to the last.
func Run(ctx context.Context, all []input.Disk, o Options) (Estimate, error) {
	e := Estimate{Notes: []string{}}
	var disks []input.Disk
	if disks, e.LeftOut = choose(all); len(disks) == 0 && len(all) > 0 {
		return e, fmt.Errorf("no disk can be estimated: %q, the first of %d, is left out because %s",
			e.LeftOut[0].Name, len(all), e.LeftOut[0].Why)
	} else if len(disks) == 0 {
		return e, errors.New("there are no readings")
	}
	from, to := math.Inf(1), math.Inf(-1)
	for _, d := range disks {
		from, to = min(from, d.Start), max(to, d.Start+d.Trace.Seconds())
	}
	if e.Seconds, e.Disks = to-from, make([]Disk, len(disks)); e.Seconds > input.MaxDays*86400 {
		return e, fmt.Errorf("the disks' readings lie up to %.0f days apart, and the limit is %d: give the same period for all, with dates",
			e.Seconds/86400, input.MaxDays)
	}
	defaults, err := o.Settings.For("", nil)
	if err != nil {
		return e, err
	}
	e.VolumeType = defaults.Volume.Over(ebs.DefaultSpec()).Type
	var work errgroup.Group
	var done atomic.Int64
	work.SetLimit(runtime.GOMAXPROCS(0))
	for i, d := range disks {
		work.Go(func() error {
			m, err := o.Settings.For(d.Mount, nil)
			if err = cmp.Or(err, ctx.Err()); err == nil {
				e.Disks[i] = estimateDisk(d, m, e.Seconds)
				o.Progress(float64(done.Add(1)) / float64(len(disks)))
			}
			return err
		})
	}
	if err := work.Wait(); err != nil {
		return e, err
	}
	e.sumUp()
	return e, nil
}

func (e *Estimate) sumUp() {
	t, coarse := &e.Total, 0
	for i := range e.Disks {
		d := &e.Disks[i]
		t.Disks, t.Today, t.Growing, t.Shrinking = t.Disks+1, t.Today+d.Today, t.Growing+d.Growing, t.Shrinking+d.Shrinking
		if d.NearFull > 0 {
			t.NearFull++
		}
		if d.Way == NewMount {
			t.NewMounts++
		}
		if d.Bursty {
			t.Bursty++
		}
		if d.Step > fineStep {
			coarse++
		}
		d.Costs = d.inCents()
	}
	t.Costs = t.inCents()
	slices.SortFunc(e.Disks, func(a, b Disk) int {
		return cmp.Or(cmp.Compare(b.Saving, a.Saving), cmp.Compare(b.ShrinkingSaving, a.ShrinkingSaving), cmp.Compare(a.Name, b.Name))
	})
	if coarse > 0 {
		e.Notes = append(e.Notes, fmt.Sprintf("Disks whose readings are over five minutes apart: %d. A burst between two readings is hidden, "+
			"and makes Highwater buy more than is shown. That is most likely where use jumps between readings, as on %d of them, marked *.",
			coarse, t.Bursty))
	}
	if e.Seconds < 7*86400 {
		e.Notes = append(e.Notes, "The readings cover less than a week, so a weekly or monthly peak may be missing.")
	}
}
