package replay

import (
	"math"

	"highwater/internal/api"
)

// Fixed is the size of the smallest single disk, no smaller than the first volume, that never passes 90% used.
func Fixed(t Trace, initial int64) int64 {
	return max(initial, int64(math.Ceil(float64(t.Peak())/ceiling/api.GiB))*api.GiB)
}

// attacher is a disk that grows by one volume at a time.
type attacher struct {
	changes []Change
	size    int64
	latency float64
}

func (a *attacher) volumes() int { return 1 + len(a.changes) }

func (a *attacher) busy(now float64) bool {
	return len(a.changes) > 0 && now < a.changes[len(a.changes)-1].Ready
}

func (a *attacher) attach(now float64, gib int) {
	a.changes = append(a.changes, Change{KindAttach, a.volumes(), now, now + a.latency, gib})
	a.size += int64(gib) * api.GiB
}

// Autoscale models the default rules of awslabs/amazon-ebs-autoscale: a threshold and a step
// that both rise with the number of volumes, checked every 2 s.
func Autoscale(t Trace, o Options) []Change {
	const interval, maxVolumes, maxSize = 2, 16, 8000 * api.GiB
	disk, use := attacher{size: o.Initial, latency: o.Latency.Seconds()}, t.Cursor()
	for now := 0.0; now <= t.Seconds() && disk.volumes() < min(maxVolumes, o.Slots) && disk.size <= maxSize; now += interval {
		threshold, gib := autoscaleStep(disk.volumes())
		if limit := threshold * float64(disk.size); float64(use.Used(now)) >= limit {
			if !disk.busy(now) {
				disk.attach(now, gib)
			}
		} else if ahead := *use; float64(ahead.Used(use.straightUntil())) < limit {
			now = max(now, interval*math.Floor(use.straightUntil()/interval))
		}
	}
	return disk.changes
}

func autoscaleStep(volumes int) (threshold float64, gib int) {
	switch {
	case volumes <= 3:
		return 0.5, 150
	case volumes <= 6:
		return 0.8, 300
	case volumes <= 10:
		return 0.9, 1000
	}
	return 0.9, 1500
}

// Qubole models Qubole's default rules, checked every 30 s: add a volume like the first when under 25% and under
// 100 GiB is free, or when the rate of the last five intervals would fill the disk within one more and 600 s.
func Qubole(t Trace, o Options) []Change {
	const interval, window, horizon, freeShare, freeBytes = 30, 5 * 30, 30 + 600, 0.25, 100 * api.GiB
	disk, use, past := attacher{size: o.Initial, latency: o.Latency.Seconds()}, t.Cursor(), t.Cursor()
	for now := 0.0; now <= t.Seconds() && disk.volumes() < o.Slots; now += interval {
		used, since := use.Used(now), max(0, now-window)
		free, rate := float64(disk.size-used), float64(used-past.Used(since))/max(interval, now-since)
		if !disk.busy(now) && (free < min(freeShare*float64(disk.size), freeBytes) || rate*horizon > free) {
			disk.attach(now, api.Size(o.Initial).WholeGiB())
		}
	}
	return disk.changes
}
