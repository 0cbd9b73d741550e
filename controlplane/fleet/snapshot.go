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

// Snapshot is the fleet, or some clusters of it, at one moment. It never changes.
type Snapshot struct {
	Time     time.Time
	fleet    *Fleet
	scope    api.Scope
	baseline *baseline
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
	// fixed is the monthly cost of the fixed disks that are not in disks.
	fixed float64
	disks []fixedDisk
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
	view := f.view.Load()
	current := view != nil && view.Time.Equal(refreshed)
	if !current {
		members = slices.AppendSeq(make([]*member, 0, len(f.members)), maps.Values(f.members))
	}
	f.mu.RUnlock()
	if !current {
		view = f.snapshotOf(members, uptime, refreshed)
		f.view.Store(view)
	}
	return view, nil
}

// Recent is for people to look at. Of a large fleet it may be some seconds old, so that no page waits for one to be made.
func (f *Fleet) Recent() (*Snapshot, error) {
	const largeFleet, renewAfter, oldest = 2000, 2 * time.Second, 6 * time.Second
	view := f.view.Load()
	if view == nil || len(view.lines) < largeFleet || !f.Current() || f.now().Sub(view.Time) > oldest {
		return f.Snapshot()
	}
	if f.now().Sub(view.Time) > renewAfter {
		f.viewed.Store(true)
	}
	return view, nil
}

func (f *Fleet) snapshotOf(members []*member, uptime availability, now time.Time) *Snapshot {
	s := &Snapshot{Time: now, fleet: f, lines: make([]*line, len(members))}
	s.baseline = &baseline{fleet: f, index: map[store.Place]int{}, disks: make([]fixedDisk, 0, len(members))}
	lines, order := make([]line, len(members)), make([]sortKey, len(members))
	for i, m := range members {
		l := &lines[i]
		l.Node, l.member = f.row(m, f.presence(m.Node, uptime, now)), m
		s.baseline.add(l)
		if order[i].line = l; !needsAttention(&l.Node) && l.Fullest != nil {
			order[i].fullest = *l.Fullest
		}
	}
	slices.SortFunc(order, sortKey.compare)
	for i, key := range order {
		s.lines[i] = key.line
	}
	return s.withChoices()
}

// sortKey orders most lines without a look at them, which in a large fleet is a cache miss.
type sortKey struct {
	// fullest is zero for a node that needs attention.
	fullest float64
	line    *line
}

func (a sortKey) compare(b sortKey) int {
	if a.fullest > 0 && b.fullest > 0 && a.fullest != b.fullest {
		return cmp.Compare(b.fullest, a.fullest)
	}
	if order := byAttention(&a.line.Node, &b.line.Node); order != 0 {
		return order
	}
	return strings.Compare(a.line.Name, b.line.Name)
}

// Within is the part of the snapshot that is in a scope. Nothing in it tells of the rest.
func (s *Snapshot) Within(scope api.Scope) *Snapshot {
	if scope == nil {
		return s
	}
	part := &Snapshot{Time: s.Time, fleet: s.fleet, scope: scope, baseline: s.baseline}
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
