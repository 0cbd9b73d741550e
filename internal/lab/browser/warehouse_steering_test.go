//go:build services

package browser_test

import (
	"context"
	"fmt"
	"math"
	"net/url"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"highwater/controlplane/settings"
	"highwater/controlplane/store"
	"highwater/internal/api"
	"highwater/internal/lab/browser"
	"highwater/internal/warehouse"
)

const confirmButton = "dialog .buttons :last-child"

// steer double-clicks a control, checks what its dialog says, and double-clicks to agree.
func (r *rig) steer(verb string, says ...string) {
	r.t.Helper()
	r.DoubleClick("main [name=" + verb + "]:not([aria-disabled=true])")
	r.WaitFor("dialog .effects")
	r.holds(`document.querySelectorAll("dialog").length === 1`)
	r.dialogSays(says...)
	r.agree()
}

func (r *rig) dialogSays(texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		r.Wait(fmt.Sprintf(`document.querySelector("dialog")?.innerText.includes(%q)`, text))
	}
}

func (r *rig) agree() {
	r.t.Helper()
	r.DoubleClick(confirmButton)
	r.Wait(`!document.querySelector("dialog")`)
}

// overrides waits until the notices are of these states and settings.
func (r *rig) overrides(want string) {
	r.t.Helper()
	r.Wait(fmt.Sprintf(`[...document.querySelectorAll(".override")].map((e) => e.dataset.verb ?? e.dataset.key).join(" ") === %q`, want))
}

// steered checks the audit log's entries for warehouses, oldest first.
func (r *rig) steered(want string) {
	r.t.Helper()
	got := browser.Eval[string](r.Browser, `fetch("/api/v1/audit").then((reply) => reply.json()).then(({entries}) =>
		entries.filter((e) => e.target === "bi").map((e) => e.action.split(" ")[0]).reverse().join(" "))`)
	if got != want {
		r.t.Errorf("audited %q, want %q", got, want)
	}
}

func TestEachControlOfAWarehouseItsUndoAndTheirCombinations(t *testing.T) {
	engine, bi := withWarehouse(t, "bi")
	r := start(t, bi)
	r.LogIn(r.token("ann", api.RoleAdmin))
	r.Go("/warehouses/bi")
	for _, verb := range []string{"pin", "suspend", "pause", "observe"} {
		r.steer(verb, "Now ")
		r.overrides(verb)
		r.steer("un"+verb, "No longer ", "which ann set", "follows its policy")
		r.overrides("")
	}

	r.steer("suspend")
	r.steer("pin", "No longer suspended by hand", "Now pinned at 1")
	r.overrides("pin")
	_, err := r.admin.Control(r.ctx, "bi", api.ControlRequest{Verb: api.ControlPause})
	r.check(err)
	r.overrides("pause pin")
	r.holds(`/Set by rig.*no effect while scaling is paused.*Set by ann/s.test(document.querySelector(".present").innerText)`)
	for range 44 {
		engine.Submit(time.Hour)
	}
	r.WaitText("queries-waiting", "are waiting: scaling is paused", "Scaling was paused")
	r.fits("warehouse-paused")
	r.Go("/warehouses")
	r.Wait(`document.querySelector(".figures .sign.warning")?.textContent === "1"`)
	r.fits("warehouses-paused")

	r.Go("/warehouses/bi")
	r.steer("observe", "No longer paused, which rig set", "Still pinned at 1. This is not carried out")
	r.steer("unpin", "Still observe-only")
	r.overrides("observe")
	r.WaitText("Not carried out")
	r.steer("suspend", "This is not carried out")
	r.overrides("observe suspend")

	// What a dialog said is all that its button may do.
	r.Click("[name=resume]")
	r.dialogSays("No longer observe-only", "No longer suspended by hand")
	r.fits("warehouse-resume")
	_, err = r.admin.Control(r.ctx, "bi", api.ControlRequest{Verb: api.ControlPause})
	r.check(err)
	r.Expect("status of 409")
	r.Click(confirmButton)
	r.dialogSays("Someone has changed bi meanwhile")
	r.Press(kb.Escape)
	r.steer("resume", "No longer paused, which rig set", "No longer suspended by hand", "wakes")
	r.overrides("")
	r.WaitText("Scale out", "Not carried out")
	r.steered("pin unpin suspend unsuspend pause unpause observe unobserve suspend pin pause observe unpin suspend pause resume")
}

// yesterday records 20 hours, in whose busiest 40 minutes the warehouse could get no capacity, and gives their middle.
func yesterday(t *testing.T) (time.Time, func(*settings.Settings)) {
	const step = 10 * time.Minute
	begin := time.Now().Truncate(time.Minute).Add(-120 * step)
	round := func(i int) store.Round {
		at, running := begin.Add(time.Duration(i)*step), int(9*math.Pow(math.Sin(float64(i)*math.Pi/120), 4))
		demand, groups := &api.WarehouseDemand{Running: running, WaitP50: new(0.0), WaitP95: new(0.0), WaitMax: new(0.0)}, running/3+1
		r := store.Round{Load: &store.Load{From: at, To: at.Add(step), Demand: demand, Arrivals: new(int64(running * 20))}}
		if i >= 58 && i < 62 {
			demand.Running, demand.Waiting, demand.WaitP95, demand.WaitMax = 6, 5, new(80.0), new(95.0)
			groups, r.Load.WaitCause = 2, warehouse.WaitNoCapacity
		}
		if i == 58 {
			const trouble = "group 2 has not started: InsufficientInstanceCapacity"
			r.Decision = &api.WarehouseDecision{Time: at, From: 3, To: 3, Reason: "5 queries are waiting: " + trouble, StartTrouble: trouble}
		}
		r.Load.Groups, r.Load.HourlyCost, r.Load.FixedHourlyCost = &api.GroupCounts{Ready: groups}, 2.3*float64(groups), 2.3*4
		return r
	}
	return begin.Add(60 * step), func(s *settings.Settings) {
		db, err := store.Open(t.Context(), store.Options{DataDir: s.DataDir})
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		ctx, done := context.WithCancel(t.Context())
		db.Lead(ctx, func(ctx context.Context, lease *store.Lease) {
			defer done()
			for i := range 120 {
				if err := lease.SaveRound(ctx, "bi", round(i)); err != nil {
					t.Error(err)
				}
			}
		})
	}
}

func TestAnAdminExplainsYesterdayAndChangesAWarehousesSettings(t *testing.T) {
	engine, bi := withWarehouse(t, "bi")
	slow, history := yesterday(t)
	r := start(t, bi, history)
	r.LogIn(r.token("ann", api.RoleAdmin))
	r.Go("/warehouses/bi")
	r.WaitText("A group could not be started", "InsufficientInstanceCapacity", "This covers only the 20 h", "With 4 groups always up", "$184.")
	r.holds(`/Saved\s*\$1\d\d\.\d\d \(\d\d%\)/.test(document.body.innerText)`)
	r.Go("/warehouses/bi?" + url.Values{"from": {fmt.Sprint(slow.Unix() - 300)}, "to": {fmt.Sprint(slow.Unix() + 300)}}.Encode())
	r.WaitText("in force as the range began", "5 queries are waiting: group 2 has not started")
	r.Hover(".plot .u-over", 0.5)
	r.WaitText("Why they waited: a group could not be started.")
	r.shoot("warehouse-zoomed")

	r.Go("/warehouses/bi")
	_, err := r.admin.Control(r.ctx, "bi", api.ControlRequest{Verb: api.ControlPin, Groups: new(4)})
	r.check(err)
	for range 12 {
		engine.Submit(time.Hour)
	}
	r.WaitText("4 ready", "12 slots ready")
	r.Expect("status of 400", "status of 422")
	r.Resize(390, 844)
	r.DoubleClick("[name=settings]")
	r.Type("dialog [name=max_groups]", "0"+kb.Enter)
	r.dialogSays("0 is not from 1 to 200")
	r.Type("dialog [name=max_groups]", "3"+kb.Enter)
	r.dialogSays("max_groups: 4 → 3")
	r.holds(`document.querySelector(".outcomes").getBoundingClientRect().bottom < innerHeight`)
	r.shoot("warehouse-preview-phone")
	r.Type("dialog [name=max_groups]", "2")
	r.holds(`!document.querySelector(".outcomes")`)
	r.DoubleClick(confirmButton)
	r.dialogSays("max_groups: 4 → 2", "That drains 2 groups", "Simulated, changed", "An estimate, from 20h", "Save")
	r.fits("warehouse-settings")
	r.agree()
	r.overrides("pin max_groups")
	r.WaitText("overrides the file's 4", "Pinned at 4 but capped at 2.", "but the maximum is 2",
		"2 draining", "With 2 groups always up", "$92.")
	r.fits("warehouse-set")
	engine.Finish()
	r.WaitText("2 of 2")
	if got := engine.Tally(); got.Finished != 12 || got.Failed != 0 {
		t.Errorf("a lower maximum did not let the queries finish: %+v", got)
	}

	r.steer("resume")
	r.overrides("max_groups")
	r.DoubleClick("[name=unset-max_groups]")
	r.dialogSays("max_groups: 2 → 4, as in the file", "Save")
	r.agree()
	r.overrides("")
	r.WaitText("With 4 groups always up")
	r.steered("pin set resume set")
}
