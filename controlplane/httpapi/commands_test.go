package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/cli"
)

// nodeOfCluster is a node that has moved to a cluster.
func (r *rig) nodeOfCluster(name, cluster string) node {
	n := r.node(name)
	r.post(n.secret, "/reports", api.Report{
		Digest: "2", State: &api.NodeState{Cluster: cluster, Status: api.Status{Mounts: []api.Mount{{Path: "/data"}}}},
	}).is(http.StatusOK)
	return n
}

// answer has a node wait for one command, and end it.
func (r *rig) answer(n node, state api.CommandState, message string) {
	for _, a := range read[api.Inbox](r.call(n.secret, http.MethodGet, prefix+"/inbox?wait=25", nil)).Commands {
		r.post(n.secret, "/reports", api.Report{Digest: "1", Commands: []api.CommandUpdate{{ID: a.ID, State: state, Message: message}}})
	}
}

// fleetCommand runs agentctl fleet as the admin, against a handler.
func (r *rig) fleetCommand(h http.Handler, line string) (code int, out, errOut string) {
	s, file := httptest.NewServer(h), filepath.Join(r.t.TempDir(), "token")
	defer s.Close()
	if err := os.WriteFile(file, []byte(r.admin), 0o600); err != nil {
		r.t.Fatal(err)
	}
	var stdout, stderr strings.Builder
	args := append(strings.Fields("agentctl fleet "+line), "--server", s.URL, "--token-file", file)
	return cli.Run(context.Background(), "test", args, nil, &stdout, &stderr), stdout.String(), stderr.String()
}

func TestCommandsKeepToTheCallersClusters(t *testing.T) {
	r := newRig(t)
	limited := func(role api.Role) string {
		return must(r.Store.CreateToken(t.Context(), api.TokenRequest{Name: "team", Role: role, Clusters: []string{"etl"}}, "test")).Secret
	}
	admin, viewer := limited(api.RoleAdmin), limited(api.RoleViewer)
	const pause = `{"verb":"pause"}`
	pauseOf := func(cluster string) api.ClusterCommandRequest {
		return api.ClusterCommandRequest{Cluster: cluster, Verb: api.Pause}
	}
	mine := r.node("mine")
	own := read[api.FleetCommand](r.post(admin, "/nodes/"+mine.id+"/commands", pause))
	ownCluster := read[api.ClusterCommand](r.post(admin, "/cluster-commands", pauseOf(" etl ")))
	r.post(viewer, "/nodes/"+mine.id+"/commands", pause).is(http.StatusForbidden)
	r.post(viewer, "/cluster-commands", pauseOf("etl")).is(http.StatusForbidden)

	hidden := []string{"/commands/none", "/cluster-commands/none"}
	for _, cluster := range []string{"bi", ""} {
		n := r.nodeOfCluster("theirs"+cluster, cluster)
		if got, absent := r.post(admin, "/nodes/"+n.id+"/commands", pause).is(http.StatusNotFound),
			r.post(admin, "/nodes/none/commands", pause); got.Body.String() != absent.Body.String() {
			t.Errorf("another cluster's node reads as %s, and an absent one as %s", got.Body, absent.Body)
		}
		r.post(admin, "/cluster-commands", pauseOf(cluster)).is(http.StatusForbidden)
		hidden = append(hidden, "/commands/"+read[api.FleetCommand](r.post(r.admin, "/nodes/"+n.id+"/commands", pause)).ID)
		r.call(admin, http.MethodGet, prefix+"/commands?node="+n.id, nil).is(http.StatusOK, `"commands":[]`)
	}
	hidden = append(hidden, "/cluster-commands/"+read[api.ClusterCommand](r.post(r.admin, "/cluster-commands", pauseOf("bi"))).ID)
	for _, token := range []string{admin, viewer} {
		get := func(path string) response { return r.call(token, http.MethodGet, prefix+path, nil) }
		for _, path := range hidden {
			get(path).is(http.StatusNotFound, `"there is no such command"`)
		}
		get("/commands/" + own.ID).is(http.StatusOK)
		get("/cluster-commands/"+ownCluster.ID).is(http.StatusOK, `"node":"mine"`)
		get("/audit").is(http.StatusForbidden)
		commands, waiting := read[api.CommandList](get("/commands")).Commands, read[api.ClusterCommandList](get("/cluster-commands")).Commands
		if len(commands) != 2 || len(waiting) != 1 || waiting[0].ID != ownCluster.ID {
			t.Errorf("the lists have %+v and %+v", commands, waiting)
		}
	}
}

// The parts take turns, since the library behind agentctl keeps its help flag in a global.
func TestThroughAgentctl(t *testing.T) {
	t.Parallel()
	for name, part := range map[string]func(*testing.T){
		"pause a cluster": testPausingAClusterGivesAnOutcomeForEachNode,
		"expand to less":  testAnExpandToLessThanThePresentSizeIsRefused,
		"over budget":     testAnOverrideOfABudgetIsNamedAndAudited,
	} {
		t.Run(name, func(t *testing.T) { t.Run("alone", part) })
	}
}

func testPausingAClusterGivesAnOutcomeForEachNode(t *testing.T) {
	r := newRig(t)
	var nodes sync.WaitGroup
	var willing []node
	for i := range 20 {
		willing = append(willing, r.node(fmt.Sprint("n", i)))
	}
	answerAll := func() {
		for _, n := range willing {
			nodes.Go(func() { r.answer(n, api.Succeeded, "done") })
		}
	}
	r.post(r.node("gone").secret, "/reports", api.Report{Digest: "1", Ending: true}).is(http.StatusOK)
	r.nodeOfCluster("other", "bi")
	answerAll()
	code, out, errOut := r.fleetCommand(r, "pause --cluster etl")
	if nodes.Wait(); code != 0 || strings.Count(out, "done") != 20 || !strings.HasSuffix(out, "Cluster etl: 20 succeeded, 1 skipped.\n") {
		t.Errorf("exit %d:\n%s%s", code, out, errOut)
	}

	refuses := r.node("refuses")
	r.node("silent")
	answerAll()
	go func() {
		r.answer(refuses, api.Faulted, "no such mount")
		nodes.Wait()
		r.ahead.Store(int64(r.Settings.CommandLifetime + time.Second))
	}()
	code, out, errOut = r.fleetCommand(r, "resume /data/ --cluster etl --json")
	var got api.ClusterCommand
	if err := json.Unmarshal([]byte(out), &got); err != nil || code != 1 || len(got.Nodes) != 23 || got.Command.Path != "/data" ||
		got.Nodes[0].Message != "no such mount" || got.Nodes[1].State != api.Expired ||
		!strings.Contains(errOut, "20 succeeded, 1 failed, 1 expired, 1 skipped") {
		t.Errorf("exit %d, %v:\n%s%s", code, err, out, errOut)
	}
	if log := read[api.AuditPage](r.get("/audit")).Entries; log[0].Outcome.State != api.Faulted || log[0].Target != "cluster etl" ||
		log[1].Outcome.State != api.Succeeded || log[2].Outcome != nil {
		t.Errorf("the audit log has %+v", log)
	}

	for line, want := range map[string]string{
		"pause --cluster ETL": `no node is in the cluster "ETL"`, "pause n1 --cluster etl": "give no node", "pause --cluster=": "name is missing",
	} {
		if code, out, errOut := r.fleetCommand(r, line); code != 1 || out != "" || !strings.Contains(errOut, want) {
			t.Errorf("%s: exit %d: %s%s", line, code, out, errOut)
		}
	}
}

func testAnExpandToLessThanThePresentSizeIsRefused(t *testing.T) {
	r := newRig(t)
	n := r.node("a")
	if code, _, errOut := r.fleetCommand(r, "expand a --to 60G"); code != 1 || !strings.Contains(errOut, "/data has 100 GiB already") {
		t.Errorf("exit %d: %s", code, errOut)
	}
	r.get("/commands").is(http.StatusOK, `"commands":[]`)
	// The volume is larger than its filesystem, and only the node knows by how much.
	for to, want := range map[string]int{"101G": 1, "102G": 0} {
		go r.answer(n, api.Succeeded, "/data has 102 GiB already")
		if code, out, errOut := r.fleetCommand(r, "expand a --to "+to); code != want || !strings.Contains(out+errOut, "has 102 GiB already") {
			t.Errorf("to %s: exit %d: %s%s", to, code, out, errOut)
		}
	}
}

func testAnOverrideOfABudgetIsNamedAndAudited(t *testing.T) {
	r := newRig(t)
	n := r.node("a")
	spent := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method != http.MethodPost {
			r.ServeHTTP(w, req)
			return
		}
		r.refuse(req.Context(), w, problem(http.StatusPaymentRequired, "the budget of etl is spent"))
	})
	if code, _, errOut := r.fleetCommand(spent, "expand a --by 1G"); code != 1 ||
		errOut != "agentctl: the budget of etl is spent; to expand anyway, add --over-budget\n" {
		t.Errorf("exit %d: %s", code, errOut)
	}
	go r.answer(n, api.Faulted, "no quota")
	r.fleetCommand(r, "expand a --by 1G --over-budget")
	r.get("/audit").is(http.StatusOK, "/data by 1 GiB, overriding the budget (command ", `"state":"failed","message":"no quota"`)
	r.post(r.admin, "/nodes/"+n.id+"/commands", `{"verb":"pause","over_budget":true}`).is(http.StatusUnprocessableEntity, "buys nothing")
}
