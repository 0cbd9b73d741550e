package warehouse

import (
	"fmt"
	"math"
	"time"
)

// The adaptive policy puts a price on waiting, in groups per waiting query, and has the groups that are worth it.
// Feedback moves the price until the mean wait meets the target. Times are in start times unless they say otherwise.
const (
	growthMemory = 0.6
	loadMemory   = 11.0
	baseMemory   = 50.0
	// basePrice is the price when the target is as long as a query, and the load is light. It falls as the load rises,
	// by the power peakDiscount, since peaks pass sooner than a model of steady queues supposes.
	basePrice    = 0.5
	peakDiscount = 0.75
	// backlogTime is about how long the groups for a backlog are paid for without working.
	backlogTime = 1.5
	// growthTime is how long a backlog is expected to go on changing as it has been.
	growthTime = 0.45
	// keepFactor is how much less a group must be worth to go than to come.
	keepFactor = 3.0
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
	// Varying is the other queries that would run at once if none had to wait, smoothed.
	Varying float64 `json:"slow"`
	// Waiting and Backlog are the last reading's, and Growth is the backlog's smoothed change in a second.
	Waiting int     `json:"waiting,omitempty"`
	Backlog int     `json:"backlog,omitempty"`
	Growth  float64 `json:"growth,omitempty"`
	// Seconds, Work and Arrivals are fading sums of the time watched, of query-seconds run and of queries.
	Seconds  float64 `json:"seconds"`
	Work     float64 `json:"work"`
	Arrivals float64 `json:"arrivals"`
	// Arrived is the source's last count.
	Arrived int64 `json:"arrived,omitempty"`
	// Bias is the logarithm of the factor that feedback has put on the price of waiting.
	Bias float64 `json:"bias"`
	// Quiet means that no query has come since the reading before the last, as far as the source can tell.
	Quiet bool `json:"quiet,omitempty"`
}

func (f Forecast) load() float64 { return f.Base + f.Varying }

// horizon is the seconds from a need to a group that meets it.
func (t *evaluation) horizon() float64 { return t.horizonFor(t.d.Inputs.StartTime) }

func (r Rules) horizonFor(startTime float64) float64 { return max(startTime, 3*r.Interval.Seconds()) }

// afterQuiet is what learn makes of the forecast over whole intervals in which no query comes, waits or ends.
func (f Forecast) afterQuiet(r Rules, in Inputs, quiet time.Duration) Forecast {
	dt, horizon, running := r.Interval.Seconds(), r.horizonFor(in.StartTime), float64(in.Running)
	fade := func(memory float64) (once, inAll float64) {
		return math.Exp(-dt / memory), math.Exp(-quiet.Seconds() / memory)
	}
	base, baseInAll := fade(baseMemory * horizon)
	load, loadInAll := fade(loadMemory * horizon)
	_, growthInAll := fade(growthMemory * horizon)
	f.Varying = f.Varying*loadInAll + (running-f.Base)*(1-load)*base*(baseInAll-loadInAll)/(base-load)
	f.Base, f.Growth = running+(f.Base-running)*baseInAll, f.Growth*growthInAll
	trend, keep := fade(trendSeconds)
	watched := dt * (1 - keep) / (1 - trend)
	f.Seconds, f.Work, f.Arrivals = f.Seconds*keep+watched, f.Work*keep+running*watched, f.Arrivals*keep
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
		elapsed, f.Waiting, f.Backlog = t.Interval, d.Waiting, t.backlog()
	}
	dt := elapsed.Seconds()
	if dt == 0 {
		return
	}
	f.Quiet = counted == 0 && t.backlog() == 0 && (d.Arrived > 0 || d.Running == 0)
	fade := func(memory float64) float64 { return math.Exp(-dt / memory) }

	// The work that came is the work that ran plus what the queue gained, so full slots do not hide demand. A long
	// query counts for no more than a start time while it waits, since it shows in full once it runs.
	running := float64(d.Running)
	f.Base = min(running, running+(f.Base-running)*fade(baseMemory*t.horizon()))
	came := running - f.Base + float64(d.Waiting-f.Waiting)*min(t.queryTime(), t.horizon())/dt
	f.Varying = max(0, came+(f.Varying-came)*fade(loadMemory*t.horizon()))
	growth := float64(t.backlog()-f.Backlog) / dt
	f.Growth = growth + (f.Growth-growth)*fade(growthMemory*t.horizon())
	f.Waiting, f.Backlog = d.Waiting, t.backlog()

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
	price := basePrice * t.queryTime() / t.TargetWait.Seconds() * math.Exp(f.Bias) / math.Pow(1+f.Varying, peakDiscount)
	steady, burst := t.worthwhile(price), t.forBacklog(price)
	keep := max(t.worthwhile(price*keepFactor), ceilDiv(t.demand.Running+t.demand.Waiting, t.Slots))
	load := fmt.Sprintf("A load of %.1f queries at once needs", f.load())
	aim := "for a mean wait of " + span(t.TargetWait)
	switch {
	case burst > max(n, steady):
		return burst, fmt.Sprintf("A backlog of %s needs %s, as a start takes %s.",
			count(t.backlog(), "query"), count(burst, "group"), span(seconds(t.d.Inputs.StartTime)))
	case steady > n && f.Quiet:
		return n, "No query has come since the last decision, so no group is added."
	case steady > n:
		return steady, fmt.Sprintf("%s %s %s.", load, count(steady, "group"), aim)
	case keep >= n:
		return n, fmt.Sprintf("%s no more groups %s, and none is spare.", load, aim)
	case t.d.Inputs.Starting > 0:
		return n, "A group is still starting."
	}
	return keep, fmt.Sprintf("%s only %s %s.", load, count(keep, "group"), aim)
}

// worthwhile is the groups at which one more would shorten the mean queue by less than it costs. The queue is that
// of Erlang's delay model. It stops counting just past the maximum.
func (t *evaluation) worthwhile(price float64) int {
	base, load := t.m.Forecast.Base, max(t.m.Forecast.Varying, 1e-6)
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

// backlogAhead is the backlog that a group would find if it were ordered now. A burst tends to go on for a while, and
// the groups that are already starting will have cleared a part.
func (t *evaluation) backlogAhead() float64 {
	backlog := float64(t.backlog()) + t.m.Forecast.Growth*growthTime*t.horizon()
	for _, life := range t.m.Groups {
		if lead := t.since(life.Since).Seconds(); life.Phase == Starting {
			backlog -= min(lead, t.horizon()) * float64(t.Slots) / t.queryTime()
		}
	}
	return max(0, backlog)
}

// forBacklog is the groups that the backlog is worth, or 0 if there is none. Clearing q queries with s extra slots
// costs q²·run/2s in waits, and those slots are paid for while they start, which gives the square root.
func (t *evaluation) forBacklog(price float64) int {
	if t.backlog() == 0 {
		return 0
	}
	slots := float64(t.Slots)
	extra := min(float64(t.backlog()), t.backlogAhead()*math.Sqrt(price*t.queryTime()*slots/(2*backlogTime*t.horizon())))
	return int(min(math.Round((t.m.Forecast.load()+extra)/slots), float64(t.Max+1)))
}
