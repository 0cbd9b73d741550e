package iam_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"go.yaml.in/yaml/v3"

	"highwater/agent/settings"
	"highwater/ebs"
	"highwater/internal/iam"
	"highwater/internal/lab/fakeaws"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func printed(p iam.Policy) []byte {
	var text bytes.Buffer
	must(0, p.Write(&text))
	return text.Bytes()
}

func shipped(name string) []byte { return must(os.ReadFile("../../packaging/" + name)) }

func TestShippedPoliciesAreThePrintedOnes(t *testing.T) {
	node := must(iam.NodeOf(&settings.Settings{}))
	if !bytes.Equal(shipped("iam/agent.json"), printed(must(node.Policy()))) {
		t.Error("run: agentctl iam /dev/null > packaging/iam/agent.json")
	}
	node.Recover = true
	if !bytes.Equal(shipped("iam/agent-recover.json"), printed(must(node.Policy()))) {
		t.Error("run: agentctl iam --recover /dev/null > packaging/iam/agent-recover.json")
	}

	var template struct {
		Resources map[string]struct {
			Properties struct {
				PolicyDocument any `yaml:"PolicyDocument"`
			} `yaml:"Properties"`
		} `yaml:"Resources"`
	}
	var want any
	must(0, yaml.Unmarshal(shipped("cloudformation/highwater-node.yaml"), &template))
	must(0, json.Unmarshal(shipped("iam/agent.json"), &want))
	if got := template.Resources["AgentPolicy"].Properties.PolicyDocument; !reflect.DeepEqual(got, want) {
		t.Errorf("the template's policy is\n%v\nand agent.json is\n%v", got, want)
	}
}

// Each call is made by one node of a fleet. The words in capitals stand for IDs.
func TestANodeIsKeptToItsOwn(t *testing.T) {
	const (
		create = "CreateVolume&Size=1&AvailabilityZone=us-east-1a"
		tagged = "&TagSpecification.1.ResourceType=volume&TagSpecification.1.Tag.1.Key=highwater:managed&TagSpecification.1.Tag.1.Value=true" +
			"&TagSpecification.1.Tag.2.Key=highwater:owner&TagSpecification.1.Tag.2.Value="
		keep  = "CreateTags&Tag.1.Key=highwater:lifecycle&Tag.1.Value=keep"
		claim = keep + "&Tag.2.Key=highwater:owner&Tag.2.Value="
		flag  = "ModifyInstanceAttribute&BlockDeviceMapping.1.DeviceName=/dev/sdf&BlockDeviceMapping.1.Ebs.DeleteOnTermination=true"
	)
	for call, allowedUnder := range map[string]string{
		create + tagged + "MY_ARN":                    "default recover adopted",
		create + tagged + "ITS_ARN":                   "",
		create + tagged + "MY_ARN&SnapshotId=snap-01": "",
		create: "",
		"AttachVolume&VolumeId=MINE&InstanceId=ME":                  "default recover adopted",
		"AttachVolume&VolumeId=MINE&InstanceId=OTHER":               "",
		"AttachVolume&VolumeId=SCRATCH&InstanceId=ME":               "",
		"AttachVolume&VolumeId=KEPT&InstanceId=ME":                  "",
		"AttachVolume&VolumeId=FOREIGN&InstanceId=ME":               "",
		"DetachVolume&VolumeId=MINE":                                "default recover adopted",
		"DetachVolume&VolumeId=SCRATCH":                             "",
		"DetachVolume&VolumeId=FOREIGN&InstanceId=ME":               "",
		"DeleteVolume&VolumeId=MINE":                                "default recover adopted",
		"DeleteVolume&VolumeId=KEPT":                                "",
		"DeleteVolume&VolumeId=FOREIGN":                             "",
		"ModifyVolume&VolumeId=MINE":                                "default recover adopted",
		"ModifyVolume&VolumeId=SCRATCH":                             "",
		"ModifyVolume&VolumeId=FOREIGN":                             "adopted",
		keep + "&ResourceId.1=MINE":                                 "default recover adopted",
		keep + "&ResourceId.1=MINE&ResourceId.2=SCRATCH":            "",
		keep + "&ResourceId.1=ME":                                   "",
		claim + "MY_ARN&ResourceId.1=KEPT":                          "recover",
		claim + "MY_ARN&ResourceId.1=KEPT&Tag.3.Key=Team":           "",
		claim + "MY_ARN&ResourceId.1=SCRATCH":                       "",
		claim + "MY_ARN&ResourceId.1=FOREIGN":                       "",
		claim + "ITS_ARN&ResourceId.1=MINE":                         "",
		flag + "&InstanceId=ME":                                     "default recover adopted",
		flag + "&InstanceId=OTHER":                                  "",
		"ModifyInstanceAttribute&InstanceId=ME&UserData.Value=eA":   "",
		"ModifyInstanceAttribute&InstanceId=ME&Attribute=userData":  "",
		"ModifyInstanceAttribute&InstanceId=ME&GroupId.1=sg-012345": "",
	} {
		for name, node := range map[string]iam.Node{
			"default": {Modify: true}, "recover": {Modify: true, Recover: true},
			"adopted": {Modify: true, ModifyAdopted: true}, "observing": {ObserveOnly: true},
		} {
			synctest.Test(t, func(t *testing.T) {
				if got, want := tries(node, call), strings.Contains(allowedUnder, name); got != want {
					t.Errorf("under the %s policy, %s is allowed: %t", name, call, got)
				}
			})
		}
	}
}

func tries(node iam.Node, call string) bool {
	cloud := fakeaws.New(fakeaws.Options{})
	defer cloud.Close()
	cloud.EnforceOnInstances(must(fakeaws.ParsePolicy(printed(must(node.Policy())))))
	me, other := cloud.Launch(fakeaws.InstanceSpec{}), cloud.Launch(fakeaws.InstanceSpec{})
	volume := func(on *fakeaws.Instance, lifecycle string) string {
		tags := map[string]string{ebs.TagManaged: "true", ebs.TagOwner: on.ARN(), ebs.TagLifecycle: lifecycle}
		return must(on.AddVolume(fakeaws.VolumeSpec{SizeGiB: 1, Tags: tags})).ID
	}
	call = strings.NewReplacer(
		"MINE", volume(me, ebs.Scratch), "SCRATCH", volume(other, ebs.Scratch), "KEPT", volume(other, ebs.Keep),
		"FOREIGN", must(me.AddVolume(fakeaws.VolumeSpec{SizeGiB: 1})).ID, "MY_ARN",
		me.ARN(), "ITS_ARN", other.ARN(), "ME", me.ID, "OTHER", other.ID,
	).Replace(call)
	reply := must(me.Client().PostForm("http://127.0.0.1/", must(url.ParseQuery("Version=2016-11-15&Action="+call))))
	defer reply.Body.Close()
	return !bytes.Contains(must(io.ReadAll(reply.Body)), []byte("UnauthorizedOperation"))
}

func TestOneMountsNeedsCount(t *testing.T) {
	s := must(settings.Parse([]byte(`
defaults: {strategy: attach, modify_adopted: true}
mounts: [/a, {path: /b, strategy: auto, modify_adopted: false, volume: {kms_key: alias/b, instance_tags: true}}]`)))
	want := iam.Node{Modify: true, InstanceTags: true, KMSKeys: []string{"alias/b"}, DefaultKey: true}
	if got := must(iam.NodeOf(s)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestKeysAreUsedOnlyThroughEC2(t *testing.T) {
	const key = "arn:aws:kms:us-east-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab"
	for _, onlyNamed := range []bool{false, true} {
		node := iam.Node{DefaultKey: true, OnlyNamedKeys: onlyNamed, KMSKeys: []string{ebs.ManagedKey}}
		policy := must(fakeaws.ParsePolicy(printed(must(node.Policy()))))
		for _, action := range []string{"kms:Decrypt", "kms:CreateGrant"} {
			for _, via := range [][]string{nil, {"s3.us-east-1.amazonaws.com"}, {"ec2.us-east-1.amazonaws.com"}} {
				context := map[string][]string{"kms:viaservice": via, "kms:grantisforawsresource": {"true"}}
				want := !onlyNamed && via != nil && strings.HasPrefix(via[0], "ec2.")
				if policy.Allows(fakeaws.Access{Action: action, Resource: key, Context: context}) != want {
					t.Errorf("%s through %q, with only named keys %t: want %t", action, via, onlyNamed, want)
				}
			}
		}
	}
}

func TestAKeyCannotWidenThePolicy(t *testing.T) {
	for _, key := range []string{"*", "alias/*", "arn:aws:kms:*:*:key/*", "${aws:userid}", "scratch", ""} {
		if _, err := (iam.Node{KMSKeys: []string{key}}).Policy(); err == nil {
			t.Errorf("%q was taken", key)
		}
	}
}

func TestTheServerScalesOnlyItsGroups(t *testing.T) {
	policy := must(fakeaws.ParsePolicy(printed(iam.Server{Warehouses: []iam.Warehouse{
		{Groups: "bi-{group}", Region: "us-east-1"}, {Groups: "a*{group}", MaxGroups: 200}, {Groups: "trial-{group}", ObserveOnly: true},
	}}.Policy())))
	for group, want := range map[string]bool{
		"us-east-1 bi-0": true, "us-east-1 bi-17": true, "us-west-2 bi-0": false, "us-east-1 bi-frontend": false,
		"us-west-2 a*199": true, "us-west-2 ab1": false, "us-east-1 trial-0": false,
	} {
		region, name, _ := strings.Cut(group, " ")
		arn := fmt.Sprintf("arn:aws:autoscaling:%s:%s:autoScalingGroup:1:autoScalingGroupName/%s", region, fakeaws.Account, name)
		if policy.Allows(fakeaws.Access{Action: "autoscaling:SetDesiredCapacity", Resource: arn}) != want {
			t.Errorf("%s: want %t", group, want)
		}
	}
}
