package health

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"highwater/internal/api"
)

// Progress is the step that a mount's loop is at, and the time that its job has spent on each.
type Progress struct {
	mu         sync.Mutex
	name, text string
	since      time.Time
	// moved is when the loop last woke or began a step. It is zero while the loop waits.
	moved     time.Time
	steps     []api.Step
	listeners []chan string
}

// Begin ends the step before, and starts another.
func (p *Progress) Begin(name, format string, args ...any) {
	p.End()
	p.mu.Lock()
	p.name, p.since, p.moved = name, time.Now(), time.Now()
	p.mu.Unlock()
	p.Say(fmt.Sprintf(format, args...))
}

// Say rewords the present step.
func (p *Progress) Say(text string) {
	p.mu.Lock()
	changed := text != p.text
	p.text = text
	if p.mu.Unlock(); changed {
		p.Tell(text)
	}
}

// Tell gives the listeners a line.
func (p *Progress) Tell(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.listeners {
		select {
		case l <- text:
		default: // too slow to wait for
		}
	}
}

// End adds the present step's time to the job's.
func (p *Progress) End() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.text = ""; p.name == "" {
		return
	}
	i := slices.IndexFunc(p.steps, func(s api.Step) bool { return s.Name == p.name })
	if i < 0 {
		i, p.steps = len(p.steps), append(p.steps, api.Step{Name: p.name})
	}
	p.steps[i].Seconds += time.Since(p.since).Seconds()
	p.name = ""
}

// Take returns the timings so far, and starts afresh.
func (p *Progress) Take() []api.Step {
	p.End()
	p.mu.Lock()
	defer p.mu.Unlock()
	steps := p.steps
	p.steps = nil
	return steps
}

// Current describes the present step, or is empty.
func (p *Progress) Current() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.text
}

// SetWorking notes that the loop has woken, or that it waits.
func (p *Progress) SetWorking(working bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.moved = (time.Time{}); working {
		p.moved = time.Now()
	}
}

// Stalled says whether the loop has worked for longer than limit without a new step.
func (p *Progress) Stalled(limit time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.moved.IsZero() && time.Since(p.moved) > limit
}

// Listen passes each step to tell, until stop is called.
func (p *Progress) Listen(tell func(string)) (stop func()) {
	steps := make(chan string, 64)
	var told sync.WaitGroup
	told.Go(func() {
		for text := range steps {
			tell(text)
		}
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listeners = append(p.listeners, steps)
	return func() {
		p.mu.Lock()
		p.listeners = slices.DeleteFunc(p.listeners, func(l chan string) bool { return l == steps })
		p.mu.Unlock()
		close(steps)
		told.Wait()
	}
}
