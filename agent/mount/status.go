package mount

import (
	"fmt"

	"highwater/agent/job"
	"highwater/agent/sampler"
	"highwater/agent/state"
	"highwater/internal/api"
)

// Status reports what the agent already knows. It makes no call and touches no filesystem.
func (m *Mount) Status() api.Mount {
	e, r := m.env, m.env.Record.Get()
	s := api.Mount{
		Path: e.Path, Filesystem: r.Filesystem, VG: r.VG, LV: r.LV, Adopted: r.Origin != state.Made, Paused: r.Paused,
		MaxBytes: api.Size(e.Layouts.Limit().Size), Conditions: e.Node.Conditions.Of(e.Path), Activity: e.Progress.Current(),
		Settings: e.Sources(),
	}
	if s.Activity == "" && r.Job.Active() {
		s.Activity = fmt.Sprintf("Waiting to go on with the %s", r.Job.Kind)
	}
	u, g := e.Sampler.Usage(), e.Layouts.LastGroup()
	if u != nil {
		s.Usage = sampler.Describe(e.Sampler.Situation(*u))
	}
	if g == nil {
		return s
	}
	if g.IsPlain() && len(g.PVs) > 0 {
		s.Device = g.PVs[0].Device
	}
	known, lagging := e.Volumes.Buyer.Known(*g)
	for _, v := range known.Members {
		shown := e.Instance.Show(v)
		shown.Undecided = e.Volumes.Termination.Undecided(v)
		s.Volumes, s.MonthlyCost = append(s.Volumes, shown), s.MonthlyCost+shown.MonthlyCost
	}
	if s.Volumes == nil && (r.InstanceStore == api.StoreScratch || r.Plain() && lagging == nil) && known.Attached != nil {
		s.Volumes = []api.Volume{} // known to be none
	}
	if stripes := e.Layouts.Stripes(*g); stripes > 1 {
		s.Stripes = stripes
	}
	if s.InstanceStore = e.Layouts.Local.Status(*g); u != nil && s.Volumes != nil {
		s.Spare = job.Spare(e, *g, *u, s.Volumes)
	}
	return s
}
