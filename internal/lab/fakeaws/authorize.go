package fakeaws

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

const (
	ec2ARN = "arn:aws:ec2:" + Region + ":" + Account + ":"
	kmsARN = "arn:aws:kms:" + Region + ":" + Account + ":"
	roleID = "AROA00000000000000000"
)

// enforcement is the policies in force, and what they were asked.
type enforcement struct {
	instances, outside *Policy
	allowed, denied    []Access
}

// EnforceOnInstances makes a policy that of every instance's role. With nil, they may do anything.
func (c *Cloud) EnforceOnInstances(p *Policy) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.iam.instances = p
}

// EnforceOutside makes a policy that of the callers outside any instance. With nil, they may do anything.
func (c *Cloud) EnforceOutside(p *Policy) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.iam.outside = p
}

// Accesses gives what the policies have allowed and denied so far.
func (c *Cloud) Accesses() (allowed, denied []Access) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.iam.allowed), slices.Clone(c.iam.denied)
}

// ARN is the instance's name in IAM.
func (in *Instance) ARN() string { return ec2ARN + "instance/" + in.ID }

func (q call) policy() *Policy {
	if q.caller != nil {
		return q.cloud.iam.instances
	}
	return q.cloud.iam.outside
}

// authorize refuses a call unless the caller's policy allows it on every resource that it touches.
func (q call) authorize() error {
	if q.policy() == nil {
		return nil
	}
	for _, a := range q.accesses() {
		if !q.ask(a) {
			_, action, _ := strings.Cut(a.Action, ":")
			return errDenied(action)
		}
	}
	return nil
}

func (q call) ask(a Access) bool {
	iam, ok := &q.cloud.iam, q.policy().Allows(a)
	if ok {
		iam.allowed = append(iam.allowed, a)
	} else {
		iam.denied = append(iam.denied, a)
	}
	return ok
}

// access starts with the keys that every request has.
func (q call) access(action, resource string) Access {
	a := Access{Action: action, Resource: resource, DryRun: q.flag("DryRun"), Context: map[string][]string{"aws:requestedregion": {Region}}}
	if q.caller != nil {
		a.Context["ec2:sourceinstancearn"], a.Context["aws:userid"] = []string{q.caller.ARN()}, []string{roleID + ":" + q.caller.ID}
	}
	return a
}

func (a Access) with(key string, values ...string) Access {
	a.Context[strings.ToLower(key)] = values
	return a
}

func (a Access) tagged(tags map[string]string) {
	for key, value := range tags {
		a.with("aws:ResourceTag/"+key, value).with("ec2:ResourceTag/"+key, value)
	}
}

func (a Access) tagging(tags map[string]string) Access {
	for key, value := range tags {
		a.with("aws:RequestTag/"+key, value)
	}
	return a.with("aws:TagKeys", slices.Sorted(maps.Keys(tags))...)
}

// on is the call's access to a volume or an instance. One that does not exist has no tags.
func (q call) on(id string) Access {
	if strings.HasPrefix(id, "i-") {
		a := q.access("ec2:"+q.action, ec2ARN+"instance/"+id).with("ec2:InstanceID", id)
		if in := q.cloud.instances[id]; in != nil {
			a.tagged(in.tags)
		}
		return a
	}
	a := q.access("ec2:"+q.action, ec2ARN+"volume/"+id).with("ec2:VolumeID", id)
	if v := q.cloud.volumes[id]; v != nil && v.state != deleted {
		a.tagged(v.tags)
	}
	return a
}

func (q call) accesses() (all []Access) {
	describes := strings.HasPrefix(q.action, "Describe") || strings.HasPrefix(q.action, "Get")
	switch {
	case q.scaling() && describes:
		return []Access{q.access("autoscaling:"+q.action, "*")}
	case q.scaling():
		group := ":autoScalingGroup:" + requestID + ":autoScalingGroupName/" + q.Get("AutoScalingGroupName")
		return []Access{q.access("autoscaling:"+q.action, "arn:aws:autoscaling:"+Region+":"+Account+group)}
	case describes:
		return []Access{q.access("ec2:"+q.action, "*")}
	case q.action == "CreateVolume":
		return q.creationAccesses()
	case q.action == "ModifyInstanceAttribute":
		return q.attributeAccesses()
	case q.action == "CreateTags":
		tags, _ := q.tags("Tag") // the handler refuses bad ones
		for _, id := range q.list("ResourceId") {
			all = append(all, q.on(id).tagging(tags))
		}
		return all
	}
	all, instance := []Access{q.on(q.Get("VolumeId"))}, q.Get("InstanceId")
	if v := q.cloud.volumes[q.Get("VolumeId")]; q.action == "DetachVolume" && v != nil && v.attachment.instance != nil {
		instance = cmp.Or(instance, v.attachment.instance.ID)
	}
	if instance != "" {
		all = append(all, q.on(instance))
	}
	return all
}

func (q call) creationAccesses() []Access {
	tags, _ := q.parseTagSpecification() // the handler refuses bad ones
	all := []Access{q.access("ec2:CreateVolume", ec2ARN+"volume/*").tagging(tags)}
	if len(tags) > 0 {
		all = append(all, q.access("ec2:CreateTags", ec2ARN+"volume/*").tagging(tags).with("ec2:CreateAction", "CreateVolume"))
	}
	if id := q.Get("SnapshotId"); id != "" {
		all = append(all, q.access("ec2:CreateVolume", "arn:aws:ec2:"+Region+"::snapshot/"+id))
	}
	return all
}

func (q call) attributeAccesses() []Access {
	instance := q.on(q.Get("InstanceId"))
	for _, name := range slices.Sorted(maps.Keys(q.Values)) {
		if attribute, _, nested := strings.Cut(name, "."); nested {
			instance.with("ec2:Attribute", attribute)
		}
	}
	if q.Has("Attribute") {
		instance.with("ec2:Attribute", q.Get("Attribute"))
	}
	all := []Access{instance}
	for n := 1; q.Has(item("BlockDeviceMapping", n) + ".DeviceName"); n++ {
		all = append(all, q.on(cmp.Or(q.Get(item("BlockDeviceMapping", n)+".Ebs.VolumeId"), "*")))
	}
	for _, group := range q.list("GroupId") {
		all = append(all, q.access("ec2:"+q.action, ec2ARN+"security-group/"+group))
	}
	return all
}

// mayUseKey says whether EC2 can encrypt with a key on the caller's behalf. It finds out only after its reply.
func (q call) mayUseKey(key string) bool {
	if q.policy() == nil || key == "" || key == DefaultKMSKey || strings.HasSuffix(key, "alias/aws/ebs") {
		return true
	}
	var aliases []string
	if i := strings.Index(key, "alias/"); i >= 0 {
		aliases, key = []string{key[i:]}, cmp.Or(key[:i], kmsARN)+"key/"+requestID
	} else if !strings.HasPrefix(key, "arn:") {
		key = kmsARN + "key/" + key
	}
	for _, action := range []string{"DescribeKey", "GenerateDataKeyWithoutPlaintext", "CreateGrant", "Decrypt", "ReEncryptTo"} {
		a := q.access("kms:"+action, key).with("kms:ViaService", "ec2."+Region+".amazonaws.com").with("kms:ResourceAliases", aliases...)
		if action == "CreateGrant" {
			a.with("kms:GrantIsForAWSResource", "true")
		}
		if !q.ask(a) {
			return false
		}
	}
	return true
}
