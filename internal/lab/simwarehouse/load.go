package simwarehouse

import (
	"context"
	"math/rand/v2"
	"time"

	"highwater/internal/wait"
)

// spell is some beats during which queries arrive at a rate, in queries a beat. A query takes four beats on average.
type spell struct{ beats, rate float64 }

// wave needs one group, then three or four, then one again.
func wave() []spell { return []spell{{5, 0.4}, {16, 2.2}, {22, 0.35}} }

// restBeats leaves time to suspend between two waves.
const restBeats = 25

// Play sends waves of queries until the warehouse is closed. The channel closes when the first has been sent.
func (w *Warehouse) Play() <-chan struct{} {
	first := make(chan struct{})
	w.running.Go(func() {
		random := rand.New(rand.NewPCG(1, 1))
		w.sendWave(w.ctx, w.beat, random)
		close(first)
		for wait.Sleep(w.ctx, restBeats*w.beat) == nil {
			w.sendWave(w.ctx, w.beat, random)
		}
	})
	return first
}

func (e *engine) sendWave(ctx context.Context, beat time.Duration, random *rand.Rand) {
	about := func(beats float64) time.Duration {
		return time.Duration(beats * (0.5 + random.Float64()) * float64(beat))
	}
	for _, s := range wave() {
		for range int(s.beats * s.rate) {
			if e.Submit(about(4)); wait.Sleep(ctx, about(1/s.rate)) != nil {
				return
			}
		}
	}
}
