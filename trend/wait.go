package trend

import "time"

// catchUpWithin is how long after a wait writers may still be making up for it.
const catchUpWithin = 30 * time.Second

// Wait keeps a hold out of the fill rate. Writers that wait have not slowed down, and those that then make up for it
// have not sped up: a growth sized for that burst would be many times too large. The zero value is ready for use.
type Wait struct {
	// at is the time of the last reading, and stood is all the time that writers have waited.
	at, stood time.Duration
	// hidden is all that they have written to make up for that.
	hidden int64

	// The rest is of the last wait. backlog is what would have been written meanwhile, less what has been since.
	ended         time.Duration
	rate, backlog float64
	// expected is the use at the last reading, at the rate from before.
	expected float64
}

// Omit returns a reading as a Meter should get it. rate is that Meter's.
func (w *Wait) Omit(at time.Duration, used int64, waiting bool, rate float64) (time.Duration, int64) {
	elapsed := at - w.at
	switch w.at = at; {
	case waiting:
		w.stood, w.ended, w.rate, w.backlog = w.stood+elapsed, at, rate, w.backlog+rate*elapsed.Seconds()
		w.expected = float64(used - w.hidden)
	case at-w.ended > catchUpWithin:
		w.backlog = 0
	default:
		w.expected += w.rate * elapsed.Seconds()
		extra := min(max(0, float64(used-w.hidden)-w.expected), w.backlog)
		w.hidden, w.backlog = w.hidden+int64(extra), w.backlog-extra
	}
	return at - w.stood, used - w.hidden
}
