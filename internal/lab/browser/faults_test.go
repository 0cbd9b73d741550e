//go:build services

package browser_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"highwater/controlplane/settings"
	"highwater/internal/api"
	"highwater/internal/lab/browser"
)

// quietNode enrols a node of the cluster etl, which fetches no command. Its /data has 100 GiB.
func (r *rig) quietNode(used api.Size, paused bool) api.Node {
	r.t.Helper()
	return r.reportOnce("db", api.Report{
		State: &api.NodeState{Cluster: "etl", Status: api.Status{Mounts: []api.Mount{{
			Path: "/data", Filesystem: "xfs", Paused: paused, MaxBytes: api.TiB,
			Volumes: []api.Volume{{ID: "vol-0abc123def456", Type: "gp3", GiB: 100}},
		}}}},
		Samples: []api.Sample{{Path: "/data", Size: 100 * api.GiB, Used: used}},
	})
}

func TestANodeThatNeedsAttentionSaysWhyAndCanBeFound(t *testing.T) {
	r := start(t)
	node := r.quietNode(98*api.GiB, true)
	r.LogIn(r.token("oncall", api.RoleAdmin))
	contains(t, browser.Eval[string](r.Browser, `document.querySelector("[aria-label='Needs attention']").innerText`), "nearly-full", "paused")
	r.Go("/nodes/" + node.ID)
	contains(t, r.Text(), "/data is 98% full, with 2 GiB free, and cannot grow (paused)", "will not grow by itself", "Cure: resume it")
	r.fits("nearly-full")

	r.Expect("status of 422")
	r.Click("[name=expand]")
	r.run(`const mode = document.querySelector("dialog select"); mode.value = "to"; mode.dispatchEvent(new Event("change"))`)
	r.Type("dialog input[name=size]", "50 GiB"+kb.Enter)
	r.WaitText("/data has 100 GiB already, which is more than 50 GiB")
	r.holds(`document.querySelector("[name=buy]").ariaDisabled === "true"`)

	r.Go("/nodes?q=VOL-0abc123def456")
	contains(t, r.Text(), "1 node found")
	r.Go("/nodes?q=" + strings.Repeat("long+", 200))
	contains(t, r.Text(), "No node matches")

	for _, width := range []int64{320, 390, 600, 800, 1000} {
		r.Resize(width, 800)
		r.Go("/nodes?sort=cost")
		r.shoot(fmt.Sprint("sorted-", width))
		r.holds(`document.querySelector("td[data-label='A month']").checkVisibility()`)
		r.holds(`[...document.querySelectorAll(".top nav a")].every((a) =>
			a.getBoundingClientRect().right <= innerWidth && a.scrollWidth <= a.clientWidth) && document.body.scrollWidth <= innerWidth`)
	}
}

func TestAPauseIsFollowedThroughAnOutageAReloadAndItsExpiry(t *testing.T) {
	r := start(t, func(s *settings.Settings) { s.CommandLifetime = 5 * time.Second })
	node := r.quietNode(50*api.GiB, false)
	r.LogIn(r.token("oncall", api.RoleAdmin))
	r.Go("/nodes/" + node.ID)

	r.run(`var online = fetch; window.fetch = () => Promise.reject(new TypeError("offline"))`)
	r.Click("[name=pause]")
	r.WaitText("The server cannot be reached", "The server did not answer at")
	r.run(`window.fetch = online`)
	r.WaitText("is back now")
	r.holds(`!/cannot be reached|did not answer/.test(document.body.innerText)`)

	r.Click("[name=pause]")
	r.WaitText("Waiting for the node")
	r.Go("/nodes/" + node.ID)
	r.Wait(`/pause \/data · sent by oncall/.test(document.querySelector(".mount").innerText)`)
	r.shoot("waiting")
	r.Wait(`document.querySelector(".mount").innerText.includes("Expired. The node did not fetch the command")`)

	r.Go("/audit")
	r.holds(`/pause.*expired.*did not fetch/s.test(document.querySelector("tbody tr").innerText)`)
	r.fits("audit-expired")
	r.Click("tbody a")
	r.WaitFor("[aria-label=Command] [data-state=expired]")
	r.fits("linked-command")
}

func TestAnExpandPastABudgetTakesASecondDecision(t *testing.T) {
	r := start(t)
	r.simulate(1, time.Hour)
	r.LogIn(r.token("oncall", api.RoleAdmin))
	r.FindNode("etl-001")
	// The page's side of the contract: 402 for a purchase without the override. All else reaches the server.
	r.run(`var server = fetch; window.fetch = (url, init) => /"dry_run":false,"over_budget":false/.test(init.body)
		? Promise.resolve(new Response('{"detail": "the budget of etl, $100 a month, is spent"}', {status: 402})) : server(url, init)`)
	r.Preview("10 GiB")
	r.Click("dialog [name=buy]")
	r.WaitText("The budget of etl, $100 a month, is spent.", "Expand anyway")
	r.fits("over-budget")
	r.Click("dialog [name=anyway]")
	r.WaitFor("#outcome [data-state=succeeded]")
	r.Go("/audit")
	r.holds(`/by 10 GiB, overriding the budget.*succeeded/s.test(document.querySelector("tbody tr").innerText)`)
}
