package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/controlplane/store"
	"highwater/ebs"
	"highwater/internal/api"
)

const (
	conditionSilent = "silent"
	conditionPaused = "paused"
	// A forecast further off than this says only that the mount is not filling.
	maxForecast = 365 * 24 * time.Hour
)

// member is a node with what follows from its state. It never changes.
type member struct {
	*store.Node
	*digest
}

// digest is worked out once for each state, which changes far less often than the readings.
type digest struct {
	cost    float64
	spare   spare
	volumes int
	paused  bool
	// conditions are the node's and its mounts', worst first, one of each name.
	conditions []api.Condition
	// text is what a search looks through.
	text string
}

func (f *Fleet) memberOf(n *store.Node, before *member) *member {
	if before != nil && before.State == n.State {
		return &member{n, before.digest}
	}
	d := &digest{spare: f.spareOn(n.State.Mounts), conditions: slices.Clone(n.State.Conditions)}
	words, counted := []string{n.Name, n.Instance, n.State.Cluster}, map[string]bool{}
	for _, m := range n.State.Mounts {
		words, d.paused, d.conditions = append(words, m.Path), d.paused || m.Paused, append(d.conditions, m.Conditions...)
		for _, v := range m.Volumes {
			if !counted[v.ID] { // mounts of one volume group share its volumes
				counted[v.ID], d.volumes, d.cost = true, d.volumes+1, d.cost+f.price(v, v.GiB)
				words = append(words, v.ID)
			}
		}
	}
	if d.paused {
		d.conditions = append(d.conditions, api.Condition{Name: conditionPaused, Severity: api.Warning})
	}
	d.conditions, d.text = worstFirst(d.conditions), strings.ToLower(strings.Join(words, "\n"))
	return &member{n, d}
}

func (f *Fleet) price(like api.Volume, gib int) float64 {
	return f.settings.Prices.Monthly(ebs.Spec{Type: like.Type, IOPS: like.IOPS, Throughput: like.Throughput}, gib)
}

func worstFirst(list []api.Condition) []api.Condition {
	rank := func(c api.Condition) int {
		return 3*c.Severity.Rank() + slices.Index([]string{api.ConditionAboutToFill, api.ConditionFull}, c.Name)
	}
	slices.SortStableFunc(list, func(a, b api.Condition) int { return rank(b) - rank(a) })
	seen := map[string]bool{}
	return slices.DeleteFunc(list, func(c api.Condition) bool {
		twice := seen[c.Name]
		seen[c.Name] = true
		return twice
	})
}

// reading is a mount's last one, or zero. It is not current if the node has gone on reporting without the mount.
func (f *Fleet) reading(m *member, path string) (r store.Reading, current bool) {
	i := slices.IndexFunc(m.Readings, func(r store.Reading) bool { return r.Path == path })
	if i < 0 {
		return r, false
	}
	return m.Readings[i], m.LastSeen.Sub(m.Readings[i].Time) < f.settings.Silence()
}

// usage has no rate and no forecast for a node that is not heard from.
func usage(r store.Reading, p api.Presence) api.Usage {
	u := api.Usage{Size: r.Size, Used: r.Used, Free: r.Size - r.Used}
	if p == api.Live {
		u.Rate = r.Rate
	}
	if u.Rate > 0 && float64(u.Free) < u.Rate*maxForecast.Seconds() {
		u.SecondsToFull = new(float64(u.Free) / u.Rate)
	}
	return u
}

// fullness is a mount's danger, if its agent has not reported it: released agents do not, and full_within may be longer than theirs.
// Short of that, it is the warning that the mount is nearly full.
// The last rate of a silent node counts, since nothing says that the writing has stopped.
func (f *Fleet) fullness(m *member, mount api.Mount, r store.Reading, current bool) (api.Condition, bool) {
	if slices.ContainsFunc(mount.Conditions, api.Condition.IsDanger) {
		return api.Condition{}, false
	}
	u := usage(r, api.Live)
	mount.Usage = &u
	outlook := api.Outlook{Mount: mount, Node: m.State.Conditions, FullWithin: f.settings.Alerts.FullWithin}
	if danger, ok := outlook.Danger(); ok || !current {
		return danger, ok
	}
	return outlook.NearlyFull()
}

func (f *Fleet) row(m *member, p api.Presence) api.Node {
	n := api.Node{
		ID: m.ID, Name: m.Name, Cluster: m.State.Cluster, Instance: m.State.Instance, Version: m.State.Version, Simulated: m.State.Simulated,
		Presence: p, LastSeen: m.LastSeen, Paused: m.paused, MonthlyCost: m.cost, Severity: api.Info, Conditions: []string{},
		Spare: m.spare.bytes, SpareMonthlyCost: m.spare.cost,
	}
	n.Instance.ID = m.Instance // as enrolled, whatever the node says now
	conditions := m.conditions
	for _, mount := range m.State.Mounts {
		r, current := f.reading(m, mount.Path)
		if c, ok := f.fullness(m, mount, r, current); ok {
			conditions = worstFirst(append([]api.Condition{c}, conditions...))
		}
		if n.Size, n.Used = n.Size+r.Size, n.Used+r.Used; !current {
			continue
		}
		u := usage(r, p)
		if n.Rate += u.Rate; n.Fullest == nil || u.Percent() > *n.Fullest {
			n.Fullest = new(u.Percent())
		}
		if u.SecondsToFull != nil && (n.SecondsToFull == nil || *u.SecondsToFull < *n.SecondsToFull) {
			n.SecondsToFull = u.SecondsToFull
		}
	}
	switch p {
	case api.Ended:
		conditions = nil
	case api.Silent:
		conditions = worstFirst(append([]api.Condition{{Name: conditionSilent, Severity: api.Warning}}, conditions...))
	}
	for _, c := range conditions {
		n.Conditions = append(n.Conditions, c.Name)
	}
	if len(conditions) > 0 {
		n.Severity = conditions[0].Severity
	}
	return n
}

func (f *Fleet) detail(m *member, p api.Presence) api.NodeDetail {
	d := api.NodeDetail{
		Node: f.row(m, p), ObserveOnly: m.State.ObserveOnly, Mounts: append([]api.Mount{}, m.State.Mounts...), Conditions: []api.Condition{},
	}
	if p == api.Silent {
		d.Conditions = append(d.Conditions, api.Condition{
			Name: conditionSilent, Severity: api.Warning, Since: m.LastSeen,
			Cause: fmt.Sprintf("%s has stopped reporting; what shows here is its last report", m.Name),
			Cure:  "check that the instance runs, and look at agentctl status on it; if it is gone, remove the node",
		})
	}
	d.Conditions = append(d.Conditions, m.State.Conditions...)
	for i := range d.Mounts {
		mount := &d.Mounts[i]
		mount.Usage, mount.MonthlyCost, mount.Volumes = nil, 0, slices.Clone(mount.Volumes)
		mount.Spare, mount.Conditions = f.spareOf(*mount), append([]api.Condition{}, mount.Conditions...)
		r, current := f.reading(m, mount.Path)
		if current {
			mount.Usage = new(usage(r, p))
		}
		if c, ok := f.fullness(m, *mount, r, current); ok && p != api.Ended {
			mount.Conditions = slices.Insert(mount.Conditions, 0, c)
		}
		if mount.Paused && p != api.Ended {
			mount.Conditions = append(mount.Conditions, api.Condition{
				Name: conditionPaused, Severity: api.Warning, Since: m.PausedSince,
				Cause: mount.Path + " is paused, so it will not grow by itself, however full it gets", Cure: api.CurePaused,
			})
		}
		for j, v := range mount.Volumes {
			mount.Volumes[j].MonthlyCost = f.price(v, v.GiB)
			mount.MonthlyCost += mount.Volumes[j].MonthlyCost
		}
	}
	return d
}

// needsAttention goes by conditions alone, so that there is always a reason to show.
func needsAttention(n *api.Node) bool { return n.Severity.Rank() > 0 }

// byAttention puts the worst first, and among equals in trouble the one that fills soonest.
func byAttention(a, b *api.Node) int {
	urgency := func(n *api.Node) (rank int, seconds *float64) {
		if !needsAttention(n) {
			return 0, nil
		}
		if slices.Contains(n.Conditions, api.ConditionFull) || n.Fullest != nil && *n.Fullest >= 99.9 {
			return 1 + n.Severity.Rank(), new(0.0) // it has no rate any more, since nothing can be written
		}
		return 1 + n.Severity.Rank(), n.SecondsToFull
	}
	rankA, secondsA := urgency(a)
	rankB, secondsB := urgency(b)
	return cmp.Or(rankB-rankA, knownFirst(secondsA, secondsB, 1), knownFirst(a.Fullest, b.Fullest, -1))
}

// knownFirst orders by value in a direction, with nil last either way.
func knownFirst(a, b *float64, direction int) int {
	switch {
	case a != nil && b != nil:
		return direction * cmp.Compare(*a, *b)
	case a != nil:
		return -1
	case b != nil:
		return 1
	}
	return 0
}
