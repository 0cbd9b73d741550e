package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"highwater/internal/api"
)

const (
	maxQueued = 16
	maxSteps  = 50
	// lostAfter is how long a running command may go unmentioned. An agent mentions it in every report.
	lostAfter = 5 * time.Minute

	selectCommands = `SELECT id, node, name, command, actor, created, expires, heard, state, steps, message FROM commands WHERE `
	overdue        = "state = 'queued' AND expires <= $1"
	queuedFor      = "node = $1 AND state = 'queued' AND expires > $2 ORDER BY seq"
)

// commandsWhere shows as lost a running command that has gone unmentioned. The column heard is when the command
// was first handed out, and later when its node last spoke of it.
func commandsWhere(t tx, now time.Time, condition string, args ...any) ([]api.FleetCommand, error) {
	return collect(t, func(r row) (c api.FleetCommand, err error) {
		var command, steps []byte
		var created, expires, heard int64
		if err := r.Scan(&c.ID, &c.NodeID, &c.Node, &command, &c.Actor, &created, &expires, &heard, &c.State, &steps, &c.Message); err != nil {
			return c, err
		}
		c.Created, c.Expires = timeOf(created), timeOf(expires)
		if c.State == api.Running && now.Sub(timeOf(heard)) > lostAfter {
			c.State = api.Lost
		}
		if c.State == api.Expired {
			c.Message = "the node did not fetch the command in time, and it will not run"
		} else if c.State == api.Lost && c.Message == "" {
			c.Message = "the node has not said how the command ended; its events tell whether it ran"
		}
		err = errors.Join(json.Unmarshal(command, &c.Command), json.Unmarshal(steps, &c.Steps))
		return c, err
	}, selectCommands+condition, args...)
}

// expireCommands comes before a command is shown. Once stored, its end holds for a replica whose clock is behind.
func expireCommands(t tx, now time.Time) {
	t.do(`UPDATE commands SET state = CASE heard WHEN 0 THEN 'expired' ELSE 'lost' END WHERE `+overdue, now.UnixMicro())
}

// CreateCommand queues a command, with an audit entry. ErrConflict: the key was used for another command, or too many wait.
func (s *Store) CreateCommand(ctx context.Context, o Order) (api.FleetCommand, error) {
	o.Command.Path = clean(o.Command.Path)
	body, err := json.Marshal(o.Command)
	if err != nil {
		return api.FleetCommand{}, err
	}
	id := newID()
	key := hashed(cmp.Or(o.Key, id))
	return call(ctx, s, exclusive, func(t tx) (c api.FleetCommand, err error) {
		now := s.now().UTC().Truncate(time.Microsecond)
		expireCommands(t, now)
		n, err := nodeWhere(t, "id = $1", o.NodeID)
		if err != nil {
			return c, err
		}
		switch same, err := commandsWhere(t, now, "node = $1 AND key = $2", n.id, key); {
		case err != nil:
			return c, err
		case len(same) > 0 && reflect.DeepEqual(same[0].Command, o.Command):
			return same[0], nil
		case len(same) > 0:
			return c, api.Errorf(ErrConflict, "this key was used for a different command: give each command a key of its own")
		}
		switch queued, err := commandsWhere(t, now, queuedFor, n.id, now.UnixMicro()); {
		case err != nil:
			return c, err
		case len(queued) >= maxQueued:
			return c, api.Errorf(ErrConflict, "%d commands wait for this node already: let it fetch them, or let them expire", maxQueued)
		}
		c = api.FleetCommand{
			ID: id, NodeID: n.id, Node: n.name, Command: o.Command, Actor: clean(o.Actor),
			Created: now, Expires: now.Add(o.Lifetime).Truncate(time.Microsecond), State: api.Queued, Steps: []string{},
		}
		t.do(`INSERT INTO commands (id, node, name, key, command, actor, created, expires, steps) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
			id, n.id, n.name, key, body, o.Actor, now.UnixMicro(), c.Expires.UnixMicro(), []byte("[]"))
		s.audit(t, api.AuditEntry{Actor: o.Actor, Action: string(o.Command.Verb), Target: n.name, Detail: describe(c)})
		return c, nil
	})
}

func describe(c api.FleetCommand) string {
	words := []string{c.Command.Path}
	if c.Command.By != 0 {
		words = append(words, "by", c.Command.By.String())
	}
	if c.Command.To != 0 {
		words = append(words, "to", c.Command.To.String())
	}
	if c.Command.DryRun {
		words = append(words, "as a dry run")
	}
	return strings.TrimSpace(fmt.Sprintf("%s (command %s)", strings.Join(words, " "), c.ID))
}

// Command reads one command. Expired and lost need no job: they show when their time has come.
func (s *Store) Command(ctx context.Context, id string) (api.FleetCommand, error) {
	list, err := s.commands(ctx, "id = $1", id)
	if len(list.Commands) == 0 {
		return api.FleetCommand{}, cmp.Or(err, api.Errorf(ErrNotFound, "there is no such command"))
	}
	return list.Commands[0], nil
}

// Commands is the newest 100 of a node, or with an empty ID of all nodes.
func (s *Store) Commands(ctx context.Context, nodeID string) (api.CommandList, error) {
	if nodeID == "" {
		return s.commands(ctx, "TRUE ORDER BY seq DESC LIMIT 100")
	}
	return s.commands(ctx, "node = $1 ORDER BY seq DESC LIMIT 100", nodeID)
}

func (s *Store) commands(ctx context.Context, condition string, args ...any) (api.CommandList, error) {
	now := s.now()
	read := func(t tx) ([]api.FleetCommand, error) { return commandsWhere(t, now, condition, args...) }
	all, err := call(ctx, s, single, read)
	if slices.ContainsFunc(all, func(c api.FleetCommand) bool { return c.State == api.Queued && !c.Expires.After(now) }) {
		all, err = call(ctx, s, exclusive, func(t tx) ([]api.FleetCommand, error) {
			expireCommands(t, now)
			return read(t)
		})
	}
	return api.CommandList{Commands: all}, err
}

// Waiting is the IDs of the nodes that have a command to fetch. It is cheap enough to ask several times a second.
func (s *Store) Waiting(ctx context.Context) ([]string, error) {
	ids, err := call(ctx, s, single, func(t tx) ([]string, error) {
		return collect(t, scalar[string], `SELECT node FROM commands WHERE state = 'queued' AND expires > $1`, s.now().UnixMicro())
	})
	slices.Sort(ids)
	return slices.Compact(ids), err
}

// HandOut gives a node's queued commands, oldest first, until it reports on them or they expire.
func (s *Store) HandOut(ctx context.Context, nodeID string) ([]api.Assignment, error) {
	return call(ctx, s, exclusive, func(t tx) ([]api.Assignment, error) {
		now := s.now()
		queued, err := commandsWhere(t, now, queuedFor, nodeID, now.UnixMicro())
		assignments := []api.Assignment{}
		for _, c := range queued {
			t.do(`UPDATE commands SET heard = $2 WHERE id = $1 AND heard = 0`, c.ID, now.UnixMicro())
			assignments = append(assignments, api.Assignment{ID: c.ID, Command: c.Command})
		}
		return assignments, err
	})
}

// advances says whether a node's update moves a command forward. A lost command can still turn out to have ended.
func advances(from, to api.CommandState) bool {
	switch to {
	case api.Running, api.Lost:
		return !from.Ended()
	case api.Succeeded, api.Faulted:
		return !from.Ended() || from == api.Lost
	}
	return false
}

func updateCommands(t tx, nodeID string, updates []api.CommandUpdate, now time.Time) error {
	if len(updates) == 0 {
		return nil
	}
	ids := make([]string, len(updates))
	for i, u := range updates {
		ids[i] = u.ID
	}
	expireCommands(t, now)
	commands, err := commandsWhere(t, now, "node = $1 AND id = ANY($2)", nodeID, ids)
	if err != nil {
		return err
	}
	for _, c := range commands {
		moved := false
		for _, u := range updates {
			if u.ID == c.ID && advances(c.State, u.State) {
				c.State, c.Message, moved = u.State, clip(u.Message, maxText), true
				for i := len(c.Steps); i < min(len(u.Steps), maxSteps); i++ {
					c.Steps = append(c.Steps, clip(u.Steps[i], maxText))
				}
			}
		}
		if moved {
			steps, _ := json.Marshal(c.Steps) // strings cannot fail
			t.do(`UPDATE commands SET state = $2, message = $3, steps = $4, heard = $5 WHERE id = $1`,
				c.ID, string(c.State), c.Message, steps, now.UnixMicro())
		}
	}
	return nil
}
