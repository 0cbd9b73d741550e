package orphans

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"highwater/internal/api"
	"highwater/internal/unattached"
)

const (
	sweepActor = "orphan sweep"
	// deleteTimeout is for one set.
	deleteTimeout = 2 * time.Minute
	storeTimeout  = 10 * time.Second
	// One scan starts at most this many deletions, for at most this long. The next scan goes on.
	maxAutomatic  = 50
	automaticTime = time.Minute
	// hideFor is how long an outdated read may still show a deleted volume.
	hideFor = 10 * time.Minute
)

// deletions is how any replica tells the others, and the leader, that the list is out of date.
// It is no evidence: a lost update only shows a set until the next scan.
type deletions struct {
	// Last is when an operator last asked for a deletion.
	Last    time.Time            `json:"last"`
	Volumes map[string]time.Time `json:"volumes"`
}

func (d deletions) covers(set api.OrphanSet) bool {
	return !slices.ContainsFunc(set.Volumes, func(v api.OrphanVolume) bool { return time.Since(d.Volumes[v.ID]) > hideFor })
}

// Delete deletes a set at an operator's request, on any replica, and writes the audit log.
func (s *Sweeper) Delete(ctx context.Context, setID, actor string) (api.Deletion, error) {
	if len(s.regions) == 0 {
		return api.Deletion{}, ErrDisabled
	}
	o, err := s.Current(ctx)
	if err != nil {
		return api.Deletion{}, err
	}
	set, err := unattached.Find(o.Sets, setID)
	if err != nil {
		return api.Deletion{}, err
	}
	// A closed browser tab must not leave half a set.
	ctx = context.WithoutCancel(ctx)
	done, err := s.remove(ctx, set, actor, func(api.OrphanSet) error { return nil })
	s.note(ctx, done, true)
	return done, err
}

// deleteDue does the automatic deletions. Each set is read and checked once more first.
func (s *Sweeper) deleteDue(ctx context.Context, dueSets []api.OrphanSet, seen map[string]*evidence) error {
	start := time.Now()
	for _, set := range dueSets[:min(len(dueSets), maxAutomatic)] {
		if time.Since(start) > automaticTime {
			break
		}
		e := seen[set.Region]
		done, err := s.remove(ctx, set, sweepActor, func(now api.OrphanSet) error {
			reported, err := s.fleet.Reported(ctx, now.Instance)
			if err != nil {
				return err
			}
			if _, whyNot := s.verdict(e, now, reported); whyNot != "" {
				return fmt.Errorf("%w: %s", ErrBlocked, whyNot)
			}
			return nil
		})
		if s.note(ctx, done, false); err == nil {
			delete(e.Failed, set.ID)
			continue
		}
		// The set waits another hour: somebody may be at work on it, and each attempt fills the audit log.
		for _, v := range set.Volumes {
			e.Unattached[v.ID] = time.Now().UTC()
		}
		refused := errors.Is(err, ErrNotFound) || errors.Is(err, ErrBlocked)
		if s.log.Warn().Str("set", set.ID).Msgf("an orphan stays for now: %v", err); !refused {
			e.Failed[set.ID] = err.Error()
		}
		if err := s.docs.SaveDocument(ctx, evidenceDocument, seen); err != nil || !refused {
			return err // after a failure the others wait for the next scan, since EC2 may be in trouble
		}
	}
	return nil
}

// remove writes the audit entry first, so that no crash can leave a deletion without one.
func (s *Sweeper) remove(ctx context.Context, seen api.OrphanSet, actor string, allow func(api.OrphanSet) error) (api.Deletion, error) {
	i := slices.IndexFunc(s.regions, func(r *unattached.Region) bool { return r.Name == seen.Region })
	if i < 0 {
		return api.Deletion{}, fmt.Errorf("%w: %s is not among this server's regions", ErrBlocked, seen.Region)
	}
	ctx, cancel := context.WithTimeout(ctx, deleteTimeout)
	defer cancel()
	begun := false
	done, err := s.regions[i].Delete(ctx, seen, func(set api.OrphanSet) error {
		if err := allow(set); err != nil {
			return err
		}
		set.Kept = set.Kept || seen.Kept
		if err := s.audit(ctx, actor, "delete orphans", set.ID, describe(set)); err != nil {
			return fmt.Errorf("nothing was deleted, since the audit log cannot be written: %w", err)
		}
		begun = true
		return nil
	})
	if err == nil {
		s.log.Info().Str("set", seen.ID).Str("actor", actor).Msg(done.Message)
	} else if begun {
		err = errors.Join(err, s.audit(context.WithoutCancel(ctx), actor, "delete orphans: failed", seen.ID, err.Error()))
	}
	return done, err
}

func describe(set api.OrphanSet) string {
	kind := "scratch"
	if set.Kept {
		kind = "kept data"
	}
	return fmt.Sprintf("%s (%s, %s) of the group %q, bought by %s in %s",
		strings.Join(unattached.VolumeIDs(set), ", "), unattached.Extent(set), kind, set.VG, set.Instance, set.Region)
}

func (s *Sweeper) audit(ctx context.Context, actor, action, target, detail string) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return s.docs.Audit(ctx, api.AuditEntry{Time: time.Now().UTC(), Actor: actor, Action: action, Target: target, Detail: detail})
}

// note takes deleted volumes off the list. After an operator's request, even a refused one, the leader scans again.
func (s *Sweeper) note(ctx context.Context, done api.Deletion, asked bool) {
	if len(done.Deleted) == 0 && !asked {
		return
	}
	s.noting.Lock()
	defer s.noting.Unlock()
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	gone := deletions{Volumes: map[string]time.Time{}}
	err := s.load(ctx, deletedDocument, &gone)
	if err == nil {
		maps.DeleteFunc(gone.Volumes, func(_ string, at time.Time) bool { return time.Since(at) > hideFor })
		for _, id := range done.Deleted {
			gone.Volumes[id] = time.Now().UTC()
		}
		if asked {
			gone.Last = time.Now().UTC()
		}
		err = s.docs.SaveDocument(ctx, deletedDocument, gone)
	}
	if err != nil {
		s.log.Warn().Err(err).Msg("the list of orphans is out of date until the next scan")
	}
}
