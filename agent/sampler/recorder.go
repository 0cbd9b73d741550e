package sampler

import (
	"highwater/agent/scope"
	"highwater/internal/api"
)

// recorder keeps events in order, and does not make its caller wait for a disk.
type recorder struct {
	mount *scope.Mount
	// published is closed once the last event is saved.
	published chan struct{}
}

func (r *recorder) record(e api.Event) {
	before, done := r.published, make(chan struct{})
	r.published = done
	go func() {
		defer close(done)
		if before != nil {
			<-before
		}
		r.mount.Publish(e)
	}()
}

func (r *recorder) flush() {
	if r.published != nil {
		<-r.published
	}
}
