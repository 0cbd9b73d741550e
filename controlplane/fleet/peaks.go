package fleet

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"highwater/controlplane/store"
)

const (
	peaksFor = 30 * time.Second
	// stalePeaksFor is how old the peaks on a page may be while new ones are read, which is slow with thousands of clusters.
	stalePeaksFor = time.Hour
)

// storedPeaks holds the store's answer, which changes slowly.
type storedPeaks struct {
	reading singleflight.Group
	last    atomic.Pointer[peaksAt]
}

type peaksAt struct {
	time    time.Time
	byPlace map[store.Place]store.Peak
}

// get starts a new reading when one is due, and waits for it only if the last is older than maxAge.
func (p *storedPeaks) get(ctx context.Context, db *store.Store, now time.Time, maxAge time.Duration) (map[store.Place]store.Peak, error) {
	last := p.last.Load()
	if last != nil && now.Sub(last.time) <= peaksFor {
		return last.byPlace, nil
	}
	read := p.reading.DoChan("", func() (any, error) {
		peaks, err := db.Peaks(context.WithoutCancel(ctx)) // the store ends the call within seconds
		if err == nil {
			p.last.Store(&peaksAt{now, peaks})
		}
		return nil, err
	})
	if last == nil || now.Sub(last.time) > maxAge {
		if result := <-read; result.Err != nil {
			return nil, result.Err
		}
	}
	return p.last.Load().byPlace, nil
}
