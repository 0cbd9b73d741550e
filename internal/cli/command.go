package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/api"
	"highwater/lvm"
)

// send runs a command on the agent, and shows each step as it begins. With --json the steps go to standard error.
func send(c *cli.Context, cmd api.Command) error {
	steps, start := c.App.Writer, time.Now()
	if c.Bool("json") {
		steps = c.App.ErrWriter
	}
	result, err := client(c).Do(c.Context, cmd, func(step string) { printStep(steps, start, step) })
	if err != nil {
		return err
	}
	return printResult(c, result)
}

func printResult(c *cli.Context, result api.Result) error {
	if c.Bool("json") {
		return printJSON(c, result)
	}
	_, err := fmt.Fprintln(c.App.Writer, result.Message)
	return err
}

func printStep(w io.Writer, start time.Time, step string) {
	fmt.Fprintf(w, "%5.1fs  %s\n", time.Since(start).Seconds(), step)
}

// simple is a command that takes a path and nothing else.
func simple(verb api.Verb, pathRequired bool, usage string) *cli.Command {
	args := "[PATH]"
	if pathRequired {
		args = "PATH"
	}
	return &cli.Command{
		Name: string(verb), Usage: usage, ArgsUsage: args,
		Action: func(c *cli.Context) error {
			path, err := pathArg(c, pathRequired)
			if err != nil {
				return err
			}
			return send(c, api.Command{Verb: verb, Path: path})
		},
	}
}

func pauseCommand() *cli.Command {
	command := simple(api.Pause, false, "stop growing one mount, or all, until resume; this also ends a hold")
	send := command.Action
	command.Action = func(c *cli.Context) error {
		_, _ = release(c, lvm.Paused) // in case the agent does not answer; if it does, it ends the hold itself
		return send(c)
	}
	return command
}

func resumeCommand() *cli.Command {
	return simple(api.Resume, false, "let one mount, or all, grow again")
}

func keepCommand() *cli.Command {
	return simple(api.Keep, true, "make a mount's volumes outlive the instance")
}

func forgetCommand() *cli.Command {
	return simple(api.Forget, true, "stop watching a mount, and change nothing")
}
