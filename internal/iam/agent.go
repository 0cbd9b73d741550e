package iam

import (
	"highwater/agent/settings"
	"highwater/ebs"
	"highwater/trend"
)

// caller is the ARN of the instance that the credentials were issued to. With any other credentials it has no
// value, and the statements that use it allow nothing.
const caller = "${ec2:SourceInstanceARN}"

// Node is what a node does in AWS.
type Node struct {
	ObserveOnly bool
	// Modify is growth in place, and ModifyAdopted is that of volumes which Highwater did not make.
	Modify, ModifyAdopted bool
	InstanceTags          bool
	// Recover is taking over the kept volumes of another instance.
	Recover bool
	KMSKeys []string
	// DefaultKey means that some volumes name no KMS key, and get the account's default. As that can be any key,
	// the policy allows every key through EC2, unless OnlyNamedKeys is set.
	DefaultKey, OnlyNamedKeys bool
}

// NodeOf sums up a settings file. The defaults always count, since init can make a mount that the file does not name.
func NodeOf(s *settings.Settings) (Node, error) {
	n := Node{ObserveOnly: s.ObserveOnly}
	for _, path := range append([]string{""}, s.Paths()...) {
		m, err := s.For(path, nil)
		if err != nil {
			return n, err
		}
		inPlace := m.Strategy != trend.Attach || path == "/" // which is seldom on LVM
		n.Modify = n.Modify || inPlace
		n.ModifyAdopted = n.ModifyAdopted || inPlace && m.ModifyAdopted || path == "/"
		n.InstanceTags = n.InstanceTags || m.InstanceTags
		if m.Volume.KMSKey != "" {
			n.KMSKeys = append(n.KMSKeys, m.Volume.KMSKey)
		} else {
			n.DefaultKey = true
		}
	}
	return n, nil
}

// Policy is the same for every node of a fleet, and yet keeps each to its own instance and volumes.
func (n Node) Policy() (Policy, error) {
	p := Policy{Version: version}
	reads := list("ec2:DescribeInstanceTypes", "ec2:DescribeSnapshots", "ec2:DescribeVolumes")
	if n.Modify {
		reads = append(reads, "ec2:DescribeVolumesModifications")
	}
	if n.InstanceTags {
		reads = append(reads, "ec2:DescribeInstances")
	}
	if n.DefaultKey && !n.ObserveOnly {
		reads = append(reads, "ec2:GetEbsDefaultKmsKeyId")
	}
	p.allow("Read", reads, list(everything), nil)
	if n.ObserveOnly {
		return p, nil
	}
	p.allowOwnVolumes(n.Modify)
	p.allowOwnInstance()
	if n.Modify && !n.ModifyAdopted { // IAM cannot see what a volume is attached to, so the operator marks them
		p.allow("GrowMarkedVolumes", list("ec2:ModifyVolume"), list(volumes), Condition{"StringEquals": {resourceTag(ebs.TagGrow): "true"}})
	} else if n.ModifyAdopted {
		p.allow("GrowAdoptedVolumes", list("ec2:ModifyVolume"), list(volumes), Condition{"Null": {resourceTag(ebs.TagOwner): "true"}})
	}
	if n.Recover {
		p.allow("ClaimKeptVolumes", list("ec2:CreateTags"), list(volumes), Condition{
			"StringEquals": {
				resourceTag(ebs.TagManaged): "true", resourceTag(ebs.TagLifecycle): ebs.Keep,
				requestTag(ebs.TagOwner): caller, requestTag(ebs.TagLifecycle): ebs.Keep,
			},
			"ForAllValues:StringEquals": {"aws:TagKeys": list(ebs.TagFrom, ebs.TagInstance, ebs.TagLifecycle, ebs.TagMount, ebs.TagOwner)},
		})
	}
	if n.DefaultKey && !n.OnlyNamedKeys {
		p.allowKey("AnyKeyThroughEC2", list("arn:*:kms:*:*:key/*"), "")
	}
	err := p.allowKeys(n.KMSKeys)
	return p, err
}

func (p *Policy) allowOwnVolumes(modify bool) {
	p.allow("CreateOwnVolumes", list("ec2:CreateVolume"), list(volumes),
		Condition{"StringEquals": {requestTag(ebs.TagManaged): "true", requestTag(ebs.TagOwner): caller}})
	p.allow("TagOnCreation", list("ec2:CreateTags"), list(volumes), Condition{"StringEquals": {"ec2:CreateAction": "CreateVolume"}})
	uses := list("ec2:AttachVolume", "ec2:DeleteVolume", "ec2:DetachVolume")
	if modify {
		uses = append(uses, "ec2:ModifyVolume")
	}
	p.allow("UseOwnVolumes", uses, list(volumes), Condition{"StringEquals": {resourceTag(ebs.TagOwner): caller}})
	p.allow("KeepOwnVolumes", list("ec2:CreateTags"), list(volumes), Condition{
		"StringEquals":              {resourceTag(ebs.TagOwner): caller, requestTag(ebs.TagLifecycle): ebs.Keep},
		"ForAllValues:StringEquals": {"aws:TagKeys": list(ebs.TagLifecycle)},
	})
}

func (p *Policy) allowOwnInstance() {
	p.allow("UseOwnInstance", list("ec2:AttachVolume", "ec2:DetachVolume", "ec2:ModifyInstanceAttribute"), list(instances), Condition{
		// An instance's session is named after the instance.
		"StringLike": {"aws:userid": "*:${ec2:InstanceID}"},
		// AWS does not document this key's value for a block device. Naming the others cannot lock the agent out.
		"StringNotEqualsIgnoreCase": {"ec2:Attribute": list(
			"disableApiStop", "disableApiTermination", "ebsOptimized", "enaSupport", "groupSet", "instanceInitiatedShutdownBehavior",
			"instanceType", "kernel", "ramdisk", "sourceDestCheck", "sriovNetSupport", "userData",
		)},
	})
	// The call needs the instance as well, so this reaches only the volumes that are attached here.
	p.allow("FlagAttachedVolumes", list("ec2:ModifyInstanceAttribute"), list(volumes), nil)
}
