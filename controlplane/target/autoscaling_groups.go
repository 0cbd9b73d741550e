package target

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"highwater/internal/warehouse"
)

const (
	mostFilterValues = 200
	hookCheckLasts   = time.Minute
	// A cancelled launch is tried again at once, so it is reported for a while though newer ones are under way.
	cancelledShownFor = 15 * time.Minute
	recentActivities  = 100
)

type knownHosts struct {
	names []string
	// askAgain is zero once EC2 has given the DNS name, which it need not do before the instance runs.
	askAgain time.Time
}

type hookCheck struct {
	at      time.Time
	present bool
}

// Groups asks by name, so a large account costs no more, and a stranger such as bi-2024 is never taken for a group.
func (a *autoScaling) Groups(ctx context.Context) ([]warehouse.Supply, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	found, asked := map[int]types.AutoScalingGroup{}, 0
	for more := true; more; {
		if err := a.describe(ctx, asked, scalingBatch, found); err != nil {
			return nil, err
		}
		asked += scalingBatch
		_, more = found[asked-1]
		more = more || asked < a.shape.MaxGroups
	}
	if err := a.learnHosts(ctx, found); err != nil {
		return nil, err
	}
	var groups []warehouse.Supply
	for index := range asked {
		s := warehouse.Supply{Index: index, Trouble: a.missing(index)}
		if g, exists := found[index]; exists {
			s = a.supply(ctx, index, g)
		}
		if index < a.shape.MaxGroups || s.Wanted || len(s.Members) > 0 {
			groups = append(groups, s)
		}
	}
	return groups, nil
}

func (a *autoScaling) supply(ctx context.Context, index int, g types.AutoScalingGroup) warehouse.Supply {
	desired, ready := int(aws.ToInt32(g.DesiredCapacity)), 0
	s := warehouse.Supply{Index: index, Wanted: desired > 0, Whole: desired >= a.shape.Executors}
	for _, in := range g.Instances {
		switch in.LifecycleState {
		case types.LifecycleStateStandby, types.LifecycleStateDetached, types.LifecycleStateTerminated:
			continue // no change of capacity reaches these
		}
		if a.settings.Unprotect && aws.ToBool(in.ProtectedFromScaleIn) && !strings.HasPrefix(string(in.LifecycleState), "Terminating") {
			s.Wanted = true // the stop is not whole until the protection is off, so it must be asked for again
		}
		id := aws.ToString(in.InstanceId)
		m := warehouse.Member{Name: id, Instance: id, Hosts: slices.Clone(a.hosts[id].names)}
		m.Ready = in.LifecycleState == types.LifecycleStateInService &&
			strings.EqualFold(aws.ToString(in.HealthStatus), "Healthy") && len(m.Hosts) > 0
		if m.Ready {
			ready++
		}
		s.Members = append(s.Members, m)
	}
	slices.SortFunc(s.Members, func(x, y warehouse.Member) int { return cmp.Compare(x.Name, y.Name) })
	s.Ready = s.Whole && ready >= a.shape.Executors

	troubles := a.blockers(g)
	if s.Wanted && ready < desired {
		troubles = append(troubles, a.lastFailure(ctx, g))
	}
	if a.settings.LifecycleHook != "" && (s.Wanted || len(s.Members) > 0) {
		var trouble string
		s.Graceful, trouble = a.hooked(ctx, aws.ToString(g.AutoScalingGroupName))
		troubles = append(troubles, trouble)
	}
	s.Trouble = strings.Join(slices.DeleteFunc(troubles, func(t string) bool { return t == "" }), "; ")
	return s
}

// blockers lists what in the group's own settings keeps it from starting or stopping.
func (a *autoScaling) blockers(g types.AutoScalingGroup) []string {
	found := []string{weightedCapacity(g)}
	add := func(format string, args ...any) {
		found = append(found, aws.ToString(g.AutoScalingGroupName)+" "+fmt.Sprintf(format, args...))
	}
	if g.Status != nil {
		add("is being deleted")
	}
	if most := int(aws.ToInt32(g.MaxSize)); most < a.shape.Executors {
		add("has a maximum size of %d, and a group is %d instances", most, a.shape.Executors)
	}
	if least := aws.ToInt32(g.MinSize); least > 0 {
		add("has a minimum size of %d, so it cannot be stopped: make it 0", least)
	}
	for _, p := range g.SuspendedProcesses {
		if name := aws.ToString(p.ProcessName); name == "Launch" || name == "Terminate" {
			add("has its %s process suspended", name)
		}
	}
	if ids := protectedInstances(g); len(ids) > 0 && aws.ToInt32(g.DesiredCapacity) == 0 && !a.settings.Unprotect {
		slices.Sort(ids)
		add("cannot end %s, protected from scale-in: lift the protection, or set unprotect", strings.Join(ids, ", "))
	}
	return found
}

// lastFailure returns AWS's reason if the group's launches fail. It is only an explanation, so not getting it does
// not fail the reading.
func (a *autoScaling) lastFailure(ctx context.Context, g types.AutoScalingGroup) string {
	recent, err := a.activities(ctx, g)
	if err != nil {
		return fmt.Sprintf("cannot read the activities of %s: %v", *g.AutoScalingGroupName, err)
	}
	retrying := false
	for i, act := range recent {
		launch, status := strings.HasPrefix(aws.ToString(act.Description), "Launching"), act.StatusCode
		cancelled := launch && status == types.ScalingActivityStatusCodeCancelled &&
			time.Since(aws.ToTime(cmp.Or(act.EndTime, act.StartTime))) < cancelledShownFor
		switch {
		case cancelled, status == types.ScalingActivityStatusCodeFailed && (i == 0 || launch && !retrying):
			return *g.AutoScalingGroupName + " failed: " + cmp.Or(aws.ToString(act.StatusMessage), aws.ToString(act.Description)+": "+string(status))
		case launch && status == types.ScalingActivityStatusCodeSuccessful:
			return ""
		}
		retrying = retrying || launch
	}
	return ""
}

// activities lists the group's latest, the newest first.
func (a *autoScaling) activities(ctx context.Context, g types.AutoScalingGroup) (recent []types.Activity, err error) {
	in := &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: g.AutoScalingGroupName, MaxRecords: aws.Int32(recentActivities)}
	for more := true; more && len(recent) < recentActivities; more = aws.ToString(in.NextToken) != "" {
		out, err := a.call.activities(ctx, in)
		if err != nil {
			return nil, err
		}
		recent, in.NextToken = append(recent, out.Activities...), out.NextToken
	}
	return recent, nil
}

// hooked reports whether the group really has the termination hook, since a stop without it would kill queries.
func (a *autoScaling) hooked(ctx context.Context, name string) (present bool, trouble string) {
	check := a.hooks[name]
	if time.Since(check.at) >= hookCheckLasts {
		out, err := a.call.hooks(ctx, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &name})
		if err != nil {
			return false, fmt.Sprintf("cannot read the lifecycle hooks of %s: %v", name, err)
		}
		check = hookCheck{time.Now(), slices.ContainsFunc(out.LifecycleHooks, func(h types.LifecycleHook) bool {
			return aws.ToString(h.LifecycleHookName) == a.settings.LifecycleHook &&
				aws.ToString(h.LifecycleTransition) == "autoscaling:EC2_INSTANCE_TERMINATING"
		})}
		a.hooks[name] = check
	}
	if !check.present {
		return false, fmt.Sprintf("%s has no termination hook named %s, so it is stopped only when idle", name, a.settings.LifecycleHook)
	}
	return true, ""
}

// learnHosts asks EC2 for the addresses of instances that are new or had no DNS name, and forgets those that are gone.
func (a *autoScaling) learnHosts(ctx context.Context, groups map[int]types.AutoScalingGroup) error {
	hosts := map[string]knownHosts{}
	var unknown []string
	for _, g := range groups {
		for _, in := range g.Instances {
			id := aws.ToString(in.InstanceId)
			known := a.hosts[id]
			if hosts[id] = known; known.names == nil || !known.askAgain.IsZero() && !time.Now().Before(known.askAgain) {
				unknown = append(unknown, id)
			}
		}
	}
	a.hosts = hosts
	for ids := range slices.Chunk(unknown, mostFilterValues) {
		// A filter, unlike a list of IDs, does not fail on an instance that EC2 does not show yet.
		in := &ec2.DescribeInstancesInput{Filters: []ec2types.Filter{{Name: aws.String("instance-id"), Values: ids}}}
		for more := true; more; more = aws.ToString(in.NextToken) != "" {
			out, err := a.call.instances(ctx, in)
			if err != nil {
				return fmt.Errorf("find the instances' addresses: %w", err)
			}
			for _, r := range out.Reservations {
				for _, instance := range r.Instances {
					hosts[aws.ToString(instance.InstanceId)] = instanceHosts(instance)
				}
			}
			in.NextToken = out.NextToken
		}
	}
	return nil
}

func instanceHosts(in ec2types.Instance) (known knownHosts) {
	name := aws.ToString(in.PrivateDnsName)
	short, _, _ := strings.Cut(name, ".")
	for _, host := range []string{aws.ToString(in.PrivateIpAddress), aws.ToString(in.Ipv6Address), name, short} {
		if host != "" && !slices.Contains(known.names, host) {
			known.names = append(known.names, host)
		}
	}
	if name == "" {
		known.askAgain = time.Now()
		if in.State != nil && in.State.Name != ec2types.InstanceStateNamePending { // it may never have one
			known.askAgain = known.askAgain.Add(time.Minute)
		}
	}
	return known
}
