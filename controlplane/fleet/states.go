package fleet

import (
	"iter"
	"slices"
	"strings"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

// States is the nodes that have not ended, most urgent first, each with its last state and readings. Neither may be changed.
func (s *Snapshot) States() iter.Seq2[*api.Node, *store.Node] {
	return func(yield func(*api.Node, *store.Node) bool) {
		for _, l := range s.lines {
			if l.Presence != api.Ended && !yield(&l.Node, l.member.Node) {
				return
			}
		}
	}
}

// CheckCluster refuses what cannot be a cluster's name, and a name that differs from a known one only in letter case or spaces.
// Any other will do: a cluster may have no node yet.
func (s *Snapshot) CheckCluster(name string) error {
	if slices.Contains(s.clusters, name) {
		return nil
	}
	for _, known := range s.clusters {
		if strings.EqualFold(known, strings.TrimSpace(name)) {
			return api.Errorf(store.ErrInvalid, "no node is in the cluster %q: did you mean %q?", name, known)
		}
	}
	if name == "" || name != word(strings.TrimSpace(name)) {
		return api.Errorf(store.ErrInvalid, "a cluster's name is one line of 1 to %d characters, with no space at either end", maxWord)
	}
	return nil
}
