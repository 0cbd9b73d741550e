package ebs

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

const maxPages = 100

// Volume is what EC2 said about a volume. It may be seconds out of date.
type Volume struct {
	ID      string
	GiB     int
	Spec    Spec
	Tags    map[string]string
	Zone    string
	Created time.Time
	// Failed means that EBS could not make it, or has lost it.
	Failed bool
	// Elsewhere means that another instance holds it, and MultiAttach that several may at once.
	Elsewhere, MultiAttach bool
	// Device is its attachment name on this instance, or empty.
	Device string
	// Attached means that the attachment to this instance is complete.
	Attached            bool
	DeleteOnTermination bool
}

// MadeBy says whether Highwater created the volume on the given instance. A copy that carries another
// instance's tags is not ours.
func (v Volume) MadeBy(instance string) bool {
	return v.Tags[TagManaged] == "true" && v.Tags[TagInstance] == instance
}

// Serial is the serial number of the volume's device on Nitro.
func Serial(id string) string { return strings.Replace(id, "-", "", 1) }

// IDOf is the volume behind a serial number, or empty for a device that is not EBS.
func IDOf(serial string) string {
	if hex, ok := strings.CutPrefix(serial, "vol"); ok && hex != "" && strings.Trim(hex, "0123456789abcdef") == "" {
		return "vol-" + hex
	}
	return ""
}

// Attached lists the volumes that hold a slot on this instance.
func (c *Client) Attached(ctx context.Context) ([]Volume, error) {
	volumes, err := c.describe(ctx, "attachment.instance-id", func(self Instance) string { return self.ID })
	return slices.DeleteFunc(volumes, func(v Volume) bool { return v.Device == "" }), err
}

// Bought lists the volumes that Highwater created on this instance, attached or not.
func (c *Client) Bought(ctx context.Context) ([]Volume, error) {
	var arn string
	volumes, err := c.describe(ctx, "tag:"+TagInstance, func(self Instance) string { arn = self.ARN(); return self.ID })
	// IAM enforces only the owner tag, so another node could have written this one.
	return slices.DeleteFunc(volumes, func(v Volume) bool { return cmp.Or(v.Tags[TagOwner], arn) != arn }), err
}

// LeftBy lists the volumes that Highwater created on another instance, and those of them that this one has claimed.
func (c *Client) LeftBy(ctx context.Context, instance string) ([]Volume, error) {
	left, err := c.describe(ctx, "tag:"+TagInstance, func(Instance) string { return instance })
	if err != nil {
		return nil, err
	}
	claimed, err := c.Bought(ctx)
	for _, v := range claimed {
		if v.Tags[TagFrom] == instance && !slices.ContainsFunc(left, func(other Volume) bool { return other.ID == v.ID }) {
			left = append(left, v)
		}
	}
	return slices.DeleteFunc(left, func(v Volume) bool { return v.Tags[TagManaged] != "true" }), err
}

// ByToken finds the volume that an order created. For some minutes after the order, it may return nil though the volume exists.
func (c *Client) ByToken(ctx context.Context, token string) (*Volume, error) {
	return first(c.describe(ctx, "tag:"+TagToken, func(Instance) string { return token }))
}

// ByID finds one volume. For some minutes after its creation, it may return nil though the volume exists.
func (c *Client) ByID(ctx context.Context, id string) (*Volume, error) {
	return first(c.describe(ctx, "volume-id", func(Instance) string { return id }))
}

func first(volumes []Volume, err error) (*Volume, error) {
	if len(volumes) == 0 {
		return nil, err
	}
	return &volumes[0], nil
}

// describe leaves deleted volumes out.
func (c *Client) describe(ctx context.Context, filter string, value func(Instance) string) ([]Volume, error) {
	const action = "DescribeVolumes"
	var volumes []Volume
	var instance string
	err := eachPage(action, func(token *string) (*string, error) {
		out, err := call(ctx, c, action, c.ec2.DescribeVolumes, func(self Instance) *ec2.DescribeVolumesInput {
			instance = self.ID
			return &ec2.DescribeVolumesInput{
				Filters:    []types.Filter{{Name: &filter, Values: []string{value(self)}}},
				MaxResults: aws.Int32(500),
				NextToken:  token,
			}
		})
		if err != nil {
			return nil, err
		}
		for _, v := range out.Volumes {
			if v.State != types.VolumeStateDeleting && v.State != types.VolumeStateDeleted {
				volumes = append(volumes, volumeOf(v, instance))
			}
		}
		return out.NextToken, nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(volumes, func(a, b Volume) int { return strings.Compare(a.ID, b.ID) })
	volumes = slices.CompactFunc(volumes, func(a, b Volume) bool { return a.ID == b.ID })
	slices.SortStableFunc(volumes, func(a, b Volume) int { return a.Created.Compare(b.Created) })
	return volumes, nil
}

func volumeOf(v types.Volume, instance string) Volume {
	out := Volume{
		ID:  aws.ToString(v.VolumeId),
		GiB: int(aws.ToInt32(v.Size)),
		Spec: Spec{
			Type:       string(v.VolumeType),
			IOPS:       int(aws.ToInt32(v.Iops)),
			Throughput: int(aws.ToInt32(v.Throughput)),
			Encrypted:  aws.ToBool(v.Encrypted),
			KMSKey:     aws.ToString(v.KmsKeyId),
		}.orderable(),
		Tags:    tagMap(v.Tags),
		Zone:    aws.ToString(v.AvailabilityZone),
		Created: aws.ToTime(v.CreateTime),
		Failed:  v.State == types.VolumeStateError, MultiAttach: aws.ToBool(v.MultiAttachEnabled),
	}
	for _, a := range v.Attachments {
		switch {
		case a.State == types.VolumeAttachmentStateDetached:
		case aws.ToString(a.InstanceId) != instance:
			out.Elsewhere = true
		default:
			out.Device = aws.ToString(a.Device)
			out.Attached = a.State == types.VolumeAttachmentStateAttached
			out.DeleteOnTermination = aws.ToBool(a.DeleteOnTermination)
		}
	}
	return out
}

func tagMap(list []types.Tag) map[string]string {
	tags := make(map[string]string, len(list))
	for _, t := range list {
		tags[aws.ToString(t.Key)] = aws.ToString(t.Value)
	}
	return tags
}
