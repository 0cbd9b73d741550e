package cli

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/api"
)

// pageSize is the most that the server gives at once.
const pageSize = 500

func fleetNodesCommand() *cli.Command {
	return &cli.Command{
		Name: "nodes", Usage: "list the nodes, those that need attention first", ArgsUsage: "[SEARCH]",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "cluster", Usage: "only those in this `CLUSTER`"},
			&cli.StringFlag{Name: "condition", Usage: "only those with this `CONDITION`"},
			&cli.StringFlag{Name: "presence", Usage: "only those that are live, silent or ended (`WHICH`)"},
			&cli.StringFlag{
				Name: "sort", Usage: "by `KEY`: attention, name, cluster, used, size, fullest, rate, time_to_full, cost, spare or last_seen",
			},
		},
		Action: withServer(func(c *cli.Context, server *api.Server, out io.Writer) error {
			query := queryOf(c, map[string]string{"cluster": "", "condition": "", "presence": "", "sort": ""})
			query.Set("q", strings.Join(c.Args().Slice(), " "))
			nodes, err := allNodes(c, server, query)
			if err != nil {
				return err
			}
			if c.Bool("json") {
				return printJSON(c, nodes)
			}
			return printNodes(out, nodes)
		}),
	}
}

// allNodes reads every page. If a node was missed, because its rank changed between two pages, a second
// pass by name finds it.
func allNodes(c *cli.Context, server *api.Server, query url.Values) ([]api.Node, error) {
	query.Set("per_page", strconv.Itoa(pageSize))
	nodes, seen := []api.Node{}, map[string]bool{}
	for _, order := range []string{query.Get("sort"), "name"} {
		if query.Del("sort"); order != "" {
			query.Set("sort", order)
		}
		for number := 1; ; number++ {
			query.Set("page", strconv.Itoa(number))
			page, err := server.Nodes(c.Context, query)
			if err != nil {
				return nil, err
			}
			for _, n := range page.Nodes {
				if !seen[n.ID] {
					nodes, seen[n.ID] = append(nodes, n), true
				}
			}
			if len(nodes) >= page.Total {
				return nodes, nil
			} else if number*pageSize >= page.Total {
				break
			}
		}
	}
	return nodes, nil
}

func printNodes(out io.Writer, nodes []api.Node) error {
	if len(nodes) == 0 {
		_, err := fmt.Fprintln(out, "No node matches.")
		return err
	}
	t := newTable(out)
	fmt.Fprintln(t, "NODE\tCLUSTER\tUSED\tSIZE\tSPARE\tFULLEST\tRATE\tFULL IN\t$/MONTH\tSTATE")
	for _, n := range nodes {
		fullest, full := "?", "-"
		if n.Fullest != nil {
			fullest = fmt.Sprintf("%.0f%%", *n.Fullest)
		}
		if n.SecondsToFull != nil {
			full = roughly(*n.SecondsToFull)
		}
		fmt.Fprintf(t, "%s\t%s\t%s\t%s\t%s\t%s\t%s/s\t%s\t%.2f\t%s\n", n.Label(), cmp.Or(n.Cluster, "-"),
			n.Used, n.Size, n.Spare, fullest, api.Size(n.Rate), full, n.MonthlyCost, cmp.Or(strings.Join(n.Conditions, ", "), string(n.Presence)))
	}
	return t.Flush()
}

func fleetShowCommand() *cli.Command {
	return &cli.Command{
		Name: "show", Usage: "show a node's mounts, spare space, volumes and conditions", ArgsUsage: "NODE",
		Action: withServer(func(c *cli.Context, server *api.Server, out io.Writer) error {
			n, err := findNode(c, server, 1)
			if err != nil {
				return err
			}
			detail, err := server.Node(c.Context, n.ID)
			if err != nil {
				return err
			}
			if c.Bool("json") {
				return printJSON(c, detail)
			}
			fmt.Fprintf(out, "%s is %s, and last reported %s ago. Cluster: %s\n",
				n.Label(), n.Presence, roughly(max(0, time.Since(n.LastSeen).Seconds())), cmp.Or(n.Cluster, "none"))
			printStatus(out, api.Status{
				Version: n.Version, Instance: n.Instance, ObserveOnly: detail.ObserveOnly, Mounts: detail.Mounts, Conditions: detail.Conditions,
			})
			return nil
		}),
	}
}

func fleetEventsCommand() *cli.Command {
	return &cli.Command{
		Name: "events", Usage: "list the latest events of the fleet or of one node, newest first", ArgsUsage: "[NODE]",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "cluster", Usage: "only those in this `CLUSTER`"},
			&cli.StringFlag{Name: "kind", Usage: "only those of this `KIND`, such as grow, shrink or failure"},
			&cli.IntFlag{Name: "limit", Usage: "at most `N` events", Value: 50},
		},
		Action: withServer(func(c *cli.Context, server *api.Server, out io.Writer) error {
			events, err := latestEvents(c, server)
			if err != nil {
				return err
			}
			if c.Bool("json") {
				return printJSON(c, events)
			}
			if len(events) == 0 {
				_, err := fmt.Fprintln(out, "No event matches.")
				return err
			}
			t := newTable(out)
			fmt.Fprintln(t, "TIME\tNODE\tMOUNT\tEVENT\tWHAT HAPPENED")
			for _, e := range events {
				fmt.Fprintf(t, "%s\t%s\t%s\t%s\t%s\n", e.Time.Local().Format(time.DateTime), e.Label(), cmp.Or(e.Path, "-"), e.Kind, e.Message)
			}
			return t.Flush()
		}),
	}
}

func latestEvents(c *cli.Context, server *api.Server) ([]api.FleetEvent, error) {
	query := queryOf(c, map[string]string{"cluster": "", "kind": ""})
	if c.Args().Present() {
		n, err := findNode(c, server, 1)
		if err != nil {
			return nil, err
		}
		query.Set("node", n.ID)
	}
	events := []api.FleetEvent{}
	for len(events) < c.Int("limit") {
		query.Set("limit", strconv.Itoa(min(pageSize, c.Int("limit")-len(events))))
		page, err := server.Events(c.Context, query)
		if err != nil {
			return nil, err
		}
		if events = append(events, page.Events...); page.Next == "" {
			break
		}
		query.Set("before", page.Next)
	}
	return events, nil
}
