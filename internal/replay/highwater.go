package replay

import (
	"math"
	"time"

	"highwater/agent/plan"
	"highwater/ebs"
	"highwater/trend"
)

// Play is what the daemon would have done. Releases that a burst called off are no changes.
type Play struct {
	Changes   []Change
	CalledOff []CalledOff
	Holds     []Hold
}

// Highwater plays the daemon's policy over a trace, one reading a second, but for the seconds in which nothing can happen.
// The policy learns the latency only as the daemon does, from the growths that have ended.
func Highwater(t Trace, o Options) Play {
	n := &node{Options: o, spec: o.Settings.Volume.Over(ebs.DefaultSpec()), size: o.Initial, lead: trend.Lead(nil), changes: []Change{}}
	n.volumes = []volume{{gib: int((o.Initial + 1<<30 - 1) >> 30)}}
	n.burst = n.spec.Speed(n.volumes[0].gib)
	n.layout = []stretch{{0, o.Initial}}
	cursor, holder := t.Cursor(), holder{limit: o.Settings.MaxHold.Seconds(), holds: []Hold{}}
	for now := 0.0; now <= t.Seconds(); now++ {
		used := cursor.Used(now)
		n.step(now, used)
		if arrives, size, coming := n.awaited(); coming {
			s := n.situation(used)
			s.Size = size
			holder.step(now, arrives, s)
		} else if n.shrink == nil {
			now = n.skip(now, cursor)
		}
	}
	if s := n.shrink; s != nil && s.started && math.IsInf(s.triggered, 1) {
		n.record(s)
	}
	return Play{n.changes, n.calledOff, holder.holds}
}

type volume struct {
	// gib is zero once it is released.
	gib     int
	changed []float64
	// idle is when EC2 takes another change.
	idle float64
}

// node is a mount's loop reduced to its timing: one job at a time, and a stalled change turns it to attaching.
type node struct {
	Options
	spec    ebs.Spec
	meter   trend.Meter
	volumes []volume
	changes []Change
	// arrived counts the changes that are part of size.
	arrived int
	size    int64
	burst   float64
	seen    []time.Duration
	lead    time.Duration
	// started is when the job began, and stalls when it gives up on its change.
	started, stalls float64

	policy    trend.ShrinkPolicy
	layout    []stretch
	shrink    *shrink
	calledOff []CalledOff
	// gone counts the released volumes.
	gone int
	// asks is when the policy is next asked about a shrink.
	asks float64
	// refusedUntil is when EC2 next allows what it would not sell, and skipsFrom when a skip is next tried.
	refusedUntil, skipsFrom float64
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func (n *node) step(now float64, used int64) {
	n.collect(now)
	n.meter.Add(seconds(now), used)
	if n.Settings.Shrink {
		n.policy.Add(seconds(now), used)
	}
	if n.shrink != nil && n.shrinking(now, used) {
		return
	}
	if n.arrived < len(n.changes) {
		if now >= n.stalls && n.Settings.Strategy == trend.Auto {
			waited := int64(n.changes[n.arrived].GiB) << 30
			n.buy(now, waited, n.size+waited, trend.Attach)
		}
		return
	}
	s := n.situation(used)
	if v := plan.Check(n.Settings, s, false); v.Trigger == "" {
		n.offer(now, s)
	} else if n.mayBuy(now) {
		n.started = now
		n.buy(now, v.Need, n.size, n.Settings.Strategy)
	}
}

func (n *node) mayBuy(now float64) bool {
	return n.size+1<<30 <= n.Settings.MaxSize && now >= n.refusedUntil
}

// nextAllowed is the first time at which a volume's wait ends, or one of its changes stops counting against the day's.
func (n *node) nextAllowed(now float64) float64 {
	next := math.Inf(1)
	for _, v := range n.volumes {
		ends := []float64{v.idle}
		for _, at := range v.changed {
			ends = append(ends, at+trend.ChangeWindow.Seconds()+1)
		}
		for _, at := range ends {
			if at > now {
				next = min(next, at)
			}
		}
	}
	return next
}

func (n *node) situation(used int64) trend.Situation {
	return trend.Situation{
		Size: n.size, Used: used, Rate: n.meter.Rate(), Peak: n.meter.Peak(), Step: n.meter.Step(), Burst: n.burst, Lead: n.lead,
	}
}

// awaited is when the space that a trigger has asked for arrives, and the size until then.
func (n *node) awaited() (arrives float64, size int64, coming bool) {
	if s := n.shrink; s != nil {
		return s.triggered + trend.AbortDelay.Seconds(), n.size - s.bytes, !math.IsInf(s.triggered, 1)
	} else if n.arrived < len(n.changes) {
		return n.changes[n.arrived].Ready, n.size, true
	}
	return 0, 0, false
}

func (n *node) collect(now float64) {
	for n.arrived < len(n.changes) && n.changes[n.arrived].Ready <= now {
		c := n.changes[n.arrived]
		n.size += int64(c.GiB) << 30
		n.extend(stretch{c.Volume, int64(c.GiB) << 30})
		n.burst = max(n.burst, n.spec.Speed(n.volumes[c.Volume].gib))
		if n.arrived++; n.arrived == len(n.changes) {
			n.seen = append(n.seen, seconds(c.Ready-n.started))
			n.lead, n.refusedUntil = trend.Lead(n.seen), 0
			if n.shrink == nil {
				n.policy.Grew(seconds(now))
			}
		}
	}
}

func (n *node) room(paid int64, strategy trend.Strategy, ready []trend.Volume) trend.Room {
	held := len(n.volumes) - n.gone
	return plan.Mount{
		Settings: n.Settings, Spec: n.spec, Paid: paid, Max: n.Settings.MaxSize, Volumes: held, FreeSlots: n.Slots - held,
		Strategy: strategy, Ready: ready, Rate: n.meter.Rate(), MeanRate: n.meter.Mean(), CanShrink: true,
	}.Room()
}

func (n *node) buy(now float64, need, paid int64, strategy trend.Strategy) {
	n.stalls = math.Inf(1)
	var ready []int
	var described []trend.Volume
	for i, v := range n.volumes {
		var ages []time.Duration
		for _, at := range v.changed {
			ages = append(ages, seconds(now-at))
		}
		bought := ebs.Volume{GiB: v.gib, Spec: n.spec}
		if d, allowed := plan.Enlargeable(bought, ages); v.gib > 0 && allowed && now >= v.idle && bought.Fixed() == "" {
			ready, described = append(ready, i), append(described, d)
		}
	}
	room := n.room(paid, strategy, described)
	p, err := room.Plan(need)
	if err != nil {
		n.refusedUntil = n.nextAllowed(now)
		return
	}
	c := Change{Kind: KindAttach, Ordered: now, Ready: now + n.Latency.Seconds(), GiB: p.GiB}
	if p.InPlace {
		c.Kind, c.Volume = KindModify, ready[p.Volume]
		v := &n.volumes[c.Volume]
		v.gib, v.changed = v.gib+p.GiB, append(v.changed[max(0, len(v.changed)-trend.MaxChanges):], now)
		v.idle = c.Ready + trend.Cooldown(v.gib).Seconds()
		n.changes, n.stalls = append(n.changes, c), now+trend.Stall(n.lead).Seconds()
		return
	}
	for range p.Count {
		c.Volume = len(n.volumes)
		n.changes, n.volumes = append(n.changes, c), append(n.volumes, volume{gib: p.GiB})
	}
}
