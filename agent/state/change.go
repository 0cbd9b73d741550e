package state

import (
	"maps"
	"slices"
	"time"

	"highwater/internal/api"
	"highwater/lvm"
)

// Change is a growth of one volume in place. It is kept for as long as it counts towards EC2's daily limit,
// of which EC2 itself tells nothing, and for as long as its space may still arrive.
type Change struct {
	Volume string `json:"volume"`
	// Device is for Xen, where a disk has no serial.
	Device string    `json:"device"`
	GiB    int       `json:"gib"`
	At     time.Time `json:"at"`
	// Sent means that a call may have reached EC2, and Accepted that one did.
	Sent     bool `json:"sent,omitempty"`
	Accepted bool `json:"accepted,omitempty"`
	// Open means that the device does not show the size yet, and still may.
	Open bool `json:"open,omitempty"`
}

// OpenChange finds the change to a volume whose space may still arrive.
func (n *Node) OpenChange(volume string) *Change {
	if i := slices.IndexFunc(n.Changes, func(c Change) bool { return c.Open && c.Volume == volume }); i >= 0 {
		return &n.Changes[i]
	}
	return nil
}

// Ages says how long ago each change to a volume was.
func (n *Node) Ages(volume string) (ages []time.Duration) {
	for _, c := range n.Changes {
		if c.Volume == volume {
			ages = append(ages, Age(c.At))
		}
	}
	return ages
}

// Refuse notes that EC2 has refused a change to a volume, and forgets refusals that are a day old.
func (n *Node) Refuse(volume string, now time.Time) {
	if n.Refused == nil {
		n.Refused = map[string]time.Time{}
	}
	maps.DeleteFunc(n.Refused, func(_ string, at time.Time) bool { return now.Sub(at) > 24*time.Hour })
	n.Refused[volume] = now
}

// Is says whether a disk is the change's volume.
func (c Change) Is(d lvm.Disk) bool { return Purchase{ID: c.Volume, XenDevice: c.Device}.Is(d) }

// Arrived says whether a disk shows the change's size.
func (c Change) Arrived(d lvm.Disk) bool { return c.Is(d) && d.Size >= int64(c.GiB)*api.GiB }

// Pending lists the open changes to a group's volumes, and the space that they would bring.
func (n *Node) Pending(g lvm.Group) (open []Change, bytes int64) {
	for _, c := range n.Changes {
		for _, d := range lvm.DisksOf(g.PVs) {
			if c.Open && c.Is(d) {
				open, bytes = append(open, c), bytes+max(0, int64(c.GiB)*api.GiB-d.Size)
			}
		}
	}
	return open, bytes
}
