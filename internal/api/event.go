package api

import "time"

// EventKind says what an Event records.
type EventKind string

// The kinds of event.
const (
	EventInit      EventKind = "init"
	EventAdopt     EventKind = "adopt"
	EventGrow      EventKind = "grow"
	EventShrink    EventKind = "shrink"
	EventWouldGrow EventKind = "would-grow"
	EventFailure   EventKind = "failure"
	EventDiscard   EventKind = "discard"
	EventPause     EventKind = "pause"
	EventResume    EventKind = "resume"
	EventKeep      EventKind = "keep"
	EventForget    EventKind = "forget"
	EventDestroy   EventKind = "destroy"
	EventRecover   EventKind = "recover"
	// EventPolicy is when the node took a central policy, or began or ceased to enforce a budget.
	EventPolicy EventKind = "policy"
	// EventFull is when a mount became full. The EventFullEnded that follows has for how long, in Seconds.
	EventFull      EventKind = "full"
	EventFullEnded EventKind = "full-ended"
	// EventHold is when a mount's writers were made to wait. The EventHoldEnded that follows has for how long, in Seconds.
	EventHold      EventKind = "hold"
	EventHoldEnded EventKind = "hold-ended"
)

// Event is one entry of an agent's history.
type Event struct {
	// ID is unique to the event, and stays the same if a crash makes the agent record it again.
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Path    string    `json:"path"`
	Kind    EventKind `json:"kind"`
	Message string    `json:"message"`
	// Cause is set on growths and shrinks.
	Cause *Cause `json:"cause,omitempty"`
	// From and To are the filesystem's size before and after.
	From    Size     `json:"from_bytes,omitempty"`
	To      Size     `json:"to_bytes,omitempty"`
	Volumes []string `json:"volumes,omitempty"`
	// InPlace means that a volume was enlarged, not added.
	InPlace bool    `json:"in_place,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
	Steps   []Step  `json:"steps,omitempty"`
}

// Cause is the trigger that started a growth, with the numbers that it saw.
type Cause struct {
	// Trigger is fixed, trend, inodes, metadata, manual or recovery; for a shrink, low-use or manual.
	Trigger     string  `json:"trigger"`
	Reason      string  `json:"reason"`
	Used        Size    `json:"used_bytes"`
	Limit       Size    `json:"limit_bytes,omitempty"`
	Rate        float64 `json:"rate_bytes_per_second"`
	LeadSeconds float64 `json:"lead_seconds,omitempty"`
}

// Step is the time that one part of the work took.
type Step struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
}
