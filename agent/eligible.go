package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

// mayEnlarge says whether a volume is ours to grow in place, by its origin or by the operator's leave.
func (m *mount) mayEnlarge(v ebs.Volume, g lvm.Group) bool {
	self := m.self.Load()
	return self != nil && v.Enlargeable() && (v.MadeBy(self.ID) || m.settings().ModifyAdopted) &&
		slices.ContainsFunc(g.PVs, func(pv lvm.PV) bool { return m.isDisk(v, pv.Disk) && pv.Device == pv.Disk.Path })
}

// enlarged lists the disks that have grown since LVM measured them, and whose new space is ours to take.
func (m *mount) enlarged(g lvm.Group) []lvm.Disk {
	var disks []lvm.Disk
	for _, pv := range g.PVs {
		if pv.Unclaimed > 0 && pv.Device == pv.Disk.Path && (slices.ContainsFunc(m.Agent.record.Get().Changes, func(c state.Change) bool { return isDiskOfChange(c, pv.Disk) }) ||
			slices.ContainsFunc(m.lastDescribed(), func(v ebs.Volume) bool { return m.isDisk(v, pv.Disk) && m.mayEnlarge(v, g) })) {
			disks = append(disks, pv.Disk)
		}
	}
	return disks
}

// findReady fills in which strategy is open to the job, and which volumes, or whole sets of stripes, EC2 would enlarge now.
func (m *mount) findReady(ctx context.Context, k *market, v view, job state.Job) {
	k.strategy = m.settings().Strategy
	node := m.Agent.record.Get()
	resting := func(key string) bool { at, ok := node.Resting[key]; return ok && age(at) < restAfterRefusal }
	var candidates []ebs.Volume
	var changed []string
	for _, member := range k.members {
		if k.strategy == trend.Attach || !m.mayEnlarge(member, v.group) || resting(member.ID) {
			continue
		}
		recent := slices.DeleteFunc(slices.Clone(node.Changes), func(c state.Change) bool { return c.Volume != member.ID || age(c.At) > trend.ChangeWindow })
		if len(recent) < trend.MaxChanges {
			candidates = append(candidates, member)
		}
		if len(recent) > 0 && len(recent) < trend.MaxChanges {
			changed = append(changed, member.ID)
		}
	}
	latest, err := m.settleChanges(ctx, v.group, changed)
	if open, _ := m.pending(v.group); len(open) > 0 || job.AttachOnly || resting(everyVolume) || m.neverEnlarges(k, v.group) {
		if k.strategy == trend.Auto {
			k.strategy = trend.Attach
		}
		return
	}
	candidates = slices.DeleteFunc(candidates, func(c ebs.Volume) bool {
		return slices.Contains(changed, c.ID) && (err != nil || latest[c.ID].Running || latest[c.ID].GiB < m.diskGiB(c, v.group) && !latest[c.ID].Failed)
	})
	for _, set := range setsOf(k.members, v.lv.Stripes) {
		if slices.ContainsFunc(set, func(member ebs.Volume) bool { return !slices.Contains(volumeIDs(candidates), member.ID) }) {
			continue
		}
		for i := range set {
			set[i].GiB = m.diskGiB(set[i], v.group)
		}
		slices.SortStableFunc(set, func(a, b ebs.Volume) int { return cmp.Compare(a.GiB, b.GiB) })
		if set[0].GiB < set[len(set)-1].GiB { // EC2 enlarged only a part of it, so it is finished first
			k.ready = [][]ebs.Volume{set}
			return
		}
		k.ready = append(k.ready, set)
	}
}

// neverEnlarges says that no volume can be enlarged, and that a new one could not be either.
// The small steps of the strategy auto would then use up the attachment slots.
func (m *mount) neverEnlarges(k *market, g lvm.Group) bool {
	spec, _ := m.spec(k.members) // the plan reports a bad one
	return !slices.ContainsFunc(k.members, func(v ebs.Volume) bool { return m.mayEnlarge(v, g) }) &&
		(!ebs.Volume{Spec: spec}.Enlargeable() || slices.ContainsFunc(k.members, func(v ebs.Volume) bool { return v.MadeBy(k.self.ID) }))
}

// diskGiB is a volume's size as the kernel sees it, which is never stale.
func (a *Agent) diskGiB(v ebs.Volume, g lvm.Group) int {
	for _, pv := range g.PVs {
		if a.isDisk(v, pv.Disk) {
			return int(pv.Disk.Size / api.GiB)
		}
	}
	return v.GiB
}

// enterChanges puts the changes to a set, smallest volume first, on record before they are sent.
func (m *mount) enterChanges(v view, set []ebs.Volume, add int) error {
	_, pending := m.pending(v.group)
	size := v.lv.Size + v.free()
	if even := set[len(set)-1].GiB - set[0].GiB; even > add && size+v.stranded()+pending+int64(even*len(set))*api.GiB <= v.limit.Size {
		add = even
	}
	gib := set[0].GiB + add
	var failure error
	err := m.Agent.record.Update(func(n *state.Node) {
		r := n.Mounts[m.path]
		if r == nil || r.Job == nil {
			failure = errJobDropped
			return
		}
		if i := slices.IndexFunc(set, func(v ebs.Volume) bool { return n.OpenChange(v.ID) != nil }); i >= 0 {
			failure = lagging("another mount is enlarging %s", set[i].ID)
			return
		}
		n.Changes = slices.DeleteFunc(n.Changes, func(c state.Change) bool { return !c.Open && age(c.At) > trend.ChangeWindow })
		r.Job.Changes, r.Job.Arrived, r.Job.Target = nil, nil, size+int64(add*len(set))*api.GiB
		for _, member := range set {
			if member.GiB < gib {
				n.Changes = append(n.Changes, state.Change{Volume: member.ID, Device: ebs.KernelName(member.Device), GiB: gib, At: time.Now(), Open: true})
				r.Job.Changes = append(r.Job.Changes, member.ID)
			}
		}
	})
	return errors.Join(err, failure)
}
