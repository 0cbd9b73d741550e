package api

import (
	"maps"
	"slices"
	"time"
)

// Role is what a token allows.
type Role string

// The roles. An admin may do all that a viewer may. The other two serve agents, and allow nothing else.
const (
	RoleViewer Role = "viewer"
	RoleAdmin  Role = "admin"
	RoleEnrol  Role = "enrol"
	RoleNode   Role = "node"
)

// Access is what a person or a token may do: a role for the whole fleet, roles for some clusters, or both.
type Access struct {
	Role     Role            `json:"role,omitempty"`
	Clusters map[string]Role `json:"clusters,omitempty"`
}

// Includes says whether one role may do all that another may.
func (r Role) Includes(other Role) bool { return r == other || r == RoleAdmin && other == RoleViewer }

// May says whether the access has a role in a cluster. The empty name is the whole fleet, and so the nodes of no cluster too.
func (a Access) May(role Role, cluster string) bool {
	return a.Role.Includes(role) || cluster != "" && a.Clusters[cluster].Includes(role)
}

// Anywhere says whether the access has a role in at least one cluster.
func (a Access) Anywhere(role Role) bool {
	for cluster := range a.Clusters {
		if a.May(role, cluster) {
			return true
		}
	}
	return a.Role.Includes(role)
}

// Grant adds a role for some clusters, or without any for the whole fleet. It takes nothing away.
func (a *Access) Grant(role Role, clusters []string) {
	if len(clusters) == 0 && !a.Role.Includes(role) {
		a.Role = role
	}
	for _, cluster := range clusters {
		if a.Clusters == nil {
			a.Clusters = map[string]Role{}
		}
		if !a.Clusters[cluster].Includes(role) {
			a.Clusters[cluster] = role
		}
	}
}

// Scope is where the access has a role.
func (a Access) Scope(role Role) Scope {
	if a.May(role, "") {
		return nil
	}
	return slices.DeleteFunc(append(Scope{}, slices.Sorted(maps.Keys(a.Clusters))...), func(c string) bool { return !a.May(role, c) })
}

// Scope is some clusters, sorted by name. Nil is the whole fleet, and an empty one is nothing.
type Scope []string

// Only narrows the scope to one cluster, unless the name is empty.
func (s Scope) Only(cluster string) Scope {
	switch {
	case cluster == "":
		return s
	case s.Has(cluster):
		return Scope{cluster}
	}
	return Scope{}
}

// Has says whether a cluster is in the scope. The nodes of no cluster are only in the whole fleet.
func (s Scope) Has(cluster string) bool {
	_, found := slices.BinarySearch(s, cluster)
	return s == nil || found
}

// Token describes a token. Secret is set only in the reply that creates it.
type Token struct {
	ID       string     `json:"id"`
	Name     string     `json:"name"`
	Role     Role       `json:"role"`
	Clusters []string   `json:"clusters,omitempty" doc:"Where the role holds. Left out for the whole fleet."`
	Created  time.Time  `json:"created"`
	LastUsed *time.Time `json:"last_used" doc:"To about a minute."`
	Expires  *time.Time `json:"expires"`
	Secret   string     `json:"secret,omitempty"`
}

// Access is what the token allows.
func (t Token) Access() (a Access) {
	a.Grant(t.Role, t.Clusters)
	return a
}

// TokenRequest creates a token. Without a lifetime it lasts until it is revoked.
type TokenRequest struct {
	Name            string   `json:"name"`
	Role            Role     `json:"role" enum:"viewer,admin,enrol"`
	Clusters        []string `json:"clusters,omitempty" doc:"Limits the role to these clusters. Leave it out for the whole fleet."`
	LifetimeSeconds int64    `json:"lifetime_seconds,omitempty"`
}

// TokenList is the tokens that are not revoked.
type TokenList struct {
	Tokens []Token `json:"tokens"`
}
