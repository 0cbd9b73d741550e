// Package demo shows the agent's main job on a lab node: a writer fills a small mount, and it grows. Meanwhile the
// server scales a simulated warehouse. Then another mount's writer lives through an outage of EC2.
package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab"
	"highwater/internal/lab/central"
	"highwater/internal/lab/load"
)

const (
	mountPath = "/data"
	firstSize = api.Size(8 * api.GiB)
	// The load starts at firstRate and doubles with each phase. At that rate the first size
	// lasts half a minute, which leaves room for a growth on a slow, emulated processor.
	firstRate    = 256 * api.MiB
	phases       = 3
	phaseSeconds = 20
)

type demo struct {
	node    *lab.Node
	server  *central.Server
	screen  *screen
	scaling *scaling
	began   time.Time
	writers []*lab.Writer
	mount   api.Mount // as last read, with its Usage
	told    map[string]bool
	growths int
	grownTo api.Size // the size that the events told so far account for
	bill    bill
}

// Run starts a node, plays the demo on out and ends the node. It fails if any write did.
// A width above zero says that out is a terminal, whose last lines can be redrawn, and the dashboard then
// stays up until ctx ends.
func Run(ctx context.Context, opts lab.Options, out io.Writer, width int) (err error) {
	d := &demo{screen: &screen{out: out, width: width}, told: map[string]bool{}}
	d.screen.say("Starting a Debian guest with real LVM and systemd. Only AWS is a stand-in.")
	if d.node, err = lab.Start(ctx, opts); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.node.Close()) }()
	stop, err := d.serve(ctx, opts.Bin)
	if err != nil {
		return err
	}
	defer stop()
	d.tellDashboard()
	if err = d.play(ctx); err != nil && ctx.Err() == nil {
		journal, _ := d.node.Journal(ctx)
		return fmt.Errorf("%w\nThe agent's journal:\n%s", err, journal)
	}
	if err == nil && width > 0 {
		d.tellDashboard()
		d.screen.say("Try expanding it there, or pinning the warehouse. Ctrl-C ends everything.")
		<-ctx.Done()
	}
	return err
}

func (d *demo) play(ctx context.Context) error {
	create := []string{"agentctl", "init", mountPath, "--size", strings.ReplaceAll(firstSize.String(), " ", "")}
	d.screen.say("\n$ %s", strings.Join(create, " "))
	said, err := d.node.Output(ctx, create...)
	if err != nil {
		return err
	}
	d.screen.say("%s", said)
	d.screen.say("Each file holds 64 KiB of checksummed data, and fallocate pads it to spare this machine's disk.")

	d.began = time.Now()
	d.scaling.begin()
	for phase := range phases {
		rate := int64(firstRate) << phase
		d.screen.say("%s Writing %s/s", d.clock(), api.Size(rate))
		w := d.node.StartWriter(ctx, load.Spec{Dir: mountPath, Rate: rate, Total: rate * phaseSeconds, Pad: true})
		d.writers = append(d.writers, w)
		if err := d.watch(ctx, w, d.refresh); err != nil {
			return err
		}
	}
	if err := d.tellEvents(ctx); err != nil {
		return err
	}
	if err := d.conclude(ctx); err != nil {
		return err
	}
	if err := d.scaling.conclude(ctx); err != nil {
		return err
	}
	return d.playOutage(ctx)
}

func (d *demo) clock() string { return clockSince(d.began) }

func (d *demo) watch(ctx context.Context, w *lab.Writer, show func(context.Context) error) error {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.Done():
			return errors.Join(w.Stop(ctx), show(ctx))
		case <-tick.C:
			if err := show(ctx); err != nil {
				return err
			}
		}
	}
}

func (d *demo) refresh(ctx context.Context) error {
	var status api.Status
	if err := d.ask(ctx, "status", &status); err != nil {
		return err
	}
	if len(status.Mounts) != 1 || status.Mounts[0].Usage == nil {
		return nil // no reading yet; conclude fails if there never is one
	}
	d.mount = status.Mounts[0]
	d.bill.add(d.mount, time.Now())
	if d.grownTo == 0 {
		d.grownTo = d.mount.Usage.Size
	}
	if d.mount.Usage.Size > d.grownTo {
		if err := d.tellEvents(ctx); err != nil {
			return err
		}
	}
	if err := d.scaling.refresh(ctx); err != nil {
		return err
	}
	d.screen.show(d.clock(), mountReading(d.mount, d.tally()), d.scaling.reading())
	return nil
}

func (d *demo) tellEvents(ctx context.Context) error {
	var events []api.Event
	if err := d.ask(ctx, "history", &events); err != nil {
		return err
	}
	for _, e := range events {
		if d.told[e.ID] {
			continue
		}
		d.told[e.ID] = true
		switch {
		case e.Kind == api.EventGrow && e.Cause != nil:
			d.growths++
			d.grownTo = max(d.grownTo, e.To)
			d.screen.say("%s Grew from %s to %s in %.1f s, on the %s trigger:\n     %s",
				d.clock(), e.From, e.To, e.Seconds, e.Cause.Trigger, e.Cause.Reason)
		case e.Kind != api.EventInit:
			d.screen.say("%s %s: %s", d.clock(), e.Kind, e.Message)
		}
	}
	return nil
}

// ask heeds the exit status only if there is no report, since status exits non-zero on any warning.
func (d *demo) ask(ctx context.Context, command string, report any) error {
	text, runErr := d.node.Output(ctx, "agentctl", command, "--json")
	if err := json.Unmarshal([]byte(text), report); err != nil {
		return errors.Join(runErr, fmt.Errorf("read agentctl %s: %w", command, err))
	}
	return nil
}

func (d *demo) tally() (sum lab.Tally) {
	for _, w := range d.writers {
		t := w.Tally()
		sum.Files += t.Files
		sum.Bytes += t.Bytes
		sum.Failed += t.Failed
		if sum.FirstFailure == "" {
			sum.FirstFailure = t.FirstFailure
		}
	}
	return sum
}

func (d *demo) conclude(ctx context.Context) error {
	if err := d.refresh(ctx); err != nil {
		return err
	}
	d.screen.erase()
	if d.mount.Usage == nil {
		return errors.New("the agent never had a reading of " + mountPath)
	}
	sum := d.tally()
	d.screen.say("\nWritten:        %s to a mount that began at %s and is now %s", api.Size(sum.Bytes), firstSize, d.mount.Usage.Size)
	d.screen.say("Growths:        %d", d.growths)
	d.screen.say("Failed writes:  %d", sum.Failed)
	for _, w := range d.writers {
		if err := w.Verify(ctx); err != nil {
			return err
		}
	}
	d.screen.say("Checksums:      all %d files verified, read from the disks", sum.Files)
	d.screen.say("\n%s", d.bill.compare(d.mount.MaxBytes))
	if sum.Failed > 0 {
		return fmt.Errorf("%d writes failed; the first: %s", sum.Failed, sum.FirstFailure)
	}
	return nil
}
