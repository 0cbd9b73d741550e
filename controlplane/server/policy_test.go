package server

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"highwater/controlplane/alerts"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/cli"
	"highwater/internal/lab/simfleet"
)

// operator runs agentctl fleet against a server with simulated nodes.
type operator struct {
	*api.Server
	t              *testing.T
	url, tokenFile string
}

func operate(t *testing.T, s *Server, nodes int) operator {
	o := operator{s.client(t, api.RoleAdmin, ""), t, s.URL(), filepath.Join(t.TempDir(), "token")}
	secret := must(s.CreateToken(t.Context(), api.TokenRequest{Name: "ann", Role: api.RoleAdmin})).Secret
	if err := os.WriteFile(o.tokenFile, []byte(secret), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	enrol := must(s.CreateToken(ctx, api.TokenRequest{Name: "workers", Role: api.RoleEnrol})).Secret
	fleet := must(simfleet.Start(ctx, simfleet.Options{URL: s.URL(), EnrolToken: enrol, Nodes: nodes}))
	t.Cleanup(func() { stop(); fleet.Wait() })
	eventually(t, "the nodes", func() bool { return must(o.Nodes(ctx, url.Values{"q": {"/"}})).Total == nodes })
	return o
}

func (o operator) try(args string) (string, int) {
	var out strings.Builder
	words := append(strings.Fields("agentctl fleet "+args), "--server", o.url, "--token-file", o.tokenFile)
	exit := cli.Run(o.t.Context(), "test", words, strings.NewReader(""), &out, &out)
	return strings.Join(strings.Fields(out.String()), " "), exit
}

func (o operator) expect(args string, exit int, parts ...string) {
	o.t.Helper()
	out, got := o.try(args)
	for _, part := range parts {
		if got != exit || !strings.Contains(out, part) {
			o.t.Errorf("%s: exit %d, want %d and %q in: %s", args, got, exit, part, out)
		}
	}
}

func (o operator) await(args, part string) {
	o.t.Helper()
	eventually(o.t, fmt.Sprintf("%q from %s", part, args), func() bool { out, _ := o.try(args); return strings.Contains(out, part) })
}

// The parts take turns, since the library behind agentctl keeps its help flag in a global.
func TestPolicyAndBudgets(t *testing.T) {
	s := local(t)
	s.ReportInterval, s.Alerts.FireAfter = time.Second, 0
	s.Prices["gp3"] = ebs.Price{PerGiB: 500}
	running, _ := start(t, s)
	o := operate(t, running, 10)
	testAPolicyIsPreviewedSavedAndRolledBack(t, running, o)
	testASpentBudgetAlertsAndGuardsExpand(t, running, o)
}

func testAPolicyIsPreviewedSavedAndRolledBack(t *testing.T, running *Server, o operator) {
	o.expect("policy set --cluster ETL max_size=1T", 1, `did you mean "etl"`)
	o.expect("policy set --cluster etl max_size=100", 1, "has no unit")
	o.expect("policy set --cluster etl volume.type=io2", 1, "only a node's own file")
	o.expect("policy set --cluster etl max_size=1T Max-Size=2T", 1, "named twice")
	o.expect("policy set --cluster etl max_size=2 TiB --dry-run", 0, "max_size from 8 TiB to 2 TiB", "set by init or adopt etl-005", "dry run")
	o.expect("policy set --cluster etl max_size=1G", 1, "4 mounts could no longer grow", "pass --yes")
	o.expect("policy set --cluster etl max_used=10%", 1, "would buy about", "pass --yes")
	o.expect("policy set --cluster trino shrink=on --dry-run", 0, "set by the node's limit on policy", "1 of 3 nodes would not take it")
	o.expect("policy show --cluster etl", 0, "has no policy")

	o.expect("policy set --cluster etl Max-Size=2048g", 0, "Saved as version 1")
	o.expect("policy set --cluster etl max_size=2T", 0, "so already")
	o.expect("policy set --cluster etl --path /data/ max_size=3T", 0, "from 2 TiB to 3 TiB", "Saved as version 2")
	o.await("policy show --cluster etl", "4 taken, 1 overrides")
	o.await("show etl-001", "/data max_size 3 TiB policy")
	o.expect("policy rollback --cluster etl", 0, "back to version 1", "Saved as version 3")
	o.await("show etl-001", "/data max_size 2 TiB policy")
	o.expect("policy unset --cluster etl max_size", 0, "from 2 TiB to 8 TiB")
	o.expect("policy rollback --cluster etl 9", 1, "no version 9")
	o.expect("policy show", 0, "etl 4", "trino 0")

	_, err := o.ChangePolicy(t.Context(), api.PolicyRequest{Cluster: "etl", RollbackTo: new(1), IfVersion: new(3)})
	if log := must(running.store.AuditLog(t.Context(), "", 1)).Entries[0]; api.StatusOf(err) != 409 ||
		log.Actor != "ann" || log.Detail != "version 4: max_size unset, from 2 TiB" {
		t.Errorf("a stale change got %v, and the log ends with %+v", err, log)
	}
}

func testASpentBudgetAlertsAndGuardsExpand(t *testing.T, running *Server, o operator) {
	o.expect("budget set 1,5", 1, "not an amount")
	o.expect("budget set $0.01 --cluster trino", 0, "trino 0.01")
	o.await("budget show", "spent: automatic growth goes on")
	o.expect("expand trino-002 --by 1G", 1, "the budget of the cluster trino is spent", "--over-budget")
	o.expect("expand trino-002 --by 1G --dry-run", 0, "would buy")
	o.expect("expand trino-002 --by 1G --over-budget", 0, "grew")
	o.expect("expand etl-001 --by 1G", 0, "grew")

	o.expect("budget set 0.01 --cluster trino --enforce", 0, "not on 1 node without server.accept_policy")
	o.expect("budget set 0.02 --cluster trino", 0, "not on 1 node")
	eventually(t, "the enforcement", func() bool {
		n := must(o.Nodes(t.Context(), url.Values{"name": {"trino-002"}})).Nodes[0]
		return must(running.store.Node(t.Context(), n.ID)).State.Policy.OverBudget == "the budget of the cluster trino"
	})
	eventually(t, "the alert", func() bool {
		return strings.Contains(fmt.Sprint(must(alerts.Current(t.Context(), running.store))), alerts.KindBudgetEnforced)
	})
	if text := running.scrape(t); !strings.Contains(text, `highwater_budget_monthly_dollars{cluster="trino"} 0.02`) {
		t.Error(text)
	}
	o.expect("budget unset", 1, "no such budget")
	o.expect("budget unset --cluster trino", 0, "Removed")
	o.expect("expand trino-002 --by 1G", 0, "grew")
}
