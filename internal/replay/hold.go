package replay

import (
	"cmp"
	"math"
	"slices"

	"highwater/trend"
)

// Hold is the seconds between which writers would have waited. The trace goes on as if they then caught up at once.
type Hold struct {
	From float64 `json:"from_s"`
	To   float64 `json:"to_s"`
}

// holder is the daemon's rule for holds, for a node that knows when its space comes.
type holder struct {
	limit float64
	holds []Hold
	// spent is where a hold began that ran out.
	spent *trend.Situation
}

// step is for a second in which space is on its way, and arrives then.
func (h *holder) step(now, arrives float64, s trend.Situation) {
	if h.spent != nil && s.Eased(*h.spent) {
		h.spent = nil
	}
	if n := len(h.holds); h.limit == 0 || h.spent != nil || arrives <= now || n > 0 && now < h.holds[n-1].To || s.RunningOut() == "" {
		return
	}
	h.holds = append(h.holds, Hold{now, min(arrives, now+h.limit)})
	if arrives > now+h.limit {
		h.spent = new(s)
	}
}

// countHolds takes the seconds in which writers waited out of those in which the disk was full.
func countHolds(r *Result, t Trace, levels []Point, holds []Hold) {
	cursor := t.Cursor()
	for _, h := range holds {
		to := min(h.To, t.Seconds())
		first, _ := slices.BinarySearchFunc(t, h.From, func(p Point, at float64) int { return cmp.Compare(p.At, at) })
		during := Trace{{h.From, cursor.Used(h.From)}}
		for i := first; i < len(t) && t[i].At < to; i++ {
			during = append(during, t[i])
		}
		for len(levels) > 1 && levels[1].At <= h.From {
			levels = levels[1:]
		}
		full, _ := secondsOver(append(during, Point{to, cursor.Used(to)}), levels)
		r.SecondsHeld, r.SecondsFull = r.SecondsHeld+to-h.From, r.SecondsFull-full
	}
	r.SecondsFull = max(0, math.Round(r.SecondsFull*1e6)/1e6) // a rounding error would show as a second
}
