package alerts

import (
	"time"

	"highwater/internal/api"
)

// examineWarehouse gives each condition that needs a person an alert of its own.
func (a *Alerter) examineWarehouse(f findings, w api.Warehouse, now time.Time) {
	add := func(c api.Condition) {
		kind := KindWarehouseStuck
		if c.Severity == api.Critical {
			kind = KindWarehouseFailing
		}
		f.add(finding{Alert: api.Alert{
			Key: "fleet/warehouse/" + w.Name + "/" + c.Name, Kind: kind,
			Severity: c.Severity, Since: c.Since, Warehouse: w.Name, Simulated: w.Simulated,
			Summary: "Warehouse " + w.Label() + ", " + c.Name + ": " + c.Cause, Cure: c.Cure,
		}})
	}
	for _, c := range w.Conditions {
		if c.Severity.Rank() > 0 {
			add(c)
		}
	}
	if set, limit := w.Control.StampOf(api.ControlPause), a.settings.PausedFor; w.Control.Paused && set != nil &&
		limit > 0 && now.Sub(set.Since) >= limit {
		add(api.Condition{
			Name: "left-paused", Severity: api.Warning, Since: set.Since,
			Cause: "paused since " + stamp(set.Since), Cure: "run agentctl warehouse unpause " + w.Name,
		})
	}
}
