package mount

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"highwater/agent/health"
	"highwater/agent/job"
	"highwater/internal/api"
)

// keep makes all of our volumes in the group, and those on their way into it, outlive the instance.
func (c command) keep(ctx context.Context) (api.Result, error) {
	e, m := c.env, c.env.Record.Get()
	if m.UUID == "" {
		return api.Result{}, fmt.Errorf("%s is not made yet: see agentctl status, and then try again", e.Path)
	} else if m.Plain() {
		const format = "%s lies on a volume that Highwater did not make: switch its flag with aws ec2 modify-instance-attribute"
		return api.Result{}, fmt.Errorf(format, e.Path)
	}
	// Stopping half way would leave some volumes kept and some not.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	go func() {
		select {
		case <-c.mount.stopped:
			cancel()
		case <-ctx.Done():
		}
	}()
	var ours, foreign []string
	err := health.Persist(ctx, health.Timeout, func(ctx context.Context) error {
		g, err := e.Layouts.Group(ctx, m.VG, false)
		if lv, _ := g.LV(m.LV); g.OnInstanceStore(lv) {
			return job.ErrScratchKept
		} else if err == nil {
			ours, foreign, err = e.Volumes.Termination.KeepAll(ctx)
		}
		return err
	})
	if e.Volumes.Termination.ReportMixed(); err != nil {
		return api.Result{}, err
	}
	message := english.Plural(len(ours), "volume", "") + " will outlive the instance, as will those added later"
	event := e.Publish(api.Event{Kind: api.EventKeep, Volumes: ours, Message: message})
	if len(foreign) > 0 {
		err = fmt.Errorf("%s, which Highwater did not make, would still be deleted with the instance: "+
			"switch its flag with aws ec2 modify-instance-attribute", strings.Join(foreign, ", "))
	}
	return resultOf(event, err, "")
}
