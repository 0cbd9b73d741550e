//go:build services

package browser_test

import (
	"testing"
	"time"

	"highwater/internal/api"
)

func TestAFullMountIsCriticalOnEveryPage(t *testing.T) {
	r := start(t)
	report := func(m api.Mount, s api.Sample, events ...api.Event) api.Report {
		m.Path, m.Filesystem, m.MaxBytes, s.Path, s.Size = "/data", "xfs", api.TiB, "/data", 100*api.GiB
		return api.Report{State: &api.NodeState{Status: api.Status{Mounts: []api.Mount{m}}}, Samples: []api.Sample{s}, Events: events}
	}
	failing := api.Condition{Name: "ec2-unreachable", Severity: api.Warning, Cause: "EC2 does not answer", Cure: "check the route"}
	filled := api.Event{ID: "e", Time: time.Now(), Path: "/data", Kind: api.EventFull, Message: "is full, and cannot grow (ec2-unreachable)"}
	node := r.reportOnce("db", report(api.Mount{Conditions: []api.Condition{failing}}, api.Sample{Used: 100*api.GiB - api.MiB}, filled))
	r.LogIn(r.token("oncall", api.RoleViewer))
	r.WaitText("will-fill", "/data is full, and cannot grow (ec2-unreachable)")
	r.fits("full-fleet")
	r.Go("/nodes")
	r.Wait(`document.querySelectorAll("td .badge.critical").length === 1`)
	r.holds(`[...document.querySelectorAll("td")].some((td) => td.textContent === "now")`)
	r.Go("/nodes/" + node.ID)
	r.WaitText("full now")
	r.holds(`document.querySelector(".notice.critical").textContent.includes("/data is full")`)
	r.holds(`!!document.querySelector("td .badge.critical")`)
	r.fits("full-node")
}
