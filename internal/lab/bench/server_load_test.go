//go:build bench

package bench

import (
	"context"
	"slices"
	"testing"
	"time"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

const (
	reportEvery = 10 * time.Second
	// eventOdds is one report in so many with a growth and a new state: 20 times the pace of the history.
	eventOdds = 100
)

type acknowledged struct {
	sent  time.Time
	took  time.Duration
	used  api.Size
	event string
}

// ledger is what one node saw.
type ledger struct {
	reports  []acknowledged
	failures []error
}

// play alternates reports and long polls on a connection of the node's own, with the agent's client.
func (w *worker) play(ctx context.Context, url string) (l ledger) {
	server, err := api.NewServer(api.Address{URL: url}, w.secret)
	if err != nil {
		return ledger{failures: []error{err}}
	}
	defer server.Close()
	for ctx.Err() == nil {
		a := acknowledged{sent: time.Now()}
		r := api.Report{Sent: a.sent, Policy: w.policy}
		if w.random.IntN(eventOdds) == 0 {
			r.Events, r.State = []api.Event{w.grow(a.sent)}, &w.state
			a.event = r.Events[0].ID
		}
		r.Digest, r.Samples = w.digest(), []api.Sample{w.sample(0, reportEvery)}
		if _, err := server.Report(context.WithoutCancel(ctx), r); err != nil {
			l.failures = append(l.failures, err)
		} else {
			a.took, a.used = time.Since(a.sent), w.used
			l.reports = append(l.reports, a)
		}
		if _, err := server.Inbox(ctx, reportEvery); err != nil && ctx.Err() == nil {
			l.failures = append(l.failures, err)
			time.Sleep(reportEvery)
		}
	}
	return l
}

// missing looks in the database for each acknowledged sample, and for each acknowledged event exactly once.
func missing(b *testing.B, o store.Options, workers []*worker, ledgers []ledger, since time.Time) (reports, events int) {
	s, err := store.Open(b.Context(), o)
	succeed(b, err)
	defer s.Close()
	for i, w := range workers {
		series, err := s.NodeSeries(b.Context(), w.id, "/data", since, time.Now())
		succeed(b, err)
		page, err := s.Events(b.Context(), store.EventQuery{NodeID: w.id, From: since})
		succeed(b, err)
		copies := map[string]int{}
		for _, e := range page.Events {
			copies[e.ID]++
		}
		for _, a := range ledgers[i].reports {
			if !slices.ContainsFunc(series.Used, func(used *float64) bool { return used != nil && *used == float64(a.used) }) {
				reports++
			}
			if a.event != "" && copies[a.event] != 1 {
				events++
			}
		}
	}
	return reports, events
}
