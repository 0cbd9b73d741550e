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

func TestAnAdminFindsANodeAndOperatesIt(t *testing.T) {
	r := start(t)
	r.simulate(4, 2*time.Hour)
	before := r.node("batch-004")
	r.LogIn(r.token("oncall", api.RoleAdmin))
	r.WaitChart()
	r.FindNode("batch-004")
	r.WaitChart()
	contains(t, r.Text(), "simulated", "/scratch", "Forecast", "vol-")

	r.Expect("status of 422")
	for size, want := range map[string]string{"10": "has no unit", "9 TiB": "past the maximum", "10 GiB": "Nothing has changed"} {
		text, ok := r.Preview(size)
		contains(t, text, want)
		r.holds(fmt.Sprintf(`document.querySelector("[name=buy]").ariaDisabled === "%t"`, !ok))
		r.Press(kb.Escape)
		r.Wait(`!document.querySelector("dialog")`)
	}
	if got := r.node("batch-004").Size; got != before.Size {
		t.Fatalf("previews took the node from %s to %s", before.Size, got)
	}

	grown := (before.Size + 10*api.GiB).String()
	contains(t, r.Expand("10 GiB"), "Growing the xfs filesystem", "Done.", "to "+grown)
	r.WaitText("Growth: manual", "→ "+grown, "expand /scratch by 10 GiB")
	r.run(`document.querySelector(".plot").focus()`)
	r.Press(kb.End)
	contains(t, browser.Eval[string](r.Browser, `document.querySelector(".tip").innerText`), "→ "+grown+", manual trigger", "lvextend")
	r.Press(kb.Escape)
	r.Click(".timing summary")
	r.WaitText("lvextend")

	r.Click("[name=pause]")
	r.WaitText("Resume growth")
	r.Wait(`document.querySelector("[name=pause]").ariaDisabled === "false"`)
	r.Click("[name=pause]")
	r.WaitText("Pause growth", "growth resumed")

	r.Click("[name=remove]")
	r.Click("dialog .danger")
	r.WaitText("3 nodes")
	r.Go("/audit")
	contains(t, r.Text(), "oncall", "batch-004", "expand")
	r.Expect("status of 404")
	r.Go("/nodes/" + before.ID)
	contains(t, r.Text(), "Not found")
}

func TestAViewerCanChangeNothing(t *testing.T) {
	_, aws := withOrphans(t, "/data")
	r := start(t, aws)
	r.simulate(2, time.Hour)
	r.LogIn(r.token("vi", api.RoleViewer))
	r.FindNode("etl-001")
	r.WaitChart()
	if n := r.Count(`[name=expand], [name=pause], [name=remove], a[href="/access"], a[href="/audit"]`); n != 0 {
		t.Errorf("a viewer sees %d controls", n)
	}
	r.Expect("status of 403")
	status := browser.Eval[int](r.Browser, `fetch("/api/v1" + location.pathname + "/commands", {
		method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify({verb: "expand", by: "10GiB"}),
	}).then((reply) => reply.status)`)
	if status != 403 {
		t.Errorf("a viewer's expand got %d", status)
	}
	r.Go("/orphans")
	r.WaitText("/spill")
	r.holds(`!document.querySelector("main button")`)
	r.Go("/access")
	contains(t, r.Text(), "for admins")
}

func TestDeletingKeptOrphansTakesConsent(t *testing.T) {
	cloud, aws := withOrphans(t, "/data")
	r := start(t, aws)
	r.LogIn(r.token("oncall", api.RoleAdmin))
	r.Go("/orphans")
	r.Click(`[name=delete][aria-label*="/data"]`)
	r.WaitText("This is kept data", "Destroy the kept data of /data", "750 GiB")
	r.Click("dialog .danger")
	r.holds(`document.activeElement.matches("dialog input:invalid")`)
	if n := len(cloud.Volumes()); n != 3 {
		t.Fatalf("%d volumes are left without consent", n)
	}
	r.Click("dialog input")
	r.Click("dialog .danger")
	r.Wait(`!document.querySelector("dialog") && document.querySelectorAll("tbody tr").length === 1`)
	if left := cloud.Volumes(); len(left) != 1 || left[0].SizeGiB != 120 {
		t.Errorf("left: %+v", left)
	}
}

func TestFromEmptyPagesToTheFirstNode(t *testing.T) {
	r := start(t)
	r.Expect("status of 401")
	r.Type("#token", "wrong"+kb.Enter)
	r.WaitFor("#problem")
	r.LogIn(r.token("oncall", api.RoleAdmin))
	for _, path := range []string{"/nodes", "/events", "/"} {
		r.Go(path)
		contains(t, r.Text(), "Enrol the first node", "url: "+r.server.URL(), "token_file:")
	}
	r.Click(`main a[href^="/access"]`)
	r.Type("input[name=name]", "workers"+kb.Enter)
	r.WaitFor("dialog pre")
	secret := strings.TrimSpace(browser.Eval[string](r.Browser, `document.querySelector("dialog pre").textContent`))
	r.Go("/orphans")
	contains(t, r.Text(), "no AWS access", "regions:")
	r.Go("/warehouses")
	example := browser.Eval[string](r.Browser, `document.querySelector("[aria-label='Copy the settings']").previousSibling.textContent`)
	if parsed, err := settings.Parse([]byte(example)); err != nil || len(parsed.Warehouses) != 1 {
		t.Errorf("the example does not work as pasted: %v\n%s", err, example)
	}

	r.Go("/nodes")
	r.check(r.admin.As(secret).Enrol(r.ctx,
		api.Enrolment{Name: "first", Instance: "i-0123456789abcdef0", Secret: strings.Repeat("s3cret", 9)}))
	r.Click("a.name")
	r.WaitText("This node watches no mount", "Nobody has sent this node a command")
	r.Go("/events")
	contains(t, r.Text(), "No events yet")
	r.Go("/nodes?q=second")
	contains(t, r.Text(), "No node matches")
}

func TestHostileTextStaysText(t *testing.T) {
	markup := func(id string) string { return `"'><img src=x id=` + id + ` onerror=alert(1)>&amp;#?%` }
	name, cluster, path, message := markup("name"), markup("cluster"), "/"+markup("path"), markup("message")
	_, aws := withOrphans(t, path)
	r := start(t, aws)
	node := r.reportOnce(name, api.Report{
		State: &api.NodeState{Cluster: cluster, Status: api.Status{Version: message, Mounts: []api.Mount{{
			Path: path, VG: message, Activity: message, MaxBytes: api.TiB, Volumes: []api.Volume{{ID: message, Type: "gp3", GiB: 100}},
			Conditions: []api.Condition{{Name: "at-maximum", Severity: api.Critical, Cause: message, Cure: message, Since: time.Now()}},
		}}}},
		Samples: []api.Sample{{Path: path, Size: 100 * api.GiB, Used: 95 * api.GiB, Rate: api.MiB}},
		Events: []api.Event{{
			ID: "1", Time: time.Now(), Path: path, Kind: api.EventGrow, Message: message, To: 100 * api.GiB,
			Cause: &api.Cause{Trigger: message}, Steps: []api.Step{{Name: message, Seconds: 1}},
		}},
	})
	_, err := r.admin.Order(r.ctx, node.ID, api.CommandRequest{Verb: api.Pause, Path: path})
	r.check(err)
	r.LogIn(r.token(markup("token"), api.RoleAdmin))
	shows := func(texts ...string) {
		t.Helper()
		r.WaitText(texts...)
		r.holds(`!document.querySelector("[onerror], img[src=x]")`)
	}
	for page, texts := range map[string][]string{
		"/": {name, cluster, message}, "/nodes": {name, cluster}, "/events": {name, path, message},
		"/orphans": {path}, "/audit": {name}, "/access": {markup("token")},
	} {
		r.Go(page)
		shows(texts...)
	}
	r.FindNode(name)
	shows(name, cluster, path, message)
	r.WaitChart()
	r.Click("[name=expand]")
	shows("Expand " + path)
	r.Press(kb.Escape)
	r.Click(".facts a") // the cluster goes through a query
	shows("1 node found", name)
}
