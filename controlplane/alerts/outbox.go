package alerts

import (
	"crypto/rand"
	"slices"
	"time"

	"highwater/internal/api"
)

const (
	statusFiring   = "firing"
	statusResolved = "resolved"

	// maxListed is how many of a notification's alerts are spelled out.
	maxListed = 50
	// maxWaiting is how many spelled-out alerts wait for a webhook that is down. Then the oldest are dropped.
	maxWaiting = 1000
)

// notification is one message to every webhook. Its ID is the same in each attempt, by any leader.
type notification struct {
	ID     string    `json:"id"`
	Number int64     `json:"number"`
	Time   time.Time `json:"time"`
	Status string    `json:"status"`
	Kind   string    `json:"kind"`
	// Count can be more than Alerts lists.
	Count  int         `json:"count"`
	Alerts []api.Alert `json:"alerts"`
}

func (s *state) post(t topic, alerts []api.Alert, now time.Time) notification {
	slices.SortFunc(alerts, worstFirst)
	s.Last++
	n := notification{rand.Text(), s.Last, now.UTC(), t.status, t.kind, len(alerts), slices.Clone(alerts[:min(len(alerts), maxListed)])}
	s.Outbox = append(s.Outbox, n)
	return n
}

// registerWebhooks gives each webhook its position in the outbox. A new one starts at the end, unless it replaces another:
// a corrected address gets what the wrong one missed. A pager has no position, and loads its own state again.
func (s *state) registerWebhooks(senders []*sender) {
	start := s.Last
	for fingerprint, number := range s.Delivered {
		if !slices.ContainsFunc(senders, func(c *sender) bool { return c.fingerprint == fingerprint }) {
			start = min(start, number)
		}
	}
	delivered := map[string]int64{}
	for _, c := range senders {
		if c.pager != nil {
			c.pager.open = nil
			continue
		}
		number, known := s.Delivered[c.fingerprint]
		if !known {
			number = start
		}
		delivered[c.fingerprint] = number
	}
	s.Delivered = delivered
}

// waiting is what a webhook has yet to take.
func (s *state) waiting(fingerprint string) []notification {
	i := slices.IndexFunc(s.Outbox, func(n notification) bool { return n.Number > s.Delivered[fingerprint] })
	if i < 0 {
		return nil
	}
	return s.Outbox[i:]
}

// markDelivered records that a webhook accepted a notification, and says whether that changed the state.
func (s *state) markDelivered(fingerprint, id string) bool {
	for _, n := range s.waiting(fingerprint) {
		if n.ID == id {
			s.Delivered[fingerprint] = n.Number
			return true
		}
	}
	return false
}

// trim drops what every webhook has accepted, and then the oldest of what is over the bound.
func (s *state) trim() {
	taken := s.Last
	for _, number := range s.Delivered {
		taken = min(taken, number)
	}
	keep, listed := len(s.Outbox), 0
	for ; keep > 0 && s.Outbox[keep-1].Number > taken; keep-- {
		if listed += len(s.Outbox[keep-1].Alerts); listed > maxWaiting {
			break
		}
	}
	s.Outbox = slices.Delete(s.Outbox, 0, keep)
}
