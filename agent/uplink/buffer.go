package uplink

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"highwater/internal/api"
)

// maxSamples holds half a day of one mount in full, in about 300 KiB. A longer outage thins them.
const maxSamples = 4096

// reading is the samples of all mounts at one moment.
type reading struct {
	at      time.Time
	samples []api.Sample
}

// buffer holds the readings that the server has not acknowledged.
type buffer struct {
	interval atomic.Int64
	mu       sync.Mutex
	readings []reading
	count    int
	next     time.Time
}

// sample takes a reading at each interval, and one after each event, so that a chart shows a growth when it happened.
func (u *Uplink) sample(ctx context.Context) {
	for changed := false; ctx.Err() == nil; {
		u.buffer.add(u.agent.Status())
		if changed {
			u.changed.Send()
		}
		select {
		case <-u.agent.News():
			changed = true
		case <-time.After(u.buffer.untilNext()):
			changed = false
		case <-ctx.Done():
		}
	}
}

func (b *buffer) add(s api.Status) {
	r := reading{at: time.Now()}
	for _, m := range s.Mounts {
		if m.Usage != nil {
			r.samples = append(r.samples, api.Sample{Path: m.Path, Size: m.Usage.Size, Used: m.Usage.Used, Rate: m.Usage.Rate})
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.readings, b.next = append(b.readings, r), r.at.Add(time.Duration(b.interval.Load()))
	if b.count += r.weight(); b.count > maxSamples {
		b.downsample()
	}
}

// weight counts a reading without samples too: it is what makes a node with no mount report.
func (r reading) weight() int { return max(1, len(r.samples)) }

// downsample spaces the readings more widely, so that they still span the whole outage.
func (b *buffer) downsample() {
	b.drop(func(r reading) bool { return time.Since(r.at) > api.MaxSampleAge-time.Hour })
	newest := b.readings[len(b.readings)-1].at
	for gap := time.Duration(b.interval.Load()); b.count > maxSamples*3/4 && len(b.readings) > 2; gap += gap / 4 {
		var kept time.Time
		b.drop(func(r reading) bool {
			if r.at.Sub(kept) < gap && !r.at.Equal(newest) {
				return true
			}
			kept = r.at
			return false
		})
	}
}

func (b *buffer) drop(match func(reading) bool) {
	b.readings = slices.DeleteFunc(b.readings, func(r reading) bool {
		gone := match(r)
		if gone {
			b.count -= r.weight()
		}
		return gone
	})
}

// oldest gives as many samples as fit in a report, the time of the last, and whether more are waiting.
func (b *buffer) oldest(now time.Time) (samples []api.Sample, through time.Time, more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range b.readings {
		if len(samples) > 0 && len(samples)+len(r.samples) > api.MaxReportSamples/2 {
			return samples, through, true
		}
		for _, s := range r.samples {
			s.Age = max(0, now.Sub(r.at).Seconds())
			samples = append(samples, s)
		}
		through = r.at
	}
	return samples, through, false
}

func (b *buffer) acknowledge(through time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.drop(func(r reading) bool { return !r.at.After(through) })
}

func (b *buffer) empty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.readings) == 0
}

func (b *buffer) untilNext() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return max(0, time.Until(b.next))
}
