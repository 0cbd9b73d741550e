package fleet

import (
	"context"
	"time"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

const availabilityDocument = "fleet.hearing"

// longestBackoff is the most that an agent waits between two tries.
const longestBackoff = time.Minute

// availability records when the server could accept reports, so that its own outage does not mark nodes as silent.
type availability struct {
	// Alive is the leader's last write.
	Alive time.Time `json:"alive"`
	// The last outage began at OutageStart. By GraceEnd every node has had the time to report again.
	OutageStart time.Time `json:"deaf"`
	GraceEnd    time.Time `json:"excused"`
}

// BeatEvery is how often the leader calls Beat.
func (f *Fleet) BeatEvery() time.Duration { return min(5*time.Second, f.settings.Silence()/12) }

// at treats missing heartbeats as an outage that has lasted until now.
func (f *Fleet) at(h availability, now time.Time) availability {
	if gap := now.Sub(h.Alive); !h.Alive.IsZero() && gap > 3*f.BeatEvery() {
		if h.Alive.After(h.GraceEnd) { // else the outage before has not worn off, and this one prolongs it
			h.OutageStart = h.Alive
		}
		h.GraceEnd = now.Add(f.settings.Silence() + min(gap, longestBackoff))
	}
	return h
}

// Beat notes that the service is up, and that its database takes writes.
func (f *Fleet) Beat(ctx context.Context, lease *store.Lease) error {
	var h availability
	if _, err := lease.LoadDocument(ctx, availabilityDocument, &h); err != nil {
		return err
	}
	now := f.now()
	h = f.at(h, now)
	h.Alive = now
	return lease.SaveDocument(ctx, availabilityDocument, h)
}

// Settled says whether every node has had the time to report since the last outage. Until then none may age out.
func (f *Fleet) Settled() bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	now := f.now()
	return now.After(f.at(f.availability, now).GraceEnd)
}

func (f *Fleet) presence(n *store.Node, h availability, now time.Time) api.Presence {
	due := n.LastSeen.Add(f.settings.Silence())
	switch h = f.at(h, now); {
	case !n.Ended.IsZero():
		return api.Ended
	case now.Before(due), due.After(h.OutageStart) && now.Before(h.GraceEnd): // one that was silent before the outage stays so
		return api.Live
	}
	return api.Silent
}
