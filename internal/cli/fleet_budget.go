package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"highwater/internal/api"
)

func fleetBudgetCommand() *cli.Command {
	return &cli.Command{
		Name: "budget", Usage: "see and set the monthly budgets of the fleet and its clusters",
		Description: "Without --cluster, set and unset mean the whole fleet's budget.",
		Subcommands: []*cli.Command{
			{Name: "show", Usage: "show the spend so far, and the forecast", Flags: []cli.Flag{clusterFlag()}, Action: withServer(showBudgets)},
			{
				Name: "set", Usage: "set a budget, in dollars a month", ArgsUsage: "DOLLARS", Action: withServer(setBudget),
				Flags: []cli.Flag{clusterFlag(), &cli.BoolFlag{
					Name: "enforce", Usage: "once it is spent, stop automatic growth, so that mounts may fill", DefaultText: "as it was, or false",
				}},
			},
			{Name: "unset", Usage: "remove a budget", Flags: []cli.Flag{clusterFlag()}, Action: withServer(unsetBudget)},
		},
	}
}

func showBudgets(c *cli.Context, server *api.Server, out io.Writer) error {
	list, err := server.Budgets(c.Context)
	if err != nil {
		return err
	}
	if cluster := c.String("cluster"); cluster != "" { // the fleet's binds it too
		list.Budgets = slices.DeleteFunc(list.Budgets, func(b api.Budget) bool { return b.Cluster != "" && b.Cluster != cluster })
	}
	if c.Bool("json") {
		return printJSON(c, list)
	} else if len(list.Budgets) == 0 {
		fmt.Fprintln(out, "There is no budget. agentctl fleet budget set DOLLARS sets one.")
		return nil
	}
	return printBudgets(out, list.Budgets)
}

func setBudget(c *cli.Context, server *api.Server, out io.Writer) error {
	monthly, err := api.ParseDollars(strings.Join(c.Args().Slice(), " "))
	if err != nil {
		return usageError(c, err, false)
	}
	r := api.BudgetRequest{Cluster: c.String("cluster"), Monthly: monthly, Enforce: c.Bool("enforce")}
	if !c.IsSet("enforce") {
		list, err := server.Budgets(c.Context)
		if err != nil {
			return err
		}
		r.Enforce = slices.ContainsFunc(list.Budgets, func(b api.Budget) bool { return b.Cluster == r.Cluster && b.Enforce })
	}
	b, err := server.SetBudget(c.Context, r)
	if err != nil {
		return err
	} else if c.Bool("json") {
		return printJSON(c, b)
	}
	return printBudgets(out, []api.Budget{b})
}

func unsetBudget(c *cli.Context, server *api.Server, out io.Writer) error {
	if c.NArg() > 0 { // which must not remove the fleet's
		return usageError(c, errors.New("name a cluster with --cluster"), false)
	}
	r := api.BudgetRequest{Cluster: c.String("cluster")}
	if err := server.RemoveBudget(c.Context, r.Cluster); err != nil {
		return err
	} else if c.Bool("json") {
		return printJSON(c, api.Result{Message: "removed " + r.Name(), Changed: true})
	}
	fmt.Fprintf(out, "Removed %s.\n", r.Name())
	return nil
}

func printBudgets(w io.Writer, budgets []api.Budget) error {
	t := newTable(w)
	fmt.Fprintln(t, "CLUSTER\t$/MONTH\tSPENT\tFORECAST\tENFORCED\tSTATE")
	for _, b := range budgets {
		standing, enforced, state := "?\t?", "no", "the spend is not known"
		if b.Spent != nil {
			standing, state = fmt.Sprintf("%.2f\t%.2f", *b.Spent, *b.Forecast), "within it"
		}
		switch {
		case b.Over() && b.Enforce:
			state = "spent: automatic growth has stopped"
		case b.Over():
			state = "spent: automatic growth goes on"
		case b.Spent != nil && *b.Forecast > b.Monthly:
			state = "will be spent"
		}
		if b.Unenforced > 0 {
			enforced = fmt.Sprintf("not on %s without server.accept_policy", english.Plural(b.Unenforced, "node", ""))
		} else if b.Enforce {
			enforced = "yes"
		}
		fmt.Fprintf(t, "%s\t%.2f\t%s\t%s\t%s\n", cmp.Or(b.Cluster, "(the fleet)"), b.Monthly, standing, enforced, state)
	}
	return t.Flush()
}
