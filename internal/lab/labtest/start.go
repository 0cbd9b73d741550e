// Package labtest wraps a lab.Node for tests: whatever goes wrong fails the test.
// Tests that use it carry the build tag "guest". See docs/lab.md.
package labtest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"highwater/internal/lab"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/guest"
)

// Option changes how Start sets the node up.
type Option func(*lab.Options)

// Release picks guest.Bookworm or guest.Trixie, whatever HIGHWATER_LAB_RELEASE says.
func Release(name string) Option { return func(o *lab.Options) { o.Release = name } }

// Amazon makes udev, LVM and the tools as on Amazon Linux.
func Amazon() Option { return func(o *lab.Options) { o.Amazon = true } }

// EBSRoot puts the root on a partition of a volume that can be enlarged.
func EBSRoot() Option { return func(o *lab.Options) { o.EBSRoot = true } }

// NVMe makes disks appear as on Nitro. They cannot be resized.
func NVMe() Option { return func(o *lab.Options) { o.NVMe = true } }

// Slots limits the volumes attached at once, the root volume included.
func Slots(n int) Option { return func(o *lab.Options) { o.Slots = n } }

// InstanceType picks one of fakeaws.InstanceTypes.
func InstanceType(name string) Option { return func(o *lab.Options) { o.Type = name } }

// LocalDisks gives the node a blank instance-store disk of each size, and makes it an r5d.large unless told otherwise.
func LocalDisks(gib ...int) Option { return func(o *lab.Options) { o.Local = gib } }

// Throttled limits each volume to rate bytes a second, reads and writes together.
func Throttled(rate int64) Option { return func(o *lab.Options) { o.Rate = rate } }

// Atari makes the noise on new encrypted volumes probe as an Atari partition table.
func Atari() Option { return func(o *lab.Options) { o.Atari = true } }

// Cloud configures the stand-in for AWS.
func Cloud(opts fakeaws.Options) Option { return func(o *lab.Options) { o.Cloud = opts } }

// Settings is the text of /etc/highwater/agent.yaml.
func Settings(yaml string) Option { return func(o *lab.Options) { o.Settings = yaml } }

// AgentStopped installs the agent but neither enables nor starts it.
func AgentStopped() Option { return func(o *lab.Options) { o.Agent = lab.AgentStopped } }

// Server installs the central service and its unit, from HIGHWATER_LAB_BIN, and does not start it.
func Server() Option { return func(o *lab.Options) { o.Server = true } }

// NoAgent leaves the agent and agentctl out.
func NoAgent() Option { return func(o *lab.Options) { o.Agent = lab.AgentAbsent } }

// Start returns a fresh node that ends with the test. It waits for any other test's node on this
// machine to end, so a test, with its subtests, can have only one at a time.
func Start(t testing.TB, options ...Option) *Node {
	t.Helper()
	opts := lab.Options{Progress: os.Stderr}
	for _, option := range options {
		option(&opts)
	}
	release, err := guest.TakeTurn(t.Context(), os.Stderr)
	must(t, err)
	t.Cleanup(release)

	checkout := goTool(t, "", "list", "-m", "-f", "{{.Dir}}")
	opts.Units = filepath.Join(checkout, "systemd")
	if opts.Bin = os.Getenv("HIGHWATER_LAB_BIN"); opts.Bin == "" {
		opts.Bin = build(t, checkout, opts.Agent)
	}
	node, err := lab.Start(t.Context(), opts)
	must(t, err)
	n := &Node{Node: node, Patience: 3 * time.Minute, t: t}
	t.Cleanup(func() {
		if t.Failed() {
			n.explain(opts.Agent)
		}
		if err := node.Close(); err != nil {
			t.Error(err)
		}
	})
	return n
}

// build always writes to the same folder, which the turn guards, so Go links only what has changed.
func build(t testing.TB, checkout string, agent lab.AgentMode) string {
	t.Helper()
	cache, err := guest.CacheDir()
	must(t, err)
	bin := filepath.Join(cache, "bin")
	args := []string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", bin + "/", "./cmd/highwater-lab/lab-writer"}
	if agent != lab.AgentAbsent {
		args = append(args, "./cmd/highwater-agent", "./cmd/agentctl")
	}
	goTool(t, checkout, args...)
	return bin
}

func goTool(t testing.TB, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	var stderr strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "CGO_ENABLED=0"), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", args[0], err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (n *Node) explain(agent lab.AgentMode) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if agent != lab.AgentAbsent {
		journal, err := n.Journal(ctx)
		if err != nil {
			journal = err.Error()
		}
		n.t.Logf("the agent's journal:\n%s", journal)
	}
	n.t.Logf("the console:\n%s", n.Console())
	n.t.Logf("volumes: %+v\ncalls: %v\nhot-plug errors: %v", n.Cloud.Volumes(), n.Cloud.Calls(), n.Cloud.HostErr())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
