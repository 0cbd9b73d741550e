// Package selftest proves an installation on its own instance, with a small mount that it makes and removes.
package selftest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"highwater/ebs"
	"highwater/internal/api"
)

const (
	firstGiB = 2
	// mostGiB is the mount's max_size, and so bounds the cost whatever goes wrong.
	mostGiB = 6
	// spreadBlocks are written across the whole filesystem, so that some land in each growth's space.
	spreadBlocks = 32
)

// Agent is the node's agent.
type Agent interface {
	Do(ctx context.Context, cmd api.Command, step func(string)) (api.Result, error)
	Status(ctx context.Context) (api.Status, error)
	History(ctx context.Context, path string) ([]api.Event, error)
}

// Test is one run.
type Test struct {
	Agent Agent
	// Parent is the directory in which the mount point is made.
	Parent string
	// Filesystem is empty for the agent's default.
	Filesystem string
	// Timeout bounds each wait for EC2.
	Timeout time.Duration
	// Say is told of each step as it begins.
	Say func(string)

	report Report
}

// Report is the outcome of a run.
type Report struct {
	Passed   bool         `json:"passed"`
	Instance api.Instance `json:"instance"`
	Path     string       `json:"path"`
	Phases   []Phase      `json:"phases"`
	Verified api.Size     `json:"verified_bytes"`
	// SlowestWrite is the longest that one synced MiB took during the growths.
	SlowestWrite float64 `json:"slowest_write_seconds"`
	// Removed is false if something may be left, and billed.
	Removed bool `json:"removed"`
}

// Phase is one part of the run, with the agent's own timing of its steps.
type Phase struct {
	Name    string     `json:"name"`
	Passed  bool       `json:"passed"`
	Seconds float64    `json:"seconds"`
	Steps   []api.Step `json:"steps,omitempty"`
}

// Run makes the mount, tests it and removes it. When ctx ends, it skips to the removal.
func (t *Test) Run(ctx context.Context) (Report, error) {
	status, err := t.Agent.Status(ctx)
	if err != nil {
		return Report{}, err
	}
	t.report = Report{Instance: status.Instance, Path: filepath.Join(t.Parent, "highwater-selftest-"+strings.ToLower(rand.Text()[:10]))}
	t.Say(fmt.Sprintf("This buys at most %d GiB of gp3 in two volumes, for $%.4f an hour at us-east-1 prices, and deletes them at the end",
		mostGiB, ebs.DefaultSpec().MonthlyCost(mostGiB)/ebs.HoursAMonth))
	t.Say("If it is killed, run: agentctl destroy " + t.report.Path)
	err = t.exercise(ctx)
	removal := t.phase(context.WithoutCancel(ctx), "remove", t.remove)
	t.report.Removed = removal == nil
	err = errors.Join(err, removal)
	t.report.Passed = err == nil
	return t.report, err
}

func (t *Test) exercise(ctx context.Context) error {
	if err := t.phase(ctx, "make the mount", t.create); err != nil {
		return err
	}
	stream, err := createData(filepath.Join(t.report.Path, "stream"))
	if err != nil {
		return err
	}
	defer stream.close()
	ballast, err := createData(filepath.Join(t.report.Path, "ballast"))
	if err != nil {
		return err
	}
	defer ballast.close()

	// One way of growing may be denied while the other works, and the report should show both.
	inPlace := stream.during(func() error { return t.phase(ctx, "grow in place", t.growInPlace) })
	attach := stream.during(func() error {
		return t.phase(ctx, "grow by a volume", func(ctx context.Context) (*api.Event, error) { return t.growByTrigger(ctx, ballast) })
	})
	t.report.SlowestWrite = stream.slowest.Seconds()
	verify := t.phase(ctx, "verify the data", func(context.Context) (*api.Event, error) { return nil, t.verify(stream, ballast) })
	if ctx.Err() != nil {
		return errInterrupted
	}
	return errors.Join(inPlace, attach, verify)
}

var errInterrupted = errors.New("interrupted")

func (t *Test) phase(ctx context.Context, name string, run func(context.Context) (*api.Event, error)) error {
	if ctx.Err() != nil {
		return errInterrupted
	}
	t.Say("== " + name)
	start := time.Now()
	event, err := run(ctx)
	p := Phase{Name: name, Passed: err == nil, Seconds: time.Since(start).Seconds()}
	if event != nil {
		p.Steps = event.Steps
	}
	t.report.Phases = append(t.report.Phases, p)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// do runs every command, so that none can name another mount. It waits for each to end even if cancelled: the agent would
// go on anyway, and the cleanup must not run before the purchase that it undoes.
func (t *Test) do(ctx context.Context, cmd api.Command) (*api.Event, error) {
	cmd.Path = t.report.Path
	result, err := t.Agent.Do(context.WithoutCancel(ctx), cmd, t.Say)
	return result.Event, err
}

// set uses adopt, which on a watched mount only stores the settings.
func (t *Test) set(ctx context.Context, settings map[string]string) error {
	_, err := t.do(ctx, api.Command{Verb: api.Adopt, Settings: settings})
	return err
}

// create overrules the node's defaults where they bear on cost or on the test. Its key and tags are used as they are.
func (t *Test) create(ctx context.Context) (*api.Event, error) {
	return t.do(ctx,
		api.Command{Verb: api.Init, Size: firstGiB * api.GiB, Filesystem: t.Filesystem, Timeout: t.Timeout.Seconds(), Settings: map[string]string{
			"size": fmt.Sprint(firstGiB, "GiB"), "max_size": fmt.Sprint(mostGiB, "GiB"),
			"max_volumes": "2", "keep": "false", "owner": "0", "mode": "0700",
			"volume.type": "gp3", "volume.iops": "3000", "volume.throughput": "125", "stripes": "1", "instance_store": "none",
			"strategy": "modify", "fixed_trigger": "false", "trend_trigger": "false", "max_used": "50%", "min_free": "0",
		}})
}

func (t *Test) growInPlace(ctx context.Context) (*api.Event, error) {
	event, err := t.do(ctx, api.Command{Verb: api.Expand, By: api.GiB})
	if err == nil && (event == nil || !event.InPlace || event.To <= event.From) {
		err = errors.New("the volume was not enlarged")
	}
	return event, err
}

// growByTrigger fills the mount past its limit, and leaves the rest to the agent.
func (t *Test) growByTrigger(ctx context.Context, ballast *dataFile) (event *api.Event, err error) {
	if err := t.set(ctx, map[string]string{"strategy": "attach", "fixed_trigger": "true"}); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, t.set(ctx, map[string]string{"fixed_trigger": "false"})) }()
	t.Say("Filling the mount past its limit, and waiting for the agent to act")
	if _, err := ballast.fillTo(0.55); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(t.Timeout); time.Now().Before(deadline); time.Sleep(250 * time.Millisecond) {
		events, err := t.Agent.History(ctx, t.report.Path)
		if ctx.Err() != nil {
			return nil, errInterrupted
		} else if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(events, func(e api.Event) bool {
			return e.Kind == api.EventGrow && !e.InPlace && len(e.Volumes) > 0 && e.To > e.From
		}); i >= 0 {
			t.Say(events[i].Message)
			return &events[i], nil
		}
	}
	status, _ := t.Agent.Status(ctx) // only to explain
	if m := t.mountIn(status); m != nil && len(m.Conditions) > 0 {
		return nil, fmt.Errorf("%s; %s", m.Conditions[0].Cause, m.Conditions[0].Cure)
	}
	return nil, fmt.Errorf("no volume was added in %s: see agentctl history", t.Timeout)
}

func (t *Test) mountIn(s api.Status) *api.Mount {
	if i := slices.IndexFunc(s.Mounts, func(m api.Mount) bool { return m.Path == t.report.Path }); i >= 0 {
		return &s.Mounts[i]
	}
	return nil
}

func (t *Test) verify(stream, ballast *dataFile) error {
	blocks, err := ballast.fillTo(0.9)
	for i := int64(0); i < spreadBlocks && err == nil; i++ {
		err = ballast.put(i * (blocks - 1) / (spreadBlocks - 1))
	}
	if err == nil {
		err = errors.Join(stream.verify(), ballast.verify())
	}
	if err == nil {
		t.report.Verified = api.Size(len(stream.written)+len(ballast.written)) * blockSize
	}
	return err
}
