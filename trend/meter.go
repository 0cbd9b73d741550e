// Package trend decides when a filesystem must grow, and by how much. It does no I/O and reads no clock,
// so the daemon and a replay of a trace run the same code.
package trend

import (
	"math"
	"slices"
	"time"
)

const (
	// resolution is the shortest interval that a Meter keeps, a little under a second so that jitter drops none.
	resolution = 900 * time.Millisecond
	// window is how far back a Meter looks.
	window = time.Minute
	// meanOver is the time constant of the mean rate.
	meanOver = 10 * time.Minute
	// recent is the number of intervals whose median is the present rate.
	recent = 5
	// outliers is the number of intervals that one jump can spread over.
	outliers = 2
)

type interval struct {
	end     time.Duration
	seconds float64
	change  float64
}

func (i interval) rate() float64 { return i.change / i.seconds }

// Meter measures how fast a count, of bytes or of inodes, is rising. The zero value is ready for use.
type Meter struct {
	started   bool
	at        time.Duration
	value     int64
	intervals []interval
	rate      float64
	step      float64
	// peaks are the highest rates of this day and of the one before.
	peaks [2]float64
	day   time.Duration
	mean  float64
}

// Add records a reading. A time that runs backwards, or a gap longer than the window, starts afresh.
func (m *Meter) Add(at time.Duration, value int64) {
	elapsed := at - m.at
	if !m.started || elapsed < 0 || elapsed > window {
		*m = Meter{started: true, at: at, value: value, intervals: m.intervals[:0], peaks: m.peaks, day: m.day}
		return
	}
	if elapsed < resolution {
		return
	}
	m.intervals = append(m.intervals, interval{at, elapsed.Seconds(), float64(value - m.value)})
	m.measure(at, value, elapsed.Seconds()/meanOver.Seconds())
}

// AddEven stands for a reading every second since the last one, on a straight line to this one.
func (m *Meter) AddEven(at time.Duration, value int64) {
	elapsed := at - m.at
	for before := min(elapsed, window) - time.Second; before >= 0; before -= time.Second {
		m.intervals = append(m.intervals, interval{at - before, 1, float64(value-m.value) / elapsed.Seconds()})
	}
	m.measure(at, value, 1-math.Pow(1-1/meanOver.Seconds(), elapsed.Seconds()))
}

// measure gives the new rate this weight in the mean.
func (m *Meter) measure(at time.Duration, value int64, weight float64) {
	m.intervals = slices.Delete(m.intervals, 0, slices.IndexFunc(m.intervals, func(i interval) bool { return i.end > at-window }))
	m.at, m.value = at, value
	m.step = m.repeated()
	m.rate = max(m.present()-m.churn(), m.sustained())
	m.mean += (m.rate - m.mean) * weight
	if day := at / (24 * time.Hour); day != m.day {
		m.day, m.peaks = day, [2]float64{0, m.peaks[0]}
	}
	m.peaks[0] = max(m.peaks[0], m.rate)
}

// Peak is the highest Rate of the last day or two.
func (m *Meter) Peak() float64 { return max(m.peaks[0], m.peaks[1]) }

// Rate is the rise per second. It is never negative.
func (m *Meter) Rate() float64 { return m.rate }

// Mean is a moving average of the Rate.
func (m *Meter) Mean() float64 { return m.mean }

// Step is the largest rise within a second that the last minute has seen several times.
func (m *Meter) Step() int64 { return int64(m.step) }

// present is the median rate of the last few intervals. An interval with a delete hides the write rate, and is left out.
func (m *Meter) present() float64 {
	var rates [recent]float64
	n := 0
	for i := len(m.intervals) - 1; i >= max(0, len(m.intervals)-2*recent) && n < recent; i-- {
		if m.intervals[i].change >= 0 {
			rates[n] = m.intervals[i].rate()
			n++
		}
	}
	slices.Sort(rates[:])
	return rates[recent/2]
}

// churn is the part of the present rate that repeated deletes cancel out. A single delete, however long, does not count.
func (m *Meter) churn() float64 {
	var freed, writing float64
	deletes, deleting := 0, false
	for _, in := range m.intervals[max(0, len(m.intervals)-2*recent):] {
		if in.change < 0 && !deleting {
			deletes++
		}
		if deleting = in.change < 0; deleting {
			freed -= in.change
		} else {
			writing += in.seconds
		}
	}
	if deletes < 2 {
		return 0
	}
	return freed / writing
}

// repeated is the highest rate of an interval, but for the outliers.
func (m *Meter) repeated() float64 {
	var top [outliers + 1]float64
	for _, in := range m.intervals {
		if r := in.rate(); r > top[0] {
			top[0] = r
			slices.Sort(top[:])
		}
	}
	return top[0]
}

// sustained is the mean rate over the window, for writers that allocate in chunks. The largest intervals are capped at the
// next largest, and the result at the rise from the window's lowest point, so that writing and deleting in turn gives no rate.
func (m *Meter) sustained() float64 {
	var written, risen, seconds float64
	for _, in := range m.intervals {
		written += min(max(in.change, 0), m.step*in.seconds)
		risen = max(0, risen+in.change)
		seconds += in.seconds
	}
	return min(written, risen) / seconds
}
