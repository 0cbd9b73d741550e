package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"highwater/agent/health"
	"highwater/agent/mount"
	"highwater/agent/scope"
	"highwater/agent/state"
	"highwater/agent/volumes"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/trend"
)

// madeUpVolume stands in for a volume in dry runs until the node has one of its own.
const madeUpVolume = "vol-00000000000000000"

// keepChecking runs the node's checks at the start and after each change of settings or mounts, and again while any fails.
func (a *Agent) keepChecking(ctx context.Context) {
	for retry := (health.Retry{}); ; {
		select {
		case <-a.node.Scope.Recheck:
		case <-health.Timer(&retry):
		case <-ctx.Done():
			return
		}
		err := a.newChecker().run(ctx)
		// These calls share the fleet's request rate with growths, and are never urgent.
		if retry.After(err); err != nil && a.node.Instance.Self() != nil {
			pause := min(retry.Failing()/2, health.LongestWait)
			if list := a.node.Scope.Conditions.Of(""); len(list) > 0 && list[0].Severity == api.Critical {
				pause = min(pause/2, volumes.Consistent)
			}
			retry.Postpone(pause)
		}
	}
}

// Doctor runs every check now. It changes nothing but the conditions.
func (a *Agent) Doctor(ctx context.Context) []api.Check {
	c := a.newChecker()
	if kind := ebs.KindOf(c.run(ctx)); kind != ebs.NoMetadata {
		c.checkCredentials(ctx)
		if kind != ebs.NoAnswer && kind != ebs.NoCredentials {
			c.checkDefaultKey(ctx)
		}
	}
	for _, condition := range c.node.Conditions.Of("") {
		if condition.Name == "settings-invalid" || condition.Name == "state-not-saved" {
			c.checks = append(c.checks, api.Check{Name: condition.Name, Result: api.Failed, Detail: condition.Cause, Cure: condition.Cure})
		}
	}
	for _, m := range c.watched {
		c.checks = append(c.checks, m.Doctor(ctx)...)
	}
	return append(c.checks, a.checkUnwatched()...)
}

// checker is one run of the node's checks.
type checker struct {
	node     *scope.Node
	instance *volumes.Instance
	tools    error
	watched  []*mount.Mount
	// buying are the watched mounts that can gain volumes. With none watched, it is next.
	buying []*mount.Mount
	// next stands for a mount to come, under the defaults.
	next   *mount.Mount
	checks []api.Check
	errs   []error
}

func (a *Agent) newChecker() *checker {
	c := &checker{
		node: a.node.Scope, instance: a.node.Instance, tools: a.Block.CheckTools(), watched: a.table.watched(), next: mount.New(a.node, "/data"),
	}
	c.buying = slices.DeleteFunc(slices.Clone(c.watched), func(m *mount.Mount) bool {
		r := m.Scope().Record.Get()
		return r.Plain() || r.OneVolume != "" && m.Scope().Settings().Strategy == trend.Modify
	})
	if len(c.watched) == 0 {
		c.buying = []*mount.Mount{c.next}
	}
	return c
}

// add records a check, keeps its condition, and says whether it passed.
func (c *checker) add(ctx context.Context, name, detail string, err error) bool {
	optional := append(ebs.ModifyActions(), "CreateTags", "DescribeInstances", "strays")
	return c.report(ctx, name, detail, err, slices.Contains(optional, strings.TrimPrefix(name, "ec2:")))
}

// report is add, for a check that is optional if growth goes on without it.
func (c *checker) report(ctx context.Context, name, detail string, err error, optional bool) bool {
	check, severity := api.Check{Name: name, Result: api.Passed, Detail: detail}, api.Critical
	switch kind, observing := ebs.KindOf(err), c.node.ObserveOnly(); {
	case kind == ebs.Denied && !strings.Contains(name, "Describe") && observing:
		check.Result, check.Detail, check.Cure, err = api.Unproven, "denied, and not needed while only observing", health.Diagnose(err).Cure, nil
	case kind == ebs.OnOutpost && observing:
		check.Result, check.Detail, err = api.Unproven, "not needed while only observing: "+err.Error(), nil
	case kind == ebs.Inconclusive:
		check.Result, check.Detail, check.Cure, err = api.Unproven, "could not tell: "+err.Error(), "run agentctl selftest", nil
	case err != nil:
		p := health.Diagnose(err)
		check.Result, check.Detail, check.Cure, c.errs = api.Failed, p.Cause, p.Cure, append(c.errs, err)
		if kind == ebs.Throttled || kind == ebs.NoAnswer || optional {
			severity = api.Warning
		}
	}
	if ctx.Err() == nil {
		c.node.Conditions.Report("", "check "+name, severity, err)
	}
	c.checks = append(c.checks, check)
	return err == nil
}

func (c *checker) run(ctx context.Context) error {
	if len(c.buying) > 0 {
		c.add(ctx, "tools", "lvm, blkid and wipefs are installed", c.tools)
	}
	self, err := c.instance.Identify(ctx)
	if !c.add(ctx, "identity", fmt.Sprintf("%s, %s in %s", self.ID, self.Type, self.Zone), err) {
		return errors.Join(c.errs...)
	}
	var capacity volumes.Capacity
	capacity.Limits, err = c.instance.ReadLimits(ctx)
	known := c.add(ctx, "ec2:DescribeInstanceTypes", "allowed", err)
	if kind := ebs.KindOf(err); kind == ebs.NoAnswer || kind == ebs.NoCredentials {
		return err // every other call would fail alike, and slowly
	}
	if known {
		capacity.Attached, err = c.instance.Describe(ctx)
	} else {
		capacity.Attached, err = c.instance.Cloud.Attached(ctx)
	}
	if c.add(ctx, "ec2:DescribeVolumes", "allowed", err) && known {
		if len(c.buying) > 0 {
			c.checkSlots(capacity)
		}
		c.checkStrays(ctx)
	}
	if c.checkEnlarging(ctx, capacity.Attached); len(c.buying) > 0 {
		c.checkBuying(ctx, capacity.Attached)
	}
	// A check that was not made this time, or proved nothing, keeps no condition from an earlier time.
	c.node.Conditions.Forget("", func(source string) bool {
		name, ours := strings.CutPrefix(source, "check ")
		return ours && !slices.ContainsFunc(c.checks, func(c api.Check) bool { return c.Name == name && c.Result == api.Failed })
	})
	return errors.Join(c.errs...)
}

// checkSlots raises no condition: a mount that needs a slot does, and asking again would cost calls while idle.
func (c *checker) checkSlots(capacity volumes.Capacity) {
	free, need := capacity.FreeSlots(c.node.Record.Get()), 1
	check := api.Check{Name: "slots", Result: api.Passed, Detail: fmt.Sprintf("%d of %d are free", free, capacity.Limits.Slots)}
	for _, m := range c.watched {
		need = max(need, m.Status().Stripes)
	}
	if need > 1 {
		check.Detail += fmt.Sprintf(", and a set of stripes takes %d", need)
	}
	if free < need {
		check.Result, check.Cure = api.Failed, health.Diagnose(trend.ErrNoSlots).Cure
	}
	c.checks = append(c.checks, check)
}

// checkStrays reports volumes that were bought here, and that no mount will use or delete.
func (c *checker) checkStrays(ctx context.Context) {
	bought, err := c.instance.Cloud.Bought(ctx)
	var strays []string
	var from string
	for _, v := range bought {
		spared, unattached := c.instance.Spared(v.ID), v.Device == "" && state.Age(v.Created) > volumes.Consistent
		if c.instance.Made(v) && !v.Elsewhere && !c.node.Record.Get().HasPurchase(v) && (spared || unattached) {
			if strays = append(strays, v.ID); !spared {
				from = cmp.Or(from, v.Tags[ebs.TagFrom])
			}
		}
	}
	if ids := strings.Join(strays, ", "); from != "" {
		err = health.Fault("stray-volume", "the recovery of "+ids+" is not finished", "run agentctl recover again, with --from "+from)
	} else if ids != "" {
		cause := ids + " was bought here and is in no watched volume group, but may hold data"
		err = health.Fault("stray-volume", cause, "delete it if nobody needs it, or else remove its tag "+ebs.TagManaged)
	}
	c.add(ctx, "strays", "every volume bought here is in use", err)
}

// checkEnlarging is for volumes that are not ours, on which a policy gives no right by their tags.
func (c *checker) checkEnlarging(ctx context.Context, attached []ebs.Volume) {
	for _, m := range c.watched {
		if ids, err := m.DryRunEnlarging(ctx, attached); len(ids) > 0 {
			c.report(ctx, "ec2:ModifyVolume for "+m.Scope().Path, "allowed on "+strings.Join(ids, ", "), err, slices.Contains(c.buying, m))
		}
	}
	if len(c.buying) == 0 {
		c.add(ctx, "ec2:DescribeVolumesModifications", "allowed", c.instance.Cloud.ProbeAction(ctx, "DescribeVolumesModifications", madeUpVolume))
	}
}

func (c *checker) checkBuying(ctx context.Context, attached []ebs.Volume) {
	var errs []error
	var tags, modifies bool
	for _, m := range c.buying {
		s := m.Scope().Settings()
		errs, tags, modifies = append(errs, m.DryRunPurchase(ctx)), tags || s.InstanceTags, modifies || s.Strategy != trend.Attach
	}
	c.add(ctx, "ec2:CreateVolume", "allowed, with these settings and tags", errors.Join(errs...))
	if tags {
		_, err := c.instance.Cloud.InstanceTags(ctx)
		c.add(ctx, "ec2:DescribeInstances", "allowed", err)
	}
	id, actions := madeUpVolume, append(ebs.VolumeActions(), "CreateTags")
	if i := slices.IndexFunc(attached, c.instance.Made); i >= 0 {
		id = attached[i].ID
	}
	if modifies {
		actions = append(actions, ebs.ModifyActions()...)
	}
	for _, action := range actions {
		err := c.instance.Cloud.ProbeAction(ctx, action, id)
		if id == madeUpVolume && ebs.KindOf(err) == ebs.Denied && (strings.HasSuffix(action, "Volume") || action == "CreateTags") {
			c.checks = append(c.checks, api.Check{
				Name: "ec2:" + action, Result: api.Unproven, Cure: health.Diagnose(err).Cure + ", unless it does for tagged volumes",
				Detail: "denied on a made-up volume, as a policy scoped by tag does too; it is tried again once there is a volume of ours",
			})
			continue
		}
		c.add(ctx, "ec2:"+action, "allowed", err)
	}
}

func (c *checker) checkCredentials(ctx context.Context) {
	source, err := c.instance.Cloud.CredentialSource(ctx)
	check := api.Check{Name: "credentials", Result: api.Passed, Detail: source}
	if err != nil {
		p := health.Diagnose(err)
		check.Result, check.Detail, check.Cure = api.Failed, p.Cause, p.Cure
	}
	c.checks = append(c.checks, check)
}

// checkDefaultKey is for a node that can order a volume without naming its KMS key. It cannot try the key:
// EC2 does so only after it has accepted a real order.
func (c *checker) checkDefaultKey(ctx context.Context) {
	unnamed := func(m *mount.Mount) bool { return m.Scope().Settings().Volume.KMSKey == "" }
	if c.node.ObserveOnly() || len(c.buying) == 0 || !unnamed(c.next) && !slices.ContainsFunc(c.watched, unnamed) {
		return
	}
	key, err := c.instance.Cloud.DefaultKey(ctx)
	proves := func(v ebs.Volume) bool { return c.instance.Made(v) && v.Attached && v.Spec.KMSKey == key }
	check := api.Check{Name: "default-key", Result: api.Unproven}
	switch {
	case err != nil:
		check.Detail, check.Cure = "could not tell: "+err.Error(), health.Diagnose(err).Cure
	case strings.HasSuffix(key, ebs.ManagedKey), slices.ContainsFunc(c.instance.Described(), proves):
		check.Result, check.Detail = api.Passed, "the role may use "+key
	default:
		check.Detail = "could not tell whether the role may use " + key + ", the account's default for EBS"
		check.Cure = "run agentctl selftest, which buys a small volume"
	}
	c.checks = append(c.checks, check)
}
