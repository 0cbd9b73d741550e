package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/controlplane/server"
	"highwater/controlplane/settings"
	"highwater/internal/api"
	"highwater/internal/yamlfile"
)

func tokenCommand() *cli.Command {
	return &cli.Command{Name: "token", Usage: "make a token, on the database itself", HideHelpCommand: true, Subcommands: []*cli.Command{{
		Name: "create", Usage: "make a token, and print it; this works beside a running server", HideHelpCommand: true,
		Flags: append(dataFlags(),
			&cli.StringFlag{Name: "role", Usage: "viewer, admin or enrol", Required: true},
			&cli.StringFlag{Name: "name", Usage: "whose it is, for the audit log", Required: true},
			&cli.StringSliceFlag{Name: "cluster", Usage: "limit it to the cluster `NAME`; may be repeated", DefaultText: "the whole fleet"},
			&cli.StringFlag{Name: "expires", Usage: "its lifetime, such as 12h or 30d", DefaultText: "never"},
		),
		Action: createToken,
	}}}
}

func createToken(c *cli.Context) error {
	if c.Args().Present() {
		return errors.New("token create takes only flags: put quotes around a name with spaces")
	}
	request := api.TokenRequest{
		Name: c.String("name"), Role: api.Role(strings.Replace(strings.ToLower(c.String("role")), "enroll", "enrol", 1)),
	}
	if c.IsSet("cluster") {
		request.Clusters = append([]string{}, c.StringSlice("cluster")...)
	}
	if text := c.String("expires"); c.IsSet("expires") && !strings.EqualFold(text, "never") {
		lifetime, err := yamlfile.ParseDuration(text)
		if err != nil {
			return fmt.Errorf("--expires: %w", err)
		}
		if request.LifetimeSeconds = int64(lifetime / time.Second); request.LifetimeSeconds == 0 {
			return errors.New("--expires is at least 1s: leave it out for a token that lasts until it is revoked")
		}
	}
	s, err := settingsOf(c)
	if err != nil {
		return err
	}
	fresh := noDatabase(s)
	db, err := server.OpenStore(c.Context, s)
	if err != nil {
		return err
	}
	defer db.Close()
	actor := "command line"
	if u, err := user.Current(); err == nil {
		actor = u.Username + " on the command line"
	}
	token, err := db.CreateToken(c.Context, request, actor)
	if err != nil {
		return err
	}
	if fresh {
		fmt.Fprintf(os.Stderr, "Made a new database in %s. For a server that runs already, %s.\n", s.DataDir, sameDatabase)
	}
	_, err = fmt.Println(token.Secret)
	return err
}

const sameDatabase = "use its --config, --data-dir or --database, or sudo"

func noDatabase(s *settings.Settings) bool {
	_, err := os.Stat(filepath.Join(s.DataDir, "highwater.db"))
	return s.Database+s.DatabaseFile == "" && errors.Is(err, fs.ErrNotExist)
}

func backupCommand() *cli.Command {
	return &cli.Command{
		Name: "backup", Usage: "copy the SQLite database to a new file; this works beside a running server", ArgsUsage: "FILE",
		Flags: dataFlags(), HideHelpCommand: true,
		Action: func(c *cli.Context) error {
			if c.NArg() != 1 {
				return errors.New("backup takes one FILE, after any flags")
			}
			s, err := settingsOf(c)
			if err != nil {
				return err
			}
			if noDatabase(s) {
				return fmt.Errorf("%s holds no database: to find the server's, %s", s.DataDir, sameDatabase)
			}
			db, err := server.OpenStore(c.Context, s)
			if err != nil {
				return err
			}
			return errors.Join(db.Backup(c.Context, c.Args().First()), db.Close())
		},
	}
}

func checkCommand() *cli.Command {
	return &cli.Command{
		Name: "check", Usage: "check a settings file", ArgsUsage: "FILE", HideHelpCommand: true,
		Action: func(c *cli.Context) error {
			if c.NArg() != 1 {
				return errors.New("check takes one FILE")
			}
			if _, err := settings.Load(c.Args().First()); err != nil {
				return err
			}
			_, err := fmt.Println("The settings are valid.")
			return err
		},
	}
}
