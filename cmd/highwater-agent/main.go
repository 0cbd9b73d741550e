// Command highwater-agent watches a node's filesystems and grows them before they fill.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"highwater/agent/daemon"
	"highwater/agent/settings"
	"highwater/internal/api"
	"highwater/internal/manual"
	"highwater/internal/release"
	"highwater/lvm"
)

var version = "unknown" // set by the linker

func main() {
	var paths daemon.Paths
	app := &cli.App{
		Name: "highwater-agent", Usage: "grow filesystems on LVM before they fill", Version: release.Describe(version), HideHelpCommand: true,
		UsageText:   "highwater-agent [options]",
		Description: "systemd runs the agent as root, and agentctl controls it. SIGHUP reloads the settings.",
		Commands: []*cli.Command{
			manual.Command(),
			{Name: lvm.HolderCommand, Hidden: true, Action: func(*cli.Context) error { return lvm.RunHolder(os.Stdin, os.Stdout) }},
			{Name: "thaw", Hidden: true, Action: func(*cli.Context) error {
				_, err := lvm.HoldsIn(paths.Run).ThawAll(lvm.AgentEnded)
				return err
			}},
		},
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "config", Usage: "the settings `FILE`", Value: settings.DefaultPath, Destination: &paths.Settings},
			&cli.StringFlag{Name: "state-dir", Usage: "`DIR` for state and history", Value: "/var/lib/highwater", Destination: &paths.State},
			&cli.StringFlag{
				Name: "run-dir", Usage: "`DIR` in memory for the socket and locks", Value: filepath.Dir(api.DefaultSocket), Destination: &paths.Run,
			},
		},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return fmt.Errorf("%q is not a flag: commands belong to agentctl", c.Args().First())
			}
			return daemon.Run(c.Context, version, paths)
		},
	}
	if err := app.Run(os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "highwater-agent:", err)
		os.Exit(1)
	}
}
