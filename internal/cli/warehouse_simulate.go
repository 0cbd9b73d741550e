package cli

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/input"
	"highwater/internal/replay"
	"highwater/internal/warehouse"
)

func warehouseSimulate() *cli.Command {
	r := simulatedRules()
	flag := func(name, usage string, value any) cli.Flag {
		return &cli.StringFlag{Name: name, Usage: usage, DefaultText: fmt.Sprint(value)}
	}
	return &cli.Command{
		Name: "simulate", Usage: "run the server's scaling policies on a query log; needs no server", ArgsUsage: "QUERIES.csv",
		Description: "QUERIES.csv has each query's arrival and run time, as in arrival_seconds,run_seconds; - is standard input.",
		Flags: []cli.Flag{
			flag("policy", "the policy's `NAME`: adaptive, headroom or wait-time", "compare all three"),
			flag("target-wait", "adaptive: the mean wait to aim at, as a `TIME`", r.TargetWait),
			flag("headroom", "headroom: the `NUMBER` of slots to keep free", r.Headroom),
			flag("wait", "wait-time: the `TIME` a query waits before a group is added", "60s"),
			flag("slots", "the `NUMBER` of queries that a group runs at once", r.Slots),
			flag("min", "the least `NUMBER` of groups", r.Min),
			flag("max", "the greatest `NUMBER` of groups", r.Max),
			flag("start-time", "the `TIME` from a group's order until it is ready", "60s"),
			flag("suspend", "the idle `TIME` before going to no groups; 0 is never", "0"),
			flag("interval", "the `TIME` between decisions", r.Interval),
			&cli.StringFlag{Name: "plot", Usage: "draw queries against slots in `FILE.svg`"},
			&cli.StringFlag{Name: "curve", Usage: "draw cost against wait, over a range of each policy's setting, in `FILE.svg`"},
			&cli.StringFlag{Name: "cost", Usage: "name the target wait that costs at most these `GROUP-HOURS`, or what headroom or wait-time costs"},
			&cli.StringFlag{Name: "arrival-column", Usage: "the column of arrivals, by `NAME` or number"},
			&cli.StringFlag{Name: "run-column", Usage: "the column of run times, by `NAME` or number"},
			&cli.StringFlag{Name: "start-column", Usage: "the column of the times at which queries left the queue, by `NAME` or number"},
			&cli.StringFlag{Name: "end-column", Usage: "the column of the times at which queries ended, by `NAME` or number"},
			flag("time-unit", "the `UNIT` of bare times, such as ms", "as the header says, else seconds"),
			flag("run-unit", "the `UNIT` of bare run times, such as ms", "as the header or each row's start and end say, else seconds"),
		},
		Action: runWarehouseSimulate,
	}
}

// simulatedRules leave room for any log, and compare the policies without the waits of a resume.
func simulatedRules() warehouse.Rules {
	r := warehouse.DefaultRules()
	r.Max, r.Suspend = 20, 0
	return r
}

// simulationReport has the figures of the chosen policy, or of adaptive in a comparison.
type simulationReport struct {
	warehouse.Outcome
	Policies []warehouse.Outcome `json:"policies"`
	Read     string              `json:"read"`
	Notes    []string            `json:"notes"`
	Curve    []warehouse.Point   `json:"curve,omitempty"`
	Match    *warehouse.Match    `json:"match,omitempty"`
}

func runWarehouseSimulate(c *cli.Context) error {
	file := c.Args().First()
	switch {
	case c.NArg() > 1:
		return usageError(c, fmt.Errorf("%q is one word too many", c.Args().Get(1)), false)
	case file == "":
		return usageError(c, errors.New("the query log's file is missing"), false)
	}
	rules, policies, err := simulateOptions(c)
	if err != nil {
		return err
	}
	cost, err := parseCost(c)
	if err != nil {
		return err
	}
	var queries []warehouse.Query
	var account input.Account
	name := inputName(file)
	if err := readInput(c, file, func(r io.Reader) (err error) {
		queries, account, err = input.Queries(r, input.LogHints{
			Arrival: c.String("arrival-column"), Run: c.String("run-column"), Start: c.String("start-column"), End: c.String("end-column"),
			TimeUnit: c.String("time-unit"), RunUnit: c.String("run-unit"),
		})
		return err
	}); err != nil {
		return err
	}
	if decisions := queries[len(queries)-1].Arrival / rules.Interval; decisions > warehouse.MaxSimulated/(10*time.Second) {
		return fmt.Errorf("--interval: %s makes %d decisions, and the limit is 3456000: give a longer one, or a shorter log",
			rules.Interval, int64(decisions))
	}
	report, labels := simulationReport{Read: account.Read, Notes: []string{}}, []string(nil)
	for _, rules.Policy = range policies {
		o, err := warehouse.Simulate(rules, queries)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		report.Policies, labels = append(report.Policies, o), append(labels, policyLabel(rules))
	}
	report.Outcome = report.Policies[0]
	report.Notes = append(report.Notes, simulationNotes(c, rules, report.Policies)...)
	if c.IsSet("cost") {
		if report.Match, err = cost.match(rules, queries); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if c.IsSet("curve") {
		for _, rules.Policy = range policies {
			points, err := warehouse.Curve(rules, queries)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			report.Curve = append(report.Curve, points...)
		}
	}
	name = filepath.Base(name)
	if err := errors.Join(
		writePicture(c, "plot", func() []byte { return replay.PlotQueries(name, rules.Slots, labels, report.Policies) }),
		writePicture(c, "curve", func() []byte { return replay.PlotCurve(name, report.Curve, report.Match) }),
	); err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(c, report)
	}
	return printSimulation(c.App.Writer, rules, labels, report)
}

func writePicture(c *cli.Context, flag string, draw func() []byte) error {
	if !c.IsSet(flag) {
		return nil
	}
	if err := os.WriteFile(c.String(flag), draw(), 0o666); err != nil {
		return fmt.Errorf("--%s: %w", flag, err)
	}
	return nil
}

// costLimit is what --cost gives: group-hours, or a policy whose cost is to be matched.
type costLimit struct {
	groupHours float64
	policy     warehouse.Policy
}

func parseCost(c *cli.Context) (costLimit, error) {
	if !c.IsSet("cost") {
		return costLimit{}, nil
	}
	text := strings.ToLower(strings.TrimSpace(c.String("cost")))
	if policy, err := warehouse.ParsePolicy(text); err == nil {
		return costLimit{policy: policy}, nil
	}
	number := regexp.MustCompile(`\s*(group[- ]?)?h(ours?)?$`).ReplaceAllString(text, "")
	if hours, err := strconv.ParseFloat(number, 64); err == nil && hours > 0 && !math.IsInf(hours, 0) {
		return costLimit{groupHours: hours}, nil
	}
	return costLimit{}, fmt.Errorf("--cost: %.40q is not a cost: give group-hours for the whole log, like 80, or headroom or wait-time",
		c.String("cost"))
}

func (l costLimit) match(r warehouse.Rules, queries []warehouse.Query) (*warehouse.Match, error) {
	if r.Policy = l.policy; l.policy != "" {
		o, err := warehouse.Simulate(r, queries)
		if err != nil {
			return nil, err
		}
		l.groupHours = o.GroupHours
	}
	m, err := warehouse.MatchCost(r, queries, l.groupHours)
	return &m, err
}

func simulateOptions(c *cli.Context) (r warehouse.Rules, policies []warehouse.Policy, err error) {
	f, r := &flagReader{c: c}, simulatedRules()
	for _, flag := range []string{"plot", "curve"} { // this also keeps a slip from overwriting the log
		if file := c.String(flag); c.IsSet(flag) && !strings.EqualFold(filepath.Ext(file), ".svg") {
			f.fail(flag, fmt.Errorf("the plot is SVG, and %q does not end in .svg", file))
		}
	}
	if c.IsSet("curve") && filepath.Clean(c.String("curve")) == filepath.Clean(c.String("plot")) {
		f.fail("curve", errors.New("--plot writes the same file: give each its own"))
	}
	f.count("slots", &r.Slots, 1)
	f.count("min", &r.Min, 0)
	r.Max = max(r.Max, min(r.Min, warehouse.MaxGroups))
	f.count("max", &r.Max, 1)
	f.count("headroom", &r.Headroom, 0)
	f.time("wait", &r.Wait)
	f.time("target-wait", &r.TargetWait)
	f.time("start-time", &r.StartTime)
	f.time("suspend", &r.Suspend)
	if f.time("interval", &r.Interval); r.Interval < time.Second {
		f.fail("interval", errors.New("it must be at least 1s"))
	}
	policies = []warehouse.Policy{warehouse.Adaptive, warehouse.Headroom, warehouse.WaitTime}
	if c.IsSet("policy") {
		r.Policy, err = warehouse.ParsePolicy(c.String("policy"))
		f.fail("policy", err)
		policies = []warehouse.Policy{r.Policy}
	}
	if err := r.Validate(); err != nil {
		key, text, _ := strings.Cut(err.Error(), ": ")
		f.fail(strings.ReplaceAll(strings.TrimSuffix(key, "_groups"), "_", "-"), errors.New(text))
	}
	return r, policies, f.err
}

func policyLabel(r warehouse.Rules) string {
	switch r.Policy {
	case warehouse.Headroom:
		return fmt.Sprintf("headroom %d", r.Headroom)
	case warehouse.WaitTime:
		return fmt.Sprintf("wait-time %g s", r.Wait.Seconds())
	}
	return fmt.Sprintf("adaptive, aiming at %g s", r.TargetWait.Seconds())
}

func simulationNotes(c *cli.Context, r warehouse.Rules, outcomes []warehouse.Outcome) (notes []string) {
	for i, flag := range []string{"target-wait", "headroom", "wait"} {
		if owner := []warehouse.Policy{warehouse.Adaptive, warehouse.Headroom, warehouse.WaitTime}[i]; c.IsSet(flag) &&
			len(outcomes) == 1 && owner != r.Policy && !strings.EqualFold(c.String("cost"), string(owner)) {
			notes = append(notes, fmt.Sprintf("--%s is for the %s policy, and changed nothing.", flag, owner))
		}
	}
	for _, o := range outcomes {
		switch {
		case o.SecondsCapped > o.Seconds/20:
			notes = append(notes, fmt.Sprintf("Under %s, queries waited at the maximum of groups for %.0f%% of the time: try a higher --max.",
				o.Policy, 100*o.SecondsCapped/o.Seconds))
		case o.Policy == warehouse.Adaptive && o.MeanWait > 2*r.TargetWait.Seconds():
			notes = append(notes,
				"The mean wait is over twice adaptive's target. Sudden bursts and resumes wait for a start: try a higher --min, or a longer --suspend.")
		}
	}
	return notes
}

func printSimulation(w io.Writer, r warehouse.Rules, labels []string, report simulationReport) error {
	suspend := "never suspends"
	if r.Suspend > 0 {
		suspend = fmt.Sprintf("suspends after %g s idle", r.Suspend.Seconds())
	}
	fmt.Fprintln(w, report.Read)
	fmt.Fprintf(w, "Queries in the log: %d, over %s.\n", report.Queries, roughly(report.Seconds))
	fmt.Fprintf(w, "The warehouse has %d to %d groups, and %s. Slots in a group: %d. A start takes %g s.\n",
		r.Min, r.Max, suspend, r.Slots, r.StartTime.Seconds())
	t := newTable(w)
	fmt.Fprintln(t, "\nPOLICY\tGROUP-HOURS\tMEAN WAIT\tP95 WAIT\tLONGEST\tGROUPS STARTED\tPEAK GROUPS")
	for i, o := range report.Policies {
		fmt.Fprintf(t, "%s\t%.1f\t%.1f s\t%.0f s\t%.0f s\t%d\t%d\n",
			labels[i], o.GroupHours, o.MeanWait, o.P95Wait, o.MaxWait, o.GroupsStarted, o.PeakGroups)
	}
	if err := t.Flush(); err != nil {
		return err
	}
	if m := report.Match; m != nil {
		lead := "For at most %.1f group-hours, set target_wait to %gs"
		if !m.Within {
			lead = "No target_wait costs as little as %.1f group-hours. The cheapest is %gs"
		}
		fmt.Fprintf(w, "\n"+lead+": %.1f group-hours, a mean wait of %.1f s, groups started: %d.\n",
			m.Cost, m.TargetWait, m.GroupHours, m.MeanWait, m.GroupsStarted)
	}
	for _, note := range report.Notes {
		fmt.Fprintf(w, "\nNote: %s\n", note)
	}
	return nil
}

// flagReader reads the flags that were given over their defaults, and keeps the first error.
type flagReader struct {
	c   *cli.Context
	err error
}

func (f *flagReader) fail(name string, err error) {
	if f.err == nil && err != nil {
		f.err = fmt.Errorf("--%s: %w", name, err)
	}
}

func (f *flagReader) count(name string, into *int, least int) {
	if !f.c.IsSet(name) {
		return
	}
	n, err := strconv.Atoi(strings.TrimSpace(f.c.String(name)))
	if *into = n; err != nil || n < least {
		f.fail(name, fmt.Errorf("%q is not a whole number of at least %d", f.c.String(name), least))
	}
}

// time takes a bare number as seconds.
func (f *flagReader) time(name string, into *time.Duration) {
	if !f.c.IsSet(name) {
		return
	}
	text := strings.ToLower(strings.ReplaceAll(f.c.String(name), " ", ""))
	text = strings.NewReplacer("seconds", "s", "second", "s", "secs", "s", "sec", "s",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h").Replace(text)
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if *into = d; err != nil || d < 0 {
		f.fail(name, fmt.Errorf("%q is not a time: write it like 10s or 2m", f.c.String(name)))
	}
}
