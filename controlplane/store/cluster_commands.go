package store

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"time"

	"highwater/internal/api"
)

// ClusterCommands keeps the commands to whole clusters. Each is a batch of ordinary commands, one for each node.
type ClusterCommands struct{ store *Store }

// ClusterCommands makes no call.
func (s *Store) ClusterCommands() ClusterCommands { return ClusterCommands{s} }

// Create queues an order for each node of a cluster, in one transaction and with one audit entry.
// ErrNotFound: the cluster has no node. ErrConflict: all have ended, or the key was used for another command.
func (c ClusterCommands) Create(ctx context.Context, cluster string, o Order) (api.ClusterCommand, error) {
	o.Command.Path = clean(o.Command.Path)
	id := hex.EncodeToString(hashed(cluster + "\x00" + cmp.Or(o.Key, newID()))[:8]) // so that a repeat finds the first
	return call(ctx, c.store, exclusive, func(t tx) (none api.ClusterCommand, err error) {
		now := c.store.now().UTC().Truncate(time.Microsecond)
		expireCommands(t, now)
		switch same, err := clusterCommands(t, now, id); {
		case err != nil:
			return none, err
		case len(same) > 0 && reflect.DeepEqual(same[0].Command, o.Command):
			return same[0], nil
		case len(same) > 0:
			return none, keyReused()
		}
		commands, err := commandsFor(t, now, cluster, o)
		if err != nil {
			return none, err
		}
		for _, command := range commands {
			insertCommand(t, command, "", id, cluster)
		}
		c.store.audit(t, commandEntry(o, "cluster "+cluster, clusterCommand, id))
		return oneClusterCommand(t, now, id)
	})
}

// commandsFor has a command for each node. That of a node which cannot take one has its outcome already.
func commandsFor(t tx, now time.Time, cluster string, o Order) ([]api.FleetCommand, error) {
	full, err := collect(t, scalar[string],
		`SELECT node FROM commands WHERE state = 'queued' AND expires > $1 GROUP BY node HAVING count(*) >= $2`,
		now.UnixMicro(), int64(maxQueued))
	if err != nil {
		return nil, err
	}
	slices.Sort(full)
	commands, err := collect(t, func(r row) (api.FleetCommand, error) {
		var id, name string
		var ended int64
		err := r.Scan(&id, &name, &ended)
		c := o.queued(id, name, now)
		if ended != 0 {
			c.State, c.Message = api.Skipped, "the node has ended"
		} else if _, found := slices.BinarySearch(full, id); found {
			c.State, c.Message = api.Faulted, queueFull().Error()
		}
		return c, err
	}, `SELECT id, name, ended FROM nodes WHERE cluster = $1 ORDER BY id`, cluster)
	switch {
	case err != nil:
		return nil, err
	case len(commands) == 0:
		return nil, api.Errorf(ErrNotFound,
			"no node is in the cluster %q: check its spelling and case in the list of nodes", clip(cluster, maxText))
	case !slices.ContainsFunc(commands, func(c api.FleetCommand) bool { return c.State != api.Skipped }):
		return nil, api.Errorf(ErrConflict, "every node of %s has ended, and takes no commands", cluster)
	}
	return commands, nil
}

// Get reads a cluster's command, with a page of its nodes.
func (c ClusterCommands) Get(ctx context.Context, id string, offset, limit int) (api.ClusterCommand, error) {
	return withExpiry(ctx, c.store, func(t tx, now time.Time) (api.ClusterCommand, error) {
		found, err := oneClusterCommand(t, now, id)
		if err == nil && limit > 0 {
			found.Nodes, err = commandsWhere(t, now, `batch = $1
				ORDER BY CASE state WHEN 'skipped' THEN 3 WHEN 'succeeded' THEN 2 WHEN 'queued' THEN 1 ELSE 0 END, name LIMIT $2 OFFSET $3`,
				id, int64(limit), int64(offset))
		}
		return found, err
	})
}

// Waiting is the commands that some node has still to fetch, newest first.
func (c ClusterCommands) Waiting(ctx context.Context) ([]api.ClusterCommand, error) {
	return withExpiry(ctx, c.store, func(t tx, now time.Time) ([]api.ClusterCommand, error) {
		ids, err := collect(t, scalar[string], `SELECT batch FROM commands WHERE state = 'queued' AND expires > $1`, now.UnixMicro())
		if err != nil {
			return nil, err
		}
		slices.Sort(ids)
		return clusterCommands(t, now, slices.Compact(ids)...)
	})
}

func oneClusterCommand(t tx, now time.Time, id string) (api.ClusterCommand, error) {
	found, err := clusterCommands(t, now, id)
	if len(found) == 0 {
		return api.ClusterCommand{}, cmp.Or(err, api.Errorf(ErrNotFound, "there is no such command"))
	}
	return found[0], err
}

// clusterCommands sums up the batches that exist, newest first. The counts come from an index alone.
func clusterCommands(t tx, now time.Time, ids ...string) ([]api.ClusterCommand, error) {
	all := make([]api.ClusterCommand, len(ids))
	for i, id := range ids {
		c := &all[i]
		if c.ID, c.Counts, c.Nodes = id, (api.CommandCounts{}), []api.FleetCommand{}; id == "" {
			continue // the commands to single nodes
		}
		t.ask(func(r row) error {
			var command []byte
			var created, expires int64
			if err := r.Scan(&c.Cluster, &command, &c.Actor, &created, &expires); err != nil {
				return err
			}
			c.Created, c.Expires = timeOf(created), timeOf(expires)
			return json.Unmarshal(command, &c.Command)
		}, `SELECT cluster, command, actor, created, expires FROM commands WHERE batch = $1 LIMIT 1`, id)
		t.ask(func(r row) error {
			var state api.CommandState
			var count, unheard int
			err := r.Scan(&state, &count, &unheard)
			if c.Counts[state] += count; state == api.Running {
				c.Counts[api.Running], c.Counts[api.Lost] = count-unheard, c.Counts[api.Lost]+unheard
			}
			return err
		}, `SELECT state, count(*), count(*) FILTER (WHERE heard < $2) FROM commands WHERE batch = $1 GROUP BY state`,
			id, now.Add(-lostAfter).UnixMicro())
	}
	if err := t.flush(); err != nil {
		return nil, err
	}
	for i, c := range all {
		maps.DeleteFunc(c.Counts, func(_ api.CommandState, count int) bool { return count == 0 })
		all[i].State, all[i].Message, all[i].Total = c.Counts.State(), c.Counts.String(), c.Counts.Total()
	}
	slices.SortFunc(all, func(a, b api.ClusterCommand) int { return b.Created.Compare(a.Created) })
	return slices.DeleteFunc(all, func(c api.ClusterCommand) bool { return c.Total == 0 }), nil
}
