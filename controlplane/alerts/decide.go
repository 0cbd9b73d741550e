package alerts

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"highwater/internal/api"
)

const (
	// maxGap is the longest time between two steps that counts as watched.
	maxGap = time.Minute
	// groupEvery is the least time between two notifications of one kind and status.
	groupEvery = time.Minute
	// willFillEvery replaces it for a mount that is about to fill, which may not have a minute.
	willFillEvery = 10 * time.Second
	// An alert that returns within flapWindow must then be gone for flapClear.
	flapWindow = time.Hour
	flapClear  = 30 * time.Minute
	// maxFiring bounds the state. It leaves room for each of 10,000 nodes to be silent and have a fault.
	maxFiring  = 25000
	maxShown   = 200
	tooManyKey = "fleet/too-many"
)

// firing is an alert that has been announced. It is short, since a whole fleet can fire at once.
type firing struct {
	Kind      string `json:"k"`
	Since     int64  `json:"t"`
	Node      string `json:"n,omitempty"`
	Cluster   string `json:"c,omitempty"`
	Simulated bool   `json:"m,omitempty"`
	Subject   string `json:"s,omitempty"` // a mount's path, or the summary of an alert about no node
	Warehouse string `json:"w,omitempty"`
	Flapped   bool   `json:"f,omitempty"`
}

// timers are lost with the leader, which only delays an alert.
type timers struct {
	// By key: since when an alert has been pending, since when its cause has been gone, and when it cleared.
	raised, gone, cleared map[string]time.Time
	sent                  map[topic]time.Time
}

func newTimers() timers {
	return timers{map[string]time.Time{}, map[string]time.Time{}, map[string]time.Time{}, map[topic]time.Time{}}
}

// topic is what the alerts of one notification have in common.
type topic struct{ status, kind string }

// decide moves what has lasted long enough into the state and the outbox, and says whether there was any.
func (a *Alerter) decide(seen findings, w World) bool {
	now, news := w.Now, map[topic][]api.Alert{}
	open := func(t topic) bool {
		since := now.Sub(a.timers.sent[t])
		return since >= groupEvery || t == topic{statusFiring, KindWillFill} && since >= willFillEvery
	}
	for _, key := range a.toResolve(seen, now) {
		if t := (topic{statusResolved, a.state.Firing[key].Kind}); open(t) {
			news[t] = append(news[t], resolution(key, a.state.Firing[key], seen))
			a.timers.cleared[key] = now
			delete(a.state.Firing, key)
		}
	}
	for _, alert := range a.toFire(seen, now) {
		old, t := a.state.Firing[alert.Key], topic{statusFiring, alert.Kind}
		if !open(t) || old == nil && len(a.state.Firing) >= maxFiring && alert.Key != tooManyKey {
			continue
		}
		_, flapped := a.timers.cleared[alert.Key]
		entry := &firing{
			Kind: alert.Kind, Since: alert.Since.Unix(), Node: alert.Node, Cluster: alert.Cluster, Simulated: alert.Simulated,
			Subject: alert.Path, Warehouse: alert.Warehouse, Flapped: flapped,
		}
		if old != nil {
			entry.Since, entry.Flapped = old.Since, old.Flapped
		}
		if alert.NodeID == "" {
			entry.Subject = alert.Summary
		}
		alert.Since = time.Unix(entry.Since, 0).UTC()
		a.state.Firing[alert.Key], news[t] = entry, append(news[t], alert)
	}
	maps.DeleteFunc(a.timers.cleared, func(_ string, at time.Time) bool { return now.Sub(at) > flapWindow })
	order := func(x, y topic) int {
		return cmp.Or(strings.Compare(x.status, y.status), urgency(y.kind)-urgency(x.kind), strings.Compare(x.kind, y.kind))
	}
	for _, t := range slices.SortedFunc(maps.Keys(news), order) {
		a.timers.sent[t] = now
		n := a.state.post(t, news[t], now)
		a.log.Info().Str("notification", n.ID).Str("kind", t.kind).Int("alerts", n.Count).Msg(t.status + ": " + n.Alerts[0].Summary)
	}
	return len(news) > 0
}

// toResolve lists the alerts whose cause has been gone long enough.
func (a *Alerter) toResolve(seen findings, now time.Time) (keys []string) {
	if len(seen.byKey) > maxFiring && len(a.state.Firing) >= maxFiring {
		seen.add(finding{Alert: api.Alert{
			Key: tooManyKey, Kind: KindTooMany, Severity: api.Critical,
			Summary: fmt.Sprintf("%d alerts are firing, and further ones wait until some clear", maxFiring),
			Cure:    "look for a cause that the whole fleet shares",
		}})
	}
	gone := map[string]time.Time{}
	for key, entry := range a.state.Firing {
		if _, holds := seen.byKey[key]; holds || seen.held[key] || seen.frozen(entry.Kind, entry.nodeID(key)) {
			continue
		}
		wait := a.settings.ClearAfter
		if entry.Flapped {
			wait = max(wait, flapClear)
		}
		if gone[key] = cmp.Or(a.timers.gone[key], now); now.Sub(gone[key]) >= wait {
			keys = append(keys, key)
		}
	}
	a.timers.gone = gone
	return keys
}

// toFire lists the causes that are new or have got worse, and have stayed so long enough.
func (a *Alerter) toFire(seen findings, now time.Time) (alerts []api.Alert) {
	raised := map[string]time.Time{}
	for key, found := range seen.byKey {
		if old := a.state.Firing[key]; found.holding || seen.frozen(found.Kind, found.NodeID) ||
			old != nil && urgency(found.Kind) <= urgency(old.Kind) {
			continue
		}
		wait := max(a.settings.FireAfter, found.after)
		if found.latest != nil {
			wait = min(wait, *found.latest)
		}
		if raised[key] = cmp.Or(a.timers.raised[key], now); now.Sub(raised[key]) >= wait {
			found.Since = cmp.Or(found.Since, raised[key])
			alerts = append(alerts, found.Alert)
		}
	}
	a.timers.raised = raised
	return alerts
}

// nodeID is empty for an alert about no node.
func (f *firing) nodeID(key string) string {
	if strings.HasPrefix(key, "fleet/") || f.Kind == KindOrphans {
		return ""
	}
	return key[:max(0, strings.LastIndexByte(key, '/'))]
}

// rebuild rebuilds an alert whose cause does not show any more.
func (f *firing) rebuild(key string) api.Alert {
	alert := api.Alert{
		Key: key, Kind: f.Kind, Severity: severityOf(f.Kind), Summary: f.Subject, Since: time.Unix(f.Since, 0).UTC(),
		NodeID: f.nodeID(key), Node: f.Node, Cluster: f.Cluster, Simulated: f.Simulated, Warehouse: f.Warehouse,
	}
	if alert.NodeID != "" {
		alert.Path, alert.Summary = f.Subject, strings.TrimSpace(api.Label(f.Node, f.Simulated)+" "+f.Subject)+": "+title(f.Kind)
	}
	return alert
}

func resolution(key string, entry *firing, seen findings) api.Alert {
	alert := entry.rebuild(key)
	if _, there := seen.silent[alert.NodeID]; alert.NodeID != "" && !there {
		alert.Summary = "Over, since the node has ended: " + alert.Summary
	} else {
		alert.Summary = "Over: " + alert.Summary
	}
	return alert
}

func severityOf(kind string) api.Severity {
	if slices.Contains([]string{KindWillFill, KindGrowthFailing, KindAtMaximum, KindTooMany, KindWarehouseFailing, KindBudgetEnforced}, kind) {
		return api.Critical
	}
	return api.Warning
}

func worstFirst(x, y api.Alert) int {
	if x.Kind != y.Kind {
		return cmp.Or(y.Severity.Rank()-x.Severity.Rank(), urgency(y.Kind)-urgency(x.Kind), strings.Compare(x.Kind, y.Kind))
	}
	return cmp.Or(x.Since.Compare(y.Since), strings.Compare(x.Key, y.Key))
}

func (a *Alerter) list(seen findings) api.AlertList {
	alerts := make([]api.Alert, 0, len(a.state.Firing))
	for key, entry := range a.state.Firing {
		found, ok := seen.byKey[key]
		if !ok {
			found.Alert = entry.rebuild(key)
		}
		found.Since = time.Unix(entry.Since, 0).UTC()
		alerts = append(alerts, found.Alert)
	}
	slices.SortFunc(alerts, worstFirst)
	return api.AlertList{
		Alerts: append([]api.Alert{}, alerts[:min(len(alerts), maxShown)]...), Total: len(alerts), DeliveryError: a.deliveryError(),
	}
}
