package sim

// MoveByHand mounts one path's filesystem at another instead, in place of what was there.
func (m *Machine) MoveByHand(from, to string) {
	defer m.locked()()
	m.mounts[to] = m.mounts[from]
	delete(m.mounts, from)
}
