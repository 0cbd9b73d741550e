package uplink

import (
	"context"
	"fmt"
	"slices"
	"time"

	"highwater/internal/api"
)

const (
	// maxCommands is how many commands are recorded: far more than the server sends before the first is acknowledged.
	maxCommands = 128
	maxRunning  = 16
	maxSteps    = 40
	maxText     = 600
	// maxQueue is how long a command waits behind other work on its mount.
	maxQueue = 10 * time.Minute
)

type command struct {
	api.CommandUpdate
	// Told means that the server has acknowledged how it ended.
	Told bool `json:"told,omitempty"`
}

// begin runs a command, unless it was begun before. It is on record first, so that no crash makes it run twice.
func (u *Uplink) begin(ctx context.Context, a api.Assignment) {
	fresh := false
	err := u.record.Update(func(r *record) {
		if i := r.find(a.ID); i >= 0 {
			r.Commands[i].Told = false // the server has evidently not kept our word
			return
		}
		fresh = true
		r.Commands = append(r.Commands[max(0, len(r.Commands)-maxCommands+1):],
			command{CommandUpdate: api.CommandUpdate{ID: a.ID, State: api.Running}})
	})
	if err != nil || !fresh {
		return // unrecorded, it is left to expire
	}
	u.mu.Lock()
	u.steps[a.ID] = nil
	busy := len(u.steps) > maxRunning
	u.mu.Unlock()
	switch {
	// A compromised server can make a node spend up to its limits, but not destroy anything.
	case !slices.Contains([]api.Verb{api.Expand, api.Pause, api.Resume}, a.Command.Verb):
		u.end(a.ID, api.Result{}, fmt.Errorf("this agent takes no %q from the server", a.Command.Verb))
	case busy:
		u.end(a.ID, api.Result{}, fmt.Errorf("%d commands are running on this node already", maxRunning))
	case a.Command.Verb != api.Expand: // these are quick, and their order matters
		u.run(ctx, a)
	default:
		go u.run(ctx, a)
	}
}

func (u *Uplink) run(ctx context.Context, a api.Assignment) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxQueue)
	defer cancel()
	result, err := u.agent.Do(ctx, a.Command, func(step string) {
		u.mu.Lock()
		defer u.mu.Unlock()
		if len(u.steps[a.ID]) < maxSteps {
			u.steps[a.ID] = append(u.steps[a.ID], clip(step))
		}
		u.changed.Send()
	})
	u.end(a.ID, result, err)
}

func (u *Uplink) end(id string, result api.Result, failure error) {
	update := api.CommandUpdate{ID: id, State: api.Succeeded, Message: clip(result.Message)}
	if failure != nil {
		update.State, update.Message = api.Faulted, clip(failure.Error())
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	update.Steps = u.steps[id]
	delete(u.steps, id)
	_ = u.record.Update(func(r *record) { // if this fails, the server shows the command as lost
		if i := r.find(id); i >= 0 {
			r.Commands[i].CommandUpdate = update
		}
	})
	u.changed.Send()
}

// updates is the state of each command whose end the server has not acknowledged.
func (u *Uplink) updates() (updates []api.CommandUpdate) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, c := range u.record.Get().Commands {
		if steps, running := u.steps[c.ID]; running {
			c.Steps = slices.Clone(steps)
		}
		if !c.Told && len(updates) < maxRunning {
			updates = append(updates, c.CommandUpdate)
		}
	}
	return updates
}

func (r *record) find(id string) int {
	return slices.IndexFunc(r.Commands, func(c command) bool { return c.ID == id })
}

func (r *record) acknowledge(sent []api.CommandUpdate) {
	for _, update := range sent {
		if i := r.find(update.ID); i >= 0 && update.State.Ended() {
			r.Commands[i].Told, r.Commands[i].Steps = true, nil
		}
	}
}

func endInterrupted(r *record) {
	for i, c := range r.Commands {
		if c.State == api.Running {
			r.Commands[i].State = api.Lost
			r.Commands[i].Message = "the agent restarted before the command ended; it finishes a growth that had begun, and the events tell"
		}
	}
}

func clip(text string) string { return fmt.Sprintf("%.*s", maxText, text) }
