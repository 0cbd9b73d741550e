// Package cli holds agentctl's commands.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/agent/settings"
	"highwater/internal/api"
	"highwater/internal/manual"
)

// exitError ends the program with a code of its own, and with a message if err is set.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }

// Run runs one command line and returns the exit code.
func Run(ctx context.Context, version string, args []string, in io.Reader, out, errOut io.Writer) int {
	app := &cli.App{
		Name: "agentctl", Usage: "control Highwater, which grows filesystems on EC2 before they fill", Version: version,
		Reader: in, Writer: out, ErrWriter: errOut, EnableBashCompletion: true, DisableSliceFlagSeparator: true,
		ExitErrHandler: func(*cli.Context, error) {},
		OnUsageError:   usageError,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "socket", Usage: "the agent's socket `PATH`", Value: api.DefaultSocket, EnvVars: []string{"HIGHWATER_SOCKET"}},
		},
		Action: unknownCommand,
		Commands: []*cli.Command{
			scanCommand(), initCommand(), adoptCommand(), moveCommand(), recoverCommand(), waitCommand(), statusCommand(),
			historyCommand(), doctorCommand(), selfTestCommand(), expandCommand(),
			shrinkCommand(), unshrinkCommand(),
			pauseCommand(), resumeCommand(), releaseCommand(), keepCommand(), forgetCommand(), destroyCommand(), configCommand(),
			estimateCommand(), replayCommand(), iamCommand(), fleetCommand(), warehouseCommand(), orphansCommand(),
			manual.Command(),
		},
	}
	complete(app.Commands)
	err := app.RunContext(ctx, flagsFirst(app, args))
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok {
		exit = exitError{1, err}
	}
	if exit.err != nil {
		fmt.Fprintln(errOut, "agentctl:", exit.err)
	}
	return exit.code
}

// complete gives every command what all have in common.
func complete(commands []*cli.Command) {
	for _, c := range commands {
		if c.HideHelpCommand = true; c.OnUsageError == nil {
			c.OnUsageError = usageError
		}
		if len(c.Subcommands) > 0 {
			c.Action = unknownCommand
			complete(c.Subcommands)
		} else {
			c.Flags = append(c.Flags, &cli.BoolFlag{Name: "json", Usage: "print JSON", DisableDefaultText: true})
		}
	}
}

func usageError(c *cli.Context, err error, _ bool) error {
	return fmt.Errorf("%w: see %s --help", err, c.Command.HelpName)
}

func unknownCommand(c *cli.Context) error {
	if !c.Args().Present() {
		return cli.ShowSubcommandHelp(c)
	}
	return usageError(c, fmt.Errorf("there is no command %q", c.Args().First()), false)
}

// flagsFirst moves each flag to its command, since the parser stops at the first word that is no flag.
func flagsFirst(app *cli.App, args []string) []string {
	var global, names, flags, words []string
	commands, known := app.Commands, []cli.Flag(nil)
	for rest := args[1:]; len(rest) > 0; {
		arg, n := rest[0], 1
		switch i := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.HasName(arg) }); {
		case arg == "--":
			words, n = append(words, rest[1:]...), len(rest)
		case len(arg) > 1 && arg[0] == '-' && takesValue(app.Flags, strings.SplitN(arg, "=", 2)[0]):
			n = width(app.Flags, rest)
			global = append(global, rest[:n]...)
		case len(arg) > 1 && arg[0] == '-':
			n = width(known, rest)
			flags = append(flags, rest[:n]...)
		case i >= 0 && len(words) == 0:
			names, known, commands = append(names, arg), commands[i].Flags, commands[i].Subcommands
		default:
			words = append(words, arg)
		}
		rest = rest[n:]
	}
	switch last := args[len(args)-1]; {
	case takesValue(app.Flags, last) && slices.Contains(global, last): // it lacks its value, and must swallow no other word
		return []string{args[0], last}
	case len(names) == 0 || len(words) == 0:
	case len(flags) > 0 && takesValue(known, flags[len(flags)-1]), slices.Contains(flags, "--help"), slices.Contains(flags, "-h"):
		words = nil
	default:
		flags = append(flags, "--")
	}
	return slices.Concat(args[:1], global, names, flags, words)
}

func width(known []cli.Flag, rest []string) int {
	if len(rest) > 1 && takesValue(known, rest[0]) {
		return 2
	}
	return 1
}

func takesValue(known []cli.Flag, arg string) bool {
	return strings.HasPrefix(arg, "-") && slices.ContainsFunc(known, func(f cli.Flag) bool {
		_, isBool := f.(*cli.BoolFlag)
		return !isBool && slices.Contains(f.Names(), strings.TrimLeft(arg, "-"))
	})
}

func client(c *cli.Context) *api.Local { return api.NewLocal(c.String("socket")) }

// pathArg is the mount point as the kernel spells it, or empty if an optional one is not given.
func pathArg(c *cli.Context, required bool) (string, error) {
	switch {
	case c.NArg() > 1:
		return "", usageError(c, fmt.Errorf("%q is one word too many", c.Args().Get(1)), false)
	case c.NArg() == 0 && !required:
		return "", nil
	case c.Args().First() == "":
		return "", usageError(c, errors.New("the mount's path is missing"), false)
	}
	path, err := filepath.Abs(c.Args().First())
	return settings.Resolve(path), err
}

// sizeFlag is zero if the flag is not given.
func sizeFlag(c *cli.Context, name string) (api.Size, error) {
	if !c.IsSet(name) {
		return 0, nil
	}
	size, err := api.ParseSize(c.String(name))
	if err == nil && size == 0 {
		err = errors.New("the size must be above zero")
	}
	if err != nil {
		return 0, fmt.Errorf("--%s: %w", name, err)
	}
	return size, nil
}

func printJSON(c *cli.Context, v any) error {
	out := json.NewEncoder(c.App.Writer)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	return out.Encode(v)
}
