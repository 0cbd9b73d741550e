package agent

import (
	"fmt"
	"slices"
	"strings"

	"highwater/agent/state"
	"highwater/internal/api"
)

// minRate is the fill rate, in bytes per second, below which no time to full is given.
const minRate = 1024

// Status reports what the agent already knows. It makes no call and touches no filesystem.
func (a *Agent) Status() api.Status {
	s := api.Status{Version: a.Version, ObserveOnly: a.config.Load().ObserveOnly, Mounts: []api.Mount{}, Conditions: a.conditions.of("")}
	if self := a.self.Load(); self != nil {
		s.Instance = api.Instance{ID: self.ID, Type: self.Type, Zone: self.Zone}
	}
	for _, m := range a.allMounts() {
		if m.shown() {
			s.Mounts = append(s.Mounts, m.status())
		} else { // its clean-up is still the operator's business
			s.Conditions = append(s.Conditions, slices.DeleteFunc(a.conditions.of(m.path), func(c api.Condition) bool {
				return c.Name != "cleanup-pending" && c.Name != "flag-pending"
			})...)
		}
	}
	return s
}

func (m *mount) status() api.Mount {
	r := m.record()
	s := api.Mount{
		Path: m.path, Filesystem: r.Filesystem, VG: r.VG, LV: r.LV, Adopted: r.Origin != state.Made, Paused: r.Paused,
		MaxBytes: api.Size(m.maxSize().Size), Conditions: m.conditions.of(m.path),
	}
	if s.Activity = m.progress.current(); s.Activity == "" && r.Job != nil {
		s.Activity = fmt.Sprintf("Waiting to go on with the %s", r.Job.Kind)
	}
	s.Usage = m.gauge.get().apiUsage()
	if g, self := m.group.Load(), m.self.Load(); g != nil && self != nil {
		members, _ := m.members(*g, m.lastDescribed())
		for _, v := range members {
			v.GiB = m.diskGiB(v, *g) // EC2 is not asked again after a growth in place
			cost := v.Spec.MonthlyCost(v.GiB)
			s.MonthlyCost += cost
			s.Volumes = append(s.Volumes, api.Volume{
				ID: v.ID, Device: v.Device, Type: v.Spec.Type, GiB: v.GiB, IOPS: v.Spec.IOPS, Throughput: v.Spec.Throughput,
				Ours: v.MadeBy(self.ID), DeleteOnTermination: v.DeleteOnTermination,
				Undecided: !v.DeleteOnTermination && (m.undecided(v.ID) || m.doubtful(v)), MonthlyCost: cost,
			})
		}
	}
	if g := m.group.Load(); g != nil {
		if lv, ok := g.LV(r.LV); ok && m.stripesOf(lv) > 1 {
			s.Stripes = m.stripesOf(lv)
		}
		s.InstanceStore = m.storeStatus(*g)
		if s.Volumes == nil && r.Store == api.StoreScratch && m.lastDescribed() != nil {
			s.Volumes = []api.Volume{} // known to be none
		}
		if u := m.gauge.get().usage; u != nil && s.Volumes != nil {
			s.Spare = m.spare(*g, *u, s.Volumes)
		}
	}
	return s
}

// summary is the line that systemctl status shows.
func (a *Agent) summary() string {
	mounts := a.watched()
	parts := []string{"watching " + count(len(mounts), "mount")}
	if a.config.Load().ObserveOnly {
		parts = append(parts, "observing only")
	}
	for _, c := range a.conditions.of("") {
		parts = append(parts, c.Name+": "+c.Cause)
	}
	for _, m := range mounts {
		if m.record().Paused {
			parts = append(parts, m.path+" paused")
		}
		for _, c := range a.conditions.of(m.path) {
			parts = append(parts, m.path+" "+c.Name+": "+c.Cause)
		}
	}
	return strings.Join(strings.Fields(strings.Join(parts, "; ")), " ")
}
