package cli

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/internal/api"
	"highwater/lvm"
)

func releaseCommand() *cli.Command {
	return &cli.Command{
		Name: "release", Usage: "let the writers of one mount, or of all, go on at once; needs no agent", ArgsUsage: "[PATH]",
		Description: "The mount is not held again until it has grown or its use has fallen. A freeze by another program is left alone.",
		Action: func(c *cli.Context) error {
			holds, err := release(c, lvm.Released)
			if err != nil {
				return err
			} else if len(holds) == 0 {
				return printResult(c, api.Result{Message: "Highwater is holding no writers there"})
			}
			var lines []string
			for _, h := range holds {
				lines = append(lines, fmt.Sprintf("%s: released its writers after %.1f s", h.Path, h.Lasted.Seconds()))
			}
			return printResult(c, api.Result{Message: strings.Join(lines, "\n"), Changed: true})
		},
	}
}

// release goes by the records beside the agent's socket.
func release(c *cli.Context, why lvm.HoldEnd) ([]lvm.Hold, error) {
	holds := lvm.HoldsIn(filepath.Dir(c.String("socket")))
	path, err := pathArg(c, false)
	if err != nil {
		return nil, err
	} else if path == "" {
		return holds.ThawAll(why)
	}
	h, ended, err := holds.Thaw(path, why)
	if !ended {
		return nil, err
	}
	return []lvm.Hold{h}, nil
}
