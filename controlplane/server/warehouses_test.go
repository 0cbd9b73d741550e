package server

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"highwater/controlplane/settings"
	"highwater/internal/api"
	"highwater/internal/cli"
	"highwater/internal/lab/fakeaws"
)

// twoWarehouses has bi, and hung, whose Prometheus never answers. The arguments are the URLs of Prometheus and the hook.
const twoWarehouses = `
listen: 127.0.0.1:0
report_interval: 1s
alerts: {fire_after: 0, clear_after: 0}
warehouses:
  - name: bi
    simulated: true
    size: 1
    slots: 2
    max_executors: 2
    policy: headroom
    interval: 100ms
    executor_hourly_cost: 1.5
    drain_hook: {url: "%[2]s"}
    source: {prometheus: {url: "%[1]s", running: running, waiting: waiting, sampled_at: now}}
    target: {autoscaling: {}}
  - name: hung
    max_groups: 1
    timeout: 1s
    source: {prometheus: {url: "%[1]s", running: running, waiting: waiting, sampled_at: hang}}
    target: {autoscaling: {}}
`

// estate is what the warehouses run on.
type estate struct {
	*testing.T
	groups   []*fakeaws.ScalingGroup
	waiting  atomic.Int64
	released atomic.Bool
	settings *settings.Settings
}

func newEstate(t *testing.T) *estate {
	e, cloud := &estate{T: t}, fakeaws.New(fakeaws.Options{})
	t.Cleanup(cloud.Close)
	for _, name := range []string{"bi-0", "bi-1", "hung-0"} {
		e.groups = append(e.groups,
			cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: name, Max: 2, Boot: time.Millisecond, Shutdown: time.Millisecond}))
	}
	serve := func(h http.HandlerFunc) string {
		s := httptest.NewServer(h)
		t.Cleanup(s.Close)
		return s.URL
	}
	none := filepath.Join(t.TempDir(), "none")
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": serve(cloud.ServeHTTP), "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test",
		"AWS_CONFIG_FILE": none, "AWS_SHARED_CREDENTIALS_FILE": none, "AWS_PROFILE": "", "AWS_REGION": fakeaws.Region, "HIGHWATER_TOKEN_FILE": "",
	} {
		t.Setenv(name, value)
	}
	prometheus := serve(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("query") == "hang" {
			<-r.Context().Done()
		}
		now := time.Now().Unix()
		value := map[string]int64{"now": now, "waiting": e.waiting.Load()}[r.FormValue("query")]
		fmt.Fprintf(w, `{"status":"success","data":{"resultType":"vector","result":[{"metric":{},"value":[%d,"%d"]}]}}`, now, value)
	})
	hook := serve(func(w http.ResponseWriter, _ *http.Request) {
		if !e.released.Load() {
			w.WriteHeader(http.StatusAccepted)
		}
	})
	e.settings = must(settings.Parse(fmt.Appendf(nil, twoWarehouses, prometheus, hook)))
	e.settings.DataDir = t.TempDir()
	return e
}

// agentctl runs "agentctl warehouse", and checks the exit code and parts of the output.
func (e *estate) agentctl(s *Server, role api.Role, line string, code int, parts ...string) {
	e.Helper()
	e.Setenv("HIGHWATER_SERVER", s.URL())
	e.Setenv("HIGHWATER_TOKEN", must(s.CreateToken(e.Context(), api.TokenRequest{Name: "ann", Role: role})).Secret)
	var out strings.Builder
	got := cli.Run(e.Context(), "test", strings.Fields("agentctl warehouse "+line), nil, &out, &out)
	e.Logf("$ agentctl warehouse %s\n%s", line, &out)
	if got != code {
		e.Errorf("%s: exit code %d, want %d", line, got, code)
	}
	e.has(strings.Join(strings.Fields(out.String()), " "), parts...)
}

func (e *estate) has(text string, parts ...string) {
	e.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			e.Errorf("%q is not in %s", part, text)
		}
	}
}

// keep enrols an instance, which reports a kept mount.
func (e *estate) keep(s *Server, instance string) {
	c, secret := s.client(e.T, api.RoleEnrol, ""), rand.Text()
	if err := c.Enrol(e.Context(), api.Enrolment{Name: "datanode", Instance: instance, Secret: secret}); err != nil {
		e.Fatal(err)
	}
	must(c.As(secret).Report(e.Context(), api.Report{Digest: "1", State: &api.NodeState{Status: api.Status{
		Mounts: []api.Mount{{Path: "/hdfs", Volumes: []api.Volume{{ID: "vol-1", Type: "gp3", GiB: 100}}}},
	}}}))
}

func TestSettingsAreChangedWithNoRestart(t *testing.T) {
	e := newEstate(t)
	s, _ := start(t, e.settings)
	ready := func(n int) {
		t.Helper()
		viewer := s.client(t, api.RoleViewer, "")
		eventually(t, fmt.Sprint(n, " groups"), func() bool {
			g := must(viewer.Warehouse(t.Context(), "bi")).Warehouse.Groups
			return g != nil && *g == api.GroupCounts{Ready: n}
		})
	}
	e.released.Store(true)
	e.waiting.Store(9)
	ready(2)
	e.agentctl(s, api.RoleViewer, "set bi max_groups=1", 1, "needs the role admin")
	e.agentctl(s, api.RoleAdmin, "set max_groups=1", 1, "name comes first")
	e.agentctl(s, api.RoleAdmin, "set bi max_group=1", 1, "max_groups")
	e.agentctl(s, api.RoleAdmin, "set bi max_groups=1 --dry-run", 0,
		"max_groups from 2 to 1", "That drains 1 group", "too little history", "nothing was saved")
	e.agentctl(s, api.RoleAdmin, "set bi Max-Groups=1 suspend=10 min", 0, "To undo that: agentctl warehouse unset bi max_groups suspend")
	ready(1)
	e.agentctl(s, api.RoleAdmin, "set bi suspend=1h", 0, "To undo that: agentctl warehouse set bi suspend=10m")
	e.agentctl(s, api.RoleAdmin, "resume bi", 0)
	e.agentctl(s, api.RoleViewer, "show bi", 0, "max_groups=1 (set by ann", "overrides the file's 2", "at its maximum of 1 group")
	e.agentctl(s, api.RoleAdmin, "unset bi max_groups --json", 0, `"to": "2"`, `"preview"`)
	ready(2)
}

func TestAWarehouseIsScaledAndControlledThroughEitherReplica(t *testing.T) {
	e := newEstate(t)
	leader, resign := start(t, e.settings)
	viewer := leader.client(t, api.RoleViewer, "")
	await := func(what string, holds func(api.WarehouseDetail) bool) {
		t.Helper()
		eventually(t, what, func() bool { return holds(must(viewer.Warehouse(t.Context(), "bi"))) })
	}
	counts := func(want api.GroupCounts) func(api.WarehouseDetail) bool {
		return func(d api.WarehouseDetail) bool { return d.Warehouse.Groups != nil && *d.Warehouse.Groups == want }
	}
	await("a first look", counts(api.GroupCounts{}))
	other, _ := start(t, e.settings)
	viewer = other.client(t, api.RoleViewer, "")

	e.waiting.Store(1)
	await("a query to wake it", counts(api.GroupCounts{Ready: 1}))
	e.agentctl(other, api.RoleViewer, "list", 0, "bi (simulated) headroom 1 1-2 0 1 ? 1.50 running")
	e.agentctl(other, api.RoleViewer, "pin bi 2", 1, "needs the role admin")
	e.agentctl(other, api.RoleAdmin, "pin bi 3", 1, "0 to 2 groups")
	e.agentctl(other, api.RoleAdmin, "pin bi", 1, "write it like")
	e.agentctl(other, api.RoleViewer, "decisions BI", 1, `no warehouse "BI"`, "bi, hung")
	e.agentctl(other, api.RoleAdmin, "pin bi 2", 0, "Now pinned at 2", "That starts 1 group", "agentctl warehouse unpin bi")
	await("the pin", counts(api.GroupCounts{Ready: 2}))
	e.keep(other, e.groups[0].Members()[0].Instance.ID)
	await("the kept mount", func(d api.WarehouseDetail) bool { return d.Groups[0].Kept && len(d.Nodes) == 1 })

	e.agentctl(other, api.RoleAdmin, "pin bi 2", 0, "It was so already")
	e.agentctl(other, api.RoleAdmin, "suspend bi --dry-run", 0, "No longer pinned at 2, which ann set", "dry run")
	e.agentctl(other, api.RoleAdmin, "suspend bi", 0, "No longer pinned", "no query wakes the warehouse")
	await("a drain", counts(api.GroupCounts{Ready: 1, Draining: 1}))
	e.agentctl(other, api.RoleViewer, "show bi", 0, "scaling-in",
		"suspended by hand (set by ann", "kept-mount", "/hdfs on datanode", "1 draining")
	resign()
	e.released.Store(true)
	await("the next leader to end the drain", counts(api.GroupCounts{Ready: 1}))
	if got := []int{e.groups[0].Desired(), e.groups[1].Desired(), e.groups[2].Desired()}; !slices.Equal(got, []int{1, 0, 0}) {
		t.Errorf("the groups have %v instances", got)
	}
	e.agentctl(other, api.RoleViewer, "decisions bi --actions", 0, "0 -> 1 start 0", "1 -> 2 start 1", "2 -> 1 drain 1", "1 stop 1")
	e.agentctl(other, api.RoleAdmin, "observe bi --json", 0, `"observe_only": true`)
	e.agentctl(other, api.RoleAdmin, "pause bi", 0, "No longer observe-only", "No group starts, drains or stops")
	e.agentctl(other, api.RoleAdmin, "resume bi", 0, "follows its policy, headroom")

	eventually(t, "an alert on the hung source", func() bool { return strings.Contains(other.scrape(t), "highwater_fleet_alerts 1") })
	e.agentctl(other, api.RoleViewer, "show hung", 0, "CRITICAL demand-unknown", "no answer within 1s", "Cure:")
	metrics := strings.ReplaceAll(other.scrape(t), "highwater_warehouse_", "")
	e.has(metrics, `actions_total{verb="start",warehouse="bi"} 2`,
		`actions_total{verb="stop",warehouse="bi"} 1`, `queries{state="waiting",warehouse="bi"} 1`,
		`groups{state="ready",warehouse="bi"} 1`, `hourly_cost_dollars{warehouse="bi"} 1.5`,
		`condition="demand-unknown",severity="critical",warehouse="hung"} 1`)
	if strings.Contains(metrics, `queries{state="running",warehouse="hung"}`) {
		t.Error("unknown demand has a figure")
	}
	if s := must(viewer.WarehouseSeries(t.Context(), "bi", url.Values{})); s.Cost <= 0 || s.Cost >= s.FixedCost {
		t.Errorf("it cost %v, against %v", s.Cost, s.FixedCost)
	}
}
