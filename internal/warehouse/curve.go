package warehouse

import (
	"cmp"
	"math"
	"runtime"
	"slices"
	"sort"
	"time"

	"golang.org/x/sync/errgroup"
)

// Point is how a policy did at one value of its setting.
type Point struct {
	// Setting is slots under the headroom policy, and seconds under the others.
	Setting float64 `json:"setting"`
	Outcome
}

// Setting is the one value that trades cost against wait under the rules' policy.
func (r Rules) Setting() float64 {
	switch r.Policy {
	case Headroom:
		return float64(r.Headroom)
	case WaitTime:
		return r.Wait.Seconds()
	}
	return r.TargetWait.Seconds()
}

func simulateAt(r Rules, setting float64, queries []Query) (Point, error) {
	switch value := time.Duration(math.Round(setting * float64(time.Second))); r.Policy {
	case Headroom:
		r.Headroom = int(setting)
	case WaitTime:
		r.Wait = value
	default:
		r.TargetWait = value
	}
	o, err := Simulate(r, queries)
	o.Course = nil
	return Point{setting, o}, err
}

// Curve simulates the rules' policy at its own setting and at a range of others, in rising order.
func Curve(r Rules, queries []Query) ([]Point, error) {
	settings := []float64{0.2, 0.5, 1, 2, 3, 5, 10, 20, 50}
	switch step := float64(ceilDiv(r.Slots, 2)); r.Policy {
	case Headroom:
		settings = []float64{0, 1, 2 * step, min(3*step, MaxSlots), min(4*step, MaxSlots)}
	case WaitTime:
		settings = []float64{0, 10, 30, 60, 120}
	}
	settings = slices.Compact(slices.Sorted(slices.Values(append(settings, r.Setting()))))
	points := make([]Point, len(settings))
	var runs errgroup.Group
	runs.SetLimit(runtime.GOMAXPROCS(0))
	for i, setting := range settings {
		runs.Go(func() (err error) {
			points[i], err = simulateAt(r, setting, queries)
			return err
		})
	}
	return points, runs.Wait()
}

// Match is the adaptive policy's target for a cost.
type Match struct {
	// Cost is the group-hours that were asked for. If no target is Within them, the outcome is the cheapest one's.
	Cost       float64 `json:"cost_group_hours"`
	Within     bool    `json:"within"`
	TargetWait float64 `json:"target_wait_s"`
	Outcome
}

// MatchCost bisects the targets from 10 ms to 990 s, to two digits. Cost does not fall strictly as the target rises,
// so it gives the shortest mean wait of all that it tried within the group-hours.
func MatchCost(r Rules, queries []Query, groupHours float64) (Match, error) {
	const perDecade, decades = 90, 5
	r.Policy = Adaptive
	var best Match
	var failed error
	sort.Search(perDecade*decades, func(i int) bool {
		p, err := simulateAt(r, float64(10+i%perDecade)*math.Pow10(i/perDecade)/1000, queries)
		m := Match{groupHours, p.GroupHours <= groupHours*(1+1e-9), p.Setting, p.Outcome} // sums of hours round
		if best.TargetWait == 0 || m.betterThan(best) {
			best = m
		}
		failed = cmp.Or(failed, err)
		return m.Within
	})
	return best, failed
}

func (m Match) betterThan(other Match) bool {
	switch {
	case m.Within != other.Within:
		return m.Within
	case m.Within && m.MeanWait != other.MeanWait:
		return m.MeanWait < other.MeanWait
	}
	return m.GroupHours < other.GroupHours
}
