package alerts

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"highwater/internal/api"
)

// PagerDuty's Events API v2.
const (
	pagerDutyURL     = "https://events.pagerduty.com/v2/enqueue"
	routingKeyLength = 32
	maxDedupKey      = 255
	maxEventSummary  = 1024
	// eventEvery stays under the limit of 120 events a minute.
	eventEvery = 600 * time.Millisecond
)

const refusal = "it answers 400 Bad Request: check that routing_key_file holds the key of an Events API v2 integration"

// unsure is the kind of an alert whose last event may have arrived or not.
const unsure = "?"

// pager keeps PagerDuty's open alerts equal to those that are firing. It does not read the outbox, whose
// notifications list only some of their alerts and can be dropped: either would leave an incident open for good.
type pager struct {
	document string
	// open has the kind that PagerDuty was told of, by the alert's key. It is nil until it is loaded.
	open    map[string]string
	unsaved bool
	// refused has the time of the next attempt for each alert whose event was answered with 400.
	refused map[string]time.Time
	waiting int
}

// event triggers an alert, or resolves it if it has no kind. was is the alert's entry in open before that.
type event struct {
	api.Alert
	was string
}

// nextEvents returns the work of one batch, or nil if PagerDuty is up to date.
func (a *Alerter) nextEvents(ctx context.Context, c *sender, w World) func() outcome {
	if a.shown == nil {
		return nil
	}
	batch, err := c.pager.begin(ctx, a.docs, a.state.Firing, a.shown.Alerts, w.Now)
	if err != nil {
		return func() outcome { return outcome{err: err} }
	}
	if len(batch) == 0 {
		c.failure = nil
		return nil
	}
	c.due = w.Now.Add(time.Duration(len(batch)) * eventEvery)
	return func() outcome { return a.sendEvents(ctx, c.hook, batch, w.PublicURL) }
}

// begin picks a batch, and first saves that its fate is unknown, so that a new leader settles it.
func (p *pager) begin(ctx context.Context, docs Documents, all map[string]*firing, worst []api.Alert, now time.Time) ([]event, error) {
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	if p.open == nil {
		open := map[string]string{}
		if _, err := docs.LoadDocument(ctx, p.document, &open); err != nil {
			return nil, fmt.Errorf("load its open alerts: %w", err)
		}
		p.open = open
	}
	events, refused := p.differences(all, worst), map[string]time.Time{}
	var batch []event
	for _, e := range events {
		retry, ok := p.refused[e.Key]
		if ok {
			refused[e.Key] = retry
		}
		if len(batch) < maxBatch && !now.Before(retry) {
			batch, p.open[e.Key], p.unsaved = append(batch, e), unsure, true
		}
	}
	p.refused, p.waiting = refused, len(events)
	if p.unsaved {
		if err := docs.SaveDocument(ctx, p.document, p.open); err != nil {
			return nil, fmt.Errorf("save its open alerts: %w", err)
		}
		p.unsaved = false
	}
	return batch, nil
}

// differences lists the triggers, worst first, and then the resolves.
func (p *pager) differences(all map[string]*firing, worst []api.Alert) (events []event) {
	for _, alert := range worst {
		told, entry := p.open[alert.Key], all[alert.Key]
		if entry != nil && (told == "" || told == unsure || told != entry.Kind && alert.Kind == entry.Kind) {
			events = append(events, event{alert, told})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(p.open)) {
		if all[key] == nil {
			events = append(events, event{api.Alert{Key: key}, p.open[key]})
		}
	}
	return events
}

func (p *pager) settle(r outcome, now time.Time) {
	if p.open == nil { // another replica may have led since
		return
	}
	record := func(key, kind string) {
		if p.open[key], p.unsaved = kind, true; kind == "" {
			delete(p.open, key)
		}
	}
	for _, e := range r.accepted {
		record(e.Key, e.Kind)
		delete(p.refused, e.Key)
		p.waiting--
	}
	// A wrong routing key is a 400 too, so the event is kept for when that is corrected.
	for _, e := range r.refused {
		record(e.Key, e.was)
		p.refused[e.Key] = now.Add(maxBackoff)
	}
}

// sendEvents goes on past an event that is refused, and stops at any other failure.
func (a *Alerter) sendEvents(ctx context.Context, hook Webhook, batch []event, publicURL string) (out outcome) {
	address, err := hook.address()
	if err != nil {
		return outcome{err: err}
	}
	key, err := hook.routingKey()
	if err != nil {
		return outcome{err: err}
	}
	for _, e := range batch {
		if ctx.Err() != nil {
			break
		}
		body, err := e.encode(key, publicURL)
		if err == nil {
			out.retryAfter, err = a.send(context.WithoutCancel(ctx), address, "", body)
		}
		switch {
		case err == nil:
			out.accepted = append(out.accepted, e)
		case errors.Is(err, statusError(http.StatusBadRequest)):
			out.refused = append(out.refused, e)
		default:
			out.err = err
			return out
		}
	}
	return out
}

// encode bounds every text, which keeps an event far below the limit of 512 KB.
func (e event) encode(routingKey, publicURL string) ([]byte, error) {
	const prefix = "highwater/"
	body := map[string]any{"routing_key": routingKey, "event_action": "resolve", "dedup_key": prefix + e.Key}
	if len(prefix+e.Key) > maxDedupKey {
		body["dedup_key"] = prefix + digest(e.Key)
	}
	if e.Kind == "" {
		return json.Marshal(body)
	}
	severity := "warning"
	if e.Severity == api.Critical {
		severity = "critical"
	}
	payload := map[string]any{"severity": severity, "timestamp": e.Since.UTC().Format(time.RFC3339)}
	for name, text := range map[string]string{
		"summary": cmp.Or(e.Summary, title(e.Kind)), "source": cmp.Or(e.Node, e.Warehouse, "highwater"),
		"component": e.Path, "group": e.Cluster, "class": e.Kind,
	} {
		if text != "" {
			payload[name] = clean(text, maxEventSummary)
		}
	}
	if e.Cure != "" {
		payload["custom_details"] = map[string]string{"cure": clean(e.Cure, maxEventSummary)}
	}
	body["event_action"], body["client"], body["payload"] = "trigger", "Highwater", payload
	if page := link(notification{Kind: e.Kind, Count: 1, Alerts: []api.Alert{e.Alert}}, publicURL); page != "" {
		body["client_url"] = page
	}
	return json.Marshal(body)
}
