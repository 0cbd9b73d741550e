package api

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// CommandRequest asks a node to expand, pause or resume.
type CommandRequest struct {
	// Key, if given, makes a repeated request return the first one's command.
	Key  string `json:"key,omitempty"`
	Verb Verb   `json:"verb" enum:"expand,pause,resume"`
	// Path may be empty for pause and resume, and for expand on a node with one mount.
	Path string `json:"path,omitempty"`
	// By and To are sizes as people type them, such as "10GiB".
	By     string `json:"by,omitempty"`
	To     string `json:"to,omitempty"`
	DryRun bool   `json:"dry_run,omitempty"`
}

// FleetCommand is a command and how far it has come.
type FleetCommand struct {
	ID      string       `json:"id"`
	NodeID  string       `json:"node_id"`
	Node    string       `json:"node"`
	Command Command      `json:"command"`
	Actor   string       `json:"actor"`
	Created time.Time    `json:"created"`
	Expires time.Time    `json:"expires"`
	State   CommandState `json:"state"`
	Steps   []string     `json:"steps"`
	Message string       `json:"message"`
}

// CommandList is commands, newest first.
type CommandList struct {
	Commands []FleetCommand `json:"commands"`
}

// AuditEntry says who did what.
type AuditEntry struct {
	Time   time.Time `json:"time"`
	Actor  string    `json:"actor"`
	Action string    `json:"action"`
	Target string    `json:"target"`
	Detail string    `json:"detail"`
}

// AuditPage is entries, newest first. Next, unless empty, is the "before" of the following page.
type AuditPage struct {
	Entries []AuditEntry `json:"entries"`
	Next    string       `json:"next"`
}

// Order queues a command for a node.
func (s *Server) Order(ctx context.Context, nodeID string, c CommandRequest) (FleetCommand, error) {
	return send[FleetCommand](ctx, s, http.MethodPost, "nodes/"+url.PathEscape(nodeID)+"/commands", c)
}

// Command reads how far a command has come.
func (s *Server) Command(ctx context.Context, id string) (FleetCommand, error) {
	return send[FleetCommand](ctx, s, http.MethodGet, "commands/"+url.PathEscape(id), nil)
}
