//go:build guest

package scenarios

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/browser"
	"highwater/internal/lab/central"
	"highwater/internal/lab/labtest"
)

const hostileName = `<img src=x onerror="alert(1)">/../'guest'`

// fleet is a node that reports to a real server.
type fleet struct {
	node
	server *central.Server
}

// as runs agentctl fleet in the guest, with the token of a role.
func (f fleet) as(role api.Role, args ...string) (string, int) {
	f.t.Helper()
	return f.Try(slices.Concat([]string{"env", "HIGHWATER_TOKEN=" + f.server.Tokens[role], "agentctl", "fleet"},
		args, []string{"--server", f.server.GuestURL(), "--allow-http"})...)
}

func (f fleet) expect(role api.Role, exit int, text string, args ...string) {
	f.t.Helper()
	if out, got := f.as(role, args...); got != exit || !strings.Contains(out, text) {
		f.t.Errorf("fleet %q: exit %d, want %d and %q:\n%s", args, got, exit, text, out)
	}
}

func (f fleet) awaitListing(what, text string, args ...string) {
	f.t.Helper()
	f.Eventually(what, func() bool {
		out, exit := f.as(api.RoleViewer, args...)
		return exit == 0 && strings.Contains(out, text)
	})
}

func TestFleet(t *testing.T) {
	n := start(t)
	server, err := central.Start(t.Context(), os.Getenv("HIGHWATER_LAB_BIN"))
	if err != nil {
		t.Fatal("this needs the programs of make build in HIGHWATER_LAB_BIN: ", err)
	}
	defer server.Close()
	n.ctl("init", "/data", "--size", "40GiB", "--max-size", "200GiB")
	if err := server.Join(t.Context(), n.Node.Node, hostileName); err != nil {
		t.Fatal(err)
	}
	fleet{n, server}.awaitListing("the node reports", "39.9 GiB", "nodes")
	for _, part := range []struct {
		name string
		test func(fleet)
	}{{"dashboard", testDashboard}, {"agentctl", testFleetCommands}, {"delivery time", testDelivery}, {"outage", testOutage}} {
		n.part(part.name, func(n node) { part.test(fleet{n, server}) })
	}
	if journal := n.Run("journalctl", "--no-pager", "-o", "verbose"); strings.Contains(journal, server.Tokens[api.RoleEnrol]) {
		t.Error("the enrolment token is in the journal")
	}
	if err := n.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	client, _ := api.NewServer(api.Address{URL: server.URL}, server.Tokens[api.RoleViewer])
	n.Eventually("a node that shut down shows as ended", func() bool {
		page, err := client.Nodes(t.Context(), map[string][]string{"presence": {"ended"}})
		return err == nil && page.Total == 1
	})
}

func testDashboard(f fleet) {
	for _, role := range []api.Role{api.RoleViewer, api.RoleAdmin} {
		b := browser.Open(f.t, f.server.URL)
		b.LogIn(f.server.Tokens[role])
		b.FindNode(hostileName)
		b.WaitChart()
		if b.WaitText(hostileName, "/data"); b.Count(`img[src="x"]`) > 0 {
			f.t.Error("the name became markup")
		}
		if role == api.RoleViewer {
			if browser.Eval[bool](b,
				`[...document.querySelectorAll("button")].some(b => /expand/i.test(b.textContent) && !b.disabled && b.checkVisibility())`) {
				f.t.Error("a viewer is offered to expand")
			}
			continue
		}
		if said := b.Expand("10GiB"); !strings.Contains(said, "Growing the xfs filesystem") || f.Size("/data") < 49*gib {
			f.t.Errorf("df shows %s after: %s", api.Size(f.Size("/data")), said)
		}
	}
}

func testFleetCommands(f fleet) {
	f.expect(api.RoleViewer, 1, "HTTP 403", "expand", hostileName, "--by", "1GiB")
	f.expect(api.RoleEnrol, 1, "HTTP 403", "nodes")
	f.expect(api.RoleViewer, 1, "no node", "show", "nobody")
	f.expect(api.RoleAdmin, 1, "past the maximum", "expand", f.Instance.ID, "/data", "--to", "1TiB")
	f.expect(api.RoleAdmin, 0, "would buy", "expand", hostileName, "--by", "5GiB", "--dry-run")
	f.expect(api.RoleAdmin, 0, "Attaching vol-", "expand", hostileName, "--by", "5GiB")
	f.awaitListing("its volumes", f.Cloud.Volumes()[1].ID, "show", hostileName)
	f.expect(api.RoleViewer, 0, "expand by 5 GiB", "events", hostileName, "--kind", "grow")
	f.expect(api.RoleViewer, 1, "no AWS access", "orphans")
	f.expect(api.RoleAdmin, 0, "paused", "pause", hostileName)
	f.awaitListing("the pause", "paused", "nodes", "--condition", "paused")
	f.expect(api.RoleAdmin, 0, "resumed", "resume", hostileName, "/data")
}

// testDelivery logs how long a command takes to come back done, which bounds the time in which it arrives.
func testDelivery(f fleet) {
	client, _ := api.NewServer(api.Address{URL: f.server.URL}, f.server.Tokens[api.RoleAdmin])
	page, err := client.Nodes(f.t.Context(), nil)
	if err != nil {
		f.t.Fatal(err)
	}
	for _, verb := range []api.Verb{api.Pause, api.Resume} {
		time.Sleep(2 * time.Second)
		start := time.Now()
		cmd, err := client.Order(f.t.Context(), page.Nodes[0].ID, api.CommandRequest{Verb: verb})
		for ; err == nil && !cmd.State.Ended(); time.Sleep(50 * time.Millisecond) {
			cmd, err = client.Command(f.t.Context(), cmd.ID)
		}
		if f.t.Logf("%s was done in %s", verb, time.Since(start)); err != nil || f.mount("/data").Paused != (verb == api.Pause) {
			f.t.Errorf("%+v, %v", cmd, err)
		}
	}
}

func testOutage(f fleet) {
	f.server.Kill()
	f.fillTo("/data", 92)
	grown := f.awaitGrowth("/data", 3)
	f.Run("systemctl", "restart", "highwater-agent")
	if err := f.server.Resume(f.t.Context()); err != nil {
		f.t.Fatal(err)
	}
	f.awaitListing("the growth in the outage", grown.ID, "events", "--json")
	var local []api.Event
	var reported []api.FleetEvent
	f.JSON(&local, "agentctl", "history", "--json")
	out, _ := f.as(api.RoleViewer, "events", "--json")
	if err := json.Unmarshal([]byte(out), &reported); err != nil || len(reported) != len(local) {
		f.t.Errorf("%d events on the node, and %d on the server: %v", len(local), len(reported), err)
	}
}

func TestServerUnderItsUnit(t *testing.T) {
	n := start(t, labtest.Server())
	n.Sh(`systemctl start highwater-server
		highwater-server token create --role enrol --name workers >/etc/enrol.token
		mkdir -p /etc/highwater; echo 'server: {url: "http://127.0.0.1:8470", token_file: /etc/enrol.token}' >"$1"
		systemctl reload highwater-agent`, settingsFile)
	listed := func() bool {
		out, _ := n.Try("agentctl", "fleet", "nodes", "--token-file", "/var/lib/highwater-server/admin-token")
		return strings.Contains(out, n.Instance.ID)
	}
	n.Eventually("the node is listed", listed)
	n.Run("systemctl", "restart", "highwater-server") // root's token command has left the database usable
	n.Eventually("it still is", listed)
	n.Sh(`journalctl -u highwater-server | grep admin-token; ! journalctl | grep -Ff /var/lib/highwater-server/admin-token`)
}
