package alerts

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"highwater/internal/wait"
)

const (
	sendTimeout = 10 * time.Second
	// stepWait is how long a Step waits for the webhooks.
	stepWait = time.Second
	// maxBatch is the most notifications that one Step sends to one webhook. Slack takes about one a second.
	maxBatch   = 5
	minBackoff = 5 * time.Second
	maxBackoff = 5 * time.Minute
)

// sender serves one webhook, with at most one batch on its way.
type sender struct {
	hook Webhook
	// Neither name nor fingerprint gives the address away.
	name, fingerprint string
	// pager is nil unless the format is PagerDuty's.
	pager *pager

	// inFlight is nil unless a batch is on its way, and is closed once result is set.
	inFlight chan struct{}
	result   outcome
	// delivered is the last notification that the webhook accepted. It is kept here in case a save fails.
	delivered string
	failure   error
	backoff   *backoff.ExponentialBackOff
	due       time.Time
}

// outcome is how a batch went.
type outcome struct {
	delivered  string
	err        error
	retryAfter time.Duration
	// A pager has these in place of delivered.
	accepted, refused []event
}

// statusError is an answer other than 2xx.
type statusError int

func (s statusError) Error() string {
	return fmt.Sprintf("it answers %d %s", int(s), http.StatusText(int(s)))
}

func newSender(index int, w Webhook) *sender {
	retry := wait.Backoff(minBackoff, maxBackoff)
	retry.RandomizationFactor = 0 // only the leader sends, so there are no retries to spread out
	c := &sender{hook: w, backoff: retry, name: fmt.Sprintf("webhook %d", index+1), fingerprint: digest(w.identity())}
	if w.is(FormatPagerDuty) {
		c.pager = &pager{document: "alerts.pagerduty." + c.fingerprint}
	}
	return c
}

// dispatch starts a batch for each webhook that is due one. The outbox must have been saved.
func (a *Alerter) dispatch(ctx context.Context, w World) {
	var batches []chan struct{}
	for _, c := range a.senders {
		if c.inFlight != nil || w.Now.Before(c.due) && c.due.Sub(w.Now) <= maxBackoff {
			continue
		}
		work := a.nextBatch(ctx, c, w)
		if work == nil {
			continue
		}
		inFlight := make(chan struct{})
		c.inFlight, batches = inFlight, append(batches, inFlight)
		go func() {
			defer close(inFlight)
			c.result = work()
		}()
	}
	timeout := time.After(stepWait)
	for _, inFlight := range batches {
		select {
		case <-inFlight:
		case <-timeout:
			return
		}
	}
}

// nextBatch returns the work of one batch, or nil if nothing waits.
func (a *Alerter) nextBatch(ctx context.Context, c *sender, w World) func() outcome {
	if c.pager != nil {
		return a.nextEvents(ctx, c, w)
	}
	waiting := a.state.waiting(c.fingerprint)
	if len(waiting) == 0 {
		return nil
	}
	batch := slices.Clone(waiting[:min(len(waiting), maxBatch)])
	missed := batch[0].Number - a.state.Delivered[c.fingerprint] - 1
	return func() outcome { return a.sendBatch(ctx, c.hook, batch, missed, w.PublicURL) }
}

// collect reads the results of the batches that have ended, and says whether the state changed.
func (a *Alerter) collect(now time.Time) (changed bool) {
	for _, c := range a.senders {
		select {
		case <-c.inFlight:
			if c.result.err != nil && c.failure == nil {
				a.log.Error().Msgf("%s: %v; its notifications wait", c.name, c.result.err)
			} else if c.result.err == nil && c.failure != nil {
				a.log.Info().Msgf("%s works again", c.name)
			}
			if len(c.result.refused) > 0 && len(c.pager.refused) == 0 {
				a.log.Error().Msgf("%s: %s", c.name, refusal)
			}
			c.settle(now)
		default:
		}
		changed = a.state.markDelivered(c.fingerprint, c.delivered) || changed
	}
	return changed
}

func (c *sender) settle(now time.Time) {
	r := c.result
	c.inFlight, c.delivered, c.failure = nil, cmp.Or(r.delivered, c.delivered), r.err
	if c.pager != nil {
		c.pager.settle(r, now)
	}
	if r.delivered != "" || len(r.accepted) > 0 {
		c.backoff.Reset()
	}
	if r.err != nil {
		c.due = now.Add(min(max(c.backoff.NextBackOff(), r.retryAfter), maxBackoff))
	}
}

// sendBatch sends a batch in order, until one fails or ctx ends. A request that has begun is left to finish,
// since breaking it off would leave unknown whether it arrived.
func (a *Alerter) sendBatch(ctx context.Context, hook Webhook, batch []notification, missed int64, publicURL string) (out outcome) {
	address, err := hook.address()
	if err != nil {
		return outcome{err: err}
	}
	for _, n := range batch {
		if ctx.Err() != nil {
			break
		}
		body, err := encode(hook, n, missed, publicURL)
		if err == nil {
			out.retryAfter, err = a.send(context.WithoutCancel(ctx), address, n.ID, body)
		}
		if out.err = err; err != nil {
			break
		}
		out.delivered, missed = n.ID, 0
	}
	return out
}

// send's errors hold no text from the address or the reply, which could repeat the address.
func (a *Alerter) send(ctx context.Context, address, id string, body []byte) (retryAfter time.Duration, _ error) {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return 0, errors.New("its address is not valid")
	}
	req.Header.Set("Content-Type", "application/json")
	if id != "" {
		req.Header.Set("Idempotency-Key", id)
	}
	resp, err := a.client.Do(req)
	if err != nil {
		return 0, errors.New(causeOf(err))
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 4096) // so that the connection is used again
	if resp.StatusCode/100 == 2 {
		return 0, nil
	}
	seconds, _ := strconv.ParseInt(resp.Header.Get("Retry-After"), 10, 32) // without one, the backoff holds
	return time.Duration(seconds) * time.Second, statusError(resp.StatusCode)
}

func causeOf(err error) string {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its host's name cannot be resolved"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its TLS certificate is not trusted"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "it does not answer within " + sendTimeout.String()
	}
	return "the connection fails before an answer"
}

func (a *Alerter) deliveryError() string {
	var parts []string
	for _, c := range a.senders {
		switch {
		case c.pager != nil && c.failure != nil:
			parts = append(parts, fmt.Sprintf("%s: %v (events waiting: %d)", c.name, c.failure, c.pager.waiting))
		case c.pager != nil && len(c.pager.refused) > 0:
			parts = append(parts, fmt.Sprintf("%s: %s (events refused: %d)", c.name, refusal, len(c.pager.refused)))
		case c.failure != nil:
			waiting := int64(len(a.state.waiting(c.fingerprint)))
			part := fmt.Sprintf("%s: %v (notifications waiting: %d", c.name, c.failure, waiting)
			if dropped := a.state.Last - a.state.Delivered[c.fingerprint] - waiting; dropped > 0 {
				part += fmt.Sprintf(", dropped: %d", dropped)
			}
			parts = append(parts, part+")")
		}
	}
	return strings.Join(parts, "; ")
}
