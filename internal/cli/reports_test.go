package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"highwater/internal/api"
)

func TestStatusShowsTheMounts(t *testing.T) {
	a := startAgent(t)
	a.prints(a.run("status"), 0, "agentctl init")
	a.status.Mounts = []api.Mount{{Path: "/unreadable"}, {
		Path: "/hw", Filesystem: "xfs", MaxBytes: 8 * api.TiB, MonthlyCost: 8,
		Usage:   &api.Usage{Size: 100 * api.GiB, Used: 25 * api.GiB, Rate: 128 * api.MiB, SecondsToFull: new(600.0)},
		Volumes: []api.Volume{{ID: "vol-1", GiB: 100, Type: "gp3", Ours: true, DeleteOnTermination: true}},
	}}
	a.prints(a.run("status"), 0, "/unreadable", "?", "25 GiB", "25%", "128 MiB/s", "10 min", "8 TiB", "8.00", "vol-1", "deleted")
	var s api.Status
	if a.decode(a.run("status /hw/ --json"), &s); len(s.Mounts) != 1 || s.Mounts[0].Usage.Used != 25*api.GiB {
		t.Errorf("got %+v", s)
	}
}

func TestStatusShowsSpareSpaceAndLayouts(t *testing.T) {
	a := startAgent(t)
	a.status.Mounts = []api.Mount{{Path: "/tight", Spare: &api.Spare{Blocked: "it has a cache"}}}
	if o := a.run("status"); strings.Contains(o.out, "SPARE") || strings.Contains(o.out, "striped") {
		t.Errorf("nothing is spare or striped, but got %s", o.out)
	}
	for want, m := range map[string]api.Mount{
		"50 GiB  4.00     no: it has a cache": {
			Spare: &api.Spare{Bytes: 50 * api.GiB, MonthlyCost: 4, Blocked: "it has a cache"},
		},
		"yes, after agentctl move /hw --shrink": {
			Spare: &api.Spare{Bytes: api.GiB, Blocked: "it was not made to shrink", NeedsMove: true},
		},
		"yes, with agentctl shrink": {Spare: &api.Spare{Bytes: api.GiB}},
		"yes, the agent does so":    {Spare: &api.Spare{Bytes: api.GiB, Automatic: true}},
		"/hw begins on 600 GiB of instance store (2 disks)": {
			InstanceStore: &api.InstanceStore{Use: api.StoreScratch, Disks: 2, Bytes: 600 * api.GiB},
		},
		"sets of 4 volumes, and has a write-through cache": {
			Stripes: 4, InstanceStore: &api.InstanceStore{Use: api.StoreCache, Disks: 1, Bytes: api.GiB},
		},
		"no instance store now for its cache": {InstanceStore: &api.InstanceStore{Use: api.StoreCache}},
	} {
		m.Path = "/hw"
		a.status.Mounts = []api.Mount{m}
		a.prints(a.run("status"), 0, want)
	}
}

func TestStatusExitsAsAMonitoringPlugin(t *testing.T) {
	a := startAgent(t)
	for code, severity := range []api.Severity{api.Info, api.Warning, api.Critical} {
		a.status.Mounts = []api.Mount{
			{Path: "/fine"}, {Path: "/hw", Conditions: []api.Condition{{Severity: severity, Cause: "the cause", Cure: "the cure"}}},
		}
		a.prints(a.run("status"), code, "the cause", "the cure")
		a.prints(a.run("status --json"), code, `"the cause"`)
		a.prints(a.run("status /fine"), 0, "/fine")
	}
	unwatched := a.run("status /other")
	a.server.Close()
	for want, o := range map[string]outcome{"not watched": unwatched, "not running": a.run("status")} {
		if a.fails(o, want); o.code != 3 {
			t.Errorf("got %+v, want exit 3", o)
		}
	}
}

func TestHistory(t *testing.T) {
	a := startAgent(t)
	a.prints(a.run("history /hw"), 0, "/hw", "grew a lot")
	var events []api.Event
	if a.decode(a.run("history --json /hw"), &events); len(events) != 1 || events[0].Path != "/hw" {
		t.Errorf("got %+v", events)
	}
}

func settingsFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "agent.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestDoctorFailsIfACheckDoes(t *testing.T) {
	a := startAgent(t)
	line := "doctor --config " + settingsFile(t, "")
	for result, code := range map[api.Outcome]int{api.Passed: 0, api.Unproven: 0, api.Failed: 1} {
		a.checks = []api.Check{{Name: "slots", Result: result, Cure: "the cure"}}
		a.prints(a.run(line), code, "slots", "the cure")
	}
	a.server.Close()
	a.prints(a.run("doctor --config "+settingsFile(t, "debgu: true")), 1, "line 1", "not running")
}

func TestConfigCheckNeedsNoAgent(t *testing.T) {
	a := startAgent(t)
	a.server.Close()
	good, bad := settingsFile(t, "mounts:\n- path: /hw\n  max_size: 2T\n"), settingsFile(t, "\ndebgu: true")
	a.prints(a.run("config check "+good), 0, "valid", "/hw", "2 TiB", "8 TiB")
	if o := a.run("config check " + good + " --quiet"); o != (outcome{}) {
		t.Errorf("got %+v, want silence", o)
	}
	var report struct {
		Mounts []struct {
			Path string
			Max  api.Size `json:"max_bytes"`
		}
	}
	if a.decode(a.run("config check --json "+good), &report); len(report.Mounts) != 2 || report.Mounts[1].Max != 2*api.TiB {
		t.Errorf("got %+v", report)
	}
	a.fails(a.run("config check --quiet "+bad), bad+`: line 2: unknown key "debgu": did you mean "debug"?`)
	a.fails(a.run("config check "+good+".absent"), "no such file")
}

func TestConfigCheckDescribesLayouts(t *testing.T) {
	a := startAgent(t)
	for keys, want := range map[string]string{
		"stripes: 4": "It has 4 stripes.", "stripes: auto": "EBS bandwidth", "instance_store: cache": "write-through cache",
		"instance_store: scratch": "a stop and start empties it", "shrink: true": "needs shrinkable: true",
	} {
		a.prints(a.run("config check "+settingsFile(t, "mounts: [{path: /hw, create: true, "+keys+"}]")), 0, want)
	}
	a.prints(a.run("config check --json "+settingsFile(t, "defaults: {shrink: true}")), 0, `"shrink": true`, `"stripes": "1"`)
}
