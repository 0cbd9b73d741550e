package layout

import (
	"cmp"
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
		Balloon: m.Balloon, Unfinished: m.Origin == state.Made && m.UUID == "",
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
		cause := fmt.Sprintf("%s is mounted at %s, not the volume that was watched there", found.Place(), found.Path)
		return found, health.Fault("mount-changed", cause, "use agentctl adopt to watch it instead")
	}
	return found, err
}

// locateAndBind fails if another kind of layout has been mounted since this one was picked.
func (r *Reader) locateAndBind(onLVM bool) (lvm.Mount, error) {
	found, err := r.Locate()
	if err != nil {
		return found, err
	} else if onLVM != (found.VG != "") {
		return found, errRemounted(found)
	}
	return found, r.Bind(found)
}

func errRemounted(found lvm.Mount) error {
	return health.Transient("mount-changed", found.Place()+" has just been mounted at "+found.Path, health.PassesByItself)
}

// measure completes a view with the filesystem's own figures.
func (r *Reader) measure(v View) (View, error) {
	u, err := r.Usage(nil)
	if err != nil {
		return v, err
	}
	if v.Usage = *u; v.Limit.FixedInodes {
		v.Usage.Inodes = 0
	}
	if v.Span, err = r.node.Block.Span(v.Mount); err != nil || !v.Mount.Balloon {
		return v, err
	}
	return checkBalloon(r, v)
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
	if last != nil && u.Balloon < last.Balloon && !r.scope.Record.Job().Active() {
		r.hooks.Changed() // no step of ours has done that
	}
	return &u, nil
}

// statfs counts a btrfs that is being shrunk at its new size. It takes no write beyond that, but df still shows the old one.
func (r *Reader) statfs() (lvm.Usage, error) {
	read := r.node.Block.Usage
	if r.scope.Record.Get().Balloon {
		read = r.node.Balloons.Usage
	}
	u, err := read(r.scope.Path)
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

// Group reads a volume group, or with no name, what stands for one under a mount that is not on LVM.
// Unless fresh, it skips LVM's report, the slowest step before a purchase, if nothing has changed.
func (r *Reader) Group(ctx context.Context, vg string, fresh bool) (lvm.Group, error) {
	if g := r.group.Load(); !fresh && g != nil && g.Name == vg && r.node.Block.Current(*g) {
		return *g, nil
	}
	g, err := r.read(ctx, vg)
	if err == nil {
		r.hooks.GroupRead(g, r.group.Swap(&g) == nil)
	}
	return g, err
}

func (r *Reader) read(ctx context.Context, vg string) (lvm.Group, error) {
	if vg != "" {
		return r.node.Block.Read(ctx, vg)
	}
	found, err := r.Find()
	if err != nil {
		return lvm.Group{}, err
	} else if found.VG != "" {
		return lvm.Group{}, errRemounted(found)
	}
	return r.node.Block.ReadPlain(found)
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

// check says whether a mount can grow, and how far.
func (r *Reader) check(found lvm.Mount, g lvm.Group, maxSize int64) (lvm.LV, lvm.Limit, error) {
	lv, limit, err := lvm.CheckGrowable(found, g, r.node.Block.Limit)
	if err == nil {
		_, err = r.statfs()
	}
	if err != nil {
		return lv, limit, err
	}
	r.limit.Store(&limit)
	return lv, lvm.Limit{Size: maxSize, Cure: r.scope.HowToRaise("max_size")}.Lower(limit), nil
}

// CheckUnclaimed refuses a mount that is not on record yet, if something grows it already.
func (r *Reader) CheckUnclaimed(found lvm.Mount) error {
	return errors.Join(r.node.OtherAutoscaler(found.Path), r.checkWatchedOnce(found))
}

// CheckAdoptable checks a mount that is not on record yet, and returns its group.
func (r *Reader) CheckAdoptable(ctx context.Context, found lvm.Mount) (lvm.Group, error) {
	if err := r.node.Block.CheckTools(); err != nil && found.VG != "" {
		return lvm.Group{}, err
	}
	g, err := r.read(ctx, found.VG)
	if err == nil {
		_, _, err = r.check(found, g, 0)
	}
	return g, err
}

// CrashRisk says what a crash just after a growth could do to the mount, or is empty.
func (r *Reader) CrashRisk() string { return r.node.Block.CrashRisk(r.Intended()) }

// NoteKubelet finds out whether the kubelet or containerd use the mount, on which its default limit depends.
func (r *Reader) NoteKubelet() { r.scope.Kubelet.Store(r.node.Block.HostsKubelet(r.Intended())) }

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
	reportOrphans(r, v.Mount)
	var err error
	if v.Group.NoNewDisks != nil {
		err = health.Rename(v.Group.NoNewDisks, "cannot-attach", "")
	}
	r.scope.Report("attach", api.Warning, err)
	err = nil
	if pvs := v.Group.UnfinishedTables(); len(pvs) > 0 {
		cause := "a change to the partition table of " + pvs[0].Disk.Path + " was cut short; it is valid, but no other tool may edit it yet"
		err = health.Fault("table-unfinished", cause, "the agent finishes it, unless observe_only is on")
	}
	r.scope.Report("table", api.Warning, err)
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
	unmeasured := found.Path == "/" && (m.FirstSize == 0 || m.Cloned)  // an image's root may be launched larger
	found.Balloon = found.Balloon || m.Balloon && m.UUID == found.UUID // which mounting it otherwise does not change
	same := m.UUID == found.UUID && m.VG == found.VG && m.LV == found.LV && m.Filesystem == found.Filesystem && m.Balloon == found.Balloon
	if same && !m.Cloned && !unmeasured {
		return nil
	}
	if m.UUID != found.UUID && (m.VG != found.VG || found.VG == "") && m.UUID != "" && (m.MayLeak() || m.Job.Active()) {
		cause := "another volume was mounted at " + found.Path + " in the middle of a growth"
		return health.Fault("mount-changed", cause, "mount "+cmp.Or(r.Intended().Device(), "the earlier one")+" there again")
	}
	if m.Origin == state.Listed && found.VG == "" && r.scope.Settings().Create { // on record, it would never be made
		return refuse(found.Place()+" is mounted where the settings ask for a new mount", "unmount it, or turn create off to grow it instead")
	} else if m.Origin == state.Listed && m.UUID != found.UUID {
		if err := r.node.OtherAutoscaler(found.Path); err != nil {
			return err
		}
	}
	if err := r.checkWatchedOnce(found); err != nil {
		return err
	}
	return r.scope.Record.Update(func(m *state.Mount) {
		m.UUID, m.VG, m.LV, m.Filesystem, m.Balloon, m.Cloned = found.UUID, found.VG, found.LV, found.Filesystem, found.Balloon, false
		if unmeasured {
			m.FirstSize = max(found.Size, found.DiskSize) // the first boot may not have grown the partition yet
		}
	})
}

// checkWatchedOnce refuses a second path of one filesystem: each would buy for the same need.
func (r *Reader) checkWatchedOnce(found lvm.Mount) error {
	for path, m := range r.scope.Node.Record.Get().Mounts {
		if path == found.Path || m.UUID != found.UUID || m.Forgotten {
			continue
		}
		if other, _ := r.node.Block.Locate(path); found.VG != "" || other.Covers(found) {
			return refuse(fmt.Sprintf("%s is the same filesystem as %s, which is watched already", found.Path, path), "one entry is enough")
		}
	}
	return nil
}

func refuse(reason, cure string) error { return &lvm.Refusal{Reason: reason, Cure: cure} }
