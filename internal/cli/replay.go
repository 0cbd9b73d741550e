package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/agent/settings"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/input"
	"highwater/internal/replay"
	"highwater/trend"
)

func replayCommand() *cli.Command {
	return &cli.Command{
		Name: "replay", Usage: "show what Highwater would have done with a disk's history; needs no agent, root or AWS", ArgsUsage: "TRACE",
		Description: "TRACE is CSV of time and used space, JSON from Prometheus or CloudWatch, or - for standard input.",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "initial", Usage: "the first volume's `SIZE`", DefaultText: "100GiB"},
			&cli.StringFlag{Name: "latency", Usage: "the `TIME` from an order to usable space", Value: "10s", DefaultText: "10s"},
			&cli.StringFlag{Name: "strategy", Usage: "`HOW` to grow: auto, attach or modify", DefaultText: "as the settings say, else auto"},
			&cli.BoolFlag{
				Name: "shrink", Usage: "give space back, as a mount made with init --shrink does", DefaultText: "as the settings say, else off",
			},
			&cli.StringFlag{Name: "fs", Usage: "the `FILESYSTEM` that shrinks: xfs, ext4 or btrfs", DefaultText: "as the settings say, else xfs"},
			&cli.StringFlag{Name: "config", Usage: "take the settings from `FILE`", DefaultText: "the built-in settings"},
			&cli.StringFlag{Name: "mount", Usage: "take the settings of the mount at `PATH` in that file"},
			&cli.StringFlag{Name: "plot", Usage: "draw use against capacity in `FILE.svg`"},
			&cli.StringFlag{Name: "series", Usage: "the disk, where the file has several, by `LABEL=VALUE` or number"},
		}, diskFileFlags()...),
		Action: runReplay,
	}
}

func runReplay(c *cli.Context) error {
	file, plot := c.Args().First(), c.String("plot")
	switch {
	case c.NArg() > 1:
		return usageError(c, fmt.Errorf("%q is one word too many", c.Args().Get(1)), false)
	case file == "":
		return usageError(c, errors.New("the trace's file is missing"), false)
	case c.IsSet("plot") && !strings.EqualFold(filepath.Ext(plot), ".svg"): // this also keeps a slip from overwriting the trace
		return fmt.Errorf("--plot: the plot is SVG, and %q does not end in .svg", plot)
	}
	o, settingsNotes, err := replayOptions(c)
	if err != nil {
		return err
	}
	var set input.Set
	var disk input.Disk
	size, err := sizeFlag(c, "size")
	if err != nil {
		return err
	} else if err := readInput(c, file, func(r io.Reader) (err error) {
		if err = set.ReadFile(inputName(file), r, diskHints(c)); err == nil {
			disk, err = set.One(c.String("series"), int64(size))
		}
		return err
	}); err != nil {
		return err
	}
	o.Today = cmp.Or(int64(size), disk.Size)
	report := replay.Run(disk.Trace, o)
	report.Read, report.Notes = set.Read, slices.Concat(report.Notes, set.Notes, settingsNotes)
	if plot != "" {
		if err := os.WriteFile(plot, replay.Plot(filepath.Base(inputName(file)), disk.Trace, report), 0o666); err != nil {
			return fmt.Errorf("--plot: %w", err)
		}
	}
	if c.Bool("json") {
		return printJSON(c, report)
	}
	return printReplay(c.App.Writer, report, o)
}

func replayOptions(c *cli.Context) (o replay.Options, notes []string, err error) {
	initial, err := sizeFlag(c, "initial")
	if err != nil {
		return o, nil, err
	}
	if o.Initial, o.Slots = int64(cmp.Or(initial, 100*api.GiB)), replay.DefaultSlots; o.Initial > 1024*api.TiB {
		return o, nil, fmt.Errorf("--initial: %s is over the limit of 1 PiB", initial)
	}
	latency := strings.ToLower(strings.ReplaceAll(c.String("latency"), " ", ""))
	if _, err := strconv.ParseFloat(latency, 64); err == nil {
		latency += "s"
	}
	if o.Latency, err = time.ParseDuration(latency); err != nil || o.Latency < 0 || o.Latency > 24*time.Hour {
		return o, nil, fmt.Errorf("--latency: %q is not a time from 0s to 24h: write it like 10s or 2m", c.String("latency"))
	}
	if o.Settings, notes, err = replaySettings(c.String("config"), c.String("mount")); err != nil {
		return o, nil, err
	}
	if c.IsSet("shrink") {
		o.Settings.Shrink = c.Bool("shrink")
	}
	if c.IsSet("fs") {
		named, err := new(settings.Settings).For("", settings.Layer{"filesystem": strings.TrimSpace(c.String("fs"))})
		if err != nil {
			return o, nil, fmt.Errorf("--fs: %w", cmp.Or(errors.Unwrap(err), err))
		}
		o.Settings.Making.Filesystem = named.Making.Filesystem
	}
	if c.IsSet("strategy") {
		if o.Settings.Strategy, err = trend.ParseStrategy(c.String("strategy")); err != nil {
			return o, nil, fmt.Errorf("--strategy: %w", err)
		}
	}
	if o.Settings.Shrink {
		notes = append(notes, "Shrinking is modelled on "+o.Settings.Making.Filesystem+", with the data spread evenly over the volumes.")
	}
	if m := o.Settings.Making; m.Stripes != 0 && m.Stripes != 1 || m.InstanceStore != "" {
		notes = append(notes, "The settings stripes and instance_store are left out: a replay models single EBS volumes.")
	}
	return o, notes, nil
}

// offlineSettings are the built-in ones, unless a file is named. The agent does without its default file, but this one was asked for.
func offlineSettings(file string) (*settings.Settings, error) {
	if file == "" {
		return new(settings.Settings), nil
	} else if _, err := os.Stat(file); err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	return settings.Load(file)
}

// replaySettings gives those of the chosen mount, else of the file's only mount, else the file's defaults.
func replaySettings(file, path string) (m settings.Mount, notes []string, err error) {
	s, err := offlineSettings(file)
	if err != nil {
		return m, nil, err
	}
	switch paths := s.Paths(); {
	case path != "" && file == "":
		return m, nil, errors.New("--mount picks an entry of a settings file: give the file with --config")
	case path != "":
		if path = filepath.Clean(path); !slices.Contains(paths, path) {
			return m, nil, fmt.Errorf("--mount: %s has no entry for %s: it has %s", file, path, cmp.Or(strings.Join(paths, ", "), "only defaults"))
		}
	case len(paths) == 1:
		path = paths[0]
		notes = append(notes, fmt.Sprintf("The settings are those of %s, the file's only mount.", path))
	case len(paths) > 1:
		notes = append(notes, fmt.Sprintf("The settings are the file's defaults; --mount picks one of %s.", strings.Join(paths, ", ")))
	}
	m, err = s.For(path, nil)
	return m, notes, err
}

func printReplay(w io.Writer, r replay.Report, o replay.Options) error {
	kinds := map[string]int{}
	for _, change := range r.Changes {
		kinds[change.Kind]++
	}
	fmt.Fprintln(w, r.Read)
	fmt.Fprintf(w, "The trace has %d readings over %s, and peaks at %s.\n", r.Points, roughly(r.Seconds), api.Size(r.PeakBytes))
	fmt.Fprintf(w, "The disk starts at %d GiB, and new space is usable %s after its order.\n", r.InitialGiB, o.Latency)
	switch shrinks := r.Shrinks(); {
	case len(r.Changes)+len(shrinks) == 0 && o.Settings.Shrink:
		fmt.Fprintln(w, "Highwater would have bought nothing, and given nothing back.")
	case len(r.Changes)+len(shrinks) == 0:
		fmt.Fprintln(w, "Highwater would have bought nothing.")
	case o.Settings.Shrink:
		all := len(shrinks)
		ended := len(slices.DeleteFunc(shrinks, func(s replay.Shrink) bool { return s.CalledOff }))
		fmt.Fprintf(w, "Highwater would have ended at %.0f GiB. Growths in place: %d. New volumes: %d.\n",
			r.FinalGiB, kinds[replay.KindModify], kinds[replay.KindAttach])
		fmt.Fprintf(w, "Shrinks: %d. Volumes released: %d. Shrinks called off by a burst: %d.\n", ended, kinds[replay.KindRelease], all-ended)
	default:
		fmt.Fprintf(w, "Highwater would have grown it to %.0f GiB. Growths in place: %d. New volumes: %d.\n",
			r.FinalGiB, kinds[replay.KindModify], kinds[replay.KindAttach])
	}
	t := newTable(w)
	fmt.Fprintln(t, "\nPOLICY\tGIB-HOURS\tDOLLARS\t× FLOOR\tFINAL SIZE\tVOLUMES\tFULL\tHELD\tOVER 90%")
	for _, row := range []struct {
		name string
		*replay.Result
	}{
		{"Today's disk", r.Comparison.Today},
		{"Highwater", &r.Result},
		{"Fixed disk, sized in hindsight", &r.Comparison.Fixed},
		{"amazon-ebs-autoscale (model)", &r.Comparison.Autoscale},
		{"Qubole (model)", &r.Comparison.Qubole},
		{"Floor", &r.Comparison.Floor},
	} {
		if row.Result == nil {
			continue
		}
		// Seconds are rounded up, so that 0 means never.
		fmt.Fprintf(t, "%s\t%.0f\t%.2f\t%.2f\t%.0f GiB\t%d\t%.0f s\t%.0f s\t%.0f s\n",
			row.name, row.GiBHours, row.Dollars, row.CostOverFloor, row.FinalGiB,
			row.Volumes, math.Ceil(row.SecondsFull), math.Ceil(row.SecondsHeld), math.Ceil(row.SecondsOver90))
	}
	if err := t.Flush(); err != nil {
		return err
	}
	fmt.Fprintf(w, `
The floor is what it costs to know the future, never shrink and never pass 90%% used.
Writes fail while a disk is full, and wait while they are held.
The rows marked (model) come from models of those tools' rules, not from running them.
Dollars are for the length of the trace, at the list price of %s in us-east-1.
`, o.Settings.Volume.Over(ebs.DefaultSpec()).Type)
	if r.Comparison.Today == nil {
		fmt.Fprintln(w, "To compare with the disk that you pay for today, give its --size.")
	}
	for _, note := range r.Notes {
		fmt.Fprintf(w, "\nNote: %s\n", note)
	}
	return nil
}
