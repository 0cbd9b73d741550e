// Package api holds the wire types and typed clients that Highwater's programs share.
package api

import (
	"slices"
	"time"
)

// Status is everything that an agent knows about its node.
type Status struct {
	Version     string      `json:"version"`
	Instance    Instance    `json:"instance"`
	ObserveOnly bool        `json:"observe_only"`
	Mounts      []Mount     `json:"mounts"`
	Conditions  []Condition `json:"conditions"` // of the node; each mount has its own
	// Policy is nil unless the node accepts central policy.
	Policy *PolicyStatus `json:"policy,omitempty"`
}

// Instance is empty until instance metadata has answered.
type Instance struct {
	ID   string `json:"id"`
	Type string `json:"type"`
	Zone string `json:"zone"`
}

// Mount is one watched filesystem.
type Mount struct {
	Path       string `json:"path"`
	Filesystem string `json:"filesystem"`
	VG         string `json:"vg"`
	LV         string `json:"lv"`
	// Device is its disk or partition, if it is not on LVM.
	Device  string `json:"device,omitempty"`
	Adopted bool   `json:"adopted"`
	Paused  bool   `json:"paused"`
	// Usage is nil while the mount cannot be read.
	Usage    *Usage `json:"usage"`
	MaxBytes Size   `json:"max_bytes"`
	// Activity is the step in progress, or empty.
	Activity string `json:"activity,omitempty"`
	// Volumes is nil until EC2 has answered.
	Volumes     []Volume `json:"volumes"`
	MonthlyCost float64  `json:"monthly_cost_usd"`
	// Spare is nil while use or the volumes are unknown.
	Spare *Spare `json:"spare,omitempty"`
	// Stripes is how many volumes a growth adds together, if that is more than one.
	Stripes int `json:"stripes,omitempty"`
	// InstanceStore is nil unless the mount uses the instance's own disks.
	InstanceStore *InstanceStore `json:"instance_store,omitempty"`
	Conditions    []Condition    `json:"conditions"`
	// Settings says where each value comes from. The server has only those that a policy can set, and that are not the usual built-in value.
	Settings []Setting `json:"settings,omitempty"`
}

// Place names what the mount lies on, or is empty while that is unknown.
func (m Mount) Place() string {
	if m.VG == "" {
		return m.Device
	}
	return m.VG + "/" + m.LV
}

// Spare is the paid space that the mount's present use does not need.
type Spare struct {
	Bytes       Size    `json:"bytes"`
	MonthlyCost float64 `json:"monthly_cost_usd"`
	// Blocked is why agentctl shrink cannot give it back, or empty.
	Blocked string `json:"blocked,omitempty"`
	// NeedsMove means that agentctl move --shrink would end that block.
	NeedsMove bool `json:"needs_move,omitempty"`
	// Automatic means that the agent gives space back by itself.
	Automatic bool `json:"automatic,omitempty"`
}

// The uses of instance store.
const (
	StoreScratch = "scratch"
	StoreCache   = "cache"
)

// InstanceStore is the local disks under a mount.
type InstanceStore struct {
	// Use is StoreScratch or StoreCache.
	Use string `json:"use"`
	// Disks is zero while a cache has none.
	Disks int  `json:"disks"`
	Bytes Size `json:"bytes"`
}

// Usage is one reading. Used is Size minus Free, so reserved blocks count as used.
type Usage struct {
	Size       Size    `json:"size_bytes"`
	Used       Size    `json:"used_bytes"`
	Free       Size    `json:"free_bytes"`
	Inodes     int64   `json:"inodes"`
	InodesUsed int64   `json:"inodes_used"`
	Rate       float64 `json:"rate_bytes_per_second"`
	// SecondsToFull is nil while the mount is not filling.
	SecondsToFull *float64 `json:"seconds_to_full"`
}

// Percent is the share of the filesystem in use, from 0 to 100.
func (u Usage) Percent() float64 { return 100 * float64(u.Used) / float64(u.Size) }

// Volume is an EBS volume under a mount.
type Volume struct {
	ID         string `json:"id"`
	Device     string `json:"device"`
	Type       string `json:"type"`
	GiB        int    `json:"size_gib"`
	IOPS       int    `json:"iops,omitempty"`
	Throughput int    `json:"throughput,omitempty"`
	Ours       bool   `json:"ours"`
	// Undecided means that DeleteOnTermination says nothing yet: the agent has still to set it, or has only just.
	Undecided           bool    `json:"undecided,omitempty"`
	DeleteOnTermination bool    `json:"delete_on_termination"`
	MonthlyCost         float64 `json:"monthly_cost_usd"`
}

// Attached is an EBS volume of the node, watched or not.
type Attached struct {
	Volume
	// Disk is the kernel's name for it.
	Disk string `json:"disk"`
	// Fixed is why its kind rules out growth in place, or empty.
	Fixed string `json:"fixed,omitempty"`
	// KMSKey is empty unless it is encrypted.
	KMSKey string `json:"kms_key,omitempty"`
}

// Severity says how soon a condition needs a person.
type Severity string

// The severities, mildest first.
const (
	Info     Severity = "info"
	Warning  Severity = "warning"
	Critical Severity = "critical"
)

// Rank orders severities, and is the exit code that monitoring plugins use for each.
func (s Severity) Rank() int { return max(0, slices.Index([]Severity{Info, Warning, Critical}, s)) }

// Condition is something that is wrong or unusual now. It clears by itself when its cause ends.
type Condition struct {
	Name     string    `json:"name"`
	Severity Severity  `json:"severity"`
	Cause    string    `json:"cause"`
	Cure     string    `json:"cure"`
	Since    time.Time `json:"since"`
}

// ConditionHeld is that of a mount whose writers wait for a growth.
const ConditionHeld = "held"

// Held is the mount's condition held, if it has that.
func (m Mount) Held() (Condition, bool) {
	if i := slices.IndexFunc(m.Conditions, func(c Condition) bool { return c.Name == ConditionHeld }); i >= 0 {
		return m.Conditions[i], true
	}
	return Condition{}, false
}

// Worst is the highest severity on the node and its mounts.
func (s Status) Worst() Severity {
	all := slices.Clone(s.Conditions)
	for _, m := range s.Mounts {
		all = append(all, m.Conditions...)
	}
	worst := Info
	for _, c := range all {
		if c.Severity.Rank() > worst.Rank() {
			worst = c.Severity
		}
	}
	return worst
}

// Check is one line of the doctor's report.
type Check struct {
	Name   string  `json:"name"`
	Result Outcome `json:"result"`
	Detail string  `json:"detail"`
	Cure   string  `json:"cure,omitempty"`
}

// Outcome is the result of a Check.
type Outcome string

// The outcomes of a check.
const (
	Passed   Outcome = "ok"
	Unproven Outcome = "unproven"
	Failed   Outcome = "failed"
)
