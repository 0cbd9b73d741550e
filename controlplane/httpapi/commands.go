package httpapi

import (
	"context"
	"net/http"

	"highwater/internal/api"
)

func (h *Handler) commandRoutes(s *spec) []Route {
	return []Route{
		endpoint(s, api.RoleAdmin, http.MethodPost, "/nodes/{id}/commands", "Send a command", h.order),
		endpoint(s, api.RoleViewer, http.MethodGet, "/commands", "List commands", h.commands),
		endpoint(s, api.RoleViewer, http.MethodGet, "/commands/{id}", "Get a command", h.command),
		endpoint(s, api.RoleAdmin, http.MethodGet, "/audit", "Read the audit log", h.audit),
	}
}

type orderInput struct {
	ByID
	Body api.CommandRequest
}

func (h *Handler) order(ctx context.Context, in *orderInput) (api.FleetCommand, error) {
	return h.Fleet.Order(ctx, in.ID, in.Body, callerOf(ctx).name)
}

func (h *Handler) commands(ctx context.Context, in *OfNode) (api.CommandList, error) {
	return h.Store.Commands(ctx, in.Node)
}

func (h *Handler) command(ctx context.Context, in *ByID) (api.FleetCommand, error) {
	return h.Store.Command(ctx, in.ID)
}

func (h *Handler) audit(ctx context.Context, in *Paging) (api.AuditPage, error) {
	return h.Store.AuditLog(ctx, in.Before, in.Limit)
}
