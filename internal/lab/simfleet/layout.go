package simfleet

import (
	"fmt"
	"slices"
	"time"

	"highwater/ebs"
	"highwater/internal/api"
)

const (
	stripes = 4
	// lowFor is how long use must stay low before a node shrinks.
	lowFor = 30 * time.Minute
)

// lay gives the mount its first disks. Most are ordinary XFS; the rest shrink, are striped or use instance store.
func (n *node) lay(i int) {
	switch m := n.mount; {
	case i%8 == 2:
		n.shrinks = true
	case i%8 == 6:
		m.Filesystem = "btrfs"
	case i%8 == 5:
		n.state.Instance.Type, m.Volumes = "r5d.2xlarge", []api.Volume{}
		m.InstanceStore = &api.InstanceStore{Use: api.StoreScratch, Disks: 1, Bytes: 300e9}
		n.size = float64(m.InstanceStore.Bytes)
		return
	case i%8 == 7:
		n.state.Instance.Type = "c6id.2xlarge"
		m.InstanceStore = &api.InstanceStore{Use: api.StoreCache, Disks: 1, Bytes: 474e9}
	case i%16 == 8:
		m.Stripes = stripes
	}
	n.add(100)
}

// add buys at least so much, as one volume or as a set of stripes.
func (n *node) add(gib int) (ids []string, inPlace bool) {
	volumes, count := n.mount.Volumes, max(1, n.mount.Stripes)
	if inPlace = len(volumes) > 0 && (!n.shrinks && n.IntN(4*count) > 0 || len(volumes) > 20); !inPlace {
		for range count {
			volumes = append(volumes,
				api.Volume{ID: n.id("vol"), Device: fmt.Sprintf("/dev/xvdb%c", 'a'+len(volumes)), Type: "gp3", Ours: true, DeleteOnTermination: true})
		}
	}
	each := (gib + count - 1) / count
	for i := len(volumes) - count; i < len(volumes); i++ {
		v := &volumes[i]
		v.GiB += each
		v.MonthlyCost, ids = ebs.DefaultSpec().MonthlyCost(v.GiB), append(ids, v.ID)
	}
	n.size, n.mount.Volumes = n.size+float64(each*count)*api.GiB, volumes
	return ids, inPlace
}

// spareGiB is the EBS that is not needed to stay 80% full.
func (n *node) spareGiB() int {
	paid := 0
	for _, v := range n.mount.Volumes {
		paid += v.GiB
	}
	return min(paid, max(0, int((n.size-n.used/0.8)/api.GiB)))
}

func (n *node) noteSpare() {
	const step = 5 // GiB, so that the state seldom changes
	spare := api.Spare{Bytes: api.Size(n.spareGiB()/step*step) * api.GiB, Automatic: n.shrinks}
	if m := n.mount; m.Filesystem != "btrfs" && !n.shrinks {
		spare.Blocked, spare.NeedsMove = "it was not made to shrink", m.Stripes == 0 && m.InstanceStore == nil
	}
	if n.mount.Spare == nil || *n.mount.Spare != spare {
		n.mount.Spare, n.changes = &spare, n.changes+1
	}
}

// ebb gives back the newest volumes that have been spare for a while.
func (n *node) ebb() {
	volumes, keep := n.mount.Volumes, len(n.mount.Volumes)
	for spare := n.spareGiB(); keep > 1 && volumes[keep-1].GiB <= spare; keep-- {
		spare -= volumes[keep-1].GiB
	}
	if !n.shrinks || n.mount.Paused || keep == len(volumes) {
		n.needed = n.now
	}
	if n.now.Sub(n.needed) < lowFor {
		return
	}
	cause := api.Cause{Trigger: "low-use", Used: api.Size(n.used), Reason: fmt.Sprintf("use has stayed near %s", api.Size(n.used))}
	e := api.Event{Kind: api.EventShrink, Cause: &cause, From: api.Size(n.size)}
	for _, v := range volumes[keep:] {
		e.Volumes, n.size = append(e.Volumes, v.ID), n.size-float64(v.GiB)*api.GiB
	}
	e.Steps = []api.Step{
		{Name: "filesystem", Seconds: 2}, {Name: "pvmove", Seconds: 10 + 20*n.Float64()},
		{Name: "vgreduce", Seconds: 0.2}, {Name: "delete", Seconds: 4},
	}
	for _, s := range e.Steps {
		e.Seconds += s.Seconds
	}
	e.To, n.mount.Volumes, n.needed = api.Size(n.size), slices.Clone(volumes[:keep]), n.now
	e.Message = fmt.Sprintf("shrank from %s to %s by deleting %s (%s: %s)", e.From, e.To, named(e.Volumes), cause.Trigger, cause.Reason)
	n.publish(e)
}

func named(ids []string) string {
	if len(ids) == 1 {
		return ids[0]
	}
	return fmt.Sprintf("%d volumes", len(ids))
}
