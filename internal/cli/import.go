package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"highwater/internal/migrate"
)

func importCommand() *cli.Command {
	return &cli.Command{
		Name: "import", Usage: "print settings from an ebs-autoscale.json, or Qubole's ebs_upscaling_config; - is standard input",
		ArgsUsage: "FILE",
		Action: func(c *cli.Context) error {
			if c.NArg() != 1 {
				return usageError(c, errors.New("give one file, such as /etc/ebs-autoscale.json"), false)
			}
			name, in := "standard input", c.App.Reader
			if c.Args().First() != "-" {
				f, err := os.Open(c.Args().First())
				if err != nil {
					return err
				}
				defer f.Close()
				name, in = f.Name(), f
			}
			plan, err := migrate.Import(in)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			text, err := plan.YAML()
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			printNotes(c, plan.Notes...)
			if c.Bool("json") {
				return printJSON(c, plan)
			}
			_, err = c.App.Writer.Write(text)
			return err
		},
	}
}

func printNotes(c *cli.Context, notes ...string) {
	for _, note := range notes {
		fmt.Fprintln(c.App.ErrWriter, "note:", note)
	}
}
