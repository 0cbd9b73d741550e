package httpapi

import (
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"highwater/internal/api"
)

const prefix = "/api/v1"

// Open is the role of a route that anybody may use.
const Open api.Role = "open"

// Route is one line of the route table.
type Route struct {
	// Method, if empty, is any. Path is a ServeMux pattern.
	Method, Path string
	// Role is who may use the route. An admin may use a viewer's. Without a role, nobody may.
	Role api.Role
	// ByCluster admits those who have the role for some clusters only. The route must then check the cluster, with permit.
	ByCluster bool
	// Page means that a browser without a login is sent to get one.
	Page  bool
	serve http.HandlerFunc
}

func (r Route) byCluster() Route {
	r.ByCluster = true
	return r
}

func (h *Handler) table(s *spec) []Route {
	const get, post, del = http.MethodGet, http.MethodPost, http.MethodDelete
	routes := []Route{
		endpoint(s, api.RoleNode, post, "/reports", "Send a report", h.report, fromAgents),
		longPoll[inboxQuery, api.Inbox](s, api.RoleNode, "/inbox", "Wait for commands", h.inbox),

		endpoint(s, api.RoleViewer, get, "/fleet", "Get the overview", h.overview).byCluster(),
		endpoint(s, api.RoleViewer, get, "/spend", "Get the spend", h.spend).byCluster(),
		operation(s, api.RoleViewer, get, "/spend.csv", "Download the spend", h.spendFile, asCSV).byCluster(),
		endpoint(s, api.RoleViewer, get, "/nodes", "List nodes", h.nodes).byCluster(),
		endpoint(s, api.RoleViewer, get, "/nodes/{id}", "Get a node", h.node).byCluster(),
		endpoint(s, api.RoleViewer, get, "/nodes/{id}/series", "Get the history of a node", h.series).byCluster(),
		endpoint(s, api.RoleAdmin, del, "/nodes/{id}", "Remove a node", h.removeNode).byCluster(),
		endpoint(s, api.RoleViewer, get, "/events", "List events", h.events).byCluster(),
		endpoint(s, api.RoleViewer, get, "/alerts", "List alerts", h.alerts).byCluster(),
		endpoint(s, api.RoleViewer, get, "/orphans", "List orphans", h.orphans),
		endpoint(s, api.RoleAdmin, del, "/orphans/{id}", "Delete a set of orphans", h.deleteOrphans),
		endpoint(s, api.RoleViewer, get, "/warehouses", "List warehouses", h.warehouses),
		endpoint(s, api.RoleViewer, get, "/warehouses/{id}", "Get a warehouse", h.warehouse),
		endpoint(s, api.RoleViewer, get, "/warehouses/{id}/series", "Get the history of a warehouse", h.warehouseSeries),
		endpoint(s, api.RoleViewer, get, "/warehouses/{id}/decisions", "List decisions", h.decisions),
		endpoint(s, api.RoleAdmin, post, "/warehouses/{id}/control", "Control a warehouse", h.control),
		endpoint(s, api.RoleAdmin, post, "/warehouses/{id}/settings", "Change the settings of a warehouse", h.changeWarehouseSettings),
		endpoint(s, api.RoleAdmin, get, "/tokens", "List tokens", h.tokens),
		endpoint(s, api.RoleAdmin, post, "/tokens", "Create a token", h.createToken),
		endpoint(s, api.RoleAdmin, del, "/tokens/{id}", "Revoke a token", h.revokeToken),

		{Method: get, Path: prefix + "/openapi.json", Role: api.RoleViewer, ByCluster: true, serve: h.serveOpenAPI},
		{Method: get, Path: "/metrics", Role: api.RoleViewer, serve: promhttp.HandlerFor(h.Metrics, promhttp.HandlerOpts{}).ServeHTTP},
		{Method: get, Path: "/healthz", Role: Open, serve: h.healthy},
		{Method: get, Path: "/readyz", Role: Open, serve: h.ready},
		{Method: get, Path: "/static/", Role: Open, serve: h.Dashboard.Static().ServeHTTP},
		{Method: get, Path: "/login", Role: Open, serve: h.loginForm},
		{Method: post, Path: "/login", Role: Open, Page: true, serve: h.login},
		{Method: post, Path: "/logout", Role: api.RoleViewer, ByCluster: true, Page: true, serve: h.logout},

		// Whatever else is asked for.
		{Path: "/api/", Role: api.RoleViewer, ByCluster: true, serve: h.noRoute},
		{Path: "/", Role: api.RoleViewer, ByCluster: true, Page: true, serve: h.page},
	}
	routes = slices.Concat(routes, h.enrolmentRoutes(s), h.commandRoutes(s), h.policyRoutes(s))
	for _, path := range h.Dashboard.Pages() {
		routes = append(routes, Route{Method: get, Path: path, Role: api.RoleViewer, ByCluster: true, Page: true, serve: h.page})
	}
	return routes
}
