package httpapi

import (
	"context"
	"errors"
	"net/http"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

func (h *Handler) enrolmentRoutes(s *spec) []Route {
	return []Route{endpoint(s, api.RoleEnrol, http.MethodPost, "/enrolments", "Enrol a node", h.enrol, fromAgents)}
}

func (h *Handler) enrol(ctx context.Context, in *body[api.Enrolment]) (Done, error) {
	n, err := h.Fleet.Enrol(ctx, in.Body)
	if errors.Is(err, store.ErrConflict) {
		h.sampledLog.Warn().Err(err).Str("token", callerOf(ctx).name).Msg("Refused an enrolment")
	} else if err == nil {
		h.Log.Info().Str("node", n.Name).Str("instance", n.Instance).Str("token", callerOf(ctx).name).Msg("Enrolled a node")
	}
	return Done{}, err
}
