// Package state is what the agent remembers across restarts, and how it is stored on a full disk.
package state

import (
	"maps"
	"slices"
	"strings"
	"time"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
)

// Node is the agent's record. LVM and EC2 are the truth; this holds only what they cannot tell.
type Node struct {
	// Instance is the instance that wrote the record. On any other, the record came with a cloned image.
	Instance string `json:"instance"`
	// LastName is the attachment name given out last.
	LastName string            `json:"last_name,omitempty"`
	Mounts   map[string]*Mount `json:"mounts,omitempty"`
	// Changes belong to the node, because mounts in one volume group share their volumes.
	Changes []Change `json:"changes,omitempty"`
	// Kept is when the operator asked to keep a volume group, which reads of its volumes may not show yet.
	Kept map[string]time.Time `json:"kept,omitempty"`
	// Refused is when EC2 last refused to change a volume.
	Refused map[string]time.Time `json:"resting,omitempty"`
	// Policy and OverBudget are the server's last word, if the node accepts policy.
	Policy     api.Policy `json:"policy,omitzero"`
	OverBudget OverBudget `json:"over_budget,omitzero"`
}

// OverBudget is an enforced budget that is spent, and when the server last said so.
type OverBudget struct {
	Name  string    `json:"name"`
	Heard time.Time `json:"heard"`
}

// Binds says whether the triggers may not buy. After a clock step backwards they may, until the server speaks again.
func (b OverBudget) Binds() bool {
	age := time.Since(b.Heard)
	return b.Name != "" && age >= 0 && age < api.EnforcementLapse
}

// Origin says how a mount came to be watched.
type Origin string

// The origins.
const (
	Made    Origin = "init"
	Adopted Origin = "adopt"
	Listed  Origin = "settings"
)

// Mount is the record of one mount point.
type Mount struct {
	Origin     Origin `json:"origin"`
	Filesystem string `json:"filesystem,omitempty"`
	VG         string `json:"vg,omitempty"`
	LV         string `json:"lv,omitempty"`
	// UUID is empty until it has been seen mounted. VG and LV stay empty if it is not on LVM.
	UUID   string `json:"uuid,omitempty"`
	Paused bool   `json:"paused,omitempty"`
	// Forgotten keeps the record only to finish cleaning up, or to overrule the settings file's list.
	Forgotten bool `json:"forgotten,omitempty"`
	// Replaced is when a move put another mount in its place. It is then forgotten, and unmounted.
	Replaced time.Time `json:"replaced,omitzero"`
	// Stripes is that of a mount that init made. It is settings.AutoStripes until EC2 has told the bandwidth.
	Stripes int `json:"stripes,omitempty"`
	// InstanceStore is how the mount uses instance store, if it does, and LocalDisks how many disks it began with.
	InstanceStore string `json:"store,omitempty"`
	LocalDisks    int    `json:"store_disks,omitempty"`
	// Balloon means that it is an XFS or ext4 that was laid out to shrink.
	Balloon bool `json:"balloon,omitempty"`
	// Exposed is when blocks that its filesystem could use were last found unmapped.
	Exposed time.Time `json:"exposed,omitzero"`
	// Remount is set while a mount that lost its cache is on its way back.
	Remount bool `json:"remount,omitempty"`
	// CacheFailed means that it lost it while mounted, and has yet to be unmounted.
	CacheFailed bool `json:"cache_failed,omitempty"`
	// Options are those of its line in fstab, from before the agent last took that out to write it anew.
	Options string `json:"options,omitempty"`
	// From is the instance that the mount was recovered from, if it was.
	From string `json:"from,omitempty"`
	// Cloned means that the record came with an image, and that the mount has not been seen on this instance.
	Cloned bool `json:"cloned,omitempty"`
	// FirstSize is that of a root filesystem's device when it was first watched.
	FirstSize int64 `json:"first_size,omitempty"`
	// OneVolume is why adopt has chosen to grow its logical volume only in place, if it has.
	OneVolume string `json:"one_volume,omitempty"`
	// Settings were given to init or adopt.
	Settings map[string]string `json:"settings,omitempty"`

	Job Job `json:"job,omitzero"`
	// Purchases are the volumes, or possible volumes, that are not known to be in the volume group.
	Purchases []Purchase `json:"purchases,omitempty"`
	// TerminationPending are the volumes whose delete-on-termination has yet to be set. That of no other volume is ever set.
	TerminationPending []string `json:"unflagged,omitempty"`
	// TerminationSet is when it was turned on, kept while reads may still show the old value.
	TerminationSet map[string]time.Time `json:"flagged,omitempty"`
}

// Purchase is one volume on its way into, or out of, a volume group.
type Purchase struct {
	Order ebs.Order `json:"order"`
	// Ordered is when the order was first recorded.
	Ordered time.Time `json:"ordered"`
	// Sent is when the order last went out without a sure refusal. While it is zero, no volume exists.
	Sent time.Time `json:"sent,omitzero"`
	ID   string    `json:"id,omitempty"`
	// Name is the attachment name.
	Name string `json:"name"`
	// XenDevice is set on Xen, once EC2 has confirmed which device the volume is.
	XenDevice string `json:"xen_device,omitempty"`
	// Unverified marks a volume that was found by its tags. It is not deleted until it has been seen blank.
	Unverified bool `json:"unverified,omitempty"`
	// Unwanted is why the volume is to be deleted. It is never wanted again: a detach may be under way.
	Unwanted string `json:"unwanted,omitempty"`
	// Settled means that EC2's "not found" can be believed, because the volume is old or its token is spent.
	Settled bool `json:"settled,omitempty"`
}

// Plain says whether it lies straight on a disk or a partition.
func (m *Mount) Plain() bool { return m.UUID != "" && m.VG == "" }

// Live is false while the mount is being made or destroyed.
func (m *Mount) Live() bool { return m.Job.Kind != api.EventInit && m.Job.Kind != api.EventDestroy }

// Shown is false for a mount that is only being cleaned up after.
func (m *Mount) Shown() bool { return !m.Forgotten || m.Job.Active() }

// AwaitsDestroy says that a move has replaced it, and that the volumes that init made for it are still there.
func (m *Mount) AwaitsDestroy() bool { return !m.Replaced.IsZero() && m.Origin == Made && m.UUID != "" }

// Wanted lists the purchases that are to join the group.
func (m *Mount) Wanted() []Purchase {
	return slices.DeleteFunc(slices.Clone(m.Purchases), func(p Purchase) bool { return p.Unwanted != "" })
}

// Unwanted lists the purchases that are to be deleted.
func (m *Mount) Unwanted() []Purchase {
	return slices.DeleteFunc(slices.Clone(m.Purchases), func(p Purchase) bool { return p.Unwanted == "" })
}

// Abandon marks every wanted purchase for deletion, and drops those that never became a volume.
func (m *Mount) Abandon(why string) {
	m.Purchases = slices.DeleteFunc(m.Purchases, func(p Purchase) bool { return !p.MayExist() })
	for i := range m.Purchases {
		if m.Purchases[i].Unwanted == "" {
			m.Purchases[i].Unwanted = why
		}
	}
}

// MarkForDeletion lists volumes that have left the group, each once.
func (m *Mount) MarkForDeletion(volumes []Purchase) {
	for _, p := range volumes {
		m.Purchases = append(slices.DeleteFunc(m.Purchases, func(q Purchase) bool { return q.ID == p.ID }), p)
	}
}

// Drop takes a purchase off the record.
func (m *Mount) Drop(p Purchase) {
	m.Purchases = slices.DeleteFunc(m.Purchases, func(q Purchase) bool { return q.Order.Token == p.Order.Token })
}

// TerminationDone takes a volume off the list of those whose delete-on-termination is pending.
func (m *Mount) TerminationDone(id string) {
	m.TerminationPending = slices.DeleteFunc(m.TerminationPending, func(other string) bool { return other == id })
}

// MayLeak says whether the instance's end would now leak a volume.
func (m *Mount) MayLeak() bool { return len(m.Purchases) > 0 || len(m.TerminationPending) > 0 }

// ResetForClone drops the volumes and jobs of a record that came with an image. A mount that the settings create,
// and that the image does not have, starts afresh.
func (n *Node) ResetForClone(creates func(path string) bool) {
	n.Changes, n.Refused, n.Kept = nil, nil, nil
	n.Policy, n.OverBudget = api.Policy{}, OverBudget{} // it may be in another cluster
	for path, m := range n.Mounts {
		if creates(path) && (m.UUID == "" || m.Forgotten && m.Origin == Made) {
			n.Mounts[path] = &Mount{Origin: Listed}
			continue
		}
		made := m.Job.Kind == api.EventInit && m.UUID != "" // only the job's end is missing
		m.Cloned, m.Forgotten, m.CacheFailed, m.From = true, m.Forgotten || !m.Live() && !made, false, ""
		m.Job, m.Purchases, m.TerminationPending, m.TerminationSet, m.Replaced = Job{}, nil, nil, nil, time.Time{}
	}
}

// Any says whether some mount's record matches.
func (n *Node) Any(match func(*Mount) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(n.Mounts)), match)
}

// TerminationPending looks at every mount, since several can share a volume group.
func (n *Node) TerminationPending(id string) bool {
	return n.Any(func(m *Mount) bool { return slices.Contains(m.TerminationPending, id) })
}

// HasPurchase says whether some mount has the volume as a purchase.
func (n *Node) HasPurchase(v ebs.Volume) bool {
	return n.Any(func(m *Mount) bool {
		return slices.ContainsFunc(m.Purchases, func(p Purchase) bool { return p.ID == v.ID || p.Order.Token == v.Tags[ebs.TagToken] })
	})
}

// Age is the time since a moment on record. After a clock step backwards it counts the step, so that no wait is endless.
func Age(t time.Time) time.Duration { return time.Since(t).Abs() }

// IDs joins the IDs of purchases for a message.
func IDs(purchases []Purchase) string {
	var ids []string
	for _, p := range purchases {
		ids = append(ids, p.ID)
	}
	return strings.Join(ids, ", ")
}

// Is says whether a disk is the purchase's volume.
func (p Purchase) Is(d lvm.Disk) bool {
	return p.ID != "" && (d.Serial == ebs.Serial(p.ID) || d.Serial == "" && p.XenDevice != "" && d.Path == p.XenDevice)
}

// In says whether the purchase is a physical volume of a group.
func (p Purchase) In(g lvm.Group) bool {
	return slices.ContainsFunc(g.PVs, func(pv lvm.PV) bool { return p.Is(pv.Disk) })
}

// MayExist says whether EC2 may have made the volume.
func (p Purchase) MayExist() bool { return p.ID != "" || !p.Sent.IsZero() }
