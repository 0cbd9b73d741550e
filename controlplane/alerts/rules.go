package alerts

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"highwater/internal/api"
	"highwater/internal/unattached"
)

// The kinds of alert.
const (
	KindWillFill       = "will-fill"
	KindGrowthFailing  = "growth-failing"
	KindHeld           = "writers-held"
	KindAtMaximum      = "at-maximum"
	KindSilent         = "node-silent"
	KindPaused         = "left-paused"
	KindSpend          = "fleet-spend"
	KindGrowth         = "fleet-growth"
	KindOrphans        = "orphans"
	KindSweepFailing   = "orphan-sweep-failing"
	KindBudgetForecast = "budget-forecast"
	KindOverBudget     = "over-budget"
	KindBudgetEnforced = "budget-enforced"
	KindTooMany        = "too-many-alerts"
	// A failing warehouse may leave queries waiting. A stuck one cannot scale in, or was left paused.
	KindWarehouseFailing = "warehouse-failing"
	KindWarehouseStuck   = "warehouse-stuck"
)

const (
	// nearlyFullPercent is the use from which a mount that cannot grow keeps its alert, though nothing fills: its writers may have failed.
	nearlyFullPercent = 90
	// clearShare is how far under its limit a figure of the fleet must fall to clear.
	clearShare = 0.95
	// blockedFor is how long a blocked set of orphans is assumed to be a growth or a move in progress.
	blockedFor = time.Hour
	// sweepFailsFor is how long the orphan sweep may fail before an alert fires.
	sweepFailsFor = 15 * time.Minute
)

// finding is one cause, as it shows now.
type finding struct {
	api.Alert
	// holding keeps an alert from clearing, but is too little to raise one.
	holding bool
	// after replaces Settings.FireAfter if it is longer.
	after time.Duration
	// latest, if set, is the longest that the alert may wait.
	latest *time.Duration
}

// findings is all that one World shows.
type findings struct {
	byKey map[string]finding
	// silent has an entry for each node that has not ended.
	silent map[string]bool
	// held has the keys whose alerts may not clear, though their cause does not show.
	held         map[string]bool
	orphansKnown bool
}

func (f findings) add(found finding) {
	found.Node, found.Path = clean(found.Node, api.MaxNameLength), clean(found.Path, maxPath)
	found.Summary, found.Cure = clean(found.Summary, maxSummary), clean(found.Cure, maxCure)
	f.byKey[found.Key] = found
}

// frozen says that nothing is known of an alert's cause: then it neither fires nor clears.
func (f findings) frozen(kind, nodeID string) bool {
	if kind == KindOrphans {
		return !f.orphansKnown
	}
	return kind != KindSilent && f.silent[nodeID]
}

func (a *Alerter) examine(w World) findings {
	f := findings{
		byKey: map[string]finding{}, silent: map[string]bool{}, held: map[string]bool{},
		orphansKnown: !w.Orphans.Enabled || w.Orphans.Checked != nil,
	}
	if w.Nodes != nil {
		for n := range w.Nodes {
			f.silent[n.Node.ID] = n.Node.Presence == api.Silent
			a.examineNode(f, n, w.Now)
		}
	}
	if limit := a.settings.MaxMonthlyCost; limit > 0 && w.MonthlyCost > limit*clearShare {
		f.add(finding{holding: w.MonthlyCost <= limit, Alert: api.Alert{
			Key: "fleet/spend", Kind: KindSpend, Severity: api.Warning,
			Summary: fmt.Sprintf("The fleet's volumes cost $%.2f a month, against a limit of $%.2f", w.MonthlyCost, limit),
			Cure:    "sort the nodes by cost, and lower their max_size; or raise alerts.max_monthly_cost",
		}})
	}
	if limit := a.settings.MaxGrowthPerDay; limit > 0 && float64(w.GrownLastDay) > float64(limit)*clearShare {
		f.add(finding{holding: w.GrownLastDay <= limit, Alert: api.Alert{
			Key: "fleet/growth", Kind: KindGrowth, Severity: api.Warning,
			Summary: fmt.Sprintf("The fleet grew by %s in 24 hours, against a limit of %s", w.GrownLastDay, limit),
			Cure:    "see in the events which nodes grow, and find the writer; or raise alerts.max_growth_per_day",
		}})
	}
	examineOrphans(f, w)
	for _, b := range w.Budgets {
		examineBudget(f, b)
	}
	for _, warehouse := range w.Warehouses {
		a.examineWarehouse(f, warehouse, w.Now)
	}
	return f
}

func examineOrphans(f findings, w World) {
	if w.Orphans.Error != "" {
		f.add(finding{after: sweepFailsFor, Alert: api.Alert{
			Key: "fleet/sweep", Kind: KindSweepFailing, Severity: api.Warning,
			Summary: "The orphan sweep is failing: " + w.Orphans.Error, Cure: "check the server's AWS credentials and their permissions",
		}})
	}
	for _, set := range w.Orphans.Sets {
		data := "scratch"
		if set.Kept {
			data = "kept data"
		}
		// Not by the set's ID, which changes with its volumes.
		f.add(finding{holding: set.Blocked != "" && w.Now.Sub(set.Since) < blockedFor, Alert: api.Alert{
			Key:  "orphans/" + digest(set.Region+"\n"+set.Instance+"\n"+set.VG),
			Kind: KindOrphans, Severity: api.Warning, Path: set.Mount, Since: set.Since,
			Summary: fmt.Sprintf("%s left %s of %s unattached in %s, at $%.2f a month",
				set.Instance, unattached.Extent(set), data, set.Region, set.MonthlyCost),
			Cure: "if nobody needs them, run agentctl fleet orphans delete " + set.ID,
		}})
	}
}

// examineNode gives each cause one key: one for each mount's faults, and one each for the node's faults, pause and silence.
func (a *Alerter) examineNode(f findings, n NodeView, now time.Time) {
	add := func(slot string, found finding) {
		name := n.Node.Label()
		found.Key, found.NodeID, found.Node, found.Summary = n.Node.ID+"/"+slot, n.Node.ID, n.Node.Name, name+": "+found.Summary
		found.Cluster, found.Simulated = clean(n.Node.Cluster, api.MaxNameLength), n.Node.Simulated
		f.add(found)
	}
	if n.Node.Presence == api.Silent {
		add("silent", finding{Alert: api.Alert{
			Kind: KindSilent, Severity: api.Warning, Since: n.Node.LastSeen, Summary: "no report since " + stamp(n.Node.LastSeen),
			Cure: "check the instance, highwater-agent on it, and its route to the server",
		}})
	}
	if c, ok := fault(n.Conditions); ok {
		add("node", finding{Alert: api.Alert{
			Kind: KindGrowthFailing, Severity: api.Critical, Since: c.Since, Summary: "growth is failing (" + c.Name + "): " + c.Cause, Cure: c.Cure,
		}})
	}
	inDanger := false
	for _, m := range n.Mounts {
		slot, outlook := digest(m.Path), api.Outlook{Mount: m, Node: n.Conditions, FullWithin: a.settings.FullWithin}
		if held, ok := m.Held(); ok {
			add(slot+"-held", finding{latest: new(time.Duration(0)), Alert: api.Alert{ // a hold is over before the usual wait
				Kind: KindHeld, Severity: api.Warning, Path: m.Path, Since: held.Since, Summary: held.Cause, Cure: held.Cure,
			}})
		}
		if danger, ok := outlook.Danger(); ok {
			add(slot, willFill(outlook, danger))
			inDanger = true
			continue
		}
		if c, ok := fault(m.Conditions); ok {
			add(slot, growthFailing(m.Path, c))
		}
		if key := n.Node.ID + "/" + slot; a.state.Firing[key] != nil && notKnownSafe(outlook) {
			f.held[key], inDanger = true, inDanger || a.state.Firing[key].Kind == KindWillFill
		}
	}
	if found, ok := a.examinePause(n, now); ok {
		found.holding = found.holding || inDanger // the mount's own alert says so
		add("paused", found)
	}
	if inDanger {
		f.held[n.Node.ID+"/node"], f.held[n.Node.ID+"/paused"] = true, true
	}
}

// notKnownSafe says that a mount shows no danger, and is not known to be safe either.
func notKnownSafe(o api.Outlook) bool {
	blocker, blocked := o.Blocker()
	return o.Mount.Usage == nil || blocked && (blocker.Name != "paused" || o.Mount.Usage.Percent() >= nearlyFullPercent)
}

// willFill waits for at most a quarter of the time that is left.
func willFill(o api.Outlook, danger api.Condition) finding {
	found := finding{Alert: api.Alert{
		Kind: KindWillFill, Severity: api.Critical, Path: o.Mount.Path, Since: danger.Since, Summary: danger.Cause, Cure: danger.Cure,
	}}
	if u := o.Mount.Usage; danger.Name == api.ConditionFull {
		found.latest = new(time.Duration(0))
	} else if u != nil && u.SecondsToFull != nil {
		left := time.Duration(*u.SecondsToFull * float64(time.Second))
		found.latest, found.Summary = new(left/4), fmt.Sprintf("%s, with about %s left", found.Summary, roughly(left))
	}
	if blocker, _ := o.Blocker(); blocker.Cause != "" {
		found.Summary += ": " + blocker.Cause
	}
	return found
}

func roughly(d time.Duration) string {
	if d < 2*time.Minute {
		return fmt.Sprintf("%.0f s", d.Seconds())
	}
	return fmt.Sprintf("%.0f min", d.Minutes())
}

func growthFailing(path string, c api.Condition) finding {
	alert := api.Alert{Kind: KindAtMaximum, Severity: api.Critical, Path: path, Since: c.Since, Summary: c.Cause, Cure: c.Cure}
	if c.Name != "at-maximum" {
		alert.Kind, alert.Summary = KindGrowthFailing, fmt.Sprintf("%s cannot grow (%s): %s", path, c.Name, c.Cause)
	}
	return finding{Alert: alert}
}

func (a *Alerter) examinePause(n NodeView, now time.Time) (finding, bool) {
	if !n.Node.Paused && !slices.ContainsFunc(n.Mounts, func(m api.Mount) bool { return m.Paused }) {
		return finding{}, false
	}
	since := cmp.Or(n.PausedSince, now)
	alert := api.Alert{
		Kind: KindPaused, Severity: api.Warning, Since: since,
		Summary: "paused since " + stamp(since), Cure: "resume it, on the dashboard or with agentctl",
	}
	return finding{Alert: alert, holding: a.settings.PausedFor == 0 || now.Sub(since) < a.settings.PausedFor}, true
}

func fault(conditions []api.Condition) (api.Condition, bool) {
	if i := slices.IndexFunc(conditions, api.Condition.IsFault); i >= 0 {
		return conditions[i], true
	}
	return api.Condition{}, false
}

// urgency orders the kinds that can share a key. An alert is sent again only when this rises.
func urgency(kind string) int {
	return slices.Index([]string{
		KindBudgetForecast, KindOverBudget, KindBudgetEnforced, KindPaused, KindAtMaximum, KindGrowthFailing, KindWillFill,
	}, kind)
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:8])
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 MST") }
