package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
)

// tail is how much of its device a filesystem may leave uncovered, because it is too small for a block group.
const tail = 32 * api.MiB

// view is what the node shows of a mount that can be grown.
type view struct {
	mount lvm.Mount
	usage lvm.Usage
	// span is how much of its device the filesystem covers.
	span  int64
	group lvm.Group
	lv    lvm.LV
	// enlarged are the disks that LVM has yet to measure again. The group counts their new space as free.
	enlarged []lvm.Disk
	// limit is the lowest of max_size and the node's own limits.
	limit lvm.Limit
	// confined means that the group has instance store too, which is not listed.
	confined bool
	// stale means that the group's free space is from before an extension.
	stale bool
}

// free is the space in the group that the LV can take.
func (v view) free() int64 { return v.group.Usable(v.lv.Stripes) }

// stranded is free space that is paid for, but of no use until the other stripes have as much.
func (v view) stranded() int64 { return v.group.Usable(1) - v.free() }

// slack is what LVM's metadata takes from the volumes: a mount of 50 GiB of volumes counts as 50 GiB.
func (v view) slack() int64 { return int64(len(v.group.PVs)) * max(v.group.Extent, api.MiB) }

// reach is the size, up to target, that the LV can have without a purchase.
func (v view) reach(target int64) int64 {
	unit := v.group.Extent * int64(v.lv.Stripes)
	return v.lv.Size + max(0, min(target+unit-1, v.limit.Size, v.lv.Size+v.free())-v.lv.Size)/unit*unit
}

// survey reads the mount, and fails if it cannot be grown. With heal, it resumes an LV that is suspended.
func (m *mount) survey(ctx context.Context, heal bool) (view, error) {
	found, err := m.locate()
	if err != nil {
		return view{}, err
	}
	if err := m.bind(found); err != nil {
		return view{}, err
	}
	var v view
	if err := m.Disks.CheckTools(); err != nil {
		return v, err
	}
	if v.group, err = m.readGroup(ctx, found.VG, found.Suspended || m.shrinking()); err != nil {
		return v, err
	}
	if err := m.noteCache(v.group, found.LV); err != nil {
		return v, err
	}
	if heal && !m.shrinking() && !m.config.Load().ObserveOnly { // a shrink whose record was lost, or came with an image
		if v.group, err = m.takeBack(ctx, found, v.group); err != nil {
			return v, err
		}
	}
	if v.lv, v.limit, err = m.checkGrowth(found, v.group, m.settings().MaxSize); err != nil {
		return v, err
	}
	v.lv.Stripes = m.stripesOf(v.lv)
	all := len(v.group.PVs)
	v.group = withoutStore(v.group, v.lv)
	v.confined = len(v.group.PVs) < all
	if err := m.noteArrived(v.group); err != nil {
		return v, err
	}
	v.enlarged = m.enlarged(v.group)
	v.group = v.group.With(v.enlarged)
	if v.mount, err = m.resumed(ctx, v.lv, heal); err != nil {
		return v, err
	}
	u, err := m.read(nil)
	if err != nil {
		return v, err
	}
	v.usage = *u
	if v.limit.FixedInodes {
		v.usage.Inodes = 0
	}
	v.span, err = m.Mounts.Span(v.mount)
	return v, err
}

// checkGrowth is the one check of whether a mount can grow, and how far.
func (m *mount) checkGrowth(found lvm.Mount, g lvm.Group, maxSize int64) (lvm.LV, lvm.Limit, error) {
	lv, err := g.Growable(found.LV)
	if err != nil {
		return lv, lvm.Limit{}, err
	}
	limit, err := m.Mounts.Limit(found)
	if err != nil {
		return lv, limit, err
	}
	if u, err := m.Mounts.Usage(found.Path); err != nil {
		return lv, limit, err
	} else if u.ReadOnly {
		return lv, limit, readOnly(found.Path)
	}
	limit = lvm.Limit{Size: maxSize, Cure: "raise max_size and reload"}.Lower(limit).Lower(g.Limit())
	m.limit.Store(&limit)
	return lv, limit, nil
}

// maxSize is how far the mount can grow, by the settings and the last check.
func (m *mount) maxSize() lvm.Limit {
	limit := lvm.Limit{Size: m.settings().MaxSize}
	if known := m.limit.Load(); known != nil && known.Reason != "" {
		return limit.Lower(*known)
	}
	return limit
}

func describeLimit(l lvm.Limit) string {
	if l.Reason == "" {
		return api.Size(l.Size).String()
	}
	return fmt.Sprintf("%s (%s)", api.Size(l.Size), l.Reason)
}

// noteRisks reports what does not stop a growth now, and will hurt later.
func (m *mount) noteRisks(v view) {
	var noDisks, noBoot error
	if r := v.group.NoNewDisks; r != nil {
		noDisks = &problem{name: "cannot-attach", cause: r.Reason, cure: r.Cure}
	}
	m.note("attach", api.Warning, noDisks)
	severity, err := api.Warning, m.Mounts.CheckBoot(v.mount, v.lv)
	if err != nil {
		p := diagnose(err)
		if errors.Is(err, lvm.ErrNotInFstab) {
			p.cure = "add one, unless a script of yours mounts it"
			if m.record().Origin != state.Made {
				severity = api.Info
			}
		}
		noBoot = &problem{name: "not-at-boot", cause: "the next boot may lack " + m.path + ": " + p.cause, cure: p.cure}
	}
	m.note("boot", severity, noBoot)
}

// resumed looks again after reading LVM, which has waited for any command still at work. An LV that is
// suspended now, or smaller in the kernel than in LVM, was left so by a command that died.
func (m *mount) resumed(ctx context.Context, lv lvm.LV, heal bool) (lvm.Mount, error) {
	found, err := m.locate()
	if err != nil || !found.Suspended && found.Size >= lv.Size {
		return found, err
	}
	if !heal || m.config.Load().ObserveOnly {
		return found, &problem{
			name: "suspended", cause: found.Device() + " is suspended or out of date, and its I/O may hang",
			cure: fmt.Sprintf("run lvchange --refresh %s/%s", found.VG, found.LV),
		}
	}
	if err := m.Groups.Refresh(ctx, found.VG, found.LV); err != nil {
		return found, err
	}
	m.publish(api.Event{Path: m.path, Kind: api.EventRecover, Message: "resumed " + found.Device() + ", which was left suspended"})
	return m.locate()
}

// bind keeps the record's names current. One LV is watched at one path only, or each would buy for the same need.
func (m *mount) bind(found lvm.Mount) error {
	r := m.record()
	if r.UUID == found.UUID && r.VG == found.VG && r.LV == found.LV && r.Filesystem == found.Filesystem && !r.Cloned {
		return nil
	}
	if r.UUID != found.UUID && r.VG != found.VG && r.UUID != "" && (r.Exposed() || r.Job != nil) {
		return &problem{name: "mount-changed", cause: "another volume was mounted at " + m.path + " in the middle of a growth", cure: "mount " + lvm.DevicePath(r.VG, r.LV) + " there again"}
	}
	if r.Origin == state.Listed && r.UUID != found.UUID {
		if err := m.Rival(m.path); err != nil {
			return err
		}
	}
	if err := m.watchedElsewhere(found); err != nil {
		return err
	}
	return m.update(func(r *state.Mount) {
		r.UUID, r.VG, r.LV, r.Filesystem, r.Cloned = found.UUID, found.VG, found.LV, found.Filesystem, false
	})
}

func (a *Agent) watchedElsewhere(found lvm.Mount) error {
	for path, r := range a.record.Get().Mounts {
		if path != found.Path && r.UUID == found.UUID && !r.Forgotten {
			return &lvm.Refusal{Reason: fmt.Sprintf("%s is the same filesystem as %s, which is watched already", found.Path, path), Cure: "one entry is enough"}
		}
	}
	return nil
}

// readGroup spares LVM's report, the slowest step before a purchase, if the group has not changed.
func (m *mount) readGroup(ctx context.Context, vg string, fresh bool) (lvm.Group, error) {
	if g := m.group.Load(); !fresh && g != nil && g.Name == vg && m.Groups.Current(*g) {
		return *g, nil
	}
	g, err := m.Groups.Read(ctx, vg)
	if err != nil {
		return g, err
	}
	old := m.group.Swap(&g)
	if _, complete := m.members(g, m.lastDescribed()); m.noteMixed() || old == nil || !complete {
		m.flagsDue.send()
	}
	return g, nil
}

// distrustGroup has LVM read again, in case an admin's command came between its report and its stamp.
func (m *mount) distrustGroup() {
	if g := m.group.Load(); g != nil {
		m.group.Store(new(g.With(nil)))
	}
}

// inspect tells the operator of what would stop a growth, before one is needed.
func (m *mount) inspect(ctx context.Context) {
	var err error
	if r := m.record(); !r.Forgotten && (r.Job == nil || r.Job.Kind == api.EventGrow) {
		var v view
		if v, err = m.survey(ctx, !m.inspected); err == nil {
			m.noteRisks(v)
			m.watchChanges(ctx, v.group)
		}
	}
	m.inspected = true
	if ctx.Err() == nil {
		m.note("layout", api.Critical, err)
	}
}

// members picks the group's volumes, oldest first, and says whether EC2 has listed every one that the node can name.
func (a *Agent) members(g lvm.Group, volumes []ebs.Volume) (members []ebs.Volume, complete bool) {
	for _, v := range volumes {
		if slices.ContainsFunc(g.PVs, func(pv lvm.PV) bool { return a.isDisk(v, pv.Disk) }) {
			members = append(members, v)
		}
	}
	return members, volumes != nil && !slices.ContainsFunc(g.PVs, func(pv lvm.PV) bool {
		return (ebs.IDOf(pv.Disk.Serial) != "" || ebs.OwnName(pv.Disk.Path)) && !a.listed(pv, members)
	})
}

func (a *Agent) listed(pv lvm.PV, volumes []ebs.Volume) bool {
	return slices.ContainsFunc(volumes, func(v ebs.Volume) bool { return a.isDisk(v, pv.Disk) })
}

func (a *Agent) isDisk(v ebs.Volume, d lvm.Disk) bool {
	if d.Serial != "" {
		return d.Serial == ebs.Serial(v.ID)
	}
	return a.onXen() && d.Path == ebs.KernelName(v.Device)
}

// isDiskOf says whether a disk is a purchase's volume.
func isDiskOf(p state.Purchase, d lvm.Disk) bool {
	return p.ID != "" && (d.Serial == ebs.Serial(p.ID) || d.Serial == "" && p.XenDevice != "" && d.Path == p.XenDevice)
}

func holds(g lvm.Group, p state.Purchase) bool {
	return slices.ContainsFunc(g.PVs, func(pv lvm.PV) bool { return isDiskOf(p, pv.Disk) })
}

// noteJoined moves the purchases that LVM shows in the group off the record.
func (m *mount) noteJoined(g lvm.Group) error {
	joined := slices.DeleteFunc(slices.Clone(m.record().Purchases), func(p state.Purchase) bool { return !holds(g, p) })
	if len(joined) == 0 {
		return nil
	}
	return m.update(func(r *state.Mount) {
		for _, p := range joined {
			r.Drop(p)
			if r.Job != nil {
				r.Job.Volumes = append(r.Job.Volumes, p.ID)
			}
		}
	})
}
