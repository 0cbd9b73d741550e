package fleet

import (
	"context"
	"path"
	"slices"
	"strings"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

// Order queues a command for a node. Whether it is within the node's limits is for the node to say.
func (f *Fleet) Order(ctx context.Context, nodeID string, r api.CommandRequest, actor string) (api.FleetCommand, error) {
	n, err := f.store.Node(ctx, nodeID)
	if err != nil {
		return api.FleetCommand{}, err
	}
	if !n.Ended.IsZero() {
		return api.FleetCommand{}, api.Errorf(store.ErrConflict, "%s has ended, and takes no commands", n.Name)
	}
	command, err := commandFor(n, r)
	if err != nil {
		return api.FleetCommand{}, err
	}
	var notes []string
	if r.OverBudget {
		notes = append(notes, "overriding the budget")
	}
	queued, err := f.store.CreateCommand(ctx,
		store.Order{NodeID: n.ID, Key: r.Key, Command: command, Actor: actor, Lifetime: f.settings.CommandLifetime}, notes...)
	if err == nil {
		f.inboxes.notify(false, n.ID)
	}
	return queued, err
}

// OrderCluster queues a pause or a resume for each node of a cluster. Their long polls end at the next look for commands.
func (f *Fleet) OrderCluster(ctx context.Context, r api.ClusterCommandRequest, actor string) (api.ClusterCommand, error) {
	command := api.Command{Verb: r.Verb}
	switch {
	case r.Verb != api.Pause && r.Verb != api.Resume:
		return api.ClusterCommand{}, api.Errorf(store.ErrInvalid, "the verb for a cluster is pause or resume")
	case r.Cluster == "":
		return api.ClusterCommand{}, api.Errorf(store.ErrInvalid, "the cluster's name is missing")
	case r.Path != "" && (!path.IsAbs(r.Path) || len(r.Path) > maxPath):
		return api.ClusterCommand{}, api.Errorf(store.ErrInvalid, "a mount's path starts with /, and has at most %d bytes", maxPath)
	case r.Path != "":
		command.Path = path.Clean(r.Path)
	}
	return f.store.ClusterCommands().Create(ctx, r.Cluster,
		store.Order{Key: r.Key, Command: command, Actor: actor, Lifetime: f.settings.CommandLifetime})
}

// ClusterCommand reads a cluster's command, with a page of its nodes.
func (f *Fleet) ClusterCommand(ctx context.Context, id string, offset, limit int) (api.ClusterCommand, error) {
	c, err := f.store.ClusterCommands().Get(ctx, id, offset, limit)
	f.mu.RLock()
	defer f.mu.RUnlock()
	for i, n := range c.Nodes {
		m := f.members[n.NodeID]
		c.Nodes[i].Simulated = m != nil && m.State.Simulated
	}
	return c, err
}

func commandFor(n *store.Node, r api.CommandRequest) (c api.Command, err error) {
	c = api.Command{Verb: r.Verb, DryRun: r.DryRun}
	var paths []string
	for _, m := range n.State.Mounts {
		paths = append(paths, m.Path)
	}
	if r.Path != "" {
		c.Path = path.Clean(r.Path)
	} else if r.Verb == api.Expand && len(paths) == 1 {
		c.Path = paths[0]
	}
	by, to := strings.TrimSpace(r.By), strings.TrimSpace(r.To)
	switch {
	case !slices.Contains([]api.Verb{api.Expand, api.Pause, api.Resume}, r.Verb):
		return c, api.Errorf(store.ErrInvalid, "the verb is expand, pause or resume")
	case len(r.Key) > maxWord:
		return c, api.Errorf(store.ErrInvalid, "a key has at most %d bytes", maxWord)
	case len(paths) == 0 && (c.Path != "" || r.Verb == api.Expand):
		return c, api.Errorf(store.ErrInvalid, "%s has reported no mount", n.Name)
	case (c.Path != "" || r.Verb == api.Expand) && !slices.Contains(paths, c.Path):
		return c, api.Errorf(store.ErrInvalid, "name one of the mounts of %s: %s", n.Name, strings.Join(paths, ", "))
	case r.Verb != api.Expand && (by != "" || to != "" || r.DryRun):
		return c, api.Errorf(store.ErrInvalid, "%s takes no size, and has no dry run", r.Verb)
	case r.Verb != api.Expand && r.OverBudget:
		return c, api.Errorf(store.ErrInvalid, "%s buys nothing, so it has no budget to override", r.Verb)
	case r.Verb != api.Expand:
		return c, nil
	case (by == "") == (to == ""):
		return c, api.Errorf(store.ErrInvalid, "expand takes one size: either by or to")
	case by != "":
		c.By, err = api.ParseSize(by)
	default:
		c.To, err = api.ParseSize(to)
	}
	if err != nil {
		return c, api.Errorf(store.ErrInvalid, "%v", err)
	} else if c.By+c.To == 0 {
		return c, api.Errorf(store.ErrInvalid, "the size must be above zero")
	}
	for _, last := range n.Readings {
		if last.Path == c.Path && c.To != 0 && c.To < last.Size {
			return c, api.Errorf(store.ErrInvalid, "%s", store.BelowPresentSize(c, last.Size))
		}
	}
	return c, nil
}
