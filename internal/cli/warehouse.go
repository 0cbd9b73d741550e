package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/internal/api"
)

func warehouseCommand() *cli.Command {
	commands := []*cli.Command{
		warehouseList(), warehouseShow(), warehouseDecisions(),
		warehouseSet(), warehouseUnset(),
		warehouseControl(api.ControlPin, "hold a number of groups, whatever the demand; replaces a suspension"),
		warehouseControl(api.ControlUnpin, "end a pin, and nothing else"),
		warehouseControl(api.ControlSuspend, "drain and stop every group, and let no query wake one; replaces a pin"),
		warehouseControl(api.ControlUnsuspend, "end a suspension by hand, and nothing else"),
		warehouseControl(api.ControlPause, "start, drain and stop nothing; replaces observe"),
		warehouseControl(api.ControlUnpause, "end a pause, and nothing else"),
		warehouseControl(api.ControlObserve, "record what the policy would do, and do nothing; replaces a pause"),
		warehouseControl(api.ControlUnobserve, "end observing, and nothing else"),
		warehouseControl(api.ControlResume, "undo pin, suspend, pause and observe, and wake the warehouse"),
	}
	for _, c := range commands {
		c.Flags = append(c.Flags, serverFlags()...)
	}
	return &cli.Command{
		Name: "warehouse", Usage: "see, control, size and simulate SQL warehouses' compute groups",
		Subcommands: append(commands, warehouseSize(), warehouseSimulate()),
		Description: "size and simulate need no server. For the others, the token comes from HIGHWATER_TOKEN or --token-file.",
	}
}

// warehouseArg is the first of at most so many arguments.
func warehouseArg(c *cli.Context, maxArgs int) (string, error) {
	switch {
	case c.Args().First() == "":
		return "", errors.New("the warehouse's name is missing: agentctl warehouse list shows the names")
	case c.NArg() > maxArgs:
		return "", usageError(c, fmt.Errorf("%q is one word too many", c.Args().Get(maxArgs)), false)
	}
	return c.Args().First(), nil
}

func steeringDryRun() cli.Flag {
	return &cli.BoolFlag{Name: "dry-run", Usage: "show what would change, and change nothing", DisableDefaultText: true}
}

func warehouseControl(verb, usage string) *cli.Command {
	args := []string{"WAREHOUSE"}
	if verb == api.ControlPin {
		args = append(args, "GROUPS")
	}
	return &cli.Command{
		Name: verb, Usage: usage, ArgsUsage: strings.Join(args, " "), Flags: []cli.Flag{steeringDryRun()},
		Action: withServer(func(c *cli.Context, server *api.Server, out io.Writer) error {
			name, err := warehouseArg(c, len(args))
			if err != nil {
				return err
			}
			request := api.ControlRequest{Verb: verb, Precondition: api.Precondition{DryRun: c.Bool("dry-run")}}
			if verb == api.ControlPin {
				groups, err := strconv.Atoi(c.Args().Get(1))
				if err != nil {
					return errors.New("pin takes a name and a whole number of groups: write it like agentctl warehouse pin reports 2")
				}
				request.Groups = &groups
			}
			w, err := server.Control(c.Context, name, request)
			if err != nil {
				return err
			}
			if c.Bool("json") {
				return printJSON(c, w)
			}
			printControl(out, w, request)
			return nil
		}),
	}
}

func printControl(out io.Writer, r api.ControlResult, request api.ControlRequest) {
	fmt.Fprintf(out, "%s:\n  %s\n", r.Label(), strings.Join(r.Effects, "\n  "))
	switch i := slices.IndexFunc(r.Overrides, func(o api.Override) bool { return o.Verb == request.Verb }); {
	case !r.Changed:
		fmt.Fprintln(out, "It was so already: nothing has changed.")
	case request.DryRun:
		fmt.Fprintln(out, "This was a dry run: nothing has changed.")
	case i >= 0:
		fmt.Fprintf(out, "To end that: agentctl warehouse %s %s\n", r.Overrides[i].Undo, r.Name)
	}
}
