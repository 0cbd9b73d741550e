package agent_test

import (
	"fmt"
	"slices"
	"time"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

// checkAlways checks what must hold at every moment.
func (m *model) checkAlways() {
	if m.must(m.Harm()); m.original != nil {
		m.must(m.original.Harm())
	}
	paid := map[string]int64{}
	for _, v := range m.cloud.Volumes() {
		if v.Tags[ebs.TagManaged] == "" && (v.Modification != "" || len(v.Tags) > 0) {
			m.t.Fatalf("the foreign %s was changed", v.ID)
		}
		if !m.InGroup(v.ID) {
			continue
		}
		if m.kept && v.DeleteOnTermination {
			m.t.Fatalf("%s would take a kept mount with it", v.ID)
		}
		path := data // which may not be mounted yet
		if m.InGroupOf(secondMount, v.ID) {
			path = secondMount
		}
		paid[path] += int64(v.SizeGiB) * gib
	}
	for _, mount := range m.mounts {
		m.holds.check(m.Node, mount.path)
		if _, _, size := m.Sizes(mount.path); size > m.max || paid[mount.path] > m.max {
			m.t.Fatalf("%s: %s on %s of volumes is past the maximum", mount.path, api.Size(size), api.Size(paid[mount.path]))
		}
	}
}

// checkRecovery checks that, with every fault ended, the node comes to rest with nothing leaked.
func (m *model) checkRecovery() {
	if _, size, _ := m.Sizes(data); size == 0 {
		m.await("init", 15*time.Minute, func() bool {
			_, err := m.Do(m.initCommand())
			return err == nil
		})
	}
	if m.keepAsked { // it may have failed part of the way, and the operator then runs it again
		m.await("keep", 15*time.Minute, func() bool {
			_, err := m.Do(api.Command{Verb: api.Keep, Path: data})
			return err == nil
		})
	}
	if m.mounts[0].mayBePaused { // it was not watched when the faults ended
		m.resume(m.mounts[0])
	}
	m.fillTo(95)
	m.await("recovery", 20*time.Minute, func() bool {
		m.checkAlways()
		return m.recovered()
	})
}

func (m *model) recovered() bool {
	if b, has := m.Balloon(data); has && (b.Held != b.Holes || b.Stale || !b.Sealed) {
		return false
	}
	return !slices.ContainsFunc(m.mounts, m.needsGrowth) && len(m.outside()) == 0 && !m.Barred() &&
		!slices.ContainsFunc(m.ours(), func(v fakeaws.Volume) bool {
			kept := m.kept || m.keepAsked && v.Tags[ebs.TagMount] == data
			return v.DeleteOnTermination == kept || kept != (v.Tags[ebs.TagLifecycle] == ebs.Keep)
		}) &&
		!slices.ContainsFunc(m.conditions(), func(c api.Condition) bool {
			return c.Name != "at-maximum" && c.Name != "no-slots" && c.Name != "shrink-failed" && c.Severity != api.Info
		})
}

// needsGrowth is false for a mount that has room, or that cannot have more and says so.
func (m *model) needsGrowth(mount *modelMount) bool {
	if m.hasRoom(mount.path) {
		return false
	}
	shows := func(name string) bool {
		return slices.ContainsFunc(m.Agent().Status().Mounts, func(s api.Mount) bool {
			return s.Path == mount.path && slices.ContainsFunc(s.Conditions, func(c api.Condition) bool { return c.Name == name })
		})
	}
	_, _, size := m.Sizes(mount.path)
	atMax := size+m.Stranded(mount.path) > m.max-int64(mount.stripes+1)*gib
	noSlots := shows("no-slots") && !slices.ContainsFunc(m.Agent().Doctor(m.t.Context()), func(c api.Check) bool {
		var free int
		_, _ = fmt.Sscan(c.Detail, &free)
		return c.Name == "slots" && free >= mount.stripes
	})
	return !noSlots && (!atMax || !shows("at-maximum"))
}

func (m *model) checkDestroy() {
	m.note("destroy")
	m.injectFault()
	m.KillAt(m.IntN(40))
	m.command(api.Command{Verb: api.Destroy, Path: data})
	m.pass(time.Duration(m.IntN(120)) * time.Second)
	m.calm()
	if _, size, _ := m.Sizes(data); size > 0 {
		m.command(api.Command{Verb: api.Destroy, Path: data})
	}
	m.await("the end of every volume", 10*time.Minute, func() bool {
		return !slices.ContainsFunc(m.ours(), func(v fakeaws.Volume) bool { return !m.InGroupOf(secondMount, v.ID) })
	})
	m.commands.Wait()
}
