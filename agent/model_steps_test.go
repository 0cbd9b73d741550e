package agent_test

import (
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

// disturb takes one random step of a schedule.
func (m *model) disturb() {
	switch roll := m.IntN(162); {
	case roll < 30:
		m.injectFault()
	case roll < 45:
		moment := 1 + m.IntN(30)
		m.note("kill at %d", moment)
		m.KillAt(moment)
	case roll < 70:
		m.note("fill")
		m.fillTo(pick[int64](m.Rand, 91, 95, 100))
	case roll < 74:
		m.note("write")
		for range 20 {
			m.Write(data, 600*api.MiB)
			m.pass(time.Second)
		}
	case roll < 78:
		m.note("delete")
		m.fillTo(30)
	case roll < 83:
		m.note("expand")
		m.expand(int64(1+m.IntN(40)) * gib)
	case roll < 88:
		m.addForeignDisk()
	case roll < 94:
		command := pick(m.Rand, "fullreport", "blkid", "vgcreate", "vgextend", "pvresize", "lvcreate", "lvextend", "lvchange", "mkfs", "mount",
			"growfs", "pvchange", "shrinkfs", "cancel", "lvreduce", "pvmove", "vgreduce", "vgcfgrestore", "fallocate", "punch", "fsync", "quotactl")
		m.note("fail %s", command)
		m.Fail(command, pick(m.Rand, 1, 2, -1))
	case roll < 97:
		m.note("restart")
		m.restart()
	case roll < 100:
		m.note("clear")
		m.cloud.ClearFaults()
		m.Mend()
	case roll < 115:
		m.note("delete and shrink")
		m.shrunk.Store(true)
		m.fillTo(pick[int64](m.Rand, 5, 20))
		_, _, size := m.Sizes(data)
		m.command(api.Command{Verb: api.Shrink, Path: data, To: api.Size(size * pick[int64](m.Rand, 45, 60, 90) / 100)})
	case roll < 125:
		m.changeSettings()
	case roll < 129:
		m.pauseOrResume(pick(m.Rand, m.mounts...))
	case roll < 139:
		m.otherCommand(pick(m.Rand, m.mounts...))
	case roll < 143:
		if mount := m.mounts[len(m.mounts)-1]; m.mayFill(mount) {
			m.note("fill %s", mount.path)
			m.fill(mount.path, 95)
		}
	case roll < 148:
		m.checkGrowth(pick(m.Rand, m.mounts...))
	case roll < 151:
		m.growBesideAWaitingCommand(pick(m.Rand, m.mounts...))
	case roll < 154:
		m.observeDuringAGrowth()
	case roll < 160:
		m.holdDuringAnOutage()
	default:
		m.clone()
	}
	if m.observing && m.IntN(4) == 0 { // or most of a schedule would pass with nothing to do
		m.pass(20 * time.Second)
		m.observing = false
		m.reload()
	}
}

// beginWithAShrink has a schedule meet a balloon that is making holes, or has them. Few shrinks get that far among its faults.
func (m *model) beginWithAShrink() {
	if !m.within(time.Minute, m.isEstablished) {
		return
	}
	m.note("shrink")
	m.Scatter(data, 3*gib)
	m.KillAt(m.IntN(300))
	m.command(api.Command{Verb: api.Shrink, Path: data, To: pick[api.Size](m.Rand, 30, 60) * gib})
	m.within(time.Minute, func() bool { b, _ := m.Balloon(data); return b.Held > 0 })
	m.pass(pick(m.Rand, 0, 2*time.Second, 5*time.Second, 2*time.Minute, 2*time.Minute))
}

// growBesideAWaitingCommand makes three steps meet that chance would seldom bring together.
func (m *model) growBesideAWaitingCommand(mount *modelMount) {
	m.addFault(fakeaws.Fault{Kind: pick(m.Rand, fakeaws.Hang, fakeaws.Throttle, fakeaws.MetadataDown), For: 2 * time.Minute})
	m.otherCommand(mount)
	m.pass(time.Second)
	m.checkGrowth(mount)
}

// observeDuringAGrowth turns observe_only on while an order is on record and has not gone through.
func (m *model) observeDuringAGrowth() {
	kind := pick(m.Rand, fakeaws.Throttle, fakeaws.Hang, fakeaws.LostReply)
	m.addFault(fakeaws.Fault{Kind: kind, Action: pick(m.Rand, "CreateVolume", "ModifyVolume"), For: 20 * time.Second})
	if m.IntN(2) == 0 {
		m.note("expand")
		m.expand(10 * gib)
	} else {
		m.note("fill")
		m.fillTo(95)
	}
	m.pass(time.Duration(m.IntN(5000)) * time.Millisecond)
	m.observing = true
	m.reload()
	m.pass(20 * time.Second)
}

// mayFill keeps the second mount from taking the slots that /data has yet to be made on.
func (m *model) mayFill(mount *modelMount) bool {
	return mount.path == data || m.isEstablished() || m.Instance.FreeSlots() > 7
}

func (m *model) isEstablished() bool {
	m.established = m.established || len(m.events(api.EventInit)) > 0
	return m.established
}

// command runs in the background, and may fail.
func (m *model) command(cmd api.Command) {
	node := m.Node
	m.commands.Go(func() { _, _ = node.Do(cmd) })
}

// expand may fail, but must not claim a success that falls short.
func (m *model) expand(by int64) {
	node, stripes := m.Node, int64(m.mounts[0].stripes)
	_, _, size := node.Sizes(data)
	m.shrunk.Store(false)
	m.commands.Go(func() {
		_, err := node.Do(api.Command{Verb: api.Expand, Path: data, To: api.Size(size + by)})
		if _, _, now := node.Sizes(data); err == nil && !m.shrunk.Load() && now < min(size+by, m.max-node.Stranded(data)-stripes*gib)-gib/4 {
			m.t.Errorf("expand to %s left %s", api.Size(size+by), api.Size(now))
		}
	})
}

// otherCommand runs one that changes no size, but may wait for EC2 for long.
func (m *model) otherCommand(mount *modelMount) {
	_, _, size := m.Sizes(mount.path)
	cmd := pick(m.Rand,
		api.Command{Verb: api.Destroy, DryRun: true},
		api.Command{Verb: api.Expand, By: 40 * gib, DryRun: true},
		api.Command{Verb: api.Shrink, To: api.Size(size / 2), DryRun: true},
		api.Command{Verb: api.Recover, From: unknownInstance, Timeout: 1800},
		api.Command{Verb: api.Keep},
	)
	if cmd.Verb == api.Keep && !m.kept {
		if mount.path != data || !m.made || m.original != nil {
			return // it has foreign scratch volumes, whose flags keep cannot change
		}
		m.keepAsked = true
	}
	cmd.Path = mount.path
	m.note("%s %s, dry run: %t", cmd.Verb, cmd.Path, cmd.DryRun)
	m.command(cmd)
}

func (m *model) injectFault() {
	kind := pick(m.Rand, fakeaws.FaultKinds()...)
	f := fakeaws.Fault{Kind: kind.Name, Count: pick(m.Rand, 0, 0, 1, 2, 5), For: pick[time.Duration](m.Rand, 0, 5, 30, 120) * time.Second}
	if len(kind.Actions) > 0 && m.IntN(3) > 0 {
		f.Action = pick(m.Rand, kind.Actions...)
	}
	m.addFault(f)
}

func (m *model) addFault(f fakeaws.Fault) {
	m.note("fault %+v", f)
	m.faulted = true
	m.inject(f)
}

// addForeignDisk adds a blank one, of a size that the agent may be waiting for. It is refused if no slot is left.
func (m *model) addForeignDisk() {
	m.note("foreign disk")
	size := 90
	if waiting := m.outside(); len(waiting) > 0 {
		size = waiting[0].SizeGiB
	}
	_, _ = m.AddVolume(fakeaws.VolumeSpec{SizeGiB: size})
}

func (m *model) changeSettings() {
	switch mount, roll := pick(m.Rand, m.mounts...), m.IntN(4); {
	case roll == 0 && mount.entry != "":
		mount.unlisted = !mount.unlisted
		m.holds.setPaused(mount.path, false) // a pause is forgotten with its mount
	case roll <= 1:
		m.strategy = pick(m.Rand, "auto", "attach", "modify")
	default:
		m.observing = !m.observing
	}
	m.reload()
}

func (m *model) pauseOrResume(mount *modelMount) {
	if mount.mayBePaused {
		m.resume(mount)
		return
	}
	m.note("pause %s", mount.path)
	m.Start()
	mount.mayBePaused = true
	_, err := m.Do(api.Command{Verb: api.Pause, Path: mount.path})
	m.holds.setPaused(mount.path, err == nil && (mount.path != data || m.isEstablished())) // init begins a new record
}

func (m *model) resume(mount *modelMount) {
	m.note("resume %s", mount.path)
	m.holds.setPaused(mount.path, false)
	m.Start() // an agent that was killed would answer from its memory
	_, err := m.Do(api.Command{Verb: api.Resume, Path: mount.path})
	mount.mayBePaused = err != nil
}

// clone moves the schedule to an instance made from an image of this one, with whatever work is on record.
// The first instance stays, with no agent.
func (m *model) clone() {
	if m.original != nil || m.keepAsked || !m.isEstablished() {
		return
	}
	m.note("clone")
	m.original = m.Node
	m.original.Close()
	clone, err := m.original.Clone(m.cloud, m.instance, !m.kept)
	m.must(err)
	m.sent.forbidVolumes(m.cloud.Volumes(), m.original.Instance.ID)
	clone.Log, clone.OnCall = m.Log, m.OnCall
	m.checkHoldsOf(clone)
	m.Node = clone
	m.Start()
}
