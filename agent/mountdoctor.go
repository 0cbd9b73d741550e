package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"highwater/internal/api"
)

// doctor has the reconciler look at the mount again, unless it is busy, and reports the mount's conditions.
func (m *mount) doctor(ctx context.Context) []api.Check {
	done := make(chan struct{})
	wait, cancel := context.WithTimeout(ctx, hungAfter)
	defer cancel()
	select {
	case m.calls <- func(ctx context.Context) { defer close(done); m.inspect(ctx) }:
		select {
		case <-done:
		case <-wait.Done():
		}
	case <-wait.Done():
	}
	looked := wait.Err() == nil
	if m.noteMixed() {
		m.flagsDue.send()
	}
	s := m.status()
	var checks []api.Check
	for _, c := range s.Conditions {
		if c.Severity != api.Info {
			checks = append(checks, api.Check{Name: m.path, Result: api.Failed, Detail: c.Name + ": " + c.Cause, Cure: c.Cure})
		}
	}
	if len(checks) > 0 {
		return checks
	}
	detail := fmt.Sprintf("%s on %s/%s can grow to %s", s.Filesystem, s.VG, s.LV, describeLimit(m.maxSize()))
	if !looked {
		return []api.Check{{Name: m.path, Result: api.Unproven, Detail: "it is busy, and was not looked at: " + cmp.Or(s.Activity, "reading LVM"), Cure: "try again in a minute"}}
	}
	if s.Paused {
		return []api.Check{{Name: m.path, Result: api.Unproven, Detail: detail + ", but is paused", Cure: "run agentctl resume"}}
	}
	if i := slices.IndexFunc(s.Conditions, func(c api.Condition) bool { return c.Name == "not-at-boot" }); i >= 0 {
		return []api.Check{{Name: m.path, Result: api.Unproven, Detail: detail + ", but " + s.Conditions[i].Cause, Cure: s.Conditions[i].Cure}}
	}
	return []api.Check{{Name: m.path, Result: api.Passed, Detail: detail}}
}
