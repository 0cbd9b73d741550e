package state

import (
	"errors"
	"slices"
)

// ErrJobGone means that a job is no longer on record, as when the record turns out to have come with a cloned image.
var ErrJobGone = errors.New("the job came with a cloned image, and was dropped")

// Record is one mount's part of the node's record.
type Record struct {
	Node *Document[Node]
	Path string
}

// Get returns the mount's present record, which must not be changed. A path with none reads as forgotten.
func (r Record) Get() *Mount {
	if m := r.Node.Get().Mounts[r.Path]; m != nil {
		return m
	}
	return &Mount{Forgotten: true}
}

// Job is the job on record, if any.
func (r Record) Job() Job { return r.Get().Job }

// Update changes the mount's record, if it has one.
func (r Record) Update(change func(*Mount)) error {
	return r.Node.Update(func(n *Node) {
		if m := n.Mounts[r.Path]; m != nil {
			change(m)
		}
	})
}

// UpdateJob makes a change on behalf of a job, and fails with ErrJobGone unless that job is still on record.
func (r Record) UpdateJob(id string, change func(*Node, *Mount) error) error {
	failure := ErrJobGone
	err := r.Node.Update(func(n *Node) {
		if m := n.Mounts[r.Path]; m != nil && m.Job.Active() && m.Job.ID == id {
			failure = change(n, m)
		}
	})
	return errors.Join(err, failure)
}

// UpdatePurchase changes a purchase, if it is still on record.
func (r Record) UpdatePurchase(p Purchase, change func(*Mount, *Purchase)) error {
	return r.Update(func(m *Mount) {
		if i := slices.IndexFunc(m.Purchases, func(q Purchase) bool { return q.Order.Token == p.Order.Token }); i >= 0 {
			change(m, &m.Purchases[i])
		}
	})
}

// Replace gives the path a new record.
func (r Record) Replace(m Mount) error {
	return r.Node.Update(func(n *Node) {
		if n.Mounts == nil {
			n.Mounts = map[string]*Mount{}
		}
		n.Mounts[r.Path] = &m
	})
}

// Abandon marks the wanted purchases for deletion.
func (r Record) Abandon(why string) error {
	if len(r.Get().Wanted()) == 0 {
		return nil
	}
	return r.Update(func(m *Mount) { m.Abandon(why) })
}
