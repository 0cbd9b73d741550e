package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/agent/settings"
	"highwater/internal/selftest"
)

func selfTestCommand() *cli.Command {
	return &cli.Command{
		Name: "selftest", Usage: "prove this instance's set-up: make a small mount, grow it both ways, verify and remove it, for under a cent",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "fs", Usage: "the `FILESYSTEM`: xfs, ext4 or btrfs", DefaultText: "xfs"},
			timeoutFlag(),
		},
		Action: runSelfTest,
	}
}

func runSelfTest(c *cli.Context) error {
	if c.Args().Present() {
		return usageError(c, errors.New("selftest takes no path, and makes a mount of its own"), false)
	}
	timeout, err := timeoutOf(c)
	if err != nil {
		return err
	}
	steps, start := c.App.Writer, time.Now()
	if c.Bool("json") {
		steps = c.App.ErrWriter
	}
	var mu sync.Mutex
	say := func(step string) {
		mu.Lock()
		defer mu.Unlock()
		printStep(steps, start, step)
	}
	// A lost terminal or a closed pipe must not end the program before the removal either.
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	quiet := context.AfterFunc(ctx, func() { say("Interrupted: removing the mount once this step ends") })
	test := selftest.Test{
		Agent: client(c), Parent: settings.Resolve("/mnt"), Filesystem: strings.ToLower(c.String("fs")), Timeout: timeout, Say: say,
	}
	report, err := test.Run(ctx)
	quiet()
	mu.Lock()
	defer mu.Unlock()
	switch {
	case len(report.Phases) == 0:
		return err
	case c.Bool("json"):
		return errors.Join(err, printJSON(c, report))
	}
	return errors.Join(err, printSelfTest(c, report))
}

func printSelfTest(c *cli.Context, r selftest.Report) error {
	verdict := map[bool]string{true: "passed", false: "FAILED"}
	t := newTable(c.App.Writer)
	fmt.Fprintln(t, "\nPHASE\tRESULT\tTIME\tSTEPS")
	for _, p := range r.Phases {
		var steps []string
		for _, s := range p.Steps {
			steps = append(steps, fmt.Sprintf("%s %.1f", s.Name, s.Seconds))
		}
		fmt.Fprintf(t, "%s\t%s\t%.1f s\t%s\n", p.Name, verdict[p.Passed], p.Seconds, strings.Join(steps, ", "))
	}
	fmt.Fprintln(t)
	if r.Verified > 0 {
		fmt.Fprintf(t, "%s read back intact from the disks. The slowest write during a growth took %.2f s.\n", r.Verified, r.SlowestWrite)
	}
	if r.Removed {
		fmt.Fprintln(t, "Nothing is left.")
	}
	fmt.Fprintf(t, "The test %s on %s.\n", verdict[r.Passed], strings.TrimSpace(r.Instance.Type+" "+r.Instance.ID))
	return t.Flush()
}
