package cli

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/internal/api"
)

func destroyCommand() *cli.Command {
	return &cli.Command{
		Name: "destroy", Usage: "delete a mount that init made, with its data and volumes", ArgsUsage: "PATH",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "do not ask first", DisableDefaultText: true},
			&cli.BoolFlag{Name: "dry-run", Usage: "say what would be deleted, and change nothing", DisableDefaultText: true},
		},
		Action: func(c *cli.Context) error {
			path, err := pathArg(c, true)
			if err != nil {
				return err
			}
			cmd := api.Command{Verb: api.Destroy, Path: path, DryRun: c.Bool("dry-run")}
			if !cmd.DryRun && !c.Bool("yes") {
				if err := confirmDestroy(c, path); err != nil {
					return err
				}
			}
			return send(c, cmd)
		},
	}
}

func confirmDestroy(c *cli.Context, path string) error {
	plan, err := client(c).Do(c.Context, api.Command{Verb: api.Destroy, Path: path, DryRun: true}, func(string) {})
	if err != nil {
		return err
	}
	return confirmDeletion(c, "This "+plan.Message+".")
}

// confirmDeletion says what would go, and fails unless the answer is yes.
func confirmDeletion(c *cli.Context, warning string) error {
	if !confirm(c, warning+"\nIt cannot be undone. Type yes to go on: ") {
		return errors.New("nothing was deleted; in a script, pass --yes")
	}
	return nil
}

// confirm says whether the answer to a prompt is yes.
func confirm(c *cli.Context, prompt string) bool {
	fmt.Fprint(c.App.ErrWriter, prompt)
	answer, err := bufio.NewReader(c.App.Reader).ReadString('\n')
	if err != nil {
		fmt.Fprintln(c.App.ErrWriter)
	}
	return strings.EqualFold(strings.TrimSpace(answer), "yes")
}
