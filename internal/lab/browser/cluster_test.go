//go:build services

package browser_test

import (
	"net/url"
	"testing"
	"time"

	"highwater/controlplane/settings"
	"highwater/internal/api"
)

func TestAClusterIsPausedWithAnOutcomeForEachNode(t *testing.T) {
	r := start(t, func(s *settings.Settings) { s.CommandLifetime = 6 * time.Second })
	r.simulate(4, time.Hour)
	r.quietNode(50*api.GiB, false)
	r.LogIn(r.token("oncall", api.RoleAdmin))
	r.holds(`!document.querySelector("[name=pause-cluster]")`)
	r.Go("/?cluster=etl")
	r.Click("[name=pause-cluster]")
	r.WaitText("Pause 3 nodes")
	r.shoot("pause-cluster")
	r.Click("dialog .danger")
	r.WaitText("Command to etl")
	r.Go("/")
	r.Click(`.notice a[href*="command="]`)
	r.WaitText("Not every node took it. 2 succeeded, 1 expired.", "growth paused")
	r.holds(`document.querySelector("[aria-label='Outcome on each node'] a").textContent === "db"`)
	r.fits("cluster-command")
	r.listed(url.Values{"condition": {"paused"}, "cluster": {"etl"}}, 2)

	r.Go("/audit")
	r.holds(`[...document.querySelectorAll("tbody tr")].filter((row) => row.innerText.includes("pause")).length === 1`)
	r.Click("tbody a")
	r.WaitText("Command to etl")
	r.Click("[name=resume-cluster]")
	r.Click("dialog .primary")
	r.WaitText("growth resumed")
	r.listed(url.Values{"condition": {"paused"}, "cluster": {"etl"}}, 0)
}
