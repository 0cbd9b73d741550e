package mount

import (
	"sync/atomic"

	"highwater/agent/job"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
)

// localDiskSpeed is about what one disk of instance store can write, in bytes per second.
const localDiskSpeed = 500 * api.MiB

// speeds knows how fast a mount can be written to. Every sample needs that, so it is worked out only when the volumes have changed.
type speeds struct {
	env   *job.Env
	known atomic.Pointer[knownBurst]
}

type knownBurst struct {
	group *lvm.Group
	// first tells EC2's answers apart.
	first *ebs.Volume
	burst float64
}

func (s *speeds) get() (burst, bandwidth float64) {
	if burst = s.burst(); s.env.Instance.Limits() != nil {
		bandwidth = s.env.Instance.Limits().Bandwidth
	}
	if m := s.env.Record.Get(); m.InstanceStore == api.StoreScratch { // which EBS's bandwidth does not bind
		burst = max(burst, localDiskSpeed*float64(m.LocalDisks))
		bandwidth = max(bandwidth, 2*burst)
	}
	return burst, bandwidth
}

// burst is the speed of the fastest of the mount's volumes, or of a stripe of them.
func (s *speeds) burst() float64 {
	now, attached := knownBurst{group: s.env.Layouts.LastGroup(), burst: ebs.DefaultSpec().Speed(0)}, s.env.Instance.Described()
	if len(attached) > 0 {
		now.first = &attached[0]
	}
	if known := s.known.Load(); known != nil && known.group == now.group && known.first == now.first {
		return known.burst
	}
	if now.group != nil {
		members, _ := s.env.Instance.Members(*now.group, attached)
		for i, v := range members {
			if i == 0 || v.Spec.Speed(v.GiB) > now.burst {
				now.burst = v.Spec.Speed(v.GiB)
			}
		}
		now.burst *= float64(s.env.Layouts.Stripes(*now.group))
	}
	s.known.Store(new(now))
	return now.burst
}
