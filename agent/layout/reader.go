package layout

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"highwater/agent/health"
	"highwater/agent/scope"
	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/lvm"
)

// Reader reads a mount and its volume group, and changes neither. Any goroutine may use it.
type Reader struct {
	scope *scope.Mount
	node  *Node
	hooks Hooks
	group atomic.Pointer[lvm.Group]
	limit atomic.Pointer[lvm.Limit]
}

// Intended is the mount as the record has it.
func (r *Reader) Intended() lvm.Mount {
	m := r.scope.Record.Get()
	return lvm.Mount{
		Path: r.scope.Path, Filesystem: m.Filesystem, VG: m.VG, LV: m.LV, UUID: m.UUID, Options: m.Options,
		Unfinished: m.Origin == state.Made && m.UUID == "",
	}
}

// Find says what is mounted at the path, whatever the record has.
func (r *Reader) Find() (lvm.Mount, error) { return r.node.Block.Locate(r.scope.Path) }

// Mounted says whether anything is mounted at the path.
func (r *Reader) Mounted() bool {
	_, err := r.Find()
	return !errors.Is(err, lvm.ErrNotMounted)
}

// Locate finds the mount, and makes sure that it is the one on record.
func (r *Reader) Locate() (lvm.Mount, error) {
	found, err := r.Find()
	if m := r.scope.Record.Get(); err == nil && m.Origin != state.Listed && m.UUID != found.UUID {
		cause := fmt.Sprintf("%s/%s is mounted at %s, not the volume that was watched there", found.VG, found.LV, found.Path)
		return found, health.Fault("mount-changed", cause, "use agentctl adopt to watch it instead")
	}
	return found, err
}

// Usage takes a reading. It looks at the mount table only if the filesystem is not the one of the last reading.
func (r *Reader) Usage(last *lvm.Usage) (*lvm.Usage, error) {
	u, err := r.statfs()
	if err != nil || last == nil || u.ID != last.ID {
		if _, err := r.Locate(); err != nil {
			return nil, err
		}
		if u, err = r.statfs(); err != nil {
			return nil, err
		}
	}
	return &u, nil
}

// statfs counts a btrfs that is being shrunk at its new size. It takes no write beyond that, but df still shows the old one.
func (r *Reader) statfs() (lvm.Usage, error) {
	u, err := r.node.Block.Usage(r.scope.Path)
	if err == nil && u.ReadOnly {
		return u, health.Fault("read-only", r.scope.Path+" is mounted read-only", "look for I/O errors in the kernel's log, then remount it")
	} else if err != nil || !r.scope.Shrinking() {
		return u, err
	}
	// Without a span the mount is gone, which the caller finds out.
	if span, err := r.node.Block.Span(r.Intended()); err == nil && span < u.Size {
		u.Size, u.Used = span, min(u.Taken, span)
	}
	return u, nil
}

// Group reads a volume group. Unless fresh, it skips LVM's report, the slowest step before a purchase, if nothing has changed.
func (r *Reader) Group(ctx context.Context, vg string, fresh bool) (lvm.Group, error) {
	if g := r.group.Load(); !fresh && g != nil && g.Name == vg && r.node.Block.Current(*g) {
		return *g, nil
	}
	g, err := r.node.Block.Read(ctx, vg)
	if err == nil {
		r.hooks.GroupRead(g, r.group.Swap(&g) == nil)
	}
	return g, err
}

// LastGroup is the volume group as it was last read, or nil.
func (r *Reader) LastGroup() *lvm.Group { return r.group.Load() }

// ForgetGroup is for a group that is gone or replaced.
func (r *Reader) ForgetGroup() { r.group.Store(nil) }

// Stripes is how many volumes a growth adds together. On instance store, the logical volume's own count is that of those disks.
func (r *Reader) Stripes(g lvm.Group) int {
	m := r.scope.Record.Get()
	if m.InstanceStore == api.StoreScratch {
		return max(1, m.Stripes)
	}
	lv, _ := g.LV(m.LV)
	return max(1, lv.Stripes)
}

// check is the one check of whether a mount can grow, and how far.
func (r *Reader) check(found lvm.Mount, g lvm.Group, maxSize int64) (lvm.LV, lvm.Limit, error) {
	lv, err := g.Growable(found.LV)
	if err != nil {
		return lv, lvm.Limit{}, err
	}
	limit, err := r.node.Block.Limit(found)
	if err == nil {
		_, err = r.statfs()
	}
	if err != nil {
		return lv, limit, err
	}
	limit = limit.Lower(g.Limit())
	r.limit.Store(&limit)
	return lv, lvm.Limit{Size: maxSize, Cure: "raise max_size and reload"}.Lower(limit), nil
}

// CheckAdoptable makes that check for a mount that is not on record yet.
func (r *Reader) CheckAdoptable(ctx context.Context, found lvm.Mount) error {
	if err := errors.Join(r.node.OtherAutoscaler(found.Path), r.checkWatchedOnce(found), r.node.Block.CheckTools()); err != nil {
		return err
	}
	g, err := r.node.Block.Read(ctx, found.VG)
	if err == nil {
		_, _, err = r.check(found, g, 0)
	}
	return err
}

// Limit is how far the mount can grow, by the settings and the last check.
func (r *Reader) Limit() lvm.Limit {
	limit := lvm.Limit{Size: r.scope.Settings().MaxSize}
	if known := r.limit.Load(); known != nil {
		return limit.Lower(*known)
	}
	return limit
}

// DescribeLimit gives a limit's size, and its reason unless that is max_size.
func DescribeLimit(l lvm.Limit) string {
	if l.Reason == "" {
		return api.Size(l.Size).String()
	}
	return fmt.Sprintf("%s (%s)", api.Size(l.Size), l.Reason)
}

// ReportRisks reports what does not stop a growth now, and will hurt later.
func (r *Reader) ReportRisks(v View) {
	var err error
	if v.Group.NoNewDisks != nil {
		err = health.Rename(v.Group.NoNewDisks, "cannot-attach", "")
	}
	r.scope.Report("attach", api.Warning, err)
	severity, err := api.Warning, r.node.Block.CheckBoot(v.Mount, v.LV)
	if errors.Is(err, lvm.ErrNotInFstab) {
		if err = health.Fault("", err.Error(), "add one, unless a script of yours mounts it"); r.scope.Record.Get().Origin != state.Made {
			severity = api.Info
		}
	}
	r.scope.Report("boot", severity, health.Rename(err, "not-at-boot", "the next boot may lack "+r.scope.Path+": "))
}

// Bind keeps the record's names current.
func (r *Reader) Bind(found lvm.Mount) error {
	m := r.scope.Record.Get()
	if m.UUID == found.UUID && m.VG == found.VG && m.LV == found.LV && m.Filesystem == found.Filesystem && !m.Cloned {
		return nil
	}
	if m.UUID != found.UUID && m.VG != found.VG && m.UUID != "" && (m.MayLeak() || m.Job.Active()) {
		cause := "another volume was mounted at " + found.Path + " in the middle of a growth"
		return health.Fault("mount-changed", cause, "mount "+lvm.DevicePath(m.VG, m.LV)+" there again")
	}
	if m.Origin == state.Listed && m.UUID != found.UUID {
		if err := r.node.OtherAutoscaler(found.Path); err != nil {
			return err
		}
	}
	if err := r.checkWatchedOnce(found); err != nil {
		return err
	}
	return r.scope.Record.Update(func(m *state.Mount) {
		m.UUID, m.VG, m.LV, m.Filesystem, m.Cloned = found.UUID, found.VG, found.LV, found.Filesystem, false
	})
}

// checkWatchedOnce refuses a second path of one logical volume: each would buy for the same need.
func (r *Reader) checkWatchedOnce(found lvm.Mount) error {
	for path, m := range r.scope.Node.Record.Get().Mounts {
		if path != found.Path && m.UUID == found.UUID && !m.Forgotten {
			return refuse(fmt.Sprintf("%s is the same filesystem as %s, which is watched already", found.Path, path), "one entry is enough")
		}
	}
	return nil
}

func refuse(reason, cure string) error { return &lvm.Refusal{Reason: reason, Cure: cure} }
