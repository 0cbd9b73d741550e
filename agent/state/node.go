// Package state is what the agent remembers across restarts, and how it is stored on a full disk.
package state

import (
	"slices"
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
	// Kept is when the operator asked to keep a volume group, which reads of its flags may not show yet.
	Kept map[string]time.Time `json:"kept,omitempty"`
	// Resting is when EC2 last refused to change a volume.
	Resting map[string]time.Time `json:"resting,omitempty"`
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
	// UUID is empty until the logical volume has been seen mounted.
	UUID   string `json:"uuid,omitempty"`
	Paused bool   `json:"paused,omitempty"`
	// Forgotten keeps the record only to finish cleaning up, or to overrule the settings file's list.
	Forgotten bool `json:"forgotten,omitempty"`
	// Stripes is that of a mount that init made. It is settings.AutoStripes until EC2 has told the bandwidth.
	Stripes int `json:"stripes,omitempty"`
	// Store is how the mount uses instance store, if it does, and StoreDisks how many disks it began with.
	Store      string `json:"store,omitempty"`
	StoreDisks int    `json:"store_disks,omitempty"`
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
	// Settings were given to init or adopt.
	Settings map[string]string `json:"settings,omitempty"`

	Job *Job `json:"job,omitempty"`
	// Purchases are the volumes, or possible volumes, that are not known to be in the volume group.
	Purchases []Purchase `json:"purchases,omitempty"`
	// Unflagged are the volumes whose delete-on-termination flag is still ours to decide. No other flag is ever set.
	Unflagged []string `json:"unflagged,omitempty"`
	// Flagged is when a flag was set, kept while reads may still show the old value.
	Flagged map[string]time.Time `json:"flagged,omitempty"`
}

// Job is the goal that a mount's reconciler works towards.
type Job struct {
	ID      string        `json:"id"`
	Kind    api.EventKind `json:"kind"`
	Started time.Time     `json:"started"`
	Cause   api.Cause     `json:"cause"`
	// Target is the size of the logical volume.
	Target int64 `json:"target,omitempty"`
	// FromSize and FromSpan are the filesystem's size at the start, without and with its overhead.
	FromSize int64 `json:"from_size,omitempty"`
	FromSpan int64 `json:"from_span,omitempty"`
	// Keep is for the first volumes; later ones take after them.
	Keep bool `json:"keep,omitempty"`
	// Disks are the blank ones that an init begins on instead of buying, or the instance store that a destroy frees.
	Disks []lvm.Disk `json:"disks,omitempty"`
	// Replaces is the volume group that an init has still to remove, because its instance store was wiped.
	Replaces string `json:"replaces,omitempty"`
	// ReplacesUUID is that group's logical volume, by which fstab names it.
	ReplacesUUID string `json:"replaces_uuid,omitempty"`
	// Changes are the volumes, one for each stripe, that the job has asked to grow in place, and Arrived those that have.
	// AttachOnly means that it has given up on them.
	Changes    []string `json:"changes,omitempty"`
	Arrived    []string `json:"arrived,omitempty"`
	AttachOnly bool     `json:"attach_only,omitempty"`
	// Smaller is the size in GiB of each volume that a shrink attaches first, and Moves about how many bytes it moves.
	Smaller int   `json:"smaller,omitempty"`
	Moves   int64 `json:"moves,omitempty"`
	// CalledOff is why a shrink is being undone.
	CalledOff string `json:"called_off,omitempty"`
	// Volumes have joined the group, or have grown, for this job, which then buys no more.
	Volumes []string `json:"volumes,omitempty"`
	// Doomed are the volumes that the job may delete, once they are out of the group.
	Doomed []Purchase `json:"doomed,omitempty"`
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

// Live is false while the mount is being made or destroyed.
func (m *Mount) Live() bool {
	return m.Job == nil || m.Job.Kind == api.EventGrow || m.Job.Kind == api.EventShrink
}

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

// CallOff marks a shrink, if there is one, to be undone.
func (m *Mount) CallOff(why string) {
	if m.Job != nil && m.Job.Kind == api.EventShrink && m.Job.CalledOff == "" {
		m.Job.CalledOff = why
	}
}

// Condemn lists volumes that have left the group for deletion, each once.
func (m *Mount) Condemn(doomed []Purchase) {
	for _, p := range doomed {
		m.Purchases = append(slices.DeleteFunc(m.Purchases, func(q Purchase) bool { return q.ID == p.ID }), p)
	}
}

// Drop takes a purchase off the record.
func (m *Mount) Drop(p Purchase) {
	m.Purchases = slices.DeleteFunc(m.Purchases, func(q Purchase) bool { return q.Order.Token == p.Order.Token })
}

// Decided takes a volume off the list of those whose flag is open.
func (m *Mount) Decided(id string) {
	m.Unflagged = slices.DeleteFunc(m.Unflagged, func(other string) bool { return other == id })
}

// Exposed says whether the instance's end would now leak a volume.
func (m *Mount) Exposed() bool { return len(m.Purchases) > 0 || len(m.Unflagged) > 0 }

// MayExist says whether EC2 may have made the volume.
func (p Purchase) MayExist() bool { return p.ID != "" || !p.Sent.IsZero() }

// History is the newest events, oldest first.
type History struct {
	Events []api.Event `json:"events"`
}

const (
	// MaxEvents is the length of the history, and so the most that can wait for the central service.
	MaxEvents = 300
	// maxMessage keeps a full history within a ledger.
	maxMessage = 600
)

// Add records an event, unless it is there already.
func (h *History) Add(e api.Event) {
	if slices.ContainsFunc(h.Events, func(old api.Event) bool { return old.ID == e.ID }) {
		return
	}
	if text := []rune(e.Message); len(text) > maxMessage {
		e.Message = string(text[:maxMessage]) + "…"
	}
	h.Events = append(h.Events[max(0, len(h.Events)-MaxEvents+1):], e)
}
