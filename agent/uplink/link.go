package uplink

import (
	"context"
	"time"

	"highwater/agent/settings"
	"highwater/internal/api"
)

// Server is the central service, for one token.
type Server interface {
	Enrol(context.Context, api.Enrolment) error
	Report(context.Context, api.Report) (api.Ack, error)
	Inbox(ctx context.Context, wait time.Duration) (api.Inbox, error)
}

// Link is the settings in force, and a way to get a client for a token.
type Link struct {
	settings.Server
	As func(token string) Server
	// Prove is ebs.Client.ProveIdentity, for a node that has no token file.
	Prove func(ctx context.Context, headers map[string]string) (request, document string, err error)
}
