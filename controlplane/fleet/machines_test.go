package fleet

import (
	"testing"

	"highwater/internal/api"
)

func TestAMachinesNodeAndItsKeptMountAreFound(t *testing.T) {
	r := newRig(t, "")
	for name, volumes := range map[string][]api.Volume{
		"scratch": {{ID: "a", DeleteOnTermination: true}, {ID: "b", Undecided: true}}, "kept": {{ID: "c"}}, "new": nil,
	} {
		report := disk("etl", 100, 50, 0)
		report.State.Mounts[0].Volumes = volumes
		r.send(name, report)
	}
	r.up(3600) // a silent node's last word holds
	now := r.pending()
	for _, c := range []struct{ instance, host, node, kept string }{
		{"i-scratch", "kept", "scratch", ""}, {"i-kept", "", "kept", "/data on kept"}, {"", "KEPT.", "kept", "/data on kept"},
		{"i-new", "", "new", "/data on new, which has not said yet whether it is kept"}, {"i-other", "kept", "", ""}, {"", "", "", ""},
	} {
		n, kept := now.Find(c.instance, []string{c.host})
		if kept != c.kept || (n == nil) != (c.node == "") || n != nil && (n.Name != c.node || now.ByID(n.ID) != n) {
			t.Errorf("%+v: got %+v, %q", c, n, kept)
		}
	}
}
