package warehouse

import "time"

// Phase is where a group is in its life.
type Phase string

// The phases. A Failed group is stopped, and waits out a back-off after a start that timed out.
const (
	Stopped  Phase = "stopped"
	Starting Phase = "starting"
	Ready    Phase = "ready"
	Draining Phase = "draining"
	Stopping Phase = "stopping"
	Failed   Phase = "failed"
)

// Life is what is remembered of one group.
type Life struct {
	Phase Phase     `json:"phase"`
	Since time.Time `json:"since,omitzero"`
	// Ordered means that the start is ours, so that its length says how long starts take.
	Ordered bool `json:"ordered,omitempty"`
	// Used means that a query may have reached the group since it was started.
	Used bool `json:"used,omitempty"`
	// Touched means that the hook or the source was told to drain the group, which cannot be taken back.
	Touched bool `json:"touched,omitempty"`
	// Released means that the hook has said done.
	Released bool `json:"released,omitempty"`
	// Obeyed means that the target has shown the stop.
	Obeyed bool `json:"obeyed,omitempty"`
	// Forced means that the stop came at the drain's deadline.
	Forced bool `json:"forced,omitempty"`
	// Failures counts the starts in a row that timed out, Trouble explains the last, and none is tried before Retry.
	Failures int       `json:"failures,omitempty"`
	Trouble  string    `json:"trouble,omitempty"`
	Retry    time.Time `json:"retry,omitzero"`
}

// Memory is what one decision hands to the next. It survives JSON, and its zero value is a first look.
type Memory struct {
	// At is the time of the last decision.
	At time.Time `json:"at,omitzero"`
	// Groups is by index.
	Groups []Life `json:"groups,omitempty"`
	// Each of these is zero unless the warehouse is now idle, short of slots, or of unknown demand.
	IdleSince  time.Time `json:"idle_since,omitzero"`
	ShortSince time.Time `json:"short_since,omitzero"`
	BlindSince time.Time `json:"blind_since,omitzero"`
	// Asleep means that the warehouse was idle for the suspend time, and has seen no query since.
	Asleep bool `json:"asleep,omitempty"`
	// Spread is the last reading's.
	Spread bool `json:"spread,omitempty"`
	// Woken is the last Control.Woken that was heeded.
	Woken time.Time `json:"woken,omitzero"`
	// StartTime is the smoothed seconds from an order to a ready group, or 0 before the first.
	StartTime float64  `json:"start_time_s,omitempty"`
	Forecast  Forecast `json:"forecast,omitzero"`
}

// Phase is that of the group with the given index.
func (m Memory) Phase(index int) Phase {
	if index < 0 || index >= len(m.Groups) {
		return Stopped
	}
	return m.Groups[index].Phase
}
