package warehouse

import (
	"slices"
	"time"
)

// Ranks are the percentiles of waits that are published.
func Ranks() []int { return []int{50, 60, 70, 80, 90, 95, 96, 97, 98, 99} }

// Percentiles gives the wait at each of Ranks, by nearest rank. With no waits, all are zero.
func Percentiles(waits []time.Duration) map[int]time.Duration {
	sorted, at := slices.Sorted(slices.Values(waits)), map[int]time.Duration{}
	for _, rank := range Ranks() {
		if at[rank] = 0; len(sorted) > 0 {
			at[rank] = sorted[(rank*len(sorted)+99)/100-1]
		}
	}
	return at
}
