package agent

import (
	"context"
	"fmt"

	"highwater/agent/health"
	"highwater/internal/api"
	"highwater/internal/wait"
	"highwater/lvm"
)

// rehome gives a path the record of its staging mount. Repeated, it changes nothing.
func (t *table) rehome(ctx context.Context, path string) (api.Result, error) {
	staging, releaseStaging := t.acquire(api.Staging(path), api.Rehome)
	if staging == nil {
		return api.Result{}, context.Canceled
	}
	defer releaseStaging()
	home, releaseHome := t.acquire(path, api.Rehome)
	if home == nil {
		return api.Result{}, context.Canceled
	}
	defer releaseHome()
	defer t.nudgeAll() // which starts a loop for the record that was replaced
	result, err := home.TakeOver(ctx, staging)
	if err != nil {
		err = fmt.Errorf("watch the new mount at %s: %w", path, err)
	}
	return result, err
}

// finishMoves sees to it that a mount grows though agentctl move was cut short after its switch, as by a power cut,
// and reports a folder that it has left barred.
func (t *table) finishMoves(ctx context.Context) {
	for wait.Sleep(ctx, aliveEvery) == nil {
		for _, m := range t.watched() {
			if path := m.Scope().Path; api.Home(path) != path {
				m.Scope().Report("bar", api.Critical, checkBar(path))
			}
			if m.MovedHome(t.node.Layouts.Block.Locate) {
				if _, err := t.rehome(ctx, api.Home(m.Scope().Path)); err != nil && ctx.Err() == nil {
					m.Scope().Report("move", api.Critical, err)
				}
			}
		}
	}
}

func checkBar(staging string) error {
	home := api.Home(staging)
	if !lvm.MoveStopOf(staging).Abandoned(home) {
		return nil
	}
	return health.Fault("move-interrupted", "a move was cut short, and "+home+" cannot be used until it goes on",
		"run agentctl move "+home+" again, or add --undo")
}
