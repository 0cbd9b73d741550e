package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"highwater/agent/settings"
	"highwater/internal/api"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "check settings, tools, identity, permissions, slots and each mount",
		Flags: []cli.Flag{&cli.StringFlag{Name: "config", Usage: "the agent's settings `FILE`", Value: settings.DefaultPath}},
		Action: func(c *cli.Context) error {
			checks, err := runChecks(c)
			if err != nil {
				return err
			}
			if c.Bool("json") {
				err = printJSON(c, checks)
			} else {
				t := newTable(c.App.Writer)
				for _, check := range checks {
					fmt.Fprintf(t, "%s\t%s\t%s\n", check.Result, check.Name, check.Detail)
					if check.Cure != "" {
						fmt.Fprintf(t, "\t\tCure: %s\n", check.Cure)
					}
				}
				err = t.Flush()
			}
			if err == nil && slices.ContainsFunc(checks, func(c api.Check) bool { return c.Result == api.Failed }) {
				return errors.New("some checks failed")
			}
			return err
		},
	}
}

// runChecks reads the settings itself, since bad ones are the likeliest reason for an agent that does not start.
func runChecks(c *cli.Context) ([]api.Check, error) {
	file := api.Check{Name: "settings", Result: api.Passed, Detail: "valid"}
	if _, err := settings.Load(c.String("config")); err != nil {
		file.Result, file.Detail, file.Cure = api.Failed, err.Error(), "fix the file: the agent will not start or reload with it"
	}
	checks, err := client(c).Doctor(c.Context)
	if errors.Is(err, api.ErrNoAgent) {
		checks, err = []api.Check{
			{
				Name: "agent", Result: api.Failed, Detail: api.ErrNoAgent.Error(),
				Cure: "run systemctl start highwater-agent; journalctl -u highwater-agent says why it stopped",
			},
		}, nil
	}
	return append([]api.Check{file}, checks...), err
}
