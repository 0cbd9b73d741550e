package api

import (
	"context"
	"net/http"
)

// Enrolment trades an enrolment token for a node's own credential. The node makes the secret, so that
// it can repeat a request whose reply was lost.
type Enrolment struct {
	// Name is unique in the fleet, and belongs to the first node that claims it.
	Name string `json:"name"`
	// Instance is the EC2 instance, fixed from here on. Reports cannot change it.
	Instance string `json:"instance"`
	// Secret is the node's bearer token from here on.
	Secret string `json:"secret"`
}

// Enrol needs an enrolment token.
func (s *Server) Enrol(ctx context.Context, e Enrolment) error {
	_, err := send[struct{}](ctx, s, http.MethodPost, "enrolments", e)
	return err
}
