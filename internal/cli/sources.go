package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"highwater/internal/api"
)

func printPolicyStatus(w io.Writer, p *api.PolicyStatus) {
	switch {
	case p == nil:
		return
	case p.Version == 0:
		fmt.Fprintln(w, "It accepts central policy, and has been given none.")
	default:
		fmt.Fprintf(w, "It has version %d of the policy of %s.\n", p.Version, p.Cluster)
	}
	if p.OverBudget != "" {
		fmt.Fprintf(w, "The triggers buy nothing: %s is spent and enforced. agentctl expand still works.\n", p.OverBudget)
	}
}

func hideBuiltIn(mounts []api.Mount) {
	for i, m := range mounts {
		mounts[i].Settings = slices.DeleteFunc(m.Settings, func(s api.Setting) bool { return s.Source == api.FromBuiltIn })
	}
}

// printSettings says where each value comes from, and what it hides.
func printSettings(w io.Writer, mounts []api.Mount) {
	t, header := newTable(w), "\nMOUNT\tSETTING\tVALUE\tFROM\tOVERRIDES\n"
	for _, m := range mounts {
		for _, s := range m.Settings {
			var hidden []string
			for _, v := range s.Overrides {
				hidden = append(hidden, fmt.Sprintf("%s (%s)", api.Printable(v.Value), v.Source.Words()))
			}
			fmt.Fprintf(t, "%s%s\t%s\t%s\t%s\t%s\n",
				header, m.Path, api.Printable(s.Key), api.Printable(s.Value), s.Source.Words(), cmp.Or(strings.Join(hidden, ", "), "-"))
			header = ""
		}
	}
	t.Flush()
}
