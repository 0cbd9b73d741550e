package orphans

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/unattached"
)

const (
	// grace is how long a set is watched before the server deletes it automatically.
	grace = time.Hour
	// maxDelay is how much later than after one missed scan the next may come, and still continue a watch.
	maxDelay = 5 * time.Minute
	// latePurchaseWindow is how long after a missed report a node that died during a growth may still have created a volume.
	latePurchaseWindow = time.Minute
	// evidenceRetention is how long facts about an instance are kept after the last sight of it or of its volumes.
	evidenceRetention = 24 * time.Hour
)

// evidence is what the server has seen for itself in one region.
type evidence struct {
	Looked time.Time `json:"looked"`
	// Watching is when the present run of scans without a long gap began.
	Watching time.Time `json:"watching"`
	// Unattached is when each volume that the last scan showed unattached was first seen so.
	Unattached map[string]time.Time `json:"unattached"`
	Buyers     map[string]buyer     `json:"buyers"`
	// Failed is why the last automatic deletion of a set failed, while the set is there.
	Failed map[string]string `json:"failed"`
}

// buyer is what has been seen of an instance.
type buyer struct {
	Seen       time.Time `json:"seen"`
	Terminated time.Time `json:"terminated,omitzero"`
	// Spared is why none of its volumes is ever deleted automatically.
	Spared string `json:"spared,omitempty"`
}

func (e *evidence) orEmpty() *evidence {
	if e == nil {
		return &evidence{Buyers: map[string]buyer{}, Failed: map[string]string{}}
	}
	return e
}

func (e *evidence) terminated(instance string) bool { return !e.Buyers[instance].Terminated.IsZero() }

func (e *evidence) noteTerminated(instance string, now time.Time) {
	b := e.Buyers[instance]
	b.Seen, b.Terminated = now, cmp.Or(b.Terminated, now)
	e.Buyers[instance] = b
}

// record adds a scan. Time in which nobody looked, and a clock that jumps, count for nothing.
func (e *evidence) record(scan unattached.Scan, now time.Time, maxGap time.Duration) {
	if gap := now.Sub(e.Looked); gap > maxGap || gap < -maxDelay {
		e.Watching = now
	}
	since := map[string]time.Time{}
	for _, set := range scan.Sets {
		if set.InstanceState == unattached.Terminated {
			e.noteTerminated(set.Instance, now)
		}
		for _, v := range set.Volumes {
			since[v.ID] = cmp.Or(e.Unattached[v.ID], now)
		}
	}
	for _, v := range scan.Volumes {
		instance := v.Tags[ebs.TagInstance]
		b := e.Buyers[instance]
		switch {
		case v.Tags[ebs.TagLifecycle] != ebs.Scratch:
			b.Spared = "its instance has had a volume that was not tagged as scratch"
		case slices.ContainsFunc(v.Holders, func(holder string) bool { return holder != instance }):
			b.Spared = "somebody has attached a volume of its instance elsewhere"
		}
		b.Seen = now
		e.Buyers[instance] = b
	}
	maps.DeleteFunc(e.Buyers, func(_ string, b buyer) bool { return now.Sub(b.Seen) > evidenceRetention })
	maps.DeleteFunc(e.Failed, func(id, _ string) bool {
		return !slices.ContainsFunc(scan.Sets, func(set api.OrphanSet) bool { return set.ID == id })
	})
	e.Looked, e.Unattached = now, since
}

// since is when the last of a set's volumes was first seen unattached.
func (e *evidence) since(set api.OrphanSet) (since time.Time) {
	for _, v := range set.Volumes {
		since = latest(since, cmp.Or(e.Unattached[v.ID], e.Looked))
	}
	return since
}

// verdict is the whole rule of automatic deletion: either when a set may go, or why it may not.
func (s *Sweeper) verdict(e *evidence, set api.OrphanSet, reported Reported) (due time.Time, whyNot string) {
	b := e.Buyers[set.Instance]
	switch {
	case reported.Kept:
		return due, "its instance has reported a kept volume"
	case reported.keptByHand(set):
		return due, "it was to be deleted with its instance, so somebody has kept it by hand"
	case !s.settings.AutoDelete:
		return due, "automatic deletion is off"
	case set.Kept:
		return due, "it is not tagged as scratch"
	case b.Spared != "":
		return due, b.Spared
	case !reported.Enrolled:
		return due, "its instance has not reported to this server"
	case slices.ContainsFunc(set.Volumes, func(v api.OrphanVolume) bool { return v.Created.Sub(reported.Due) > latePurchaseWindow }):
		return due, "its instance had stopped reporting when it bought it"
	case b.Terminated.IsZero() || set.InstanceState != unattached.Terminated && set.InstanceState != unattached.Unknown:
		return due, "the server has not seen its instance terminated"
	case set.Blocked != "":
		return due, "it is blocked"
	}
	return latest(e.since(set), e.Watching, b.Terminated).Add(grace), ""
}

// keptByHand says whether a volume outlived its instance despite DeleteOnTermination. A leaked volume never had that set.
func (r Reported) keptByHand(set api.OrphanSet) bool {
	return slices.ContainsFunc(set.Volumes, func(v api.OrphanVolume) bool { return slices.Contains(r.Flagged, v.ID) })
}

// classify notes in each set whether and when it will be deleted, and returns those that are due.
func (s *Sweeper) classify(ctx context.Context, e *evidence, sets []api.OrphanSet) (dueSets []api.OrphanSet, err error) {
	for i := range sets {
		set := &sets[i]
		set.Since = e.since(*set)
		if set.InstanceState == unattached.Unknown && e.terminated(set.Instance) {
			set.InstanceState, set.Note = unattached.Terminated, "The server saw its instance terminated."
		}
		reported, err := s.fleet.Reported(ctx, set.Instance)
		if err != nil {
			return nil, fmt.Errorf("read what %s has reported: %w", set.Instance, err)
		}
		due, whyNot := s.verdict(e, *set, reported)
		set.Kept = set.Kept || reported.Kept || reported.keptByHand(*set) // whatever its tags, the operator is warned
		if whyNot != "" {
			set.Note += " It stays until somebody deletes it, since " + whyNot + "."
			continue
		}
		set.Note += " The server deletes it after " + due.UTC().Format("2006-01-02 15:04 MST") + "."
		if !e.Looked.Before(due) {
			dueSets = append(dueSets, *set)
		}
	}
	return dueSets, nil
}

// failure names one set that the server could not delete, or is nil.
func (e *evidence) failure() error {
	if len(e.Failed) == 0 {
		return nil
	}
	id := slices.Min(slices.Collect(maps.Keys(e.Failed)))
	return fmt.Errorf("delete %s: %s", id, e.Failed[id])
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
