//go:build guest

package scenarios

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/labtest"
)

const (
	mib = 1 << 20
	gib = 1 << 30

	settingsFile = "/etc/highwater/agent.yaml"
)

// node adds what the scenarios ask of the agent again and again.
type node struct {
	*labtest.Node
	t *testing.T
}

func start(t *testing.T, options ...labtest.Option) node {
	t.Helper()
	return node{labtest.Start(t, options...), t}
}

// part runs a subtest on the same node, which spares starting another.
func (n node) part(name string, test func(n node)) {
	n.t.Run(name, func(t *testing.T) { test(node{n.For(t), t}) })
}

func (n node) ctl(args ...string) string {
	n.t.Helper()
	return n.Run(append([]string{"agentctl"}, args...)...)
}

// refused runs an agentctl command that must fail, and name the reason.
func (n node) refused(reason string, args ...string) {
	n.t.Helper()
	if out, exit := n.Try(append([]string{"agentctl"}, args...)...); exit == 0 || !strings.Contains(out, reason) {
		n.t.Fatalf("agentctl %q: exit %d, want a refusal with %q:\n%s", args, exit, reason, out)
	}
}

func (n node) mount(path string) api.Mount {
	n.t.Helper()
	var s api.Status
	n.JSON(&s, "agentctl", "status", "--json")
	i := slices.IndexFunc(s.Mounts, func(m api.Mount) bool { return m.Path == path })
	if i < 0 {
		n.t.Fatalf("%s is not watched: %+v", path, s)
	}
	return s.Mounts[i]
}

func (n node) events(path string, kind api.EventKind) []api.Event {
	n.t.Helper()
	var events []api.Event
	n.Eventually("the agent answers", func() bool {
		out, exit := n.Try("agentctl", "history", path, "--json")
		return exit == 0 && json.Unmarshal([]byte(out), &events) == nil
	})
	return slices.DeleteFunc(events, func(e api.Event) bool { return e.Kind != kind })
}

// awaitGrowth waits for a mount's growth with this number, counted from one.
func (n node) awaitGrowth(path string, number int) api.Event {
	n.t.Helper()
	return n.awaitEvent(path, api.EventGrow, number)
}

func (n node) awaitEvent(path string, kind api.EventKind, number int) api.Event {
	n.t.Helper()
	var events []api.Event
	n.Eventually(path+" has the event "+string(kind), func() bool {
		events = n.events(path, kind)
		return len(events) >= number
	})
	return events[number-1]
}

func (n node) inject(f fakeaws.Fault) {
	n.t.Helper()
	if err := n.Cloud.Inject(f); err != nil {
		n.t.Fatal(err)
	}
}

// attaching is for the scenarios that are about new volumes.
func attaching() labtest.Option { return labtest.Settings("defaults: {strategy: attach}") }

func (n node) awaitCondition(name string) {
	n.t.Helper()
	n.Eventually("/data shows "+name, func() bool {
		return slices.ContainsFunc(n.mount("/data").Conditions, func(c api.Condition) bool { return c.Name == name })
	})
}

// awaitCalm waits until the agent is up, idle and without complaint.
func (n node) awaitCalm() {
	n.t.Helper()
	n.Eventually("the agent is calm", func() bool {
		out, exit := n.Try("agentctl", "status", "--json")
		return exit == 0 && !strings.Contains(out, `"activity"`) &&
			!strings.Contains(out, `"usage": null`) && !strings.Contains(out, `"volumes": null`)
	})
}

// fillTo allocates a file that brings a filesystem's use to this percentage.
func (n node) fillTo(path string, percent int64) {
	n.t.Helper()
	size := n.Size(path)
	n.Sh(`fallocate -l "$1" "$(mktemp -p "$2")"`, strconv.FormatInt(size*percent/100-(size-n.Free(path)), 10), path)
}

// handMake builds and mounts an LV as an operator would, on a new volume of theirs.
func (n node) handMake(vg, path string, spec fakeaws.VolumeSpec, lvSize string) (volumeID string) {
	n.t.Helper()
	volumeID, device := n.AddVolume(spec)
	n.Sh(`vgcreate "$1" "$2"; lvcreate -y -n lv -l "$3" "$1"; mkfs.xfs -q -K "/dev/$1/lv"; mkdir -p "$4"; mount "/dev/$1/lv" "$4"`,
		vg, device, lvSize, path)
	return volumeID
}

// noLeak checks that every volume is in a volume group, and that the agent bought just so many that still exist.
func (n node) noLeak(bought int) {
	n.t.Helper()
	members := n.Sh(`pvs --noheadings -o pv_name -S 'vg_name!=""' | xargs -r lsblk -dno SERIAL`)
	ours := 0
	for _, v := range n.Cloud.Volumes() {
		if v.Tags["highwater:managed"] != "true" {
			continue
		}
		if ours++; !strings.Contains(members, strings.Replace(v.ID, "-", "", 1)) {
			n.t.Errorf("%s is in no volume group: %+v", v.ID, v)
		}
	}
	if ours != bought {
		n.t.Errorf("the agent holds %d volumes, want %d", ours, bought)
	}
}

func (n node) provisionedGiB() (sum int) {
	for _, v := range n.Cloud.Volumes() {
		sum += v.SizeGiB
	}
	return sum
}
