package fakeaws

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// FaultKind names a way to misbehave.
type FaultKind string

// The kinds of fault. FaultKinds says what each one does.
const (
	Throttle           FaultKind = "throttle"
	ServerError        FaultKind = "server-error"
	LostReply          FaultKind = "lost-reply"
	Hang               FaultKind = "hang"
	Late               FaultKind = "late"
	Stale              FaultKind = "stale"
	Backward           FaultKind = "backward"
	EmptyPages         FaultKind = "empty-pages"
	Vanish             FaultKind = "vanish"
	SpentToken         FaultKind = "spent-token"
	Quota              FaultKind = "quota"
	NoCapacity         FaultKind = "no-capacity"
	NameTaken          FaultKind = "name-taken"
	StuckAttaching     FaultKind = "stuck-attaching"
	NoSlot             FaultKind = "no-slot"
	Denied             FaultKind = "denied"
	ExpiredCredentials FaultKind = "expired-credentials"
	MetadataDown       FaultKind = "metadata-down"
	ModifyStall        FaultKind = "modify-stall"
	ModifyFail         FaultKind = "modify-fail"
	ModifyLimit        FaultKind = "modify-limit"
)

// FaultInfo describes a kind of fault.
type FaultInfo struct {
	Name    FaultKind `json:"name"`
	Meaning string    `json:"meaning"`
	Actions []string  `json:"actions"` // the EC2 actions that it applies to
}

// FaultKinds lists every kind of fault.
func FaultKinds() []FaultInfo {
	create, attach, modify := []string{"CreateVolume"}, []string{"AttachVolume"}, []string{"ModifyVolume"}
	volumeReads := []string{"DescribeVolumes", "DescribeVolumesModifications", "DescribeSnapshots", "DescribeTags", "DescribeInstances"}
	volumeWrites := []string{"AttachVolume", "DetachVolume", "DeleteVolume", "ModifyVolume", "ModifyInstanceAttribute", "CreateTags"}
	reads := slices.Concat(volumeReads, []string{"DescribeInstanceTypes"})
	writes := slices.Concat(create, volumeWrites)
	all := slices.Concat(writes, reads)
	return []FaultInfo{
		{Throttle, "calls are refused with RequestLimitExceeded", all},
		{ServerError, "calls fail with InternalError and have no effect", all},
		{LostReply, "a call takes effect, and the connection drops before the reply", all},
		{Hang, "a call has no effect, and blocks until the caller gives up or the fault ends", all},
		{Late, "the connection drops, and the call takes effect 20 s later", writes},
		{Stale, "reads show the state of 5 s ago, and newer volumes are NotFound to other calls too", slices.Concat(volumeReads, volumeWrites)},
		{Backward, "every second read shows the state of 5 s ago", volumeReads},
		{EmptyPages, "an empty page with a NextToken comes before each page of a listing", reads},
		{Vanish, "a new volume disappears and its token is spent, as with a bad KMS key", create},
		{SpentToken, "a new client token is refused for good, as if its volume had been deleted", create},
		{Quota, "VolumeLimitExceeded, even on a token that has made a volume", create},
		{NoCapacity, "InsufficientVolumeCapacity", create},
		{NameTaken, "the device name is held by a mapping that no read shows", attach},
		{StuckAttaching, "an attachment stays attaching, and no disk arrives", attach},
		{NoSlot, "AttachmentLimitExceeded", attach},
		{Denied, "UnauthorizedOperation, on dry runs too; denying CreateTags also denies tagging on create", all},
		{ExpiredCredentials, "calls are refused with RequestExpired", all},
		{MetadataDown, "the instance metadata service drops every connection", nil},
		{ModifyStall, "a modification stays modifying, and the disk keeps its size", modify},
		{ModifyFail, "a modification ends as failed, and the disk keeps its size", modify},
		{ModifyLimit, "VolumeModificationRateExceeded", modify},
	}
}

// Fault is a misbehaviour to inject, for the whole account.
//
// What a fault holds (a hung call, a stuck attachment, a stalled modification,
// a taken name) stays held after Count runs out, until For does or the faults
// are cleared.
type Fault struct {
	Kind   FaultKind
	Action string        // "" = every action that the kind applies to
	Count  int           // how many calls it hits; 0 = until cleared
	For    time.Duration // 0 = until cleared
}

type fault struct {
	Fault
	hits    int
	ended   chan struct{}
	resume  []func()        // what it holds up
	names   map[string]bool // NameTaken: the instance and device names that it refused
	showOld map[string]bool // Backward: by caller and action, whether the next read is old
}

// Inject adds a fault to those in force.
func (c *Cloud) Inject(spec Fault) error {
	if err := spec.check(); err != nil {
		return err
	}
	f := &fault{Fault: spec, ended: make(chan struct{}), names: map[string]bool{}, showOld: map[string]bool{}}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = append(c.faults, f)
	if f.For > 0 {
		c.after(f.For, func() { c.endFault(f) })
	}
	return nil
}

func (f Fault) check() error {
	if f.Count < 0 || f.For < 0 {
		return errors.New("a fault's count and duration cannot be negative")
	}
	var names []string
	for _, info := range FaultKinds() {
		switch {
		case info.Name != f.Kind:
			names = append(names, string(info.Name))
		case f.Action == "" || slices.Contains(info.Actions, f.Action):
			return nil
		case slices.Contains(scalingActions(), f.Action) &&
			slices.Contains(info.Actions, "CreateVolume") && slices.Contains(info.Actions, "CreateTags"):
			return nil // what can befall any write to EC2 can befall Auto Scaling
		case len(info.Actions) == 0:
			return fmt.Errorf("fault %s takes no action", f.Kind)
		default:
			return fmt.Errorf("fault %s does not apply to %q: use one of %s", f.Kind, f.Action, strings.Join(info.Actions, ", "))
		}
	}
	return fmt.Errorf("unknown fault %q: use one of %s", f.Kind, strings.Join(names, ", "))
}

// Faults lists those that can still hit a call.
func (c *Cloud) Faults() (active []Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.faults {
		if f.Count == 0 || f.hits < f.Count {
			active = append(active, f.Fault)
		}
	}
	return active
}

// ClearFaults ends every fault. Hung calls lose their connection, stalled
// modifications go on, and so do stuck attachments that were not detached.
func (c *Cloud) ClearFaults() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.faults) > 0 {
		c.endFault(c.faults[0])
	}
}

func (c *Cloud) endFault(f *fault) {
	i := slices.Index(c.faults, f)
	if i < 0 {
		return
	}
	c.faults = slices.Delete(c.faults, i, i+1)
	close(f.ended)
	for _, resume := range f.resume {
		resume()
	}
}

// armed returns a fault of the kind that would hit the action, or nil.
func (c *Cloud) armed(kind FaultKind, action string) *fault {
	for _, f := range c.faults {
		if f.Kind == kind && (f.Action == "" || f.Action == action) && (f.Count == 0 || f.hits < f.Count) {
			return f
		}
	}
	return nil
}

// hit is armed, and counts the hit.
func (c *Cloud) hit(kind FaultKind, action string) *fault {
	f := c.armed(kind, action)
	if f != nil {
		f.hits++
	}
	return f
}

// unlessHeld runs next now, or when f ends if there is an f.
func unlessHeld(f *fault, next func()) {
	if f == nil {
		next()
		return
	}
	f.resume = append(f.resume, next)
}
