package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/api"
	"highwater/internal/table"
)

func fleetReportCommand() *cli.Command {
	return &cli.Command{
		Name: "report", Usage: "show spend, saving and growth over a period, by cluster, node or month",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "from", Usage: "the first `DAY` in UTC, such as 2026-01-01", DefaultText: "29 days before the last"},
			&cli.StringFlag{Name: "to", Usage: "the last `DAY`", DefaultText: "today"},
			&cli.StringFlag{Name: "month", Usage: "a whole `MONTH`, such as 2026-01"},
			&cli.StringFlag{Name: "by", Usage: "a row for each `KIND`: cluster, node or month", DefaultText: "cluster"},
			&cli.StringFlag{Name: "cluster", Usage: "only the nodes in this `CLUSTER`"},
			&cli.BoolFlag{Name: "no-cluster", Usage: "only the nodes that are in no cluster", DisableDefaultText: true},
			&cli.StringFlag{Name: "sort", Usage: "by `KEY`: spend, fixed, saving, growth, name or cluster"},
			&cli.StringFlag{Name: "order", Usage: "`HOW`: asc or desc"},
			&cli.BoolFlag{Name: "csv", Usage: "print the rows as CSV", DisableDefaultText: true},
		},
		Action: withServer(func(c *cli.Context, server *api.Server, out io.Writer) error {
			query, err := spendQuery(c)
			if err != nil {
				return usageError(c, err, false)
			}
			r, err := wholeReport(c, server, query)
			switch {
			case err != nil:
				return err
			case c.Bool("json"):
				return printJSON(c, r)
			case c.Bool("csv"):
				return table.Write(out, r.Table())
			}
			return printSpend(out, r)
		}),
	}
}

func spendQuery(c *cli.Context) (url.Values, error) {
	query := queryOf(c, map[string]string{"from": "", "to": "", "by": "", "cluster": "", "no-cluster": "no_cluster", "sort": "", "order": ""})
	switch month, err := time.Parse("2006-1", c.String("month")); {
	case c.NArg() > 0:
		return nil, fmt.Errorf("%q is one word too many", c.Args().First())
	case c.Bool("csv") && c.Bool("json"):
		return nil, errors.New("give --csv or --json, not both")
	case !c.IsSet("month"):
	case err != nil || c.IsSet("from") || c.IsSet("to"):
		return nil, errors.New("--month: write it like 2026-01, without --from and --to")
	default:
		query.Set("from", month.Format(time.DateOnly))
		query.Set("to", month.AddDate(0, 1, -1).Format(time.DateOnly))
	}
	return query, nil
}

// wholeReport starts again if the figures move between two pages, since rows may then have changed places.
func wholeReport(c *cli.Context, server *api.Server, query url.Values) (whole api.SpendReport, err error) {
	query.Set("per_page", "10000")
	for page, tries := 1, 0; tries < 5; page++ {
		query.Set("page", strconv.Itoa(page))
		r, err := server.Spend(c.Context, query)
		switch {
		case err != nil:
			return r, err
		case page == 1:
			whole = r
		case r.Count != whole.Count || r.Total.Paid-whole.Total.Paid > 1e-5:
			page, tries = 0, tries+1
			continue
		default:
			whole.Rows = append(whole.Rows, r.Rows...)
		}
		if len(whole.Rows) >= r.Count || len(r.Rows) == 0 {
			return whole, nil
		}
	}
	return whole, errors.New("the figures kept changing between pages: choose one --cluster, or a period that has ended")
}

func printSpend(out io.Writer, r api.SpendReport) error {
	if len(r.Rows) == 0 {
		_, err := fmt.Fprintf(out, "No spend is on record from %s to %s.\n", r.From, r.To)
		return err
	}
	fmt.Fprintf(out, "From %s to %s, in UTC and in dollars.\n\n", r.From, r.To)
	t, unnamed := newTable(out), "(no cluster)"
	line := func(name, cluster string, s api.Spend) {
		growth := "+" + api.Size(s.Growth).String()
		if s.Growth < 0 {
			growth = "-" + api.Size(-s.Growth).String()
		}
		fmt.Fprintf(t, "%s\t%s%.2f\t%.2f\t%.2f\t%s\n", name, cluster, s.Paid, s.Fixed, s.Saving, growth)
	}
	cluster := func(string) string { return "" }
	if r.By == "node" {
		unnamed, cluster = "(earlier months)", func(name string) string { return name + "\t" }
	}
	fmt.Fprintf(t, "%s\t%sSPEND\tFIXED DISKS\tSAVING\tGROWTH IN USE\n", strings.ToUpper(r.By), cluster("CLUSTER"))
	for _, row := range r.Rows {
		line(cmp.Or(row.Name, unnamed), cluster(cmp.Or(row.Cluster, "-")), row.Spend)
	}
	line("Total", cluster(""), r.Total)
	if err := t.Flush(); err != nil {
		return err
	}
	orphans := "Orphaned volumes are in no figure, and the server has not looked for any."
	if r.OrphansMonthlyCost != nil {
		orphans = fmt.Sprintf("Besides that, the whole fleet's orphaned volumes now cost $%.2f a month.", *r.OrphansMonthlyCost)
	}
	_, err := fmt.Fprintf(out, "\n%s\n%s\n", orphans, r.Baseline)
	return err
}
