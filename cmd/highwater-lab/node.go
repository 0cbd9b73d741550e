package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"highwater/internal/lab/background"
	"highwater/internal/lab/demo"
	"highwater/internal/lab/guest"
)

func nodeCommands() []*cli.Command {
	hardware := []cli.Flag{
		&cli.StringFlag{
			Name: "release", Usage: "the guest's Debian: bookworm or trixie", Value: guest.Bookworm, EnvVars: []string{"HIGHWATER_LAB_RELEASE"},
		},
		&cli.BoolFlag{
			Name: "amazon", Usage: "as on Amazon Linux: a link such as /dev/xvdba for each volume, an LVM devices file, no btrfs-progs",
		},
		&cli.BoolFlag{Name: "ebs-root", Usage: "the root is a partition of an 8 GiB volume that can be enlarged; starting takes a whole boot"},
		&cli.BoolFlag{Name: "nvme", Usage: "attach disks as NVMe, as on Nitro; they cannot be resized"},
		&cli.IntFlag{Name: "slots", Usage: "most volumes attached at once, the root volume included", DefaultText: "the instance type's"},
		&cli.StringSliceFlag{Name: "local", Usage: "add a blank instance-store disk of this `SIZE`, such as 10GiB; repeat for more"},
	}
	return []*cli.Command{
		{
			Name: "demo", Usage: "watch a filesystem grow under load, on a node of its own, and a simulated warehouse scale",
			Before: noArguments, Action: runDemo,
			Flags: []cli.Flag{&cli.BoolFlag{Name: "warehouse", Usage: "show only the warehouse, which needs no guest"}},
		},
		{Name: "up", Usage: "start a node with the agent running and no mount yet", Flags: hardware, Before: noArguments, Action: up},
		{Name: "serve", Hidden: true, Flags: hardware, Action: serve},
		{Name: "down", Usage: "end the node and delete its disks", Before: noArguments, Action: down},
		{Name: "run", Usage: "run a command as root on the node", ArgsUsage: "-- CMD [ARG...]", HideHelpCommand: true, Action: runOnNode},
		{Name: "reboot", Usage: "reboot the node, with its disks in reverse order", Before: noArguments, Action: do(background.Reboot)},
		{
			Name: "power-cut", Usage: "kill the node and boot it, with its disks in reverse order",
			Before: noArguments, Action: do(background.PowerCut),
		},
		{
			Name: "stop-start", Usage: "stop and start the instance: its local disks come back blank", Before: noArguments, Action: stopStart,
			Flags: []cli.Flag{&cli.BoolFlag{Name: "no-local", Usage: "come back with no local disk"}},
		},
	}
}

func runDemo(c *cli.Context) error {
	opts, _, err := options(c)
	if err != nil {
		return err
	}
	width, _, _ := term.GetSize(int(os.Stdout.Fd())) // 0 unless it is a terminal
	if c.Bool("warehouse") {
		return demo.RunWarehouse(c.Context, opts.Bin, os.Stdout, width)
	}
	return demo.Run(c.Context, opts, os.Stdout, width)
}

func up(c *cli.Context) error {
	opts, self, err := options(c)
	if err != nil {
		return err
	}
	argv := []string{self, "serve", "--release=" + opts.Release, fmt.Sprint("--ebs-root=", opts.EBSRoot)}
	argv = append(argv, fmt.Sprint("--amazon=", opts.Amazon), fmt.Sprint("--nvme=", opts.NVMe), fmt.Sprint("--slots=", opts.Slots))
	for _, gib := range opts.Local {
		argv = append(argv, fmt.Sprintf("--local=%dGiB", gib))
	}
	switch started, err := background.Up(c.Context, opts, argv); {
	case err != nil:
		return err
	case started:
		fmt.Println("The node is up. Try: highwater-lab run -- agentctl init /data --size 20GiB")
	default:
		fmt.Println("The node was up already. To install a new build, run highwater-lab down first.")
	}
	return nil
}

func serve(c *cli.Context) error {
	opts, _, err := options(c)
	if err != nil {
		return err
	}
	return background.Serve(c.Context, opts)
}

func down(c *cli.Context) error {
	switch wasUp, err := background.Down(c.Context); {
	case err != nil:
		return err
	case wasUp:
		fmt.Println("The node is down.")
	default:
		fmt.Println("No node was up.")
	}
	return nil
}

func runOnNode(c *cli.Context) error {
	if !c.Args().Present() {
		return errors.New("usage: highwater-lab run -- CMD [ARG...]")
	}
	exit, err := background.Run(c.Context, guest.Command{
		Args: c.Args().Slice(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	})
	if err == nil && exit != 0 {
		return exitStatus(exit)
	}
	return err
}

func stopStart(c *cli.Context) error {
	if c.Bool("no-local") {
		return background.Do(c.Context, background.StopStartBare)
	}
	return background.Do(c.Context, background.StopStart)
}

func do(action background.Action) cli.ActionFunc {
	return func(c *cli.Context) error { return background.Do(c.Context, action) }
}
