package volumes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"highwater/agent/health"
	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
)

const (
	// staleFor is how long after we turn delete-on-termination on EC2 may still show it as off.
	staleFor = time.Minute
	// pendingGrace is how long a pending one is no news: EC2 lists an attachment a moment after the device appears.
	pendingGrace = 5 * time.Second
)

// errStaleRead means that nothing can be decided until stale reads are ruled out.
var errStaleRead = errors.New("delete-on-termination was just turned on, and reads as off")

// Termination gives each new volume the delete-on-termination of the mount's others, which EC2 cannot do in the attachment
// itself. It runs beside the mount's loop, and so never holds a growth up.
type Termination struct {
	shared
	settled func()
	// reporting keeps an older look at the volumes from being reported after a newer one.
	reporting sync.Mutex
}

// Check asks Run to look at the volumes again.
func (t *Termination) Check() { t.terminationDue.Send() }

// GroupRead is for each new reading of the volume group, which may show a volume that EC2 has not listed.
func (t *Termination) GroupRead(g lvm.Group, first bool) {
	if _, err := t.instance.Members(g, t.instance.Described()); t.ReportMixed() || first || err != nil {
		t.Check()
	}
}

// Run lasts until ctx ends, and then finishes what is pending.
func (t *Termination) Run(ctx context.Context) {
	var retry health.Retry
	if t.Record.Get().MayLeak() {
		t.Check()
	}
	for mixedWait := staleFor; ; {
		select {
		case <-t.terminationDue:
		case <-health.Timer(&retry):
		case <-ctx.Done():
			t.finish(context.WithoutCancel(ctx))
			return
		}
		mixed, err := t.SetPending(ctx)
		if errors.Is(err, errStaleRead) {
			mixed, mixedWait, err = true, staleFor, nil
		}
		// Mixed values may be a stale read, or may get mended by hand, so they are read again, ever more rarely.
		if retry.After(err); !mixed {
			mixedWait = staleFor
		} else if err == nil {
			retry.Postpone(mixedWait)
			mixedWait = min(2*mixedWait, health.LongestWait)
		}
		switch {
		case ctx.Err() != nil:
		case err == nil || len(t.Record.Get().TerminationPending) == 0:
			t.Clear("flags")
		case !health.IsTransient(err) || retry.Failing() > pendingGrace:
			const consequence = "delete-on-termination is not set yet, so a volume would outlive the instance: "
			t.Report("flags", api.Warning, health.Rename(err, "flag-pending", consequence))
		}
	}
}

func (t *Termination) finish(ctx context.Context) {
	// A volume that arrived just now may still join the group, so this lasts until the mount's loop is done too.
	err := health.Persist(ctx, StopTimeout, func(ctx context.Context) error {
		if len(t.Record.Get().TerminationPending) == 0 {
			return nil
		} else if _, err := t.SetPending(ctx); err != nil || len(t.Record.Get().TerminationPending) == 0 {
			return err
		}
		return health.Lagging("a new volume is neither attached nor deleted")
	})
	if err != nil {
		t.Node.Log.Error().Msgf("%s: a volume may outlive the instance: %v", t.Path, health.Diagnose(err))
	}
}

// outlives says whether a volume is meant to outlive the instance. While that is pending, its tag says.
func (s shared) outlives(v ebs.Volume) bool {
	if s.Node.Record.Get().TerminationPending(v.ID) {
		return v.Tags[ebs.TagLifecycle] == ebs.Keep
	}
	return !v.DeleteOnTermination
}

// mustKeep says whether a group's new volumes must outlive the instance whatever EC2 shows of its members:
// the operator has just asked for it, or the group has a disk that may outlive it.
func (s shared) mustKeep(g lvm.Group, members []ebs.Volume) bool {
	return s.justKept(g) || s.hasUnknownDisk(g, members)
}

func (s shared) justKept(g lvm.Group) bool {
	asked, ok := s.Node.Record.Get().Kept[g.Name]
	return ok && state.Age(asked) < Consistent
}

func (s shared) hasUnknownDisk(g lvm.Group, members []ebs.Volume) bool {
	return slices.ContainsFunc(s.instance.unlisted(g, members), func(pv lvm.PV) bool { return !pv.Local })
}

// maybeStale says whether delete-on-termination reads as off so soon after we turned it on that the read may be stale.
func (s shared) maybeStale(v ebs.Volume) bool {
	return !v.DeleteOnTermination && s.Node.Record.Get().Any(func(m *state.Mount) bool {
		at, ok := m.TerminationSet[v.ID]
		return ok && state.Age(at) < staleFor
	})
}

// Undecided says that a volume's delete-on-termination means nothing yet: it has still to be set, or has only just been.
func (t *Termination) Undecided(v ebs.Volume) bool {
	return !v.DeleteOnTermination && t.Node.Record.Get().TerminationPending(v.ID) || t.maybeStale(v)
}

// read asks EC2 for the group's volumes. Before the group is made, it has none.
func (t *Termination) read(ctx context.Context) (attached, members []ebs.Volume, g lvm.Group, err error) {
	if attached, err = t.instance.Describe(ctx); err != nil {
		return nil, nil, g, err
	}
	if m, known := t.Record.Get(), t.groups.LastGroup(); known != nil {
		g = *known
	} else if m.UUID != "" {
		g, err = t.groups.Group(ctx, m.VG, false)
	}
	if len(g.PVs) > 0 {
		members, err = t.instance.Members(g, attached)
	}
	return attached, members, g, err
}

// SetPending decides for every pending volume, and says whether the group's values are mixed or may be stale.
func (t *Termination) SetPending(ctx context.Context) (mixed bool, err error) {
	defer t.instance.terminating.Take()()
	if m := t.Record.Get(); (m.Forgotten || m.VG == "" && !m.Plain()) && len(m.TerminationPending) == 0 {
		return false, nil
	}
	attached, members, g, err := t.read(ctx)
	if err != nil {
		return false, err
	}
	for _, id := range t.Record.Get().TerminationPending {
		switch i := slices.IndexFunc(attached, func(v ebs.Volume) bool { return v.ID == id && v.Attached }); {
		case i < 0:
			err = errors.Join(err, t.awaitAttachment(id))
		case t.mustKeep(g, members):
			err = errors.Join(err, t.keep(ctx, attached[i]))
		default:
			err = errors.Join(err, t.decide(ctx, attached[i], members))
		}
	}
	if !t.Node.ObserveOnly() {
		t.mendTags(ctx, members)
		for _, v := range members { // a call from before the operator's keep, which got no answer, may take effect after it
			if t.justKept(g) && v.DeleteOnTermination && t.instance.Made(v) {
				err = errors.Join(err, t.keep(ctx, v))
			}
		}
	}
	return t.ReportMixed() || t.justKept(g) || slices.ContainsFunc(members, t.maybeStale), err
}

// mendTags ignores failures: the next reading tries again, and the node's checks name a missing permission.
func (t *Termination) mendTags(ctx context.Context, members []ebs.Volume) {
	from := t.Record.Get().From
	for _, v := range members {
		switch ours := t.instance.Made(v); {
		case !v.Attached:
		case ours && !v.DeleteOnTermination && !t.Undecided(v) && v.Tags[ebs.TagLifecycle] != ebs.Keep: // someone has kept it by hand
			_ = t.instance.Cloud.MarkKept(ctx, v.ID)
		case !ours && from != "" && v.Tags[ebs.TagFrom] == from: // another node has lost a race to recover the same set
			_ = t.instance.Cloud.Claim(ctx, v.ID, from, t.Path)
		}
	}
}

// awaitAttachment is for a pending volume that EC2 does not show as attached.
func (t *Termination) awaitAttachment(id string) error {
	purchases, p := t.Record.Get().Purchases, state.Purchase{ID: id}
	i := slices.IndexFunc(purchases, func(p state.Purchase) bool { return p.ID == id })
	if i >= 0 {
		p = purchases[i]
	}
	switch here, err := t.instance.HasDisk(p); {
	case err != nil:
		return err
	case here, i < 0 && t.instance.onXen():
		return health.Lagging("EC2 does not show %s as attached yet", id)
	case i < 0: // someone has taken it away
		return t.Record.Update(func(m *state.Mount) { m.TerminationDone(id) })
	}
	return nil // its arrival wakes Run
}

func (t *Termination) decide(ctx context.Context, v ebs.Volume, members []ebs.Volume) error {
	others := slices.DeleteFunc(slices.Clone(members), func(o ebs.Volume) bool { return o.ID == v.ID })
	// Tags count only while no volume is decided.
	pending := func(o ebs.Volume) bool { return t.Node.Record.Get().TerminationPending(o.ID) }
	if decided := slices.DeleteFunc(slices.Clone(others), pending); len(decided) > 0 {
		others = decided
	} else {
		others = append(others, v)
	}
	switch kept := slices.DeleteFunc(others, func(o ebs.Volume) bool { return !t.outlives(o) }); {
	case len(kept) == 0:
		return t.set(ctx, v, true)
	case len(slices.DeleteFunc(kept, t.maybeStale)) == 0:
		return errStaleRead
	}
	return t.keep(ctx, v)
}

// keep makes one of our volumes outlive the instance. Its tag follows, so that no sweep takes it for scratch.
func (t *Termination) keep(ctx context.Context, v ebs.Volume) error {
	if v.DeleteOnTermination {
		if err := t.set(ctx, v, false); err != nil {
			return err
		}
	}
	if v.Tags[ebs.TagLifecycle] != ebs.Keep {
		if err := t.instance.Cloud.MarkKept(ctx, v.ID); err != nil {
			return err
		}
	}
	defer t.settled()
	return t.Record.Update(func(m *state.Mount) { m.TerminationDone(v.ID) })
}

func (t *Termination) set(ctx context.Context, v ebs.Volume, on bool) error {
	if v.DeleteOnTermination != on {
		if err := t.instance.Cloud.SetDeleteOnTermination(ctx, v, on); err != nil {
			return err
		}
	}
	t.instance.amend(func(all []ebs.Volume) []ebs.Volume {
		if i := slices.IndexFunc(all, func(o ebs.Volume) bool { return o.ID == v.ID }); i >= 0 {
			all[i].DeleteOnTermination = on
		}
		return all
	})
	defer t.settled()
	return t.Record.Update(func(m *state.Mount) {
		m.TerminationDone(v.ID)
		if m.TerminationSet = recent(m.TerminationSet, v.ID, staleFor); !on {
			delete(m.TerminationSet, v.ID)
		}
	})
}

// recent sets key to now, and drops the times that are older than limit.
func recent(times map[string]time.Time, key string, limit time.Duration) map[string]time.Time {
	kept := map[string]time.Time{}
	maps.Copy(kept, times)
	maps.DeleteFunc(kept, func(_ string, at time.Time) bool { return state.Age(at) > limit })
	kept[key] = time.Now()
	return kept
}

// KeepAll makes all of our volumes in the group, and those on their way into it, outlive the instance.
// It also lists the foreign members that will not.
func (t *Termination) KeepAll(ctx context.Context) (ours, foreign []string, err error) {
	defer t.Check()
	defer t.instance.terminating.Take()()
	attached, members, _, err := t.read(ctx)
	if err != nil {
		return nil, nil, err
	}
	vg := t.Record.Get().VG
	err = t.Node.Record.Update(func(n *state.Node) { n.Kept = recent(n.Kept, vg, Consistent) })
	var arriving []string // purchases that have been made scratch already
	for _, m := range t.Node.Record.Get().Mounts {
		for _, p := range m.Wanted() {
			if m.VG == vg && p.ID != "" && !p.Unverified && !slices.Contains(m.TerminationPending, p.ID) {
				arriving = append(arriving, p.ID)
			}
		}
	}
	for _, v := range attached {
		switch member := contains(members, v.ID); {
		case t.instance.Made(v) && (member || v.Attached && v.Tags[ebs.TagGroup] == vg):
			v.DeleteOnTermination = true // a stale read must not let one slip
			ours, err = append(ours, v.ID), errors.Join(err, t.keep(ctx, v))
		case member && v.DeleteOnTermination:
			foreign = append(foreign, v.ID)
		}
	}
	for _, id := range arriving {
		if !slices.Contains(ours, id) {
			err = errors.Join(err, health.Lagging("EC2 does not list %s yet", id))
		}
	}
	return ours, foreign, err
}

// ReportMixed reports a group of which the instance's end would delete a part, and so lose the whole.
func (t *Termination) ReportMixed() bool {
	t.reporting.Lock()
	defer t.reporting.Unlock()
	var kept, scratch []string
	if g := t.groups.LastGroup(); g != nil {
		members, _ := t.instance.Members(*g, t.instance.Described())
		for _, v := range members {
			if v.DeleteOnTermination {
				scratch = append(scratch, v.ID)
			} else if !t.Node.Record.Get().TerminationPending(v.ID) {
				kept = append(kept, v.ID)
			}
		}
	}
	var err error
	if len(kept) > 0 && len(scratch) > 0 {
		cause := fmt.Sprintf("the instance's end would delete %s and leave %s, useless without it",
			strings.Join(scratch, ", "), strings.Join(kept, ", "))
		err = health.Fault("mixed-flags", cause, "run agentctl keep "+t.Path+", or give every volume the same delete-on-termination flag")
	}
	t.Report("mixed", api.Warning, err)
	return err != nil
}
