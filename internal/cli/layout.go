package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"highwater/internal/api"
	"highwater/internal/scan"
)

// printSpare lists the mounts that pay for more than they need, and what can be done about each.
func printSpare(w io.Writer, mounts []api.Mount) {
	mounts = slices.DeleteFunc(slices.Clone(mounts), func(m api.Mount) bool { return m.Spare == nil || m.Spare.Bytes == 0 })
	if len(mounts) == 0 {
		return
	}
	t := newTable(w)
	fmt.Fprintln(t, "\nMOUNT\tSPARE\t$/MONTH\tCAN IT BE GIVEN BACK")
	for _, m := range mounts {
		answer := "yes, with agentctl shrink on the node"
		switch {
		case m.Spare.NeedsMove:
			answer = "yes, after " + api.Printable(scan.MoveCommand(m.Path))
		case m.Spare.Blocked != "":
			answer = "no: " + m.Spare.Blocked
		case m.Spare.Automatic && !m.Paused:
			answer = "yes, the agent does so once use has stayed low"
		}
		fmt.Fprintf(t, "%s\t%s\t%.2f\t%s\n", m.Path, m.Spare.Bytes, m.Spare.MonthlyCost, answer)
	}
	t.Flush()
}

// printLayouts describes the mounts that are more than a row of EBS volumes.
func printLayouts(w io.Writer, mounts []api.Mount) {
	gap := "\n"
	for _, m := range mounts {
		var facts []string
		if m.Device != "" && len(m.Volumes) > 0 {
			facts = append(facts, "lies on "+m.Device+" without LVM, so it grows only in place")
		}
		if m.Stripes > 1 {
			facts = append(facts, fmt.Sprintf("is striped over sets of %d volumes", m.Stripes))
		}
		if m.InstanceStore != nil {
			facts = append(facts, describeStore(*m.InstanceStore))
		}
		if len(facts) > 0 {
			fmt.Fprintf(w, "%s%s %s.\n", gap, m.Path, strings.Join(facts, ", and "))
			gap = ""
		}
	}
}

func describeStore(s api.InstanceStore) string {
	disks := fmt.Sprintf("%s of instance store (%d disks)", s.Bytes, s.Disks)
	if s.Disks == 1 {
		disks = fmt.Sprintf("%s of instance store (1 disk)", s.Bytes)
	}
	switch {
	case s.Disks == 0:
		return fmt.Sprintf("has no instance store now for its %s", s.Use)
	case s.Use == api.StoreCache:
		return "has a write-through cache on " + disks
	case s.Use == api.StoreScratch:
		return "begins on " + disks + ", so a stop and start empties it"
	}
	return fmt.Sprintf("uses %s as %s", disks, s.Use)
}
