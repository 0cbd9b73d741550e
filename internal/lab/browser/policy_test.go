//go:build services

package browser_test

import (
	"testing"
	"time"

	"highwater/internal/api"
)

func TestPolicyAndBudgets(t *testing.T) {
	r := start(t)
	r.simulate(20, time.Hour)
	r.LogIn(r.token("ann", api.RoleAdmin))
	r.Go("/policy")
	r.WaitText("no policy", "No budget")
	r.Click(`a[href="/policy?cluster=etl"]`)
	r.Expect("422")
	r.Type(`[name="max_size"]`, "100")
	r.Click(`[name="preview"]`)
	r.WaitText("has no unit")
	r.Type(`[name="max_size"]`, "2t")
	r.Type(`[name="max_used"]`, "60")
	r.Click(`[name="preview"]`)
	r.WaitText("Save version 1?", "max_size from 8 TiB to 2 TiB", "would buy about", "set by init or adopt")
	r.fits("policy-preview")
	r.Click("dialog .primary")
	r.WaitText("Version 1, saved by ann", "9 taken", "1 overrides")
	r.holds(`document.querySelector('[name="max_size"]').value === "2 TiB"`)

	r.Click(`[aria-label="Budgets"] .aside button`)
	r.Type(`[name="dollars"]`, "25")
	r.Click(`[name="enforce"]`)
	r.WaitText("writes may fail")
	r.fits("budget-dialog")
	r.Click("dialog .primary")
	r.WaitText("$25.00", "will be spent")
	r.fits("policy")
	r.Go("/policy")
	r.WaitText("version 1", "$25.00")
	r.fits("policies")
	r.Click(`[aria-label="Remove the budget of etl"]`)
	r.Click("dialog .danger")
	r.WaitText("No budget")

	r.Go("/policy?cluster=etl")
	r.Click(`[aria-label="Roll back to version 0"]`)
	r.WaitText("max_size from 2 TiB to 8 TiB")
	r.Click("dialog .primary")
	r.WaitText("Version 2, saved by ann", "10 taken")

	r.LogIn(r.token("bob", api.RoleViewer))
	r.Go("/policy?cluster=etl")
	r.WaitText("Version 2")
	r.holds(`!document.querySelector("main button")`)
}
