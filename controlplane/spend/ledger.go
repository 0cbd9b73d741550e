// Package spend records what the fleet's volumes cost, day by day, and reports on any period.
package spend

import (
	"cmp"
	"context"
	"math"
	"time"

	"highwater/controlplane/fleet"
	"highwater/controlplane/store"
	"highwater/ebs"
)

const (
	day, secondsAMonth = 86400, ebs.HoursAMonth * 3600
	// writePerNode spaces the writes of a large fleet, which rewrite a whole day: five minutes apart for 10,000 nodes.
	writePerNode = 30 * time.Millisecond
)

// Ledger charges each node from report to report. A node that falls silent is charged for the silence only if it comes back.
// It is the leader's, and not safe for concurrent use.
type Ledger struct {
	lease *store.Lease
	// marks is nil until they have been read. They are ahead of the database's by what is unwritten.
	marks     map[string]store.Mark
	unwritten map[int64]store.Spends
	written   time.Time
}

// NewLedger goes on from where the last leader stopped.
func NewLedger(lease *store.Lease) *Ledger { return &Ledger{lease: lease} }

func unix(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

// Step takes the bills of all nodes, as they are now.
func (l *Ledger) Step(ctx context.Context, now time.Time, bills []fleet.Bill) error {
	if l.marks == nil {
		marks, err := l.lease.Marks(ctx)
		if err != nil {
			return err
		}
		l.marks, l.unwritten = marks, map[int64]store.Spends{}
	}
	before := l.marks
	l.marks = make(map[string]store.Mark, len(bills)+1)
	began := cmp.Or(before[""].At, unix(now))
	l.marks[""] = store.Mark{At: began}
	for _, b := range bills {
		mark := store.Mark{At: unix(b.LastSeen), Monthly: b.Monthly, Fixed: b.Fixed, GiB: float64(b.GiB), Used: float64(b.Used)}
		last, known := before[b.ID]
		if !known {
			last = mark
			last.At = min(mark.At, max(unix(b.Enrolled), began))
		} else if last.GiB+last.Used == 0 { // its first readings are no growth
			last.Used = mark.Used
		}
		if l.marks[b.ID] = last; mark.At > last.At || !known {
			l.charge(store.Spender{Cluster: b.State.Cluster, ID: b.ID, Name: b.Name}, last, mark)
			l.marks[b.ID] = mark
		}
	}
	if now.Sub(l.written) < time.Duration(len(bills))*writePerNode && !now.Before(l.written) {
		return nil
	}
	err := l.lease.Charge(ctx, l.unwritten, l.marks)
	if l.written, l.unwritten = now, map[int64]store.Spends{}; err != nil { // it may have been committed all the same
		l.marks = nil
	}
	return err
}

// charge takes the mean of the two marks, since a change between them may have come at any time.
func (l *Ledger) charge(who store.Spender, from, to store.Mark) {
	for at := from.At; at < to.At; {
		start := day * math.Floor(at/day)
		seconds := min(to.At, start+day) - at
		if l.unwritten[int64(start)] == nil {
			l.unwritten[int64(start)] = store.Spends{}
		}
		spends := l.unwritten[int64(start)]
		spends[who] = spends[who].Plus(store.Spend{
			Paid: (from.Monthly + to.Monthly) / 2 * seconds / secondsAMonth, Fixed: (from.Fixed + to.Fixed) / 2 * seconds / secondsAMonth,
			GiBHours: (from.GiB + to.GiB) / 2 * seconds / 3600, Growth: (to.Used - from.Used) * seconds / (to.At - from.At),
		})
		at = min(to.At, start+day)
	}
}
