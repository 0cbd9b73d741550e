package httpapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

// Done is the reply that has nothing to add.
type Done struct{}

type body[T any] struct{ Body T }

// report takes the node from the credential alone. Nothing in a report can name another.
func (h *Handler) report(ctx context.Context, in *body[api.Report]) (api.Ack, error) {
	from := callerOf(ctx).node
	ack, err := h.Fleet.Report(ctx, from, in.Body)
	if errors.Is(err, store.ErrNotFound) {
		return ack, problem(http.StatusUnauthorized, "this node was removed: it must enrol again")
	}
	// Until a node's state is known, neither is its cluster.
	if err == nil && in.Body.Policy != "" && from.Digest != "" {
		err = governor{h.Policies, h.Budgets}.instruct(ctx, &ack, from.State.Cluster, in.Body.Policy)
	}
	return ack, err
}

type inboxQuery struct {
	Wait int `query:"wait" minimum:"0" doc:"Seconds to wait for a command. More than 25 means 25."`
}

func (h *Handler) inbox(w http.ResponseWriter, r *http.Request) {
	seconds, err := strconv.ParseUint(cmp.Or(r.URL.Query().Get("wait"), "0"), 10, 31)
	if err != nil {
		h.refuse(r.Context(), w, problem(http.StatusUnprocessableEntity, "wait is a whole number of seconds"))
		return
	}
	inbox, err := h.Fleet.Inbox(r.Context(), callerOf(r.Context()).id, time.Duration(seconds)*time.Second)
	if err != nil {
		h.refuse(r.Context(), w, err)
		return
	}
	writeJSON(w, http.StatusOK, "application/json", inbox)
}
