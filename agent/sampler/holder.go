package sampler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"highwater/agent/health"
	"highwater/agent/scope"
	"highwater/internal/api"
	"highwater/internal/wait"
	"highwater/lvm"
	"highwater/trend"
)

const (
	// closeEvery is the time between readings close to the end, and between checks of a hold.
	closeEvery = 50 * time.Millisecond
	// catchUp is how long they stay that frequent after a hold, when writers make up for the wait.
	catchUp = 5 * time.Second
	// refusedFor is the wait after a freeze was refused.
	refusedFor = 2 * time.Second
)

// Freezer holds a filesystem's writers. lvm.Freezer is one.
type Freezer interface {
	Freeze(lvm.Mount, lvm.Hold) (ended <-chan struct{}, err error)
	Thaw(path string, why lvm.HoldEnd) (last lvm.Hold, ended bool, err error)
	CheckHoldable(lvm.Mount) error
	Unwritten() (int64, error)
}

// Layout is what a Holder needs to know of how its mount is made.
type Layout interface {
	Intended() lvm.Mount
	Limit() lvm.Limit
}

// Holder makes a mount's writers wait when they are about to run out, and space is on its way.
type Holder struct {
	sampler *Sampler
	layout  Layout
	freezer Freezer
	// coming says whether space is on its way.
	coming func() bool
	wake   wait.Signal
	// stopping makes a second caller of Stop wait for the first.
	stopping wait.Lock

	// turn guards the rest, and is held across a reading and the freeze that it leads to.
	turn     wait.Lock
	events   recorder
	surge    trend.Surge
	resizing bool
	// flushing means that the hold in force is for a growth that has only the filesystem left to do.
	flushing bool
	// ended is nil unless a hold is in force.
	ended         <-chan struct{}
	began, thawed time.Time
	refusedAt     time.Time
	// frozenAt is the last reading during a hold. It can be lower than the one before, since a freeze writes everything out.
	frozenAt *lvm.Usage
	// spent is that reading, of a hold that brought no space. It bars another.
	spent *lvm.Usage
}

// NewHolder starts nothing.
func NewHolder(s *Sampler, layout Layout, freezer Freezer, coming func() bool) *Holder {
	return &Holder{
		sampler: s, layout: layout, freezer: freezer, coming: coming,
		wake: wait.NewSignal(), stopping: wait.NewLock(), turn: wait.NewLock(), events: recorder{mount: s.mount},
	}
}

// Wake has the holder look at the mount. It is needed only while a trigger fires.
func (h *Holder) Wake() { h.wake.Send() }

// Run lasts until ctx ends. On a hung mount it never returns, but it takes no reading during a hold.
func (h *Holder) Run(ctx context.Context) {
	h.takeOver()
	defer h.Stop()
	for ctx.Err() == nil {
		var next <-chan time.Time
		if after := h.check(); after > 0 {
			next = time.After(after)
		}
		select {
		case <-ctx.Done():
		case <-h.wake:
		case <-next:
		}
	}
}

// takeOver accounts for an earlier agent's last hold.
func (h *Holder) takeOver() {
	defer h.turn.Take()()
	m := h.sampler.mount
	last, err := h.thawRecorded(lvm.AgentEnded)
	h.noteSpent(last)
	holds := slices.DeleteFunc(m.Node.History.List(m.Path), func(e api.Event) bool {
		return e.Kind != api.EventHold && e.Kind != api.EventHoldEnded
	})
	switch n := len(holds); {
	case err != nil || n == 0 || holds[n-1].Kind == api.EventHoldEnded:
	case holds[n-1].ID == last.ID:
		h.recordEnd(last)
	default:
		h.events.record(api.Event{Kind: api.EventHoldEnded, Message: "held its writers until the node went down"})
	}
}

// check begins or ends a hold, and says when to check again. Zero leaves that to a trigger.
func (h *Holder) check() time.Duration {
	defer h.turn.Take()()
	m, last := h.sampler.mount, h.sampler.Usage()
	limit := m.Settings().MaxHold
	if h.resizing {
		return closeEvery
	} else if h.ended != nil {
		h.follow(last, limit)
		return closeEvery
	}
	if last != nil && h.spent != nil && h.sampler.Situation(*last).Eased(h.sampler.Situation(*h.spent)) {
		h.spent = nil
	}
	var urgent bool
	if last == nil || limit == 0 || h.spent != nil || !h.coming() {
		m.Clear("hold")
	} else {
		urgent = h.holdIfRunningOut(last, limit)
	}
	switch {
	case urgent || time.Since(h.thawed) < catchUp:
		return closeEvery
	case h.spent != nil: // use may fall while no trigger fires
		return Every
	}
	return 0
}

// holdIfRunningOut takes a reading, and says whether the next should come soon.
func (h *Holder) holdIfRunningOut(last *lvm.Usage, limit time.Duration) bool {
	m := h.sampler.mount
	u, err := h.sampler.source.Read(last)
	if err != nil { // the sampler reports it
		return false
	}
	s := h.sampler.Situation(*u)
	if s.Rate = max(s.Rate, h.surge.Add(time.Since(m.Started), u.Used)); h.layout.Limit().FixedInodes {
		s.Inodes = 0
	}
	if scarce := s.RunningOut(); scarce != "" && time.Since(h.refusedAt) >= refusedFor {
		if err := h.freeze(*u, "is about to run out of "+string(scarce), limit); err != nil {
			h.refusedAt = time.Now()
			m.Report("hold", api.Warning, health.Rename(err, "cannot-hold", "its writers cannot be made to wait: "))
		}
	}
	return h.ended != nil || s.CloseToEnd()
}

// follow ends the hold in force once it is of no more use.
func (h *Holder) follow(last *lvm.Usage, limit time.Duration) {
	select {
	case <-h.ended: // its record has the cause, unless its process was killed
		h.thaw(lvm.NotFrozen)
		return
	default:
	}
	switch {
	case time.Since(h.began) >= limit:
		h.thaw(lvm.RanOut)
	case !h.flushing && !h.coming():
		h.thaw(lvm.NoGrowth)
	case last != nil:
		h.frozenAt = last
	}
}

// freeze takes the reason in words that follow "it" or the mount's path.
func (h *Holder) freeze(u lvm.Usage, why string, limit time.Duration) error {
	m, id := h.sampler.mount, scope.NewID()
	// A freeze first writes out what is cached, and nothing can thaw it meanwhile.
	if unwritten, err := h.freezer.Unwritten(); err != nil {
		return err
	} else if float64(unwritten) > h.sampler.Situation(u).Speed()*limit.Seconds() {
		return &lvm.Refusal{Reason: "writing out the page cache could take longer than max_hold", Cure: "raise max_hold, or lower vm.dirty_bytes"}
	}
	began := time.Now()
	ended, err := h.freezer.Freeze(h.layout.Intended(), lvm.Hold{ID: id, Limit: limit, At: u})
	if err != nil {
		return err
	}
	h.ended, h.began, h.frozenAt, h.flushing = ended, began, nil, false
	h.sampler.held.Store(true)
	cause := fmt.Sprintf("%s %s, so its writers wait for the growth, for at most %g s", m.Path, why, limit.Seconds())
	m.Report("hold", api.Warning, health.Fault(api.ConditionHeld, cause, "nothing to do; agentctl release lets them go now"))
	message := fmt.Sprintf("holds its writers: it %s, with %s free", why, api.Size(u.Size-u.Used))
	h.events.record(api.Event{ID: id, Kind: api.EventHold, Message: message})
	return nil
}

// Flush begins a hold, unless one is in force, because a freeze writes the filesystem's log out. Resizing must follow, and ends it.
func (h *Holder) Flush() error {
	defer h.turn.Take()()
	defer h.Wake()
	switch last, limit := h.sampler.Usage(), h.sampler.mount.Settings().MaxHold; {
	case h.ended != nil:
	case last == nil || limit == 0 || h.spent != nil:
		return errors.New("holding is off, or has just been ended")
	default:
		if err := h.freeze(*last, "must write its last growth out before the next", limit); err != nil {
			return err
		}
	}
	h.flushing = true
	return nil
}

// thaw leaves the hold in force if it fails, so that the next check tries again.
func (h *Holder) thaw(why lvm.HoldEnd) {
	if h.ended == nil {
		return
	}
	last, err := h.thawRecorded(why)
	if err != nil {
		return
	}
	h.ended, h.thawed = nil, time.Now()
	h.sampler.held.Store(false)
	h.sampler.mount.Clear("hold")
	h.noteSpent(last)
	h.recordEnd(last)
}

// thawRecorded ends the hold that the node has on record, if it is in force. A failure is a condition.
func (h *Holder) thawRecorded(why lvm.HoldEnd) (lvm.Hold, error) {
	m := h.sampler.mount
	last, _, err := h.freezer.Thaw(m.Path, why)
	m.Report("thaw", api.Critical, health.Rename(err, "thaw-failed", "its writers may still be held: "))
	return last, err
}

func (h *Holder) noteSpent(last lvm.Hold) {
	switch last.End {
	case lvm.RanOut, lvm.Released, lvm.ThawedElsewhere:
		h.spent = cmp.Or(h.frozenAt, &last.At)
	case lvm.NotFrozen, lvm.Paused: // the pause itself comes a moment later
		h.refusedAt = time.Now()
	default:
	}
}

func (h *Holder) recordEnd(last lvm.Hold) {
	message := fmt.Sprintf("held its writers for %.1f s, until %s", last.Lasted.Seconds(), last.End)
	h.events.record(api.Event{ID: last.ID + "-end", Kind: api.EventHoldEnded, Seconds: last.Lasted.Seconds(), Message: message})
}

// Stop ends a hold, if one is in force, and returns once the history has it.
func (h *Holder) Stop() {
	defer h.stopping.Take()()
	if h.sampler.held.Load() {
		defer h.turn.Take()()
		h.thaw(lvm.AgentEnded)
		h.events.flush()
	}
}

// Resizing bars new holds until done is called: a resize and a freeze would each wait for the other.
// A hold that is in force lasts until thaw or done is called.
func (h *Holder) Resizing() (thaw, done func()) {
	defer h.turn.Take()()
	h.resizing = true
	thaw = func() {
		defer h.turn.Take()()
		h.thaw(lvm.SpaceArrived)
	}
	return thaw, func() {
		defer h.turn.Take()()
		h.thaw(lvm.NoGrowth)
		h.resizing = false
	}
}

// Check says why the mount's writers are never held.
func (h *Holder) Check() error { return h.freezer.CheckHoldable(h.layout.Intended()) }
