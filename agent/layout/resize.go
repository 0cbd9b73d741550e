package layout

import (
	"context"
	"time"

	"highwater/agent/health"
	"highwater/internal/api"
	"highwater/lvm"
)

const (
	// toolStarts is how long a hold waits for the filesystem's tool, if that cannot be seen to wait in turn.
	toolStarts = 2 * time.Second
	// frozenAfter is how long the tool waits for someone else's freeze before that is a condition. A snapshot's is shorter.
	frozenAfter = 3 * time.Second
)

// growFilesystem thaws a hold only once the tool waits for that, so that the space comes before writers use up what is left.
func growFilesystem(ctx context.Context, r *Reader, m lvm.Mount, thaw func()) error {
	moving := func() {
		r.node.waitingForThaw.Delete(m.VG)
		r.scope.Clear("frozen")
	}
	defer moving()
	began, moved := time.Now(), time.Now()
	return r.node.Block.GrowFilesystem(ctx, m, func(waiting bool) {
		if thaw != nil && (waiting || time.Since(began) > toolStarts) {
			thaw()
			thaw, waiting = nil, false
		}
		if !waiting {
			moved = time.Now()
			moving()
		} else if time.Since(moved) > frozenAfter {
			r.node.waitingForThaw.Store(m.VG, true)
			cure := "let its backup end, or if none is running, run fsfreeze --unfreeze " + m.Path
			r.scope.Report("frozen", api.Critical, health.Fault("frozen", "another program has frozen "+m.Path+", and its growth waits", cure))
		}
	})
}

// GroupWaitsForThaw says whether another program's freeze holds up every growth in the mount's volume group.
func (r *Reader) GroupWaitsForThaw() bool {
	_, waits := r.node.waitingForThaw.Load(r.scope.Record.Get().VG)
	return waits
}
