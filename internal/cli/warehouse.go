package cli

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/internal/api"
)

func warehouseCommand() *cli.Command {
	commands := []*cli.Command{
		warehouseList(), warehouseShow(), warehouseDecisions(),
		warehouseControl(api.ControlPin, "hold a number of groups, whatever the demand"),
		warehouseControl(api.ControlUnpin, "let the policy set the number of groups again"),
		warehouseControl(api.ControlSuspend, "drain and stop every group, and let no query wake one"),
		warehouseControl(api.ControlPause, "start, drain and stop nothing"),
		warehouseControl(api.ControlObserve, "record what the policy would do, and do nothing"),
		warehouseControl(api.ControlResume, "undo all of the above, and wake the warehouse"),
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

func warehouseControl(verb, usage string) *cli.Command {
	args := []string{"WAREHOUSE"}
	if verb == api.ControlPin {
		args = append(args, "GROUPS")
	}
	return &cli.Command{
		Name: verb, Usage: usage, ArgsUsage: strings.Join(args, " "),
		Action: withServer(func(c *cli.Context, server *api.Server, out io.Writer) error {
			name, err := warehouseArg(c, len(args))
			if err != nil {
				return err
			}
			request := api.ControlRequest{Verb: verb}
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
			return printControl(out, w, verb)
		}),
	}
}

func printControl(out io.Writer, w api.Warehouse, verb string) error {
	name, c, next := w.Label(), w.Control, "To undo that: agentctl warehouse resume "+w.Name
	switch {
	case overrides(c) == "":
		_, err := fmt.Fprintf(out, "%s follows its policy, %s.\n", name, w.Policy)
		return err
	case verb == api.ControlResume:
		next = "To let it act, remove observe_only from the server's settings."
	case c.Paused || c.ObserveOnly:
		next = "No group starts or stops until: agentctl warehouse resume " + w.Name
	case c.Suspended:
		next = "Its groups drain and stop, and no query wakes it until: agentctl warehouse resume " + w.Name
	}
	_, err := fmt.Fprintf(out, "%s is %s. %s\n", name, overrides(c), next)
	return err
}

// overrides is empty while the policy is in charge.
func overrides(c api.WarehouseControl) string {
	var words []string
	if c.Paused {
		words = append(words, "paused")
	}
	if c.ObserveOnly {
		words = append(words, "observe-only")
	}
	if c.Suspended {
		words = append(words, "suspended by hand")
	}
	if c.Pinned != nil {
		words = append(words, fmt.Sprintf("pinned at %d", *c.Pinned))
	}
	return strings.Join(words, ", ")
}
