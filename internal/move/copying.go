package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"highwater/internal/api"
	"highwater/internal/move/tree"
	"highwater/internal/wait"
	"highwater/lvm"
)

const (
	lookEvery = 500 * time.Millisecond
	// catchUpEvery keeps what is left for the stop small, however long the users take.
	catchUpEvery = 5 * time.Minute
	// rounds is how often a copy is tried. One round finds what rsync took for current, and the next copies it.
	rounds = 3
	// shownUsers is how many users are named at once.
	shownUsers = 20
)

// copying is a move between the making of its staging mount and its switch.
type copying struct {
	*Mover
	record *record
	rsync  tree.Rsync
	proofs tree.Proofs
	// survey is the latest.
	survey *tree.Survey
}

func (c *copying) run(ctx context.Context, req Request) (Result, error) {
	if err := c.catchUp(ctx); err != nil {
		return Result{}, err
	} else if req.CopyOnly {
		message := c.Path + " is copied, and still in use as before. To switch, run this again without --copy-only."
		return Result{Message: message, Changed: true, Plan: &c.record.Plan}, nil
	}
	for began, pause := time.Now(), lookEvery; ; pause = min(2*pause, time.Minute) {
		if err := c.awaitUsers(ctx, began, req.Wait); err != nil {
			return Result{}, err
		}
		result, err := c.trySwitch(ctx)
		if !errors.Is(err, errInUse) {
			return result, err
		} else if req.Wait > 0 && time.Since(began) > req.Wait {
			return Result{}, err
		}
		c.Report.Step(fmt.Sprintf("Writers are let back in, because %v", err))
		if wait.Sleep(ctx, pause) != nil {
			return Result{}, context.Cause(ctx)
		} else if err := c.catchUp(ctx); err != nil {
			return Result{}, err
		}
	}
}

// trySwitch is the stop. It fails with errInUse only if writers are back in, and another try may work.
func (c *copying) trySwitch(ctx context.Context) (Result, error) {
	stopped := time.Now()
	old, err := locate(c.Path)
	if err != nil {
		return Result{}, err
	} else if err := c.keepIfOldIsKept(ctx, c.record, old); err != nil {
		return Result{}, err
	}
	c.record.Old = origin{bootID(), old.mount, old.root, c.survey.Device}
	if err := c.journal().save(c.record); err != nil {
		return Result{}, err
	}
	end, err := lvm.MoveStopOf(c.Staging).Begin()
	if err != nil {
		return Result{}, err
	}
	defer end()
	err = c.commit(ctx)
	if switched, unknown := c.switched(c.record); unknown != nil {
		return Result{}, unknown
	} else if switched && err != nil {
		return Result{}, fmt.Errorf("%w: run this again", err)
	} else if switched {
		return c.finish(ctx, c.record, stopped)
	}
	return Result{}, cmp.Or(c.source(c.record).unbar(), err)
}

// findUsers remembers the mounts among them.
func (c *copying) findUsers() (usage, error) {
	use, err := findUsers(c.survey, c.Path)
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.record.Mounts, use.mounts))))
	if err == nil && len(all) != len(c.record.Mounts) {
		c.record.Mounts = all
		err = c.journal().save(c.record)
	}
	return use, err
}

// catchUp copies and verifies the data while it is in use. A second round takes what changed during the first, which may be long.
func (c *copying) catchUp(ctx context.Context) error {
	defer c.journal().saveProofs(c.proofs)
	for round := 1; ; round++ {
		if err := c.source(c.record).check(); err != nil { // lest an empty mount point be copied, with deletions
			return err
		}
		found, err := c.round(ctx, c.Path, false)
		if errors.Is(err, tree.ErrIncomplete) && round < rounds {
			c.Report.Step(fmt.Sprintf("Trying again: %v", err))
			if err := c.awaitAgent(ctx); err != nil {
				return err
			}
		} else if err != nil || found.Count == 0 || round > 1 {
			return err
		}
	}
}

// round surveys, copies and verifies.
func (c *copying) round(ctx context.Context, top string, barred bool) (found tree.Differences, err error) {
	if err := c.checkStaging(); err != nil {
		return found, err
	} else if c.survey, err = tree.Walk(ctx, top); err != nil {
		return found, err
	}
	var use usage
	if barred {
		err = c.checkUnused()
	} else {
		use, err = c.findUsers()
	}
	if err != nil {
		return found, err
	}
	what := fmt.Sprintf("%s in %s", api.Size(c.survey.Bytes), english.Plural(int(c.survey.Files), "file", ""))
	if err := c.rsync.Copy(ctx, c.survey, c.Staging, use.writing, c.Report.Stage("Copying what is new of "+what)); err != nil {
		return found, err
	}
	return c.proofs.Verify(ctx, c.survey, c.Staging, use.writing, c.Report.Stage("Verifying the copy"))
}

// checkUnused is for barred data. In a folder, an open file is a way past the bar; on a read-only filesystem it is not.
func (c *copying) checkUnused() error {
	if c.record.Plan.Aside == "" {
		return c.source(c.record).check()
	}
	use, err := findUsers(c.survey, c.Path)
	if err == nil && len(use.users) > 0 {
		err = fmt.Errorf("%w: %s", errInUse, list(use.users, "; "))
	}
	return err
}

func (c *copying) checkStaging() error {
	if now, _ := c.Host.Locate(c.Staging); now.UUID != c.record.NewUUID {
		return errors.New("the new mount is gone from " + c.Staging)
	}
	return nil
}

// agentsWork lists what the agent is doing to either mount, which must end before they are unmounted.
func (c *copying) agentsWork(ctx context.Context) (work []string, err error) {
	status, err := c.Agent.Status(ctx)
	if errors.Is(err, api.ErrNoAgent) {
		return []string{"the agent, which is not running: systemctl start highwater-agent"}, nil
	}
	for _, m := range status.Mounts {
		if (m.Path == c.Staging || m.Path == c.Path) && m.Activity != "" {
			work = append(work, fmt.Sprintf("the agent's work on %s, which ends by itself: %s", m.Path, m.Activity))
		}
	}
	return work, err
}

// awaitAgent gives a growth of the new mount some time.
func (c *copying) awaitAgent(ctx context.Context) error {
	for began := time.Now(); wait.Sleep(ctx, 4*lookEvery) == nil; {
		if work, err := c.agentsWork(ctx); len(work) == 0 || time.Since(began) > catchUpEvery {
			return err
		}
	}
	return context.Cause(ctx)
}

func (c *copying) awaitUsers(ctx context.Context, began time.Time, limit time.Duration) error {
	var shown []string
	for copied, told := time.Now(), (time.Time{}); ; {
		use, err := c.findUsers()
		if err != nil {
			return err
		}
		work, err := c.agentsWork(ctx)
		users := slices.Concat(use.users, work)
		switch {
		case err != nil || len(users) == 0:
			return err
		case limit > 0 && time.Since(began) > limit:
			return fmt.Errorf("%s is still in use after %s: %s", c.Path, limit, list(users, "; "))
		case !slices.Equal(users, shown) && time.Since(told) > 10*lookEvery:
			shown, told = users, time.Now()
			c.Report.Step(fmt.Sprintf("Ready to switch. Stop or unmount what uses %s, and the move goes on:\n  %s", c.Path, list(users, "\n  ")))
		}
		if wait.Sleep(ctx, lookEvery) != nil {
			return context.Cause(ctx)
		} else if time.Since(copied) > catchUpEvery {
			if err := c.catchUp(ctx); err != nil {
				return err
			}
			copied, shown = time.Now(), nil
		}
	}
}

func list(users []string, separator string) string {
	if len(users) > shownUsers {
		users = append(slices.Clone(users[:shownUsers]), fmt.Sprintf("and %d more", len(users)-shownUsers))
	}
	return strings.Join(users, separator)
}

// commit bars writers, makes the copy equal, and changes fstab. The caller lifts the bar if it fails.
func (c *copying) commit(ctx context.Context) error {
	c.Report.Step("Nothing uses " + c.Path + ": barring writers")
	top, err := c.source(c.record).bar()
	if err != nil {
		return err
	}
	for round := 1; ; round++ {
		if found, err := c.round(ctx, top, true); err != nil {
			return err
		} else if found.Count == 0 {
			break
		} else if round == rounds {
			return fmt.Errorf("the copy is not equal after %d tries: %s (%s in all)", rounds, found.First, english.Plural(found.Count, "file", ""))
		}
	}
	if err := c.checkUnused(); err != nil {
		return err
	}
	// This finds whoever came and went: by a hard link from outside, or after a remount.
	if last, err := tree.Walk(ctx, top); err != nil {
		return err
	} else if !last.Same(c.survey) {
		return fmt.Errorf("%w: a file changed during the last copy", errInUse)
	} else if err := c.checkStaging(); err != nil {
		return err
	}
	c.Report.Step("The copy is equal: switching")
	return c.Host.Commit(ctx, c.record.NewUUID, c.record.Options)
}
