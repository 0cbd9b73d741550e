package fleet

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"highwater/controlplane/alerts"
	"highwater/controlplane/store"
	"highwater/internal/api"
)

// Snapshot is the whole fleet at one moment. It never changes.
type Snapshot struct {
	Time  time.Time
	fleet *Fleet
	// lines are most urgent first.
	lines                []*line
	clusters, conditions []string
	// The indexes are made when they are first needed.
	indexed                  sync.Once
	byID, byInstance, byName map[string]*line
}

type line struct {
	api.Node
	member *member
}

// Snapshot is at most about a second old. While the database is away it gives store.ErrUnavailable, not an old fleet.
func (f *Fleet) Snapshot() (*Snapshot, error) {
	if !f.Current() {
		return nil, store.ErrUnavailable
	}
	f.viewing.Lock()
	defer f.viewing.Unlock()
	f.mu.RLock()
	refreshed, uptime := f.refreshed, f.availability
	var members []*member
	current := f.view != nil && f.view.Time.Equal(refreshed)
	if !current {
		members = slices.AppendSeq(make([]*member, 0, len(f.members)), maps.Values(f.members))
	}
	f.mu.RUnlock()
	if !current {
		f.view = f.snapshotOf(members, uptime, refreshed)
	}
	return f.view, nil
}

func (f *Fleet) snapshotOf(members []*member, uptime availability, now time.Time) *Snapshot {
	s := &Snapshot{Time: now, fleet: f, lines: make([]*line, len(members))}
	clusters, conditions, lines := map[string]bool{}, map[string]bool{}, make([]line, len(members))
	for i, m := range members {
		lines[i] = line{f.row(m, f.presence(m.Node, uptime, now)), m}
		s.lines[i], clusters[m.State.Cluster] = &lines[i], true
		for _, name := range lines[i].Conditions {
			conditions[name] = true
		}
	}
	slices.SortFunc(s.lines, func(a, b *line) int {
		if order := byAttention(&a.Node, &b.Node); order != 0 {
			return order
		}
		return strings.Compare(a.Name, b.Name)
	})
	s.clusters, s.conditions = choices(clusters), choices(conditions)
	return s
}

func choices(set map[string]bool) []string {
	delete(set, "")
	return append([]string{}, slices.Sorted(maps.Keys(set))...)
}

// Nodes is every node, most urgent first.
func (s *Snapshot) Nodes() iter.Seq[*api.Node] {
	return func(yield func(*api.Node) bool) {
		for _, l := range s.lines {
			if !yield(&l.Node) {
				return
			}
		}
	}
}

// Views is the nodes that have not ended, as the alerts see them.
func (s *Snapshot) Views() iter.Seq[alerts.NodeView] {
	return func(yield func(alerts.NodeView) bool) {
		for _, l := range s.lines {
			if l.Presence != api.Ended &&
				!yield(alerts.NodeView{NodeDetail: s.fleet.detail(l.member, l.Presence), PausedSince: l.member.PausedSince}) {
				return
			}
		}
	}
}

// Query picks, orders and pages the list of nodes. Zero fields match everything but ended nodes.
type Query struct {
	Text      string `query:"q" maxLength:"256" doc:"Words that each occur in the name, instance, cluster or a mount's path."`
	Name      string `query:"name" doc:"An exact name or instance ID. Finds an ended node too."`
	Cluster   string `query:"cluster"`
	Condition string `query:"condition"`
	Presence  string `query:"presence" enum:"live,silent,ended"`
	Sort      string `query:"sort" enum:"attention,name,cluster,used,size,fullest,rate,time_to_full,cost,spare,last_seen" default:"attention"`
	Order     string `query:"order" enum:"asc,desc" doc:"Default: asc for attention (urgent first), name, cluster, time_to_full; else desc."`
	Page      int    `query:"page" minimum:"1" maximum:"1000000" default:"1"`
	PerPage   int    `query:"per_page" minimum:"1" maximum:"500" default:"50"`
}

// List is one page of nodes.
func (s *Snapshot) List(q Query) api.NodePage {
	words := strings.Fields(strings.ToLower(q.Text))
	var found []*line
	for _, l := range s.lines {
		switch {
		case q.Name != "" && q.Name != l.Name && q.Name != l.Instance.ID:
		case q.Cluster != "" && q.Cluster != l.Cluster:
		case q.Condition != "" && !slices.Contains(l.Conditions, q.Condition):
		case q.Presence != "" && q.Presence != string(l.Presence):
		case q.Presence == "" && q.Name == "" && l.Presence == api.Ended:
		case slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(l.member.text, w) }):
		default:
			found = append(found, l)
		}
	}
	q.sort(found)
	page := api.NodePage{
		Nodes: []api.Node{}, Total: len(found), Page: max(q.Page, 1),
		PerPage: cmp.Or(q.PerPage, 50), Clusters: s.clusters, Conditions: s.conditions,
	}
	first := min(len(found), (page.Page-1)*page.PerPage)
	for _, l := range found[first:min(len(found), first+page.PerPage)] {
		page.Nodes = append(page.Nodes, l.Node)
	}
	return page
}

func (q Query) sort(lines []*line) {
	direction := -1
	if q.Order == "asc" || q.Order == "" && slices.Contains([]string{"", "attention", "name", "cluster", "time_to_full"}, q.Sort) {
		direction = 1
	}
	compare := map[string]func(a, b *line) int{
		// The search text begins with the name, in lower case.
		"name":         func(a, b *line) int { return direction * strings.Compare(a.member.text, b.member.text) },
		"cluster":      func(a, b *line) int { return direction * strings.Compare(a.Cluster, b.Cluster) },
		"used":         func(a, b *line) int { return direction * cmp.Compare(a.Used, b.Used) },
		"size":         func(a, b *line) int { return direction * cmp.Compare(a.Size, b.Size) },
		"rate":         func(a, b *line) int { return direction * cmp.Compare(a.Rate, b.Rate) },
		"cost":         func(a, b *line) int { return direction * cmp.Compare(a.MonthlyCost, b.MonthlyCost) },
		"spare":        func(a, b *line) int { return direction * cmp.Compare(a.Spare, b.Spare) },
		"last_seen":    func(a, b *line) int { return direction * a.LastSeen.Compare(b.LastSeen) },
		"fullest":      func(a, b *line) int { return knownFirst(a.Fullest, b.Fullest, direction) },
		"time_to_full": func(a, b *line) int { return knownFirst(a.SecondsToFull, b.SecondsToFull, direction) },
	}[q.Sort]
	if compare != nil {
		slices.SortFunc(lines, func(a, b *line) int { return cmp.Or(compare(a, b), strings.Compare(a.Name, b.Name)) })
	} else if direction < 0 {
		slices.Reverse(lines)
	}
}
