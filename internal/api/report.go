package api

import "time"

// Limits of what a node sends. The server refuses more, and an agent splits its backlog to fit.
const (
	MaxReportBytes   = 1 << 20
	MaxReportSamples = 2000
	MaxReportEvents  = 100
	// MaxMounts is the most mounts that a node may have, in its settings and on the server.
	MaxMounts = 1000
	// MaxNameLength, in characters, is for the names of nodes, clusters and tokens.
	MaxNameLength = 128
	// MaxSampleAge is the oldest sample that the server takes.
	MaxSampleAge = 8 * 24 * time.Hour
	// MaxInboxWait is the longest that the server holds a request for commands.
	MaxInboxWait = 25 * time.Second
)

// Report is what an agent sends every few seconds. Either side ignores fields that it does not know.
type Report struct {
	// Sent is the node's clock, by which the server corrects the times of events and conditions.
	Sent time.Time `json:"sent"`
	// Digest stands for the node's State, which is left out while the server has it.
	Digest string     `json:"digest"`
	State  *NodeState `json:"state,omitempty"`
	// Samples are oldest first. They may be sent twice.
	Samples []Sample `json:"samples,omitempty"`
	// Events are oldest first. They are sent until a report with them is acknowledged, and told apart by ID.
	Events   []Event         `json:"events,omitempty"`
	Commands []CommandUpdate `json:"commands,omitempty"`
	// Policy is the digest of the policy that the node has. It is empty unless the node accepts policy.
	Policy string `json:"policy,omitempty"`
	// Ending means that the instance is shutting down, so that its silence is expected.
	Ending bool `json:"ending,omitempty"`
}

// NodeState is what changes rarely. A mount's Usage is nil: that comes as samples.
type NodeState struct {
	Cluster string `json:"cluster"`
	// Simulated marks a made-up node, which is labelled as such wherever it shows.
	Simulated bool `json:"simulated,omitempty"`
	Status
}

// Sample is one reading of one mount. A mount that cannot be read has none.
type Sample struct {
	Path string `json:"path"`
	// Age is the seconds from the reading to the report, by a clock that does not step.
	Age  float64 `json:"age"`
	Size Size    `json:"size"`
	Used Size    `json:"used"`
	Rate float64 `json:"rate"`
}

// Ack means that all of a report is stored durably.
type Ack struct {
	// WantState asks for the State that goes with the report's Digest.
	WantState bool `json:"want_state,omitempty"`
	// IntervalSeconds is how often to report.
	IntervalSeconds float64 `json:"interval_seconds"`
	// Policy is the cluster's, if the node accepts policy and has another.
	Policy *Policy `json:"policy,omitempty"`
	// OverBudget names an enforced budget that is spent, for a node that accepts policy. It holds for EnforcementLapse.
	OverBudget string `json:"over_budget,omitempty"`
}

// Inbox is the commands that wait for a node. Each is handed out again until the node reports on it.
type Inbox struct {
	Commands []Assignment `json:"commands"`
}

// Assignment is a command for a node: expand, pause or resume.
type Assignment struct {
	ID      string  `json:"id"`
	Command Command `json:"command"`
}

// CommandState is how far a command has come.
type CommandState string

// The states of a command. Lost means that it was handed to the node, which never said how it ended.
const (
	Queued    CommandState = "queued"
	Running   CommandState = "running"
	Succeeded CommandState = "succeeded"
	Faulted   CommandState = "failed"
	Expired   CommandState = "expired"
	Lost      CommandState = "lost"
)

// Ended says whether a command is no longer waiting or running.
func (s CommandState) Ended() bool { return s != Queued && s != Running }

// CommandUpdate is a node's word on a command, with every step so far.
type CommandUpdate struct {
	ID      string       `json:"id"`
	State   CommandState `json:"state"`
	Steps   []string     `json:"steps,omitempty"`
	Message string       `json:"message,omitempty"`
}
