package volumes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"highwater/agent/health"
	"highwater/agent/scope"
	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

// maxUndeleted is the number of unused volumes, per stripe, at which buying stops until they can be deleted.
const maxUndeleted = 2

// Buyer finds out what a mount can buy, and puts its orders on record.
type Buyer struct{ shared }

// Capacity is what EC2 says before a purchase.
type Capacity struct {
	Limits            ebs.Limits
	Attached, Members []ebs.Volume
	// InstanceTags is nil unless they are wanted, and EC2 has told them.
	InstanceTags map[string]string
}

// Read asks EC2. If it gets no full answer, an earlier one will do: EC2 refuses a wrong slot or name.
func (b *Buyer) Read(ctx context.Context, g lvm.Group) (c Capacity, err error) {
	if _, err := b.instance.Identify(ctx); err != nil {
		return c, err
	} else if c.Limits, err = b.instance.ReadLimits(ctx); err != nil {
		return c, err
	}
	earlier := b.instance.Described()
	attached, failure := b.instance.Describe(ctx)
	if slices.ContainsFunc(attached, b.maybeStale) {
		b.terminationDue.Send() // which reads again until that is settled
	}
	c.Attached = attached
	if c.Members, err = b.instance.Members(g, attached); err == nil {
		return c, nil
	}
	// The answer before serves if it has every volume. On Xen, one that it lacks would pass for a disk of unknown origin.
	if members, lacking := b.instance.Members(g, earlier); lacking == nil && (failure == nil || !b.hasUnknownDisk(g, members)) {
		c.Attached, c.Members = earlier, members
		return c, nil
	}
	return c, cmp.Or(failure, err)
}

// Known goes by EC2's last answers, and makes no call. Even if it fails, it gives the members that it knows.
func (b *Buyer) Known(g lvm.Group) (c Capacity, err error) {
	if limits := b.instance.Limits(); limits != nil {
		c.Limits = *limits
	}
	c.Attached = b.instance.Described()
	c.Members, err = b.instance.Members(g, c.Attached)
	return c, err
}

// ReadInstanceTags is nil unless the settings want them.
func (b *Buyer) ReadInstanceTags(ctx context.Context) (map[string]string, error) {
	if !b.Settings().InstanceTags {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, optionalTimeout)
	defer cancel()
	return b.instance.Cloud.InstanceTags(ctx)
}

// FreeSlots counts the purchases of every mount as attached.
func (c Capacity) FreeSlots(record *state.Node) int {
	free := c.Limits.Slots - len(c.Attached)
	for _, m := range record.Mounts {
		for _, p := range m.Wanted() {
			if !contains(c.Attached, p.ID) {
				free--
			}
		}
	}
	return max(0, free)
}

// Spec is for a new volume: the settings first, and then the mount's newest volume.
func (b *Buyer) Spec(members []ebs.Volume) (ebs.Spec, error) {
	base := ebs.DefaultSpec()
	if len(members) > 0 {
		base = members[len(members)-1].Spec
	}
	for _, v := range members { // data that was encrypted stays so
		if v.Spec.Encrypted {
			base.Encrypted, base.KMSKey = true, v.Spec.KMSKey
		}
	}
	spec := b.Settings().Volume.Over(base)
	if err := spec.Validate(); err != nil {
		return spec, health.Fault("settings-invalid", "the settings do not fit the mount's volumes: "+err.Error(), "set volume.type too")
	}
	return spec, nil
}

// newOrder has the tags of the settings and the instance, or else of the mount's newest volume, and our own.
func (b *Buyer) newOrder(c Capacity, spec ebs.Spec, gib int, keep bool) ebs.Order {
	tags, copied, self, token := map[string]string{}, c.InstanceTags, b.instance.Self(), "highwater-"+scope.NewID()
	maps.Copy(tags, b.Settings().Volume.Tags)
	if len(c.Members) > 0 && (b.Settings().InstanceTags && copied == nil || len(tags)+len(copied) == 0) {
		copied = c.Members[len(c.Members)-1].Tags
	}
	for _, key := range slices.Sorted(maps.Keys(copied)) {
		if _, set := tags[key]; !set && ebs.CheckTag(key, copied[key]) == nil && len(tags) < ebs.MaxUserTags {
			tags[key] = copied[key]
		}
	}
	lifecycle := ebs.Scratch
	if keep || slices.ContainsFunc(c.Members, func(v ebs.Volume) bool { return b.outlives(v) && !b.maybeStale(v) }) {
		lifecycle = ebs.Keep
	}
	maps.Copy(tags, map[string]string{
		ebs.TagManaged: "true", ebs.TagInstance: self.ID, ebs.TagOwner: self.ARN(), ebs.TagMount: api.Home(b.Path),
		ebs.TagGroup: b.Record.Get().VG, ebs.TagLifecycle: lifecycle, ebs.TagToken: token,
	})
	return ebs.Order{Token: token, GiB: gib, Spec: spec, Tags: tags}
}

// DryRun asks EC2 whether it would take an order with the mount's settings and tags.
func (b *Buyer) DryRun(ctx context.Context) error {
	var c Capacity
	if g := b.groups.LastGroup(); g != nil {
		c, _ = b.Known(*g)
	}
	spec, err := b.Spec(c.Members)
	if err != nil {
		return err
	}
	smallest, _ := spec.Sizes()
	return b.instance.Cloud.ProbeCreate(ctx, b.newOrder(c, spec, smallest, false))
}

// Order puts new volumes on record, with every parameter, before any is sent to EC2. job has the target that they bring.
// The caller holds Instance.Ordering.
func (b *Buyer) Order(job state.Job, c Capacity, g lvm.Group, stripes int, p trend.Purchase) error {
	spec, err := b.Spec(c.Members)
	if err != nil {
		return err
	}
	unused := len(slices.DeleteFunc(b.Record.Get().Unwanted(), func(p state.Purchase) bool { return p.ID == "" }))
	for _, v := range c.Attached {
		if fresh, _ := b.instance.spared.Load(v.ID); fresh == true && b.instance.Made(v) && v.Tags[ebs.TagMount] == api.Home(b.Path) {
			unused++
		}
	}
	if unused >= maxUndeleted*stripes {
		cause := english.Plural(unused, "unused volume", "") + " could not be deleted, so no more are bought"
		return health.Fault("cleanup-pending", cause, "see agentctl doctor")
	}
	var orders []state.Purchase
	for i := range p.Count {
		orders = append(orders, state.Purchase{Order: b.newOrder(c, spec, p.GiB, job.Keep || b.mustKeep(g, c.Members)), Ordered: time.Now()})
		if stripes > 1 {
			orders[i].Order.Tags[ebs.TagSet] = orders[i-i%stripes].Order.Token
		}
	}
	return b.Enter(job, orders)
}

// Enter records purchases under free attachment names, and the job's target.
func (b *Buyer) Enter(job state.Job, purchases []state.Purchase) error {
	disks, err := b.instance.disks.Disks()
	if err != nil {
		return err
	}
	defer b.instance.ordered.Send()
	return b.Record.UpdateJob(job.ID, func(n *state.Node, m *state.Mount) (err error) {
		for _, p := range purchases {
			if p.Name == "" {
				if p.Name, err = b.claimName(n, disks); err != nil {
					m.Abandon("no device name is free")
					return err
				}
			}
			m.Purchases = append(m.Purchases, p)
		}
		m.Job.Target = job.Target
		return nil
	})
}

// FindUnused looks for volumes that were bought for a group, and are neither in it nor on record: EC2's tags outlast the record.
func (b *Buyer) FindUnused(ctx context.Context, g lvm.Group, stripes int) (found []state.Purchase, err error) {
	bought, err := b.instance.Cloud.Bought(ctx)
	if err != nil {
		return nil, err
	}
	c, err := b.Read(ctx, g) // which makes sure that no member is taken for unused
	if err != nil {
		return nil, err
	}
	unused := slices.DeleteFunc(bought, func(v ebs.Volume) bool {
		return !b.instance.Made(v) || v.Tags[ebs.TagGroup] != g.Name || v.Elsewhere ||
			b.Node.Record.Get().HasPurchase(v) || contains(c.Members, v.ID)
	})
	usable := slices.Concat(Sets(unused, stripes)...)
	for _, v := range unused {
		if !contains(usable, v.ID) { // a part of a set would give no space
			b.instance.spared.Store(v.ID, false)
			b.Node.Recheck.Send()
			continue
		}
		order := ebs.Order{Token: "found-" + v.ID, GiB: v.GiB, Spec: v.Spec}
		found = append(found, state.Purchase{Order: order, Ordered: v.Created, ID: v.ID, Name: v.Device, Unverified: true, Settled: true})
	}
	return found, nil
}

// Describe words new volumes for a message.
func Describe(count, gib int, spec ebs.Spec) string {
	return fmt.Sprintf("%s of %d GiB", english.Plural(count, spec.Type+" volume", ""), gib)
}
