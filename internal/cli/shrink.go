package cli

import (
	"errors"

	"github.com/urfave/cli/v2"

	"highwater/internal/api"
)

func shrinkCommand() *cli.Command {
	return &cli.Command{
		Name: "shrink", Usage: "give a mount's spare space back, while it is in use", ArgsUsage: "PATH --to SIZE",
		Description: "Shrinks the filesystem, moves data off the volumes that leave, and deletes them. A growth calls the shrink off.\n" +
			"An XFS or ext4 must have been made with --shrink, by init or move. agentctl status shows how much is spare.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "to", Usage: "shrink to `SIZE`"},
			&cli.BoolFlag{Name: "dry-run", Usage: "say what would be moved and deleted, and change nothing", DisableDefaultText: true},
		},
		Action: func(c *cli.Context) error {
			path, err := pathArg(c, true)
			if err != nil {
				return err
			}
			to, err := sizeFlag(c, "to")
			if err != nil {
				return err
			}
			if to == 0 {
				return usageError(c, errors.New("give the size to shrink to with --to"), false)
			}
			return send(c, api.Command{Verb: api.Shrink, Path: path, To: to, DryRun: c.Bool("dry-run")})
		},
	}
}

func unshrinkCommand() *cli.Command {
	return &cli.Command{
		Name: "unshrink", Usage: "map all of an XFS or ext4 that has shrunk again, and turn shrink off", ArgsUsage: "PATH",
		Description: "Buys volumes for the largest size that the mount has had. Any tool can then read its whole device.",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "dry-run", Usage: "say what would be bought, and change nothing", DisableDefaultText: true},
		},
		Action: func(c *cli.Context) error {
			path, err := pathArg(c, true)
			if err != nil {
				return err
			}
			return send(c, api.Command{Verb: api.Unshrink, Path: path, DryRun: c.Bool("dry-run")})
		},
	}
}
