package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"highwater/agent/state"
	"highwater/ebs"
	"highwater/lvm"
)

// attach returns a purchase's disk. It watches for the device instead of asking EC2, which admits an attachment later.
func (m *mount) attach(ctx context.Context, p state.Purchase) (lvm.Disk, error) {
	d, found, err := m.findDisk(p)
	if err == nil && !found {
		if p, err = m.requestAttachment(ctx, p); err == nil {
			d, err = m.awaitDisk(ctx, p)
		}
	}
	if err == nil {
		m.flagsDue.send()
	}
	return d, err
}

func (m *mount) findDisk(p state.Purchase) (lvm.Disk, bool, error) {
	return m.firstDisk(func(d lvm.Disk) bool { return isDiskOf(p, d) })
}

func (m *mount) firstDisk(match func(lvm.Disk) bool) (lvm.Disk, bool, error) {
	disks, err := m.Disks.Disks()
	if i := slices.IndexFunc(disks, match); i >= 0 {
		return disks[i], true, nil
	}
	return lvm.Disk{}, false, err
}

// requestAttachment tries the attachment at once instead of asking first whether the volume is ready: mostly it is.
func (m *mount) requestAttachment(ctx context.Context, p state.Purchase) (state.Purchase, error) {
	deadline, names := time.Now().Add(readyTimeout), 1
	for wait := 300 * time.Millisecond; ; wait = min(2*wait, passingWait) {
		err := m.Cloud.Attach(ctx, p.ID, p.Name)
		switch kind := ebs.KindOf(err); {
		case err == nil, kind == ebs.InUse: // an earlier call worked, and its reply was lost
			return p, nil
		case kind == ebs.NameTaken && names < maxNames:
			names, wait = names+1, wait/2
			if p.Name, err = m.rename(p); err != nil {
				return p, err
			}
			continue
		case kind == ebs.NotFound && wait > time.Second:
			if err := m.checkVanished(ctx, p); err != nil {
				return p, err
			}
		case kind == ebs.NotFound, kind == ebs.WrongState:
		case kind.Transient():
			return p, err
		default:
			return p, spoiled{err}
		}
		if time.Now().After(deadline) {
			return p, spoiled{&problem{"attach-stuck", fmt.Sprintf("%s was not ready after %s: %v", p.ID, readyTimeout, err), "the agent deletes it", true}}
		}
		if err := sleep(ctx, wait); err != nil {
			return p, err
		}
	}
}

// rename moves on from a name that something unseen holds, such as a mapping in the AMI.
func (m *mount) rename(p state.Purchase) (name string, err error) {
	disks, err := m.Disks.Disks()
	if err != nil {
		return "", err
	}
	var refusal error
	err = m.Agent.record.Update(func(n *state.Node) {
		name, refusal = m.claimName(n, disks)
		if r := n.Mounts[m.path]; r != nil && refusal == nil {
			if i := slices.IndexFunc(r.Purchases, func(q state.Purchase) bool { return q.ID == p.ID }); i >= 0 {
				r.Purchases[i].Name = name
			}
		}
	})
	return name, errors.Join(err, refusal)
}

// checkVanished tells a volume that EC2 has yet to admit from one that it has deleted, by repeating the order.
func (m *mount) checkVanished(ctx context.Context, p state.Purchase) error {
	if !p.Settled && age(p.Ordered) < tokenLife {
		if _, err := m.Cloud.Create(ctx, p.Order); ebs.KindOf(err) != ebs.SpentToken {
			return nil
		}
	}
	if err := m.updatePurchase(p, func(_ *state.Mount, p *state.Purchase) { p.Settled = true }); err != nil {
		return err
	}
	return spoiled{m.vanished(p)}
}

func (m *mount) awaitDisk(ctx context.Context, p state.Purchase) (lvm.Disk, error) {
	for deadline := time.Now().Add(attachTimeout); time.Now().Before(deadline); {
		if err := m.errIfEnding(); err != nil {
			return lvm.Disk{}, spoiled{err}
		}
		if err := m.errIfOvertaken(); err != nil {
			return lvm.Disk{}, err
		}
		find := m.findDisk
		if m.onXen() {
			find = func(p state.Purchase) (lvm.Disk, bool, error) { return m.findXenDisk(ctx, p) }
		}
		if d, found, err := find(p); found || err != nil {
			return d, err
		}
		if err := sleep(ctx, devicePoll); err != nil {
			return lvm.Disk{}, err
		}
	}
	return lvm.Disk{}, spoiled{&problem{"attach-stuck", fmt.Sprintf("%s did not appear within %s of its attachment", p.ID, attachTimeout), "the agent deletes it", true}}
}

// findXenDisk goes by name, as there is no serial. The name was free when it was chosen, and it is believed only
// once EC2 confirms it for this volume and the size fits.
func (m *mount) findXenDisk(ctx context.Context, p state.Purchase) (lvm.Disk, bool, error) {
	d, found, err := m.firstDisk(func(d lvm.Disk) bool {
		return d.Serial == "" && d.Path == ebs.KernelName(p.Name) && d.Size == int64(p.Order.GiB)<<30
	})
	if !found {
		return d, false, err
	}
	v, err := m.Cloud.ByID(ctx, p.ID)
	if err != nil {
		return d, false, err
	}
	if v == nil || !v.Attached || ebs.KernelName(v.Device) != d.Path {
		return d, false, sleep(ctx, time.Second)
	}
	return d, true, m.updatePurchase(p, func(_ *state.Mount, p *state.Purchase) { p.XenDevice = d.Path })
}
