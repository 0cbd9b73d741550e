package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/unattached"
)

func orphansCommand() *cli.Command {
	return &cli.Command{
		Name: "orphans", Usage: "list or delete Highwater's unattached volumes, with AWS credentials alone", ArgsUsage: "[delete SET]",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "region", Usage: "look in this AWS `REGION`, not in that of AWS_REGION or the profile"},
			&cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "delete without asking first", DisableDefaultText: true},
		},
		Action: func(c *cli.Context) error {
			switch {
			case !c.Args().Present():
				return listOrphans(c)
			case c.Args().First() != "delete":
				return unknownCommand(c)
			case c.NArg() != 2:
				return usageError(c, errors.New("name one set to delete, by its ID from agentctl orphans"), false)
			}
			return deleteOrphan(c, c.Args().Get(1))
		},
	}
}

func listOrphans(c *cli.Context) error {
	regions, err := openRegions(c)
	if err != nil {
		return err
	}
	o, err := scanForOrphans(c, regions)
	switch {
	case err != nil && len(o.Sets) == 0:
		return err
	case c.Bool("json"):
		return errors.Join(err, printJSON(c, o))
	}
	o.Error = "" // it goes to standard error
	printOrphans(c.App.Writer, o)
	return err
}

func deleteOrphan(c *cli.Context, id string) error {
	regions, err := openRegions(c)
	if err != nil {
		return err
	}
	o, lookErr := scanForOrphans(c, regions)
	set, err := unattached.Find(o.Sets, id)
	if err != nil {
		return cmp.Or(lookErr, fmt.Errorf("%w (with the same --region)", err))
	}
	if err := confirmOrphan(c, set); err != nil {
		return err
	}
	region := regions[slices.IndexFunc(regions, func(r *unattached.Region) bool { return r.Name == set.Region })]
	done, err := region.Delete(c.Context, set, func(api.OrphanSet) error { return nil })
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(c, done)
	}
	_, err = fmt.Fprintln(c.App.Writer, done.Message)
	return err
}

func openRegions(c *cli.Context) ([]*unattached.Region, error) {
	cfg, err := ebs.LoadConfig(c.Context)
	if err != nil {
		return nil, err
	}
	typed := c.StringSlice("region")
	if len(typed) == 0 {
		typed = []string{cfg.Region}
	}
	names, err := unattached.ParseRegions(typed)
	if err == nil && len(names) == 0 {
		err = errors.New("no AWS region is set: pass --region, or set AWS_REGION")
	}
	var regions []*unattached.Region
	for _, name := range names {
		regions = append(regions, unattached.Open(cfg, name, ebs.DefaultPrices()))
	}
	return regions, err
}

// scanForOrphans returns what it could see, also with an error.
func scanForOrphans(c *cli.Context, regions []*unattached.Region) (api.Orphans, error) {
	var sets []api.OrphanSet
	var failures error
	for _, r := range regions {
		scan, err := r.Scan(c.Context, nil)
		sets, failures = append(sets, scan.Sets...), errors.Join(failures, err)
	}
	o := unattached.List(sets)
	if o.Checked = new(time.Now().UTC()); failures != nil {
		o.Error = failures.Error()
	}
	return o, failures
}

func printOrphans(w io.Writer, o api.Orphans) {
	switch {
	case !o.Enabled:
		fmt.Fprintln(w, "The server has no AWS access: set orphans.regions there, or run agentctl orphans with your own credentials.")
		return
	case o.Error != "":
		fmt.Fprintf(w, "This list may be incomplete or out of date: %s\n\n", api.Printable(o.Error))
	}
	switch {
	case o.Checked == nil:
		fmt.Fprintln(w, "EC2 has not answered yet.")
		return
	case len(o.Sets) == 0:
		fmt.Fprintln(w, "No volume of Highwater's is unattached.")
		return
	}
	t := newTable(w)
	fmt.Fprintln(t, "SET\tREGION\tBOUGHT BY\tINSTANCE IS\tGROUP\tMOUNT\tDATA\tHOLDS\t$/MONTH")
	for _, s := range o.Sets {
		data := "scratch"
		if s.Kept {
			data = "KEPT"
		}
		for _, cell := range []string{s.ID, s.Region, s.Instance, s.InstanceState, s.VG, s.Mount, data, unattached.Extent(s)} {
			fmt.Fprint(t, cmp.Or(api.Printable(cell), "-"), "\t")
		}
		fmt.Fprintf(t, "%.2f\n", s.MonthlyCost)
	}
	t.Flush()
	for _, s := range o.Sets {
		fmt.Fprintf(w, "\n%s: %s\n  %s\n", api.Printable(s.ID), api.Printable(strings.Join(unattached.VolumeIDs(s), ", ")), api.Printable(s.Note))
		if s.Blocked != "" {
			fmt.Fprintf(w, "  It cannot be deleted now: %s.\n", api.Printable(s.Blocked))
		}
	}
	fmt.Fprintf(w, "\nIn all: $%.2f a month.\n", o.MonthlyCost)
}

// confirmOrphan refuses a blocked set, and asks about any other unless --yes is given.
func confirmOrphan(c *cli.Context, set api.OrphanSet) error {
	if err := unattached.Refusal(set); err != nil {
		return errors.New(api.Printable(err.Error()))
	}
	w := c.App.ErrWriter
	if set.Kept {
		fmt.Fprintln(w, "This set is KEPT DATA: it was meant to outlive its instance, and this may be the only copy.")
	}
	if c.Bool("yes") {
		return nil
	}
	fmt.Fprintln(w, api.Printable(fmt.Sprintf("This deletes %s, which %s bought in %s for %s (group %s):",
		unattached.Extent(set), set.Instance, set.Region, cmp.Or(set.Mount, "a mount"), set.VG)))
	for _, v := range set.Volumes {
		fmt.Fprintln(w,
			api.Printable(fmt.Sprintf("  %s  %d GiB %s in %s, created %s",
				v.ID, v.GiB, v.Type, v.Zone, v.Created.UTC().Format("2006-01-02 15:04 MST"))))
	}
	return confirmDeletion(c, api.Printable(set.Note))
}
