package budget

import (
	"context"
	"time"

	"highwater/controlplane/fleet"
	"highwater/controlplane/store"
	"highwater/ebs"
	"highwater/internal/api"
)

const (
	monthDocument = "budget.month"
	day           = 24 * time.Hour
	// weekDays is how many whole days the forecast looks back.
	weekDays = 7
	// tallyPerNode spaces the tallies of a large fleet, each of which reads a month: a minute apart for 10,000 nodes.
	tallyPerNode = 6 * time.Millisecond
)

// month is the spend of a calendar month in UTC, as of one moment, by cluster. The empty name is the whole fleet.
type month struct {
	At       time.Time          `json:"at"`
	Spent    map[string]float64 `json:"spent"`
	Forecast map[string]float64 `json:"forecast"`
}

func startOfMonth(t time.Time) time.Time {
	year, month, _ := t.UTC().Date()
	return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
}

// Tally sums the month's spend for every replica. It is the leader's, and not safe for concurrent use.
type Tally struct {
	lease *store.Lease
	last  time.Time
}

// NewTally makes no call.
func NewTally(lease *store.Lease) *Tally { return &Tally{lease: lease} }

// Step takes the bills of all nodes, as they are now.
func (t *Tally) Step(ctx context.Context, now time.Time, bills []fleet.Bill) error {
	if now.Sub(t.last).Abs() < time.Duration(len(bills))*tallyPerNode && startOfMonth(now).Equal(startOfMonth(t.last)) {
		return nil
	}
	today := now.UTC().Truncate(day)
	first, weekAgo := startOfMonth(now), today.Add(-weekDays*day)
	clusters := map[string]*history{}
	of := func(cluster string) *history {
		if clusters[cluster] == nil {
			clusters[cluster] = &history{}
		}
		return clusters[cluster]
	}
	from := time.Unix(min(first.Unix(), weekAgo.Add(-day).Unix()), 0)
	if _, _, err := t.lease.Spent(ctx, from, today.Add(day), func(start int64, who store.Spender, v store.Spend) {
		of(who.Cluster).add(int((today.Unix()-start)/int64(day.Seconds())), start >= first.Unix(), v.Paid)
	}); err != nil {
		return err
	}
	for _, b := range bills {
		if b.Presence != api.Ended {
			of(b.State.Cluster).monthly += b.Monthly
		}
	}
	m := month{At: now, Spent: map[string]float64{}, Forecast: map[string]float64{}}
	for cluster, h := range clusters {
		forecast := h.spent + h.hourly(now.Sub(today))*first.AddDate(0, 1, 0).Sub(now).Hours()
		if m.Spent[""], m.Forecast[""] = m.Spent[""]+h.spent, m.Forecast[""]+forecast; cluster != "" {
			m.Spent[cluster], m.Forecast[cluster] = h.spent, forecast
		}
	}
	err := t.lease.SaveDocument(ctx, monthDocument, m)
	if err == nil {
		t.last = now
	}
	return err
}

// history is what a forecast knows of one cluster.
type history struct {
	spent float64
	// days is the spend of today, of yesterday, and so on. oldest is the age of the first day that has any.
	days   [weekDays + 1]float64
	oldest int
	// monthly is the present cost.
	monthly float64
}

func (h *history) add(age int, thisMonth bool, paid float64) {
	if thisMonth {
		h.spent += paid
	}
	if h.oldest = max(h.oldest, age); age < len(h.days) {
		h.days[age] += paid
	}
}

// hourly is the rate for the rest of the month: the mean since yesterday began, or that of the last week if it is higher.
// Means suit a cluster that runs only at night or on weekdays. One that has no whole day on record goes by its present cost.
func (h *history) hourly(sinceMidnight time.Duration) float64 {
	whole := min(h.oldest-1, weekDays) // its first day may be a part of one
	if whole < 1 {
		return h.monthly / ebs.HoursAMonth
	}
	mean := func(days int) (sum float64) {
		for _, paid := range h.days[:days+1] {
			sum += paid
		}
		return sum / (time.Duration(days)*day + sinceMidnight).Hours()
	}
	return max(mean(1), mean(whole))
}
