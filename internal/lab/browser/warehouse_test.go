//go:build services

package browser_test

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"highwater/controlplane/settings"
	"highwater/internal/api"
	"highwater/internal/lab/simwarehouse"
)

const beat = 200 * time.Millisecond

// withWarehouse gives the server a simulated warehouse, which is suspended.
func withWarehouse(t *testing.T, name string) (*simwarehouse.Warehouse, func(*settings.Settings)) {
	t.Helper()
	cloud := simwarehouse.NewCloud()
	t.Cleanup(cloud.Close)
	for name, value := range cloud.Env() {
		t.Setenv(name, value)
	}
	engine := simwarehouse.Start(cloud, name, beat)
	t.Cleanup(engine.Close)
	parsed, err := settings.Parse([]byte("warehouses:" + engine.Settings()))
	if err != nil {
		t.Fatal(err)
	}
	return engine, func(s *settings.Settings) { s.Warehouses = parsed.Warehouses }
}

func TestAnAdminWatchesAWarehouseAndOverridesIt(t *testing.T) {
	const markup = `"'><img src=x onerror=alert(1)>&amp;`
	engine, warehouse := withWarehouse(t, "bi")
	r := start(t, warehouse)
	engine.Enrol(r.server.URL(), r.token("executors", api.RoleEnrol))
	r.LogIn(r.token(markup, api.RoleAdmin))
	r.Go("/warehouses")
	r.WaitText("simulated", "suspended", "0 of 4")
	r.fits("warehouses")
	r.Click("a.name")
	r.WaitText("No group has a node now")

	engine.Submit(time.Hour)
	r.WaitText("0 → 1", "so it resumes", "1 running", "bi-001", "always up")
	r.WaitChart()
	r.Click(".why summary")
	r.WaitText("Smoothed load")

	engine.FailLaunches(2, markup)
	r.Click("[name=pin]")
	r.WaitFor("dialog input:focus")
	r.Press("9" + kb.Enter)
	r.holds(`document.activeElement.matches("dialog input:invalid")`)
	r.Type("dialog input", "3")
	r.WaitText("6 executors and 9 slots, for $6.90 an hour")
	r.fits("pin")
	r.Press(kb.Enter)
	r.WaitText("Pinned at 3.", "held at 3 groups", "Set by "+markup)
	r.Wait(`document.querySelectorAll(".tiles [data-state=ready]").length === 2 && ` +
		`document.querySelector(".tiles .trouble")?.textContent.includes("<img src=x")`)
	r.holds(`!document.querySelector("[onerror], img[src=x]") && document.activeElement.name === "pin"`)
	r.WaitText("Failures to get capacity", "Group 2 has not started")
	r.holds(`!document.querySelector("[onerror], img[src=x]")`)
	r.fits("warehouse")

	r.steer("suspend", "No longer pinned at 3", "Running queries finish first")
	r.WaitText("Suspended by hand", "1 draining")
	engine.Finish()
	r.WaitText("all are stopped")
	if got := engine.Tally(); got.Finished != 1 || got.Failed != 0 {
		t.Errorf("suspending did not let the query finish: %+v", got)
	}
	r.steer("resume", "No longer suspended by hand")
	r.steer("pause")
	r.WaitText("Paused.", "Group 2 has not started")

	r.Click("[name=actions]")
	link := r.Location()
	engine.LoseCoordinator()
	r.LogIn(r.token("vi", api.RoleViewer))
	r.Go(link)
	r.WaitText("the source has no fresh reading", "Cure:")
	r.holds(`document.querySelector("[name=actions]").ariaPressed === "true"`)
	r.holds(`!document.querySelector(".present .controls, .override button")`)
	r.fits("warehouse-trouble")
	r.Go("/")
	r.Click(`.alerts a[href="/warehouses/bi"]`)
	r.WaitText("Compute groups")
}
