package agent

import (
	"highwater/ebs"
	"highwater/trend"
)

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
		p := diagnose(trend.ErrNoSlots)
		return p.name, p.cure
	case ebs.NotFound, ebs.WrongState, ebs.InUse:
		return "ec2-lagging", byItself
	default:
		return "ec2-refused", "check the volume settings against EC2's message"
	}
}
