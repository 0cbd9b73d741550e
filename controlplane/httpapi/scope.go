package httpapi

import (
	"context"
	"net/http"

	"highwater/controlplane/fleet"
	"highwater/internal/api"
)

// visible is what the caller may see. It refuses a filter for a cluster outside that, whether or not there is such a cluster.
func visible(ctx context.Context, filter string) (api.Scope, error) {
	scope := callerOf(ctx).access.Scope(api.RoleViewer)
	if filter != "" && !scope.Has(filter) {
		return api.Scope{}, forbidden(api.RoleViewer, filter)
	}
	return scope, nil
}

// permitNode is permit for the cluster that a node is in. To whoever may not see the node, there is none.
func permitNode(ctx context.Context, role api.Role, cluster string) error {
	if !callerOf(ctx).access.May(api.RoleViewer, cluster) {
		return problem(http.StatusNotFound, "there is no such node")
	}
	return permit(ctx, role, cluster)
}

// snapshot is the nodes that the caller may see.
func (h *Handler) snapshot(ctx context.Context, filter string) (*fleet.Snapshot, error) {
	scope, err := visible(ctx, filter)
	if err != nil {
		return nil, err
	}
	s, err := h.Fleet.Recent()
	if err != nil {
		return nil, err
	}
	return s.Within(scope), nil
}

// checkNode refuses a node that does not exist, or for which the caller lacks a role.
func (h *Handler) checkNode(ctx context.Context, role api.Role, id string) error {
	n, err := h.Store.Node(ctx, id)
	if err != nil {
		return err
	}
	return permitNode(ctx, role, n.State.Cluster)
}
