//go:build services

package browser_test

import (
	"net/url"
	"testing"
	"time"

	"highwater/internal/api"
)

func TestAClusterIsPausedWithAnOutcomeForEachNode(t *testing.T) {
	r := start(t)
	r.simulate(4, time.Hour)
	quiet := r.quietNode(50*api.GiB, false)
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
	r.WaitText("Under way. 2 succeeded, 1 queued.", "waiting for the node", "growth paused")
	r.holds(`document.querySelector("[aria-label='Outcome on each node'] a").textContent === "db"`)
	r.fits("cluster-command")
	r.listed(url.Values{"condition": {"paused"}, "cluster": {"etl"}}, 2)

	r.Go("/audit")
	r.holds(`[...document.querySelectorAll("tbody tr")].filter((row) => row.innerText.includes("pause")).length === 1`)
	r.Click("tbody a")
	r.WaitText("Command to etl")
	for range 15 { // the most that may wait for a node, with the pause
		_, err := r.admin.Order(r.ctx, quiet.ID, api.CommandRequest{Verb: api.Pause})
		r.check(err)
	}
	r.Click("[name=resume-cluster]")
	r.Click("dialog .primary")
	r.WaitText("Not every node took it. 2 succeeded, 1 failed.", "growth resumed", "16 commands wait")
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
