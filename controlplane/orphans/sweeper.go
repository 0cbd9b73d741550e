// Package orphans is the server's sweep for volumes that nodes left behind.
package orphans

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/rs/zerolog"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/unattached"
)

// Why Delete refused. Any other error is a failure of EC2 or of the store. Each text is for people.
var (
	// ErrDisabled means that the server has no AWS access.
	ErrDisabled = errors.New("the server has no AWS access: set orphans.regions")
	// ErrNotFound means that no set has the ID now.
	ErrNotFound = unattached.ErrNotFound
	// ErrBlocked means that a rule forbids deleting the set now.
	ErrBlocked = unattached.ErrBlocked
)

const (
	listDocument     = "orphans"
	evidenceDocument = "orphans.evidence"
	deletedDocument  = "orphans.deleted"

	// retryAfter is the longest wait after a scan that failed.
	retryAfter = time.Minute
	// regionTimeout keeps one slow region from starving the others.
	regionTimeout = 2 * time.Minute
)

// Documents keeps named JSON documents for every replica, and the audit log.
type Documents interface {
	LoadDocument(ctx context.Context, name string, into any) (found bool, err error)
	SaveDocument(ctx context.Context, name string, v any) error
	Audit(ctx context.Context, e api.AuditEntry) error
}

// Reported is what an instance has said of its volumes.
type Reported struct {
	Enrolled bool
	// Kept means that some volume was meant to outlive it.
	Kept bool
	// Flagged is the volumes that were ever to be deleted with it.
	Flagged []string
	// Due is when the report after its last was due.
	Due time.Time
}

// FleetView is what the nodes' reports have shown.
type FleetView interface {
	// Reported is remembered long after the node has aged out. For an unknown instance it is zero.
	Reported(ctx context.Context, instance string) (Reported, error)
	// Instances are those of the silent nodes.
	Instances() []string
	// Terminated marks the instance's node as ended.
	Terminated(ctx context.Context, instance string) error
}

// Sweeper lists and deletes orphans. Current and Delete are safe for concurrent use, also beside Step.
type Sweeper struct {
	settings Settings
	regions  []*unattached.Region
	docs     Documents
	fleet    FleetView
	log      zerolog.Logger

	// Step's own: when the next scan is due, and the last deletion that a scan has followed.
	due      time.Time
	followed time.Time

	noting sync.Mutex
}

// listing is the last scan that worked in each region.
type listing struct {
	Checked map[string]time.Time `json:"checked"`
	Sets    []api.OrphanSet      `json:"sets"`
	Error   string               `json:"error,omitempty"`
}

// New makes no call.
func New(ctx context.Context, s Settings, prices ebs.Prices, docs Documents, fleet FleetView, log zerolog.Logger) (*Sweeper, error) {
	var cfg aws.Config
	if len(s.Regions) > 0 {
		var err error
		if cfg, err = ebs.LoadConfig(ctx); err != nil {
			return nil, err
		}
	}
	return newSweeper(cfg, s, prices, docs, fleet, log)
}

func newSweeper(cfg aws.Config, s Settings, prices ebs.Prices, docs Documents, fleet FleetView, log zerolog.Logger) (*Sweeper, error) {
	if s.Every == 0 {
		s.Every = Defaults().Every
	}
	if err := s.Validate(); err != nil {
		return nil, err
	}
	sweeper := &Sweeper{settings: s, docs: docs, fleet: fleet, log: log}
	names, err := unattached.ParseRegions(s.Regions)
	for _, name := range names {
		sweeper.regions = append(sweeper.regions, unattached.Open(cfg, name, prices))
	}
	return sweeper, err
}

// Current is the last scan without what has been deleted since, for any replica.
func (s *Sweeper) Current(ctx context.Context) (api.Orphans, error) {
	if len(s.regions) == 0 {
		return api.Orphans{Sets: []api.OrphanSet{}}, nil
	}
	var list listing
	var gone deletions
	if err := errors.Join(s.load(ctx, listDocument, &list), s.load(ctx, deletedDocument, &gone)); err != nil {
		return api.Orphans{}, err
	}
	o := unattached.List(slices.DeleteFunc(list.Sets, gone.covers))
	o.Error = list.Error
	for _, at := range list.Checked {
		if o.Checked == nil || at.Before(*o.Checked) {
			o.Checked = &at
		}
	}
	return o, nil
}

// Step looks at EC2 when that is due, or after a deletion. The leader calls it every few seconds.
func (s *Sweeper) Step(ctx context.Context) error {
	if len(s.regions) == 0 {
		return nil
	}
	var gone deletions
	if err := s.load(ctx, deletedDocument, &gone); err != nil {
		return err
	}
	if time.Now().Before(s.due) && gone.Last.Equal(s.followed) {
		return nil
	}
	err := s.sweep(ctx)
	wait := s.settings.Every
	if err != nil {
		wait = min(wait, retryAfter)
	}
	s.due, s.followed = time.Now().Add(wait), gone.Last
	return err
}

func (s *Sweeper) sweep(ctx context.Context) error {
	var old listing
	all := map[string]*evidence{}
	if err := errors.Join(s.load(ctx, listDocument, &old), s.load(ctx, evidenceDocument, &all)); err != nil {
		return err
	}
	list, kept := listing{Checked: map[string]time.Time{}}, map[string]*evidence{}
	var dueSets []api.OrphanSet
	var failures error
	for _, r := range s.regions {
		e := all[r.Name].orEmpty()
		sets := slices.DeleteFunc(slices.Clone(old.Sets), func(set api.OrphanSet) bool { return set.Region != r.Name })
		if fresh, err := s.scan(ctx, r, e, sets); err != nil {
			failures = errors.Join(failures, err)
		} else if due, err := s.classify(ctx, e, fresh); err != nil { // an unjudged set would not show as kept
			failures = errors.Join(failures, err)
		} else {
			sets, dueSets = fresh, append(dueSets, due...)
			failures = errors.Join(failures, s.markTerminated(ctx, r, e))
		}
		if kept[r.Name] = e; !e.Looked.IsZero() {
			list.Checked[r.Name] = e.Looked
		}
		list.Sets = append(list.Sets, sets...)
	}
	// A save that works shows that this replica still leads, so it comes before any deletion.
	if err := s.docs.SaveDocument(ctx, evidenceDocument, kept); err != nil {
		return errors.Join(failures, err)
	}
	failures = errors.Join(failures, s.deleteDue(ctx, dueSets, kept))
	shown := failures
	for _, r := range s.regions {
		shown = errors.Join(shown, kept[r.Name].failure())
	}
	if shown != nil {
		list.Error = shown.Error()
	}
	return errors.Join(failures, s.docs.SaveDocument(ctx, listDocument, list))
}

// scan follows the earlier sets' instances too, to learn where their volumes went.
func (s *Sweeper) scan(ctx context.Context, r *unattached.Region, e *evidence, earlier []api.OrphanSet) ([]api.OrphanSet, error) {
	ctx, cancel := context.WithTimeout(ctx, regionTimeout)
	defer cancel()
	var follow []string
	for _, set := range earlier {
		follow = append(follow, set.Instance)
	}
	scan, err := r.Scan(ctx, follow)
	if err != nil {
		return nil, err
	}
	e.record(scan, time.Now().UTC(), 2*s.settings.Every+maxDelay)
	return scan.Sets, nil
}

// markTerminated tells the fleet which of its silent nodes EC2 shows terminated.
func (s *Sweeper) markTerminated(ctx context.Context, r *unattached.Region, e *evidence) error {
	ctx, cancel := context.WithTimeout(ctx, regionTimeout)
	defer cancel()
	silent := s.fleet.Instances()
	states, err := r.States(ctx, slices.DeleteFunc(slices.Clone(silent), e.terminated))
	for instance, state := range states {
		if state == unattached.Terminated {
			e.noteTerminated(instance, time.Now().UTC())
		}
	}
	for _, instance := range silent {
		if !e.terminated(instance) {
			continue
		}
		if err := s.fleet.Terminated(ctx, instance); err != nil {
			return fmt.Errorf("mark %s as ended: %w", instance, err)
		}
	}
	return err
}

func (s *Sweeper) load(ctx context.Context, name string, into any) error {
	_, err := s.docs.LoadDocument(ctx, name, into)
	return err
}
