// Package alerts tells webhooks once when something needs a person, and once when that is over.
package alerts

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"highwater/internal/api"
)

const (
	stateDocument = "alerts.state"
	listDocument  = "alerts"
	saveTimeout   = 5 * time.Second
)

// Documents keeps named JSON documents for every replica. A save fails once leadership is lost.
type Documents interface {
	LoadDocument(ctx context.Context, name string, into any) (found bool, err error)
	SaveDocument(ctx context.Context, name string, v any) error
}

// NodeView is a node as the rules see it.
type NodeView struct {
	api.NodeDetail
	// PausedSince is zero unless a mount is paused.
	PausedSince time.Time
}

// World is the fleet at one moment. It must be whole: a node that is left out counts as ended.
type World struct {
	Now time.Time
	// Nodes are those that have not ended.
	Nodes        iter.Seq[NodeView]
	MonthlyCost  float64
	GrownLastDay api.Size
	Orphans      api.Orphans
	Warehouses   []api.Warehouse
	Budgets      []api.Budget
	// PublicURL is the dashboard's address, for links, or empty.
	PublicURL string
}

// Alerter decides what is firing, and sends the notifications. It is not safe for concurrent use.
type Alerter struct {
	settings Settings
	docs     Documents
	log      zerolog.Logger
	client   *http.Client
	senders  []*sender

	// state is nil until it is loaded, and again after a failed save.
	state   *state
	timers  timers
	stepped time.Time
	shown   *api.AlertList
}

// state is all that a new leader needs. One save holds an alert and its notification, so neither exists alone.
type state struct {
	Firing map[string]*firing `json:"firing"`
	// Outbox is oldest first, and ends with the notification numbered Last.
	Outbox []notification `json:"outbox"`
	Last   int64          `json:"last"`
	// Delivered is the number of the last notification that each webhook accepted, by its fingerprint.
	Delivered map[string]int64 `json:"delivered"`
}

// New makes no call.
func New(s Settings, docs Documents, log zerolog.Logger) *Alerter {
	a := &Alerter{settings: s, docs: docs, log: log, client: &http.Client{
		// A followed redirect can turn the POST into a GET that succeeds, and tells nobody.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for i, w := range s.Webhooks {
		a.senders = append(a.senders, newSender(i, w))
	}
	return a
}

// Step looks at the world and delivers what is due. The leader calls it every few seconds. It waits a second
// for the webhooks; a later Step hears how a slower one did. Only failures of the store are errors.
func (a *Alerter) Step(ctx context.Context, w World) error {
	// After a gap nothing is known to have lasted, and another replica may have led.
	if gap := w.Now.Sub(a.stepped); gap > maxGap || gap < -maxGap {
		a.state, a.timers = nil, newTimers()
	}
	a.stepped = w.Now
	changed := a.state == nil
	if changed {
		if err := a.load(ctx); err != nil {
			return err
		}
	}
	seen := a.examine(w)
	changed = a.collect(w.Now) || changed
	if changed = a.decide(seen, w) || changed; changed {
		if err := a.save(ctx); err != nil {
			return err
		}
	}
	if a.dispatch(ctx, w); a.collect(w.Now) {
		// What was sent is written down even while the server stops.
		if err := a.save(context.WithoutCancel(ctx)); err != nil {
			return err
		}
	}
	return a.show(ctx, seen)
}

func (a *Alerter) load(ctx context.Context) error {
	s := &state{Firing: map[string]*firing{}}
	if _, err := a.docs.LoadDocument(ctx, stateDocument, s); err != nil {
		return fmt.Errorf("load the alerts: %w", err)
	}
	s.registerWebhooks(a.senders)
	a.state, a.shown = s, nil
	return nil
}

func (a *Alerter) save(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	a.state.trim()
	if err := a.docs.SaveDocument(ctx, stateDocument, a.state); err != nil {
		a.state = nil // it may have been saved or not
		return fmt.Errorf("save the alerts: %w", err)
	}
	return nil
}

func (a *Alerter) show(ctx context.Context, seen findings) error {
	list := a.list(seen)
	if reflect.DeepEqual(&list, a.shown) {
		return nil
	}
	if err := a.docs.SaveDocument(ctx, listDocument, list); err != nil {
		a.shown = nil
		return fmt.Errorf("save the list of alerts: %w", err)
	}
	a.shown = &list
	return nil
}

// Current is what is firing, for any replica. It lists the worst 200.
func Current(ctx context.Context, docs Documents) (api.AlertList, error) {
	list := api.AlertList{Alerts: []api.Alert{}}
	_, err := docs.LoadDocument(ctx, listDocument, &list)
	return list, err
}

// CurrentIn is Current for a scope. Alerts about the whole fleet, and how the webhooks do, are in no cluster.
func CurrentIn(ctx context.Context, docs Documents, scope api.Scope) (api.AlertList, error) {
	list, err := Current(ctx, docs)
	if err != nil || scope == nil {
		return list, err
	}
	var all state
	if list.Total > len(list.Alerts) { // other clusters' alerts must not crowd these out
		if _, err := docs.LoadDocument(ctx, stateDocument, &all); err != nil {
			return api.AlertList{}, err
		}
	}
	found := slices.DeleteFunc(list.Alerts, func(a api.Alert) bool { return !scope.Has(a.Cluster) })
	for _, a := range found {
		delete(all.Firing, a.Key)
	}
	for key, entry := range all.Firing {
		if scope.Has(entry.Cluster) {
			found = append(found, entry.rebuild(key))
		}
	}
	slices.SortFunc(found, worstFirst)
	return api.AlertList{Alerts: found[:min(len(found), maxShown)], Total: len(found)}, nil
}
