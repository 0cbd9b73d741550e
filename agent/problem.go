package agent

import (
	"context"
	"errors"
	"fmt"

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

func (p *problem) Error() string { return p.cause + "; " + p.cure }

const byItself = "the agent keeps trying; nothing to do unless it lasts"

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
		return &problem{name, e.Error(), cure, e.Kind.Passing()}
	}
	if r, ok := errors.AsType[*lvm.Refusal](err); ok {
		return &problem{name: "cannot-grow", cause: r.Reason, cure: r.Cure}
	}
	if t, ok := errors.AsType[*lvm.MissingTool](err); ok {
		return &problem{name: "tool-missing", cause: t.Name + " is not installed", cure: "install the package " + t.Package}
	}
	p := &problem{name: "node-error", cause: err.Error(), cure: "see journalctl -u highwater-agent, and the kernel's log"}
	if _, ok := errors.AsType[*lvm.CommandError](err); ok {
		p.name, p.cure = "command-failed", "mend what the command complains of; the agent tries again and buys nothing more for it"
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
