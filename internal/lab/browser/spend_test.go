//go:build services

package browser_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"highwater/internal/api"
	"highwater/internal/cli"
	"highwater/internal/lab/browser"
)

func TestSpendByClusterAndNode(t *testing.T) {
	const markup = `=1+1<img src=x onerror=alert(1)>`
	r := start(t)
	token := r.token("finance", api.RoleViewer)
	r.LogIn(token)
	r.Go("/spend")
	r.WaitText("No spend is on record")

	r.simulate(60, 0)
	volumes := []api.Volume{{ID: "vol-1", Type: "gp3", GiB: 9000, Ours: true}}
	r.reportOnce(markup, api.Report{
		State:   &api.NodeState{Status: api.Status{Mounts: []api.Mount{{Path: "/data", Volumes: volumes}}}},
		Samples: []api.Sample{{Path: "/data", Size: 9000 * api.GiB}},
	})
	r.WaitFor(`td a[href*="no_cluster=true"]`)
	r.WaitText("highest use at that path", "Not known")
	r.fits("spend")
	r.Go("/spend?by=node")
	r.WaitText("1–50 of 61")
	r.Click("th:first-child button")
	r.Wait(`document.querySelector("td").textContent.startsWith("=1+1")`)
	r.fits("spend-nodes")
	r.Go("/spend")
	r.WaitFor(`td a[href*="no_cluster=true"]`)
	r.Click(`td a[href*="no_cluster=true"]`)
	r.WaitText(markup)
	r.holds(`document.querySelectorAll("tbody tr").length === 1`)
	r.run(`fetch(document.querySelector("a[download]").href).then((reply) => reply.text()).then((text) => { window.file = text })`)
	r.Wait(`window.file !== undefined`)
	file := browser.Eval[string](r.Browser, `window.file`)
	contains(t, file, "from,to,node,cluster,spend_usd,", ",'"+markup+",,0")

	t.Setenv("HIGHWATER_TOKEN", token)
	for flags, want := range map[string]string{
		"": "(no cluster)", "--by node --no-cluster --csv": ",'" + markup + ",,0", "--month 2020-02": "from 2020-02-01 to 2020-02-29",
		"--by month --json": `"saving_usd"`, "--from 2020-02-30": "from",
	} {
		var out bytes.Buffer
		cli.Run(r.ctx, "", strings.Fields(fmt.Sprint("agentctl fleet report --server ", r.server.URL(), " ", flags)), nil, &out, &out)
		contains(t, out.String(), want)
	}
}
