package unattached

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/ebs"
	"highwater/internal/api"
)

// The states of an instance that the rules tell apart. Unknown is for one that EC2 does not list.
const (
	Terminated = "terminated"
	Unknown    = "unknown"
	stopped    = "stopped"
)

// growthTime is well past the ten minutes after which an agent gives up a purchase, and EC2's five of lag.
const growthTime = 30 * time.Minute

func live(state string) bool { return state == "running" || state == "pending" }

// setsOf groups volumes by buyer and volume group. buyers, which is sorted, are those whose volumes are all there.
func (r *Region) setsOf(volumes []ebs.ManagedVolume, creators []string, states map[string]string, now time.Time) []api.OrphanSet {
	groups := map[[2]string][]ebs.ManagedVolume{}
	for _, v := range volumes {
		key := [2]string{v.Tags[ebs.TagInstance], v.Tags[ebs.TagGroup]}
		groups[key] = append(groups[key], v)
	}
	var sets []api.OrphanSet
	for key, group := range groups {
		set := api.OrphanSet{Region: r.Name, Instance: key[0], VG: key[1], InstanceState: cmp.Or(states[key[0]], Unknown), Since: now.UTC()}
		for _, v := range group {
			// An agent retags a group one volume at a time, so one kept volume marks the whole set as kept.
			set.Kept = set.Kept || v.Tags[ebs.TagLifecycle] != ebs.Scratch
			if v.Available {
				set.Mount = cmp.Or(set.Mount, v.Tags[ebs.TagMount])
				set.Volumes = append(set.Volumes, api.OrphanVolume{ID: v.ID, Type: v.Spec.Type, GiB: v.GiB, Zone: v.Zone, Created: v.Created})
				set.MonthlyCost += r.prices.Monthly(v.Spec, v.GiB)
			}
		}
		if len(set.Volumes) == 0 {
			continue
		}
		set.ID, set.Blocked, set.Note = idOf(set), blocked(set, group, now), noteOn(set)
		if _, named := slices.BinarySearch(creators, set.Instance); !named || set.VG == "" {
			set.Blocked = "its tags name no instance or no volume group, so Highwater cannot tell what it belongs to: " +
				"delete it in EC2 if nobody needs it"
		}
		sets = append(sets, set)
	}
	return List(sets).Sets
}

// idOf includes Kept, so that a confirmation given for scratch volumes does not apply to kept data.
func idOf(set api.OrphanSet) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %t %q", set.Region, set.Instance, set.VG, set.Kept, VolumeIDs(set)))
	return fmt.Sprintf("set-%x", sum[:6])
}

// blocked says why nobody may delete the set now. group is the set's volumes and their siblings.
func blocked(set api.OrphanSet, group []ebs.ManagedVolume, now time.Time) string {
	for _, v := range group {
		for _, holder := range v.Holders {
			switch {
			case holder != set.Instance:
				return fmt.Sprintf("%s of the same group is attached to %s, so somebody may be moving the group",
					v.ID, cmp.Or(holder, "something else"))
			case !live(set.InstanceState):
				return fmt.Sprintf("%s of the same group is still attached to %s (%s), so somebody may be moving or repairing the group",
					v.ID, holder, set.InstanceState)
			}
		}
	}
	// A new instance can be unknown to EC2 for a while.
	mayGrow := set.InstanceState != Terminated && set.InstanceState != stopped
	for _, v := range group {
		switch age := now.Sub(v.Created); {
		case len(v.Holders) > 0:
		case !v.Available:
			return fmt.Sprintf("%s of the same group is being created or attached", v.ID)
		case mayGrow && age < growthTime:
			return fmt.Sprintf("%s (%s) bought %s less than %.0f minutes ago, so it may be a growth in progress",
				set.Instance, set.InstanceState, v.ID, growthTime.Minutes())
		}
	}
	return ""
}

func noteOn(set api.OrphanSet) string {
	switch {
	case set.InstanceState == Terminated:
		return "Its instance is terminated."
	case set.InstanceState == Unknown:
		return "EC2 does not list its instance, as is usual an hour after a termination."
	case live(set.InstanceState):
		return "Its instance is still there: " +
			"this is a purchase that it did not use, or a part of its group that somebody detached. agentctl doctor there tells which."
	}
	return fmt.Sprintf("Its instance is %s: if the group uses these volumes, it will not mount again without them.", set.InstanceState)
}

// List orders sets, costliest first, and adds up their cost.
func List(sets []api.OrphanSet) api.Orphans {
	o := api.Orphans{Enabled: true, Sets: append([]api.OrphanSet{}, sets...)}
	slices.SortFunc(o.Sets, func(a, b api.OrphanSet) int {
		return cmp.Or(cmp.Compare(b.MonthlyCost, a.MonthlyCost), strings.Compare(a.ID, b.ID))
	})
	for _, set := range o.Sets {
		o.MonthlyCost += set.MonthlyCost
	}
	return o
}

// Find looks a set up by its ID, as people type it.
func Find(sets []api.OrphanSet, id string) (api.OrphanSet, error) {
	for _, set := range sets {
		if strings.EqualFold(set.ID, strings.TrimSpace(id)) {
			return set, nil
		}
	}
	if strings.HasPrefix(id, "vol-") || strings.HasPrefix(id, "i-") {
		return api.OrphanSet{}, api.Errorf(ErrNotFound, "%.40q is not a set: use the ID from the list of orphans, which begins with set-", id)
	}
	return api.OrphanSet{}, api.Errorf(ErrNotFound,
		"there is no set %.40q: it is gone, or its volumes have changed, so list the orphans again", id)
}

// VolumeIDs are sorted.
func VolumeIDs(set api.OrphanSet) []string {
	var ids []string
	for _, v := range set.Volumes {
		ids = append(ids, v.ID)
	}
	slices.Sort(ids)
	return ids
}

// Extent gives the number and the size of a set's volumes, such as "2 volumes, 150 GiB".
func Extent(set api.OrphanSet) string {
	var size api.Size
	for _, v := range set.Volumes {
		size += api.Size(v.GiB) * api.GiB
	}
	if len(set.Volumes) == 1 {
		return "1 volume, " + size.String()
	}
	return fmt.Sprintf("%d volumes, %s", len(set.Volumes), size)
}
