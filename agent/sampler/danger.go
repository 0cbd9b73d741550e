package sampler

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/agent/health"
	"highwater/agent/scope"
	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/trend"
)

const (
	// dangerLingers is how long about-to-fill outlasts a lull in the writing, while nothing else has improved.
	dangerLingers = time.Minute
	// fullAgainWithin joins the times that a mount was full, so that a writer that fails and retries does not flood the history.
	fullAgainWithin = time.Minute
)

// danger keeps one mount's conditions full and about-to-fill, and records when it was full.
// It belongs to the mount's sampler. A failed reading is not given to it, and so changes nothing.
type danger struct {
	recorder

	// size is that of the reading before, and dueSince is since when a growth from that size has been due.
	size     api.Size
	dueSince time.Time
	// lastAt and lastUsed are of the latest reading that was in danger.
	lastAt   time.Time
	lastUsed api.Size
	// fullSince is zero unless the history says that the mount is full. roomSince is zero while it is.
	fullSince, roomSince time.Time
	// unseen means that it was full when the agent last ran, and has not been seen so since.
	unseen bool
}

func newDanger(m *scope.Mount) *danger {
	d := &danger{recorder: recorder{mount: m}}
	for _, e := range m.Node.History.List(m.Path) {
		switch e.Kind {
		case api.EventFull:
			d.fullSince, d.unseen = time.Now().Add(-state.Age(e.Time)), true
		case api.EventFullEnded:
			d.fullSince, d.unseen = time.Time{}, false
		}
	}
	return d
}

// observe judges a reading. due says whether a growth is needed or under way.
func (d *danger) observe(s trend.Situation, paused, due bool) {
	u, now, path, conditions := Describe(s), time.Now(), d.mount.Path, d.mount.Node.Conditions
	resized := d.size != 0 && u.Size != d.size
	if !due || u.Size != d.size {
		d.size, d.dueSince = u.Size, now
	}
	o := api.Outlook{
		Mount: api.Mount{Path: path, Usage: u, Paused: paused, Conditions: slices.DeleteFunc(conditions.Of(path), api.Condition.IsDanger)},
		Node:  conditions.Of(""), FullWithin: api.DefaultFullWithin, Waited: now.Sub(d.dueSince), InodeRate: s.InodeRate,
	}
	if s.MetadataUsed > 0 {
		o.MetadataFree, o.MetadataRate = &s.MetadataFree, s.MetadataRate
	}
	c, found := o.Danger()
	if found {
		d.lastAt, d.lastUsed = now, u.Used
		if d.mount.Report("danger", c.Severity, health.Fault(c.Name, c.Cause, c.Cure)) {
			d.mount.Node.History.News.Send() // the server hears of it at once
		}
	} else if _, blocked := o.Blocker(); !blocked || resized || u.Used < d.lastUsed || !d.fullSince.IsZero() ||
		now.Sub(d.lastAt) > dangerLingers {
		d.mount.Clear("danger")
	}
	switch {
	case c.Name == api.ConditionFull:
		if d.fullSince.IsZero() {
			d.fullSince = now
			d.record(api.Event{Kind: api.EventFull, Message: strings.TrimPrefix(c.Cause, path+" ")})
		}
		d.roomSince, d.unseen = time.Time{}, false
	case d.fullSince.IsZero():
	case resized || d.unseen || !d.roomSince.IsZero() && now.Sub(d.roomSince) >= fullAgainWithin:
		d.endFull()
	case d.roomSince.IsZero():
		d.roomSince = now
	}
}

// reset is for a mount that is no longer watched.
func (d *danger) reset() {
	d.mount.Clear("danger")
	if d.size = 0; !d.fullSince.IsZero() {
		d.endFull()
	}
}

func (d *danger) endFull() {
	lasted, format := time.Since(d.fullSince), "was full for %s"
	if !d.roomSince.IsZero() {
		lasted = d.roomSince.Sub(d.fullSince)
	}
	if d.unseen {
		format = "was full for at most %s; the agent was not running when that ended"
	}
	d.fullSince, d.roomSince, d.unseen = time.Time{}, time.Time{}, false
	message := fmt.Sprintf(format, max(time.Second, lasted.Round(time.Second)))
	d.record(api.Event{Kind: api.EventFullEnded, Seconds: lasted.Seconds(), Message: message})
}
