package ebs

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Order is every parameter of a CreateVolume call. Repeating it unchanged creates no second volume.
// The same client token with any other parameter fails as if the token had been used up.
type Order struct {
	Token string            `json:"token"`
	GiB   int               `json:"gib"`
	Spec  Spec              `json:"spec"`
	Tags  map[string]string `json:"tags"`
}

func (o Order) input(self Instance) *ec2.CreateVolumeInput {
	return &ec2.CreateVolumeInput{
		ClientToken:       &o.Token,
		AvailabilityZone:  &self.Zone,
		Size:              aws.Int32(int32(o.GiB)),
		VolumeType:        types.VolumeType(o.Spec.Type),
		Iops:              optional(int32(o.Spec.IOPS)),
		Throughput:        optional(int32(o.Spec.Throughput)),
		Encrypted:         optional(o.Spec.Encrypted),
		KmsKeyId:          optional(o.Spec.KMSKey),
		TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeVolume, Tags: tagList(o.Tags)}},
	}
}

// Create sends or repeats a CreateVolume call, and returns the volume's ID without waiting for the volume.
func (c *Client) Create(ctx context.Context, o Order) (string, error) {
	out, err := c.createVolume(ctx, o.input)
	if err != nil {
		return "", err
	}
	return aws.ToString(out.VolumeId), nil
}

// createVolume refuses to run on an Outpost: EC2 would create the volume in the Region, and then refuse to attach it.
func (c *Client) createVolume(ctx context.Context, input func(Instance) *ec2.CreateVolumeInput) (*ec2.CreateVolumeOutput, error) {
	self, err := c.Instance(ctx)
	if err != nil {
		return nil, err
	}
	if self.Outpost != "" {
		return nil, &Error{"CreateVolume", OnOutpost, fmt.Errorf("volumes cannot be bought for an instance on an Outpost (%s)", self.Outpost)}
	}
	return call(ctx, c, "CreateVolume", c.ec2.CreateVolume, input)
}

// Attach starts an attachment to this instance. A repeat fails with InUse.
func (c *Client) Attach(ctx context.Context, id, name string) error {
	_, err := call(ctx, c, "AttachVolume", c.ec2.AttachVolume, func(self Instance) *ec2.AttachVolumeInput {
		return &ec2.AttachVolumeInput{VolumeId: &id, InstanceId: &self.ID, Device: &name}
	})
	return c.deniedOrGone(ctx, "AttachVolume", id, err)
}

// Detach starts to take a volume off this instance, never off another and never by force.
// A volume that is not attached here is no error.
func (c *Client) Detach(ctx context.Context, id string) error {
	_, err := call(ctx, c, "DetachVolume", c.ec2.DetachVolume, func(self Instance) *ec2.DetachVolumeInput {
		return &ec2.DetachVolumeInput{VolumeId: &id, InstanceId: &self.ID}
	})
	err = c.deniedOrGone(ctx, "DetachVolume", id, err)
	if kind := KindOf(err); kind == WrongState || kind == NotFound {
		return nil
	}
	return err
}

// Delete deletes a detached volume. It returns NotFound, because EC2 may not list a new volume yet.
func (c *Client) Delete(ctx context.Context, id string) error {
	_, err := call(ctx, c, "DeleteVolume", c.ec2.DeleteVolume, func(Instance) *ec2.DeleteVolumeInput {
		return &ec2.DeleteVolumeInput{VolumeId: &id}
	})
	return c.deniedOrGone(ctx, "DeleteVolume", id, err)
}

// deniedOrGone tells a real denial from a deleted volume, which has no tags, so that a policy scoped by tag denies calls on it.
func (c *Client) deniedOrGone(ctx context.Context, action, id string, err error) error {
	if KindOf(err) != Denied {
		return err
	}
	if v, readErr := c.ByID(ctx, id); readErr == nil && v == nil {
		return &Error{action, NotFound, fmt.Errorf("EC2 does not list %s", id)}
	}
	return err
}

// SetDeleteOnTermination says whether an attached volume dies with the instance.
func (c *Client) SetDeleteOnTermination(ctx context.Context, v Volume, on bool) error {
	_, err := call(ctx, c, "ModifyInstanceAttribute", c.ec2.ModifyInstanceAttribute, func(self Instance) *ec2.ModifyInstanceAttributeInput {
		return flagInput(self, v, on)
	})
	return err
}

func flagInput(self Instance, v Volume, on bool) *ec2.ModifyInstanceAttributeInput {
	return &ec2.ModifyInstanceAttributeInput{
		InstanceId: &self.ID,
		BlockDeviceMappings: []types.InstanceBlockDeviceMappingSpecification{{
			DeviceName: &v.Device,
			Ebs:        &types.EbsInstanceBlockDeviceSpecification{VolumeId: &v.ID, DeleteOnTermination: &on},
		}},
	}
}

// MarkKept changes a volume's lifecycle tag, so that nobody later takes it for scratch.
func (c *Client) MarkKept(ctx context.Context, id string) error {
	_, err := call(ctx, c, "CreateTags", c.ec2.CreateTags, func(Instance) *ec2.CreateTagsInput {
		return keptInput(id)
	})
	return err
}

func keptInput(id string) *ec2.CreateTagsInput {
	return &ec2.CreateTagsInput{Resources: []string{id}, Tags: []types.Tag{{Key: aws.String(TagLifecycle), Value: aws.String(Keep)}}}
}

// Claim retags a volume that another instance left, as a kept volume of this instance and the given mount.
func (c *Client) Claim(ctx context.Context, id, from, mount string) error {
	_, err := call(ctx, c, "CreateTags", c.ec2.CreateTags, func(self Instance) *ec2.CreateTagsInput {
		return &ec2.CreateTagsInput{Resources: []string{id}, Tags: tagList(map[string]string{
			TagOwner: self.ARN(), TagInstance: self.ID, TagFrom: from, TagMount: mount, TagLifecycle: Keep,
		})}
	})
	return err
}

func tagList(tags map[string]string) (list []types.Tag) {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, types.Tag{Key: &key, Value: aws.String(tags[key])})
	}
	return list
}
