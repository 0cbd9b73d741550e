// Package uplink reports an agent to the central service, and runs the commands that come back.
// It only reads from the agent and calls it as agentctl would, so growth never waits for it.
package uplink

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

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
	PolicyDigest() string
	TakePolicy(api.Ack) (changed bool)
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
