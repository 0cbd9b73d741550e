package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"highwater/controlplane/server"
	"highwater/internal/api"
)

func serve(c *cli.Context) error {
	if c.Args().Present() { // it is not repeated, since it may be a database's URL
		return errors.New("the commands are token, backup and check; all else is given with flags: see --help")
	}
	s, err := settingsOf(c)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	log := newLog()
	running, err := server.Start(ctx, server.Options{Version: version, Settings: s, Log: log})
	if err != nil {
		return err
	}
	secret, file, err := running.FirstAdmin(ctx)
	if err != nil {
		log.Warn().Err(err).Msg("The first admin token could not be made")
	}
	fmt.Print(welcome(c, running, secret, file))
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady) // systemd times the start out if this is lost
	context.AfterFunc(ctx, func() {
		stop() // a second signal ends the process at once
		_, _ = daemon.SdNotify(false, daemon.SdNotifyStopping)
	})
	if os.Getenv("GOMEMLIMIT")+os.Getenv("GOGC") == "" {
		go limitMemory(running)
	}
	return running.Wait()
}

// welcome shows a secret only to a terminal. Any other output ends up in somebody's log.
func welcome(c *cli.Context, s *server.Server, secret, file string) string {
	data := "SQLite in " + s.Settings.DataDir
	if s.Settings.Database+s.Settings.DatabaseFile != "" {
		data = "PostgreSQL"
	}
	text := fmt.Sprintf("Highwater is at %s\nData: %s\n", s.URL(), data)
	if s.Settings.PublicURL != "" {
		text += fmt.Sprintf("Public address: %s\n", s.Settings.Origin())
	}
	switch {
	case secret != "" && term.IsTerminal(int(os.Stdout.Fd())):
		text += fmt.Sprintf("Log in with this admin token, which is also in %s:\n\n    %s\n\n", file, secret)
	case secret != "":
		text += fmt.Sprintf("Log in with the admin token in %s\n", file)
	}
	create := []string{"highwater-server"}
	if os.Getenv("INVOCATION_ID") != "" && os.Getenv("STATE_DIRECTORY") == s.Settings.DataDir {
		create = []string{"sudo", "highwater-server"}
	}
	for _, name := range []string{"config", "data-dir", "database"} {
		if value, ok := given(c, name); ok && name == "database" {
			create = append(create, "--database URL")
		} else if ok {
			create = append(create, "--"+name, quoted(value))
		}
	}
	command := strings.Join(create, " ") + " token create"
	if secret == "" {
		text += fmt.Sprintf("Log in with a token. To make one: %s --role admin --name NAME\n", command)
	}
	if s.Nodes() == 0 && len(s.Settings.Enrolment.Roles) == 0 {
		text += fmt.Sprintf("To enrol nodes, list their IAM roles under enrolment in the settings, "+
			"or make a token for them: %s --role enrol --name workers\n", command)
	}
	return text
}

func quoted(word string) string {
	if strings.Trim(strings.ToLower(word), "abcdefghijklmnopqrstuvwxyz0123456789/._-") == "" {
		return cmp.Or(word, "''")
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

func newLog() zerolog.Logger {
	log := zerolog.New(os.Stderr)
	if term.IsTerminal(int(os.Stderr.Fd())) {
		log = zerolog.New(zerolog.ConsoleWriter{Out: os.Stderr, TimeFormat: time.TimeOnly})
	}
	return log.With().Timestamp().Logger()
}

// limitMemory trades memory for fewer collections, each of which walks every node, up to a soft limit.
// The limit follows the number of nodes: a fixed one would choke a larger fleet.
func limitMemory(s *server.Server) {
	const perNode = 40 << 10
	debug.SetGCPercent(300)
	for ; ; time.Sleep(time.Second) {
		debug.SetMemoryLimit(max(400*api.MiB, perNode*int64(s.Nodes())))
	}
}
