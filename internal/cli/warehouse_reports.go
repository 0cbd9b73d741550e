package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/api"
)

func warehouseList() *cli.Command {
	return &cli.Command{
		Name: "list", Usage: "list the warehouses, with their queries and groups",
		Action: withServer(func(c *cli.Context, server *api.Server, out io.Writer) error {
			if c.Args().Present() {
				return errors.New("list takes no name: for one warehouse, use agentctl warehouse show")
			}
			list, err := server.Warehouses(c.Context)
			if err != nil {
				return err
			}
			if c.Bool("json") {
				return printJSON(c, list.Warehouses)
			}
			return printWarehouses(out, list.Warehouses)
		}),
	}
}

func printWarehouses(out io.Writer, all []api.Warehouse) error {
	if len(all) == 0 {
		_, err := fmt.Fprintln(out, "There is no warehouse: add one under \"warehouses:\" in the server's settings.")
		return err
	}
	t := newTable(out)
	fmt.Fprintln(t, "WAREHOUSE\tPOLICY\tGROUPS\tRANGE\tRUNNING\tWAITING\tLONGEST WAIT\t$/HOUR\tSTATE")
	for _, w := range all {
		groups, cost, state := "?", "-", []string{string(w.State)}
		if w.Groups != nil {
			if groups = strconv.Itoa(w.Groups.Total()); w.GroupHourlyCost > 0 {
				cost = fmt.Sprintf("%.2f", w.HourlyCost)
			}
		}
		for _, o := range w.Overrides {
			state = append(state, o.Label)
		}
		for _, c := range w.Conditions {
			state = append(state, c.Name)
		}
		fmt.Fprintf(t, "%s\t%s\t%s\t%d-%d\t%s\t%s\t%s\n", w.Label(), w.Policy, groups, w.MinGroups, w.MaxGroups,
			demandCells(w.Demand), cost, strings.Join(state, ", "))
	}
	return t.Flush()
}

// demandCells is three cells: running, waiting and the longest wait.
func demandCells(d *api.WarehouseDemand) string {
	switch {
	case d == nil:
		return "?\t?\t?"
	case d.Waiting == 0:
		return fmt.Sprintf("%d\t0\t-", d.Running)
	case d.WaitMax == nil:
		return fmt.Sprintf("%d\t%d\t?", d.Running, d.Waiting)
	}
	return fmt.Sprintf("%d\t%d\t%s", d.Running, d.Waiting, roughly(*d.WaitMax))
}

func warehouseShow() *cli.Command {
	return &cli.Command{
		Name: "show", Usage: "show a warehouse's queries, groups, conditions and disks", ArgsUsage: "WAREHOUSE",
		Action: withServer(func(c *cli.Context, server *api.Server, out io.Writer) error {
			name, err := warehouseArg(c, 1)
			if err != nil {
				return err
			}
			d, err := server.Warehouse(c.Context, name)
			if err != nil {
				return err
			}
			if c.Bool("json") {
				return printJSON(c, d)
			}
			if err := cmp.Or(printWarehouse(out, d.Warehouse), printGroups(out, d.Groups)); err != nil || len(d.Nodes) == 0 {
				return err
			}
			fmt.Fprintln(out)
			return printNodes(out, d.Nodes)
		}),
	}
}

func ago(t time.Time) string { return roughly(max(0, time.Since(t).Seconds())) }

func setBy(s *api.Stamp) string {
	switch {
	case s == nil:
		return ""
	case s.Inexact:
		return fmt.Sprintf(" (last changed by %s, %s ago)", s.Actor, ago(s.Since))
	}
	return fmt.Sprintf(" (set by %s, %s ago)", s.Actor, ago(s.Since))
}

func printWarehouse(out io.Writer, w api.Warehouse) error {
	fmt.Fprintf(out, "%s: %s\n", w.Label(), w.State)
	t := newTable(out)
	fmt.Fprintf(t, "  Engine\t%s on %s\n", w.Source, w.Target)
	fmt.Fprintf(t, "  Policy\t%s, from %d to %d groups\n", w.Policy, w.MinGroups, w.MaxGroups)
	fmt.Fprintf(t, "  Size\t%s (executors: %d, slots: %d)\n", w.Size, w.Executors, w.Slots)
	for _, o := range w.Overrides {
		fmt.Fprintf(t, "  Control\t%s%s. %s\n", o.Label, setBy(o.Set), o.Effect)
	}
	for _, s := range w.Settings {
		if o := s.Override; s.Ignored != "" {
			fmt.Fprintf(t, "  Setting\t%s=%s%s is ignored, and the file's %s is in force\n", s.Key, o.Value, setBy(&o.Stamp), s.File)
		} else if o != nil {
			fmt.Fprintf(t, "  Setting\t%s=%s%s overrides the file's %s\n", s.Key, o.Value, setBy(&o.Stamp), s.File)
		}
	}
	fmt.Fprintf(t, "  Queries\t%s\n", describeDemand(w.Demand))
	if w.GroupHourlyCost > 0 && w.Groups != nil {
		fmt.Fprintf(t, "  Cost\t$%.2f an hour, at $%.2f a group\n", w.HourlyCost, w.GroupHourlyCost)
	}
	if w.Checked != nil {
		fmt.Fprintf(t, "  Decided\t%s ago: %s\n", ago(*w.Checked), w.Reason)
	}
	err := t.Flush()
	for _, c := range w.Conditions {
		fmt.Fprintf(out, "\n%s %s, for %s: %s\n", strings.ToUpper(string(c.Severity)), c.Name, ago(c.Since), c.Cause)
		if c.Cure != "" {
			fmt.Fprintf(out, "  Cure: %s\n", c.Cure)
		}
	}
	return err
}

func describeDemand(d *api.WarehouseDemand) string {
	if d == nil {
		return "unknown"
	}
	text := fmt.Sprintf("%d running, %d waiting", d.Running, d.Waiting)
	if d.Waiting > 0 && d.WaitP50 != nil && d.WaitP95 != nil {
		text += fmt.Sprintf(" (median %s, 95th percentile %s)", roughly(*d.WaitP50), roughly(*d.WaitP95))
	}
	if d.Held > 0 {
		text += fmt.Sprintf(", %d held back by %s", d.Held, cmp.Or(d.Limit, "the engine"))
	}
	return text
}

func printGroups(out io.Writer, groups []api.ComputeGroup) error {
	if len(groups) == 0 {
		return nil
	}
	t := newTable(out)
	fmt.Fprintln(t, "\nGROUP\tSTATE\tFOR\tMEMBERS READY\tQUERIES\tNOTE")
	for _, g := range groups {
		since, busy, note, ready := "-", "?", g.Trouble, 0
		if g.Since != nil {
			since = ago(*g.Since)
		}
		if g.Busy != nil {
			busy = strconv.Itoa(*g.Busy)
		} else if len(g.Members) == 0 {
			busy = "-"
		}
		if g.Kept {
			note = strings.TrimSuffix("kept mount; "+note, "; ")
		}
		for _, m := range g.Members {
			if m.Ready {
				ready++
			}
		}
		fmt.Fprintf(t, "%d\t%s\t%s\t%d of %d\t%s\t%s\n", g.Index, g.State, since, ready, len(g.Members), busy, cmp.Or(note, "-"))
	}
	return t.Flush()
}

func warehouseDecisions() *cli.Command {
	return &cli.Command{
		Name: "decisions", Usage: "list a warehouse's latest decisions and their reasons, newest first", ArgsUsage: "WAREHOUSE",
		Flags: []cli.Flag{
			&cli.IntFlag{Name: "limit", Usage: "at most `N` decisions", Value: 50},
			&cli.BoolFlag{Name: "actions", Usage: "leave out the decisions to change nothing", DisableDefaultText: true},
		},
		Action: withServer(func(c *cli.Context, server *api.Server, out io.Writer) error {
			decisions, err := latestDecisions(c, server)
			if err != nil {
				return err
			}
			if c.Bool("json") {
				return printJSON(c, decisions)
			}
			return printDecisions(out, decisions)
		}),
	}
}

func latestDecisions(c *cli.Context, server *api.Server) ([]api.WarehouseDecision, error) {
	name, err := warehouseArg(c, 1)
	if err != nil {
		return nil, err
	} else if c.Int("limit") < 1 {
		return nil, errors.New("--limit must be 1 or more")
	}
	query, decisions := queryOf(c, map[string]string{"actions": ""}), []api.WarehouseDecision{}
	for len(decisions) < c.Int("limit") {
		query.Set("limit", strconv.Itoa(min(pageSize, c.Int("limit")-len(decisions))))
		page, err := server.Decisions(c.Context, name, query)
		if err != nil {
			return nil, err
		}
		if decisions = append(decisions, page.Decisions...); page.Next == "" {
			break
		}
		query.Set("before", page.Next)
	}
	return decisions, nil
}

func printDecisions(out io.Writer, decisions []api.WarehouseDecision) error {
	if len(decisions) == 0 {
		_, err := fmt.Fprintln(out, "No decision matches.")
		return err
	}
	t := newTable(out)
	fmt.Fprintln(t, "TIME\tRUNNING\tWAITING\tLONGEST WAIT\tGROUPS\tACTIONS\tREASON")
	for _, d := range decisions {
		groups, steps := strconv.Itoa(d.From), []string{}
		if d.Inputs.Groups == nil {
			groups = "?"
		} else if d.To != d.From {
			groups += " -> " + strconv.Itoa(d.To)
		}
		for _, a := range d.Actions {
			step := fmt.Sprintf("%s %d", a.Verb, a.Group)
			if a.Forced {
				step += " (forced)"
			}
			steps = append(steps, step)
		}
		actions := strings.Join(steps, ", ")
		if d.ObserveOnly {
			actions = "none (observe-only)"
		}
		fmt.Fprintf(t, "%s\t%s\t%s\t%s\t%s\n",
			d.Time.Local().Format(time.DateTime), demandCells(d.Inputs.Demand), groups, cmp.Or(actions, "-"), d.Reason)
	}
	return t.Flush()
}
