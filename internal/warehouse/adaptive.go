package warehouse

import (
	"fmt"
	"math"
	"time"
)

// The adaptive policy puts a price on waiting, in groups per waiting query, and has the groups that are worth it.
// Feedback moves the price until the mean wait meets the target. Times are in start times unless they say otherwise.
const (
	fastMemory = 3.0
	slowMemory = 18.0
	baseMemory = 50.0
	// basePrice is the price when the target is as long as a query, and the load is light. It falls as the load rises,
	// by the power peakDiscount, since peaks pass sooner than a model of steady queues supposes.
	basePrice    = 0.34
	peakDiscount = 0.75
	// backlogTime is about how long the groups for a backlog are paid for without working.
	backlogTime = 0.7
	// keepFactor is how much less a group must be worth to go than to come.
	keepFactor = 3.0
	// holdTime is how long a group must have been spare before it goes.
	holdTime = 0.5
	// queueWeight bounds what a queue adds to the load, as a share of the load's square root.
	queueWeight = 0.4
	// trendSeconds is the memory of the arrival rate and the run time.
	trendSeconds = 43200.0
	// feedbackSeconds is the time in which waits of twice the target raise the price e-fold.
	feedbackSeconds = 21600.0
	// maxBias bounds the feedback, as a natural logarithm.
	maxBias = 3.0
	// noLoad is the queries at once for which no group is worthwhile.
	noLoad = 0.01
)

// Forecast is what the adaptive policy has learnt. It is kept under every policy, so that a switch starts warm.
type Forecast struct {
	// Base is the slots that have stayed taken, as by long queries. They do not vary, and so need no margin.
	Base float64 `json:"base"`
	// Fast and Slow are the other queries at once, smoothed over a short and a long time.
	Fast float64 `json:"fast"`
	Slow float64 `json:"slow"`
	// Seconds, Work and Arrivals are fading sums of the time watched, of query-seconds run and of queries.
	Seconds  float64 `json:"seconds"`
	Work     float64 `json:"work"`
	Arrivals float64 `json:"arrivals"`
	// Arrived is the source's last count.
	Arrived int64 `json:"arrived,omitempty"`
	// Bias is the logarithm of the factor that feedback has put on the price of waiting.
	Bias float64 `json:"bias"`
	// SpareSince is since when there have been more groups than are worth keeping.
	SpareSince time.Time `json:"spare_since,omitzero"`
}

func (f Forecast) varying() float64 { return (f.Fast + f.Slow) / 2 }

func (f Forecast) load() float64 { return f.Base + f.varying() }

// horizon is the seconds from a need to a group that meets it.
func (t *evaluation) horizon() float64 { return t.horizonFor(t.d.Inputs.StartTime) }

func (r Rules) horizonFor(startTime float64) float64 { return max(startTime, 3*r.Interval.Seconds()) }

// afterIdle is what learn makes of the forecast over whole intervals without a query.
func (f Forecast) afterIdle(r Rules, startTime float64, idle time.Duration) Forecast {
	fade := func(memory float64) float64 { return math.Exp(-idle.Seconds() / memory) }
	f.Fast, f.Slow = f.Fast*fade(fastMemory*r.horizonFor(startTime)), f.Slow*fade(slowMemory*r.horizonFor(startTime))
	keep, dt := fade(trendSeconds), r.Interval.Seconds()
	f.Seconds, f.Work, f.Arrivals = f.Seconds*keep+dt*(1-keep)/(1-math.Exp(-dt/trendSeconds)), f.Work*keep, f.Arrivals*keep
	return f
}

// queryTime is the mean run time, which starts at the operator's figure.
func (t *evaluation) queryTime() float64 {
	const prior = 5 // queries' worth
	return (t.m.Forecast.Work + prior*t.QueryTime.Seconds()) / (t.m.Forecast.Arrivals + prior)
}

// backlog is the queries without a slot, whether the engine queues them or lets them crowd the others.
func (t *evaluation) backlog() int {
	in := t.d.Inputs
	return in.Waiting + max(0, in.Running-(in.Ready+in.Draining)*t.Slots)
}

func (t *evaluation) learn(elapsed time.Duration, watched bool) {
	f, d, in := &t.m.Forecast, t.demand, t.d.Inputs
	counted := d.Arrived - f.Arrived
	if f.Arrived = d.Arrived; !watched {
		elapsed, f.SpareSince = t.Interval, time.Time{}
	}
	dt := elapsed.Seconds()
	fade := func(memory float64) float64 { return math.Exp(-dt / memory) }

	// Running queries understate demand when every slot is taken, and a long queue overstates it.
	running := float64(d.Running)
	f.Base = min(running, running+(f.Base-running)*fade(baseMemory*t.horizon()))
	now := running - f.Base + min(float64(d.Waiting), queueWeight*math.Sqrt(running+1))
	f.Fast = now + (f.Fast-now)*fade(fastMemory*t.horizon())
	f.Slow = now + (f.Slow-now)*fade(slowMemory*t.horizon())

	work, arrivals := running*dt, float64(counted)
	if d.Arrived == 0 {
		arrivals = work / t.QueryTime.Seconds()
	} else if !watched || counted < 0 || counted == d.Arrived { // the count does not cover just this interval
		arrivals = work / t.queryTime()
	}
	keep := fade(trendSeconds)
	f.Seconds, f.Work, f.Arrivals = f.Seconds*keep+dt, f.Work*keep+work, f.Arrivals*keep+arrivals

	// By Little's law, the queue's length over time is the sum of all waits. Feedback leaves out what no price would
	// change: waits at the maximum, on a resume or under the operator's hand.
	c := t.o.Control
	if t.Policy != Adaptive || t.ObserveOnly || c.Paused || c.Suspended || c.Pin != nil || in.Ready == 0 || f.Seconds == 0 {
		return
	}
	target := t.TargetWait.Seconds()
	excess := float64(t.backlog())*dt - target*arrivals
	if excess > 0 && in.Ready >= t.Max {
		return
	}
	const fewest = 100 // queries, so that a few do not swing the price
	f.Bias += excess / (target * max(f.Arrivals/f.Seconds*feedbackSeconds, fewest))
	f.Bias = min(max(f.Bias, -maxBias), maxBias)
}

func (t *evaluation) adaptive() (groups int, why string) {
	f, n := &t.m.Forecast, t.active()
	price := basePrice * t.queryTime() / t.TargetWait.Seconds() * math.Exp(f.Bias) / math.Pow(1+f.varying(), peakDiscount)
	steady, burst := t.worthwhile(price), t.forBacklog(price)
	keep := t.worthwhile(price * keepFactor)
	t.clock(&f.SpareSince, keep < n)
	keep = max(keep, ceilDiv(t.demand.Running+t.demand.Waiting, t.Slots))
	load := fmt.Sprintf("A load of %.1f queries at once needs", f.load())
	aim := "for a mean wait of " + span(t.TargetWait)
	switch hold := seconds(holdTime * t.horizon()); {
	case burst > max(n, steady):
		return burst, fmt.Sprintf("A backlog of %s needs %s, as a start takes %s.",
			count(t.backlog(), "query"), count(burst, "group"), span(seconds(t.d.Inputs.StartTime)))
	case steady > n:
		return steady, fmt.Sprintf("%s %s %s.", load, count(steady, "group"), aim)
	case keep >= n:
		return n, fmt.Sprintf("%s no more groups %s, and none is spare.", load, aim)
	case t.d.Inputs.Starting > 0:
		return n, "A group is still starting."
	case t.since(f.SpareSince) < hold && n > t.Min:
		return n, fmt.Sprintf("%s only %s, but has not stayed so low for %s.", load, count(keep, "group"), span(hold))
	}
	return keep, fmt.Sprintf("%s only %s %s.", load, count(keep, "group"), aim)
}

// worthwhile is the groups at which one more would shorten the mean queue by less than it costs. The queue is that
// of Erlang's delay model. It stops counting just past the maximum.
func (t *evaluation) worthwhile(price float64) int {
	base, load := t.m.Forecast.Base, max(t.m.Forecast.varying(), 1e-6)
	if base+load < noLoad {
		return 0
	}
	// Erlang's recursion, over the slots that the base leaves. It begins at a fraction of one.
	slots := math.Ceil(base) - base
	blocked, last := math.Pow(load/(1+load), slots), math.Inf(1)
	for groups := 1; groups <= t.Max+1; groups++ {
		for slots+base+0.5 < float64(groups*t.Slots) {
			slots++
			blocked = load * blocked / (slots + load*blocked)
		}
		if float64(groups*t.Slots) > base && slots > load {
			queue := blocked * slots / (slots - load*(1-blocked)) * load / (slots - load)
			if (last-queue)*price < 1 {
				return groups - 1
			}
			last = queue
		}
	}
	return t.Max + 1
}

// forBacklog is the groups that the backlog is worth, or 0 if there is none. Clearing q queries with s extra slots
// costs q²·run/2s in waits, and those slots are paid for while they start, which gives the square root.
func (t *evaluation) forBacklog(price float64) int {
	if t.backlog() == 0 {
		return 0
	}
	slots := float64(t.Slots)
	usual := min(t.m.Forecast.load(), float64(t.d.Inputs.Ready)*slots)
	extra := float64(t.backlog()) * min(1, math.Sqrt(price*t.queryTime()*slots/(2*backlogTime*t.horizon())))
	return int(min(math.Round((usual+extra)/slots), float64(t.Max+1)))
}
