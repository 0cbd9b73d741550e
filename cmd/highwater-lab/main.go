// Command highwater-lab runs Highwater on an emulated EC2 node. It is not shipped. See docs/lab.md.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/urfave/cli/v2"

	"highwater/internal/lab"
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	app := &cli.App{
		Name:           "highwater-lab",
		Usage:          "run Highwater on an emulated EC2 node, with real LVM and no AWS account",
		Commands:       append(nodeCommands(), cloudCommands()...),
		ExitErrHandler: func(*cli.Context, error) {},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return fmt.Errorf("no command %q: see highwater-lab --help", c.Args().First())
			}
			return cli.ShowAppHelp(c)
		},
	}
	err := app.RunContext(ctx, os.Args)
	var status exitStatus
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return int(status)
	case ctx.Err() != nil:
		return 130
	}
	fmt.Fprintln(os.Stderr, "highwater-lab:", err)
	return 1
}

// exitStatus is that of a command on the node, which has said all there is to say.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// options finds the binaries beside this one, and the units in the checkout above them.
func options(c *cli.Context) (opts lab.Options, self string, err error) {
	if self, err = os.Executable(); err != nil {
		return opts, "", err
	}
	var local []int
	for _, size := range c.StringSlice("local") {
		gib, err := wholeGiB(size)
		if err != nil {
			return opts, "", fmt.Errorf("--local: %w", err)
		}
		local = append(local, gib)
	}
	bin := filepath.Dir(self)
	return lab.Options{
		Bin: bin, Units: filepath.Join(bin, "..", "systemd"), Release: c.String("release"), Amazon: c.Bool("amazon"),
		EBSRoot: c.Bool("ebs-root"), NVMe: c.Bool("nvme"), Slots: c.Int("slots"), Local: local, Progress: os.Stderr,
	}, self, nil
}

func noArguments(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("%s takes no argument, but got %q", c.Command.Name, c.Args().First())
	}
	return nil
}

func printJSON(value any) error {
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	return out.Encode(value)
}
