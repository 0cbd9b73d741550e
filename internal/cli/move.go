package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"highwater/agent/settings"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/move"
	"highwater/lvm"
)

func moveCommand() *cli.Command {
	flag := func(name, usage string, aliases ...string) cli.Flag {
		return &cli.BoolFlag{Name: name, Aliases: aliases, Usage: usage, DisableDefaultText: true}
	}
	return &cli.Command{
		Name: "move", Usage: "copy a mount or a folder into a right-sized new mount at the same path", ArgsUsage: "PATH",
		Description: "It copies while the data is in use, waits for you to stop what uses it, copies the rest, verifies, and switches.\n" +
			"Run it again to resume. The old data is never changed or deleted.",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "size", Usage: "the first `SIZE`", DefaultText: "what the data needs"},
			&cli.StringFlag{Name: "fs", Usage: "the `FILESYSTEM`: xfs, ext4 or btrfs", DefaultText: "that of the old data"},
			&cli.StringFlag{Name: "stripes", Usage: "spread the data over `N` volumes, or auto", DefaultText: "1"},
			flag("keep", "let the volumes outlive the instance even if the old ones did not"),
			flag("dry-run", "show the plan, and change nothing"),
			flag("copy-only", "stop before the switch; run it again to switch"),
			flag("undo", "call off a move that has not switched, and delete its copy"),
			flag("yes", "do not ask first", "y"),
			&cli.StringFlag{Name: "timeout", Usage: "give up if the data is still in use this `TIME` after the copy", DefaultText: "never"},
		}, settingFlags()...),
		Action: runMove,
	}
}

func runMove(c *cli.Context) error {
	path, err := pathArg(c, true)
	if err != nil {
		return err
	}
	req, err := moveRequest(c)
	if err != nil {
		return err
	} else if path, err = settings.CleanPath(path); err != nil {
		return err
	} else if os.Geteuid() != 0 {
		return errors.New("moving needs root, to see every file and process: use sudo")
	} else if err := os.Chdir("/"); err != nil { // or rsync would be among the path's users
		return err
	}
	report := newMoveReport(c)
	defer report.bar.end()
	mover := newMover(c, path, report)
	req.Confirm = func(p move.Plan) error {
		printMovePlan(report.w, p)
		if !c.Bool("yes") && !confirmUnlessInterrupted(c) {
			return errors.New("nothing was changed; in a script, pass --yes")
		}
		return nil
	}
	// Even a lost terminal must let the writers back in.
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	defer stop()
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	c.Context = ctx
	var result move.Result
	switch {
	case c.Bool("undo"):
		result, err = mover.Undo(ctx)
	case c.Bool("dry-run"):
		if result, err = mover.DryRun(ctx, req.Flags); result.Plan != nil && !c.Bool("json") {
			printMovePlan(c.App.Writer, *result.Plan)
		}
	default:
		result, err = mover.Run(ctx, req)
	}
	if report.bar.end(); err != nil {
		return errors.New(printableLines(err.Error()))
	} else if c.Bool("json") {
		return printJSON(c, result)
	}
	_, err = fmt.Fprintln(c.App.Writer, printableLines(result.Message))
	return err
}

func moveRequest(c *cli.Context) (req move.Request, err error) {
	modes := slices.DeleteFunc([]string{"dry-run", "copy-only", "undo"}, func(name string) bool { return !c.Bool(name) })
	if len(modes) > 1 {
		return req, usageError(c, fmt.Errorf("--%s and --%s exclude each other", modes[0], modes[1]), false)
	} else if req.Flags, err = initRequest(c, ""); err != nil {
		return req, err
	}
	if req.Flags.Verb, req.CopyOnly = "", c.Bool("copy-only"); len(req.Flags.Settings) == 0 {
		req.Flags.Settings = nil
	}
	if c.IsSet("timeout") {
		req.Wait, err = timeoutOf(c)
	}
	return req, err
}

func confirmUnlessInterrupted(c *cli.Context) bool {
	answer := make(chan bool, 1)
	go func() { answer <- confirm(c, "Type yes to begin: ") }()
	select {
	case yes := <-answer:
		return yes
	case <-c.Done():
		return false
	}
}

func newMover(c *cli.Context, path string, report move.Reporter) *move.Mover {
	node := &lvm.Node{ // with the agent's own locks, since both edit fstab
		LockDir: filepath.Join(filepath.Dir(c.String("socket")), "locks"), Fstab: "/etc/fstab", ConfigDir: "/etc/lvm",
		Observe: func([]string, time.Duration, error) {},
	}
	file, err := settings.Load(settings.DefaultPath)
	if err != nil { // which the agent reports; the plan then goes by the defaults
		file = new(settings.Settings)
	}
	type host struct {
		*lvm.Node
		lvm.Handover
	}
	staging := api.Staging(path)
	return &move.Mover{
		Path: path, Staging: staging, Journal: filepath.Dir(staging), Agent: client(c), Report: report, Settings: file,
		Host: host{node, lvm.Handover{Node: node, Path: path, Staging: staging}},
	}
}

func printMovePlan(w io.Writer, p move.Plan) {
	from, cost := "the mount of "+p.From, fmt.Sprintf("$%.2f a month", p.MonthlyCost)
	switch saving := p.OldMonthlyCost - p.MonthlyCost; {
	case p.Aside != "":
		from, cost = "a folder on "+p.From, cost+fmt.Sprintf("; deleting the old folder frees %s on %s", p.Data, p.From)
	case saving > 0:
		cost += fmt.Sprintf(" instead of $%.2f, which saves $%.2f once the old volumes are deleted", p.OldMonthlyCost, saving)
	case p.OldMonthlyCost > 0:
		cost += fmt.Sprintf(" instead of $%.2f, which saves nothing at first", p.OldMonthlyCost)
	}
	took := strings.TrimSuffix((time.Duration(p.Seconds/60+1) * time.Minute).String(), "0s")
	t := newTable(w)
	row := func(name string, values ...string) {
		for _, value := range values {
			fmt.Fprintf(t, "%s\t%s\n", name, api.Printable(value))
			name = ""
		}
	}
	row("Move", fmt.Sprintf("%s, %s: %s in %s", p.Path, from, p.Data, english.Plural(int(p.Files), "file", "")))
	row("To", fmt.Sprintf("a new mount of %s of %s, which grows by itself. %s", p.Size, p.Filesystem, p.Lifetime()))
	row("Volumes", describeSpec(p.Volume))
	row("Cost", cost)
	row("Time", "about "+took+" to copy and verify, while it stays in use",
		"then, as soon as nothing has it open, writes fail until what has changed is copied")
	row("To stop", p.Users[:min(len(p.Users), 10)]...)
	row("Old data", "stays in "+cmp.Or(p.Aside, p.From)+" until you delete it")
	row("Backups", p.Backups)
	row("Note", p.Notes...)
	t.Flush()
}

func describeSpec(s ebs.Spec) string {
	text := s.Type
	if s.IOPS != 0 {
		text += fmt.Sprintf(", %d IOPS", s.IOPS)
	}
	if s.Throughput != 0 {
		text += fmt.Sprintf(", %d MiB/s", s.Throughput)
	}
	if !s.Encrypted {
		return text + ", not encrypted unless the account does so by default"
	}
	return text + ", encrypted with " + cmp.Or(s.KMSKey, "the account's default key")
}

// printableLines is for text with the names of users' files and processes.
func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i := range lines {
		lines[i] = api.Printable(lines[i])
	}
	return strings.Join(lines, "\n")
}

// moveReport shows steps as send does. Progress is a bar at a terminal, and elsewhere a line now and then.
type moveReport struct {
	w     io.Writer
	bar   *progressBar
	start time.Time
}

func newMoveReport(c *cli.Context) moveReport {
	w := c.App.Writer
	if c.Bool("json") {
		w = c.App.ErrWriter
	}
	return moveReport{w, newProgressBar(w), time.Now()}
}

func (r moveReport) Step(text string) {
	r.bar.end()
	printStep(r.w, r.start, printableLines(text))
}

func (r moveReport) Stage(text string) func(float64) {
	r.Step(text)
	name, told := strings.Fields(text)[0], time.Now()
	if r.bar.w != io.Discard {
		return r.bar.stage(name)
	}
	return func(done float64) {
		if time.Since(told) > 15*time.Second {
			told = time.Now()
			r.Step(fmt.Sprintf("%s: %.0f%%", name, 100*done))
		}
	}
}
