package agent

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

// problem is an error as an operator needs it: a name to alert on, the cause, and the cure.
type problem struct {
	name, cause, cure string
	// passing means that the fault tends to end by itself within seconds or minutes.
	passing bool
}

func (p *problem) Error() string { return strings.TrimSuffix(p.cause+"; "+p.cure, "; ") }

// whileRetried is the problem of something that the agent will try again. No cure says so by itself,
// since a command that has failed is not tried again.
func (p *problem) whileRetried() *problem {
	if !p.passing && p.name != "command-failed" {
		return p
	}
	return &problem{p.name, p.cause, strings.TrimPrefix(p.cure+"; the agent keeps trying", "; "), p.passing}
}

const byItself = "it tends to pass by itself"

// cureForWrite is for a file in dir that could not be written.
func cureForWrite(err error, dir string) string {
	switch text := strings.ToLower(err.Error()); { // a tool gives only the text
	case strings.Contains(text, syscall.EROFS.Error()):
		return "remount the filesystem of " + dir + " read-write"
	case strings.Contains(text, syscall.ENOSPC.Error()):
		return "free some space for " + dir
	}
	return "make " + dir + " writable"
}

// lagging is for an answer from EC2 that has not caught up with what the node can see.
func lagging(format string, args ...any) *problem {
	return &problem{"ec2-lagging", fmt.Sprintf(format, args...), byItself, true}
}

// diagnose names any error.
func diagnose(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if e, ok := errors.AsType[*ebs.Error](err); ok {
		name, cure := cloudCure(e)
		return &problem{name, e.Error(), cure, e.Kind.Transient()}
	}
	if r, ok := errors.AsType[*lvm.Refusal](err); ok {
		return &problem{name: "cannot-grow", cause: r.Reason, cure: r.Cure}
	}
	if t, ok := errors.AsType[*lvm.MissingTool](err); ok {
		return &problem{name: "tool-missing", cause: t.Name + " is not installed", cure: "install the package " + t.Package}
	}
	p := &problem{name: "node-error", cause: err.Error(), cure: "see journalctl -u highwater-agent, and the kernel's log"}
	if _, ok := errors.AsType[*lvm.CommandError](err); ok {
		p.name, p.cure = "command-failed", "mend that; nothing more is bought meanwhile"
	}
	switch {
	case errors.Is(err, lvm.ErrNotMounted):
		p.name, p.cure = "mount-missing", "mount it, or use agentctl forget; meanwhile writes there fill the filesystem beneath"
	case errors.Is(err, trend.ErrNoSlots):
		p.name, p.cure = "no-slots", "detach a volume or a network interface, or use an instance type with more slots"
	case errors.Is(err, trend.ErrNoneReady):
		p.name, p.cure = "cannot-modify", "wait for EC2 to allow another change, or set strategy to auto so that volumes are attached"
	case errors.Is(err, context.Canceled):
		p.name, p.cause, p.cure = "stopping", "the agent is stopping", "it takes the work up again when it starts"
	}
	return p
}
