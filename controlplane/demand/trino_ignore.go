package demand

import (
	"slices"
	"strings"
	"time"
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
