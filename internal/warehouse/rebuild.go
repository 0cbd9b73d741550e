package warehouse

import "math"

// Stretch is the mean number of queries that ran and that waited during some time.
type Stretch struct{ Seconds, Running, Waiting float64 }

// RebuildLog makes up a log that gives about the recorded load, of queries that all run for the same seconds.
// The queries that have come by any time are those that have ended, which the work done shows, and those still there.
// So a queue that built up while no group ran is put where it built up, and not where it was worked off.
//
// A simulation ends with its last query, so the idle time after that is moved to the start, where it is paid for.
func RebuildLog(stretches []Stretch, run float64) []Query {
	var queries []Query
	var now, ended, arrived float64
	for _, s := range stretches {
		// A mean is of the middle of its stretch.
		half := s.Running * s.Seconds / run / 2
		next := max(arrived, ended+half+s.Running+s.Waiting)
		for n := float64(len(queries)) + 0.5; n < next; n++ {
			queries = append(queries, Query{seconds(now + s.Seconds*(n-arrived)/(next-arrived)), seconds(run)})
		}
		now, ended, arrived = now+s.Seconds, ended+2*half, next
	}
	if len(queries) > 0 {
		idle := seconds(math.Max(0, now-run-queries[len(queries)-1].Arrival.Seconds()))
		for i := range queries {
			queries[i].Arrival += idle
		}
	}
	return queries
}
