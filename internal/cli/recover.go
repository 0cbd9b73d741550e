package cli

import (
	"errors"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/internal/api"
)

func recoverCommand() *cli.Command {
	return &cli.Command{
		Name: "recover", Usage: "attach and mount the kept volumes that a dead instance left, formatting nothing", ArgsUsage: "PATH",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "from", Usage: "the `INSTANCE` that left them"},
			&cli.StringFlag{Name: "vg", Usage: "the volume group's `NAME`, if it left several", DefaultText: "the one that was at PATH"},
			timeoutFlag(),
		}, settingFlags()...),
		Action: func(c *cli.Context) error {
			cmd, err := commandWithSettings(c, api.Recover)
			if err != nil {
				return err
			}
			if cmd.From, cmd.Group = strings.ToLower(strings.TrimSpace(c.String("from"))), c.String("vg"); cmd.From == "" {
				return usageError(c, errors.New("name the instance with --from"), false)
			}
			return sendWithRetry(c, cmd)
		},
	}
}
