// Package health says what is wrong, what the agent is doing, and when to try again.
package health

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"highwater/ebs"
	"highwater/lvm"
	"highwater/trend"
)

const (
	// Unnamed is the name of any error that has no other.
	Unnamed = "node-error"
	// PassesByItself is the cure of a fault that needs nobody.
	PassesByItself = "it tends to pass by itself"
)

// Problem is an error as an operator needs it: a name to alert on, the cause, and the cure.
type Problem struct {
	Name, Cause, Cure string
	// Transient means that the fault tends to end by itself within seconds or minutes.
	Transient bool
}

// Fault is a problem that needs a person.
func Fault(name, cause, cure string) *Problem { return &Problem{name, cause, cure, false} }

// Transient is a problem that tends to end by itself.
func Transient(name, cause, cure string) *Problem { return &Problem{name, cause, cure, true} }

// Lagging is for an answer from EC2 that has not caught up with what the node can see.
func Lagging(format string, args ...any) *Problem {
	return Transient("ec2-lagging", fmt.Sprintf(format, args...), PassesByItself)
}

// Rename gives an error another name, and puts its consequence before its cause. It passes nil on.
func Rename(err error, name, consequence string) error {
	if err == nil {
		return nil
	}
	p := Diagnose(err)
	return &Problem{name, consequence + p.Cause, p.Cure, p.Transient}
}

func (p *Problem) Error() string { return p.Cause + "; " + p.Cure }

// WhileRetried is the problem of something that the agent will try again. No cure says so by itself,
// since a command that has failed is not tried again.
func (p *Problem) WhileRetried() *Problem {
	if !p.Transient && p.Name != "command-failed" {
		return p
	}
	return &Problem{p.Name, p.Cause, p.Cure + "; the agent keeps trying", p.Transient}
}

// IsTransient says whether an error tends to end by itself.
func IsTransient(err error) bool { return err != nil && Diagnose(err).Transient }

// Diagnose names any error. What was wrapped round the cause stays in its text.
func Diagnose(err error) *Problem {
	p, cause := classify(err)
	for line := range strings.Lines(err.Error()) { // of errors that were joined, one is enough
		if before, after, found := strings.Cut(strings.TrimSuffix(line, "\n"), cause); found {
			p.Cause = before + p.Cause + after
			break
		}
	}
	return &p
}

// classify also gives the text of the error that it went by.
func classify(err error) (p Problem, cause string) {
	if known, ok := errors.AsType[*Problem](err); ok {
		return *known, known.Error()
	}
	if e, ok := errors.AsType[*ebs.Error](err); ok {
		name, cure := cloudCure(e)
		return Problem{name, e.Error(), cure, e.Kind.Transient()}, e.Error()
	}
	if r, ok := errors.AsType[*lvm.Refusal](err); ok {
		return *Fault("cannot-grow", r.Reason, r.Cure), r.Error()
	}
	if t, ok := errors.AsType[*lvm.MissingTool](err); ok {
		return *Fault("tool-missing", t.Name+" is not installed", "install the package "+t.Package), t.Error()
	}
	p = Problem{Name: Unnamed, Cause: err.Error(), Cure: "see journalctl -u highwater-agent, and the kernel's log"}
	if _, ok := errors.AsType[*lvm.CommandError](err); ok {
		p.Name, p.Cure = "command-failed", "mend that; nothing more is bought meanwhile"
	}
	switch {
	case errors.Is(err, lvm.ErrNotMounted):
		p.Name, p.Cure = "mount-missing", "mount it, or use agentctl forget; meanwhile writes there fill the filesystem beneath"
	case errors.Is(err, trend.ErrNoSlots):
		p.Name, p.Cure = "no-slots", "detach a volume or a network interface, or use an instance type with more slots"
	case errors.Is(err, trend.ErrNoneReady):
		p.Name, p.Cure = "cannot-modify", "wait for EC2 to allow another change; on LVM, strategy auto attaches a volume meanwhile"
	case errors.Is(err, context.Canceled):
		p.Name, p.Cause, p.Cure = "stopping", "the agent is stopping", "it takes the work up again when it starts"
	}
	return p, err.Error()
}

func cloudCure(e *ebs.Error) (name, cure string) {
	switch e.Kind {
	case ebs.Throttled:
		return "ec2-throttled", "if it lasts, ask AWS for a higher API rate"
	case ebs.NoAnswer:
		return "ec2-unreachable", "if it lasts, check the route or the proxy to the EC2 endpoint"
	case ebs.Denied:
		if e.Action == "CreateVolume" {
			return "permission-denied", "allow ec2:CreateVolume, and ec2:CreateTags on creation, in the instance's role"
		}
		return "permission-denied", "allow ec2:" + e.Action + " in the instance's role"
	case ebs.NoCredentials:
		return "no-credentials", "give the instance a role, and check its clock"
	case ebs.NoMetadata:
		return "no-metadata", "enable instance metadata (IMDSv2), and let root reach it"
	case ebs.OnOutpost:
		return "outpost", "run the node in a Region's own zone, or enlarge its disks yourself"
	case ebs.Quota:
		return "quota", "raise the EBS quota in Service Quotas, or delete unused volumes"
	case ebs.NoCapacity:
		return "no-capacity", "another volume.type may be in stock"
	case ebs.NoSlot:
		p := Diagnose(trend.ErrNoSlots)
		return p.Name, p.Cure
	case ebs.NotFound, ebs.WrongState, ebs.InUse:
		return "ec2-lagging", PassesByItself
	default:
		return "ec2-refused", "check the volume settings against EC2's message"
	}
}

// CureForWrite is for a file in dir that could not be written.
func CureForWrite(err error, dir string) string {
	switch text := strings.ToLower(err.Error()); { // a tool gives only the text
	case strings.Contains(text, syscall.EROFS.Error()):
		return "remount the filesystem of " + dir + " read-write"
	case strings.Contains(text, syscall.ENOSPC.Error()):
		return "free some space for " + dir
	}
	return "make " + dir + " writable"
}
