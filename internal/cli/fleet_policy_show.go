package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/api"
)

func showPolicy(c *cli.Context, server *api.Server, out io.Writer) error {
	if c.NArg() > 0 {
		return usageError(c, fmt.Errorf("name the cluster with --cluster %s", c.Args().First()), false)
	}
	query := url.Values{"cluster": {c.String("cluster")}, "per_page": {"10000"}}
	if c.String("cluster") == "" {
		return listPolicies(c, server, query, out)
	}
	d, err := server.Policy(c.Context, query)
	if err != nil {
		return err
	} else if c.Bool("json") {
		return printJSON(c, d)
	}
	t := newTable(out)
	if d.Version == 0 {
		fmt.Fprintf(t, "%s has no policy. agentctl fleet policy set gives it one.\n", d.Cluster)
	} else {
		fmt.Fprintf(t, "Version %d of the policy of %s\n\nPATH\tSETTING\tVALUE\n", d.Version, d.Cluster)
		printLayer(t, "every mount", d.Defaults)
		for _, path := range slices.Sorted(maps.Keys(d.Mounts)) {
			printLayer(t, path, d.Mounts[path])
		}
	}
	fmt.Fprintf(t, "\nNodes: %s\n", rolloutText(d.Rollout))
	for i, n := range slices.DeleteFunc(d.Nodes, func(n api.PolicyNode) bool { return n.State == api.RolloutTaken }) {
		if i == 0 {
			fmt.Fprintln(t, "\nNODE\tSTATE\tWHY")
		} else if i == policyNodesShown {
			fmt.Fprintln(t, "--json lists the rest.")
			break
		}
		fmt.Fprintf(t, "%s\t%s\t%s\n", n.Name, n.State, n.Why)
	}
	for i, v := range d.History {
		if i == 0 {
			fmt.Fprintln(t, "\nVERSION\tSAVED\tBY\tCHANGE")
		}
		fmt.Fprintf(t, "%d\t%s\t%s\t%s\n", v.Version, v.Time.Local().Format(time.DateTime), v.Actor, v.Change)
	}
	return t.Flush()
}

const policyNodesShown = 20

func printLayer(w io.Writer, where string, layer map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(layer)) {
		fmt.Fprintf(w, "%s\t%s\t%s\n", where, key, layer[key])
	}
}

func rolloutText(counts map[api.Rollout]int) string {
	var parts []string
	for _, state := range slices.Backward(api.Rollouts()) {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

func listPolicies(c *cli.Context, server *api.Server, query url.Values, out io.Writer) error {
	list, err := server.Policies(c.Context, query)
	switch {
	case err != nil:
		return err
	case c.Bool("json"):
		return printJSON(c, list)
	case list.Total == 0:
		fmt.Fprintln(out, "No node is in a cluster. server.cluster in an agent's settings names its cluster.")
		return nil
	}
	t := newTable(out)
	fmt.Fprintln(t, "CLUSTER\tVERSION\tNODES\tLAST CHANGE")
	for _, p := range list.Policies {
		fmt.Fprintf(t, "%s\t%d\t%s\t%s\n", p.Cluster, p.Version, rolloutText(p.Rollout), cmp.Or(p.Change, "-"))
	}
	return t.Flush()
}
