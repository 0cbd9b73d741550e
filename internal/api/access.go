package api

import "time"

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

// Token describes a token. Secret is set only in the reply that creates it.
type Token struct {
	ID      string     `json:"id"`
	Name    string     `json:"name"`
	Role    Role       `json:"role"`
	Created time.Time  `json:"created"`
	Expires *time.Time `json:"expires"`
	Secret  string     `json:"secret,omitempty"`
}

// TokenRequest creates a token. Without a lifetime it lasts until it is revoked.
type TokenRequest struct {
	Name            string `json:"name"`
	Role            Role   `json:"role" enum:"viewer,admin,enrol"`
	LifetimeSeconds int64  `json:"lifetime_seconds,omitempty"`
}

// TokenList is the tokens that are not revoked.
type TokenList struct {
	Tokens []Token `json:"tokens"`
}
