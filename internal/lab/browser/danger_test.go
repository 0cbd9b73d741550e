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

func TestAHoldShowsWithItsLength(t *testing.T) {
	r := start(t)
	held := api.Condition{
		Name: api.ConditionHeld, Severity: api.Warning, Since: time.Now().Add(-23 * time.Second),
		Cure:  "nothing to do; agentctl release lets them go now",
		Cause: "/data is about to run out of space, so its writers wait for the growth, for at most 120 s",
	}
	mount := api.Mount{Path: "/data", Filesystem: "xfs", MaxBytes: api.TiB, Conditions: []api.Condition{held}}
	node := r.reportOnce("db", api.Report{
		State:   &api.NodeState{Status: api.Status{Mounts: []api.Mount{mount}}},
		Samples: []api.Sample{{Path: "/data", Size: 100 * api.GiB, Used: 97 * api.GiB}},
		Events: []api.Event{{
			ID: "e", Time: time.Now(), Path: "/data", Kind: api.EventHoldEnded, Seconds: 41,
			Message: "held its writers for 41.0 s, until the space arrived",
		}},
	})
	r.LogIn(r.token("oncall", api.RoleViewer))
	r.WaitText("writers-held", "its writers wait for the growth")
	r.fits("held-fleet")
	r.Go("/nodes/" + node.ID)
	r.WaitText("hold-ended", "41.0 s")
	r.holds(`/held.*began \d+ s ago/.test(document.querySelector(".notice.warning").textContent)`)
	r.fits("held-node")
}
