package volumes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"highwater/agent/health"
	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/wait"
	"highwater/lvm"
)

const (
	// Destroyed is the reason for deleting a volume that needs no event of its own.
	Destroyed = "its mount was destroyed"
	// detachTimeout is how long one attempt waits for a detachment. A growth may be waiting behind it.
	detachTimeout = 15 * time.Second
)

// Deleter is the only way to DetachVolume and DeleteVolume.
type Deleter struct{ shared }

// DeleteUnwanted deletes the purchases that are marked so, unless one may hold data.
func (d *Deleter) DeleteUnwanted(ctx context.Context) error {
	if len(d.Record.Get().Unwanted()) == 0 {
		return nil
	} else if _, err := d.instance.Identify(ctx); err != nil {
		return err
	}
	// LVM is read afresh, and the record is not trusted on whether a volume ever joined the group.
	m := d.Record.Get()
	g, err := d.groups.Group(ctx, m.VG, true)
	groupLost := err != nil && m.UUID != "" // else it is not made yet, or destroyed
	switch {
	case errors.Is(err, lvm.ErrNoGroup):
	case err != nil:
		return err
	case !g.Complete():
		return &lvm.Refusal{Reason: "the volume group " + g.Name + " is missing a physical volume, which may be this one", Cure: "see pvs"}
	}
	if err := NoteJoined(d.Record, g); err != nil {
		return err
	}
	unwanted := d.Record.Get().Unwanted()
	if len(unwanted) > 0 && (!m.Job.Active() || m.Job.Kind == api.EventDestroy) { // another job's step stays on show
		d.Progress.Begin("delete", "Detaching and deleting %s", english.Plural(len(unwanted), "volume", ""))
		defer d.Progress.End()
	}
	return concurrently(unwanted, func(_ int, p state.Purchase) error { return d.delete(ctx, p, groupLost) })
}

// delete is for a purchase that LVM has just shown to be outside the mount's group.
func (d *Deleter) delete(ctx context.Context, p state.Purchase, groupLost bool) error {
	if p.ID == "" {
		switch v, err := d.instance.Cloud.ByToken(ctx, p.Order.Token); {
		case err != nil:
			return err
		case v == nil && state.Age(p.Sent) < Consistent:
			return health.Lagging("an order got no answer, and may yet show up as a volume")
		case v == nil:
			return d.release(p, "")
		default:
			if p.ID, err = v.ID, noteID(d.Record, p, v.ID); err != nil {
				return err
			}
		}
	}
	v, err := d.instance.Cloud.ByID(ctx, p.ID)
	if err != nil {
		return err
	}
	if why, err := d.reasonToSpare(ctx, p, v, groupLost); err != nil {
		return err
	} else if why != "" {
		d.instance.spared.Store(p.ID, !p.Unverified)
		defer d.Node.Recheck.Send() // which keeps a condition for as long as the volume lasts
		return d.release(p, fmt.Sprintf("left %s alone: %s", p.ID, why))
	}
	if disk, found, _ := lvm.FindDisk(d.instance.disks, p.Is); found {
		_ = d.instance.disks.Dismiss(ctx, d.Record.Get().VG, disk) // a stale entry costs only a warning, and a volume costs money
	}
	if err := d.detachAndDelete(ctx, p, v); err != nil {
		return err
	}
	d.instance.amend(func(all []ebs.Volume) []ebs.Volume {
		return slices.DeleteFunc(all, func(v ebs.Volume) bool { return v.ID == p.ID })
	})
	if p.Unwanted == Destroyed {
		return d.release(p, "")
	}
	return d.release(p, fmt.Sprintf("deleted the unused %s: %s", p.ID, p.Unwanted))
}

// reasonToSpare is why the volume may hold someone's data, or empty. v is nil if EC2 does not list it.
func (d *Deleter) reasonToSpare(ctx context.Context, p state.Purchase, v *ebs.Volume, groupLost bool) (string, error) {
	switch {
	case v != nil && !d.instance.Made(*v):
		return "its tags no longer say that it is ours", nil
	case v != nil && v.Elsewhere:
		return "it is attached to another instance", nil
	case v != nil && p.Unverified:
		return "it was found by its tags, and has not been seen blank", nil
	}
	if err := d.instance.learnHypervisor(ctx); err != nil {
		return "", err
	}
	// On Xen, the record and EC2's answer may each lack the name that the other has.
	disk, found, err := lvm.FindDisk(d.instance.disks, func(disk lvm.Disk) bool {
		return d.instance.IsDisk(ebs.Volume{ID: p.ID, Device: p.Name}, disk) || v != nil && d.instance.IsDisk(*v, disk)
	})
	if !found && groupLost && err == nil {
		return "its volume group is gone, and it cannot be looked at", nil
	} else if !found {
		return "", err
	}
	content, err := d.instance.disks.Inspect(ctx, d.Record.Get().VG, disk)
	if content.Holds != "" {
		return "it holds " + content.Holds, nil
	}
	return "", err
}

func (d *Deleter) detachAndDelete(ctx context.Context, p state.Purchase, v *ebs.Volume) error {
	if v == nil && p.Unverified {
		return nil
	}
	deadline := time.Now().Add(detachTimeout)
	// EC2's word on the attachment may be stale, so a refused deletion leads to a detachment too.
	attached, detaching := v != nil && v.Device != "", false
	for pause := time.Second; ; pause += time.Second / 2 {
		if attached {
			if !detaching {
				if err := d.instance.Cloud.Detach(ctx, p.ID); err != nil {
					return err
				}
			}
			if detaching = true; wait.Sleep(ctx, pause) != nil {
				return ctx.Err()
			}
		}
		err := d.instance.Cloud.Delete(ctx, p.ID)
		switch kind := ebs.KindOf(err); {
		case err == nil, kind == ebs.NotFound && (p.Settled || state.Age(p.Sent) > Consistent):
			return nil
		case kind != ebs.InUse && kind != ebs.WrongState:
			return err
		case time.Now().After(deadline):
			return health.Lagging("%s is not detached yet", p.ID)
		}
		attached = true
	}
}

func (d *Deleter) release(p state.Purchase, message string) error {
	if message != "" {
		d.Publish(api.Event{ID: p.Order.Token, Kind: api.EventDiscard, Message: message, Volumes: []string{p.ID}})
	}
	return d.Node.Record.Update(func(n *state.Node) {
		n.Changes = slices.DeleteFunc(n.Changes, func(c state.Change) bool { return c.Volume == p.ID })
		if m := n.Mounts[d.Path]; m != nil {
			m.Drop(p)
			m.TerminationDone(p.ID)
		}
	})
}
