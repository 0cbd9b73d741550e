package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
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
	// OverBudget lets an expand pass a budget, for which the server otherwise answers 402.
	OverBudget bool `json:"over_budget,omitempty"`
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
	// Simulated is set only among the nodes of a cluster's command.
	Simulated bool `json:"simulated,omitempty"`
}

// CommandList is commands, newest first.
type CommandList struct {
	Commands []FleetCommand `json:"commands"`
}

// Skipped is the state of a cluster's command on a node that had ended. Nothing was sent to it.
const Skipped CommandState = "skipped"

// ClusterCommandRequest asks every node of a cluster to pause or resume.
type ClusterCommandRequest struct {
	// Key, if given, makes a repeated request return the first one's command.
	Key     string `json:"key,omitempty"`
	Cluster string `json:"cluster"`
	Verb    Verb   `json:"verb" enum:"pause,resume"`
	// Path is a mount, or empty for all.
	Path string `json:"path,omitempty"`
}

// ClusterCommand is one command to each node that a cluster had when it was given.
type ClusterCommand struct {
	ID      string    `json:"id"`
	Cluster string    `json:"cluster"`
	Command Command   `json:"command"`
	Actor   string    `json:"actor"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
	// State is running, succeeded or failed, and Message gives Counts in words.
	State   CommandState  `json:"state"`
	Message string        `json:"message"`
	Counts  CommandCounts `json:"counts"`
	// Nodes is those that were asked for, out of Total. The ones that did not take the command come first.
	Nodes []FleetCommand `json:"nodes"`
	Total int            `json:"total"`
}

// ClusterCommandList is clusters' commands, newest first, without their nodes.
type ClusterCommandList struct {
	Commands []ClusterCommand `json:"commands"`
}

// CommandCounts is the number of nodes in each state.
type CommandCounts map[CommandState]int

// State is running until each node has an outcome, and then succeeded if each that had not ended took the command.
func (c CommandCounts) State() CommandState {
	switch {
	case c[Queued]+c[Running] > 0:
		return Running
	case c[Faulted]+c[Expired]+c[Lost] > 0:
		return Faulted
	}
	return Succeeded
}

// Total is the number of nodes.
func (c CommandCounts) Total() (total int) {
	for _, n := range c {
		total += n
	}
	return total
}

// String is like "8 succeeded, 1 expired".
func (c CommandCounts) String() string {
	var parts []string
	for _, state := range []CommandState{Succeeded, Running, Queued, Faulted, Expired, Lost, Skipped} {
		if c[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", c[state], state))
		}
	}
	return strings.Join(parts, ", ")
}

// AuditEntry says who did what.
type AuditEntry struct {
	Time   time.Time `json:"time"`
	Actor  string    `json:"actor"`
	Action string    `json:"action"`
	Target string    `json:"target"`
	Detail string    `json:"detail"`
	// Outcome is set for a command to a node or a cluster.
	Outcome *AuditOutcome `json:"outcome,omitempty"`
}

// AuditOutcome is what came of a command.
type AuditOutcome struct {
	CommandID string `json:"command_id"`
	// Cluster is set for a cluster's command, and NodeID for that of a node that is still enrolled.
	Cluster string `json:"cluster,omitempty"`
	NodeID  string `json:"node_id,omitempty"`
	// State is "unknown" once the command is older than the history that the server keeps.
	State   CommandState `json:"state"`
	Message string       `json:"message"`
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

// OrderCluster queues a command for every node of a cluster.
func (s *Server) OrderCluster(ctx context.Context, c ClusterCommandRequest) (ClusterCommand, error) {
	return send[ClusterCommand](ctx, s, http.MethodPost, "cluster-commands", c)
}

// ClusterCommand reads how far a cluster's command has come, with at most so many of its nodes.
func (s *Server) ClusterCommand(ctx context.Context, id string, nodes int) (ClusterCommand, error) {
	return send[ClusterCommand](ctx, s, http.MethodGet, fmt.Sprintf("cluster-commands/%s?limit=%d", url.PathEscape(id), nodes), nil)
}
