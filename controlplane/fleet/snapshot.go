package fleet

import (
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

// Snapshot is the fleet, or some clusters of it, at one moment. It never changes.
type Snapshot struct {
	Time  time.Time
	fleet *Fleet
	scope api.Scope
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
	lines := make([]line, len(members))
	for i, m := range members {
		lines[i] = line{f.row(m, f.presence(m.Node, uptime, now)), m}
		s.lines[i] = &lines[i]
	}
	slices.SortFunc(s.lines, func(a, b *line) int {
		if order := byAttention(&a.Node, &b.Node); order != 0 {
			return order
		}
		return strings.Compare(a.Name, b.Name)
	})
	return s.withChoices()
}

// Within is the part of the snapshot that is in a scope. Nothing in it tells of the rest.
func (s *Snapshot) Within(scope api.Scope) *Snapshot {
	if scope == nil {
		return s
	}
	part := &Snapshot{Time: s.Time, fleet: s.fleet, scope: scope}
	for _, l := range s.lines {
		if scope.Has(l.Cluster) {
			part.lines = append(part.lines, l)
		}
	}
	return part.withChoices()
}

func (s *Snapshot) withChoices() *Snapshot {
	clusters, conditions := map[string]bool{}, map[string]bool{}
	for _, l := range s.lines {
		clusters[l.Cluster] = true
		for _, name := range l.Conditions {
			conditions[name] = true
		}
	}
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
