package sim

import (
	"errors"
	"time"

	"highwater/lvm"
)

// freeze is a frozen filesystem. thawed is closed when it ends.
type freeze struct {
	began  time.Time
	thawed chan struct{}
	// by is nil for another program's.
	by *process
}

// Freeze stands for the holder too, which ends the hold at its limit or with the agent.
func (p *process) Freeze(m lvm.Mount, h lvm.Hold) (<-chan struct{}, error) {
	f := &freeze{began: time.Now(), thawed: make(chan struct{}), by: p}
	err := p.effect(func() error {
		if p.node.OnHold != nil {
			p.node.OnHold(m.Path, h)
		}
		defer p.locked()()
		switch lv := p.mounts[m.Path]; {
		case lv == nil:
			return lvm.ErrNotMounted
		case p.frozen[m.Path] != nil:
			return errors.New("another program has frozen it")
		case lv.growing || lv.committed > 0:
			p.harmed("%s was frozen during a resize", m.Path)
		}
		h.Path = m.Path
		p.mounts[m.Path].used -= p.freedByFreeze
		p.frozen[m.Path], p.holds[m.Path] = f, h
		go func() {
			why := lvm.RanOut
			select {
			case <-f.thawed:
				return
			case <-time.After(h.Limit):
			case <-p.died:
				why = lvm.AgentEnded
			}
			p.Machine.Thaw(m.Path, why)
		}()
		return nil
	})
	return f.thawed, err
}

func (p *process) Thaw(path string, why lvm.HoldEnd) (last lvm.Hold, ended bool, err error) {
	if p.dead.Load() {
		return last, false, errKilled
	}
	last, ended = p.Machine.Thaw(path, why)
	return last, ended, nil
}

func (p *process) CheckHoldable(lvm.Mount) error { return nil }

func (p *process) Unwritten() (int64, error) {
	defer p.locked()()
	return p.unwritten, nil
}

// SetUnwritten sets what the page cache holds.
func (m *Machine) SetUnwritten(bytes int64) {
	defer m.locked()()
	m.unwritten = bytes
}

// SetFreedByFreeze sets how much use falls when everything is written out, as with compression.
func (m *Machine) SetFreedByFreeze(bytes int64) {
	defer m.locked()()
	m.freedByFreeze = bytes
}

// Thaw ends a hold as agentctl does, and returns the last one.
func (m *Machine) Thaw(path string, why lvm.HoldEnd) (last lvm.Hold, ended bool) {
	defer m.locked()()
	f, h := m.frozen[path], m.holds[path]
	if f == nil || f.by == nil {
		return h, false
	}
	h.End, h.Lasted = why, time.Since(f.began)
	m.holds[path] = h
	delete(m.frozen, path)
	close(f.thawed)
	return h, true
}

// Held is how long a mount's writers have been held, if they are, and its last hold.
func (m *Machine) Held(path string) (lasted time.Duration, held bool, last lvm.Hold) {
	defer m.locked()()
	if f := m.frozen[path]; f != nil && f.by != nil {
		return time.Since(f.began), true, m.holds[path]
	}
	return 0, false, m.holds[path]
}

// FreezeByHand freezes a mount as a backup does, until thaw is called.
func (m *Machine) FreezeByHand(path string) (thaw func()) {
	f := &freeze{thawed: make(chan struct{})}
	defer m.lockThawed(path, func(*freeze) {})()
	m.frozen[path] = f
	return func() {
		defer m.locked()()
		delete(m.frozen, path)
		close(f.thawed)
	}
}

// lockThawed takes the machine's lock once a mount is not frozen. Until then it calls waiting, ten times a second.
func (m *Machine) lockThawed(path string, waiting func(*freeze)) (unlock func()) {
	for {
		unlock = m.locked()
		f := m.frozen[path]
		if f == nil {
			return unlock
		}
		unlock()
		waiting(f)
		select {
		case <-f.thawed:
		case <-time.After(time.Second / 10):
		}
	}
}

// ownWrite is lockThawed for the agent's own tools, which must not be left to wait for its hold.
func (p *process) ownWrite(what, path string, waiting func()) (unlock func()) {
	began, told := time.Now(), false
	return p.lockThawed(path, func(f *freeze) {
		if waiting(); f.by != nil && time.Since(began) > time.Second && time.Since(f.began) > time.Second && !told {
			defer p.locked()()
			told = true
			p.harmed("%s of %s waited for the agent's own hold", what, path)
		}
	})
}
