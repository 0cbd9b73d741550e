package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"highwater/agent/plan"
	"highwater/agent/settings"
	"highwater/controlplane/fleet"
	"highwater/controlplane/store"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/trend"
)

const (
	namesShown, groupsShown, purchasesShown = 5, 50, 20
	// usualSlots is how many volumes most instances take, beside their root volume and one network interface.
	usualSlots = 26
)

// effect is what a change does to the settings of a mount.
type effect struct {
	before, after       settings.Mount
	changes, overridden string
}

// preview works a change out with the agent's own rules, from what each node has reported.
func preview(s *fleet.Snapshot, before, next api.Policy, prices ebs.Prices) api.Preview {
	p := api.Preview{Purchases: []api.PreviewPurchase{}}
	changes, overridden := groups{}, groups{}
	effects := map[string]effect{} // most of a cluster's mounts are set up alike
	for node, stored := range s.States() {
		if node.Cluster != next.Cluster {
			continue
		}
		has := stored.State.Policy
		if p.Nodes++; has == nil {
			p.NotAccepting++
			continue
		}
		consent := settings.Consent{Accept: true, MaxSize: int64(has.MaxSize), Shrink: has.Shrink}
		for _, m := range stored.State.Mounts {
			like := fmt.Sprint(consent, m.Path, m.Settings)
			e, known := effects[like]
			if !known {
				e = effectOn(m, consent, before, next)
				effects[like] = e
			}
			changes.add(m.Path, e.changes, node.Name)
			overridden.add(m.Path, e.overridden, node.Name)
			if i := slices.IndexFunc(stored.Readings, func(r store.Reading) bool { return r.Path == m.Path }); i >= 0 && e.changes != "" {
				idle := m.Paused || stored.State.ObserveOnly || has.OverBudget != ""
				e.addOutcome(&p, node.Name, m, stored.Readings[i], idle, prices)
			}
		}
	}
	slices.SortFunc(p.Purchases, func(a, b api.PreviewPurchase) int { return cmp.Or(b.GiB-a.GiB, strings.Compare(a.Node, b.Node)) })
	p.Changes, p.Overridden, p.Purchases = changes.list(), overridden.list(), fleet.PageOf(p.Purchases, 1, purchasesShown)
	return p
}

func effectOn(m api.Mount, consent settings.Consent, before, next api.Policy) (e effect) {
	// A value that this release cannot read, from a later one, leaves the built-in one.
	e.before, _, _ = settings.Under(before, consent, m.Path, m.Settings)
	after, sources, _ := settings.Under(next, consent, m.Path, m.Settings)
	e.after = after
	var changes, overridden []string
	was, is := settings.PolicyLayer(before, m.Path), settings.PolicyLayer(next, m.Path)
	for _, s := range sources {
		if from := e.before.Value(s.Key); from != after.Value(s.Key) {
			changes = append(changes, fmt.Sprintf("%s from %s to %s", s.Key, from, s.Value))
		}
		if wanted := is[s.Key]; wanted != "" && wanted != was[s.Key] && wanted != s.Value {
			overridden = append(overridden, ownValue(s))
		}
	}
	e.changes, e.overridden = strings.Join(changes, "; "), strings.Join(overridden, "; ")
	return e
}

func (e effect) addOutcome(p *api.Preview, node string, reported api.Mount, r store.Reading, idle bool, prices ebs.Prices) {
	m := mount{reported, r, e.before.Strategy == trend.Modify}
	if m.canGrow(e.before) && !m.canGrow(e.after) {
		p.Stopped++
	}
	if e.after.Shrink && !e.before.Shrink && m.Spare != nil && m.Spare.Blocked == "" {
		p.Shrinking++
	}
	if bought := m.purchase(e.after); bought.GiB > 0 && !idle && m.purchase(e.before).GiB == 0 {
		cost := prices.Monthly(m.spec(), bought.GiB)
		if bought.InPlace {
			cost -= prices.Monthly(m.spec(), 0)
		}
		gib, cost := bought.Count*bought.GiB, float64(bought.Count)*cost
		p.Purchases = append(p.Purchases, api.PreviewPurchase{Node: node, Path: m.Path, GiB: gib, MonthlyCost: cost})
		p.Buying, p.GiB, p.MonthlyCost = p.Buying+1, p.GiB+gib, p.MonthlyCost+cost
	}
}

// mount is one as the server knows it.
type mount struct {
	api.Mount
	reading store.Reading
	// inPlace means that it grows only in place, and so must have leave to enlarge volumes that are not ours.
	inPlace bool
}

// spec is that of its newest volume, which a new one takes after.
func (m mount) spec() ebs.Spec {
	if len(m.Volumes) == 0 {
		return ebs.DefaultSpec()
	}
	v := m.Volumes[len(m.Volumes)-1]
	return ebs.Spec{Type: v.Type, IOPS: v.IOPS, Throughput: v.Throughput}
}

// room assumes the usual number of slots, and that EC2 would enlarge a volume now.
func (m mount) room(s settings.Mount) trend.Room {
	described := plan.Mount{
		Settings: s, Spec: m.spec(), Max: s.MaxSize, Stripes: m.Stripes, Volumes: len(m.Volumes), FreeSlots: usualSlots - len(m.Volumes),
		Strategy: s.Strategy, Rate: m.reading.Rate, MeanRate: m.reading.Rate, CanShrink: m.Spare != nil && m.Spare.Blocked == "",
	}
	for _, v := range m.Volumes {
		if described.Paid += int64(v.GiB) * api.GiB; v.Ours || m.inPlace {
			ready, _ := plan.Enlargeable(ebs.Volume{GiB: v.GiB, Spec: m.spec()}, nil)
			described.Ready = append(described.Ready, ready)
		}
	}
	described.Paid = max(described.Paid, int64(m.reading.Size))
	return described.Room()
}

func (m mount) canGrow(s settings.Mount) bool {
	_, err := m.room(s).Exactly(1)
	return err == nil
}

// purchase is what a trigger would buy now, if anything.
func (m mount) purchase(s settings.Mount) trend.Purchase {
	now := trend.Situation{Size: int64(m.reading.Size), Used: int64(m.reading.Used), Rate: m.reading.Rate, Lead: trend.Lead(nil)}
	for _, v := range m.Volumes {
		now.Burst = max(now.Burst, m.spec().Speed(v.GiB)*float64(max(1, m.Stripes)))
	}
	if verdict := plan.Check(s, now, false); verdict.Trigger != "" {
		if bought, err := m.room(s).Plan(verdict.Need); err == nil {
			return bought
		}
	}
	return trend.Purchase{}
}

// groups gathers the mounts to which the same happens, by their path and what that is.
type groups map[[2]string]api.MountGroup

func (all groups) add(path, what, node string) {
	if what == "" {
		return
	}
	g := all[[2]string{path, what}]
	if g.Path, g.What, g.Count = path, what, g.Count+1; len(g.Nodes) < namesShown {
		g.Nodes = append(g.Nodes, node)
	}
	all[[2]string{path, what}] = g
}

// list has the largest first.
func (all groups) list() []api.MountGroup {
	list := []api.MountGroup{}
	for _, g := range all {
		slices.Sort(g.Nodes)
		list = append(list, g)
	}
	slices.SortFunc(list, func(a, b api.MountGroup) int {
		return cmp.Or(b.Count-a.Count, strings.Compare(a.Path+a.What, b.Path+b.What))
	})
	return fleet.PageOf(list, 1, groupsShown)
}
