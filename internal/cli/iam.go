package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"

	"github.com/urfave/cli/v2"

	"highwater/agent/settings"
	"highwater/ebs"
	"highwater/internal/iam"
)

func iamCommand() *cli.Command {
	return &cli.Command{
		Name: "iam", Usage: "print the IAM policy that a settings file needs; needs no agent, root or AWS", ArgsUsage: "[FILE]",
		Description: "Without FILE, it reads " + settings.DefaultPath +
			" or else takes the defaults. Settings that were given to init or adopt\n" +
			"are not in that file: put them there too. For the server's policy, run highwater-server iam.",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "recover", Usage: "also allow agentctl recover, which can claim any kept volume", DisableDefaultText: true},
			&cli.BoolFlag{
				Name: "adopt", Usage: "also allow enlarging every volume that Highwater did not make, not only those tagged " + ebs.TagGrow + "=true",
				DisableDefaultText: true,
			},
			&cli.StringSliceFlag{Name: "kms-key", Usage: "allow this `KEY` and those that the file names, instead of any key through EC2"},
		},
		Action: printPolicy,
	}
}

func printPolicy(c *cli.Context) error {
	if c.NArg() > 1 {
		return usageError(c, fmt.Errorf("%q is one file too many", c.Args().Get(1)), false)
	}
	s, err := settings.Load(cmp.Or(c.Args().First(), settings.DefaultPath))
	if errors.Is(err, fs.ErrNotExist) && !c.Args().Present() {
		s, err = &settings.Settings{}, nil
	}
	if err != nil {
		return err
	}
	node, err := iam.NodeOf(s)
	if err != nil {
		return err
	}
	node.Recover, node.KMSKeys = c.Bool("recover"), append(node.KMSKeys, c.StringSlice("kms-key")...)
	node.OnlyNamedKeys = c.IsSet("kms-key")
	if node.ObserveOnly && (node.Recover || c.Bool("adopt")) {
		return errors.New("--recover and --adopt do not go with observe_only, under which the agent changes nothing")
	} else if c.Bool("adopt") {
		node.Modify, node.ModifyAdopted = true, true
	}
	policy, err := node.Policy()
	if err != nil {
		return err
	}
	return policy.Write(c.App.Writer)
}
