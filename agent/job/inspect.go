package job

import (
	"context"
	"errors"
	"fmt"
	"time"

	"highwater/agent/health"
	"highwater/agent/layout"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

// Inspect reports what would stop a growth, before one is needed.
func Inspect(ctx context.Context, e *Env, repair bool) {
	var err error
	if m := e.Record.Get(); !m.Forgotten && (!m.Job.Active() || m.Job.Kind == api.EventGrow) {
		e.Layouts.NoteKubelet()
		var v layout.View
		if v, err = e.Survey(ctx, repair); err == nil && len(v.Group.UnfinishedTables()) > 0 && !e.Node.ObserveOnly() && !m.Job.Active() {
			v, err = e.Survey(ctx, true)
		}
		if err == nil && !e.Node.ObserveOnly() && !m.Job.Active() && !e.GrowthDue() && v.Exposed == 0 {
			var changed bool
			if changed, err = e.Layouts.Shrinker.Settle(v); changed && err == nil {
				v, err = e.Survey(ctx, repair)
			}
		}
		if err == nil {
			err = mapExposed(e, v)
			e.Layouts.ReportRisks(v)
			e.Volumes.Enlarger.ReportStalled(ctx, v.Group)
			e.Volumes.Backups.ReportRisk(v.Group)
			e.Report("in place", api.Warning, checkInPlace(e, v))
		} else if m.Balloon {
			err = inspectFailing(ctx, e, err)
		}
	}
	severity := api.Critical
	if _, refused := errors.AsType[*lvm.Refusal](err); refused && e.Node.ObserveOnly() { // under which nothing grows anyway
		severity = api.Info
	}
	if ctx.Err() == nil {
		e.Report("layout", severity, err)
	}
}

// checkInPlace fails for a mount that grows only in place, and that cannot, or would fill before EC2 takes another change.
func checkInPlace(e *Env, v layout.View) error {
	known, _ := e.Volumes.Buyer.Known(v.Group)
	if e.Settings().Strategy != trend.Modify || len(known.Members) < len(lvm.DisksOf(v.Group.PVs)) { // EC2 has not told of each
		return nil
	} else if err := e.Volumes.Enlarger.CheckAllowed(v.Group, known.Members); err != nil {
		return err
	}
	wait := time.Duration(-1)
	for _, member := range known.Members {
		if d, _ := e.Volumes.Enlarger.Describe(member, v.Group); e.Volumes.Enlarger.MayEnlarge(member, v.Group) && (wait < 0 || d.Wait() < wait) {
			wait = d.Wait()
		}
	}
	rate, free := e.Sampler.Situation(v.Usage).MeanRate, v.Usage.Size-v.Usage.Used+v.Paid()-v.LV.Size
	if rate*wait.Seconds() <= float64(free) {
		return nil
	}
	cause := fmt.Sprintf("at the rate of its last ten minutes, %s would fill before EC2 allows its volume another change", e.Path)
	return health.Fault("too-fast", cause, "slow the writer, or use LVM and strategy auto, which attaches volumes meanwhile")
}
