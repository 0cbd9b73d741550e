// Package volumes buys, enlarges, keeps and deletes a mount's EBS volumes. It finds their disks and checks that they
// are blank, and never changes a volume group.
package volumes

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"highwater/agent/scope"
	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/wait"
	"highwater/lvm"
)

const (
	// Consistent is how long EC2 may take to show that a volume exists.
	Consistent = 5 * time.Minute
	// StopTimeout is how long a stopping agent tries to delete unused purchases and to set delete-on-termination.
	StopTimeout = 45 * time.Second
	devicePoll  = 50 * time.Millisecond
	// optionalTimeout limits a call whose answer a growth can do without.
	optionalTimeout = 4 * time.Second
)

// Disks finds block devices and tells what they hold. lvm.Node is one.
type Disks interface {
	Disks() ([]lvm.Disk, error)
	Inspect(ctx context.Context, vg string, d lvm.Disk) (lvm.Content, error)
	ClearNoise(ctx context.Context, vg string, d lvm.Disk) error
	ClearLabel(ctx context.Context, vg string, d lvm.Disk) error
	Dismiss(ctx context.Context, vg string, d lvm.Disk) error
}

// Groups tells which disks a mount's volume group has.
type Groups interface {
	Group(ctx context.Context, vg string, fresh bool) (lvm.Group, error)
	LastGroup() *lvm.Group
}

// shared is what the parts of a Mount have in common.
type shared struct {
	*scope.Mount
	instance *Instance
	groups   Groups
	// terminationDue asks for the volumes' delete-on-termination to be looked at.
	terminationDue wait.Signal
}

// Mount is the parts of this package that work on one mount.
type Mount struct {
	Buyer       *Buyer
	Delivery    *Delivery
	Enlarger    *Enlarger
	Deleter     *Deleter
	Termination *Termination
	Recovery    *Recovery
	Backups     *Backups
}

// New starts nothing. settled is called when a volume's delete-on-termination has been set.
func New(m *scope.Mount, instance *Instance, groups Groups, settled func()) *Mount {
	s := shared{m, instance, groups, wait.NewSignal()}
	return &Mount{
		&Buyer{s}, &Delivery{shared: s}, &Enlarger{Eligibility{s}}, &Deleter{s}, &Termination{shared: s, settled: settled}, &Recovery{s},
		&Backups{shared: s, eligibility: Eligibility{s}},
	}
}

// NoteJoined takes the purchases that LVM shows in the group off the record.
func NoteJoined(record state.Record, g lvm.Group) error {
	joined := slices.DeleteFunc(slices.Clone(record.Get().Purchases), func(p state.Purchase) bool { return !p.In(g) })
	if len(joined) == 0 {
		return nil
	}
	return record.Update(func(m *state.Mount) {
		for _, p := range joined {
			if m.Drop(p); m.Job.Active() {
				m.Job.Volumes = append(m.Job.Volumes, p.ID)
			}
		}
	})
}

// Sets groups volumes as they were bought, and leaves out those that make no full set of stripes.
func Sets(members []ebs.Volume, stripes int) (sets [][]ebs.Volume) {
	for _, v := range members {
		i := slices.IndexFunc(sets, func(set []ebs.Volume) bool { return stripes > 1 && set[0].Tags[ebs.TagSet] == v.Tags[ebs.TagSet] })
		if i < 0 {
			i, sets = len(sets), append(sets, nil)
		}
		sets[i] = append(sets[i], v)
	}
	return slices.DeleteFunc(sets, func(set []ebs.Volume) bool { return len(set) != stripes })
}

// IDs lists the IDs of volumes.
func IDs(volumes []ebs.Volume) (ids []string) {
	for _, v := range volumes {
		ids = append(ids, v.ID)
	}
	return ids
}

func contains(volumes []ebs.Volume, id string) bool {
	return slices.ContainsFunc(volumes, func(v ebs.Volume) bool { return v.ID == id })
}

func concurrently[T any](items []T, do func(int, T) error) error {
	errs := make([]error, len(items))
	var all sync.WaitGroup
	for i, item := range items {
		all.Go(func() { errs[i] = do(i, item) })
	}
	all.Wait()
	return errors.Join(errs...)
}
