package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/internal/api"
	"highwater/internal/estimate"
	"highwater/internal/input"
)

const disksShown = 20

func estimateCommand() *cli.Command {
	return &cli.Command{
		Name: "estimate", Usage: "show what an estate's disks cost today, and would with Highwater; needs no agent or root",
		ArgsUsage:   "[FILE...]",
		Description: "A FILE is CSV of any number of disks, JSON from Prometheus or CloudWatch, or - for standard input.",
		Flags: slices.Concat(estimateSourceFlags(), []cli.Flag{
			&cli.StringSliceFlag{Name: "exclude", Usage: "leave out the disks with `LABEL=VALUE`, such as those on instance store"},
			&cli.StringFlag{Name: "config", Usage: "take the settings and the volume type from `FILE`", DefaultText: "the built-in settings"},
			&cli.StringFlag{Name: "html", Usage: "also write a report that can be sent on to `FILE.html`"},
			&cli.BoolFlag{Name: "csv", Usage: "print every disk as CSV"},
			&cli.BoolFlag{Name: "all", Usage: fmt.Sprintf("list every disk, not only the first %d", disksShown)},
		}, diskFileFlags()),
		Action: runEstimate,
	}
}

func runEstimate(c *cli.Context) error {
	page := c.String("html")
	if c.Bool("csv") && c.Bool("json") {
		return usageError(c, errors.New("give --csv or --json, not both"), false)
	} else if c.IsSet("html") && !strings.HasPrefix(strings.ToLower(filepath.Ext(page)), ".htm") { // or a slip could overwrite the readings
		return fmt.Errorf("--html: %q does not end in .html", page)
	}
	size, errSize := sizeFlag(c, "size")
	s, err := offlineSettings(c.String("config"))
	if err = cmp.Or(errSize, err); err != nil {
		return err
	}
	bar := newProgressBar(c.App.ErrWriter)
	defer bar.end()
	var set input.Set
	read, err := readEstate(c, &set, bar.stage("Reading"))
	if err != nil {
		return err
	}
	disks := set.Disks(int64(size))
	for i, d := range disks {
		if slices.ContainsFunc(c.StringSlice("exclude"), d.Labels.Match) {
			disks[i].Fault = errors.New("--exclude names it")
		}
	}
	e, err := estimate.Run(c.Context, disks, estimate.Options{Settings: s, Progress: bar.stage("Replaying")})
	if bar.end(); err != nil {
		return err
	}
	if e.Read, e.Notes = read, append(e.Notes, set.Notes...); page != "" {
		var text bytes.Buffer
		if err := cmp.Or(e.WriteHTML(&text), os.WriteFile(page, text.Bytes(), 0o666)); err != nil {
			return fmt.Errorf("--html: %w", err)
		}
	}
	switch {
	case c.Bool("json"):
		return printJSON(c, e)
	case c.Bool("csv"):
		printRead(c.App.ErrWriter, e)
		printCaveats(c.App.ErrWriter, e)
		return e.WriteCSV(c.App.Writer)
	}
	return printEstimate(c.App.Writer, e, c.Bool("all"))
}

func printRead(w io.Writer, e estimate.Estimate) {
	const shown = 5
	for _, line := range e.Read[:min(shown, len(e.Read))] {
		fmt.Fprintln(w, api.Printable(line))
	}
	if len(e.Read) > shown {
		fmt.Fprintf(w, "Further files: %d; --json says how each was read.\n", len(e.Read)-shown)
	}
}

func printCaveats(w io.Writer, e estimate.Estimate) {
	reasons := e.Reasons()
	for _, r := range reasons[:min(10, len(reasons))] {
		fmt.Fprintf(w, "Left out: %d, such as %s, because %s.\n", r.Count, api.Printable(r.Name), r.Why)
	}
	if len(reasons) > 10 {
		fmt.Fprintf(w, "Left out in all: %d; --json lists them.\n", len(e.LeftOut))
	}
	for _, note := range e.Notes {
		fmt.Fprintf(w, "Note: %s\n", note)
	}
}

func printEstimate(w io.Writer, e estimate.Estimate, all bool) error {
	printRead(w, e)
	total, disks := e.Total, e.Disks
	if !all {
		disks = disks[:min(disksShown, len(disks))]
	}
	t := newTable(w)
	fmt.Fprintln(t, "\nDISK\tSIZE\tPEAK USE\tNEAR FULL\tTODAY\tGROWING\tSHRINKING\tSAVING\tWHAT IT TAKES")
	for _, d := range disks {
		name := api.Printable(d.Name)
		if d.Bursty {
			name += " *"
		}
		fmt.Fprintf(t, "%s\t%s\t%s\t%d\t%.2f\t%.2f\t%.2f\t%.2f\t%s\n",
			name, api.Size(d.GiB*api.GiB), api.Size(d.Peak), d.NearFull, d.Today, d.Growing, d.Shrinking, d.Saving, d.Steps())
	}
	if rest := len(e.Disks) - len(disks); rest > 0 {
		fmt.Fprintf(t, "and %d more (--all)\t\t\t\t\t\t\t\t\n", rest)
	}
	fmt.Fprintf(t, "Total\t\t\t\t%.2f\t%.2f\t%.2f\t%.2f\t\n", total.Today, total.Growing, total.Shrinking, total.Saving)
	if err := t.Flush(); err != nil {
		return err
	}
	fmt.Fprintf(w, "\nDisks: %d, over %s. Came near full (90%%): %d. Need a new mount for their saving: %d.\n",
		total.Disks, roughly(e.Seconds), total.NearFull, total.NewMounts)
	fmt.Fprintf(w, "The saving is $%.2f a month by growing only, and $%.2f with shrinking too.\n\n%s\n",
		total.Saving, total.ShrinkingSaving, strings.Join(e.Basis(), "\n"))
	printCaveats(w, e)
	fmt.Fprintln(w, "\nNext, run agentctl scan on one of these machines.")
	return nil
}
