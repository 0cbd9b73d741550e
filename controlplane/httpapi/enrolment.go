package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"highwater/controlplane/enrol"
	"highwater/controlplane/store"
	"highwater/internal/api"
)

// enrolments serves the two ways to enrol.
type enrolments struct {
	*Handler
	verifier *enrol.Verifier
}

func (h *Handler) enrolmentRoutes(s *spec) []Route {
	e := enrolments{h, enrol.New(h.Settings.Enrolment, h.Settings.PublicURL)}
	if err := e.verifier.Fault(); err != nil {
		h.Log.Error().Err(err).Msg("No node can enrol by its IAM role")
	}
	return []Route{
		endpoint(s, api.RoleEnrol, http.MethodPost, "/enrolments", "Enrol a node", e.byToken, fromAgents).byCluster(),
		endpoint(s, Open, http.MethodPost, "/enrolments/iam", "Enrol a node by role", e.byRole, fromAgents, func(op *huma.Operation) {
			op.Description, op.Security = "Needs no token: the proof shows the node's IAM role and instance.", nil
		}),
	}
}

func (e enrolments) byToken(ctx context.Context, in *body[api.Enrolment]) (Done, error) {
	who := callerOf(ctx)
	var terms store.Admission
	if allowed := who.access.Scope(api.RoleEnrol); allowed != nil {
		cluster, err := enrol.ChooseCluster(allowed, in.Body.Cluster)
		if err != nil {
			return Done{}, e.refusal(err, in.Body, "token", who.name)
		}
		terms.Cluster = &cluster
	}
	return Done{}, e.enrol(ctx, in.Body, terms, "token", who.name)
}

type roleEnrolment struct {
	Body    api.Enrolment
	request *http.Request
}

// Resolve is called by huma.
func (r *roleEnrolment) Resolve(ctx huma.Context) []error {
	r.request, _ = humago.Unwrap(ctx)
	return nil
}

func (e enrolments) byRole(ctx context.Context, in *roleEnrolment) (Done, error) {
	from := e.addressOf(in.request)
	terms, err := e.verifier.Verify(ctx, from, in.Body)
	if err != nil {
		return Done{}, e.refusal(err, in.Body, "from", from.Addr().String())
	}
	return Done{}, e.enrol(ctx, in.Body, terms, "role", terms.Role)
}

// enrol logs who asked under the key by.
func (e enrolments) enrol(ctx context.Context, in api.Enrolment, terms store.Admission, by, who string) error {
	n, err := e.Fleet.Admit(ctx, in, terms)
	if err != nil {
		return e.refusal(err, in, by, who)
	}
	e.Log.Info().Str("node", n.Name).Str("instance", n.Instance).Str(by, who).Msg("Enrolled a node")
	return nil
}

func (e enrolments) refusal(err error, in api.Enrolment, by, who string) error {
	reply := err
	switch {
	case errors.Is(err, enrol.ErrRefused):
		reply = problem(http.StatusForbidden, "%v", err)
	case errors.Is(err, enrol.ErrBusy):
		reply = retryAfter(2, problem(http.StatusTooManyRequests, "%v", err))
	case errors.Is(err, enrol.ErrUnavailable):
		reply = problem(http.StatusServiceUnavailable, "%v", err)
	case !errors.Is(err, store.ErrConflict):
		return err
	}
	e.sampledLog.Warn().Err(err).Str("instance", fmt.Sprintf("%.40s", in.Instance)).Str(by, who).Msg("Refused an enrolment")
	return reply
}
