// Package simfleet plays made-up nodes against a real server, over HTTP. They say that they are simulated.
package simfleet

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"highwater/internal/api"
	"highwater/internal/wait"
)

// Options describes a fleet.
type Options struct {
	URL, EnrolToken string
	Nodes           int
	// History is how far back the nodes' samples and events reach.
	History time.Duration
}

// Fleet is nodes that report until the context ends.
type Fleet struct {
	running sync.WaitGroup
}

// Start returns when every node has enrolled and sent its history.
func Start(ctx context.Context, o Options) (*Fleet, error) {
	f := &Fleet{}
	var starting errgroup.Group
	starting.SetLimit(8)
	for i := range o.Nodes {
		starting.Go(func() error {
			n := newNode(i, o.History)
			server, err := n.join(ctx, o.URL, o.EnrolToken)
			if err != nil {
				return err
			}
			f.running.Go(func() {
				defer server.Close()
				n.run(ctx, server)
			})
			return nil
		})
	}
	return f, starting.Wait()
}

// Wait returns when the nodes have stopped.
func (f *Fleet) Wait() { f.running.Wait() }

// join enrols the node and sends its history.
func (n *node) join(ctx context.Context, url, enrolToken string) (*api.Server, error) {
	server, err := api.NewServer(api.Address{URL: url}, enrolToken)
	if err != nil {
		return nil, err
	}
	secret := rand.Text() + rand.Text()
	if err := patiently(ctx, func() error {
		return server.Enrol(ctx, api.Enrolment{Name: n.name, Instance: n.state.Instance.ID, Secret: secret})
	}); err != nil {
		return nil, fmt.Errorf("enrol %s: %w", n.name, err)
	}
	server = server.As(secret)
	for len(n.samples)+len(n.events) > 0 {
		if err := patiently(ctx, func() error { return n.report(ctx, server) }); err != nil {
			return nil, fmt.Errorf("report as %s: %w", n.name, err)
		}
	}
	return server, nil
}

// patiently waits out the server's rate limits.
func patiently(ctx context.Context, call func() error) error {
	for {
		if err := call(); api.StatusOf(err) != 429 || ctx.Err() != nil {
			return err
		}
		time.Sleep(500 * time.Millisecond)
	}
}

func (n *node) run(ctx context.Context, server *api.Server) {
	for ctx.Err() == nil && n.fate != silent {
		inbox, err := server.Inbox(ctx, n.interval)
		if err != nil {
			_ = wait.Sleep(ctx, time.Second)
		}
		n.advance(time.Now())
		for _, a := range inbox.Commands {
			n.obey(a)
		}
		_ = n.report(ctx, server) // what was not acknowledged goes again
	}
}

func (n *node) report(ctx context.Context, server *api.Server) error {
	now := time.Now()
	r := api.Report{Sent: now, Digest: fmt.Sprint(n.name, n.changes), State: &n.state, Commands: n.updates, Ending: n.ending}
	r.Policy, r.Events = n.policyDigest(), n.events[:min(len(n.events), api.MaxReportEvents)]
	for _, s := range n.samples[:min(len(n.samples), api.MaxReportSamples)] {
		s.Age = now.Sub(s.at).Seconds()
		r.Samples = append(r.Samples, s.Sample)
	}
	ack, err := server.Report(ctx, r)
	if err != nil {
		return err
	}
	n.events, n.samples, n.updates = n.events[len(r.Events):], n.samples[len(r.Samples):], nil
	if n.interval = time.Duration(ack.IntervalSeconds * float64(time.Second)); n.follow(ack) { // an agent tells at once too
		return n.report(ctx, server)
	}
	return nil
}
