package cli

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"highwater/agent/settings"
	"highwater/internal/api"
)

func fleetPolicyCommand() *cli.Command {
	change := func(name, usage, args string, fill func(*cli.Context, *api.PolicyRequest) error) *cli.Command {
		c := &cli.Command{Name: name, Usage: usage, ArgsUsage: args, Action: withServer(changePolicy(fill)), Flags: []cli.Flag{
			clusterFlag(),
			&cli.BoolFlag{Name: "dry-run", Usage: "show what would change, and save nothing", DisableDefaultText: true},
			&cli.BoolFlag{
				Name: "yes", Aliases: []string{"y"}, Usage: "do not ask before a change that buys, shrinks or stops growth", DisableDefaultText: true,
			},
		}}
		if name != "rollback" {
			c.Flags = append(c.Flags, &cli.StringFlag{Name: "path", Usage: "only for the mounts at this `PATH`"})
		}
		return c
	}
	return &cli.Command{
		Name: "policy", Usage: "see and change the settings of a cluster's mounts",
		Description: "A policy takes " + strings.Join(settings.PolicyKeys(), ", ") + ". A node takes it only with server.accept_policy.",
		Subcommands: []*cli.Command{
			{
				Name: "show", Usage: "show a cluster's policy, its versions and who has taken it; without a cluster, list them",
				Flags: []cli.Flag{clusterFlag()}, Action: withServer(showPolicy),
			},
			change("set", "set some keys", "KEY=VALUE...", keysToSet),
			change("unset", "leave some keys to the nodes again", "KEY...", keysToUnset),
			change("rollback", "go back to the version before, or to the one given", "[VERSION]", versionToRestore),
		},
	}
}

func clusterFlag() cli.Flag { return &cli.StringFlag{Name: "cluster", Usage: "the cluster's `NAME`"} }

// keyValues reads arguments like max_size=2TiB. A word with no equals sign goes on the value before, as in max_size=2 TiB.
func keyValues(args []string) (map[string]string, error) {
	values, last := map[string]string{}, ""
	for _, arg := range args {
		key, value, found := strings.Cut(arg, "=")
		switch _, twice := values[key]; {
		case found && twice:
			return nil, fmt.Errorf("%s is set twice: leave one out", key)
		case found:
			values[key], last = value, key
		case last != "":
			values[last] += " " + arg
		default:
			return nil, fmt.Errorf("%q lacks a value: write it like %s=VALUE", arg, arg)
		}
	}
	if len(values) == 0 {
		return nil, errors.New("name at least one KEY=VALUE")
	}
	return values, nil
}

func keysToSet(c *cli.Context, r *api.PolicyRequest) (err error) {
	r.Set, err = keyValues(c.Args().Slice())
	return err
}

func keysToUnset(c *cli.Context, r *api.PolicyRequest) error {
	if r.Unset = c.Args().Slice(); len(r.Unset) == 0 {
		return errors.New("name at least one key")
	}
	return nil
}

func versionToRestore(c *cli.Context, r *api.PolicyRequest) error {
	if c.NArg() == 0 {
		return nil
	}
	version, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(c.Args().First()), "v"), 10, 31)
	if r.RollbackTo = new(int(version)); err != nil || c.NArg() > 1 {
		return errors.New("give one version's number, as agentctl fleet policy show lists them")
	}
	return nil
}

func changePolicy(fill func(*cli.Context, *api.PolicyRequest) error) func(*cli.Context, *api.Server, io.Writer) error {
	return func(c *cli.Context, server *api.Server, out io.Writer) error {
		r := api.PolicyRequest{Cluster: c.String("cluster"), Path: c.String("path"), DryRun: true}
		if err := fill(c, &r); err != nil {
			return usageError(c, err, false)
		} else if r.Cluster == "" {
			return usageError(c, errors.New("name the cluster with --cluster"), false)
		}
		if r.Set == nil && r.Unset == nil && r.RollbackTo == nil {
			now, err := server.Policy(c.Context, url.Values{"cluster": {r.Cluster}, "per_page": {"1"}})
			if err != nil {
				return err
			}
			r.IfVersion, r.RollbackTo = &now.Version, new(max(0, now.Version-1))
		}
		result, err := server.ChangePolicy(c.Context, r)
		if err != nil {
			return err
		}
		saving, report := result.Changed && !c.Bool("dry-run"), out
		asking := saving && result.Preview.NeedsConsent() && !c.Bool("yes")
		if c.Bool("json") {
			report = harmless{c.App.ErrWriter}
		}
		if asking || !c.Bool("json") {
			printPreview(report, result)
		}
		if asking && !confirm(c, "\nType yes to save it: ") {
			return errors.New("nothing was saved; in a script, pass --yes")
		}
		if r.DryRun, r.IfVersion = false, new(result.Version-1); saving {
			if result, err = server.ChangePolicy(c.Context, r); err != nil {
				return err
			}
		}
		switch {
		case c.Bool("json"):
			return printJSON(c, result)
		case saving:
			fmt.Fprintf(out, "\nSaved as version %d. Each node takes it with its next report.\n", result.Version)
		case result.Changed:
			fmt.Fprintln(out, "\nThis was a dry run: nothing was saved.")
		}
		return nil
	}
}

func printPreview(w io.Writer, r api.PolicyResult) {
	if !r.Changed {
		fmt.Fprintf(w, "The policy of %s is so already.\n", r.Cluster)
		return
	}
	p, mounts := r.Preview, func(n int) string { return english.Plural(n, "mount", "") }
	fmt.Fprintf(w, "The policy of %s: %s.\n", r.Cluster, r.Change)
	printMountGroups(w, "CHANGES", p.Changes)
	printMountGroups(w, "DOES NOT FOLLOW", p.Overridden)
	switch {
	case len(p.Purchases) > 0:
		t := newTable(w)
		fmt.Fprintln(t, "\nBUYS AT ONCE\tPATH\tABOUT\t$/MONTH")
		for _, b := range p.Purchases {
			fmt.Fprintf(t, "%s\t%s\t%d GiB\t%.2f\n", b.Node, b.Path, b.GiB, b.MonthlyCost)
		}
		t.Flush()
		fmt.Fprintf(w, "\n%s would buy about %d GiB at once, for $%.2f a month.\n", mounts(p.Buying), p.GiB, p.MonthlyCost)
	case p.Nodes == 0:
		fmt.Fprintln(w, "\nNo node is in this cluster now. Those that join it take the policy.")
	case len(p.Changes) == 0:
		fmt.Fprintln(w, "\nNo mount changes.")
	default:
		fmt.Fprintln(w, "\nNothing would be bought at once.")
	}
	if p.Stopped > 0 {
		fmt.Fprintf(w, "%s could no longer grow automatically, and may fill.\n", mounts(p.Stopped))
	}
	if p.Shrinking > 0 {
		fmt.Fprintf(w, "%s would begin to give spare space back.\n", mounts(p.Shrinking))
	}
	if p.NotAccepting > 0 {
		fmt.Fprintf(w, "%d of %s would not take it, for lack of server.accept_policy.\n", p.NotAccepting, english.Plural(p.Nodes, "node", ""))
	}
}

func printMountGroups(w io.Writer, heading string, groups []api.MountGroup) {
	if len(groups) == 0 {
		return
	}
	t := newTable(w)
	fmt.Fprintf(t, "\nPATH\t%s\tNODES\n", heading)
	for _, g := range groups {
		nodes := strings.Join(g.Nodes, ", ")
		if more := g.Count - len(g.Nodes); more > 0 {
			nodes += fmt.Sprintf(" and %d more", more)
		}
		fmt.Fprintf(t, "%s\t%s\t%s\n", g.Path, g.What, nodes)
	}
	t.Flush()
}
