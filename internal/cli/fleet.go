package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"unicode"

	"github.com/urfave/cli/v2"

	"highwater/internal/api"
)

func fleetCommand() *cli.Command {
	commands := []*cli.Command{
		fleetNodesCommand(), fleetShowCommand(), fleetEventsCommand(), fleetReportCommand(),
		fleetExpandCommand(), fleetSwitchCommand(api.Pause, "stop a node's mounts growing"),
		fleetSwitchCommand(api.Resume, "let them grow again"),
		fleetPolicyCommand(), fleetBudgetCommand(), fleetOrphansCommand(),
	}
	addServerFlags(commands)
	return &cli.Command{
		Name: "fleet", Usage: "see and command every node, through the central service", Subcommands: commands,
		Description: "The token comes from HIGHWATER_TOKEN or --token-file, and never from the command line, which others can read.",
	}
}

func addServerFlags(commands []*cli.Command) {
	for _, c := range commands {
		if addServerFlags(c.Subcommands); len(c.Subcommands) == 0 {
			c.Flags = append(c.Flags, serverFlags()...)
		}
	}
}

func serverFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "server", Usage: "the central service's `URL`", Value: api.DefaultServer, EnvVars: []string{"HIGHWATER_SERVER"}},
		&cli.StringFlag{
			Name: "token-file", Usage: "a `FILE` with a viewer or admin token, in place of HIGHWATER_TOKEN",
			EnvVars: []string{"HIGHWATER_TOKEN_FILE"},
		},
		&cli.StringFlag{Name: "ca-file", Usage: "trust only the authorities in this PEM `FILE`", EnvVars: []string{"HIGHWATER_CA_FILE"}},
		&cli.BoolFlag{Name: "allow-http", Usage: "allow plain http off loopback", DisableDefaultText: true},
	}
}

// withServer gives an action a client, and a standard output on which nodes' text cannot drive the terminal.
func withServer(action func(*cli.Context, *api.Server, io.Writer) error) cli.ActionFunc {
	return func(c *cli.Context) (err error) {
		token := strings.TrimSpace(os.Getenv("HIGHWATER_TOKEN"))
		if file := c.String("token-file"); file != "" {
			if token, err = api.ReadToken(file); err != nil {
				return err
			}
		}
		if token == "" {
			return errors.New("no token: set HIGHWATER_TOKEN, or pass --token-file; highwater-server token create makes one")
		}
		server, err := api.NewServer(api.Address{URL: c.String("server"), CAFile: c.String("ca-file"), AllowHTTP: c.Bool("allow-http")}, token)
		if err != nil {
			return err
		}
		defer server.Close()
		if err := action(c, server, harmless{c.App.Writer}); err != nil {
			return errors.New(withoutControls(err.Error()))
		}
		return nil
	}
}

type harmless struct{ io.Writer }

func (h harmless) Write(text []byte) (int, error) {
	_, err := io.WriteString(h.Writer, withoutControls(string(text)))
	return len(text), err
}

func withoutControls(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// findNode looks the first argument up, as a name or an instance ID.
func findNode(c *cli.Context, server *api.Server, maxArgs int) (api.Node, error) {
	name := c.Args().First()
	if name == "" {
		return api.Node{}, usageError(c, errors.New("the node's name is missing"), false)
	} else if c.NArg() > maxArgs {
		return api.Node{}, usageError(c, fmt.Errorf("%q is one word too many", c.Args().Get(maxArgs)), false)
	}
	page, err := server.Nodes(c.Context, url.Values{"name": {name}})
	switch {
	case err != nil:
		return api.Node{}, err
	case len(page.Nodes) == 0:
		return api.Node{}, fmt.Errorf("no node has the name or instance %q: agentctl fleet nodes lists them", name)
	case len(page.Nodes) > 1:
		return api.Node{}, fmt.Errorf("%q is one node's name and another's instance: use the dashboard", name)
	}
	return page.Nodes[0], nil
}

// queryOf passes the flags that were given on to the API, under the API's names.
func queryOf(c *cli.Context, names map[string]string) url.Values {
	query := url.Values{}
	for flag, parameter := range names {
		if c.IsSet(flag) {
			query.Set(cmp.Or(parameter, flag), c.String(flag))
		}
	}
	return query
}
