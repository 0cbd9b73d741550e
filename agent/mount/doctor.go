package mount

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"highwater/agent/health"
	"highwater/agent/layout"
	"highwater/agent/sampler"
	"highwater/agent/volumes"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/trend"
)

// DryRunPurchase asks EC2 whether it would sell a volume with the mount's settings and tags.
func (m *Mount) DryRunPurchase(ctx context.Context) error { return m.env.Volumes.Buyer.DryRun(ctx) }

// DryRunEnlarging asks EC2 whether it would enlarge the volumes that are not ours, where the mount may.
func (m *Mount) DryRunEnlarging(ctx context.Context, attached []ebs.Volume) (ids []string, err error) {
	e := m.env
	if e.Settings().Strategy == trend.Attach || !e.Settings().ModifyAdopted {
		return nil, nil
	}
	g := e.Layouts.LastGroup()
	if g == nil { // the loop asks for the checks again once it has one
		return nil, nil
	}
	members, _ := e.Instance.Members(*g, attached)
	for _, v := range members {
		if !e.Instance.Made(v) && e.Volumes.Enlarger.MayEnlarge(v, *g) {
			ids, err = append(ids, v.ID), errors.Join(err, e.Volumes.Enlarger.DryRun(ctx, v))
		}
	}
	return ids, err
}

// Doctor has the loop look at the mount again, unless it is busy, and reports the mount's conditions.
func (m *Mount) Doctor(ctx context.Context) []api.Check {
	unproven := m.readSnapshots(ctx)
	return append(m.diagnose(ctx), unproven...)
}

// readSnapshots gives a check only if it could not tell how a mount of several volumes is backed up.
func (m *Mount) readSnapshots(ctx context.Context) []api.Check {
	e, g := m.env, m.env.Layouts.LastGroup()
	if g == nil {
		return nil
	}
	known, _ := e.Volumes.Buyer.Known(*g)
	if len(known.Members) < 2 && !e.Volumes.Backups.Guards(*g, known.Members) {
		return nil
	}
	if err := e.Volumes.Backups.Read(ctx, known.Members); err != nil && len(known.Members) > 1 {
		p := health.Diagnose(err)
		detail := "could not tell whether its volumes are snapshotted as one set: " + p.Cause
		return []api.Check{{Name: e.Path + " backups", Result: api.Unproven, Detail: detail, Cure: p.Cure}}
	}
	return nil
}

func (m *Mount) diagnose(ctx context.Context) (checks []api.Check) {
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
	check.Detail = fmt.Sprintf("%s on %s can grow to %s", s.Filesystem, s.Place(), layout.DescribeLimit(m.env.Layouts.Limit()))
	if len(checks) == 0 && !busy && s.Usage != nil && m.env.Settings().MaxHold > 0 {
		if err := m.holder.Check(); err != nil {
			check.Detail += " (its writers are never held: " + health.Diagnose(err).Cause + ")"
		}
	}
	named := func(name string) int {
		return slices.IndexFunc(s.Conditions, func(c api.Condition) bool { return c.Name == name })
	}
	if named(volumes.OneVolume) >= 0 {
		check.Detail += ", on its one volume"
	}
	switch boot, fixed := named("not-at-boot"), named("cannot-grow"); {
	case len(checks) > 0:
		return checks
	case busy:
		check.Detail, check.Cure = "it is busy, and was not looked at: "+cmp.Or(s.Activity, "reading LVM"), "try again in a minute"
	case fixed >= 0:
		check.Detail, check.Cure = "it is observed, and could not grow: "+s.Conditions[fixed].Cause, s.Conditions[fixed].Cure
	case s.Paused:
		check.Detail, check.Cure = check.Detail+", but is paused", "run agentctl resume"
	case boot >= 0:
		check.Detail, check.Cure = check.Detail+", but "+s.Conditions[boot].Cause, s.Conditions[boot].Cure
	default:
		check.Result = api.Passed
	}
	return []api.Check{check}
}
