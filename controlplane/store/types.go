// Package store keeps the central service's data, in embedded SQLite or in PostgreSQL.
//
// Writers take turns, across replicas too, and reports share a commit. So changes have one order, and no
// two transactions can deadlock. Any text is safe to pass: NUL and invalid UTF-8 become U+FFFD.
package store

import (
	"crypto/sha256"
	"errors"
	"time"

	"highwater/internal/api"
)

// The kinds of error, for errors.Is. The text of the first three kinds is fit to show to the caller.
var (
	ErrNotFound = errors.New("not found")
	ErrConflict = errors.New("conflict")
	ErrInvalid  = errors.New("invalid")
	// ErrUnavailable means that the database is down, full or too slow, and that the call is worth repeating.
	ErrUnavailable = errors.New("the database is unavailable")
	// ErrNotLeader means that a Lease has ended.
	ErrNotLeader = errors.New("this replica no longer leads")
)

// Options says where the data is, and how long it is kept.
type Options struct {
	// Database is a postgres:// or postgresql:// URL, or else empty for the file highwater.db in DataDir.
	Database string
	// DataDir is created if need be.
	DataDir   string
	Retention Retention
	// Now defaults to time.Now. Leases go by the database's clock instead.
	Now func() time.Time
}

// Retention is how long things are kept. Zero means the default.
type Retention struct {
	// History (30 days) is for samples, events and commands.
	History time.Duration
	// EndedNodes (2 days) and SilentNodes (7 days) count from a node's last report.
	EndedNodes, SilentNodes time.Duration
	// Audit (400 days) is also how long an instance is remembered after its node has gone.
	Audit time.Duration
}

// Hash is all that is stored of a secret.
type Hash [sha256.Size]byte

// HashOf hashes a secret. Secrets are long and random, so they need neither salt nor stretching.
func HashOf(secret string) Hash { return sha256.Sum256([]byte(secret)) }

// Node is what is known of one node. Those from a Feed are shared, and must not be changed.
type Node struct {
	ID, Name string
	// Instance is as enrolled, and may be empty.
	Instance   string
	Credential Hash
	Enrolled   time.Time
	// LastSeen is the last report, or the enrolment before the first.
	LastSeen time.Time
	// Ended is when it reported Ending or was found terminated, or zero. A later report clears it.
	Ended time.Time
	// PausedSince is zero unless some mount is paused.
	PausedSince time.Time
	Digest      string
	// State is never nil, and is empty until one is reported. Its times are by the server's clock.
	// A Feed keeps the same pointer for as long as the state is the same.
	State *api.NodeState
	// Readings has the newest sample of each mount that has one.
	Readings []Reading

	revision int64
	// fixedCluster is set if the enrolment chose the cluster. State has it too.
	fixedCluster *string
}

// Reading is the newest sample of a mount. It stays when the mount can no longer be read: see Time.
type Reading struct {
	Path       string
	Time       time.Time
	Size, Used api.Size
	Rate       float64
	// Largest is the largest size that this mount has reported.
	Largest api.Size
	// AdoptedGiB is what its volumes that Highwater did not make had when they were first reported.
	AdoptedGiB int
}

// Changes is how the nodes differ from the last time that a Feed was asked.
type Changes struct {
	// Changed includes new nodes.
	Changed []*Node
	Removed []*Node
}

// Place is a mount path within a cluster.
type Place struct{ Cluster, Path string }

// EventQuery picks events. Zero fields match everything.
type EventQuery struct {
	NodeID, Cluster, Path string
	Kind                  api.EventKind
	From, To              time.Time
	Scope                 api.Scope
	// Before is the Next of an earlier page.
	Before string
	// Limit is 50 by default, and at most 500.
	Limit int
}

// Growth is how much the growths of a time range added, and how much its shrinks gave back. Neither is taken off the other.
type Growth struct {
	Bytes   api.Size
	Count   int
	Shrunk  api.Size
	Shrinks int
}

// Order is a command to be queued.
type Order struct {
	NodeID string
	// Key, unless empty, makes a repeated order for that node return the first one's command.
	Key     string
	Command api.Command
	Actor   string
	// Lifetime is how long it may wait to be delivered.
	Lifetime time.Duration
}
