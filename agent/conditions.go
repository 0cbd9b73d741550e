package agent

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"highwater/internal/api"
)

// source is the part of the agent that owns a condition, on one mount or, with no path, on the node.
type source struct{ path, name string }

// conditions holds what is wrong now. Each source reports how its last attempt went, so that a condition
// clears with its cause.
type conditions struct {
	log zerolog.Logger
	mu  sync.Mutex
	all map[source]api.Condition
}

func newConditions(log zerolog.Logger) *conditions {
	return &conditions{log: log, all: map[source]api.Condition{}}
}

// report sets a source's condition, or clears it if err is nil. It says whether the condition is new.
func (c *conditions) report(path, name string, severity api.Severity, err error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := source{path, name}
	old, had := c.all[key]
	if err == nil {
		if delete(c.all, key); had && !c.holds(path, old.Name) {
			c.log.Info().Str("condition", old.Name).Msg(strings.TrimSpace(path + " " + old.Name + " has cleared"))
		}
		return false
	}
	p := diagnose(err).whileRetried()
	now := api.Condition{Name: p.name, Severity: severity, Cause: p.cause, Cure: p.cure, Since: old.Since}
	fresh := old.Name != p.name
	if fresh {
		now.Since = time.Now().UTC()
	}
	if !c.holds(path, p.name) {
		c.log.Warn().Str("condition", p.name).Msg(strings.TrimSpace(path + " " + p.name + ": " + p.Error()))
	}
	c.all[key] = now
	return fresh
}

// holds says whether any source reports a condition. The caller holds c.mu.
func (c *conditions) holds(path, name string) bool {
	for s, condition := range c.all {
		if s.path == path && condition.Name == name {
			return true
		}
	}
	return false
}

func (c *conditions) clear(path, name string) { c.report(path, name, api.Info, nil) }

// forget drops the conditions of every source that match picks.
func (c *conditions) forget(match func(source) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.all, func(s source, _ api.Condition) bool { return match(s) })
}

// of lists a path's conditions, worst first. One cause that several sources saw shows once.
func (c *conditions) of(path string) []api.Condition {
	c.mu.Lock()
	defer c.mu.Unlock()
	list := []api.Condition{}
	for s, condition := range c.all {
		if s.path == path {
			list = append(list, condition)
		}
	}
	slices.SortFunc(list, func(a, b api.Condition) int {
		return cmp.Or(b.Severity.Rank()-a.Severity.Rank(), strings.Compare(a.Name, b.Name), a.Since.Compare(b.Since))
	})
	seen := map[string]bool{}
	return slices.DeleteFunc(list, func(c api.Condition) bool {
		twice := seen[c.Name+c.Cure]
		seen[c.Name+c.Cure] = true
		return twice
	})
}
