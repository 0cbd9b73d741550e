package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"highwater/agent/layout"
	"highwater/agent/settings"
	"highwater/agent/state"
	"highwater/agent/volumes"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
)

// setsForGrowth is how many sets of stripes a suggestion leaves slots for.
const setsForGrowth = 4

// creation makes a mount.
type creation struct {
	base
	hasGroup bool
}

// Committed holds from the start for a scratch mount that is made again: only its job knows the old volumes.
func (c *creation) Committed() bool {
	job := c.Record.Job()
	return c.hasGroup || len(job.Volumes) > 0 || job.Cause.Trigger == state.Recovery
}

func (c *creation) Abort(ctx context.Context, _ string) (_ *api.Event, err error) {
	if c.resumed {
		if c.hasGroup, err = c.Layouts.Builder.HasGroup(ctx, c.Record.Get().VG); err != nil {
			return nil, err
		} else if c.hasGroup {
			return nil, ErrCommitted
		}
	}
	return nil, nil
}

func (c *creation) Step(ctx context.Context) (*api.Event, error) {
	job, err := c.record(ctx, true)
	if err != nil {
		return nil, err
	} else if err := cmp.Or(removeReplaced(ctx, c.Env), c.settleStripes(ctx, job.Target)); err != nil {
		return nil, err
	}
	vg := c.Record.Get().VG
	g, err := c.Layouts.Group(ctx, vg, true)
	if errors.Is(err, lvm.ErrNoGroup) && len(job.Volumes) == 0 {
		if c.hasGroup { // its instance store was wiped meanwhile
			c.hasGroup = false
			return nil, nil
		}
		var disks []lvm.Disk
		if disks, err = c.firstDisks(ctx, job); err == nil {
			ctx = context.WithoutCancel(ctx)
			err = c.Layouts.Builder.CreateGroup(ctx, disks)
		}
		if c.hasGroup = err == nil; c.hasGroup {
			g, err = c.Layouts.Group(ctx, vg, true)
		}
	}
	if err != nil {
		return nil, err
	}
	c.hasGroup = true
	if err := volumes.NoteJoined(c.Record, g); err != nil {
		return nil, err
	} else if err := c.Layouts.Builder.CreateFilesystem(context.WithoutCancel(ctx), g); err != nil {
		return nil, err
	}
	return c.finish()
}

// firstDisks buys the group's first disks, unless the job names some.
func (c *creation) firstDisks(ctx context.Context, job state.Job) ([]lvm.Disk, error) {
	m := c.Record.Get()
	if len(job.Disks) > 0 {
		disks, err := c.Layouts.Builder.StillBlank(ctx, job.Disks)
		if err != nil && m.InstanceStore == api.StoreScratch { // a stop and start brings other disks
			if disks, err = c.Layouts.Local.Blank(ctx); err == nil {
				return c.Layouts.Builder.StillBlank(ctx, disks)
			}
		}
		return disks, err
	}
	if len(m.Wanted()) == 0 {
		nothing := layout.View{LV: lvm.LV{Stripes: max(1, m.Stripes)}, Limit: lvm.Limit{Size: c.Settings().MaxSize, Cure: "raise max_size"}}
		if err := order(ctx, c.Env, nothing, job); err != nil {
			return nil, err
		}
	}
	return c.Volumes.Delivery.Deliver(ctx)
}

func (c *creation) finish() (*api.Event, error) {
	found, err := c.Layouts.Find()
	if err != nil {
		return nil, err
	} else if err := c.Layouts.Bind(found); err != nil {
		return nil, err
	}
	u, err := c.Layouts.Usage(nil)
	if err != nil {
		return nil, err
	}
	c.Sampler.Set(u)
	c.Node.Recheck.Send() // now there is a volume of ours to try the permissions on
	job, lifetime := c.Record.Job(), "Its volumes are scratch: they are deleted with the instance (agentctl keep changes that)"
	switch {
	case job.Keep:
		lifetime = "Its volumes are kept: they outlive the instance, and are billed until someone deletes them"
	case c.Record.Get().InstanceStore == api.StoreScratch:
		lifetime = "It is on instance store, which a stop wipes, and buys scratch volumes only when that fills"
	case len(job.Disks) > 0:
		lifetime = "New volumes share the fate of " + lvm.Names(job.Disks) + " at the instance's end"
	}
	if lifetime += c.stripesAdvice(u.Size); job.Cause.Trigger == state.Recovery {
		lifetime = "The instance store was wiped, as by a stop and start, so the mount is empty"
	}
	size, most := api.Size(u.Size), api.Size(c.Settings().MaxSize)
	message := fmt.Sprintf("made %s of %s, which grows to at most %s. %s", size, found.Filesystem, most, lifetime)
	return &api.Event{To: size, Volumes: job.Volumes, Message: message}, nil
}

// suggestedStripes is how many volumes it takes to write as fast as the instance can keep up.
func (c *creation) suggestedStripes(limits ebs.Limits, size int64) int {
	spec := c.Settings().Volume.Over(ebs.DefaultSpec())
	return max(1, min(int(math.Round(limits.Sustained/spec.Speed(int(size/api.GiB)))), limits.Slots/setsForGrowth))
}

// settleStripes turns "auto" into a number, once.
func (c *creation) settleStripes(ctx context.Context, size int64) error {
	if c.Record.Get().Stripes != settings.AutoStripes {
		return nil
	}
	limits, err := c.Instance.ReadLimits(ctx)
	if err != nil {
		return err
	}
	stripes := c.suggestedStripes(limits, size)
	return c.Record.Update(func(m *state.Mount) { m.Stripes = stripes })
}

func (c *creation) stripesAdvice(size int64) string {
	m, limits := c.Record.Get(), c.Instance.Limits()
	if m.Stripes > 1 {
		return fmt.Sprintf(". It grows by sets of %d stripes", m.Stripes)
	} else if limits == nil || m.Stripes == 1 || m.InstanceStore == api.StoreScratch || c.suggestedStripes(*limits, size) == 1 {
		return ""
	}
	const format = ". It runs at one volume's speed; a mount made with --stripes %d would use more of this instance's %s/s"
	return fmt.Sprintf(format, c.suggestedStripes(*limits, size), api.Size(limits.Sustained))
}
