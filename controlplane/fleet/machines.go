package fleet

import (
	"slices"
	"strings"

	"highwater/internal/api"
)

// Find is the node that is an instance, or else the one that has one of the host names, or nil. Kept names a mount
// of it that is meant to outlive it, or of which that is not known yet. A silent node counts with its last report.
func (s *Snapshot) Find(instance string, hosts []string) (node *api.Node, kept string) {
	s.indexed.Do(s.index)
	l := s.byInstance[instance]
	for _, host := range hosts {
		// Addresses and the names made from them are reused, so another instance's node is not this one.
		if named := s.byName[hostKey(host)]; l == nil && named != nil && (instance == "" || named.Instance.ID == "") {
			l = named
		}
	}
	if l == nil {
		return nil, ""
	}
	for _, m := range l.member.State.Mounts {
		switch {
		case slices.ContainsFunc(m.Volumes, func(v api.Volume) bool { return !v.DeleteOnTermination && !v.Undecided }):
			return &l.Node, m.Path + " on " + l.Name
		case localBytes(m) > 0: // it cannot outlive the instance, and may never have a volume to say so
		case !slices.ContainsFunc(m.Volumes, func(v api.Volume) bool { return !v.Undecided }):
			kept = m.Path + " on " + l.Name + ", which has not said yet whether it is kept"
		}
	}
	return &l.Node, kept
}

// ByID is nil if there is no such node.
func (s *Snapshot) ByID(id string) *api.Node {
	if s.indexed.Do(s.index); s.byID[id] == nil {
		return nil
	}
	return &s.byID[id].Node
}

func (s *Snapshot) index() {
	s.byID, s.byInstance, s.byName = map[string]*line{}, map[string]*line{}, map[string]*line{}
	for _, l := range s.lines {
		if s.byID[l.ID] = l; l.Instance.ID != "" {
			s.byInstance[l.Instance.ID] = l
		}
		if l.Presence != api.Ended {
			s.byName[hostKey(l.Name)] = l
		}
	}
}

func hostKey(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }
