package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/trend"
)

// madeUpVolume stands in for a volume in dry runs until the node has one of its own.
const madeUpVolume = "vol-00000000000000000"

// preflight runs the node's checks at the start and after each change of settings or mounts, and again while any fails.
func (a *Agent) preflight(ctx context.Context) {
	var again retry
	for {
		select {
		case <-a.recheck:
		case <-again.timer():
		case <-ctx.Done():
			return
		}
		_, err := a.checkNode(ctx)
		// These calls share the fleet's quota with growths, and are never urgent.
		if again.after(err); err != nil && a.self.Load() != nil {
			wait := min(age(again.since)/2, rarely)
			if list := a.conditions.of(""); len(list) > 0 && list[0].Severity == api.Critical {
				wait = min(wait/2, consistent)
			}
			again.postpone(wait)
		}
	}
}

// Doctor runs every check now. It changes nothing but the conditions.
func (a *Agent) Doctor(ctx context.Context) []api.Check {
	checks, err := a.checkNode(ctx)
	if kind := ebs.KindOf(err); kind != ebs.NoMetadata {
		checks = append(checks, a.checkCredentials(ctx))
		if kind != ebs.NoAnswer && kind != ebs.NoCredentials && a.usesDefaultKey() {
			checks = append(checks, a.checkDefaultKey(ctx))
		}
	}
	for _, c := range a.conditions.of("") {
		if c.Name == "settings-invalid" || c.Name == "state-not-saved" {
			checks = append(checks, api.Check{Name: c.Name, Result: api.Failed, Detail: c.Cause, Cure: c.Cure})
		}
	}
	for _, m := range a.watched() {
		checks = append(checks, m.doctor(ctx)...)
	}
	return checks
}

func (a *Agent) checkCredentials(ctx context.Context) api.Check {
	source, err := a.Cloud.CredentialSource(ctx)
	if err != nil {
		p := diagnose(err)
		return api.Check{Name: "credentials", Result: api.Failed, Detail: p.cause, Cure: p.cure}
	}
	return api.Check{Name: "credentials", Result: api.Passed, Detail: source}
}

// usesDefaultKey says whether a mount, or one to come, can order a volume without naming its KMS key.
func (a *Agent) usesDefaultKey() bool {
	mounts := append(a.watched(), newMount(a, "/"))
	return !a.config.Load().ObserveOnly && slices.ContainsFunc(mounts, func(m *mount) bool { return m.settings().Volume.KMSKey == "" })
}

// checkDefaultKey cannot try the key: EC2 does so only after it has accepted a real order.
func (a *Agent) checkDefaultKey(ctx context.Context) api.Check {
	key, err := a.Cloud.DefaultKey(ctx)
	proves := func(v ebs.Volume) bool {
		self := a.self.Load()
		return self != nil && v.MadeBy(self.ID) && v.Attached && v.Spec.KMSKey == key
	}
	check := api.Check{Name: "default-key", Result: api.Unproven}
	switch {
	case err != nil:
		check.Detail, check.Cure = "could not tell: "+err.Error(), diagnose(err).cure
	case strings.HasSuffix(key, ebs.ManagedKey), slices.ContainsFunc(a.lastDescribed(), proves):
		check.Result, check.Detail = api.Passed, "the role may use "+key
	default:
		check.Detail = "could not tell whether the role may use " + key + ", the account's default for EBS"
		check.Cure = "run agentctl selftest, which buys a small volume"
	}
	return check
}

type examination struct {
	*Agent
	ctx    context.Context
	checks []api.Check
	errs   []error
}

// add records a check, keeps its condition, and says whether it passed.
func (e *examination) add(name, detail string, err error) bool {
	check, severity := api.Check{Name: name, Result: api.Passed, Detail: detail}, api.Critical
	switch kind, observing := ebs.KindOf(err), e.config.Load().ObserveOnly; {
	case kind == ebs.Denied && !strings.Contains(name, "Describe") && observing:
		check.Result, check.Detail, check.Cure, err = api.Unproven, "denied, and not needed while only observing", diagnose(err).cure, nil
	case kind == ebs.OnOutpost && observing:
		check.Result, check.Detail, err = api.Unproven, "not needed while only observing: "+err.Error(), nil
	case kind == ebs.Inconclusive:
		check.Result, check.Detail, check.Cure, err = api.Unproven, "could not tell: "+err.Error(), "run agentctl selftest", nil
	}
	if err != nil {
		p := diagnose(err)
		check.Result, check.Detail, check.Cure = api.Failed, p.cause, p.cure
		dispensable := append(ebs.ModifyActions(), "CreateTags", "DescribeInstances", "strays") // growth goes on without these
		if kind := ebs.KindOf(err); kind == ebs.Throttled || kind == ebs.NoAnswer || slices.Contains(dispensable, strings.TrimPrefix(name, "ec2:")) {
			severity = api.Warning
		}
		e.errs = append(e.errs, err)
	}
	if e.ctx.Err() == nil {
		e.conditions.report("", "check "+name, severity, err)
	}
	e.checks = append(e.checks, check)
	return err == nil
}

func (a *Agent) checkNode(ctx context.Context) ([]api.Check, error) {
	e := &examination{Agent: a, ctx: ctx}
	e.add("tools", "lvm, blkid and wipefs are installed", a.Disks.CheckTools())
	self, err := a.identify(ctx)
	if !e.add("identity", fmt.Sprintf("%s, %s in %s", self.ID, self.Type, self.Zone), err) {
		return e.checks, errors.Join(e.errs...)
	}
	k := market{self: self}
	k.limits, err = a.readLimits(ctx)
	known := e.add("ec2:DescribeInstanceTypes", "allowed", err)
	if kind := ebs.KindOf(err); kind == ebs.NoAnswer || kind == ebs.NoCredentials {
		return e.checks, err // every other call would fail alike, and slowly
	}
	k.attached, err = a.describe(ctx)
	if e.add("ec2:DescribeVolumes", "allowed", err) && known {
		e.checkSlots(k)
		e.checkStrays(self)
	}
	e.checkPermissions(k)
	// A check that was not made this time, or proved nothing, keeps no condition from an earlier time.
	a.conditions.forget(func(s source) bool {
		name, ours := strings.CutPrefix(s.name, "check ")
		return ours && !slices.ContainsFunc(e.checks, func(c api.Check) bool { return c.Name == name && c.Result == api.Failed })
	})
	return e.checks, errors.Join(e.errs...)
}

// checkSlots raises no condition: a mount that needs a slot does, and asking again would cost calls while idle.
func (e *examination) checkSlots(k market) {
	free := e.freeSlots(k)
	check := api.Check{Name: "slots", Result: api.Passed, Detail: fmt.Sprintf("%d of %d are free", free, k.limits.Slots)}
	need := 1
	for _, m := range e.watched() {
		if g := m.group.Load(); g != nil {
			lv, _ := g.LV(m.record().LV)
			need = max(need, m.stripesOf(lv))
		}
	}
	if need > 1 {
		check.Detail += fmt.Sprintf(", and a set of stripes takes %d", need)
	}
	if free < need {
		check.Result, check.Cure = api.Failed, diagnose(trend.ErrNoSlots).cure
	}
	e.checks = append(e.checks, check)
}

// checkStrays reports volumes that were bought here, and that no reconciler will use or delete.
func (e *examination) checkStrays(self ebs.Instance) {
	bought, err := e.Cloud.Bought(e.ctx)
	var strays []string
	var from string
	for _, v := range bought {
		_, spared := e.spared.Load(v.ID)
		if v.MadeBy(self.ID) && !v.Elsewhere && !e.onRecord(v) && (spared || v.Device == "" && age(v.Created) > consistent) {
			if strays = append(strays, v.ID); !spared {
				from = cmp.Or(from, v.Tags[ebs.TagFrom])
			}
		}
	}
	if from != "" {
		err = &problem{name: "stray-volume", cause: "the recovery of " + strings.Join(strays, ", ") + " is not finished", cure: "run agentctl recover again, with --from " + from}
	} else if len(strays) > 0 {
		err = &problem{
			name: "stray-volume", cause: strings.Join(strays, ", ") + " was bought here and is in no watched volume group, but may hold data",
			cure: "delete it if nobody needs it, or else remove its tag " + ebs.TagManaged,
		}
	}
	e.add("strays", "every volume bought here is in use", err)
}

func (e *examination) checkPermissions(k market) {
	mounts := e.watched()
	if len(mounts) == 0 {
		mounts = []*mount{newMount(e.Agent, "/")} // stands for a mount to come, under the defaults
	}
	var errs []error
	for _, m := range mounts {
		errs = append(errs, m.probeCreate(e.ctx, k))
	}
	e.add("ec2:CreateVolume", "allowed, with these settings and tags", errors.Join(errs...))

	if slices.ContainsFunc(mounts, func(m *mount) bool { return m.settings().InstanceTags }) {
		_, err := e.Cloud.InstanceTags(e.ctx)
		e.add("ec2:DescribeInstances", "allowed", err)
	}

	id := madeUpVolume
	if i := slices.IndexFunc(k.attached, func(v ebs.Volume) bool { return v.MadeBy(k.self.ID) }); i >= 0 {
		id = k.attached[i].ID
	}
	actions := append(ebs.VolumeActions(), "CreateTags")
	if slices.ContainsFunc(mounts, func(m *mount) bool { return m.settings().Strategy != trend.Attach }) {
		actions = append(actions, ebs.ModifyActions()...)
	}
	for _, action := range actions {
		err := e.Cloud.ProbeAction(e.ctx, action, id)
		if id == madeUpVolume && ebs.KindOf(err) == ebs.Denied && (strings.HasSuffix(action, "Volume") || action == "CreateTags") {
			e.checks = append(e.checks, api.Check{
				Name: "ec2:" + action, Result: api.Unproven, Cure: diagnose(err).cure + ", unless it does for tagged volumes",
				Detail: "denied on a made-up volume, as a policy scoped by tag does too; it is tried again once there is a volume of ours",
			})
			continue
		}
		e.add("ec2:"+action, "allowed", err)
	}
}

func (m *mount) probeCreate(ctx context.Context, k market) error {
	if g := m.group.Load(); g != nil {
		k.members, _ = m.members(*g, k.attached)
	}
	spec, err := m.spec(k.members)
	if err != nil {
		return err
	}
	token := "highwater-" + newID()
	size, _ := spec.Sizes()
	return m.Cloud.ProbeCreate(ctx, ebs.Order{Token: token, GiB: size, Spec: spec, Tags: m.tags(k, false, token)})
}
