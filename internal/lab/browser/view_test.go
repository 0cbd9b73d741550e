//go:build services

package browser_test

import (
	"net/url"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"highwater/internal/api"
	"highwater/internal/lab/browser"
)

func (r *rig) names() []string {
	return browser.Eval[[]string](r.Browser, `[...document.querySelectorAll("a.name")].map((a) => a.textContent)`)
}

// zoom is the length of the range that the URL fixes.
func (r *rig) zoom() time.Duration {
	u, err := url.Parse(r.Location())
	r.check(err)
	from, _ := strconv.Atoi(u.Query().Get("from"))
	to, _ := strconv.Atoi(u.Query().Get("to"))
	return time.Duration(to-from) * time.Second
}

func TestASharedLinkRestoresTheView(t *testing.T) {
	r := start(t)
	r.simulate(12, 6*time.Hour)
	r.LogIn(r.token("oncall", api.RoleAdmin))
	r.Go("/nodes?per_page=2")
	r.Type("[name=q]", "etl"+kb.Tab+"e")
	r.WaitText("6 nodes found")
	r.Click("th:first-child button")
	r.Click("th:first-child button")
	r.Click(".pager button:last-child")
	r.Wait(`document.querySelector("a.name").textContent === "etl-007"`)
	list := r.Location()

	r.FindNode("etl-001")
	r.Click(".segments button:nth-child(3)")
	r.WaitChart()
	r.Drag(".u-over", 0.2, 0.5)
	r.Wait(`location.search.includes("from=")`)
	if got := r.zoom(); got < 100*time.Minute || got > 140*time.Minute {
		t.Errorf("a drag across 30%% of six hours and the forecast zoomed to %s", got)
	}
	chart, zoomed := r.Location(), browser.Eval[string](r.Browser, `document.querySelector(".zoom span").textContent`)

	other := browser.Open(t, r.server.URL())
	other.Go(list)
	other.LogIn(r.token("vi", api.RoleViewer))
	if r.Browser = other; !slices.Equal(r.names(), []string{"etl-007", "etl-005"}) {
		t.Errorf("%s shows %v", list, r.names())
	}
	r.holds(`document.querySelector("[name=q]").value === "etl" && document.querySelector("[name=cluster]").value === "etl"`)
	r.holds(`document.querySelector("[aria-sort=descending]").textContent === "Node"`)
	r.Go(chart)
	r.WaitChart()
	contains(t, r.Text(), zoomed)
	r.Click(".zoom button:last-child")
	r.Wait(`document.querySelector("[aria-pressed=true]")?.textContent === "6h"`)
	r.run("history.back()")
	r.WaitText(zoomed)
}

func TestTheKeyboardIsEnough(t *testing.T) {
	r := start(t)
	r.simulate(4, 5*time.Hour) // well within the range of six hours
	tabTo := func(selector string) {
		t.Helper()
		for range 40 {
			if r.Press(kb.Tab); r.Count(selector+":focus-visible") == 1 {
				return
			}
		}
		t.Fatalf("Tab does not reach %s", selector)
	}
	r.WaitFor("#token:focus")
	r.Press(r.token("oncall", api.RoleAdmin) + kb.Enter)
	r.WaitChart()
	tabTo(`nav a[href="/nodes"]`)
	r.Press(kb.Enter)
	r.WaitFor("[name=q]")
	r.Press("/" + kb.Backspace + "trino") // unlike a keyboard, chromedp types a key even if the page has taken it
	r.WaitText("1 node found")
	tabTo("a.name")
	r.Press(kb.Enter)
	r.WaitChart()

	tabTo(".plot")
	r.Press(kb.End + kb.ArrowLeft)
	r.WaitFor(".tip")
	r.holds(`/Capacity [\d.]+ .iB\. Used [\d.]+ .iB/.test(document.getElementById("spoken").textContent)`)
	if r.Press("+"); r.zoom() != 3*time.Hour {
		t.Errorf("plus zoomed six hours to %s", r.zoom())
	}
	if r.Press("0"); r.zoom() != 0 {
		t.Errorf("0 left the zoom at %s", r.zoom())
	}

	tabTo("[name=expand]")
	r.Press(kb.Enter)
	r.WaitFor("dialog input:focus")
	r.Press("5G" + kb.Enter)
	r.WaitText("Nothing has changed")
	tabTo("[name=buy]")
	r.Press(kb.Enter + kb.Enter)
	r.WaitText("Done.")
	r.Press(kb.Escape)
	r.WaitFor("[name=expand]:focus")
	r.waitUpdates("commands")
	if n := r.Count(`[aria-label="Recent commands"] tbody tr`); n != 2 {
		t.Errorf("%d commands, want the preview and one purchase", n)
	}
}

func TestLiveUpdatesKeepTheReadersPlaceAndOwnUpToTrouble(t *testing.T) {
	r := start(t)
	r.simulate(4, 2*time.Hour)
	node := r.node("etl-001")
	r.LogIn(r.token("oncall", api.RoleAdmin))
	r.Click("#theme")
	r.Click("#theme")
	r.Go("/nodes/" + node.ID)
	r.holds(`getComputedStyle(document.documentElement).colorScheme === "dark"`)
	r.WaitChart()
	r.Drag(".u-over", 0.6, 0.8)
	r.Wait(`location.search.includes("from=")`)
	zoomed := r.Location()
	r.run(`document.querySelector("[name=pause]").focus(); getSelection().selectAllChildren(document.querySelector("h1 bdi"))`)
	r.Hover(".u-over", 0.5)
	_, err := r.admin.Order(r.ctx, node.ID, api.CommandRequest{Verb: api.Pause})
	r.check(err)
	r.WaitText("Resume growth", "growth paused")
	r.holds(
		`document.activeElement.name === "pause" && getSelection().toString() === "etl-001" && document.querySelector(".tip").checkVisibility()`)
	contains(t, r.Location(), zoomed)

	hide := `Object.defineProperty(document, "hidden", {configurable: true, ` +
		`value: hidden}); document.dispatchEvent(new Event("visibilitychange"))`
	r.run(`var hidden = true; ` + hide + `; var hiddenAt = performance.now(); performance.clearResourceTimings()`)
	time.Sleep(2 * reloadEvery)
	r.holds(`!performance.getEntriesByType("resource").some((e) => e.startTime > hiddenAt && e.name.endsWith(location.pathname))`)
	r.run(`hidden = false; ` + hide)
	r.WaitFor("body[data-state=live]")

	r.Expect("status of 401", "status of 503", "net::ERR_")
	r.Go("/access")
	r.Click(`[aria-label="Revoke oncall"]`)
	r.Click("dialog .danger")
	r.WaitText("Your session has ended")
	r.Click("#trouble a")
	r.WaitFor("#token")
	r.LogIn(r.token("deputy", api.RoleAdmin))
	r.stop()
	r.WaitText("The server cannot be reached", "This page shows what was known at", "deputy", "Not live")
}

func TestEveryPageFitsItsWindow(t *testing.T) {
	_, aws := withOrphans(t, "/data")
	r := start(t, aws)
	r.fits("login")
	r.LogIn(r.token("oncall", api.RoleAdmin))
	r.fits("empty")
	r.simulate(24, 24*time.Hour)
	r.FindNode("trino-002")
	r.Expand("20 GiB")
	r.WaitText("Growth: manual")
	r.fits("node")
	r.Hover(".u-over", 0.5)
	r.shoot("hover")
	r.Click(".segments button:nth-child(2)")
	r.waitUpdates("commands")
	r.Hover(".u-over", 0.87)
	r.shoot("hour")
	r.Preview("50 GiB")
	r.fits("expand")
	for _, page := range [][3]string{
		{"fleet", "/", ".alerts li"}, {"nodes", "/nodes", "td"}, {"trouble", "/nodes/" + r.node("etl-005").ID, ".notice"},
		{"shrinking", "/nodes/" + r.node("etl-011").ID, ".nabla"},
		{"cluster", "/?cluster=etl&range=30d", "canvas"}, {"no-warehouses", "/warehouses", ".welcome"},
		{"events", "/events", "td"}, {"audit", "/audit", "td"}, {"access", "/access", "td"}, {"orphans", "/orphans", "td"},
	} {
		r.Go(page[1])
		r.WaitFor(page[2])
		r.fits(page[0])
	}
	r.Click(`[name=delete][aria-label*="/data"]`)
	r.fits("delete")
}
