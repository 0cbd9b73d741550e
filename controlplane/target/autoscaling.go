package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"highwater/ebs"
)

// scalingBatch is the most names or instance IDs that Auto Scaling takes in one call.
const scalingBatch = 50

// AutoScalingSettings makes each compute group one EC2 Auto Scaling group.
type AutoScalingSettings struct {
	// Name is the Auto Scaling groups' name, with {group} for the index and {warehouse} for the warehouse.
	// Empty means {warehouse}-{group}.
	Name string `yaml:"name"`
	// Region is the AWS configuration's if empty.
	Region string `yaml:"region"`
	// LifecycleHook names a termination hook under which each instance finishes its work.
	LifecycleHook string `yaml:"lifecycle_hook"`
	// Unprotect lets a stop lift the instances' scale-in protection.
	Unprotect bool `yaml:"unprotect"`
}

func (s AutoScalingSettings) pattern() string { return cmp.Or(s.Name, "{warehouse}-{group}") }

// Validate names the first setting that is wrong.
func (s AutoScalingSettings) Validate() error {
	rest := strings.NewReplacer("{group}", "", "{warehouse}", "").Replace(s.pattern())
	switch {
	case !strings.Contains(s.pattern(), "{group}"):
		return fmt.Errorf("name: %q needs {group}, as in impala-{group}: each compute group is an Auto Scaling group of its own", s.Name)
	case strings.ContainsAny(rest, "{}"):
		return fmt.Errorf("name: %q may use only {group} and {warehouse}", s.Name)
	case strings.ContainsFunc(rest, func(r rune) bool { return r < ' ' || r == ':' }) || len(s.Name) > 255:
		return fmt.Errorf("name: %q is not an Auto Scaling group's name: give the name, not the ARN", s.Name)
	case strings.Trim(s.Region, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" ||
		strings.TrimRight(s.Region, "0123456789") == s.Region && s.Region != "":
		return fmt.Errorf("region: %q is not a Region such as us-east-1", s.Region)
	}
	return nil
}

type scalingAction[In, Out any] = func(context.Context, *In, ...func(*autoscaling.Options)) (*Out, error)

// scalingCalls holds methods and not clients: once reflection can reach a client, the linker keeps all its actions.
type scalingCalls struct {
	groups     scalingAction[autoscaling.DescribeAutoScalingGroupsInput, autoscaling.DescribeAutoScalingGroupsOutput]
	activities scalingAction[autoscaling.DescribeScalingActivitiesInput, autoscaling.DescribeScalingActivitiesOutput]
	hooks      scalingAction[autoscaling.DescribeLifecycleHooksInput, autoscaling.DescribeLifecycleHooksOutput]
	setDesired scalingAction[autoscaling.SetDesiredCapacityInput, autoscaling.SetDesiredCapacityOutput]
	protect    scalingAction[autoscaling.SetInstanceProtectionInput, autoscaling.SetInstanceProtectionOutput]
	instances  func(context.Context, *ec2.DescribeInstancesInput, ...func(*ec2.Options)) (*ec2.DescribeInstancesOutput, error)
}

type autoScaling struct {
	settings AutoScalingSettings
	shape    Shape
	region   string
	call     scalingCalls

	mu    sync.Mutex            // guards the caches
	hosts map[string]knownHosts // by instance ID
	hooks map[string]hookCheck
}

func newAutoScaling(ctx context.Context, s AutoScalingSettings, shape Shape) (Target, error) {
	cfg, err := ebs.LoadConfig(ctx, config.WithRegion(s.Region))
	if err != nil {
		return nil, err
	}
	if cfg.Region == "" {
		return nil, errors.New("no AWS Region is set: give autoscaling.region, or set AWS_REGION")
	}
	return openAutoScaling(cfg, s, shape), nil
}

func openAutoScaling(cfg aws.Config, s AutoScalingSettings, shape Shape) *autoScaling {
	c := autoscaling.NewFromConfig(cfg)
	return &autoScaling{settings: s, shape: shape, region: cfg.Region, hooks: map[string]hookCheck{}, call: scalingCalls{
		c.DescribeAutoScalingGroups, c.DescribeScalingActivities, c.DescribeLifecycleHooks, c.SetDesiredCapacity,
		c.SetInstanceProtection, ec2.NewFromConfig(cfg).DescribeInstances,
	}}
}

func (a *autoScaling) name(index int) string {
	return strings.NewReplacer("{group}", strconv.Itoa(index), "{warehouse}", a.shape.Warehouse).Replace(a.settings.pattern())
}

func (a *autoScaling) missing(index int) string {
	return fmt.Sprintf("there is no Auto Scaling group %s in %s", a.name(index), a.region)
}

// describe adds to found those of count groups, from an index on, that exist.
func (a *autoScaling) describe(ctx context.Context, from, count int, found map[int]types.AutoScalingGroup) error {
	in := &autoscaling.DescribeAutoScalingGroupsInput{}
	for i := range count {
		in.AutoScalingGroupNames = append(in.AutoScalingGroupNames, a.name(from+i))
	}
	for {
		out, err := a.call.groups(ctx, in)
		if err != nil {
			return fmt.Errorf("describe the Auto Scaling groups: %w", err)
		}
		for _, g := range out.AutoScalingGroups {
			if i := slices.Index(in.AutoScalingGroupNames, aws.ToString(g.AutoScalingGroupName)); i >= 0 {
				found[from+i] = g
			}
		}
		if in.NextToken = out.NextToken; aws.ToString(in.NextToken) == "" {
			return nil
		}
	}
}

func (a *autoScaling) describeOne(ctx context.Context, index int) (g types.AutoScalingGroup, exists bool, err error) {
	found := map[int]types.AutoScalingGroup{}
	err = a.describe(ctx, index, 1, found)
	g, exists = found[index]
	return g, exists, err
}

// Start raises the desired capacity to a whole group. It never lowers one, as that would end instances undrained.
func (a *autoScaling) Start(ctx context.Context, index int) error {
	g, exists, err := a.describeOne(ctx, index)
	switch {
	case err != nil:
		return err
	case !exists:
		return errors.New(a.missing(index))
	case weightedCapacity(g) != "":
		return errors.New(weightedCapacity(g))
	case int(aws.ToInt32(g.DesiredCapacity)) >= a.shape.Executors:
		return nil
	}
	return a.setDesired(ctx, g, a.shape.Executors)
}

// Stop lowers the desired capacity to zero.
func (a *autoScaling) Stop(ctx context.Context, index int) error {
	g, exists, err := a.describeOne(ctx, index)
	if err != nil || !exists {
		return err
	}
	if aws.ToInt32(g.DesiredCapacity) > 0 {
		if err = a.setDesired(ctx, g, 0); err != nil {
			return err
		}
	}
	if !a.settings.Unprotect {
		return nil
	}
	// Protection goes second, so that a stop which AWS refuses leaves it in place.
	for ids := range slices.Chunk(protectedInstances(g), scalingBatch) {
		_, err = a.call.protect(ctx, &autoscaling.SetInstanceProtectionInput{
			AutoScalingGroupName: g.AutoScalingGroupName, InstanceIds: ids, ProtectedFromScaleIn: aws.Bool(false),
		})
		if err != nil {
			return fmt.Errorf("lift the scale-in protection in %s: %w", a.name(index), err)
		}
	}
	return nil
}

func (a *autoScaling) setDesired(ctx context.Context, g types.AutoScalingGroup, n int) error {
	_, err := a.call.setDesired(ctx, &autoscaling.SetDesiredCapacityInput{
		AutoScalingGroupName: g.AutoScalingGroupName, DesiredCapacity: aws.Int32(int32(n)),
	})
	if err != nil {
		return fmt.Errorf("set the desired capacity of %s to %d: %w", *g.AutoScalingGroupName, n, err)
	}
	return nil
}

// protectedInstances leaves out those still pending, whose protection cannot be changed yet.
func protectedInstances(g types.AutoScalingGroup) (ids []string) {
	for _, in := range g.Instances {
		if aws.ToBool(in.ProtectedFromScaleIn) && in.LifecycleState == types.LifecycleStateInService {
			ids = append(ids, aws.ToString(in.InstanceId))
		}
	}
	return ids
}

// weightedCapacity says so if the group's capacity is not a number of instances.
func weightedCapacity(g types.AutoScalingGroup) string {
	name := aws.ToString(g.AutoScalingGroupName)
	if unit := aws.ToString(g.DesiredCapacityType); unit != "" && unit != "units" {
		return fmt.Sprintf("%s counts its capacity in %s: it must count instances", name, unit)
	}
	if p := g.MixedInstancesPolicy; p != nil && p.LaunchTemplate != nil {
		for _, o := range p.LaunchTemplate.Overrides {
			if cmp.Or(aws.ToString(o.WeightedCapacity), "1") != "1" {
				return name + " gives its instance types weights: it must count instances"
			}
		}
	}
	return ""
}
