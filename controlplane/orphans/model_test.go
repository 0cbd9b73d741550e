package orphans

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/ebs"
	"highwater/internal/lab/fakeaws"
)

// model plays a random history, and judges each deletion by what really happened.
type model struct {
	*rig
	dice  *rand.Rand
	nodes []*fakeaws.Instance
	// died is by instance, and loose by volume.
	died, loose map[string]time.Time
	// shown holds the instances that were terminated, and not forgotten, while the server asked about any.
	shown    map[string]bool
	restored map[string]bool
	before   []fakeaws.Volume
	deleted  int
}

func TestModelDeletesNothingOutsideTheRule(t *testing.T) {
	deleted, spared := 0, 0
	for seed := range uint64(20) {
		simulate(t, fakeaws.Options{Seed: seed, PageSize: int(seed%3) * 8}, func(r *rig) {
			defer func() {
				if r.Failed() {
					r.Log("seed", seed)
				}
			}()
			m := &model{
				rig: r, dice: rand.New(rand.NewPCG(seed, 0)),
				died: map[string]time.Time{}, loose: map[string]time.Time{}, shown: map[string]bool{}, restored: map[string]bool{},
			}
			r.cloud.Intercept(m.observe)
			for range 50 {
				m.act()
				m.track()
				m.run(time.Duration(m.dice.IntN(15)) * time.Minute)
			}
			deleted, spared = deleted+m.deleted, spared+len(m.loose)
		})
	}
	if t.Logf("%d volumes deleted, %d spared", deleted, spared); deleted < 20 || spared < 20 {
		t.Error("the histories prove too little")
	}
}

func pick[T any](m *model, choices ...T) T { return choices[m.dice.IntN(len(choices))] }

func (m *model) rarely() bool { return m.dice.IntN(8) == 0 }

func (m *model) launchWithVolumes() {
	node := m.launch()
	m.nodes, m.enrolled[node.ID], m.kept[node.ID] = append(m.nodes, node), !m.rarely(), m.rarely()
	for range 1 + m.dice.IntN(3) {
		spec := purchase(node, pick(m, "data", "data", "logs"), ebs.Scratch)
		if spec.DeleteOnTermination = m.rarely(); m.rarely() {
			spec.Tags[pick(m, ebs.TagLifecycle, ebs.TagLifecycle, ebs.TagManaged, ebs.TagInstance)] = pick(m, ebs.Keep, "", "*")
		}
		if m.rarely() {
			spec.Snapshot = "snap-1"
		}
		m.restored[m.add(node, spec)] = spec.Snapshot != ""
	}
}

func (m *model) act() {
	volumes := m.left()
	if len(volumes) == 0 {
		m.launchWithVolumes()
		return
	}
	node, volume := pick(m, m.nodes...), pick(m, volumes...)
	switch m.dice.IntN(16) {
	case 0, 1, 2:
		m.launchWithVolumes()
	case 3, 4, 5, 6:
		if node.Terminate(); m.died[node.ID].IsZero() {
			m.died[node.ID] = time.Now()
		}
		if m.track(); m.rarely() { // EC2 forgets it while the server is down
			time.Sleep(61 * time.Minute)
		}
	case 7:
		node.Stop()
		m.silent[pick(m, m.nodes...).ID] = true
	case 8:
		m.ok(m.cloud.Move(volume, nil))
	case 9:
		if m.died[node.ID].IsZero() {
			m.ok(m.cloud.Move(volume, node))
		}
	case 10:
		m.ok(m.cloud.Tag(volume, ebs.TagLifecycle, ebs.Keep))
	case 11, 12:
		kind := pick(m, fakeaws.Stale, fakeaws.Backward, fakeaws.EmptyPages, fakeaws.Throttle,
			fakeaws.ServerError, fakeaws.LostReply, fakeaws.Hang, fakeaws.Denied)
		action := pick(m, "", "DescribeInstances", "DescribeVolumes")
		m.ok(m.cloud.Inject(fakeaws.Fault{Kind: kind, Action: action, For: time.Duration(1+m.dice.IntN(20)) * time.Minute}))
	case 13:
		if m.restart(); m.rarely() {
			time.Sleep(2 * time.Hour)
		}
	case 14:
		m.auditErr = pick(m, nil, nil, errors.New("down"))
	case 15:
		m.saveErr = pick(m, nil, nil, errors.New("down"))
	}
}

func (m *model) track() {
	loose := map[string]time.Time{}
	for _, v := range m.cloud.Volumes() {
		if since, was := m.loose[v.ID]; v.Instance == "" && was {
			loose[v.ID] = since
		} else if v.Instance == "" {
			loose[v.ID] = time.Now()
		}
	}
	m.loose = loose
}

func (m *model) observe(action string, after bool) {
	switch {
	case action == "DescribeInstances" && after:
		for id, at := range m.died {
			m.shown[id] = m.shown[id] || time.Since(at) < time.Hour
		}
	case action == "DeleteVolume" && !after:
		m.before = m.cloud.Volumes()
	case action == "DeleteVolume":
		left := m.left()
		for _, v := range m.before {
			if !slices.Contains(left, v.ID) {
				m.deleted++
				m.check(v)
			}
		}
	}
}

func (m *model) check(v fakeaws.Volume) {
	buyer := v.Tags[ebs.TagInstance]
	must := func(holds bool, what string) {
		if !holds {
			m.Errorf("%s was deleted, though not %s: %+v", v.ID, what, v)
		}
	}
	must(v.Tags[ebs.TagManaged] == "true" && !m.restored[v.ID], "ours")
	must(m.enrolled[buyer] && !m.kept[buyer], "of a node that enrolled and kept nothing")
	must(m.shown[buyer], "of an instance that was seen terminated")
	must(len(m.audit) > 0 && strings.Contains(m.audit[len(m.audit)-1].Detail, v.ID), "audited")
	for _, o := range m.before {
		if o.Tags[ebs.TagInstance] == buyer && o.Tags[ebs.TagGroup] == v.Tags[ebs.TagGroup] &&
			o.Tags[ebs.TagManaged] == "true" && !m.restored[o.ID] {
			must(o.Tags[ebs.TagLifecycle] == ebs.Scratch, "all scratch")
			must(o.Instance == "" && time.Since(m.loose[o.ID]) >= time.Hour, "all unattached for an hour")
		}
	}
}
