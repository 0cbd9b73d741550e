// Package sampler reads a mount's use, says whether a trigger fires, and holds writers that are about to run out.
package sampler

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"highwater/agent/health"
	"highwater/agent/plan"
	"highwater/agent/scope"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

const (
	// Every is the time between samples.
	Every = 500 * time.Millisecond
	// HungAfter is how long a mount may go without a reading.
	HungAfter = 10 * time.Second
	// minRate is the fill rate, in bytes per second, below which no time to full is given.
	minRate = 1024
)

// Source is how a Sampler sees its mount.
type Source struct {
	// Read takes a reading. It is given the one before, or nil.
	Read func(last *lvm.Usage) (*lvm.Usage, error)
	// Speeds are how fast the mount's volumes, and the instance, can write. The second is zero while it is unknown.
	Speeds func() (burst, bandwidth float64)
}

// Sampler holds a mount's latest reading and its rates.
type Sampler struct {
	mount  *scope.Mount
	source Source

	mu                      sync.Mutex
	read                    time.Time
	usage                   *lvm.Usage
	bytes, inodes, metadata trend.Meter
	shrinks                 trend.ShrinkPolicy
	// overhead is the use that came with growths, such as reserved blocks. No writer caused it.
	overhead int64
	held     atomic.Bool
	wait     trend.Wait
	// deferred is until when a trigger counts only if the mount is about to fill.
	deferred time.Time
}

// New returns a sampler with no reading.
func New(m *scope.Mount, source Source) *Sampler {
	return &Sampler{mount: m, source: source, read: time.Now()}
}

// Run samples for as long as the mount is watched or has a job. It calls triggered while a trigger fires and once
// when it stops, and recovered when the mount can be read again. On a hung mount it never returns.
func (s *Sampler) Run(ctx context.Context, triggered, recovered func()) {
	var last *lvm.Usage
	var failing, firing bool
	danger, ticker := newDanger(s.mount), time.NewTicker(Every)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		r := s.mount.Record.Get()
		if !r.Shown() || !r.Live() {
			danger.reset()
			s.Set(nil)
			s.mount.Clear("watch")
			last = nil
			continue
		}
		u, err := s.source.Read(last)
		s.Set(u)
		if s.mount.Report("watch", api.Critical, err); failing && err == nil {
			recovered()
		}
		fired := firing
		if last, failing, firing = u, err != nil, s.Triggered(); firing || fired {
			triggered()
		}
		if u != nil {
			danger.observe(s.Situation(*u), r.Paused, firing || r.Job.Kind == api.EventGrow)
		}
	}
}

// Set records a reading, or with nil or an empty one, that the mount could not be read.
func (s *Sampler) Set(u *lvm.Usage) {
	if u != nil && u.Size == 0 {
		u = nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.usage != nil && u != nil && u.Size != s.usage.Size {
		s.overhead += u.Used - s.usage.Used
	}
	s.read, s.usage = time.Now(), u
	if u == nil {
		s.bytes, s.inodes, s.metadata = trend.Meter{}, trend.Meter{}, trend.Meter{}
		return
	}
	at := s.read.Sub(s.mount.Started)
	writing, written := s.wait.Omit(at, u.Used-s.overhead, s.held.Load(), s.bytes.Rate())
	s.bytes.Add(writing, written)
	s.inodes.Add(writing, u.InodesUsed)
	s.metadata.Add(writing, u.MetadataUsed)
	s.shrinks.Add(at, u.Used)
}

// Usage is the latest reading, or nil if there is none or it is too old.
func (s *Sampler) Usage() *lvm.Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.read) > HungAfter {
		return nil
	}
	return s.usage
}

// ReportHang is for another goroutine to call, since a sampler that hangs cannot report on itself.
func (s *Sampler) ReportHang() {
	s.mu.Lock()
	hung := time.Since(s.read) > HungAfter
	s.mu.Unlock()
	if hung {
		const cure = "check its volumes' status in EC2, dmsetup info, and the kernel's log"
		s.mount.Report("watch", api.Critical, health.Fault("mount-hung", s.mount.Path+" does not answer", cure))
	}
}

// Situation describes a reading to the policies, with the present rates.
func (s *Sampler) Situation(u lvm.Usage) trend.Situation {
	now := trend.Situation{
		Size: u.Size, Used: u.Used, Inodes: u.Inodes, InodesUsed: u.InodesUsed, MetadataUsed: u.MetadataUsed, MetadataFree: u.MetadataFree,
		Lead: s.mount.Node.History.Lead(),
	}
	now.Burst, now.Bandwidth = s.source.Speeds()
	s.mu.Lock()
	defer s.mu.Unlock()
	now.Rate, now.MeanRate, now.Peak, now.Step = s.bytes.Rate(), s.bytes.Mean(), s.bytes.Peak(), s.bytes.Step()
	now.InodeRate, now.MetadataRate = s.inodes.Rate(), s.metadata.Rate()
	return now
}

// Triggered says whether the latest reading asks for a growth, allowed or not.
func (s *Sampler) Triggered() bool {
	u := s.Usage()
	if u == nil {
		return false
	}
	now := s.Situation(*u)
	if plan.Check(s.mount.Settings(), now, s.mount.Shrinking()).Trigger == "" {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !time.Now().Before(s.deferred) || now.AboutToFill()
}

// Defer has triggers count only if the mount is about to fill, for so long from now.
func (s *Sampler) Defer(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deferred = time.Now().Add(d)
}

// WithShrinkPolicy lends the record of how low use has stayed, and the time on its clock.
func (s *Sampler) WithShrinkPolicy(do func(p *trend.ShrinkPolicy, now time.Duration)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do(&s.shrinks, time.Since(s.mount.Started))
}

// Describe gives a situation as status shows it.
func Describe(s trend.Situation) *api.Usage {
	u := &api.Usage{
		Size: api.Size(s.Size), Used: api.Size(s.Used), Free: api.Size(s.Size - s.Used), Inodes: s.Inodes, InodesUsed: s.InodesUsed, Rate: s.Rate,
	}
	if s.Rate >= minRate {
		u.SecondsToFull = new(float64(u.Free) / s.Rate)
	}
	return u
}
