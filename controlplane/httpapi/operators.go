package httpapi

import (
	"context"
	"errors"
	"net/http"
	"time"

	"highwater/controlplane/alerts"
	"highwater/controlplane/fleet"
	"highwater/controlplane/orphans"
	"highwater/controlplane/store"
	"highwater/internal/api"
)

// The parts of inputs. huma sees only embedded types that are exported.
type (
	// ByID names what a route is about.
	ByID struct {
		ID string `path:"id"`
	}
	// Range is a time range. The maximum catches milliseconds.
	Range struct {
		From int64 `query:"from" minimum:"0" maximum:"99999999999" doc:"Unix seconds."`
		To   int64 `query:"to" minimum:"0" maximum:"99999999999" doc:"Unix seconds."`
	}
	// Paging walks a list from its newest entry.
	Paging struct {
		Before string `query:"before" doc:"The next of the page before."`
		Limit  int    `query:"limit" minimum:"1" maximum:"500" default:"50"`
	}
)

// open leaves an end that is not given as the zero time.
func (r Range) open() (from, to time.Time, err error) {
	if r.From != 0 {
		from = time.Unix(r.From, 0)
	}
	if r.To != 0 {
		to = time.Unix(r.To, 0)
	}
	if r.To != 0 && r.From > r.To {
		err = problem(http.StatusUnprocessableEntity, "from is after to")
	}
	return from, to, err
}

// closed ends now, and lasts a day, unless told otherwise.
func (r Range) closed() (from, to time.Time, err error) {
	if r.To == 0 {
		r.To = time.Now().Unix() + 1
	}
	if r.From == 0 {
		r.From = r.To - 24*3600
	}
	return r.open()
}

type overviewQuery struct {
	Range
	Cluster string `query:"cluster"`
}

func (h *Handler) overview(ctx context.Context, in *overviewQuery) (api.Fleet, error) {
	from, to, err := in.closed()
	if err != nil {
		return api.Fleet{}, err
	}
	s, err := h.snapshot(ctx, in.Cluster)
	if err != nil {
		return api.Fleet{}, err
	}
	return s.Overview(ctx, in.Cluster, from, to)
}

func (h *Handler) nodes(ctx context.Context, q *fleet.Query) (api.NodePage, error) {
	s, err := h.snapshot(ctx, q.Cluster)
	if err != nil {
		return api.NodePage{}, err
	}
	return s.List(*q), nil
}

func (h *Handler) node(ctx context.Context, in *ByID) (api.NodeDetail, error) {
	d, err := h.Fleet.Node(ctx, in.ID)
	if err != nil {
		return d, err
	}
	return d, permitNode(ctx, api.RoleViewer, d.Node.Cluster)
}

type seriesQuery struct {
	ByID
	Range
	Path string `query:"path" doc:"A mount. Without one, the sum of them all."`
}

func (h *Handler) series(ctx context.Context, in *seriesQuery) (api.Series, error) {
	from, to, err := in.closed()
	if err == nil {
		err = h.checkNode(ctx, api.RoleViewer, in.ID)
	}
	if err != nil {
		return api.Series{}, err
	}
	return h.Store.NodeSeries(ctx, in.ID, in.Path, from, to)
}

func (h *Handler) removeNode(ctx context.Context, in *ByID) (Done, error) {
	if err := h.checkNode(ctx, api.RoleAdmin, in.ID); err != nil {
		return Done{}, err
	}
	return Done{}, h.Fleet.Remove(ctx, in.ID, callerOf(ctx).name)
}

// OfNode narrows a list to one node.
type OfNode struct {
	Node string `query:"node" doc:"A node's ID."`
}

type eventQuery struct {
	OfNode
	Range
	Paging
	Cluster string `query:"cluster"`
	Kind    string `query:"kind"`
	Path    string `query:"path"`
}

func (h *Handler) events(ctx context.Context, in *eventQuery) (api.EventPage, error) {
	from, to, err := in.open()
	if err != nil {
		return api.EventPage{}, err
	}
	scope, err := visible(ctx, in.Cluster)
	if err != nil {
		return api.EventPage{}, err
	}
	return h.Store.Events(ctx, store.EventQuery{
		NodeID: in.Node, Cluster: in.Cluster, Path: in.Path, Kind: api.EventKind(in.Kind), From: from, To: to, Before: in.Before, Limit: in.Limit,
		Scope: scope,
	})
}

func (h *Handler) alerts(ctx context.Context, _ *struct{}) (api.AlertList, error) {
	return alerts.CurrentIn(ctx, h.Store, callerOf(ctx).access.Scope(api.RoleViewer))
}

func (h *Handler) orphans(ctx context.Context, _ *struct{}) (api.Orphans, error) {
	return h.Orphans.Current(ctx)
}

func (h *Handler) deleteOrphans(ctx context.Context, in *ByID) (api.Deletion, error) {
	d, err := h.Orphans.Delete(ctx, in.ID, callerOf(ctx).name)
	switch {
	case err == nil, errors.Is(err, store.ErrUnavailable):
		return d, err
	case errors.Is(err, orphans.ErrNotFound):
		return d, problem(http.StatusNotFound, "%v", err)
	case errors.Is(err, orphans.ErrBlocked), errors.Is(err, orphans.ErrDisabled):
		return d, problem(http.StatusConflict, "%v", err)
	}
	return d, problem(http.StatusBadGateway, "%v", err)
}

func (h *Handler) tokens(ctx context.Context, _ *struct{}) (api.TokenList, error) {
	return h.Store.Tokens(ctx)
}

func (h *Handler) createToken(ctx context.Context, in *body[api.TokenRequest]) (api.Token, error) {
	return h.Store.CreateToken(ctx, in.Body, callerOf(ctx).name)
}

type revocation struct {
	ByID
	Confirm bool `query:"confirm" doc:"Revoke it even if it is the last admin token for the whole fleet. Without this, that is a 409."`
}

func (h *Handler) revokeToken(ctx context.Context, in *revocation) (Done, error) {
	return Done{}, h.Store.RevokeToken(ctx, in.ID, callerOf(ctx).name, in.Confirm)
}
