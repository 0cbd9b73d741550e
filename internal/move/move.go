// Package move turns a mount or a folder into a Highwater mount at the same path.
//
// The agent makes and grows a mount at a staging path, and this process fills it. One change of fstab is the switch. Before it the
// old data is the truth, and every run verifies the copy anew; after it nothing is copied.
package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"time"

	"highwater/agent/settings"
	"highwater/internal/api"
	"highwater/internal/move/tree"
	"highwater/lvm"
)

// Agent is this node's. api.Local is one.
type Agent interface {
	Status(context.Context) (api.Status, error)
	Volumes(context.Context) ([]api.Attached, error)
	Do(ctx context.Context, cmd api.Command, step func(string)) (api.Result, error)
}

// Host is the node's mounts and fstab, for one path. lvm.Node and lvm.Handover make one.
type Host interface {
	Locate(path string) (lvm.Mount, error)
	Usage(path string) (lvm.Usage, error)
	DisksUnder(lvm.Mount) []lvm.Disk
	Check(old lvm.Mount) (listed bool, err error)
	AtBoot(path string) (bool, error)
	Encrypted(device string) bool
	Protect(on bool) error
	SetReadOnly(on bool) error
	Commit(ctx context.Context, uuid string, options []string) error
	Committed(uuid string) (bool, error)
	Switch(ctx context.Context, oldUUID, newUUID string) error
	MountListed(ctx context.Context, path string) error
	RemoveStaging() error
}

// Reporter is told what a move is doing.
type Reporter interface {
	Step(text string)
	// Stage is a step that is then told which share of it is done.
	Stage(text string) func(done float64)
}

// Mover works on one path.
type Mover struct {
	// Journal is a folder of its own.
	Path, Staging, Journal string
	Agent                  Agent
	Host                   Host
	Report                 Reporter
	// Settings are the node's. They serve only the plan: the agent has the last word.
	Settings *settings.Settings
}

// Request is what the user has asked for.
type Request struct {
	// Flags are those of init, or are empty.
	Flags api.Command
	// Confirm is shown the plan of a new move, and can refuse it.
	Confirm func(Plan) error
	// CopyOnly stops short of the switch.
	CopyOnly bool
	// Wait limits how long users are waited for, unless it is zero.
	Wait time.Duration
}

// Result is the end of a move that worked.
type Result struct {
	Message string `json:"message"`
	Changed bool   `json:"changed"`
	// Switched says that the path is on the new mount.
	Switched bool `json:"switched"`
	// Stopped is for how long the data could not be used: from when its last user was seen gone until the new mount was there.
	Stopped float64 `json:"stopped_seconds,omitempty"`
	// Restart are processes that do not see the new mount.
	Restart []string `json:"restart,omitempty"`
	// Unmounted are mount points that were unmounted for the switch, and could not be mounted again from fstab.
	Unmounted []string `json:"unmounted,omitempty"`
	Plan      *Plan    `json:"plan,omitempty"`
}

func (m *Mover) journal() journal { return journal{m.Journal} }

// DryRun gives the plan, and changes nothing.
func (m *Mover) DryRun(ctx context.Context, flags api.Command) (Result, error) {
	r, err := m.current(flags)
	message := "A dry run: nothing was changed."
	switch {
	case err != nil:
	case r != nil && r.Result != nil:
		return m.doneAlready(r), nil
	case r != nil:
		message = "This move has begun: run it without --dry-run to go on, or with --undo."
	default:
		if r, err = m.plan(ctx, flags); err == nil {
			_, err = tree.FindRsync(ctx)
		}
	}
	if err != nil {
		return Result{}, err
	}
	return Result{Message: message, Plan: &r.Plan}, nil
}

// current is the move that a command with these flags goes on with or repeats, or nil if it begins a new one.
func (m *Mover) current(flags api.Command) (*record, error) {
	if err := checkPath(m.Path); err != nil {
		return nil, err
	}
	r, err := m.journal().load()
	if r == nil {
		return nil, err
	}
	same := reflect.ValueOf(flags).IsZero() || reflect.DeepEqual(flags, r.Asked)
	if r.Result == nil && !same {
		return nil, fmt.Errorf("the move of %s began with other flags: leave them out to go on, or use --undo first", m.Path)
	} else if now, _ := m.Host.Locate(m.Path); r.Result != nil && (!same || now.UUID != r.NewUUID) {
		return nil, nil
	}
	return r, nil
}

func (m *Mover) doneAlready(r *record) Result {
	const format = "%s was moved already; to move it again, give other flags. If the old data is still there, to delete it: %s"
	return Result{Message: fmt.Sprintf(format, m.Path, r.Plan.Cleanup), Switched: true}
}

// Run takes a move from wherever it is to its end.
func (m *Mover) Run(ctx context.Context, req Request) (Result, error) {
	if err := checkPath(m.Path); err != nil {
		return Result{}, err
	}
	lock, err := m.journal().lock(ctx)
	if err != nil {
		return Result{}, err
	}
	defer lock.Close()
	defer os.Remove(m.Journal) // if it is empty
	r, err := m.current(req.Flags)
	if err != nil {
		return Result{}, err
	} else if r != nil && r.Result != nil {
		return m.doneAlready(r), nil
	} else if switched, err := m.switched(r); err != nil {
		return Result{}, err
	} else if switched {
		m.Report.Step("The switch was made before; finishing it")
		end, err := lvm.MoveStopOf(m.Staging).Begin()
		if err != nil {
			return Result{}, err
		}
		defer end()
		return m.finish(ctx, r, time.Time{})
	}
	rsync, err := tree.FindRsync(ctx)
	if err != nil {
		return Result{}, err
	}
	if rsync.Lock = lock; r != nil {
		m.Report.Step("Going on with the move that has begun")
		err = m.source(r).unbar()
	} else if r, err = m.plan(ctx, req.Flags); err == nil {
		if err = req.Confirm(r.Plan); err == nil {
			m.journal().dropProofs()
			err = m.journal().save(r)
		}
	}
	if err != nil {
		return Result{}, err
	} else if err := m.stage(ctx, r); err != nil {
		return Result{}, err
	}
	c := copying{Mover: m, record: r, rsync: rsync, proofs: m.journal().loadProofs()}
	result, err := c.run(ctx, req)
	if switched, _ := m.switched(r); err != nil && !switched {
		err = fmt.Errorf("%w. Nothing is switched: run this again to go on, or with --undo", err)
	}
	return result, err
}

func (m *Mover) switched(r *record) (bool, error) {
	if r == nil || r.NewUUID == "" {
		return false, nil
	} else if now, _ := m.Host.Locate(m.Path); now.UUID == r.NewUUID { // whatever has become of fstab since
		return true, nil
	}
	return m.Host.Committed(r.NewUUID)
}

func (m *Mover) source(r *record) source {
	if r.Plan.Aside != "" {
		return folder{m.Path, r.Plan.Aside, r.Inode, m.Host}
	}
	return wholeMount{m.Path, m.Host, r, func() error { return m.journal().save(r) }}
}

// stage has the agent make the new mount, or mount it again. A move that could not even begin leaves no journal.
func (m *Mover) stage(ctx context.Context, r *record) error {
	if _, err := m.Agent.Do(ctx, r.Init, m.Report.Step); err != nil {
		if begun, unknown := m.isStaged(ctx); !begun && unknown == nil && r.NewUUID == "" {
			return errors.Join(err, m.Host.RemoveStaging(), m.journal().remove())
		}
		return fmt.Errorf("%w. Run this again to go on, or with --undo", err)
	}
	staged, err := m.Host.Locate(m.Staging)
	if err != nil || staged.UUID == r.NewUUID {
		return err
	}
	m.journal().dropProofs()
	r.NewUUID = staged.UUID
	return m.journal().save(r)
}

func (m *Mover) isStaged(ctx context.Context) (bool, error) {
	status, err := m.Agent.Status(ctx)
	return slices.ContainsFunc(status.Mounts, func(w api.Mount) bool { return w.Path == m.Staging }), err
}

// Undo puts the path back as it was, and deletes the copy with its volumes.
func (m *Mover) Undo(ctx context.Context) (Result, error) {
	if r, err := m.journal().load(); r == nil {
		return Result{Message: m.Path + " has no move to undo"}, err
	}
	lock, err := m.journal().lock(ctx)
	if err != nil {
		return Result{}, err
	}
	defer lock.Close()
	r, err := m.journal().load()
	if r == nil {
		return Result{Message: m.Path + " has no move to undo"}, err
	}
	if switched, err := m.switched(r); err != nil {
		return Result{}, err
	} else if switched || r.Result != nil {
		const format = "%s has been switched, and may hold newer data than %s, so it cannot be undone: see docs/move.md"
		return Result{}, fmt.Errorf(format, m.Path, cmp.Or(r.Plan.Aside, r.Plan.From))
	}
	if err := m.source(r).unbar(); errors.Is(err, errSourceGone) {
		const format = "%w. The copy may be all that is left, so it is kept; to delete it anyway: agentctl destroy %s"
		if staged, unknown := m.isStaged(ctx); staged || unknown != nil {
			return Result{}, fmt.Errorf(format, err, quote(m.Staging))
		}
	} else if err != nil {
		return Result{}, err
	}
	staged, err := m.isStaged(ctx)
	if staged {
		_, err = m.Agent.Do(ctx, api.Command{Verb: api.Destroy, Path: m.Staging}, m.Report.Step)
	}
	if err != nil {
		return Result{}, fmt.Errorf("%s is as it was, but its copy is not deleted yet: %w", m.Path, err)
	} else if err := m.Host.RemoveStaging(); err != nil {
		return Result{}, err
	}
	lvm.MoveStopOf(m.Staging).Remove()
	defer os.Remove(m.Journal)
	return Result{Message: m.Path + " is as it was, and its copy is deleted", Changed: true}, m.journal().remove()
}
