package volumes

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"highwater/agent/health"
	"highwater/agent/plan"
	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

// Eligibility says which of a mount's volumes can and may be enlarged, and how far. It changes nothing.
type Eligibility struct{ shared }

// MayEnlarge says whether a volume is ours to grow in place, by its origin or with the operator's consent.
func (e Eligibility) MayEnlarge(v ebs.Volume, g lvm.Group) bool {
	return e.instance.Self() != nil && (e.instance.Made(v) || e.Settings().ModifyAdopted) && e.Fixed(v, g) == nil
}

// Fixed is why enlarging a volume could give a group no space, whoever allows it.
func (e Eligibility) Fixed(v ebs.Volume, g lvm.Group) error {
	switch pvs := e.instance.PVs(g, v); {
	case v.Fixed() != "":
		return &lvm.Refusal{Reason: v.ID + " " + v.Fixed(), Cure: "grow it by hand, or copy the data to a mount made with agentctl init"}
	case len(pvs) == 0:
		return &lvm.Refusal{Reason: v.ID + " is not under " + e.Path, Cure: "see agentctl status"}
	case !slices.ContainsFunc(pvs, func(pv lvm.PV) bool { return pv.Fixed() == nil }):
		return pvs[len(pvs)-1].Fixed()
	}
	return nil
}

// CheckAny fails unless one of a group's volumes could be enlarged, given consent.
func (e Eligibility) CheckAny(g lvm.Group, members []ebs.Volume) (err error) {
	err = &lvm.Refusal{Reason: e.Path + " does not lie on an EBS volume", Cure: "copy the data to a mount made with agentctl init"}
	for _, v := range members {
		if err = e.Fixed(v, g); err == nil {
			break
		}
	}
	return err
}

// CheckAllowed fails unless one of a group's volumes can and may be enlarged, whenever EC2 next takes a change.
func (e Eligibility) CheckAllowed(g lvm.Group, members []ebs.Volume) error {
	allowed := slices.DeleteFunc(slices.Clone(members), func(v ebs.Volume) bool { return !e.MayEnlarge(v, g) })
	hasRoom := func(v ebs.Volume) bool { d, _ := e.Describe(v, g); return d.GiB < d.MaxGiB }
	switch err := e.CheckAny(g, members); {
	case err != nil:
		return err
	case len(allowed) == 0:
		return RefuseEnlarging(e.Path)
	case !g.IsPlain() && !slices.ContainsFunc(allowed, hasRoom): // without LVM, the mount's maximum says so
		reason := "the volumes of " + e.Path + " are as large as their type or their partition table allows"
		return &lvm.Refusal{Reason: reason, Cure: "set strategy to auto, so that volumes are attached"}
	}
	return nil
}

// RefuseEnlarging is for a mount that can grow only in place, and whose settings forbid that.
func RefuseEnlarging(path string) error {
	return &lvm.Refusal{
		Reason: "the settings of " + path + " do not allow enlarging its volume, which is its only way to grow",
		Cure:   "set modify_adopted to true for it, and not strategy to attach",
	}
}

// DryRun asks EC2 whether the role may enlarge a volume. It fails with ebs.Inconclusive if EC2 answers neither yes nor no.
func (e Eligibility) DryRun(ctx context.Context, v ebs.Volume) error {
	return e.explain(e.instance.Cloud.ProbeAction(ctx, "ModifyVolume", v.ID), v.ID)
}

// explain says how to get a permission that is lacking, and names EC2's limits as the policy does.
func (e Eligibility) explain(err error, id string) error {
	switch ebs.KindOf(err) {
	case ebs.Denied:
		const format = "add this statement to the instance's role: %s; or, with the policy of agentctl iam, tag the volume %s=true"
		cure := fmt.Sprintf(format, e.instance.Self().EnlargeStatement(id), ebs.TagGrow)
		return errors.Join(health.Fault("permission-denied", "the instance's role may not enlarge "+id, cure), err)
	case ebs.Modifying, ebs.ModifiedTooOften:
		return fmt.Errorf("%w (%s)", trend.ErrNoneReady, err.Error())
	default:
		return err
	}
}

// Describe tells the policy of a volume, and says whether EC2's daily limit allows another change.
func (e Eligibility) Describe(v ebs.Volume, g lvm.Group) (described trend.Volume, allowed bool) {
	described, allowed = plan.Enlargeable(v, e.Node.Record.Get().Ages(v.ID))
	for _, pv := range e.instance.PVs(g, v) {
		if pv.Partition != nil && pv.Fixed() == nil {
			described.MaxGiB = int(min(int64(described.MaxGiB), pv.Partition.DiskLimit/api.GiB))
		}
	}
	return described, allowed
}

// MayTakeNewSpace says whether the space that a disk has gained is the mount's.
func (e Eligibility) MayTakeNewSpace(d lvm.Disk, g lvm.Group) bool {
	return slices.ContainsFunc(e.Node.Record.Get().Changes, func(c state.Change) bool { return c.Is(d) }) ||
		slices.ContainsFunc(e.instance.Described(), func(v ebs.Volume) bool { return e.instance.IsDisk(v, d) && e.MayEnlarge(v, g) })
}
