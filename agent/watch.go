package agent

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

const (
	sampleEvery = 500 * time.Millisecond
	aliveEvery  = 5 * time.Second
	// hungAfter is how long a mount may go without a reading.
	hungAfter = 10 * time.Second
	// slowAfter is how long one step may take before the operator is told.
	slowAfter = 3 * time.Minute
)

// watch is the watch loop. It never touches a filesystem itself, so that a hung mount stalls only its own sampler.
func (a *Agent) watch(ctx context.Context) {
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for tick := 0; ; tick++ {
		mounts := a.allMounts()
		for _, m := range mounts {
			m.sampleDue.send()
		}
		if tick%int(aliveEvery/sampleEvery) == 0 {
			for _, m := range mounts {
				m.checkStalls()
			}
			a.Alive(a.summary())
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// gauge is a mount's latest reading and its rates.
type gauge struct {
	mu            sync.Mutex
	start, read   time.Time
	usage         *lvm.Usage
	bytes, inodes trend.Meter
	metadata      trend.Meter
	ebb           trend.ShrinkPolicy
	// overhead is the use that came with growths, such as reserved blocks. No writer caused it.
	overhead int64
}

// set records a reading, or with nil, that the mount could not be read.
func (g *gauge) set(u *lvm.Usage) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.usage != nil && u != nil && u.Size != g.usage.Size {
		g.overhead += u.Used - g.usage.Used
	}
	g.read, g.usage = time.Now(), u
	if u == nil {
		g.bytes, g.inodes, g.metadata = trend.Meter{}, trend.Meter{}, trend.Meter{}
		return
	}
	g.bytes.Add(g.read.Sub(g.start), u.Used-g.overhead)
	g.inodes.Add(g.read.Sub(g.start), u.InodesUsed)
	g.metadata.Add(g.read.Sub(g.start), u.MetadataUsed)
	g.ebb.Add(g.read.Sub(g.start), u.Used)
}

// withEbb lends the record of how low use has stayed, and the time on its clock.
func (g *gauge) withEbb(do func(ebb *trend.ShrinkPolicy, now time.Duration)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	do(&g.ebb, time.Since(g.start))
}

type reading struct {
	usage                   *lvm.Usage
	rate, peak              float64
	inodeRate, metadataRate float64
	age                     time.Duration
}

// apiUsage is nil without a reading.
func (r reading) apiUsage() *api.Usage {
	u := r.usage
	if u == nil {
		return nil
	}
	usage := &api.Usage{
		Size: api.Size(u.Size), Used: api.Size(u.Used), Free: api.Size(u.Size - u.Used),
		Inodes: u.Inodes, InodesUsed: u.InodesUsed, Rate: r.rate,
	}
	if r.rate >= minRate {
		usage.SecondsToFull = new(float64(usage.Free) / r.rate)
	}
	return usage
}

func (g *gauge) get() reading {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := reading{g.usage, g.bytes.Rate(), g.bytes.Peak(), g.inodes.Rate(), g.metadata.Rate(), time.Since(g.read)}
	if r.age > hungAfter {
		r.usage = nil
	}
	return r
}

// sample reads the mount on each tick, and wakes the reconciler while a trigger fires and once when it stops.
func (m *mount) sample(ctx context.Context) {
	var known *lvm.Usage
	var failing, firing bool
	danger := newDanger(m.Agent, m.path)
	for {
		select {
		case <-m.sampleDue:
		case <-ctx.Done():
			return
		}
		r := m.record()
		if r.Forgotten || !r.Live() {
			danger.reset()
			m.gauge.set(nil)
			m.note("watch", api.Info, nil)
			known = nil
			continue
		}
		u, err := m.read(known)
		m.gauge.set(u)
		m.note("watch", api.Critical, err)
		if failing && err == nil {
			m.nudge()
		}
		was := firing
		known, failing, firing = u, err != nil, u != nil && m.verdict(*u).Trigger != ""
		if firing || was {
			m.triggered.send()
		}
		danger.observe(m.gauge.get(), r.Paused, firing || r.Job != nil && r.Job.Kind == api.EventGrow)
	}
}

// read takes a reading. It looks at the mount table only if the filesystem is not the one that it read last.
func (m *mount) read(known *lvm.Usage) (*lvm.Usage, error) {
	u, err := m.usage()
	if err != nil || known == nil || u.ID != known.ID {
		if _, err := m.locate(); err != nil {
			return nil, err
		}
		if u, err = m.usage(); err != nil {
			return nil, err
		}
	}
	if u.ReadOnly {
		return nil, readOnly(m.path)
	}
	return &u, nil
}

// usage counts a btrfs that is being shrunk at its new size. It takes no write beyond that, but df still shows the old one.
func (m *mount) usage() (lvm.Usage, error) {
	u, err := m.Mounts.Usage(m.path)
	if err != nil || !m.shrinking() {
		return u, err
	}
	// Without a span the mount is gone, which the caller finds out.
	if span, err := m.Mounts.Span(m.intended()); err == nil && span < u.Size {
		u.Size, u.Used = span, min(u.Taken, span)
	}
	return u, nil
}

func readOnly(path string) *problem {
	return &problem{name: "read-only", cause: path + " is mounted read-only", cure: "look for I/O errors in the kernel's log, then remount it"}
}

// locate finds the mount, and makes sure that it is the one on record.
func (m *mount) locate() (lvm.Mount, error) {
	found, err := m.Mounts.Locate(m.path)
	if r := m.record(); err == nil && r.Origin != state.Listed && r.UUID != found.UUID {
		return found, &problem{
			name:  "mount-changed",
			cause: fmt.Sprintf("%s/%s is mounted at %s, not the volume that was watched there", found.VG, found.LV, m.path),
			cure:  "use agentctl adopt to watch it instead",
		}
	}
	return found, err
}

// checkStalls reports a sampler or a step that does not return, which cannot report on itself.
func (m *mount) checkStalls() {
	if m.gauge.get().age > hungAfter {
		m.note("watch", api.Critical, &problem{
			name: "mount-hung", cause: m.path + " does not answer", cure: "check its volumes' status in EC2, dmsetup info, and the kernel's log",
		})
	}
	var slow error
	if m.progress.still() > slowAfter {
		slow = &problem{
			name:  "step-stalled",
			cause: fmt.Sprintf("%q has not ended in %s", cmp.Or(m.progress.current(), "Reading LVM"), slowAfter),
			cure:  "look for a blocked process with ps; do not kill an LVM command",
		}
	}
	m.note("stall", api.Critical, slow)
}
