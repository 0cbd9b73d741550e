package warehouse

import "time"

// Verb is something that is done to a group.
type Verb string

// The verbs, in the order of a group's life.
const (
	// Start calls the target's Start.
	Start Verb = "start"
	// Release calls the operator's hook. Its answer is the next observation's Group.Released.
	Release Verb = "release"
	// Drain calls the source's Drain. Its answer is the next observation's Group.Drained.
	// Among a decision's Actions it means that the group was chosen to go, however it is then drained.
	Drain Verb = "drain"
	// Stop calls the target's Stop.
	Stop Verb = "stop"
	// Keep takes back a drain that had not yet touched the group. It is never a call.
	Keep Verb = "keep"
)

// Action is one verb for one group.
type Action struct {
	Verb  Verb `json:"verb"`
	Group int  `json:"group"`
	// Forced is a stop at the operator's drain deadline, which may kill queries.
	Forced bool `json:"forced,omitempty"`
}

// State sums up a warehouse in a word.
type State string

// The states.
const (
	StateRunning   State = "running"
	StateSuspended State = "suspended"
	StatePinned    State = "pinned"
	StatePaused    State = "paused"
	StateObserving State = "observing"
	// StateUnknown means that the source or the target cannot be read.
	StateUnknown State = "unknown"
)

// Kinds of Condition.
const (
	DemandUnknown   = "demand_unknown"
	SupplyUnknown   = "supply_unknown"
	OtherAutoscaler = "other_autoscaler"
	StartSlow       = "start_slow"
	StartFailed     = "start_failed"
	DrainStuck      = "drain_stuck"
	DrainForced     = "drain_forced"
	KeptMount       = "kept_mount"
	CannotDrain     = "cannot_drain"
	AtMaximum       = "at_maximum"
	EngineLimit     = "engine_limit"
	// QueriesWaiting is for queries that wait because of an override.
	QueriesWaiting = "queries_waiting"
)

// Condition is something that an operator should know, for as long as it lasts. A decision has at most one of a kind.
type Condition struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
	// Fault is true if someone should act, and false if the rules are only doing as they were told.
	Fault bool `json:"fault,omitempty"`
}

// Inputs are the figures that a decision was made from.
type Inputs struct {
	// Known is false if demand is unknown or stale. The counts of queries are then zero and mean nothing.
	Known   bool `json:"known"`
	Running int  `json:"running"`
	Waiting int  `json:"waiting"`
	Held    int  `json:"held"`
	// Free is the slots of ready and starting groups, less running and waiting queries.
	Free        int     `json:"free"`
	LongestWait float64 `json:"longest_wait_s"`
	// The groups in each phase, before the decision. Draining includes those that are stopping.
	Ready    int `json:"ready"`
	Starting int `json:"starting"`
	Draining int `json:"draining"`
	// Load is the smoothed number of queries at once, and StartTime how long starts have been taking.
	Load      float64 `json:"load"`
	StartTime float64 `json:"start_time_s"`
}

// Decision is what to do now, and why.
type Decision struct {
	At    time.Time `json:"at"`
	State State     `json:"state"`
	// Wanted is the groups that should be ready or starting. Change is how many this decision adds to them or takes away.
	Wanted int `json:"wanted"`
	Change int `json:"change"`
	// Actions are the steps that this decision takes, for the record. No later decision repeats one.
	Actions []Action `json:"actions,omitempty"`
	// Calls are what to call now, once the memory is stored: the new steps, and earlier ones that have not yet shown
	// their effect. All are idempotent.
	Calls      []Action    `json:"calls,omitempty"`
	Reason     string      `json:"reason"`
	Conditions []Condition `json:"conditions,omitempty"`
	Inputs     Inputs      `json:"inputs"`
	// WaitCause and WhyWaiting, which is a sentence, are empty unless queries are waiting or held.
	WaitCause  WaitCause `json:"wait_cause,omitempty"`
	WhyWaiting string    `json:"why_waiting,omitempty"`
	// StartTrouble is why a group that was asked for is not coming, or empty.
	StartTrouble string `json:"start_trouble,omitempty"`
}
