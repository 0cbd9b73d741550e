package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
)

// claimSettles is how long IAM may go on judging a volume by the tags that it had before.
const claimSettles = 30 * time.Second

// recover takes over the volumes that another instance left, and mounts them. It needs no job: the volumes are
// kept ones throughout, and their tags say how far it came, so running it again finishes it.
func (m *mount) recover(ctx context.Context, cmd api.Command) (api.Result, error) {
	if len(ebs.InstanceIDs(cmd.From)) == 0 {
		return api.Result{}, fmt.Errorf("%q is not an instance's ID: write it like i-0a1b2c3d4e5f60718; agentctl orphans lists those that left volumes", cmd.From)
	}
	if _, err := m.config.Load().For(m.path, cmd.Settings); err != nil {
		return api.Result{}, err
	}
	defer m.progress.take()
	deadline := time.Now().Add(patienceOf(cmd))
	if err := m.settleIdentity(ctx, deadline); err != nil {
		return api.Result{}, err
	}
	limit, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var set []ebs.Volume
	m.progress.begin("find", "Looking for the volumes of %s", cmd.From)
	if err := persist(limit, func() (err error) { set, err = m.findSet(limit, cmd); return err }); err != nil {
		return api.Result{}, err
	}
	vg := set[0].Tags[ebs.TagGroup]
	if r := m.record(); !r.Forgotten && r.VG == vg && m.mounted() {
		return m.recoveredAlready(ctx, set)
	} else if !r.Forgotten && (r.UUID != "" || r.Job != nil) {
		return api.Result{}, fmt.Errorf("%s is a watched mount: pick another path, or if it is new and empty, use agentctl destroy first", m.path)
	}
	if err := m.checkRecoverable(ctx, vg, set); err != nil {
		return api.Result{}, err
	}
	var disks []lvm.Disk
	m.progress.begin("attach", "Attaching %s", strings.Join(volumeIDs(set), ", "))
	start := time.Now()
	err := persist(limit, func() (err error) {
		if disks, err = m.gather(limit, cmd.From, set); ebs.KindOf(err) == ebs.Denied && time.Since(start) < claimSettles {
			err = lagging("%v", err)
		}
		return err
	})
	if ebs.KindOf(err) == ebs.Denied {
		return api.Result{}, &problem{name: "permission-denied", cause: err.Error(), cure: "give the instance's role the policy of agentctl iam --recover"}
	} else if err != nil {
		return api.Result{}, err
	}
	return m.mountRecovered(context.WithoutCancel(ctx), cmd, set, disks)
}

// recoveredAlready tells the set from an image's copies of it, whose group has the same name.
func (m *mount) recoveredAlready(ctx context.Context, set []ebs.Volume) (api.Result, error) {
	g, err := m.readGroup(ctx, m.record().VG, false)
	if err = cmp.Or(err, m.learnHypervisor(ctx)); err != nil {
		return api.Result{}, err
	}
	if members, _ := m.members(g, set); len(members) == 0 {
		return api.Result{}, fmt.Errorf("%s holds an older copy of %s, which came with an image: recover on an instance that was launched without the image's data volumes",
			m.path, strings.Join(volumeIDs(set), ", "))
	}
	return api.Result{Message: m.path + " is recovered already"}, nil
}

// findSet picks one volume group's volumes: the group that is named, or that was at this path, or the only kept one.
func (m *mount) findSet(ctx context.Context, cmd api.Command) ([]ebs.Volume, error) {
	self, err := m.identify(ctx)
	if err != nil {
		return nil, err
	} else if self.ID == cmd.From {
		return nil, errors.New("that is this instance: mount the logical volume, and use agentctl adopt")
	}
	left, err := m.Cloud.LeftBy(ctx, cmd.From)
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
		fate, mount := "scratch", sets[vg][0].Tags[ebs.TagMount]
		if slices.ContainsFunc(sets[vg], func(v ebs.Volume) bool { return v.Tags[ebs.TagLifecycle] == ebs.Keep }) {
			if fate, kept = "kept", append(kept, vg); mount == m.path {
				here = append(here, vg)
			}
		}
		all = append(all, fmt.Sprintf("%s (%q, %s, %s)", vg, mount, count(len(sets[vg]), "volume"), fate))
	}
	switch {
	case len(sets) == 0:
		return nil, fmt.Errorf("%s left no volume in %s: scratch volumes end with their instance", cmd.From, self.Region)
	case sets[cmd.Group] != nil:
		return sets[cmd.Group], nil
	case cmd.Group == "" && len(here) == 1:
		return sets[here[0]], nil
	case cmd.Group == "" && len(kept) == 1:
		return sets[kept[0]], nil
	}
	return nil, fmt.Errorf("%s left %s: name one with --vg", cmd.From, strings.Join(all, " and "))
}

// checkRecoverable refuses all that it can before any volume is touched.
func (m *mount) checkRecoverable(ctx context.Context, vg string, set []ebs.Volume) error {
	absent := 0
	for _, v := range set {
		if zone := m.self.Load().Zone; v.Zone != zone {
			return fmt.Errorf("%s is in %s, and this instance in %s: recover it on an instance there", v.ID, v.Zone, zone)
		} else if v.Elsewhere {
			return heldElsewhere(v)
		} else if v.Device == "" {
			absent++
		}
	}
	if err := cmp.Or(m.finishCleanup(ctx), m.Disks.CheckTools()); err != nil {
		return err
	}
	for path, r := range m.Agent.record.Get().Mounts {
		if r.VG == vg && !r.Forgotten {
			return fmt.Errorf("the volume group %s is in use at %s", vg, path)
		}
	}
	if _, err := m.Groups.Read(ctx, vg); err == nil && absent == len(set) {
		return fmt.Errorf("this node has a volume group named %s too: recover on another", vg)
	} else if err != nil && !errors.Is(err, lvm.ErrNoGroup) {
		return err
	}
	k, err := m.readVolumes(ctx, lvm.Group{})
	if err != nil {
		return err
	} else if free := m.freeSlots(k); free < absent {
		return fmt.Errorf("the set needs %s, and this instance has %d free", count(absent, "attachment slot"), free)
	}
	if found, err := m.Mounts.Locate(m.path); err == nil && found.VG == vg {
		return nil // an earlier run came this far
	}
	return m.Mounts.Reserve(lvm.Mount{Path: m.path, VG: vg, LV: lvName})
}

func heldElsewhere(v ebs.Volume) error {
	return fmt.Errorf("%s is still attached to another instance: if that is the dead one, terminate it, or stop it and detach the volume", v.ID)
}

// gather attaches each volume that is not here yet, and returns the disks once all are. It claims them all
// first, so that an attachment that fails leaves one set and not two halves.
func (m *mount) gather(ctx context.Context, from string, set []ebs.Volume) (disks []lvm.Disk, err error) {
	var now []*ebs.Volume
	for _, listed := range set {
		v, err := m.Cloud.ByID(ctx, listed.ID)
		switch {
		case err != nil:
			return nil, err
		case v == nil:
			return nil, lagging("EC2 does not list %s", listed.ID)
		case v.Elsewhere:
			return nil, heldElsewhere(*v)
		}
		now = append(now, v)
	}
	for _, v := range now {
		if !v.MadeBy(m.self.Load().ID) {
			if err := m.Cloud.Claim(ctx, v.ID, from, m.path); err != nil {
				return nil, err
			}
		}
	}
	for _, v := range now {
		if v.Device == "" {
			if err := m.attachClaimed(ctx, v.ID); err != nil {
				return nil, err
			}
		}
		d, found, err := m.firstDisk(func(d lvm.Disk) bool { return v.Attached && m.isDisk(*v, d) })
		if err != nil {
			return nil, err
		} else if found {
			disks = append(disks, d)
		}
	}
	if len(disks) < len(set) {
		return nil, &problem{"ec2-lagging", fmt.Sprintf("%d of %d volumes have arrived", len(disks), len(set)), "run it again", true}
	}
	return disks, nil
}

func (m *mount) attachClaimed(ctx context.Context, id string) error {
	name, err := m.rename(state.Purchase{ID: id})
	if err == nil {
		err = m.Cloud.Attach(ctx, id, name)
	}
	if kind := ebs.KindOf(err); kind == ebs.InUse || kind == ebs.NameTaken {
		return nil // the next round sees whether it is here
	}
	return err
}

func (m *mount) mountRecovered(ctx context.Context, cmd api.Command, set []ebs.Volume, disks []lvm.Disk) (api.Result, error) {
	vg := set[0].Tags[ebs.TagGroup]
	m.progress.begin("mount", "Mounting the volume group %s at %s, now and at every boot", vg, m.path)
	lv, err := m.wholeLV(ctx, vg, disks)
	if err != nil {
		return api.Result{}, err
	}
	found := lvm.Mount{Path: m.path, VG: vg, LV: lv.Name}
	if err := m.Groups.Activate(ctx, vg, lv.Name); err != nil {
		return api.Result{}, err
	}
	if found.Filesystem, err = m.Mounts.Probe(ctx, vg, lv.Name); err != nil {
		return api.Result{}, err
	}
	if err := m.Mounts.Mount(ctx, found); err != nil {
		return api.Result{}, err
	}
	if found, err = m.Mounts.Locate(m.path); err != nil {
		return api.Result{}, err
	}
	origin := state.Adopted
	if strings.HasPrefix(vg, groupPrefix) {
		origin = state.Made
	}
	size, err := m.takeOver(ctx, state.Mount{Origin: origin, From: cmd.From, Settings: cmd.Settings, Stripes: lv.Stripes}, found)
	if err != nil {
		return api.Result{}, err
	}
	return resultOf(m.publish(api.Event{Path: m.path, Kind: api.EventRecover, To: size, Volumes: volumeIDs(set), Message: fmt.Sprintf(
		"recovered %s of %s on %s from %s. They are kept, and outlive this instance too", size, found.Filesystem, count(len(set), "volume"), cmd.From,
	)}), nil)
}

// wholeLV is the group's one logical volume, if every part of it is here.
func (m *mount) wholeLV(ctx context.Context, vg string, disks []lvm.Disk) (lvm.LV, error) {
	if err := m.Groups.Admit(ctx, vg, disks); err != nil {
		return lvm.LV{}, err
	}
	const stay = "; the volumes stay attached and kept"
	g, err := m.readGroup(ctx, vg, true)
	if lv, ok := g.LV(lvName); err == nil && ok && lostOnlyCache(g, lv) && (g.Complete() || slices.ContainsFunc(g.PVs, m.isStore)) {
		g, err = m.dropCache(ctx, g, lv)
	}
	switch {
	case errors.Is(err, lvm.ErrNoGroup):
		return lvm.LV{}, fmt.Errorf("%s hold no volume group %s%s", diskNames(disks), vg, stay)
	case err != nil:
		return lvm.LV{}, err
	case !g.Complete():
		return lvm.LV{}, fmt.Errorf("the set is not complete, so it is not mounted: pvs shows what is missing, such as a volume that Highwater did not make. Attach that and run this again%s", stay)
	case len(g.LVs) != 1:
		return lvm.LV{}, fmt.Errorf("%s has %s: mount each by hand, and use agentctl adopt%s", vg, count(len(g.LVs), "logical volume"), stay)
	case g.LVs[0].Unformatted:
		return lvm.LV{}, fmt.Errorf("%s never got its filesystem, and so holds no data%s", vg, stay)
	}
	return g.LVs[0], nil
}

// reclaim puts back the tags that another node, which lost a race to recover the same set, has overwritten.
func (m *mount) reclaim(ctx context.Context, members []ebs.Volume) {
	from := m.record().From
	for _, v := range members {
		if from != "" && v.Tags[ebs.TagFrom] == from && v.Attached && !v.MadeBy(m.self.Load().ID) && !m.config.Load().ObserveOnly {
			_ = m.Cloud.Claim(ctx, v.ID, from, m.path) // the next reading tries again
		}
	}
}

func volumeIDs(volumes []ebs.Volume) (ids []string) {
	for _, v := range volumes {
		ids = append(ids, v.ID)
	}
	return ids
}
