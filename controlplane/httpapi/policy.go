package httpapi

import (
	"context"
	"net/http"

	"highwater/controlplane/budget"
	"highwater/controlplane/policy"
	"highwater/internal/api"
)

// governor serves the policies and the budgets.
type governor struct {
	policies *policy.Policies
	budgets  *budget.Budgets
}

func (h *Handler) policyRoutes(s *spec) []Route {
	g := governor{h.Policies, h.Budgets}
	return []Route{
		endpoint(s, api.RoleViewer, http.MethodGet, "/policies", "List policies", g.listPolicies).byCluster(),
		endpoint(s, api.RoleViewer, http.MethodGet, "/policy", "Get a policy", g.policy).byCluster(),
		endpoint(s, api.RoleAdmin, http.MethodPost, "/policy", "Change a policy", g.changePolicy).byCluster(),
		endpoint(s, api.RoleViewer, http.MethodGet, "/budgets", "List budgets", g.listBudgets).byCluster(),
		// A budget that a cluster's own admin could raise would bind nobody.
		endpoint(s, api.RoleAdmin, http.MethodPost, "/budgets", "Set a budget", g.setBudget),
		endpoint(s, api.RoleAdmin, http.MethodDelete, "/budgets", "Remove a budget", g.removeBudget),
	}
}

func visibleTo(ctx context.Context) func(cluster string) bool {
	return func(cluster string) bool { return callerOf(ctx).access.May(api.RoleViewer, cluster) }
}

func (g governor) listPolicies(ctx context.Context, page *policy.Page) (api.PolicyList, error) {
	return g.policies.List(ctx, visibleTo(ctx), *page)
}

type policyQuery struct {
	policy.Page
	Cluster string      `query:"cluster" required:"true"`
	State   api.Rollout `query:"state" enum:"overrides,pending,not-accepting,taken" doc:"List only the nodes in this state."`
}

func (g governor) policy(ctx context.Context, in *policyQuery) (api.PolicyDetail, error) {
	if err := permit(ctx, api.RoleViewer, in.Cluster); err != nil {
		return api.PolicyDetail{}, err
	}
	return g.policies.Detail(ctx, in.Cluster, in.State, in.Page)
}

func (g governor) changePolicy(ctx context.Context, in *body[api.PolicyRequest]) (api.PolicyResult, error) {
	if err := permit(ctx, api.RoleAdmin, in.Body.Cluster); err != nil {
		return api.PolicyResult{}, err
	}
	return g.policies.Change(ctx, in.Body, callerOf(ctx).name)
}

func (g governor) listBudgets(ctx context.Context, _ *struct{}) (api.BudgetList, error) {
	return g.budgets.List(ctx, visibleTo(ctx))
}

func (g governor) setBudget(ctx context.Context, in *body[api.BudgetRequest]) (api.Budget, error) {
	return g.budgets.Set(ctx, in.Body, callerOf(ctx).name)
}

type budgetQuery struct {
	Cluster string `query:"cluster" doc:"Without one, the fleet's budget."`
}

func (g governor) removeBudget(ctx context.Context, in *budgetQuery) (Done, error) {
	return Done{}, g.budgets.Remove(ctx, in.Cluster, callerOf(ctx).name)
}

// instruct adds to a reply what a node that accepts policy is to follow.
func (g governor) instruct(ctx context.Context, ack *api.Ack, cluster, digest string) (err error) {
	if ack.Policy, err = g.policies.For(ctx, cluster, digest); err == nil {
		ack.OverBudget, err = g.budgets.Enforced(ctx, cluster)
	}
	return err
}
