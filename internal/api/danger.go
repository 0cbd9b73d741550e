package api

import (
	"fmt"
	"slices"
	"time"
)

// The conditions of a mount that is in danger of failing writes. Both are always critical.
const (
	ConditionFull        = "full"
	ConditionAboutToFill = "about-to-fill"
)

// ConditionNearlyFull is the server's warning for a mount that is in no danger yet.
const ConditionNearlyFull = "nearly-full"

const (
	// DefaultFullWithin is the time to full from which a mount that cannot grow is about to fill.
	DefaultFullWithin = time.Hour
	// transientFullWithin is the same for a fault that tends to end by itself.
	transientFullWithin = 5 * time.Minute
	// fullBelow is not zero: filesystems refuse writes a little early, and a writer that fails often deletes its last file.
	fullBelow       = 32 * MiB
	nearlyFullBelow = GiB
	// nearlyFull is a share, of bytes or of inodes.
	nearlyFull = 0.99
	// warnFromPercent is far above any usual trigger: a mount that merely fills is left to its agent.
	warnFromPercent = 97
)

// Outlook holds the one rule for when a mount is in danger. The agent and the server both use it.
type Outlook struct {
	// Mount needs its path, usage, pause and conditions.
	Mount Mount
	// Node is the node's own conditions.
	Node       []Condition
	FullWithin time.Duration
	// Waited is how long a growth has been due, and InodeRate is per second. Only the agent knows them.
	Waited    time.Duration
	InodeRate float64
	// MetadataFree is nil except on btrfs, and MetadataRate is per second. Only the agent knows these too.
	MetadataFree *int64
	MetadataRate float64
}

// IsDanger says whether the condition is full or about-to-fill.
func (c Condition) IsDanger() bool { return c.Name == ConditionFull || c.Name == ConditionAboutToFill }

// IsFault says whether growth is failing in a way that needs a person. Names from a later release count too.
func (c Condition) IsFault() bool {
	return c.Severity == Critical && !c.IsDanger() && !slices.Contains([]string{"instance-ending", "stopping", "silent", "paused"}, c.Name)
}

// isTransientFault is for the faults that hold a growth up, and are only a warning in their first minute.
func (c Condition) isTransientFault() bool {
	return c.Severity == Warning && slices.Contains([]string{
		"ec2-throttled", "ec2-unreachable", "ec2-lagging", "no-credentials", "no-metadata", "attach-stuck", "volume-vanished", "not-grown",
	}, c.Name)
}

// CurePaused is the cure for a mount that is paused.
const CurePaused = "resume it, on the dashboard or with agentctl"

// Blocker is what keeps the mount from growing, if anything does.
func (o Outlook) Blocker() (Condition, bool) {
	if o.Mount.Paused {
		return Condition{Name: "paused", Cure: CurePaused}, true
	}
	observed := func(c Condition) bool { return c.Name == "would-grow" }
	for _, blocks := range []func(Condition) bool{Condition.IsFault, observed, Condition.isTransientFault} {
		for _, list := range [][]Condition{o.Mount.Conditions, o.Node} {
			if i := slices.IndexFunc(list, blocks); i >= 0 {
				return list[i], true
			}
		}
	}
	return Condition{}, false
}

// Danger is the mount's condition full or about-to-fill, if it has or deserves one.
// Its text holds no reading, so that a node's state does not change with every write.
func (o Outlook) Danger() (Condition, bool) {
	if i := slices.IndexFunc(o.Mount.Conditions, Condition.IsDanger); i >= 0 {
		return o.Mount.Conditions[i], true
	}
	u := o.Mount.Usage
	if u == nil || u.Size <= 0 {
		return Condition{}, false
	}
	blocker, blocked := o.Blocker()
	within := min(o.Waited, transientFullWithin)
	if blocked && blocker.isTransientFault() {
		within = transientFullWithin
	} else if blocked {
		within = max(within, o.FullWithin)
	}
	free, crowded := u.Size-u.Used, u.Percent() >= 100*nearlyFull
	c := Condition{Name: ConditionAboutToFill, Severity: Critical, Cure: "free space, slow the writer, or use agentctl expand"}
	switch {
	case crowded && free < fullBelow:
		c.Name, c.Cause = ConditionFull, "is full"
	case u.Inodes > 0 && u.InodesUsed >= u.Inodes:
		c.Name, c.Cause = ConditionFull, "has no inode free"
	case crowded && (blocked || free < nearlyFullBelow), u.SecondsToFull != nil && *u.SecondsToFull < within.Seconds():
		c.Cause = "is about to fill"
	case u.Inodes > 0 && (blocked && float64(u.InodesUsed) >= nearlyFull*float64(u.Inodes) ||
		float64(u.Inodes-u.InodesUsed) < o.InodeRate*within.Seconds()):
		c.Cause = "is about to run out of inodes"
	case o.MetadataFree != nil && (blocked && *o.MetadataFree < fullBelow || float64(*o.MetadataFree) < o.MetadataRate*within.Seconds()):
		c.Cause = "is about to run out of room for metadata"
	default:
		return Condition{}, false
	}
	return o.explain(c), true
}

// NearlyFull is the mount's condition nearly-full, if it deserves that. It is for a mount without a Danger.
func (o Outlook) NearlyFull() (Condition, bool) {
	u := o.Mount.Usage
	if _, held := o.Mount.Held(); held || u == nil || u.Size <= 0 || u.Percent() < warnFromPercent { // a hold says so itself
		return Condition{}, false
	}
	return o.explain(Condition{
		Name: ConditionNearlyFull, Severity: Warning, Cause: fmt.Sprintf("is %d%% full, with %s free", int(u.Percent()), u.Size-u.Used),
		Cure: "unless a growth is under way, expand it or free space, and lower its max_used so that it grows earlier",
	}), true
}

// explain names the mount, and what keeps it from growing.
func (o Outlook) explain(c Condition) Condition {
	c.Cause = o.Mount.Path + " " + c.Cause
	if blocker, blocked := o.Blocker(); blocked {
		c.Cause, c.Cure = fmt.Sprintf("%s, and cannot grow (%s)", c.Cause, blocker.Name), blocker.Cure
	}
	return c
}
