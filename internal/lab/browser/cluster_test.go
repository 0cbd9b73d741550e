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

func TestAPersonWithSomeClustersSeesAndCommandsOnlyThose(t *testing.T) {
	r := start(t)
	r.simulate(4, time.Hour)
	logIn := func(role api.Role, clusters ...string) {
		token, err := r.server.CreateToken(r.ctx, api.TokenRequest{Name: "team", Role: role, Clusters: clusters})
		r.check(err)
		r.LogIn(token.Secret)
	}
	logIn(api.RoleAdmin, "etl")
	for _, path := range []string{"/events", "/nodes", "/"} {
		r.Go(path)
		r.WaitText("etl-001")
		r.holds(`document.body.dataset.state === "live" && !/trino|batch/.test(document.querySelector("main").textContent)`)
	}
	r.fits("scoped-fleet")
	r.Click("[name=pause-cluster]")
	r.Click("dialog .danger")
	r.WaitText("Done. 2 succeeded.")
	r.FindNode("etl-001")
	r.WaitText("Resume growth", "Remove this node")
	contains(t, r.Expand("1 GiB"), "Done.")
	r.Expect("status of 404")
	r.Go("/nodes/" + r.node("trino-002").ID)
	contains(t, r.Text(), "Not found")

	logIn(api.RoleViewer, "etl", "trino")
	for _, path := range []string{"/?cluster=etl", "/nodes/" + r.node("etl-001").ID} {
		r.Go(path)
		r.holds(`document.body.dataset.state === "live" && !document.querySelector("[name^=pause], [name=expand], [name=remove]")`)
	}
	logIn(api.RoleAdmin, "new")
	r.Go("/nodes")
	contains(t, r.Text(), "No node is in your clusters")
}
