package demand

import (
	"context"
	"slices"
	"strings"
	"time"

	"highwater/internal/warehouse"
)

// trinoBriefQuery is longer than a health check takes. An ignored query that lasts longer keeps the last group up.
const trinoBriefQuery = 3 * time.Second

func (s TrinoSettings) ignoresAny() bool { return len(s.IgnoreUsers)+len(s.IgnoreSources) > 0 }

func (s TrinoSettings) ignores(q trinoQuery) bool {
	return hasName(s.IgnoreUsers, q.Session.User) || hasName(s.IgnoreSources, q.Session.Source)
}

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(strings.TrimSpace(n), name) })
}

// awaitsIgnored holds back the start of a drain while an ignored query runs that the last reading did not count.
// The scaler keeps a group for running queries, and knows nothing of that one.
func (t *trino) awaitsIgnored(ctx context.Context, group warehouse.Supply) (bool, error) {
	begun := slices.ContainsFunc(group.Members, func(m warehouse.Member) bool {
		_, leaving := t.leaving[trinoMember{group.Index, m.Name}]
		return leaving
	})
	if begun || t.running > 0 || !t.settings.ignoresAny() {
		return false, nil
	}
	queries, err := t.list(ctx)
	return slices.ContainsFunc(queries, func(q trinoQuery) bool { return q.admitted() && t.settings.ignores(q) }), err
}
