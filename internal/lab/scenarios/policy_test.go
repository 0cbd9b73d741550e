//go:build guest

package scenarios

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/central"
)

func TestCentralPolicy(t *testing.T) {
	n := start(t)
	server, err := central.StartForRole(t.Context(), os.Getenv("HIGHWATER_LAB_BIN"), n.Node.Node, "prices: {gp3: {per_gib: 500}}\n")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	f := fleet{n, server}
	n.ctl("init", "/data", "--size", "40GiB")
	if err := server.JoinByRole(t.Context(), n.Node.Node, "guest"); err != nil {
		t.Fatal(err)
	}
	f.awaitListing("the node enrols by its role", "1 taken", "policy", "show", "--cluster", "lab")
	change := func(most api.Size, args ...string) {
		f.expect(api.RoleAdmin, 0, "Saved as version", slices.Concat([]string{"policy"}, args, []string{"--cluster", "lab", "--yes"})...)
		began := time.Now()
		n.Eventually("the node takes the policy", func() bool { return n.mount("/data").MaxBytes == most })
		t.Logf("%s reached the node in %s", args, time.Since(began))
	}
	change(2*api.TiB, "set", "max_size=2TiB")
	change(40*gib, "set", "max_size=40GiB")

	server.Kill()
	n.Run("systemctl", "restart", "highwater-agent")
	n.fillTo("/data", 92)
	n.Eventually("the policy's maximum holds with the server down", func() bool {
		out, _ := n.Try("agentctl", "status")
		return strings.Contains(out, "at-maximum") && strings.Contains(out, "raise max_size in the cluster's policy")
	})
	if err := server.Resume(t.Context()); err != nil {
		t.Fatal(err)
	}
	f.awaitListing("the node is back", "at-maximum", "nodes")
	f.expect(api.RoleAdmin, 0, "1 mount would buy about", "policy", "rollback", "--cluster", "lab", "--dry-run")
	preview, _ := f.as(api.RoleAdmin, "policy", "rollback", "--cluster", "lab", "--dry-run")
	change(2*api.TiB, "rollback")
	t.Logf("%s\n%s", preview, n.awaitGrowth("/data", 1).Message)

	f.expect(api.RoleAdmin, 0, "lab", "budget", "set", "0.01", "--cluster", "lab", "--enforce")
	n.Eventually("the budget is enforced", func() bool {
		out, _ := n.Try("agentctl", "status")
		return strings.Contains(out, "The triggers buy nothing")
	})
	n.fillTo("/data", 95)
	f.awaitListing("the mount does not grow", "over-budget", "nodes")
	status, _ := n.Try("agentctl", "status", "/data")
	t.Log(status)
	f.expect(api.RoleAdmin, 1, "--over-budget", "expand", "guest", "--by", "1GiB")
	n.ctl("expand", "/data", "--by", "1GiB")
}
