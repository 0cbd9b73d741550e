package alerts

import (
	"testing"
	"time"

	"highwater/internal/api"
)

func TestAWarehousesFaultsFireOnceAndClearOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		r.world.PublicURL, r.world.Warehouses = "https://hw.test", []api.Warehouse{{Name: "bi", Simulated: true, Conditions: []api.Condition{
			{Name: "demand-unknown", Severity: api.Critical, Cause: "refused", Cure: "look"}, {Name: "at-maximum", Severity: api.Info},
		}}}
		fired := r.expect(5*time.Minute, "firing warehouse-failing 1")[0]
		r.equal([]string{fired.URL, fired.Alerts[0].Summary},
			[]string{"https://hw.test/warehouses/bi", "Warehouse bi (simulated), demand-unknown: refused"})
		r.restart()
		r.world.Warehouses[0] = api.Warehouse{Name: "bi", Control: api.WarehouseControl{Paused: true, Since: new(time.Now())}}
		toResolve := r.expect(3*time.Hour, "resolved warehouse-failing 1")[0]
		r.equal([]string{toResolve.URL, toResolve.Alerts[0].Summary}, []string{fired.URL, "Over: " + fired.Alerts[0].Summary})
		r.contains(r.expect(2*time.Hour, "firing warehouse-stuck 1")[0].Alerts[0].Cure, "warehouse unpause bi")
	})
}
