package scaler

import (
	"slices"
	"strings"

	"highwater/internal/api"
	"highwater/internal/warehouse"
)

// The conditions that the policy does not know of.
const (
	targetFailing  = "target-failing"
	drainFailing   = "drain-failing"
	hookFailing    = "hook-failing"
	stalled        = "stalled"
	settingIgnored = "setting-ignored"
)

func trouble(name, cause string) api.Condition {
	return api.Condition{Name: name, Severity: severityOf(name), Cause: cause, Cure: cureOf(name)}
}

// severityOf is critical where queries can wait without end, and a warning where it only costs money.
func severityOf(name string) api.Severity {
	if slices.Contains([]string{warehouse.DemandUnknown, warehouse.SupplyUnknown, warehouse.StartFailed, targetFailing, stalled}, name) {
		return api.Critical
	}
	return api.Warning
}

func cureOf(name string) string {
	return map[string]string{
		warehouse.DemandUnknown: "check the engine, and the address and credentials under source; " +
			"meanwhile agentctl warehouse pin sets the groups by hand",
		warehouse.SupplyUnknown:   "check the address, the names and the permissions under target",
		warehouse.OtherAutoscaler: "remove the other autoscaler, or take the warehouse out of the server's settings",
		warehouse.StartSlow:       "look at the group's pods or instances, and at the capacity and quota for them",
		warehouse.StartFailed: "look at the group's pods or instances, and at the capacity and quota for them; " +
			"if starts are only slow, raise start_timeout",
		warehouse.DrainStuck:     "end the queries or the hook that hold the group, or set drain_deadline",
		warehouse.DrainForced:    "if queries must not be killed, raise drain_deadline or remove it",
		warehouse.KeptMount:      "move the data and stop keeping the mount, or set stop_kept to leave its volumes behind",
		warehouse.CannotDrain:    "give the group a way to drain: a preStop hook on its pods, or a drain_hook",
		warehouse.AtMaximum:      "if queries wait too long, raise max_groups with agentctl warehouse set",
		warehouse.QueriesWaiting: "end the override that holds them up: agentctl warehouse show names it",
		settingIgnored:           "change the key with agentctl warehouse set, or leave it to the file with agentctl warehouse unset",
		warehouse.EngineLimit:    "if queries wait too long, raise the limit in the engine",
		targetFailing:            "check that the server may scale what is named under target",
		drainFailing:             "check that the source's user may shut workers down, and that the server can reach them",
		hookFailing:              "call the drain_hook by hand, as the server's user, to see what it says",
		stalled: "see in the server's log why no decision is stored, " +
			"and check that every replica has this warehouse in its settings",
	}[name]
}

// conditionsOf lists the worst first. One that goes on keeps its start.
func conditionsOf(d warehouse.Decision, drainErrors, before []api.Condition) []api.Condition {
	all := append([]api.Condition{}, drainErrors...)
	for _, c := range d.Conditions {
		shown := trouble(c.Kind, c.Message)
		if shown.Name = strings.ReplaceAll(c.Kind, "_", "-"); !c.Fault {
			shown.Severity = api.Info
		}
		all = append(all, shown)
	}
	for i := range all {
		all[i].Since = d.At.UTC()
		if old := slices.IndexFunc(before, func(c api.Condition) bool { return c.Name == all[i].Name }); old >= 0 {
			all[i].Since = before[old].Since
		}
	}
	slices.SortStableFunc(all, func(a, b api.Condition) int { return b.Severity.Rank() - a.Severity.Rank() })
	return all
}
