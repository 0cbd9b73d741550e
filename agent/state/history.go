package state

import (
	"slices"

	"highwater/internal/api"
)

// History is the newest events, oldest first.
type History struct {
	Events []api.Event `json:"events"`
}

const (
	// MaxEvents is the length of the history, and so the most that can wait for the central service.
	MaxEvents = 300
	// maxMessage keeps a full history within a ledger.
	maxMessage = 600
)

// Add records an event, unless it is there already.
func (h *History) Add(e api.Event) {
	if slices.ContainsFunc(h.Events, func(old api.Event) bool { return old.ID == e.ID }) {
		return
	}
	if text := []rune(e.Message); len(text) > maxMessage {
		e.Message = string(text[:maxMessage]) + "…"
	}
	h.Events = append(h.Events[max(0, len(h.Events)-MaxEvents+1):], e)
}
