package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"highwater/agent/state"
	"highwater/ebs"
	"highwater/lvm"
	"highwater/trend"
)

const (
	// createTime is the median time until a new volume can be attached.
	createTime = 1500 * time.Millisecond
	// readyTimeout and attachTimeout are how long a volume may stay in "creating" and in "attaching".
	readyTimeout  = time.Minute
	attachTimeout = 90 * time.Second
	devicePoll    = 50 * time.Millisecond
	// consistent is how long EC2 may take to admit that a volume exists.
	consistent = 5 * time.Minute
	// tokenLife is well under the 12 hours or so after which EC2 forgets a token, and a repeated order buys again.
	tokenLife = time.Hour
	// maxNames is how many attachment names one attempt tries.
	maxNames = 8
)

// spoiled is a failure after which the set of purchases is given up.
type spoiled struct{ error }

func (s spoiled) Unwrap() error { return s.error }

// deliver turns the wanted purchases into blank disks on this node. Each step can be repeated.
func (m *mount) deliver(ctx context.Context) ([]lvm.Disk, error) {
	disks, err := m.createAndAttach(ctx)
	if _, ok := errors.AsType[spoiled](err); ok {
		m.wasted++
		if err := m.abandon(diagnose(err).cause); err != nil {
			return nil, err
		}
	}
	return disks, err
}

func (m *mount) createAndAttach(ctx context.Context) ([]lvm.Disk, error) {
	if err := m.learnHypervisor(ctx); err != nil {
		return nil, err
	}
	if err := m.errIfEnding(); err != nil {
		return nil, spoiled{err}
	}
	wanted := m.record().Wanted()
	if len(wanted) == 0 {
		return nil, errJobDropped
	}
	var ready time.Time
	if slices.ContainsFunc(wanted, func(p state.Purchase) bool { return p.ID == "" }) {
		order := wanted[0].Order
		m.progress.begin("create", "Creating %s", describePurchase(trend.Purchase{Count: len(wanted), GiB: order.GiB}, order.Spec))
		err := sideBySide(wanted, func(_ int, p state.Purchase) error {
			sent, err := m.createVolume(ctx, p)
			if p.Order.Token == order.Token {
				ready = sent.Add(createTime)
			}
			return err
		})
		if err = errors.Join(err, sleepIf(ctx, err == nil, time.Until(ready))); err != nil {
			return nil, err
		}
		wanted = m.record().Wanted()
	}
	m.progress.begin("attach", "Attaching %s", idsOf(wanted))
	disks := make([]lvm.Disk, len(wanted))
	return disks, sideBySide(wanted, func(i int, p state.Purchase) (err error) {
		if disks[i], err = m.attach(ctx, p); err != nil {
			return err
		}
		return m.ensureBlank(context.WithoutCancel(ctx), p, disks[i])
	})
}

func sleepIf(ctx context.Context, wanted bool, d time.Duration) error {
	if !wanted {
		return nil
	}
	return sleep(ctx, d)
}

func sideBySide[T any](items []T, do func(int, T) error) error {
	errs := make([]error, len(items))
	var all sync.WaitGroup
	for i, item := range items {
		all.Go(func() { errs[i] = do(i, item) })
	}
	all.Wait()
	return errors.Join(errs...)
}

func (m *mount) updatePurchase(p state.Purchase, change func(*state.Mount, *state.Purchase)) error {
	return m.update(func(r *state.Mount) {
		if i := slices.IndexFunc(r.Purchases, func(q state.Purchase) bool { return q.Order.Token == p.Order.Token }); i >= 0 {
			change(r, &r.Purchases[i])
		}
	})
}

// noteID also opens the volume's flag, before the attachment, so that no crash can skip it.
func (m *mount) noteID(p state.Purchase, id string) error {
	return m.updatePurchase(p, func(r *state.Mount, p *state.Purchase) {
		p.ID, r.Unflagged = id, append(r.Unflagged, id)
	})
}

// createVolume sends the order until its outcome is known, and returns when the order that worked went out.
func (m *mount) createVolume(ctx context.Context, p state.Purchase) (sent time.Time, err error) {
	if p.ID != "" {
		return sent, nil
	}
	if p.MayExist() && age(p.Ordered) > tokenLife {
		if found, err := m.lookUp(ctx, p); found || err != nil {
			return sent, err
		}
	}
	if err := m.updatePurchase(p, func(_ *state.Mount, p *state.Purchase) { p.Sent = time.Now() }); err != nil {
		return sent, err
	}
	id, err := m.Cloud.Create(ctx, p.Order)
	if err == nil {
		return time.Now(), m.noteID(p, id)
	}
	kind := ebs.KindOf(err)
	if kind == ebs.NoAnswer {
		return sent, err
	}
	// This call made nothing, but an earlier one may have: at its quota, EC2 refuses even a repeated order.
	earlier := p.Sent
	if p.MayExist() && !kind.Transient() {
		found, lookErr := m.lookUp(ctx, p)
		if found {
			return sent, lookErr
		}
		if lookErr == nil && age(p.Sent) > consistent {
			earlier = time.Time{}
		}
	}
	if err := m.updatePurchase(p, func(_ *state.Mount, p *state.Purchase) { p.Sent = earlier }); err != nil {
		return sent, err
	}
	if kind == ebs.SpentToken {
		return sent, spoiled{m.vanished(p)}
	}
	return sent, err
}

func (m *mount) lookUp(ctx context.Context, p state.Purchase) (bool, error) {
	v, err := m.Cloud.ByToken(ctx, p.Order.Token)
	if v == nil {
		return false, err
	}
	return true, m.noteID(p, v.ID)
}

// vanished passes the first time, because about one volume in 100,000 does so for no reason.
func (m *mount) vanished(p state.Purchase) *problem {
	key := "the account's default KMS key for EBS (agentctl doctor names it)"
	if p.Order.Spec.KMSKey != "" {
		key = "the KMS key " + p.Order.Spec.KMSKey
	}
	return &problem{
		name: "volume-vanished", cause: "EC2 accepted a volume and then deleted it, as it does when it cannot use the KMS key",
		cure:    "check that " + key + " is enabled, and that its key policy and the role's policy (agentctl iam) let the role use it",
		passing: m.wasted == 0,
	}
}

// ensureBlank is the last check before LVM writes to a disk.
func (m *mount) ensureBlank(ctx context.Context, p state.Purchase, d lvm.Disk) error {
	vg := m.record().VG
	content, err := m.Disks.Inspect(ctx, vg, d)
	switch {
	case err != nil:
		return err
	case content.Torn && !p.Unverified: // a purchase leaves the record once it has joined, before it can take data
		return m.Disks.ClearLabel(ctx, vg, d)
	case content.Holds != "" || content.Orphan && p.Unverified:
		return spoiled{&problem{name: "disk-not-blank", cause: fmt.Sprintf("%s (%s) is not blank", p.ID, d.Path), cure: "the agent leaves it alone"}}
	case p.Unverified:
		// Only now is its flag ours to set: a volume with data may have one that an operator chose.
		err := m.updatePurchase(p, func(r *state.Mount, p *state.Purchase) { p.Unverified, r.Unflagged = false, append(r.Unflagged, p.ID) })
		if m.flagsDue.send(); err != nil {
			return err
		}
	}
	if content.Noise {
		return m.Disks.ClearNoise(ctx, vg, d)
	}
	return nil
}

func idsOf(purchases []state.Purchase) (ids string) {
	for i, p := range purchases {
		if i > 0 {
			ids += ", "
		}
		ids += p.ID
	}
	return ids
}
