package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"highwater/internal/api"
)

func warehouseSet() *cli.Command {
	return settingsChange("set", "override some of a warehouse's settings, with no restart", "KEY=VALUE...",
		func(args []string) (r api.SettingsRequest, err error) {
			r.Set, err = keyValues(args)
			return r, err
		})
}

func warehouseUnset() *cli.Command {
	return settingsChange("unset", "leave some settings to the server's file again", "KEY...",
		func(args []string) (api.SettingsRequest, error) { return api.SettingsRequest{Unset: args}, nil })
}

func settingsChange(name, usage, args string, read func([]string) (api.SettingsRequest, error)) *cli.Command {
	return &cli.Command{
		Name: name, Usage: usage, ArgsUsage: "WAREHOUSE " + args,
		Description: "The keys are min_groups, max_groups, policy, target_wait, headroom, wait and suspend. " +
			"It first shows what the change would have done to the last 24 hours, and at a terminal it then asks.",
		Flags: []cli.Flag{
			steeringDryRun(),
			&cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "do not ask before saving", DisableDefaultText: true},
		},
		Action: withServer(func(c *cli.Context, server *api.Server, out io.Writer) error {
			name, err := warehouseArg(c, c.NArg())
			if err != nil {
				return err
			} else if strings.Contains(name, "=") {
				return usageError(c, errors.New("the warehouse's name comes first"), false)
			}
			r, err := read(c.Args().Tail())
			if err != nil {
				return usageError(c, err, false)
			}
			return changeSettings(c, server, out, name, r)
		}),
	}
}

func changeSettings(c *cli.Context, server *api.Server, out io.Writer, name string, r api.SettingsRequest) error {
	r.DryRun = true
	result, err := server.ChangeWarehouseSettings(c.Context, name, r)
	if err != nil {
		return err
	}
	in, isFile := c.App.Reader.(*os.File)
	saving := len(result.Changes) > 0 && !c.Bool("dry-run")
	asking := saving && !c.Bool("yes") && isFile && term.IsTerminal(int(in.Fd()))
	if !c.Bool("json") {
		printSettingsChange(out, result)
	} else if asking {
		printSettingsChange(harmless{c.App.ErrWriter}, result)
	}
	if asking && !confirm(c, "\nType yes to save it: ") {
		return errors.New("nothing was saved")
	}
	if preview := result.Preview; saving {
		r.Precondition = api.Precondition{IfRevision: new(result.Warehouse.Revision)}
		if result, err = server.ChangeWarehouseSettings(c.Context, name, r); err != nil {
			return err
		}
		result.Preview = preview
	}
	switch {
	case c.Bool("json"):
		return printJSON(c, result)
	case saving:
		fmt.Fprintln(out, "\nSaved, and in force within a second.")
		printSettingsUndo(out, name, result.Undo)
	case len(result.Changes) > 0:
		fmt.Fprintln(out, "\nThis was a dry run: nothing was saved.")
	}
	return nil
}

func printSettingsUndo(out io.Writer, name string, undo api.SettingsRequest) {
	var commands, pairs []string
	for _, key := range slices.Sorted(maps.Keys(undo.Set)) {
		pairs = append(pairs, key+"="+undo.Set[key])
	}
	if len(undo.Unset) > 0 {
		commands = append(commands, "agentctl warehouse unset "+name+" "+strings.Join(undo.Unset, " "))
	}
	if len(pairs) > 0 {
		commands = append(commands, "agentctl warehouse set "+name+" "+strings.Join(pairs, " "))
	}
	if len(commands) > 0 {
		fmt.Fprintln(out, "To undo that:", strings.Join(commands, ", and "))
	}
}

func printSettingsChange(out io.Writer, r api.SettingsResult) {
	if len(r.Changes) == 0 {
		fmt.Fprintf(out, "The settings of %s are so already.\n", r.Warehouse.Label())
		return
	}
	for _, change := range r.Changes {
		fmt.Fprintf(out, "%s: %s.\n", r.Warehouse.Label(), change)
	}
	for _, effect := range r.Effects {
		fmt.Fprintln(out, effect)
	}
	if p := r.Preview; p.Changed != nil {
		t := newTable(out)
		fmt.Fprintln(t, "\nTHE LAST 24 HOURS\tMEAN WAIT\t95TH PERCENTILE\tGROUP-HOURS\tCOST")
		figure := func(format string, value *float64) string {
			if value == nil {
				return "-"
			}
			return fmt.Sprintf(format, *value)
		}
		for i, o := range []*api.DayOutcome{p.Recorded, p.Present, p.Changed} {
			fmt.Fprintf(t, "%s\t%.1f s\t%s\t%.1f\t%s\n", []string{"Recorded", "Simulated, as set now", "Simulated, with the change"}[i],
				o.MeanWait, figure("%.1f s", o.P95Wait), o.GroupHours, figure("$%.2f", o.Cost))
		}
		t.Flush()
	}
	fmt.Fprintf(out, "\n%s\n", r.Preview.Note)
}
