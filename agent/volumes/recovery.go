package volumes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"highwater/agent/health"
	"highwater/ebs"
	"highwater/lvm"
)

// claimSettles is how long IAM may go on judging a volume by the tags that it had before.
const claimSettles = 30 * time.Second

// Recovery takes over the volumes that another instance left.
type Recovery struct{ shared }

// Find picks one volume group's volumes: the group that is named, or that was at this path, or the only kept one.
func (r *Recovery) Find(ctx context.Context, from, group string) ([]ebs.Volume, error) {
	self, err := r.instance.Identify(ctx)
	if err != nil {
		return nil, err
	} else if self.ID == from {
		return nil, errors.New("that is this instance: mount the logical volume, and use agentctl adopt")
	} else if err := r.instance.learnHypervisor(ctx); err != nil {
		return nil, err
	}
	left, err := r.instance.Cloud.LeftBy(ctx, from)
	if err != nil {
		return nil, err
	}
	sets := map[string][]ebs.Volume{}
	for _, v := range left {
		if vg := v.Tags[ebs.TagGroup]; !v.Failed && lvm.ValidName(vg) {
			sets[vg] = append(sets[vg], v)
		}
	}
	var all, kept, here []string
	for _, vg := range slices.Sorted(maps.Keys(sets)) {
		lifecycle, mount := "scratch", sets[vg][0].Tags[ebs.TagMount]
		if slices.ContainsFunc(sets[vg], func(v ebs.Volume) bool { return v.Tags[ebs.TagLifecycle] == ebs.Keep }) {
			if lifecycle, kept = "kept", append(kept, vg); mount == r.Path {
				here = append(here, vg)
			}
		}
		all = append(all, fmt.Sprintf("%s (%q, %s, %s)", vg, mount, english.Plural(len(sets[vg]), "volume", ""), lifecycle))
	}
	switch {
	case len(sets) == 0:
		return nil, fmt.Errorf("%s left no volume in %s: scratch volumes end with their instance", from, self.Region)
	case sets[group] != nil:
		return sets[group], nil
	case group == "" && len(here) == 1:
		return sets[here[0]], nil
	case group == "" && len(kept) == 1:
		return sets[kept[0]], nil
	}
	return nil, fmt.Errorf("%s left %s: name one with --vg", from, strings.Join(all, " and "))
}

// CheckAttachable refuses a set that this instance cannot have, and counts its volumes that are not here yet.
func (r *Recovery) CheckAttachable(set []ebs.Volume) (absent int, err error) {
	for _, v := range set {
		if zone := r.instance.Self().Zone; v.Zone != zone {
			return 0, fmt.Errorf("%s is in %s, and this instance in %s: recover it on an instance there", v.ID, v.Zone, zone)
		} else if v.Elsewhere {
			return 0, attachedElsewhere(v)
		} else if v.Device == "" {
			absent++
		}
	}
	return absent, nil
}

func attachedElsewhere(v ebs.Volume) error {
	return fmt.Errorf("%s is still attached to another instance: if that is the dead one, terminate it, or stop it and detach the volume",
		v.ID)
}

// Attach returns the set's disks once all are here.
func (r *Recovery) Attach(ctx context.Context, from string, set []ebs.Volume, deadline time.Time) (disks []lvm.Disk, err error) {
	r.Progress.Begin("attach", "Attaching %s", strings.Join(IDs(set), ", "))
	start := time.Now()
	err = health.Persist(ctx, time.Until(deadline), func(ctx context.Context) (err error) {
		if disks, err = r.attachOnce(ctx, from, set); ebs.KindOf(err) == ebs.Denied && time.Since(start) < claimSettles {
			err = health.Lagging("%v", err)
		}
		return err
	})
	if ebs.KindOf(err) == ebs.Denied {
		err = health.Fault("permission-denied", err.Error(), "give the instance's role the policy of agentctl iam --recover")
	}
	return disks, err
}

// attachOnce claims every volume first, so that an attachment that fails leaves one set and not two halves.
func (r *Recovery) attachOnce(ctx context.Context, from string, set []ebs.Volume) (disks []lvm.Disk, err error) {
	var now []ebs.Volume
	for _, listed := range set {
		switch v, err := r.instance.Cloud.ByID(ctx, listed.ID); {
		case err != nil:
			return nil, err
		case v == nil:
			return nil, health.Lagging("EC2 does not list %s", listed.ID)
		case v.Elsewhere:
			return nil, attachedElsewhere(*v)
		default:
			now = append(now, *v)
		}
	}
	for _, v := range slices.DeleteFunc(slices.Clone(now), r.instance.Made) {
		if err := r.instance.Cloud.Claim(ctx, v.ID, from, r.Path); err != nil {
			return nil, err
		}
	}
	for _, v := range now {
		if v.Device == "" {
			name, err := r.rename(v.ID)
			if err == nil {
				err = r.instance.Cloud.Attach(ctx, v.ID, name)
			}
			if kind := ebs.KindOf(err); err != nil && kind != ebs.InUse && kind != ebs.NameTaken { // else the next round sees whether it is here
				return nil, err
			}
		}
		if d, found, err := r.instance.FindDisk(v); err != nil {
			return nil, err
		} else if found && v.Attached {
			disks = append(disks, d)
		}
	}
	if len(disks) < len(set) {
		return nil, health.Transient("ec2-lagging", fmt.Sprintf("%d of %d volumes have arrived", len(disks), len(set)), "run it again")
	}
	return disks, nil
}
