package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/api"
)

// exitUnknown is what monitoring plugins return when they cannot tell.
const exitUnknown = 3

func statusCommand() *cli.Command {
	return &cli.Command{
		Name: "status", Usage: "show use, forecast, volumes, cost, spare space, settings and conditions", ArgsUsage: "[PATH]",
		Description: "With a path, the built-in settings show too. " +
			"Exits with 0 if all is well, 1 on a warning, 2 on a critical condition, and 3 if it cannot tell.",
		OnUsageError: func(c *cli.Context, err error, _ bool) error {
			return exitError{exitUnknown, usageError(c, err, false)}
		},
		Action: func(c *cli.Context) error {
			s, err := readStatus(c)
			if err != nil {
				return exitError{exitUnknown, err}
			}
			if !c.Bool("json") {
				if c.NArg() == 0 {
					hideBuiltIn(s.Mounts)
				}
				printStatus(c.App.Writer, s)
			} else if err := printJSON(c, s); err != nil {
				return exitError{exitUnknown, err}
			}
			if code := s.Worst().Rank(); code != 0 {
				return exitError{code: code}
			}
			return nil
		},
	}
}

func readStatus(c *cli.Context) (api.Status, error) {
	path, err := pathArg(c, false)
	if err != nil {
		return api.Status{}, err
	}
	s, err := client(c).Status(c.Context)
	if err != nil || path == "" {
		return s, err
	}
	if s.Mounts = slices.DeleteFunc(s.Mounts, func(m api.Mount) bool { return m.Path != path }); len(s.Mounts) == 0 {
		return s, fmt.Errorf("%s is not watched", path)
	}
	return s, nil
}

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

func printStatus(w io.Writer, s api.Status) {
	where := "an instance that has not named itself yet"
	if s.Instance.ID != "" {
		where = fmt.Sprintf("%s (%s, %s)", s.Instance.ID, s.Instance.Type, s.Instance.Zone)
	}
	fmt.Fprintf(w, "Highwater %s on %s\n", s.Version, where)
	if s.ObserveOnly {
		fmt.Fprintln(w, "Observing only: nothing is bought or changed.")
	}
	printPolicyStatus(w, s.Policy)
	if len(s.Mounts) == 0 {
		fmt.Fprintln(w, "\nNo mount is watched. agentctl scan lists those that agentctl adopt PATH could take, and agentctl init PATH makes one.")
	} else {
		printMounts(w, s.Mounts)
		printSpare(w, s.Mounts)
		printVolumes(w, s.Mounts)
		printLayouts(w, s.Mounts)
		printSettings(w, s.Mounts)
	}
	printConditions(w, "node", s.Conditions)
	for _, m := range s.Mounts {
		printConditions(w, m.Path, m.Conditions)
	}
}

func printMounts(w io.Writer, mounts []api.Mount) {
	t := newTable(w)
	fmt.Fprintln(t, "\nMOUNT\tFS\tUSED\tSIZE\tUSE\tRATE\tFULL IN\tMAX\t$/MONTH\tSTATE")
	for _, m := range mounts {
		use, cost := "?\t?\t?\t?\t?", "?"
		if u := m.Usage; u != nil {
			full := "-"
			if u.SecondsToFull != nil {
				full = roughly(*u.SecondsToFull)
			}
			use = fmt.Sprintf("%s\t%s\t%.0f%%\t%s/s\t%s", u.Used, u.Size, u.Percent(), api.Size(u.Rate), full)
		}
		if m.Volumes != nil {
			cost = fmt.Sprintf("%.2f", m.MonthlyCost)
		}
		state := cmp.Or(m.Activity, "watching")
		if held, ok := m.Held(); ok {
			state = "held for " + roughly(time.Since(held.Since).Seconds())
		} else if i := slices.IndexFunc(m.Conditions, api.Condition.IsDanger); i >= 0 {
			state = m.Conditions[i].Name
		} else if m.Paused {
			state = cmp.Or(m.Activity, "paused")
		} else if len(m.Conditions) > 0 && m.Conditions[0].Severity != api.Info {
			state = m.Conditions[0].Name
		}
		fmt.Fprintf(t, "%s\t%s\t%s\t%s\t%s\t%s\n", m.Path, cmp.Or(m.Filesystem, "?"), use, m.MaxBytes, cost, state)
	}
	t.Flush()
}

func printVolumes(w io.Writer, mounts []api.Mount) {
	if !slices.ContainsFunc(mounts, func(m api.Mount) bool { return len(m.Volumes) > 0 }) {
		return
	}
	t := newTable(w)
	fmt.Fprintln(t, "\nVOLUME\tMOUNT\tSIZE\tTYPE\tMADE BY\tAT TERMINATION")
	for _, m := range mounts {
		for _, v := range m.Volumes {
			maker, fate := "someone else", "kept"
			if v.Ours {
				maker = "Highwater"
			}
			if v.DeleteOnTermination {
				fate = "deleted"
			} else if v.Undecided {
				fate = "not set yet"
			}
			fmt.Fprintf(t, "%s\t%s\t%d GiB\t%s\t%s\t%s\n", v.ID, m.Path, v.GiB, v.Type, maker, fate)
		}
	}
	t.Flush()
}

func printConditions(w io.Writer, where string, conditions []api.Condition) {
	for _, c := range conditions {
		lasted := ""
		if !c.Since.IsZero() { // the server does not know since when a danger that it worked out has held
			lasted = ", for " + roughly(time.Since(c.Since).Seconds())
		}
		fmt.Fprintf(w, "\n%s: %s on %s%s\n  Cause: %s\n  Cure:  %s\n", c.Severity, c.Name, where, lasted, c.Cause, c.Cure)
	}
}

func roughly(seconds float64) string {
	const minute, hour, day = 60, 3600, 86400
	switch {
	case seconds < 2*minute:
		return fmt.Sprintf("%.0f s", seconds)
	case seconds < 2*hour:
		return fmt.Sprintf("%.0f min", seconds/minute)
	case seconds < 2*day:
		return fmt.Sprintf("%.0f h", seconds/hour)
	}
	return fmt.Sprintf("%.0f days", seconds/day)
}
