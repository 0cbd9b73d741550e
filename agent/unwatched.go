package agent

import (
	"fmt"
	"slices"

	"highwater/agent/mount"
	"highwater/internal/api"
)

// checkUnwatched names the filesystems that are nearly full, and that nothing watches.
func (a *Agent) checkUnwatched() (checks []api.Check) {
	const nearlyFull = 0.9
	paths, err := a.Block.MountPoints()
	if err != nil {
		return []api.Check{{Name: "unwatched", Result: api.Unproven, Detail: "could not list the filesystems: " + err.Error()}}
	}
	for _, path := range paths {
		found, _ := a.Block.Locate(path) // one that has just gone has no reading either
		if slices.ContainsFunc(a.table.watched(), func(m *mount.Mount) bool {
			other, _ := a.Block.Locate(m.Scope().Path)
			return m.Scope().Path == path || other.Covers(found)
		}) {
			continue
		}
		u, err := a.Block.Usage(path)
		share := max(float64(u.Used)/float64(u.Size), float64(u.InodesUsed)/float64(max(1, u.Inodes)))
		if err == nil && !u.ReadOnly && share >= nearlyFull {
			checks = append(checks, api.Check{
				Name: path, Result: api.Failed, Detail: fmt.Sprintf("it is %.0f%% full, and is not watched", 100*share),
				Cure: "agentctl scan says whether it can grow, and gives the command",
			})
		}
	}
	return checks
}
