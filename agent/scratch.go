package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
)

// wiped says whether all of a group's instance store is gone, and nothing else.
func wiped(g lvm.Group) bool {
	return !g.Complete() && !slices.ContainsFunc(g.PVs, func(pv lvm.PV) bool { return pv.Store != pv.Missing })
}

// checkLost refuses to give up an LV that an operator has moved off the instance store before the stop.
func (m *mount) checkLost(g lvm.Group) error {
	if lv, _ := g.LV(m.record().LV); g.Whole(lv) {
		return &lvm.Refusal{
			Reason: "the instance store of " + g.Name + " is gone, but all the data is on other disks, and is left alone",
			Cure:   "run vgreduce --removemissing " + g.Name + ", and then agentctl init " + m.path,
		}
	}
	return nil
}

// remakeScratch starts the mount afresh once it is sure that the data is lost: the local disks that held its
// beginning are gone, and blank ones have come.
func (m *mount) remakeScratch(ctx context.Context) error {
	if m.mounted() {
		return nil
	}
	self, err := m.identify(ctx) // or the job would be dropped as an image's
	if err != nil {
		return err
	}
	old := m.record()
	g, err := m.readGroup(ctx, old.VG, false)
	gone := errors.Is(err, lvm.ErrNoGroup)
	if !gone && (err != nil || !wiped(g)) {
		return err
	}
	if err := m.checkLost(g); err != nil {
		return err
	}
	if err := m.checkHibernation(ctx); err != nil { // the mount may have come with an image
		return err
	}
	blank, err := m.blankStore(ctx, old.VG, old.StoreDisks)
	if err := m.awaitStore(blank); err != nil {
		return err
	}
	if err != nil {
		return err
	}
	job := state.Job{Kind: api.EventInit, Cause: api.Cause{Trigger: recovery}, Disks: blank, Replaces: old.VG, ReplacesUUID: old.UUID}
	if job.Doomed, err = m.leftOfScratch(ctx, self, old.VG); err != nil {
		return err
	}
	if err := m.checkNotHidden(ctx, old.VG, func(d lvm.Disk) bool { return gone || d.Store }); err != nil {
		return err
	}
	if !gone && time.Since(m.gauge.start) < storeSettles/2 { // the blank disks may be others, and ours late
		return errStoreLate()
	}
	if err := m.checkDoomed(g, job.Doomed); err != nil {
		return err
	}
	m.group.Store(nil)
	m.swept, m.extending, m.errand, m.work = true, false, nil, retry{}
	m.conditions.forget(func(s source) bool { return s.path == m.path })
	return m.update(func(r *state.Mount) {
		r.Abandon("its mount was on instance store that was wiped")
		r.VG, r.UUID, r.Cloned, r.Job = groupName(m.path), "", false, m.newJob(job)
	})
}

// leftOfScratch lists the attached volumes of a wiped mount, once each has its disk. It goes by EC2's tags,
// since LVM knows nothing of a group whose disks are late.
func (m *mount) leftOfScratch(ctx context.Context, self ebs.Instance, vg string) (doomed []state.Purchase, err error) {
	if err := m.learnHypervisor(ctx); err != nil {
		return nil, err
	}
	attached, err := m.describe(ctx)
	for _, v := range attached {
		if !v.MadeBy(self.ID) || v.Tags[ebs.TagGroup] != vg {
			continue
		}
		if _, here, err := m.firstDisk(func(d lvm.Disk) bool { return m.isDisk(v, d) }); err != nil {
			return nil, err
		} else if !here && !m.onRecord(v) {
			return nil, lagging("the disk of %s has not shown up yet", v.ID)
		}
		doomed = append(doomed, m.doom(v, "its mount was on instance store that was wiped"))
	}
	return doomed, err
}

// clearReplaced removes what is left of a wiped scratch mount, and has its volumes deleted.
func (m *mount) clearReplaced(ctx context.Context, job state.Job) error {
	if m.record().Job.Replaces == "" {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	old := m.intended()
	old.VG, old.UUID = job.Replaces, job.ReplacesUUID
	g, err := m.Groups.Read(ctx, old.VG)
	if err == nil {
		err = m.checkDoomed(g, job.Doomed)
	}
	if lv, hasLV := g.LV(old.LV); err == nil && hasLV && (!wiped(g) || g.Whole(lv)) {
		err = &lvm.Refusal{Reason: "the data of " + old.VG + " is back", Cure: "use agentctl forget, mount it, and adopt it"}
	} else if err == nil && hasLV {
		m.progress.begin("lvremove", "Removing what is left of %s", old.VG)
		err = m.Groups.RemoveLV(ctx, old.VG, old.LV)
	}
	if err == nil {
		err = m.removeGroup(ctx, g)
	}
	if err != nil && !errors.Is(err, lvm.ErrNoGroup) {
		return err
	}
	if err := m.unmountForNow(ctx, old); err != nil {
		return err
	}
	if err := m.Mounts.Reserve(m.intended()); err != nil {
		return err
	}
	return m.update(func(r *state.Mount) {
		r.Condemn(job.Doomed)
		r.Job.Replaces = ""
	})
}
