package health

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

// Conditions holds what is wrong now. Each source reports how its last attempt went, so that a condition
// clears with its cause.
type Conditions struct {
	log zerolog.Logger
	mu  sync.Mutex
	all map[source]api.Condition
}

// NewConditions logs each condition as it begins and ends.
func NewConditions(log zerolog.Logger) *Conditions {
	return &Conditions{log: log, all: map[source]api.Condition{}}
}

// Report sets a source's condition, or clears it if err is nil. It says whether the condition is new.
func (c *Conditions) Report(path, name string, severity api.Severity, err error) bool {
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
	p := Diagnose(err).WhileRetried()
	now := api.Condition{Name: p.Name, Severity: severity, Cause: p.Cause, Cure: p.Cure, Since: old.Since}
	fresh := old.Name != p.Name
	if fresh {
		now.Since = time.Now().UTC()
	}
	if !c.holds(path, p.Name) {
		c.log.Warn().Str("condition", p.Name).Msg(strings.TrimSpace(path + " " + p.Name + ": " + p.Error()))
	}
	c.all[key] = now
	return fresh
}

// holds says whether any source reports a condition. The caller holds c.mu.
func (c *Conditions) holds(path, name string) bool {
	for s, condition := range c.all {
		if s.path == path && condition.Name == name {
			return true
		}
	}
	return false
}

// Forget drops the conditions of a path's sources that match, or with nil of all its sources.
func (c *Conditions) Forget(path string, match func(source string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.all, func(s source, _ api.Condition) bool { return s.path == path && (match == nil || match(s.name)) })
}

// Of lists a path's conditions, worst first. One cause that several sources saw shows once.
func (c *Conditions) Of(path string) []api.Condition {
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
