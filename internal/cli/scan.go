package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"highwater/internal/api"
	"highwater/internal/scan"
	"highwater/lvm"
)

// scanWaits is how long a scan waits for the agent and EC2.
const scanWaits = 5 * time.Second

func scanCommand() *cli.Command {
	return &cli.Command{
		Name: "scan", Usage: "list every local filesystem: use, cost, spare space, and whether it could grow",
		Description: "It changes nothing, and needs no agent and no AWS. Without them, it prices volumes as gp3. Some answers need root.",
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return usageError(c, fmt.Errorf("%q is one word too many", c.Args().First()), false)
			}
			node := scan.Node{Block: &lvm.Node{ConfigDir: "/etc/lvm", Observe: func([]string, time.Duration, error) {}}}
			ctx, cancel := context.WithTimeout(c.Context, scanWaits)
			defer cancel()
			if status, err := client(c).Status(ctx); err == nil {
				node.Watched = status.Mounts
				node.Attached, _ = client(c).Volumes(ctx) // without them, costs are estimates, and are marked so
			}
			if os.Geteuid() != 0 {
				node.Block = withoutLVM{node.Block}
			}
			list, err := node.Scan(c.Context)
			if err != nil {
				return err
			} else if c.Bool("json") {
				return printJSON(c, list)
			}
			printScan(c.App.Writer, list)
			return nil
		},
	}
}

// withoutLVM is for a user to whom LVM would only complain.
type withoutLVM struct{ scan.Block }

func (withoutLVM) Describe(context.Context, string) (lvm.Group, error) {
	return lvm.Group{}, os.ErrPermission
}

func printScan(w io.Writer, list []scan.Filesystem) {
	if len(list) == 0 {
		fmt.Fprintln(w, "No filesystem here lies on a local disk.")
		return
	}
	t, estimated := newTable(w), false
	fmt.Fprintln(t, "MOUNT\tFS\tUSED\tSIZE\tUSE\tVOLUME\t$/MONTH\tSPARE\t$/MONTH\tCAN GROW")
	for _, f := range list {
		use, cost, volume := "?\t?\t?", "-\t-\t-", cmp.Or(strings.Join(f.Volumes, ""), "-")
		if f.Usage != nil {
			use = fmt.Sprintf("%s\t%s\t%.0f%%", f.Usage.Used, f.Usage.Size, f.Usage.Percent())
		}
		if len(f.Volumes) > 1 {
			volume = english.Plural(len(f.Volumes), "volume", "")
		}
		if f.Spare != nil {
			about := ""
			if f.Estimated {
				about, estimated = "~", true
			}
			cost = fmt.Sprintf("%s%.2f\t%s\t%s%.2f", about, *f.MonthlyCost, f.Spare.Bytes, about, f.Spare.MonthlyCost)
		}
		fmt.Fprintf(t, "%s\t%s\t%s\t%s\t%s\t%s\n", api.Printable(f.Path), f.Filesystem, use, volume, cost, f.Growth)
	}
	t.Flush()
	if estimated {
		fmt.Fprintln(w, "\n~ Priced as gp3. With the agent running, and as root, each volume is priced by its own type.")
	}
	fmt.Fprintln(w)
	verbs := map[scan.Growth]string{
		scan.Watched: "is watched, and grows", scan.Possible: "can grow", scan.Refused: "cannot grow:", scan.Unknown: "may grow:",
	}
	for _, f := range list {
		line := fmt.Sprintf("%s %s %s", f.Path, verbs[f.Growth], f.How)
		if f.Command != "" {
			line += ": " + f.Command
		}
		fmt.Fprintln(w, api.Printable(line))
	}
	printOffers(w, list)
}

// printOffers names the commands that give spare space back.
func printOffers(w io.Writer, list []scan.Filesystem) {
	list = slices.DeleteFunc(slices.Clone(list), func(f scan.Filesystem) bool { return f.Spare == nil || f.Spare.Command == "" })
	if len(list) == 0 {
		return
	}
	fmt.Fprintln(w)
	for _, f := range list {
		fmt.Fprintln(w, api.Printable(fmt.Sprintf("%s could save up to $%.2f a month: %s", f.Path, f.Spare.MonthlyCost, f.Spare.Command)))
	}
	fmt.Fprintln(w, "For a new mount that gives space back: agentctl init PATH --shrink")
}
