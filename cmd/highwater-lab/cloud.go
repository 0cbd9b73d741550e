package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"highwater/internal/api"
	"highwater/internal/lab/background"
	"highwater/internal/lab/fakeaws"
)

func cloudCommands() []*cli.Command {
	asJSON := []cli.Flag{&cli.BoolFlag{Name: "json", Usage: "print JSON"}}
	return []*cli.Command{
		{Name: "volumes", Usage: "list the volumes that are not deleted, as JSON", Flags: asJSON, Before: noArguments, Action: report(volumes)},
		{Name: "calls", Usage: "count EC2 calls by action, as JSON", Flags: asJSON, Before: noArguments, Action: report(calls)},
		{Name: "disk", Usage: "attach an operator's blank volume; prints its ID and device", ArgsUsage: "SIZE", Action: disk},
		{
			Name: "throttle", Usage: "limit each volume named, or all present and future ones, to RATE a second; off lifts the limit",
			ArgsUsage: "RATE|off [VOLUME...]", Action: throttle,
		},
		{
			Name: "fault", Usage: "make the stand-in for AWS misbehave", ArgsUsage: "KIND", Subcommands: faultCommands(asJSON), Action: unknownFault,
		},
		{Name: "aws-env", Usage: "print exports that point this shell's AWS tools at the stand-in", Before: noArguments, Action: report(awsEnv)},
	}
}

// faultCommands has a command for each kind, so that flags can follow the kind.
func faultCommands(asJSON []cli.Flag) []*cli.Command {
	commands := []*cli.Command{
		{Name: "list", Usage: "list the kinds of fault", Flags: asJSON, Before: noArguments, Action: listFaults},
		{Name: "clear", Usage: "end every fault", Before: noArguments, Action: do(background.ClearFaults)},
		{Name: "spot-notice", Usage: "announce that the instance ends in two minutes", Before: noArguments, Action: do(background.SpotNotice)},
	}
	for _, kind := range fakeaws.FaultKinds() {
		commands = append(commands, &cli.Command{
			Name: string(kind.Name), Usage: kind.Meaning, Before: noArguments,
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "action", Usage: "hit only this EC2 action, such as CreateVolume"},
				&cli.IntFlag{Name: "count", Usage: "hit this many calls", DefaultText: "all"},
				&cli.DurationFlag{Name: "for", Usage: "end after this long, such as 30s", DefaultText: "until cleared"},
			},
			Action: func(c *cli.Context) error {
				return background.Inject(c.Context, fakeaws.Fault{
					Kind: kind.Name, Action: c.String("action"), Count: c.Int("count"), For: c.Duration("for"),
				})
			},
		})
	}
	return commands
}

func unknownFault(c *cli.Context) error {
	if !c.Args().Present() {
		return cli.ShowSubcommandHelp(c)
	}
	return fmt.Errorf("no fault %q: see highwater-lab fault list", c.Args().First())
}

func listFaults(c *cli.Context) error {
	if c.Bool("json") {
		return printJSON(fakeaws.FaultKinds())
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, kind := range fakeaws.FaultKinds() {
		fmt.Fprintf(table, "%s\t%s\n", kind.Name, kind.Meaning)
	}
	return table.Flush()
}

func report(show func(background.State) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		state, err := background.Look(c.Context)
		if err != nil {
			return err
		}
		return show(state)
	}
}

// volumes prints none as [], not null.
func volumes(s background.State) error { return printJSON(append([]fakeaws.Volume{}, s.Volumes...)) }

func calls(s background.State) error {
	counts := map[string]int{}
	maps.Copy(counts, s.Calls)
	return printJSON(counts)
}

func awsEnv(s background.State) error {
	fmt.Println("unset AWS_PROFILE AWS_EC2_METADATA_DISABLED AWS_ENDPOINT_URL_EC2")
	for _, variable := range s.HostEnv {
		fmt.Println("export", variable)
	}
	return nil
}

func disk(c *cli.Context) error {
	if c.NArg() != 1 {
		return errors.New("usage: highwater-lab disk SIZE, such as 20GiB")
	}
	gib, err := wholeGiB(c.Args().First())
	if err != nil {
		return err
	}
	added, err := background.AddDisk(c.Context, gib)
	if err == nil {
		fmt.Println(added.ID, added.Device)
	}
	return err
}

func wholeGiB(text string) (int, error) {
	size, err := api.ParseSize(text)
	return size.WholeGiB(), err
}

func throttle(c *cli.Context) error {
	if !c.Args().Present() {
		return errors.New("usage: highwater-lab throttle RATE|off [VOLUME...], with a rate such as 20MiB")
	}
	limit := background.Limit{Volumes: c.Args().Tail()}
	if text := c.Args().First(); text != "off" {
		rate, err := api.ParseSize(strings.TrimSuffix(text, "/s"))
		if err != nil {
			return err
		}
		limit.Rate = int64(rate)
	}
	return background.Throttle(c.Context, limit)
}
