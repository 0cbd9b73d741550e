package httpapi

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/rs/zerolog"

	"highwater/controlplane/fleet"
	"highwater/controlplane/store"
)

// statusGone is what the metrics count for a client that hung up. Nobody receives it.
const statusGone = 499

func problem(status int, format string, args ...any) error {
	return huma.NewError(status, fmt.Sprintf(format, args...))
}

func retryAfter(seconds int, err error) error {
	return huma.ErrorWithHeaders(err, http.Header{"Retry-After": {strconv.Itoa(seconds)}})
}

func logSampler() zerolog.Sampler { return &zerolog.BurstSampler{Burst: 20, Period: time.Minute} }

// explain turns any error into a reply. The text of an unexpected one goes only to the log.
func (h *Handler) explain(ctx context.Context, err error) error {
	_, explained := errors.AsType[huma.StatusError](err)
	switch {
	case explained:
		return err
	case errors.Is(err, store.ErrNotFound):
		return problem(http.StatusNotFound, "%v", err)
	case errors.Is(err, store.ErrConflict):
		return problem(http.StatusConflict, "%v", err)
	case errors.Is(err, store.ErrInvalid):
		return problem(http.StatusUnprocessableEntity, "%v", err)
	case errors.Is(err, fleet.ErrTooLarge):
		return problem(http.StatusRequestEntityTooLarge, "%v", err)
	case ctx.Err() != nil:
		return problem(statusGone, "the request was cancelled")
	case errors.Is(err, store.ErrUnavailable):
		h.sampledLog.Warn().Err(err).Msg("A request found the database unavailable")
		return retryAfter(2, problem(http.StatusServiceUnavailable, "the server's database is unavailable: try again shortly"))
	}
	h.sampledLog.Error().Err(err).Msg("A request failed")
	return problem(http.StatusInternalServerError, "the server has failed: its log has the cause")
}

// describe sets the headers that go with an error, and gives its status and text.
func (h *Handler) describe(ctx context.Context, w http.ResponseWriter, err error) huma.StatusError {
	err = h.explain(ctx, err)
	if e, ok := errors.AsType[interface {
		error
		GetHeaders() http.Header
	}](err); ok {
		maps.Copy(w.Header(), e.GetHeaders())
	}
	e, _ := errors.AsType[huma.StatusError](err)
	return e
}

// refuse answers as huma would.
func (h *Handler) refuse(ctx context.Context, w http.ResponseWriter, err error) {
	e := h.describe(ctx, w, err)
	if e.GetStatus() == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, e.GetStatus(), "application/problem+json", e)
}

func (h *Handler) noRoute(w http.ResponseWriter, r *http.Request) {
	h.refuse(r.Context(), w, problem(http.StatusNotFound, "the API has no such method and path: %s/openapi.json lists them", prefix))
}
