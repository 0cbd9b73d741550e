package scope

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/internal/wait"
	"highwater/trend"
)

// History is the node's events.
type History struct {
	// News is sent when the central service should hear of something at once.
	News wait.Signal

	stored  *state.Document[state.History]
	log     zerolog.Logger
	observe func(api.Event)
	lead    atomic.Pointer[knownLead]
}

type knownLead struct {
	of   *state.History
	lead time.Duration
}

// openHistory starts afresh from a damaged file, which is no reason to leave the disks unwatched.
func openHistory(storage state.Storage, log zerolog.Logger, observe func(api.Event)) (h *History, err error) {
	h = &History{News: wait.NewSignal(), log: log, observe: observe}
	h.stored, err = state.Open[state.History](storage, func(error) {})
	if !errors.Is(err, state.ErrDamaged) {
		return h, err
	}
	if h.stored, err = state.Open[state.History](state.Blank{Storage: storage}, func(error) {}); err == nil {
		h.Publish(api.Event{Kind: api.EventFailure, Message: "the history was damaged, and starts afresh"})
	}
	return h, err
}

// Publish logs an event and records it.
func (h *History) Publish(e api.Event) *api.Event {
	e.ID, e.Time = cmp.Or(e.ID, NewID()), time.Now().UTC()
	line := h.log.Info()
	if e.Kind == api.EventFailure {
		line = h.log.Error()
	}
	line.Str("mount", e.Path).Str("event", string(e.Kind)).Msg(strings.TrimPrefix(e.Path+": "+e.Message, ": "))
	if err := h.stored.Update(func(s *state.History) { s.Add(e) }); err != nil {
		h.log.Error().Msgf("an event is missing from the history: %v", err)
	}
	h.observe(e)
	h.News.Send()
	return &e
}

// List gives the events of one mount, or of all if path is empty, oldest first.
func (h *History) List(path string) []api.Event {
	return slices.DeleteFunc(append([]api.Event{}, h.stored.Get().Events...), func(e api.Event) bool { return path != "" && e.Path != path })
}

// Clear drops every event.
func (h *History) Clear() error { return h.stored.Update(func(s *state.History) { s.Events = nil }) }

// Lead is how long to allow for a growth, going by those that waited for EC2.
func (h *History) Lead() time.Duration {
	now := h.stored.Get()
	if known := h.lead.Load(); known != nil && known.of == now {
		return known.lead
	}
	var seen []time.Duration
	for _, e := range now.Events {
		if e.Kind == api.EventGrow && len(e.Volumes) > 0 {
			seen = append(seen, time.Duration(e.Seconds*float64(time.Second)))
		}
	}
	lead := trend.Lead(seen)
	h.lead.Store(&knownLead{now, lead})
	return lead
}
