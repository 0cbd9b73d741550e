package state

import (
	"time"

	"highwater/internal/api"
	"highwater/lvm"
)

// The triggers of a job that are not the policy's.
const (
	Manual = "manual"
	// Recovery is for what the agent has found left over, Declared for a mount that the settings create.
	Recovery = "recovery"
	Declared = "settings"
	LowUse   = "low-use"
	// Unmapped is for space that the filesystem can use, and that lies in a hole of its logical volume.
	Unmapped = "unmapped"
)

// Job is what a mount's loop works towards. The zero value is no job.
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
	// Volumes have joined the group, or have grown, for this job, which then buys no more.
	Volumes []string `json:"volumes,omitempty"`
	// Disks are the blank ones that an init begins on instead of buying, or the instance store that a destroy frees.
	Disks []lvm.Disk `json:"disks,omitempty"`
	// ToDelete are the volumes that the job may delete, once they are out of the group.
	ToDelete []Purchase `json:"doomed,omitempty"`

	Growth
	Creation
	Shrink
}

// Growth is what only a growth records.
type Growth struct {
	// Changes are the volumes, one for each stripe, that it has asked to grow in place, and Arrived those that have.
	Changes []string `json:"changes,omitempty"`
	Arrived []string `json:"arrived,omitempty"`
	// AttachOnly means that it has given up on them.
	AttachOnly bool `json:"attach_only,omitempty"`
	// Maps means that it is to map holes, whatever max_size says and whatever the state of the filesystem.
	Maps bool `json:"maps,omitempty"`
	// LastResort means that it attaches to a mount that should have stayed on one volume.
	LastResort bool `json:"last_resort,omitempty"`
}

// Creation is what only an init records.
type Creation struct {
	// Keep is for the first volumes; later ones take after them.
	Keep bool `json:"keep,omitempty"`
	// Replaces is the volume group that it has still to remove, because its instance store was wiped.
	Replaces string `json:"replaces,omitempty"`
}

// Shrink is what only a shrink records.
type Shrink struct {
	// Smaller is the size in GiB of each volume that it attaches first, and Moves about how many bytes it moves.
	Smaller int   `json:"smaller,omitempty"`
	Moves   int64 `json:"moves,omitempty"`
	// Aborted is why it is being undone.
	Aborted string `json:"called_off,omitempty"`
}

// IsZero keeps what is written to an ended job out of the stored record.
func (j Job) IsZero() bool { return j.Kind == "" }

// Active says whether there is a job.
func (j Job) Active() bool { return !j.IsZero() }

// Automatic says whether the job is a growth that any amount satisfies, and that lapses with its need.
func (j Job) Automatic() bool {
	return j.Kind == api.EventGrow && j.Cause.Trigger != Manual && !j.Maps
}
