package warehouse

import (
	"container/heap"
	"errors"
	"fmt"
	"slices"
	"time"
)

// MaxSimulated is the longest that a simulation may run, from the first arrival to the last query's end.
const MaxSimulated = 400 * 24 * time.Hour

// Query is one row of a log. Its arrival counts from the log's start.
type Query struct{ Arrival, Run time.Duration }

// Outcome is how a policy did on a log.
type Outcome struct {
	Policy        Policy  `json:"policy"`
	GroupHours    float64 `json:"group_hours"`
	MeanWait      float64 `json:"mean_wait_s"`
	P95Wait       float64 `json:"p95_wait_s"`
	MaxWait       float64 `json:"max_wait_s"`
	GroupsStarted int     `json:"groups_started"`
	PeakGroups    int     `json:"peak_groups"`
	Queries       int     `json:"queries"`
	// Seconds is from the log's start to the end of its last query. SecondsCapped were at the maximum, with a queue.
	Seconds       float64 `json:"seconds"`
	SecondsCapped float64 `json:"seconds_capped"`
	// Course has a bounded number of samples, Step apart.
	Course []Sample      `json:"-"`
	Step   time.Duration `json:"-"`
}

// Sample has the most that any decision saw in a stretch of time.
type Sample struct{ Running, Queries, Groups int }

const maxSamples = 1600

// simulation is an engine that queues first come, first served, and fills its groups from the first. Nothing can
// drain a group, so only an idle one stops.
type simulation struct {
	Rules
	queries []Query
	// Those before arrived have come, and those before admitted have been given a slot.
	arrived, admitted int
	ends              endings
	groups            []Group
	readyAt           []time.Duration
	busy              map[int]int
	alive             int
	now               time.Duration
	waits             []time.Duration
	out               Outcome
}

// Simulate runs Decide on queries in order of arrival. The warehouse begins with its minimum ready, and a group is
// paid for from its order and ready StartTime later.
func Simulate(r Rules, queries []Query) (Outcome, error) { return simulate(r, queries, true) }

func simulate(r Rules, queries []Query, skipQuiet bool) (Outcome, error) {
	r.ObserveOnly, r.DrainDeadline, r.StartTimeout = false, 0, min(max(r.StartTimeout, r.StartTime+2*r.Interval), maxTime)
	if err := errors.Join(r.Validate(), checkLog(r, queries)); err != nil {
		return Outcome{}, err
	}
	s := &simulation{Rules: r, queries: queries, busy: map[int]int{}, alive: r.Min, readyAt: make([]time.Duration, r.Max)}
	s.out = Outcome{Policy: r.Policy, Queries: len(queries), Step: r.Interval, PeakGroups: r.Min}
	s.waits = make([]time.Duration, 0, len(queries))
	for i := range r.Max {
		up := i < r.Min
		s.groups = append(s.groups, Group{Supply: Supply{Index: i, Wanted: up, Whole: up, Ready: up}})
	}
	var memory Memory
	for tick := time.Duration(0); s.runUntil(tick); tick += r.Interval {
		if tick > MaxSimulated {
			return Outcome{}, errTooLong(r)
		}
		var d Decision
		d, memory = Decide(r, memory, s.observe())
		s.applyControl(d.Calls)
		s.record(tick)
		if quiet := s.quietFor(d, memory); quiet > 0 && skipQuiet {
			for at := tick; at < tick+quiet; at += s.out.Step {
				s.record(at)
			}
			tick, memory.At, memory.Forecast = tick+quiet, memory.At.Add(quiet), memory.Forecast.afterQuiet(r, d.Inputs, quiet)
			s.record(tick)
		}
	}
	total := 0.0
	for _, wait := range s.waits {
		total += wait.Seconds()
	}
	s.out.MeanWait, s.out.P95Wait = total/float64(len(queries)), Percentiles(s.waits)[95].Seconds()
	s.out.MaxWait, s.out.Seconds = slices.Max(s.waits).Seconds(), s.now.Seconds()
	return s.out, nil
}

func checkLog(r Rules, queries []Query) error {
	if len(queries) == 0 {
		return errors.New("the log has no queries")
	}
	work, last := 0.0, time.Duration(0)
	for i, q := range queries {
		if q.Arrival < last || q.Run < 0 {
			return fmt.Errorf("query %d is out of order, or has a negative time", i+1)
		}
		work, last = work+q.Run.Seconds(), q.Arrival
		if q.Run > MaxSimulated-q.Arrival || work > MaxSimulated.Seconds()*float64(r.Max*r.Slots) {
			return errTooLong(r)
		}
	}
	return nil
}

func errTooLong(r Rules) error {
	return fmt.Errorf("on %s of %s, the queries would not end within the limit of 400 days: "+
		"check the unit of the run times, or allow more groups or slots",
		count(r.Max, "group"), count(r.Slots, "slot"))
}

// runUntil plays every event up to a time, and is false once the last query has ended.
func (s *simulation) runUntil(limit time.Duration) bool {
	for {
		coming := limit
		for i := range s.groups {
			if g := &s.groups[i]; g.Wanted && !g.Ready {
				if g.Ready = s.readyAt[i] <= s.now; !g.Ready {
					coming = min(coming, s.readyAt[i])
				}
			}
		}
		for len(s.ends) > 0 && s.ends[0].at <= s.now {
			s.busy[heap.Pop(&s.ends).(ending).group]--
		}
		for s.arrived < len(s.queries) && s.queries[s.arrived].Arrival <= s.now {
			s.arrived++
		}
		s.admit()
		if len(s.ends) > 0 {
			coming = min(coming, s.ends[0].at)
		} else if s.admitted == len(s.queries) {
			return false
		}
		if s.arrived < len(s.queries) {
			coming = min(coming, s.queries[s.arrived].Arrival)
		}
		if s.now == limit && (len(s.ends) == 0 || s.ends[0].at > limit) {
			return true
		}
		s.out.GroupHours += float64(s.alive) * (coming - s.now).Hours()
		if s.alive == s.Max && s.admitted < s.arrived {
			s.out.SecondsCapped += (coming - s.now).Seconds()
		}
		s.now = coming
	}
}

func (s *simulation) admit() {
	for i := 0; i < len(s.groups) && s.admitted < s.arrived; i++ {
		for s.groups[i].Ready && s.busy[i] < s.Slots && s.admitted < s.arrived {
			q := s.queries[s.admitted]
			heap.Push(&s.ends, ending{s.now + q.Run, i})
			s.waits = append(s.waits, s.now-q.Arrival)
			s.busy[i]++
			s.admitted++
		}
	}
}

func (s *simulation) observe() Observation {
	d := &Demand{Running: len(s.ends), Waiting: s.arrived - s.admitted, Busy: s.busy, Arrived: int64(s.arrived)}
	if d.Waiting > 0 { // Decide reads only the longest, and the whole queue at every tick would take quadratic time
		d.Waits = []time.Duration{s.now - s.queries[s.admitted].Arrival}
	}
	for i := range s.groups {
		if _, told := s.busy[i]; !told && s.groups[i].Wanted {
			s.busy[i] = 0
		}
	}
	return Observation{At: time.Unix(0, 0).Add(s.now), Demand: d, Groups: s.groups}
}

func (s *simulation) applyControl(calls []Action) {
	for _, call := range calls {
		switch g := &s.groups[call.Group]; {
		case call.Verb == Start && !g.Wanted:
			g.Wanted, g.Whole, s.readyAt[call.Group] = true, true, s.now+s.StartTime
			s.alive++
			s.out.GroupsStarted++
		case call.Verb == Stop && g.Wanted:
			g.Wanted, g.Whole, g.Ready = false, false, false
			s.alive--
		}
	}
	s.out.PeakGroups = max(s.out.PeakGroups, s.alive)
}

// quietFor is how long after a decision every other is sure to change nothing, in whole intervals. Until a query comes
// or ends, adaptive may remove a group but adds none, and the other policies only repeat themselves.
func (s *simulation) quietFor(d Decision, m Memory) time.Duration {
	if s.admitted < s.arrived || len(d.Calls) > 0 || d.Inputs.Ready != s.alive || d.Inputs.Draining > 0 ||
		s.Policy == Adaptive && !m.Asleep && s.alive > s.unremovable() {
		return 0
	}
	quiet := MaxSimulated
	if s.arrived < len(s.queries) {
		quiet = s.queries[s.arrived].Arrival - s.now
	}
	if len(s.ends) > 0 {
		quiet = min(quiet, s.ends[0].at-s.now)
	} else if s.Suspend > 0 && !m.Asleep {
		quiet = min(quiet, s.Suspend-m.At.Sub(m.IdleSince))
	}
	return (quiet - 1) / s.Interval * s.Interval
}

// unremovable is the groups that are busy, or the minimum if that is more.
func (s *simulation) unremovable() int {
	busy := 0
	for _, running := range s.busy {
		busy += min(running, 1)
	}
	return max(busy, s.Min)
}

// record halves the course's resolution whenever it is full.
func (s *simulation) record(at time.Duration) {
	o := &s.out
	if at/o.Step == maxSamples {
		for i := range maxSamples / 2 {
			o.Course[i] = o.Course[2*i].max(o.Course[2*i+1])
		}
		o.Course, o.Step = o.Course[:maxSamples/2], 2*o.Step
	}
	i := int(at / o.Step)
	if i == len(o.Course) {
		o.Course = append(o.Course, Sample{})
	}
	o.Course[i] = o.Course[i].max(Sample{len(s.ends), len(s.ends) + s.arrived - s.admitted, s.alive})
}

func (a Sample) max(b Sample) Sample {
	return Sample{max(a.Running, b.Running), max(a.Queries, b.Queries), max(a.Groups, b.Groups)}
}

type ending struct {
	at    time.Duration
	group int
}

// endings is a heap of the running queries, soonest first.
type endings []ending

func (e endings) Len() int           { return len(e) }
func (e endings) Less(i, j int) bool { return e[i].at < e[j].at }
func (e endings) Swap(i, j int)      { e[i], e[j] = e[j], e[i] }
func (e *endings) Push(x any)        { *e = append(*e, x.(ending)) }

func (e *endings) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}
