package agent

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/internal/api"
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
	path       string
	conditions *conditions
	publish    func(api.Event) *api.Event
	news       signal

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
	// published is closed once the last event is saved.
	published chan struct{}
}

func newDanger(a *Agent, path string) *danger {
	d := &danger{path: path, conditions: a.conditions, publish: a.publish, news: a.news}
	for _, e := range a.History(path) {
		switch e.Kind {
		case api.EventFull:
			d.fullSince, d.unseen = time.Now().Add(-age(e.Time)), true
		case api.EventFullEnded:
			d.fullSince, d.unseen = time.Time{}, false
		}
	}
	return d
}

// observe judges a reading. due says whether a growth is needed or under way.
func (d *danger) observe(r reading, paused, due bool) {
	u, now := r.apiUsage(), time.Now()
	if u == nil {
		return
	}
	resized := d.size != 0 && u.Size != d.size
	if !due || u.Size != d.size {
		d.size, d.dueSince = u.Size, now
	}
	o := api.Outlook{
		Mount: api.Mount{Path: d.path, Usage: u, Paused: paused, Conditions: slices.DeleteFunc(d.conditions.of(d.path), api.Condition.IsDanger)},
		Node:  d.conditions.of(""), FullWithin: api.DefaultFullWithin, Waited: now.Sub(d.dueSince), InodeRate: r.inodeRate,
	}
	if r.usage.MetadataUsed > 0 {
		o.MetadataFree, o.MetadataRate = &r.usage.MetadataFree, r.metadataRate
	}
	c, found := o.Danger()
	if found {
		d.lastAt, d.lastUsed = now, u.Used
		if d.conditions.report(d.path, "danger", c.Severity, &problem{name: c.Name, cause: c.Cause, cure: c.Cure}) {
			d.news.send() // the server hears of it at once
		}
	} else if _, blocked := o.Blocker(); !blocked || resized || u.Used < d.lastUsed || !d.fullSince.IsZero() ||
		now.Sub(d.lastAt) > dangerLingers {
		d.conditions.clear(d.path, "danger")
	}
	switch {
	case c.Name == api.ConditionFull:
		if d.fullSince.IsZero() {
			d.fullSince = now
			d.record(api.Event{Kind: api.EventFull, Message: strings.TrimPrefix(c.Cause, d.path+" ")})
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
	d.conditions.clear(d.path, "danger")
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

// record keeps events in order, and does not make the sampler wait for a disk.
func (d *danger) record(e api.Event) {
	before, done := d.published, make(chan struct{})
	e.Path, d.published = d.path, done
	go func() {
		defer close(done)
		if before != nil {
			<-before
		}
		d.publish(e)
	}()
}
