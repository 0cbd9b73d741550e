package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/api"
	"highwater/internal/unattached"
)

const (
	followEvery = 300 * time.Millisecond
	// followTimeout is how long the server may be away while a command runs.
	followTimeout = 30 * time.Second
)

func fleetExpandCommand() *cli.Command {
	return &cli.Command{
		Name: "expand", Usage: "grow a node's mount now, within the node's own limits",
		ArgsUsage: "NODE [PATH] (--by SIZE | --to SIZE)",
		Flags: append(expandFlags(),
			&cli.BoolFlag{Name: "over-budget", Usage: "expand even past a budget; the audit log notes it", DisableDefaultText: true}),
		Action: withServer(func(c *cli.Context, server *api.Server, out io.Writer) error {
			if _, _, err := expandSizes(c); err != nil {
				return err
			}
			err := order(c, server, out, api.CommandRequest{
				Verb: api.Expand, By: c.String("by"), To: c.String("to"), DryRun: c.Bool("dry-run"), OverBudget: c.Bool("over-budget"),
			})
			if refusal, ok := errors.AsType[*api.Refusal](err); ok && refusal.Status == http.StatusPaymentRequired {
				return fmt.Errorf("%s; to expand anyway, add --over-budget", refusal.Detail)
			}
			return err
		}),
	}
}

func fleetSwitchCommand(verb api.Verb, usage string) *cli.Command {
	return &cli.Command{
		Name: string(verb), Usage: usage, ArgsUsage: "(NODE | --cluster NAME) [PATH]",
		Flags: []cli.Flag{&cli.StringFlag{Name: "cluster", Usage: "every node of this `CLUSTER`, with an outcome for each"}},
		Action: withServer(func(c *cli.Context, server *api.Server, out io.Writer) error {
			if c.IsSet("cluster") {
				return orderCluster(c, server, out, verb)
			}
			return order(c, server, out, api.CommandRequest{Verb: verb})
		}),
	}
}

// order queues a command and follows it to its end. With --json the steps go to standard error.
func order(c *cli.Context, server *api.Server, out io.Writer, request api.CommandRequest) error {
	n, err := findNode(c, server, 2)
	if err != nil {
		return err
	}
	steps, start := out, time.Now()
	if c.Bool("json") {
		steps = harmless{c.App.ErrWriter}
	}
	request.Key, request.Path = rand.Text(), c.Args().Get(1)
	cmd, err := retryOrder(func() (api.FleetCommand, error) { return server.Order(c.Context, n.ID, request) })
	if err == nil && n.Presence != api.Live {
		fmt.Fprintf(steps, "The node is %s. The command expires at %s unless the node fetches it.\n",
			n.Presence, cmd.Expires.Local().Format(time.TimeOnly))
	}
	for id, shown := cmd.ID, 0; err == nil && !cmd.State.Ended(); shown = max(shown, len(cmd.Steps)) {
		time.Sleep(followEvery)
		cmd, err = retryOrder(func() (api.FleetCommand, error) { return server.Command(c.Context, id) })
		for _, step := range cmd.Steps[min(shown, len(cmd.Steps)):] {
			printStep(steps, start, step)
		}
	}
	if err != nil {
		return err
	}
	if c.Bool("json") {
		err = printJSON(c, cmd)
	} else if cmd.State == api.Succeeded {
		_, err = fmt.Fprintln(out, cmd.Message)
	}
	if cmd.State != api.Succeeded {
		return fmt.Errorf("%s: %s", cmd.State, cmd.Message)
	}
	return err
}

// orderCluster queues a command for a cluster, and waits for each node's outcome. Progress goes to standard error.
func orderCluster(c *cli.Context, server *api.Server, out io.Writer, verb api.Verb) error {
	request := api.ClusterCommandRequest{Key: rand.Text(), Cluster: c.String("cluster"), Verb: verb, Path: c.Args().First()}
	if c.NArg() > 1 || c.Args().Present() && !strings.HasPrefix(request.Path, "/") {
		return usageError(c, errors.New("with --cluster, give no node, and at most a mount's path"), false)
	}
	cmd, err := retryOrder(func() (api.ClusterCommand, error) { return server.OrderCluster(c.Context, request) })
	id, start := cmd.ID, time.Now()
	read := func(nodes int) {
		cmd, err = retryOrder(func() (api.ClusterCommand, error) { return server.ClusterCommand(c.Context, id, nodes) })
	}
	for shown, shownAt := "", start; err == nil && !cmd.State.Ended(); read(0) {
		if cmd.Message != shown && time.Since(shownAt) > time.Second {
			shown, shownAt = cmd.Message, time.Now()
			printStep(c.App.ErrWriter, start, fmt.Sprintf("%s; silent nodes have until %s", shown, cmd.Expires.Local().Format(time.TimeOnly)))
		}
		time.Sleep(followEvery)
	}
	if err == nil {
		read(cmd.Total)
	}
	if err != nil {
		return err
	}
	if c.Bool("json") {
		err = printJSON(c, cmd)
	} else {
		err = printOutcomes(out, cmd)
	}
	if cmd.State != api.Succeeded {
		return fmt.Errorf("not every node of %s took the %s (%s): it is safe to repeat", cmd.Cluster, verb, cmd.Message)
	}
	return err
}

// printOutcomes puts the nodes in trouble last, where a long list ends on the screen.
func printOutcomes(out io.Writer, cmd api.ClusterCommand) error {
	missed := min(len(cmd.Nodes), cmd.Total-cmd.Counts[api.Succeeded]-cmd.Counts[api.Skipped])
	t := newTable(out)
	fmt.Fprintln(t, "NODE\tOUTCOME\tMESSAGE")
	for _, n := range slices.Concat(cmd.Nodes[missed:], cmd.Nodes[:missed]) {
		fmt.Fprintf(t, "%s\t%s\t%s\n", api.Label(n.Node, n.Simulated), n.State, strings.ReplaceAll(n.Message, "\n", "; "))
	}
	if err := t.Flush(); err != nil || cmd.State != api.Succeeded {
		return err
	}
	_, err := fmt.Fprintf(out, "Cluster %s: %s.\n", cmd.Cluster, cmd.Message)
	return err
}

// retryOrder retries through a restart of the server. The request's key makes a repeated order harmless.
func retryOrder[T any](call func() (T, error)) (T, error) {
	for deadline := time.Now().Add(followTimeout); ; time.Sleep(time.Second) {
		cmd, err := call()
		if status := api.StatusOf(err); err == nil ||
			status != 0 && status < http.StatusInternalServerError && status != http.StatusTooManyRequests {
			return cmd, err
		}
		if time.Now().After(deadline) {
			return cmd, fmt.Errorf("%w; the command may still run: see agentctl fleet events", err)
		}
	}
}

func fleetOrphansCommand() *cli.Command {
	return &cli.Command{
		Name: "orphans", Usage: "list the volumes that are attached nowhere, or delete one set of them", ArgsUsage: "[delete SET]",
		Flags: []cli.Flag{&cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "delete without asking", DisableDefaultText: true}},
		Action: withServer(func(c *cli.Context, server *api.Server, out io.Writer) error {
			if c.Args().Present() && (c.Args().First() != "delete" || c.NArg() != 2) {
				return usageError(c, errors.New("give no word, or delete and a set's ID"), false)
			}
			orphans, err := server.Orphans(c.Context)
			switch {
			case err != nil:
				return err
			case c.Args().Present():
				return deleteFleetOrphans(c, server, out, orphans)
			case c.Bool("json"):
				return printJSON(c, orphans)
			case !orphans.Enabled:
				return errors.New("the server has no AWS access: set orphans.regions in its settings, or use agentctl orphans")
			}
			printOrphans(out, orphans)
			return nil
		}),
	}
}

func deleteFleetOrphans(c *cli.Context, server *api.Server, out io.Writer, orphans api.Orphans) error {
	set, err := unattached.Find(orphans.Sets, c.Args().Get(1))
	if err != nil {
		return err
	}
	if err := confirmOrphan(c, set); err != nil {
		return err
	}
	deletion, err := server.DeleteOrphans(c.Context, set.ID)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(c, deletion)
	}
	_, err = fmt.Fprintln(out, deletion.Message)
	return err
}
