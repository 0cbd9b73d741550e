package iam

import (
	"cmp"
	"strconv"
	"strings"

	"highwater/ebs"
)

// Server is what the central service does in AWS.
type Server struct {
	// OrphanRegions is where it looks for volumes that were left behind.
	OrphanRegions []string
	Warehouses    []Warehouse
}

// Warehouse is one whose compute groups are Auto Scaling groups.
type Warehouse struct {
	// Groups is their name, with {group} for the index.
	Groups string
	// Region is empty if it is left to the AWS configuration.
	Region                       string
	MaxGroups                    int
	Hook, Unprotect, ObserveOnly bool
}

// Policy has no statement if the server makes no call to AWS.
func (s Server) Policy() Policy {
	p := Policy{Version: version}
	if len(s.OrphanRegions) > 0 {
		const region = "aws:RequestedRegion"
		p.allow("FindOrphans", list("ec2:DescribeInstances", "ec2:DescribeVolumes"), list(everything),
			Condition{"StringEquals": {region: set(s.OrphanRegions)}})
		p.allow("DeleteOrphans", list("ec2:DeleteVolume"), list(volumes),
			Condition{"StringEquals": {region: set(s.OrphanRegions), resourceTag(ebs.TagManaged): "true"}})
	}
	var reads, scaled, unprotected []string
	for _, w := range s.Warehouses {
		reads = append(reads, "autoscaling:DescribeAutoScalingGroups", "autoscaling:DescribeScalingActivities", "ec2:DescribeInstances")
		if w.Hook {
			reads = append(reads, "autoscaling:DescribeLifecycleHooks")
		}
		if !w.ObserveOnly {
			scaled = append(scaled, w.groups()...)
		}
		if !w.ObserveOnly && w.Unprotect {
			unprotected = append(unprotected, w.groups()...)
		}
	}
	if reads != nil {
		p.allow("ReadGroups", reads, list(everything), nil)
	}
	if scaled != nil {
		p.allow("ScaleGroups", list("autoscaling:SetDesiredCapacity"), scaled, nil)
	}
	if unprotected != nil {
		p.allow("UnprotectInstances", list("autoscaling:SetInstanceProtection"), unprotected, nil)
	}
	return p
}

// ExecutorPolicy is for the instances' role, since each one drains itself under the lifecycle hook. Without it, an
// instance is ended in mid-query when the hook times out. It has no statement if no warehouse has a hook.
func (s Server) ExecutorPolicy() Policy {
	p := Policy{Version: version}
	var hooked []string
	for _, w := range s.Warehouses {
		if w.Hook {
			hooked = append(hooked, w.groups()...)
		}
	}
	if hooked != nil {
		p.allow("FindOwnGroup", list("autoscaling:DescribeAutoScalingInstances"), list(everything), nil)
		p.allow("DrainUnderHook", list("autoscaling:CompleteLifecycleAction", "autoscaling:RecordLifecycleActionHeartbeat"), hooked, nil)
	}
	return p
}

// groups matches an index by its length: with a star, the groups of bi would include bi-frontend.
// Two digits are always allowed, so that the policy outlasts a change of the maximum.
func (w Warehouse) groups() (arns []string) {
	prefix := "arn:*:autoscaling:" + cmp.Or(w.Region, "*") + ":*:autoScalingGroup:*:autoScalingGroupName/"
	for digits := range max(2, len(strconv.Itoa(w.MaxGroups))) {
		arns = append(arns, prefix+strings.ReplaceAll(literal(w.Groups), "{group}", strings.Repeat("?", digits+1)))
	}
	return arns
}
