package httpapi

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"highwater/controlplane/budget"
	"highwater/controlplane/fleet"
	"highwater/controlplane/store"
	"highwater/internal/api"
)

// commander serves the commands to nodes and to clusters. What is outside the caller's clusters reads as not found.
type commander struct {
	fleet     *fleet.Fleet
	store     *store.Store
	budgets   *budget.Budgets
	checkNode func(ctx context.Context, role api.Role, id string) error
}

func (h *Handler) commandRoutes(s *spec) []Route {
	c := commander{h.Fleet, h.Store, h.Budgets, h.checkNode}
	return []Route{
		endpoint(s, api.RoleAdmin, http.MethodPost, "/nodes/{id}/commands", "Send a command", c.order).byCluster(),
		endpoint(s, api.RoleViewer, http.MethodGet, "/commands", "List commands", c.commands).byCluster(),
		endpoint(s, api.RoleViewer, http.MethodGet, "/commands/{id}", "Get a command", c.command).byCluster(),
		endpoint(s, api.RoleAdmin, http.MethodPost, "/cluster-commands", "Send a cluster command", c.orderCluster).byCluster(),
		endpoint(s, api.RoleViewer, http.MethodGet, "/cluster-commands", "List waiting cluster commands", c.waiting).byCluster(),
		endpoint(s, api.RoleViewer, http.MethodGet, "/cluster-commands/{id}", "Get a cluster command", c.clusterCommand).byCluster(),
		endpoint(s, api.RoleAdmin, http.MethodGet, "/audit", "Read the audit log", c.audit),
	}
}

type orderInput struct {
	ByID
	Body api.CommandRequest
}

func (c commander) order(ctx context.Context, in *orderInput) (api.FleetCommand, error) {
	if err := c.checkNode(ctx, api.RoleAdmin, in.ID); err != nil {
		return api.FleetCommand{}, err
	}
	if r := in.Body; r.Verb == api.Expand && !r.DryRun && !r.OverBudget {
		if err := c.checkBudget(ctx, in.ID); err != nil {
			return api.FleetCommand{}, err
		}
	}
	return c.fleet.Order(ctx, in.ID, in.Body, callerOf(ctx).name)
}

func (c commander) checkBudget(ctx context.Context, nodeID string) error {
	n, err := c.store.Node(ctx, nodeID)
	if err != nil {
		return err
	}
	if err = c.budgets.Check(ctx, n.State.Cluster); errors.Is(err, budget.ErrSpent) {
		return problem(http.StatusPaymentRequired, "%v", err)
	}
	return err
}

func (c commander) commands(ctx context.Context, in *OfNode) (api.CommandList, error) {
	return c.store.Commands(ctx, in.Node, callerOf(ctx).access.Scope(api.RoleViewer)...)
}

func (c commander) command(ctx context.Context, in *ByID) (api.FleetCommand, error) {
	return c.store.Command(ctx, in.ID, callerOf(ctx).access.Scope(api.RoleViewer)...)
}

func (c commander) orderCluster(ctx context.Context, in *body[api.ClusterCommandRequest]) (api.ClusterCommand, error) {
	in.Body.Cluster = strings.TrimSpace(in.Body.Cluster)
	if err := permit(ctx, api.RoleAdmin, in.Body.Cluster); err != nil {
		return api.ClusterCommand{}, err
	}
	return c.fleet.OrderCluster(ctx, in.Body, callerOf(ctx).name)
}

func (c commander) waiting(ctx context.Context, _ *struct{}) (api.ClusterCommandList, error) {
	all, err := c.store.ClusterCommands().Waiting(ctx)
	return api.ClusterCommandList{Commands: slices.DeleteFunc(all, func(waiting api.ClusterCommand) bool {
		return !callerOf(ctx).access.May(api.RoleViewer, waiting.Cluster)
	})}, err
}

type clusterCommandQuery struct {
	ByID
	Offset int `query:"offset" minimum:"0" doc:"How many nodes to leave out."`
	Limit  int `query:"limit" minimum:"0" default:"100" doc:"How many nodes to list. The counts are always of all."`
}

func (c commander) clusterCommand(ctx context.Context, in *clusterCommandQuery) (api.ClusterCommand, error) {
	found, err := c.fleet.ClusterCommand(ctx, in.ID, in.Offset, in.Limit)
	if err == nil && !callerOf(ctx).access.May(api.RoleViewer, found.Cluster) {
		return api.ClusterCommand{}, problem(http.StatusNotFound, "there is no such command")
	}
	return found, err
}

func (c commander) audit(ctx context.Context, in *Paging) (api.AuditPage, error) {
	return c.store.AuditLog(ctx, in.Before, in.Limit)
}
