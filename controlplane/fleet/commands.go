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
	queued, err := f.store.CreateCommand(ctx,
		store.Order{NodeID: n.ID, Key: r.Key, Command: command, Actor: actor, Lifetime: f.settings.CommandLifetime})
	if err == nil {
		f.inboxes.notify(false, n.ID)
	}
	return queued, err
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
	return c, nil
}
