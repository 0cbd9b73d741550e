package unattached

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/wait"
)

// Why nothing was deleted. The errors that match these have texts of their own, for people.
var (
	ErrNotFound = errors.New("no such set")
	ErrBlocked  = errors.New("the set may not be deleted now")
)

// rereadDelay is the time between two reads of a volume group. EC2's answers are often a few seconds out of date.
const rereadDelay = 6 * time.Second

// Refusal is the error for a set that is blocked, or else nil.
func Refusal(set api.OrphanSet) error {
	if set.Blocked == "" {
		return nil
	}
	return api.Errorf(ErrBlocked, "nothing was deleted: %s", set.Blocked)
}

// Delete deletes exactly the volumes that the caller saw, if EC2 still shows them as that set and no rule forbids it.
// approve gets the set as it is now, and may refuse. With an error, the Deletion lists what was deleted before it.
func (r *Region) Delete(ctx context.Context, seen api.OrphanSet, approve func(api.OrphanSet) error) (api.Deletion, error) {
	done := api.Deletion{Deleted: []string{}}
	set, err := r.verify(ctx, seen)
	if err == nil {
		err = approve(set)
	}
	if err != nil {
		return done, err
	}
	for _, id := range VolumeIDs(set) {
		if err := r.account.Delete(ctx, id); err != nil {
			return done, r.interrupted(done, id, err)
		}
		done.Deleted = append(done.Deleted, id)
	}
	done.Message = fmt.Sprintf("deleted %s (%s), which saves $%.2f a month", strings.Join(done.Deleted, ", "), Extent(set), set.MonthlyCost)
	return done, nil
}

// verify reads a group twice: after an outdated read, one volume would be deleted while another is in use.
// A lone volume needs no such care, since EC2 refuses to delete one that is attached.
func (r *Region) verify(ctx context.Context, seen api.OrphanSet) (api.OrphanSet, error) {
	set, alone, err := r.reread(ctx, seen)
	if err != nil || alone {
		return set, err
	}
	if err := wait.Sleep(ctx, rereadDelay); err != nil {
		return set, fmt.Errorf("nothing was deleted: %w", err)
	}
	set, _, err = r.reread(ctx, seen)
	return set, err
}

func (r *Region) reread(ctx context.Context, seen api.OrphanSet) (set api.OrphanSet, alone bool, err error) {
	creator := ebs.InstanceIDs(seen.Instance)
	if len(creator) == 0 && seen.Blocked != "" {
		return set, false, Refusal(seen)
	}
	scan, err := r.read(ctx, creator, nil)
	if err != nil {
		return set, false, fmt.Errorf("nothing was deleted: %w", err)
	}
	i := slices.IndexFunc(scan.Sets, func(s api.OrphanSet) bool { return s.VG == seen.VG })
	if i < 0 {
		return set, false, api.Errorf(ErrNotFound,
			"nothing was deleted: the volumes of %s have been attached, retagged or deleted since it was listed", seen.ID)
	}
	if set = scan.Sets[i]; set.Blocked == "" && set.ID != seen.ID {
		return set, false, api.Errorf(ErrNotFound, "nothing was deleted: %s has changed since it was listed, so list the orphans again", seen.ID)
	}
	group := slices.DeleteFunc(scan.Volumes, func(v ebs.ManagedVolume) bool { return v.Tags[ebs.TagGroup] != seen.VG })
	return set, len(group) == 1, Refusal(set)
}

func (r *Region) interrupted(done api.Deletion, id string, err error) error {
	progress := "nothing was deleted"
	if len(done.Deleted) > 0 {
		progress = fmt.Sprintf("only %s went, and the rest will be listed as a new set", strings.Join(done.Deleted, ", "))
	}
	switch ebs.KindOf(err) {
	case ebs.InUse:
		return api.Errorf(ErrBlocked, "%s: somebody has just attached %s", progress, id)
	case ebs.NoAnswer, ebs.NotFound, ebs.WrongState:
		return fmt.Errorf("it is not known whether %s is deleted; apart from that, %s: %w", id, progress, r.explain(err))
	}
	return fmt.Errorf("%s: %w", progress, r.explain(err))
}
