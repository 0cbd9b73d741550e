package mount

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"highwater/agent/health"
	"highwater/agent/job"
	"highwater/agent/layout"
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
	known, _ := e.Volumes.Buyer.Known(*g)
	for _, v := range known.Members {
		cost := v.Spec.MonthlyCost(v.GiB)
		s.MonthlyCost += cost
		s.Volumes = append(s.Volumes, api.Volume{
			ID: v.ID, Device: v.Device, Type: v.Spec.Type, GiB: v.GiB, IOPS: v.Spec.IOPS, Throughput: v.Spec.Throughput, MonthlyCost: cost,
			Ours: e.Instance.Made(v), DeleteOnTermination: v.DeleteOnTermination, Undecided: e.Volumes.Termination.Undecided(v),
		})
	}
	if s.Volumes == nil && r.InstanceStore == api.StoreScratch && known.Attached != nil {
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

// DryRunPurchase asks EC2 whether it would sell a volume with the mount's settings and tags.
func (m *Mount) DryRunPurchase(ctx context.Context) error { return m.env.Volumes.Buyer.DryRun(ctx) }

// Doctor has the loop look at the mount again, unless it is busy, and reports the mount's conditions.
func (m *Mount) Doctor(ctx context.Context) (checks []api.Check) {
	ctx, cancel := context.WithTimeout(ctx, sampler.HungAfter)
	defer cancel()
	looked := make(chan struct{})
	select {
	case m.calls <- func(ctx context.Context) { m.inspect(ctx); close(looked) }:
		select {
		case <-looked:
		case <-ctx.Done():
		}
	case <-ctx.Done():
	}
	busy := ctx.Err() != nil
	if m.env.Volumes.Termination.ReportMixed() {
		m.env.Volumes.Termination.Check()
	}
	s := m.Status()
	for _, c := range s.Conditions {
		if c.Severity != api.Info {
			checks = append(checks, api.Check{Name: s.Path, Result: api.Failed, Detail: c.Name + ": " + c.Cause, Cure: c.Cure})
		}
	}
	check := api.Check{Name: s.Path, Result: api.Unproven}
	check.Detail = fmt.Sprintf("%s on %s/%s can grow to %s", s.Filesystem, s.VG, s.LV, layout.DescribeLimit(m.env.Layouts.Limit()))
	if len(checks) == 0 && !busy && s.Usage != nil && m.env.Settings().MaxHold > 0 {
		if err := m.holder.Check(); err != nil {
			check.Detail += " (its writers are never held: " + health.Diagnose(err).Cause + ")"
		}
	}
	switch boot := slices.IndexFunc(s.Conditions, func(c api.Condition) bool { return c.Name == "not-at-boot" }); {
	case len(checks) > 0:
		return checks
	case busy:
		check.Detail, check.Cure = "it is busy, and was not looked at: "+cmp.Or(s.Activity, "reading LVM"), "try again in a minute"
	case s.Paused:
		check.Detail, check.Cure = check.Detail+", but is paused", "run agentctl resume"
	case boot >= 0:
		check.Detail, check.Cure = check.Detail+", but "+s.Conditions[boot].Cause, s.Conditions[boot].Cure
	default:
		check.Result = api.Passed
	}
	return []api.Check{check}
}
