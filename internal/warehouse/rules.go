package warehouse

import (
	"fmt"
	"strings"
	"time"
)

// Policy names the way in which the number of groups follows demand.
type Policy string

// The policies.
const (
	Adaptive Policy = "adaptive"
	Headroom Policy = "headroom"
	WaitTime Policy = "wait-time"
)

// Limits on the rules.
const (
	MaxGroups = 200
	MaxSlots  = 10_000
	maxTime   = 30 * 24 * time.Hour
)

// ParsePolicy reads a policy's name in any letter case, with or without its hyphen.
func ParsePolicy(name string) (Policy, error) {
	bare := strings.NewReplacer("-", "", "_", "", " ", "")
	for _, p := range []Policy{Adaptive, Headroom, WaitTime} {
		if strings.EqualFold(bare.Replace(name), bare.Replace(string(p))) {
			return p, nil
		}
	}
	return "", fmt.Errorf("%.40q is not a policy: use adaptive, headroom or wait-time", name)
}

// Rules are the operator's settings for one warehouse. Start from DefaultRules: zero is a value, not a gap.
type Rules struct {
	Policy Policy
	// Slots is how many queries one group runs at once.
	Slots int
	// Min and Max bound the groups. Only a suspension or a pin goes below Min.
	Min, Max int
	// Headroom is the free slots that the headroom policy keeps.
	Headroom int
	// Wait is how long a query may wait before the wait-time policy adds a group.
	Wait time.Duration
	// TargetWait is the mean wait that the adaptive policy aims at.
	TargetWait time.Duration
	// QueryTime is the mean run time that the adaptive policy assumes if the source does not count arrivals.
	QueryTime time.Duration
	// Suspend is how long the warehouse is idle before it goes to no groups. Zero is never.
	Suspend time.Duration
	// Interval is the time between decisions.
	Interval time.Duration
	// StartTime is how long a start is taken to last until one has been seen. StartTimeout is when it has failed.
	StartTime, StartTimeout time.Duration
	// DrainDeadline is how long a drain may last before the group is stopped, queries and all. Zero is for ever.
	DrainDeadline time.Duration
	// StopKept lets a group stop though its nodes have kept mounts.
	StopKept bool
	// ObserveOnly says what would be done, and makes no call.
	ObserveOnly bool
}

// DefaultRules kill no query and lose no kept mount.
func DefaultRules() Rules {
	return Rules{
		Policy: Adaptive, Slots: 2, Min: 1, Max: 5, Headroom: 1,
		Wait: time.Minute, TargetWait: 5 * time.Second, QueryTime: 30 * time.Second,
		Suspend: 5 * time.Minute, Interval: 10 * time.Second,
		StartTime: time.Minute, StartTimeout: 15 * time.Minute,
	}
}

// Validate gives an error that begins with the setting at fault and a colon.
func (r Rules) Validate() error {
	if p, err := ParsePolicy(string(r.Policy)); err != nil {
		return fmt.Errorf("policy: %w", err)
	} else if p != r.Policy {
		return fmt.Errorf("policy: write %q as %s", r.Policy, p)
	}
	for _, n := range []struct {
		key              string
		value, low, high int
	}{
		{"slots", r.Slots, 1, MaxSlots}, {"max_groups", r.Max, 1, MaxGroups},
		{"min_groups", r.Min, 0, MaxGroups}, {"headroom", r.Headroom, 0, MaxSlots},
	} {
		if n.value < n.low || n.value > n.high {
			return fmt.Errorf("%s: %d is not from %d to %d", n.key, n.value, n.low, n.high)
		}
	}
	if r.Min > r.Max {
		return fmt.Errorf("min_groups: %d is above the maximum of %d", r.Min, r.Max)
	}
	for _, t := range []struct {
		key        string
		value, low time.Duration
	}{
		{"wait", r.Wait, 0}, {"target_wait", r.TargetWait, time.Millisecond}, {"query_time", r.QueryTime, time.Millisecond},
		{"suspend", r.Suspend, 0}, {"interval", r.Interval, time.Millisecond}, {"start_time", r.StartTime, 0},
		{"start_timeout", r.StartTimeout, time.Millisecond}, {"drain_deadline", r.DrainDeadline, 0},
	} {
		if t.value < t.low || t.value > maxTime {
			return fmt.Errorf("%s: %s is not from %s to 30 days", t.key, t.value, t.low)
		}
	}
	return nil
}

// staleAfter is the age at which a reading, or the last decision, says nothing of the present.
func (r Rules) staleAfter() time.Duration { return max(3*r.Interval, 30*time.Second) }
