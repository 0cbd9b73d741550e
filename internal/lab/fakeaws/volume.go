package fakeaws

import (
	"maps"
	"time"
)

// States of a volume, of an attachment and of a modification.
const (
	creating  = "creating"
	available = "available"
	inUse     = "in-use"
	deleting  = "deleting"
	deleted   = "deleted"

	attaching = "attaching"
	attached  = "attached"
	detaching = "detaching"
	busy      = "busy"

	modifying  = "modifying"
	optimizing = "optimizing"
	completed  = "completed"
	failed     = "failed"
)

// Volume is the truth about a volume, whatever the API is telling its callers.
type Volume struct {
	ID                  string            `json:"id"`
	SizeGiB             int               `json:"size_gib"`
	State               string            `json:"state"` // creating, available or in-use
	Type                string            `json:"type"`
	IOPS                int               `json:"iops"`
	Throughput          int               `json:"throughput"`
	Encrypted           bool              `json:"encrypted"`
	KMSKey              string            `json:"kms_key"`
	Tags                map[string]string `json:"tags"`
	Instance            string            `json:"instance"`
	Device              string            `json:"device"`
	Attachment          string            `json:"attachment"` // "", attaching, attached, detaching or busy
	DeleteOnTermination bool              `json:"delete_on_termination"`
	Modification        string            `json:"modification"` // "", modifying, optimizing, completed or failed
}

// view is all that can be read about a volume at one moment.
type view struct {
	id          string
	seq         int
	zone        string
	encrypted   bool
	multiAttach bool
	kmsKey      string
	snapshot    string
	born        time.Time
	state       string
	shape
	tags         map[string]string // replaced, never changed: older views share it
	attachment   attachment
	modification modification
}

type attachment struct {
	instance            *Instance // nil = none
	serial              int       // tells a pending step whether its attachment is still the current one
	device, state       string
	since               time.Time
	deleteOnTermination bool
}

type modification struct {
	state      string // "" = never modified
	from, to   shape
	start, end time.Time
}

type volume struct {
	view
	root        bool
	past        []pastView // oldest first
	attachments int
	modifiedAt  []time.Time
	plugged     bool
	pluggedInto []*Instance
	steps       []func() // see inTurn
}

type pastView struct {
	view
	until time.Time
}

// Volumes returns the volumes in creation order, without root volumes and
// without those that are deleted or being deleted.
func (c *Cloud) Volumes() []Volume {
	c.mu.Lock()
	defer c.mu.Unlock()
	out := []Volume{}
	for _, v := range c.all {
		if !v.root && v.live() {
			out = append(out, v.export())
		}
	}
	return out
}

// Root is the instance's root volume.
func (in *Instance) Root() Volume {
	in.cloud.mu.Lock()
	defer in.cloud.mu.Unlock()
	return in.volumes[0].export()
}

// SetDeleteOnTermination changes an attached volume's flag, as an operator would.
func (c *Cloud) SetDeleteOnTermination(volumeID string, on bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	v := c.volumes[volumeID]
	if v == nil {
		return errNoVolume(volumeID)
	}
	if v.attachment.state != attached {
		return refuse("IncorrectState", "Volume '%s' is not attached.", volumeID)
	}
	c.edit(v).attachment.deleteOnTermination = on
	return nil
}

// Move detaches a volume at once, as an operator would, and attaches it to an instance unless that is nil.
// No Host is told.
func (c *Cloud) Move(volumeID string, to *Instance) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	v := c.volumes[volumeID]
	if v == nil || !v.live() {
		return errNoVolume(volumeID)
	}
	if c.endAttachment(v); to == nil {
		return nil
	}
	device := to.freeDevice()
	if err := to.checkAttach(device); err != nil {
		return err
	}
	to.beginAttachment(v, device)
	v.attachment.state = attached
	return nil
}

// Tag sets one of a volume's tags, as an operator would.
func (c *Cloud) Tag(volumeID, key, value string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	v := c.volumes[volumeID]
	if v == nil || !v.live() {
		return errNoVolume(volumeID)
	}
	c.tagVolume(v, map[string]string{key: value})
	return nil
}

func (c *Cloud) newVolume(zone string, encrypted bool, kmsKey string, sh shape, tags map[string]string) *volume {
	v := &volume{view: view{
		id: c.newID("vol"), seq: len(c.all), zone: zone, encrypted: encrypted, kmsKey: kmsKey,
		born: time.Now(), state: creating, shape: sh,
	}}
	v.past = []pastView{{view{state: deleted}, v.born}}
	c.volumes[v.id] = v
	c.all = append(c.all, v)
	c.tagVolume(v, tags)
	return v
}

// edit returns the volume's view for changing, and keeps the old one for stale reads.
func (c *Cloud) edit(v *volume) *view {
	now := time.Now()
	for len(v.past) > 0 && now.Sub(v.past[0].until) > c.opts.Delays.Stale {
		v.past = v.past[1:]
	}
	v.past = append(v.past, pastView{v.view, now})
	return &v.view
}

// backdate makes the volume look to stale reads as if it had always been as it is.
func (v *volume) backdate() { v.past = nil }

// asOf returns the volume as it was lag ago. Before its creation it reads as deleted.
func (v *volume) asOf(lag time.Duration) *view {
	if lag > 0 {
		for i := range v.past {
			if time.Since(v.past[i].until) < lag {
				return &v.past[i].view
			}
		}
	}
	return &v.view
}

func (v *view) live() bool { return v.state != deleting && v.state != deleted }

func (a attachment) instanceID() string {
	if a.instance == nil {
		return ""
	}
	return a.instance.ID
}

func (v *view) export() Volume {
	return Volume{
		ID: v.id, SizeGiB: v.sizeGiB, State: v.state, Type: v.volumeType, IOPS: v.iops, Throughput: v.throughput,
		Encrypted: v.encrypted, KMSKey: v.kmsKey, Tags: maps.Clone(v.tags),
		Instance: v.attachment.instanceID(), Device: v.attachment.device, Attachment: v.attachment.state,
		DeleteOnTermination: v.attachment.deleteOnTermination, Modification: v.modification.state,
	}
}

func errNoVolume(id string) error {
	return refuse("InvalidVolume.NotFound", "The volume '%s' does not exist.", id)
}
