// Package plan applies a mount's settings and EBS's limits to the policies in trend. It does no I/O and reads no clock,
// and the daemon and a replay both decide through it.
package plan

import (
	"slices"
	"time"

	"highwater/agent/settings"
	"highwater/ebs"
	"highwater/trend"
)

// Check says whether a mount must grow, or while it is shrinking, whether the shrink must be aborted.
func Check(s settings.Mount, now trend.Situation, shrinking bool) trend.Verdict {
	if !shrinking {
		return s.Policy.Check(now)
	}
	now.Lead += trend.AbortDelay
	return ForShrinking(s).Check(now)
}

// ForShrinking is the policy with both triggers on: only then is a shrink safe.
func ForShrinking(s settings.Mount) trend.Policy {
	s.Policy.Fixed, s.Policy.Trend = true, true
	return s.Policy
}

// Enlargeable describes a volume to the policy, given how long ago each of its changes was, and says whether EC2's
// daily limit allows another.
func Enlargeable(v ebs.Volume, ages []time.Duration) (described trend.Volume, allowed bool) {
	_, largest := v.Spec.Sizes()
	recent := slices.DeleteFunc(slices.Clone(ages), func(age time.Duration) bool { return age > trend.ChangeWindow })
	return trend.Volume{GiB: v.GiB, MaxGiB: largest, Changes: recent}, len(recent) < trend.MaxChanges
}

// Mount is a mount that is about to buy.
type Mount struct {
	Settings settings.Mount
	// Spec is that of a new volume.
	Spec ebs.Spec
	// Paid is the bytes that it has, or will have from changes that are under way. Max is the most that it may have.
	Paid, Max int64
	// Stripes is zero for one.
	Stripes int
	// Volumes is how many it has, and FreeSlots how many more the instance takes.
	Volumes, FreeSlots int
	// Sharers is how many mounts share those slots. Zero gives this one all.
	Sharers int
	// Strategy is what is open to this purchase, and Ready the volumes or sets of stripes that EC2 would enlarge now.
	Strategy trend.Strategy
	Ready    []trend.Volume
	// Rate is the fill rate, and MeanRate that of the last minutes, in bytes per second.
	Rate, MeanRate float64
	// CanShrink says whether its filesystem and layout can.
	CanShrink bool
}

func (m Mount) slots() int { return min(m.FreeSlots, max(m.FreeSlots/max(1, m.Sharers), m.Stripes, 1)) }

// Capped says whether max_volumes allows fewer volumes than the slots do.
func (m Mount) Capped() bool {
	return m.Settings.MaxVolumes > 0 && m.Settings.MaxVolumes-m.Volumes < m.slots()
}

// Room is what the mount may buy.
func (m Mount) Room() trend.Room {
	room := trend.Room{
		Size: m.Paid, Max: m.Max, Slots: m.slots(), Stripes: m.Stripes, Strategy: m.Strategy, Ready: m.Ready,
		Rate: m.Rate, MeanRate: m.MeanRate,
		WorthGiB: m.Spec.WorthGiB(int(m.Paid>>30) / max(1, m.Stripes)), Shrinks: m.Settings.Shrink && m.CanShrink,
	}
	room.MinGiB, room.MaxGiB = m.Spec.Sizes()
	if m.Capped() {
		room.Slots = max(0, m.Settings.MaxVolumes-m.Volumes)
	}
	return room
}
