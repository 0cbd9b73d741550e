package ebs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

const (
	metadataAction = "instance metadata"
	xenSlots       = 39
	nitroSlots     = 27
)

// Instance is the identity of the node.
type Instance struct {
	ID, Type, Zone, Region, Account string
	// Outpost is the ARN of the Outpost that it runs on, or empty.
	Outpost string
}

// ARN is the name that IAM knows the instance by.
func (i Instance) ARN() string {
	partition := "aws"
	for prefix, name := range map[string]string{
		"cn-": "aws-cn", "us-gov-": "aws-us-gov", "eusc-": "aws-eusc",
		"us-iso-": "aws-iso", "us-isob-": "aws-iso-b", "eu-isoe-": "aws-iso-e", "us-isof-": "aws-iso-f",
	} {
		if strings.HasPrefix(i.Region, prefix) {
			partition = name
		}
	}
	return fmt.Sprintf("arn:%s:ec2:%s:%s:instance/%s", partition, i.Region, i.Account, i.ID)
}

// Instance reads the node's identity once, and remembers it.
func (c *Client) Instance(ctx context.Context) (Instance, error) {
	if known := c.instance.Load(); known != nil {
		return *known, nil
	}
	doc, err := c.imds.GetInstanceIdentityDocument(ctx, nil)
	if err != nil {
		return Instance{}, &Error{metadataAction, NoMetadata, err}
	}
	self := Instance{ID: doc.InstanceID, Type: doc.InstanceType, Zone: doc.AvailabilityZone, Region: doc.Region, Account: doc.AccountID}
	if self.ID == "" || self.Zone == "" || self.Region == "" {
		return Instance{}, &Error{metadataAction, NoMetadata, errors.New("the identity document lacks the instance, zone or region")}
	}
	if self.Outpost, err = c.metadata(ctx, "outpost-arn"); err != nil && !absent(err) {
		return Instance{}, err
	}
	c.instance.Store(&self)
	return self, nil
}

// InstanceTags asks EC2 for the instance's own tags. Metadata has them only where that was turned on.
func (c *Client) InstanceTags(ctx context.Context) (map[string]string, error) {
	out, err := call(ctx, c, "DescribeInstances", c.ec2.DescribeInstances, func(self Instance) *ec2.DescribeInstancesInput {
		return &ec2.DescribeInstancesInput{InstanceIds: []string{self.ID}}
	})
	if err != nil {
		return nil, err
	}
	if len(out.Reservations) == 0 || len(out.Reservations[0].Instances) == 0 {
		return nil, &Error{"DescribeInstances", NoAnswer, errors.New("the reply lacks this instance")}
	}
	return tagMap(out.Reservations[0].Instances[0].Tags), nil
}

// Ending says whether EC2 has given notice that it will take this spot instance away.
func (c *Client) Ending(ctx context.Context) (bool, error) {
	_, err := c.metadata(ctx, "spot/instance-action")
	if absent(err) {
		return false, nil
	}
	return err == nil, err
}

// Hibernates says whether the instance was launched with hibernation, which cannot be changed. It asks only once.
func (c *Client) Hibernates(ctx context.Context) (bool, error) {
	if known := c.hibernates.Load(); known != nil {
		return *known, nil
	}
	text, err := c.metadata(ctx, "hibernation/configured")
	if err != nil && !absent(err) {
		return false, err
	}
	c.hibernates.Store(new(text == "true"))
	return text == "true", nil
}

func absent(err error) bool {
	resp, ok := errors.AsType[*smithyhttp.ResponseError](err)
	return ok && resp.HTTPStatusCode() == http.StatusNotFound
}

func (c *Client) metadata(ctx context.Context, path string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := c.imds.GetMetadata(ctx, &imds.GetMetadataInput{Path: path})
	if err != nil {
		return "", &Error{metadataAction, NoMetadata, err}
	}
	defer out.Content.Close()
	text, err := io.ReadAll(out.Content)
	return string(text), err
}

// Limits is what the instance can attach.
type Limits struct {
	// Slots is the number of volumes that it can hold, the root volume included.
	Slots int
	// Xen devices have no serial, and are known by name.
	Xen bool
	// Bandwidth is the most that all volumes can write together, in bytes per second, or zero if unknown.
	Bandwidth float64
	// Sustained is what they can write all day.
	Sustained float64
}

type typeLimits struct {
	Limits
	sharedWithInterfaces bool
}

// Limits calls EC2 only the first time.
func (c *Client) Limits(ctx context.Context) (Limits, error) {
	known := c.limits.Load()
	if known == nil {
		out, err := call(ctx, c, "DescribeInstanceTypes", c.ec2.DescribeInstanceTypes, func(self Instance) *ec2.DescribeInstanceTypesInput {
			return &ec2.DescribeInstanceTypesInput{InstanceTypes: []types.InstanceType{types.InstanceType(self.Type)}}
		})
		if err != nil {
			return Limits{}, err
		}
		if len(out.InstanceTypes) == 0 || out.InstanceTypes[0].EbsInfo == nil {
			return Limits{}, &Error{"DescribeInstanceTypes", NoAnswer, errors.New("the reply lacks this instance's type")}
		}
		known = limitsOf(out.InstanceTypes[0])
		c.limits.Store(known)
	}
	limits := known.Limits
	if known.sharedWithInterfaces {
		// Interfaces come and go. Growth goes on without their count: EC2 refuses an attachment that does not fit.
		if macs, err := c.metadata(ctx, "network/interfaces/macs/"); err == nil {
			limits.Slots -= max(0, len(strings.Fields(macs))-1)
		}
	}
	return limits, nil
}

func limitsOf(t types.InstanceTypeInfo) *typeLimits {
	l := &typeLimits{
		Limits: Limits{Slots: nitroSlots}, sharedWithInterfaces: t.EbsInfo.AttachmentLimitType != types.AttachmentLimitTypeDedicated,
	}
	if n := t.EbsInfo.MaximumEbsAttachments; n != nil {
		l.Slots = int(*n)
	}
	if t.Hypervisor == types.InstanceTypeHypervisorXen {
		l.Xen, l.Slots, l.sharedWithInterfaces = true, xenSlots, false // the API calls Xen's slots shared; they are not
	}
	if o := t.EbsInfo.EbsOptimizedInfo; o != nil {
		l.Bandwidth = aws.ToFloat64(o.MaximumThroughputInMBps) * 1e6
		l.Sustained = aws.ToFloat64(o.BaselineThroughputInMBps) * 1e6
	}
	return l
}

// KernelName is the device that Xen makes for an attachment name: /dev/sdf arrives as /dev/xvdf.
func KernelName(attachment string) string {
	name := strings.TrimPrefix(attachment, "/dev/")
	if rest, ok := strings.CutPrefix(name, "sd"); ok {
		name = "xvd" + rest
	}
	return "/dev/" + strings.TrimRight(name, "0123456789")
}

// OwnName says whether a Xen device is named from the range that FreeName gives out.
func OwnName(device string) bool {
	return len(device) == len("/dev/xvdba") && (strings.HasPrefix(device, "/dev/xvdb") || strings.HasPrefix(device, "/dev/xvdc"))
}

// FreeName picks an attachment name that collides with none in taken. It starts after the last one given,
// because an attachment under a name that was just freed can hang. The range is documented for every
// hypervisor, and is not the one that people and AMIs pick from.
func FreeName(taken []string, last string) (string, error) {
	var names []string
	for _, first := range "bc" {
		for second := 'a'; second <= 'z'; second++ {
			names = append(names, fmt.Sprintf("/dev/xvd%c%c", first, second))
		}
	}
	start := slices.Index(names, last) + 1
	for i := range names {
		name := names[(start+i)%len(names)]
		if !slices.ContainsFunc(taken, func(t string) bool { return KernelName(t) == name }) {
			return name, nil
		}
	}
	return "", &Error{"AttachVolume", NoSlot, errors.New("every device name is taken")}
}
