package agent

import (
	"time"

	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

// storeSpeed is about what one disk of instance store can write, in bytes per second.
const storeSpeed = 500 * api.MiB

// verdict asks the policy about a reading.
func (m *mount) verdict(u lvm.Usage) trend.Verdict {
	if !m.shrinking() {
		return m.settings().Policy.Check(m.situation(u))
	}
	s := m.situation(u)
	s.Lead += trend.AbortDelay
	return m.guard().Check(s)
}

// guard is the policy for shrinking, which is safe only with both triggers.
func (m *mount) guard() trend.Policy {
	p := m.settings().Policy
	p.Fixed, p.Trend = true, true
	return p
}

func (m *mount) situation(u lvm.Usage) trend.Situation {
	r := m.gauge.get()
	s := trend.Situation{
		Size: u.Size, Used: u.Used, Inodes: u.Inodes, InodesUsed: u.InodesUsed,
		MetadataUsed: u.MetadataUsed, MetadataFree: u.MetadataFree, MetadataRate: r.metadataRate,
		Rate: r.rate, Peak: r.peak, InodeRate: r.inodeRate, Burst: m.burst(), Lead: m.lead(),
	}
	if limits := m.limits.Load(); limits != nil {
		s.Bandwidth = limits.Bandwidth
	}
	if r := m.record(); r.Store == api.StoreScratch { // which EBS's bandwidth does not bind
		s.Burst = max(s.Burst, storeSpeed*float64(r.StoreDisks))
		s.Bandwidth = max(s.Bandwidth, 2*s.Burst)
	}
	return s
}

type knownBurst struct {
	group    *lvm.Group
	attached *[]ebs.Volume
	speed    float64
}

// burst is how fast the fastest of the mount's volumes, or a stripe of them, can be written to.
// Every sample needs it, so it is worked out only when the volumes have changed.
func (m *mount) burst() float64 {
	g, attached := m.group.Load(), m.attached.Load()
	if known := m.knownBurst.Load(); known != nil && known.group == g && known.attached == attached {
		return known.speed
	}
	speed := ebs.DefaultSpec().Speed(0)
	if g != nil {
		members, _ := m.members(*g, m.lastDescribed())
		for i, v := range members {
			if i == 0 || v.Spec.Speed(v.GiB) > speed {
				speed = v.Spec.Speed(v.GiB)
			}
		}
		if lv, ok := g.LV(m.record().LV); ok {
			speed *= float64(m.stripesOf(lv))
		}
	}
	m.knownBurst.Store(&knownBurst{g, attached, speed})
	return speed
}

type knownLead struct {
	history *state.History
	lead    time.Duration
}

// lead follows the growths in the node's history that waited for EC2.
func (a *Agent) lead() time.Duration {
	history := a.history.Get()
	if known := a.knownLead.Load(); known != nil && known.history == history {
		return known.lead
	}
	var seen []time.Duration
	for _, e := range history.Events {
		if e.Kind == api.EventGrow && len(e.Volumes) > 0 {
			seen = append(seen, time.Duration(e.Seconds*float64(time.Second)))
		}
	}
	lead := trend.Lead(seen)
	a.knownLead.Store(&knownLead{history, lead})
	return lead
}
