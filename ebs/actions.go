package ebs

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

type action[In, Out any] = func(context.Context, *In, ...func(*ec2.Options)) (*Out, error)

// actions is the calls that we make. Never keep an *ec2.Client in a struct: once reflection can reach it,
// the linker keeps all of EC2's actions, which is 30 MB of every program.
type actions struct {
	AttachVolume                 action[ec2.AttachVolumeInput, ec2.AttachVolumeOutput]
	CreateTags                   action[ec2.CreateTagsInput, ec2.CreateTagsOutput]
	CreateVolume                 action[ec2.CreateVolumeInput, ec2.CreateVolumeOutput]
	DeleteVolume                 action[ec2.DeleteVolumeInput, ec2.DeleteVolumeOutput]
	DescribeInstances            action[ec2.DescribeInstancesInput, ec2.DescribeInstancesOutput]
	DescribeInstanceTypes        action[ec2.DescribeInstanceTypesInput, ec2.DescribeInstanceTypesOutput]
	DescribeSnapshots            action[ec2.DescribeSnapshotsInput, ec2.DescribeSnapshotsOutput]
	DescribeVolumes              action[ec2.DescribeVolumesInput, ec2.DescribeVolumesOutput]
	DescribeVolumesModifications action[ec2.DescribeVolumesModificationsInput, ec2.DescribeVolumesModificationsOutput]
	DetachVolume                 action[ec2.DetachVolumeInput, ec2.DetachVolumeOutput]
	GetEbsDefaultKmsKeyID        action[ec2.GetEbsDefaultKmsKeyIdInput, ec2.GetEbsDefaultKmsKeyIdOutput]
	ModifyInstanceAttribute      action[ec2.ModifyInstanceAttributeInput, ec2.ModifyInstanceAttributeOutput]
	ModifyVolume                 action[ec2.ModifyVolumeInput, ec2.ModifyVolumeOutput]
}

// newActions turns the SDK's retries off.
func newActions(cfg aws.Config) actions {
	c := ec2.NewFromConfig(cfg, func(o *ec2.Options) { o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0 })
	return actions{
		c.AttachVolume, c.CreateTags, c.CreateVolume, c.DeleteVolume, c.DescribeInstances, c.DescribeInstanceTypes, c.DescribeSnapshots,
		c.DescribeVolumes, c.DescribeVolumesModifications, c.DetachVolume, c.GetEbsDefaultKmsKeyId, c.ModifyInstanceAttribute, c.ModifyVolume,
	}
}
