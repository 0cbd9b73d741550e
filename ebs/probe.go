package ebs

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

// probeName is outside the range that FreeName gives out. A dry run names it so that it would fail
// harmlessly even at an endpoint that ignored DryRun.
const probeName = "/dev/xvddx"

// VolumeActions lists the calls that ProbeAction can try.
func VolumeActions() []string {
	return []string{"AttachVolume", "ModifyInstanceAttribute", "DetachVolume", "DeleteVolume"}
}

// ModifyActions lists the further calls that ProbeAction can try, which only growth in place needs.
func ModifyActions() []string { return []string{"ModifyVolume", "DescribeVolumesModifications"} }

// ProbeCreate asks, by a dry run, whether EC2 would take an order.
func (c *Client) ProbeCreate(ctx context.Context, o Order) error {
	_, err := c.createVolume(ctx, func(self Instance) *ec2.CreateVolumeInput {
		in := o.input(self)
		in.DryRun = aws.Bool(true)
		return in
	})
	if KindOf(err) == dryRunPassed {
		return nil
	}
	return err
}

// ProbeAction asks, by a dry run, whether this instance may use an action on a volume.
// It fails with Inconclusive if EC2 answers neither yes nor no.
func (c *Client) ProbeAction(ctx context.Context, action, id string) error {
	dry, name := aws.Bool(true), aws.String(probeName)
	var err error
	switch action {
	case "AttachVolume":
		_, err = call(ctx, c, action, c.ec2.AttachVolume, func(self Instance) *ec2.AttachVolumeInput {
			return &ec2.AttachVolumeInput{DryRun: dry, VolumeId: &id, InstanceId: &self.ID, Device: name}
		})
	case "DetachVolume":
		_, err = call(ctx, c, action, c.ec2.DetachVolume, func(self Instance) *ec2.DetachVolumeInput {
			return &ec2.DetachVolumeInput{DryRun: dry, VolumeId: &id, InstanceId: &self.ID, Device: name}
		})
	case "DeleteVolume":
		_, err = call(ctx, c, action, c.ec2.DeleteVolume, func(Instance) *ec2.DeleteVolumeInput {
			return &ec2.DeleteVolumeInput{DryRun: dry, VolumeId: &id}
		})
	case "ModifyInstanceAttribute":
		_, err = call(ctx, c, action, c.ec2.ModifyInstanceAttribute, func(self Instance) *ec2.ModifyInstanceAttributeInput {
			in := flagInput(self, Volume{ID: id, Device: probeName}, false)
			in.DryRun = dry
			return in
		})
	case "CreateTags":
		_, err = call(ctx, c, action, c.ec2.CreateTags, func(Instance) *ec2.CreateTagsInput {
			in := keptInput(id)
			in.DryRun = dry
			return in
		})
	case "ModifyVolume":
		_, err = call(ctx, c, action, c.ec2.ModifyVolume, func(Instance) *ec2.ModifyVolumeInput {
			return &ec2.ModifyVolumeInput{DryRun: dry, VolumeId: &id, Size: aws.Int32(1)}
		})
	case "DescribeVolumesModifications":
		_, err = c.Modifications(ctx, []string{id})
	default:
		return fmt.Errorf("no dry run for %s", action)
	}
	switch KindOf(err) {
	case "", dryRunPassed:
		return nil
	case Denied, NoCredentials, NoMetadata, NoAnswer, Throttled:
		return err
	default: // EC2 may check the volume or the name before it checks permissions
		return &Error{action, Inconclusive, errors.Unwrap(err)}
	}
}

// ManagedKey is the default KMS key for EBS until an account chooses its own. Every role of the account may use it.
const ManagedKey = "alias/aws/ebs"

// DefaultKey is the KMS key of an encrypted volume whose order names none.
func (c *Client) DefaultKey(ctx context.Context) (string, error) {
	out, err := call(ctx, c, "GetEbsDefaultKmsKeyId", c.ec2.GetEbsDefaultKmsKeyID, func(Instance) *ec2.GetEbsDefaultKmsKeyIdInput {
		return &ec2.GetEbsDefaultKmsKeyIdInput{}
	})
	if err != nil {
		return "", err
	}
	return aws.ToString(out.KmsKeyId), nil
}
