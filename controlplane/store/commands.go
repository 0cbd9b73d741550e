package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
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
	queuedFor      = "node = ANY($1) AND state = 'queued' AND expires > $2 ORDER BY seq"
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

// withExpiry reads commands once those that are overdue have ended. So that needs no job, and a write only when there are some.
func withExpiry[T any](ctx context.Context, s *Store, read func(t tx, now time.Time) (T, error)) (T, error) {
	now, due := s.now(), false
	result, err := call(ctx, s, snapshot, func(t tx) (none T, err error) {
		found, err := collect(t, scalar[int], `SELECT 1 FROM commands WHERE `+overdue+` LIMIT 1`, now.UnixMicro())
		if due = len(found) > 0; due || err != nil {
			return none, err
		}
		return read(t, now)
	})
	if !due {
		return result, err
	}
	return call(ctx, s, exclusive, func(t tx) (T, error) {
		expireCommands(t, now)
		return read(t, now)
	})
}

func (o Order) queued(nodeID, name string, now time.Time) api.FleetCommand {
	return api.FleetCommand{
		ID: newID(), NodeID: nodeID, Node: name, Command: o.Command, Actor: clean(o.Actor),
		Created: now, Expires: now.Add(o.Lifetime).Truncate(time.Microsecond), State: api.Queued, Steps: []string{},
	}
}

// insertCommand takes a batch and a cluster for one of a cluster's commands.
func insertCommand(t tx, c api.FleetCommand, key, batch, cluster string) {
	body, _ := json.Marshal(c.Command) // it has no value that can fail
	t.do(`INSERT INTO commands (id, node, name, key, command, actor, created, expires, state, steps, message, batch, cluster)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)`,
		c.ID, c.NodeID, c.Node, hashed(cmp.Or(key, c.ID)), body, c.Actor, c.Created.UnixMicro(), c.Expires.UnixMicro(),
		string(c.State), []byte("[]"), c.Message, batch, cluster)
}

func keyReused() error {
	return api.Errorf(ErrConflict, "this key was used for a different command: give each command a key of its own")
}

func queueFull() error {
	return api.Errorf(ErrConflict, "%d commands wait for this node already: let it fetch them, or let them expire", maxQueued)
}

// CreateCommand queues a command, with an audit entry that has the notes too.
// ErrConflict: the key was used for another command, or too many wait.
func (s *Store) CreateCommand(ctx context.Context, o Order, notes ...string) (api.FleetCommand, error) {
	o.Command.Path = clean(o.Command.Path)
	return call(ctx, s, exclusive, func(t tx) (c api.FleetCommand, err error) {
		now := s.now().UTC().Truncate(time.Microsecond)
		expireCommands(t, now)
		n, err := nodeWhere(t, "id = $1", o.NodeID)
		if err != nil {
			return c, err
		}
		switch same, err := commandsWhere(t, now, "node = $1 AND key = $2", n.id, hashed(o.Key)); {
		case err != nil:
			return c, err
		case len(same) > 0 && reflect.DeepEqual(same[0].Command, o.Command):
			return same[0], nil
		case len(same) > 0:
			return c, keyReused()
		}
		switch queued, err := commandsWhere(t, now, queuedFor, []string{n.id}, now.UnixMicro()); {
		case err != nil:
			return c, err
		case len(queued) >= maxQueued:
			return c, queueFull()
		}
		c = o.queued(n.id, n.name, now)
		insertCommand(t, c, o.Key, "", "")
		s.audit(t, commandEntry(o, n.name, nodeCommand, c.ID, notes...))
		return c, nil
	})
}

// Command reads one command, if its node is now in one of the clusters, which are an api.Scope.
func (s *Store) Command(ctx context.Context, id string, clusters ...string) (api.FleetCommand, error) {
	list, err := s.commands(ctx, clusters, "id = $1", id)
	if len(list.Commands) == 0 {
		return api.FleetCommand{}, cmp.Or(err, api.Errorf(ErrNotFound, "there is no such command"))
	}
	return list.Commands[0], nil
}

// Commands is the newest 100 of a node, or with an empty ID of all nodes, in the same scope as Command.
func (s *Store) Commands(ctx context.Context, nodeID string, clusters ...string) (api.CommandList, error) {
	if nodeID == "" {
		return s.commands(ctx, clusters, "TRUE")
	}
	return s.commands(ctx, clusters, "node = $1", nodeID)
}

func (s *Store) commands(ctx context.Context, clusters api.Scope, condition string, args ...any) (api.CommandList, error) {
	if clusters != nil {
		args = append(args, []string(clusters))
		condition += fmt.Sprintf(" AND EXISTS (SELECT 1 FROM nodes WHERE nodes.id = node AND nodes.cluster = ANY($%d))", len(args))
	}
	all, err := withExpiry(ctx, s, func(t tx, now time.Time) ([]api.FleetCommand, error) {
		return commandsWhere(t, now, condition+" ORDER BY seq DESC LIMIT 100", args...)
	})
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

// HandOut gives each node's queued commands, oldest first, until it reports on them or they expire.
func (s *Store) HandOut(ctx context.Context, nodeIDs ...string) (map[string][]api.Assignment, error) {
	return call(ctx, s, exclusive, func(t tx) (map[string][]api.Assignment, error) {
		now := s.now()
		queued, err := commandsWhere(t, now, queuedFor, nodeIDs, now.UnixMicro())
		assignments := map[string][]api.Assignment{}
		for _, c := range queued {
			t.do(`UPDATE commands SET heard = $2 WHERE id = $1 AND heard = 0`, c.ID, now.UnixMicro())
			assignments[c.NodeID] = append(assignments[c.NodeID], api.Assignment{ID: c.ID, Command: c.Command})
		}
		return assignments, err
	})
}

// BelowPresentSize is the refusal of an expand to less than the mount has.
func BelowPresentSize(c api.Command, present api.Size) string {
	return fmt.Sprintf("%s has %s already, which is more than %s: give a larger size, or use agentctl shrink on the node",
		c.Path, present, c.To)
}

// failBelowPresentSize catches what the check before an order cannot: the server knows only the filesystem's last size, which
// is a little below the volume's. An agent calls it a success, since agentctl expand --to may be repeated.
func failBelowPresentSize(c *api.FleetCommand) {
	if c.State != api.Succeeded || c.Command.To == 0 {
		return
	}
	if m := regexp.MustCompile(` has ([\d.]+ \w+) already$`).FindStringSubmatch(c.Message); m != nil && m[1] != c.Command.To.String() {
		if present, err := api.ParseSize(m[1]); err == nil && c.Command.To < present {
			c.State, c.Message = api.Faulted, BelowPresentSize(c.Command, present)
		}
	}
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
			failBelowPresentSize(&c)
			steps, _ := json.Marshal(c.Steps) // strings cannot fail
			t.do(`UPDATE commands SET state = $2, message = $3, steps = $4, heard = $5 WHERE id = $1`,
				c.ID, string(c.State), c.Message, steps, now.UnixMicro())
		}
	}
	return nil
}
