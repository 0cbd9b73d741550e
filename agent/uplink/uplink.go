// Package uplink reports an agent to the central service, and runs the commands that come back.
// It only reads from the agent and calls it as agentctl would, so growth never waits for it.
package uplink

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"sync"
	"time"

	"highwater/agent/settings"
	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/internal/wait"
)

const (
	firstInterval = 10 * time.Second
	// batchDelay is how long a report waits for further changes, which keeps a busy node within the server's rate limit.
	batchDelay = 400 * time.Millisecond
	// unreachableAfter is how long the server may be unreachable before a condition is raised.
	unreachableAfter = time.Minute
	maxWait          = 30 * time.Second
)

// Agent is what the uplink needs of the agent.
type Agent interface {
	Status() api.Status
	History(path string) []api.Event
	News() <-chan struct{}
	Do(ctx context.Context, cmd api.Command, step func(string)) (api.Result, error)
	NoteServer(name, cause, cure string)
}

// Server is the central service, for one token.
type Server interface {
	Enrol(context.Context, api.Enrolment) error
	Report(context.Context, api.Report) (api.Ack, error)
	Inbox(ctx context.Context, wait time.Duration) (api.Inbox, error)
}

// record is what the uplink stores.
type record struct {
	// Instance is whose record this is. On a clone, all of it is dropped.
	Instance string `json:"instance"`
	// Secret is the node's credential. Offered is one that was sent for enrolment, and may have been accepted.
	Secret  string `json:"secret,omitempty"`
	Offered string `json:"offered,omitempty"`
	// Delivered is the ID of the last event that the server has acknowledged.
	Delivered string `json:"delivered,omitempty"`
	// Commands are the latest that were begun, so that none runs twice.
	Commands []command `json:"commands,omitempty"`
}

// Uplink is an agent's link to the central service. What it has buffered outlasts a change of settings.
type Uplink struct {
	agent   Agent
	record  *state.Document[record]
	buffer  buffer
	changed wait.Signal

	mu sync.Mutex
	// steps are those of the commands that are running.
	steps map[string][]string
	// known is the digest of the state that the server has.
	known string
}

// New loads the uplink's record, and makes no call.
func New(agent Agent, storage state.Storage) (*Uplink, error) {
	doc, err := state.Open[record](storage, func(error) {})
	if errors.Is(err, state.ErrDamaged) { // the node enrols again, or a condition says why it cannot
		doc, err = state.Open[record](state.Blank{Storage: storage}, func(error) {})
	}
	if err != nil {
		return nil, err
	}
	u := &Uplink{agent: agent, record: doc, changed: wait.NewSignal(), steps: map[string][]string{}}
	u.buffer.interval.Store(int64(firstInterval))
	return u, doc.Update(endInterrupted)
}

// Link is the settings in force, and a way to get a client for a token.
type Link struct {
	settings.Server
	As func(token string) Server
}

// Run reports until ctx ends.
func (u *Uplink) Run(ctx context.Context, link Link) {
	var sampling sync.WaitGroup
	defer sampling.Wait()
	sampling.Go(func() { u.sample(ctx) })
	defer u.agent.NoteServer("", "", "")

	retry := wait.Backoff(time.Second, maxWait)
	for worked := time.Now(); ctx.Err() == nil; {
		err := u.exchange(ctx, link)
		if err == nil || ctx.Err() != nil {
			worked = time.Now()
			retry.Reset()
			continue
		}
		u.raiseCondition(err, time.Since(worked))
		delay := retry.NextBackOff()
		if r, ok := errors.AsType[*api.Refusal](err); ok {
			delay += r.RetryAfter
		}
		_ = wait.Sleep(ctx, delay)
	}
}

// exchange sends a report, and then waits for commands until there is something more to send.
func (u *Uplink) exchange(ctx context.Context, link Link) error {
	server, err := u.connect(ctx, link)
	if err != nil {
		return err
	}
	more, err := u.report(ctx, server, link, false)
	if api.StatusOf(err) == http.StatusUnauthorized {
		if err := u.enrol(ctx, link); err != nil {
			return err
		}
		more, err = true, nil
	}
	if err != nil {
		return err
	}
	if u.agent.NoteServer("", "", ""); more {
		_ = wait.Sleep(ctx, batchDelay)
		return nil
	}
	return u.longPoll(ctx, server)
}

// connect waits for the instance's identity, so that a clone never reports as the instance that it was copied from.
func (u *Uplink) connect(ctx context.Context, link Link) (Server, error) {
	instance := u.agent.Status().Instance.ID
	if instance == "" {
		return nil, errors.New("the instance has not named itself yet")
	}
	if u.record.Get().Instance != instance {
		if err := u.record.Update(func(r *record) { *r = record{Instance: instance} }); err != nil {
			return nil, err
		}
	}
	if u.record.Get().Secret == "" {
		if err := u.enrol(ctx, link); err != nil {
			return nil, err
		}
	}
	return link.As(u.record.Get().Secret), nil
}

var errNoToken = errors.New("the server does not know this node, and no enrolment token can be read")

// enrol stores the secret before it is sent, so that a lost reply does not lose the node its name.
// The earlier secret stays until the new one is accepted.
func (u *Uplink) enrol(ctx context.Context, link Link) error {
	if link.TokenFile == "" {
		return errNoToken
	}
	token, err := api.ReadToken(link.TokenFile)
	if err != nil {
		return errors.Join(errNoToken, err)
	}
	if u.record.Get().Offered == "" {
		if err := u.record.Update(func(r *record) { r.Offered = rand.Text() + rand.Text() }); err != nil {
			return err
		}
	}
	r := u.record.Get()
	name := link.Name
	if name == "" {
		name = r.Instance
	}
	if err := link.As(token).Enrol(ctx, api.Enrolment{Name: name, Instance: r.Instance, Secret: r.Offered}); err != nil {
		return err
	}
	return u.record.Update(func(r *record) { r.Secret, r.Offered, r.Delivered = r.Offered, "", "" })
}

// longPoll waits for commands until the next sample is taken, or until there is a change to report.
func (u *Uplink) longPoll(ctx context.Context, server Server) error {
	poll, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		select {
		case <-u.changed:
			_ = wait.Sleep(poll, batchDelay)
			cancel()
		case <-poll.Done():
		}
	})
	for poll.Err() == nil && u.buffer.empty() {
		asked := time.Now()
		inbox, err := server.Inbox(poll, min(u.buffer.untilNext().Truncate(time.Second)+time.Second, api.MaxInboxWait))
		if err != nil && poll.Err() == nil {
			return err
		}
		if len(inbox.Commands) > 0 {
			for _, a := range inbox.Commands {
				u.begin(ctx, a)
			}
			_ = wait.Sleep(ctx, batchDelay)
			return nil
		}
		_ = wait.Sleep(poll, batchDelay-time.Since(asked)) // a server that does not wait must not be hammered
	}
	return nil
}

// SendFinal sends what is left, and says whether the instance is ending.
func (u *Uplink) SendFinal(ctx context.Context, link Link, ending bool) {
	if r := u.record.Get(); r.Secret != "" && r.Instance == u.agent.Status().Instance.ID {
		_, _ = u.report(ctx, link.As(r.Secret), link, ending) // else the events wait for the next start, and the node shows as silent
	}
}

func (u *Uplink) raiseCondition(err error, lasted time.Duration) {
	switch status := api.StatusOf(err); {
	case errors.Is(err, errNoToken), status == http.StatusUnauthorized, status == http.StatusForbidden:
		u.agent.NoteServer("not-enrolled", err.Error(), "put a valid enrolment token in the file that server.token_file names")
	case status == http.StatusConflict:
		u.agent.NoteServer("not-enrolled", err.Error(), "remove the other node on the dashboard, or set another server.name")
	case lasted > unreachableAfter:
		u.agent.NoteServer("server-unreachable", err.Error(), "check server.url and the server; growth goes on, and reports are buffered")
	}
}
