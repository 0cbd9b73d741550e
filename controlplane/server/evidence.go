package server

import (
	"context"

	"highwater/controlplane/orphans"
	"highwater/internal/api"
)

// evidence is what the nodes' reports tell one orphan sweeper.
type evidence struct{ s *Server }

// Reported reads the instance's evidence anew.
func (e *evidence) Reported(ctx context.Context, instance string) (orphans.Reported, error) {
	found, err := e.s.store.Evidence(ctx, instance)
	return orphans.Reported{
		Enrolled: found.Enrolled, Kept: found.Kept, Flagged: found.Flagged, Due: found.Heard.Add(e.s.Settings.ReportInterval),
	}, err
}

// Instances are those of the silent nodes.
func (e *evidence) Instances() (instances []string) {
	if now, err := e.s.fleet.Snapshot(); err == nil {
		for n := range now.Nodes() {
			if n.Presence == api.Silent && !n.Simulated && n.Instance.ID != "" {
				instances = append(instances, n.Instance.ID)
			}
		}
	}
	return instances
}

// Terminated marks the instance's node as ended.
func (e *evidence) Terminated(ctx context.Context, instance string) error {
	return e.s.store.Terminated(ctx, instance)
}
