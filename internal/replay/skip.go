package replay

import (
	"math"

	"highwater/agent/plan"
)

// shortestSkip is the fewest seconds that are worth skipping. The meter's rate has then caught up with the line.
const shortestSkip = 10

// skip goes on to the last second before anything can happen, or nearly, and returns that. It is for a node with no job.
// It stays on one straight line of the trace and within one day, over which the highest rate does not fall.
func (n *node) skip(now float64, cursor *Cursor) float64 {
	end := min(math.Floor(cursor.straightUntil()), day*(math.Floor((now+1)/day)+1)-1)
	if now < n.skipsFrom || end-now < shortestSkip {
		return now
	} else if n.Settings.Shrink {
		end = min(end, n.asks-1)
	}
	if n.refusedUntil > now {
		end = min(end, math.Ceil(n.refusedUntil)-1)
	}
	usedAt := func(at float64) int64 { ahead := *cursor; return ahead.Used(at) }
	first := usedAt(now)
	for ; end-now >= shortestSkip; end = now + math.Floor((end-now)/2) {
		// A trigger that does not fire for the highest use and rate of these seconds fires in none of them.
		last := usedAt(end)
		s := n.situation(max(first, last))
		s.Rate = max(s.Rate, float64(s.Step)+1, float64(last-first)/(end-now)+1)
		if s.Peak = max(s.Peak, s.Rate); n.mayBuy(now+1) && plan.Check(n.Settings, s, false).Trigger != "" {
			continue
		}
		n.meter.AddEven(seconds(end), last)
		for at := now; n.Settings.Shrink && at < end; { // a minute's highest use is in its first or its last second
			n.policy.Add(seconds(at+1), usedAt(at+1))
			at = min(end, 60*(math.Floor((at+1)/60)+1)-1)
			n.policy.Add(seconds(at), usedAt(at))
		}
		return end
	}
	n.skipsFrom = now + shortestSkip
	return now
}
