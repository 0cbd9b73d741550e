package volumes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"highwater/agent/health"
	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/wait"
	"highwater/lvm"
)

const (
	// createTime is the median time until a new volume can be attached.
	createTime = 1500 * time.Millisecond
	// readyTimeout and attachTimeout are how long a volume may stay in "creating" and in "attaching".
	readyTimeout  = time.Minute
	attachTimeout = 90 * time.Second
	// tokenLife is well under the 12 hours or so after which EC2 forgets a token, and a repeated order buys again.
	tokenLife = time.Hour
	// maxNames is how many attachment names one attempt tries.
	maxNames = 8
)

// ErrOvertaken means that a stalled growth in place has arrived while its replacement was on the way.
var ErrOvertaken = errors.New("a growth in place has arrived after all")

// unusable is a failure after which the set of purchases is given up.
type unusable struct{ error }

func (u unusable) Unwrap() error { return u.error }

// Delivery turns the orders on record into blank disks on this node. Each step can be repeated.
type Delivery struct {
	shared
	// Wasted counts the purchases in a row that had to be deleted.
	Wasted int
}

// Deliver returns a disk for each wanted purchase.
func (d *Delivery) Deliver(ctx context.Context) ([]lvm.Disk, error) {
	disks, err := d.createAndAttach(ctx)
	if _, ok := errors.AsType[unusable](err); ok {
		d.Wasted++
		if err := d.Record.Abandon(health.Diagnose(err).Cause); err != nil {
			return nil, err
		}
	}
	return disks, err
}

func (d *Delivery) createAndAttach(ctx context.Context) ([]lvm.Disk, error) {
	if err := d.instance.learnHypervisor(ctx); err != nil {
		return nil, err
	} else if err := d.instance.errIfEnding(); err != nil {
		return nil, unusable{err}
	}
	wanted := d.Record.Get().Wanted()
	if len(wanted) == 0 {
		return nil, state.ErrJobGone
	}
	if slices.ContainsFunc(wanted, func(p state.Purchase) bool { return p.ID == "" }) {
		d.Progress.Begin("create", "Creating %s", Describe(len(wanted), wanted[0].Order.GiB, wanted[0].Order.Spec))
		sent := make([]time.Time, len(wanted))
		err := concurrently(wanted, func(i int, p state.Purchase) (err error) {
			sent[i], err = d.create(ctx, p)
			return err
		})
		if err != nil {
			return nil, err
		} else if err := wait.Sleep(ctx, time.Until(sent[0].Add(createTime))); err != nil {
			return nil, err
		}
		wanted = d.Record.Get().Wanted()
	}
	d.Progress.Begin("attach", "Attaching %s", state.IDs(wanted))
	disks := make([]lvm.Disk, len(wanted))
	return disks, concurrently(wanted, func(i int, p state.Purchase) (err error) {
		if disks[i], err = d.attach(ctx, p); err != nil {
			return err
		}
		return d.ensureBlank(context.WithoutCancel(ctx), p, disks[i])
	})
}

// noteID also marks the volume's delete-on-termination as pending, before the attachment, so that no crash can skip it.
func noteID(record state.Record, p state.Purchase, id string) error {
	return record.UpdatePurchase(p, func(m *state.Mount, p *state.Purchase) {
		p.ID, m.TerminationPending = id, append(m.TerminationPending, id)
	})
}

// create sends the order until its outcome is known, and returns when the order that worked went out.
func (d *Delivery) create(ctx context.Context, p state.Purchase) (sent time.Time, err error) {
	if p.ID != "" || ctx.Err() != nil {
		return sent, ctx.Err()
	}
	if p.MayExist() && state.Age(p.Ordered) > tokenLife {
		if found, err := d.lookUp(ctx, p); found || err != nil {
			return sent, err
		}
	}
	if err := d.Record.UpdatePurchase(p, func(_ *state.Mount, p *state.Purchase) { p.Sent = time.Now() }); err != nil {
		return sent, err
	}
	id, err := d.instance.Cloud.Create(ctx, p.Order)
	if err == nil {
		return time.Now(), noteID(d.Record, p, id)
	}
	kind := ebs.KindOf(err)
	if kind == ebs.NoAnswer {
		return sent, err
	}
	// This call made nothing, but an earlier one may have: at its quota, EC2 refuses even a repeated order.
	earlier := p.Sent
	if p.MayExist() && !kind.Transient() {
		found, lookErr := d.lookUp(ctx, p)
		if found {
			return sent, lookErr
		}
		if lookErr == nil && state.Age(p.Sent) > Consistent {
			earlier = time.Time{}
		}
	}
	if err := d.Record.UpdatePurchase(p, func(_ *state.Mount, p *state.Purchase) { p.Sent = earlier }); err != nil {
		return sent, err
	}
	if kind == ebs.SpentToken {
		return sent, d.vanished(p)
	}
	return sent, err
}

func (d *Delivery) lookUp(ctx context.Context, p state.Purchase) (bool, error) {
	v, err := d.instance.Cloud.ByToken(ctx, p.Order.Token)
	if v == nil {
		return false, err
	}
	return true, noteID(d.Record, p, v.ID)
}

// vanished is transient the first time, because about one volume in 100,000 does so for no reason.
func (d *Delivery) vanished(p state.Purchase) error {
	key := "the account's default KMS key for EBS (agentctl doctor names it)"
	if p.Order.Spec.KMSKey != "" {
		key = "the KMS key " + p.Order.Spec.KMSKey
	}
	return unusable{&health.Problem{
		Name: "volume-vanished", Cause: "EC2 accepted a volume and then deleted it, as it does when it cannot use the KMS key",
		Cure:      "check that " + key + " is enabled, and that its key policy and the role's policy (agentctl iam) let the role use it",
		Transient: d.Wasted == 0,
	}}
}

// attach returns a purchase's disk. It watches for the device instead of asking EC2, which shows an attachment later.
func (d *Delivery) attach(ctx context.Context, p state.Purchase) (lvm.Disk, error) {
	disk, found, err := lvm.FindDisk(d.instance.disks, p.Is)
	if err == nil && !found {
		if p, err = d.requestAttachment(ctx, p); err == nil {
			disk, err = d.awaitDisk(ctx, p)
		}
	}
	if err == nil {
		d.terminationDue.Send()
	}
	return disk, err
}

func attachStuck(format string, args ...any) error {
	return unusable{health.Transient("attach-stuck", fmt.Sprintf(format, args...), "the agent deletes it")}
}

// requestAttachment tries the attachment at once instead of asking first whether the volume is ready: mostly it is.
func (d *Delivery) requestAttachment(ctx context.Context, p state.Purchase) (state.Purchase, error) {
	start, names, backoff := time.Now(), 1, wait.Backoff(300*time.Millisecond, health.TransientWait)
	for {
		err := d.instance.Cloud.Attach(ctx, p.ID, p.Name)
		switch kind := ebs.KindOf(err); {
		case err == nil, kind == ebs.InUse: // an earlier call worked, and its reply was lost
			return p, nil
		case kind == ebs.NameTaken && names < maxNames:
			names++
			if p.Name, err = d.rename(p.ID); err != nil {
				return p, err
			}
			continue
		case kind == ebs.NotFound && time.Since(start) > time.Second:
			if err := d.checkVanished(ctx, p); err != nil {
				return p, err
			}
		case kind == ebs.NotFound, kind == ebs.WrongState:
		case kind.Transient():
			return p, err
		default:
			return p, unusable{err}
		}
		if time.Since(start) > readyTimeout {
			return p, attachStuck("%s was not ready after %s: %v", p.ID, readyTimeout, err)
		} else if err := wait.Sleep(ctx, backoff.NextBackOff()); err != nil {
			return p, err
		}
	}
}

// checkVanished tells a volume that EC2 does not show yet from one that it has deleted, by repeating the order.
func (d *Delivery) checkVanished(ctx context.Context, p state.Purchase) error {
	if !p.Settled && state.Age(p.Ordered) < tokenLife {
		if _, err := d.instance.Cloud.Create(ctx, p.Order); ebs.KindOf(err) != ebs.SpentToken {
			return nil
		}
	}
	if err := d.Record.UpdatePurchase(p, func(_ *state.Mount, p *state.Purchase) { p.Settled = true }); err != nil {
		return err
	}
	return d.vanished(p)
}

func (d *Delivery) awaitDisk(ctx context.Context, p state.Purchase) (lvm.Disk, error) {
	for deadline := time.Now().Add(attachTimeout); time.Now().Before(deadline); {
		if err := d.instance.errIfEnding(); err != nil {
			return lvm.Disk{}, unusable{err}
		}
		for _, c := range openChanges(d.Record) {
			if _, arrived, _ := lvm.FindDisk(d.instance.disks, c.Arrived); arrived {
				return lvm.Disk{}, ErrOvertaken
			}
		}
		if disk, found, err := d.findNewDisk(ctx, p); found || err != nil {
			return disk, err
		} else if err := wait.Sleep(ctx, devicePoll); err != nil {
			return lvm.Disk{}, err
		}
	}
	return lvm.Disk{}, attachStuck("%s did not appear within %s of its attachment", p.ID, attachTimeout)
}

// findNewDisk goes by name on Xen, which has no serials. The name was free when it was chosen, and it is believed only
// once EC2 confirms it for this volume and the size fits.
func (d *Delivery) findNewDisk(ctx context.Context, p state.Purchase) (lvm.Disk, bool, error) {
	if !d.instance.onXen() {
		return lvm.FindDisk(d.instance.disks, p.Is)
	}
	disk, found, err := lvm.FindDisk(d.instance.disks, func(disk lvm.Disk) bool {
		return disk.Serial == "" && disk.Path == ebs.KernelName(p.Name) && disk.Size == int64(p.Order.GiB)<<30
	})
	if !found {
		return disk, false, err
	}
	v, err := d.instance.Cloud.ByID(ctx, p.ID)
	if err != nil {
		return disk, false, err
	} else if v == nil || !v.Attached || ebs.KernelName(v.Device) != disk.Path {
		return disk, false, wait.Sleep(ctx, time.Second)
	}
	return disk, true, d.Record.UpdatePurchase(p, func(_ *state.Mount, p *state.Purchase) { p.XenDevice = disk.Path })
}

// ensureBlank is the last check before LVM writes to a disk.
func (d *Delivery) ensureBlank(ctx context.Context, p state.Purchase, disk lvm.Disk) error {
	vg := d.Record.Get().VG
	content, err := d.instance.disks.Inspect(ctx, vg, disk)
	switch {
	case err != nil:
		return err
	case content.Torn && !p.Unverified: // a purchase leaves the record once it has joined, before it can take data
		return d.instance.disks.ClearLabel(ctx, vg, disk)
	case content.Holds != "" || content.Orphan && p.Unverified:
		return unusable{health.Fault("disk-not-blank", fmt.Sprintf("%s (%s) is not blank", p.ID, disk.Path), "the agent leaves it alone")}
	case p.Unverified:
		// Only now is its delete-on-termination ours to set: an operator may have chosen that of a volume with data.
		err := d.Record.UpdatePurchase(p, func(m *state.Mount, p *state.Purchase) {
			p.Unverified, m.TerminationPending = false, append(m.TerminationPending, p.ID)
		})
		if d.terminationDue.Send(); err != nil {
			return err
		}
	}
	if content.Noise {
		return d.instance.disks.ClearNoise(ctx, vg, disk)
	}
	return nil
}
