package fakeaws_test

import (
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"highwater/internal/lab/fakeaws"
)

func TestFilters(t *testing.T) {
	simulate(t, fakeaws.Options{}, func(r *rig) {
		a, b := r.create(order("", "mount", "/data", "team", "x")), r.create(order("", "mount", "/d*ta"))
		c := r.attached("/dev/sdf")
		only := func(name string, values ...string) []types.Filter { return []types.Filter{where(name, values...)} }
		r.finds(only("tag:mount", "/data", "/data"), a)
		r.finds(only("tag:mount", "/DATA"))
		r.finds(only("tag:mount", "/d*"), a, b)
		r.finds(only("tag:mount", "/d?ta"), a, b)
		r.finds(only("tag:mount", `/d\*ta`), b)
		r.finds(only("tag:mount", "/d.t*"))
		r.finds(only("tag-key", "team"), a)
		r.finds(only("status", "available"), a, b)
		r.finds(only("volume-id", a, c, "vol-0"), a, c)
		r.finds(only("attachment.device", "/dev/sdf"), c)
		r.finds(only("attachment.delete-on-termination", "false"), c)
		r.finds([]types.Filter{where("attachment.instance-id", r.node.ID), where("size", "10")}, c)

		for want, in := range map[string]*ec2.DescribeVolumesInput{
			notFound:                 {VolumeIds: []string{a, "vol-0"}},
			badMix:                   {VolumeIds: []string{a}, MaxResults: aws.Int32(5)},
			badValue:                 {Filters: only("colour", "red")},
			"FilterLimitExceeded":    {Filters: only("volume-id", slices.Repeat([]string{a}, 201)...)},
			"InvalidPaginationToken": {NextToken: aws.String("7")},
		} {
			r.equal(code(r.api.DescribeVolumes(r.Context(), in)), want)
		}
	})
}

func TestPaging(t *testing.T) {
	simulate(t, fakeaws.Options{PageSize: 7}, func(r *rig) {
		for range 11 {
			r.create(order(""))
		}
		all, pages := r.list(&ec2.DescribeVolumesInput{})
		r.equal(pages, []int{7, 5})
		r.equal(len(slices.Compact(slices.Clone(all))), 12)
		_, pages = r.list(&ec2.DescribeVolumesInput{MaxResults: aws.Int32(5)})
		r.equal(pages, []int{5, 5, 2})
		r.equal(code(r.api.DescribeVolumes(r.Context(), &ec2.DescribeVolumesInput{MaxResults: aws.Int32(4)})), badValue)

		r.inject(fakeaws.EmptyPages, 0)
		again, pages := r.list(&ec2.DescribeVolumesInput{})
		r.equal(pages, []int{0, 7, 0, 5})
		r.equal(again, all)
		_, pages = r.list(&ec2.DescribeVolumesInput{VolumeIds: all})
		r.equal(pages, []int{12})
	})
}

func TestDescribeInstances(t *testing.T) {
	simulate(t, fakeaws.Options{}, func(r *rig) {
		n := r.launch(fakeaws.InstanceSpec{ENIs: 2, Tags: map[string]string{"pool": "etl"}})
		out, err := r.api.DescribeInstances(r.Context(), &ec2.DescribeInstancesInput{Filters: []types.Filter{where("tag:pool", "etl")}})
		r.ok(err)
		r.equal(len(out.Reservations), 1)
		in := out.Reservations[0].Instances[0]
		root := in.BlockDeviceMappings[0]
		r.equal([]any{*in.InstanceId, in.State.Name, in.Hypervisor, len(in.NetworkInterfaces), *root.DeviceName, *root.Ebs.DeleteOnTermination},
			[]any{n.node.ID, types.InstanceStateNameRunning, types.HypervisorTypeXen, 2, "/dev/xvda", true})
		r.equal(*r.describe(*root.Ebs.VolumeId).Size, int32(8))
		r.equal(n.detach(*root.Ebs.VolumeId), badState)
		n.hostSaw()

		n.node.Terminate()
		out, err = r.api.DescribeInstances(r.Context(), &ec2.DescribeInstancesInput{InstanceIds: []string{n.node.ID}})
		r.ok(err)
		r.equal(out.Reservations[0].Instances[0].State.Name, types.InstanceStateNameTerminated)
		r.equal(code(r.api.DescribeInstances(r.Context(), &ec2.DescribeInstancesInput{InstanceIds: []string{"i-0"}})),
			"InvalidInstanceID.NotFound")
	})
}

func TestDescribeInstanceTypes(t *testing.T) {
	simulate(t, fakeaws.Options{}, func(r *rig) {
		small := r.launch(fakeaws.InstanceSpec{Slots: 4})
		ask := func(r *rig, name types.InstanceType) []any {
			out, err := r.api.DescribeInstanceTypes(r.Context(), &ec2.DescribeInstanceTypesInput{InstanceTypes: []types.InstanceType{name}})
			r.ok(err)
			info := out.InstanceTypes[0]
			ebs := info.EbsInfo
			return []any{string(info.Hypervisor), string(ebs.AttachmentLimitType), int(*ebs.MaximumEbsAttachments),
				*ebs.EbsOptimizedInfo.BaselineThroughputInMBps}
		}
		r.equal(ask(r, "m5.large"), []any{"nitro", "shared", 27, 81.25})
		r.equal(ask(small, "m5.large"), []any{"nitro", "shared", 4, 81.25})
		r.equal(ask(r, "m7i.large"), []any{"nitro", "dedicated", 32, 81.25})
		r.equal(ask(r, "m4.large"), []any{"xen", "shared", 40, 56.25})
	})
}

func TestTokenBuckets(t *testing.T) {
	simulate(t, fakeaws.Options{Throttle: true}, func(r *rig) {
		other := r.launch(fakeaws.InstanceSpec{})
		drain := func(call func() string) (n int) {
			for n < 1000 && call() != "RequestLimitExceeded" {
				n++
			}
			return n
		}
		for _, c := range []struct {
			call          func(*rig) string
			burst, refill int
		}{
			{func(r *rig) string { return code(r.api.DescribeVolumes(r.Context(), nil)) }, 50, 10},
			{func(r *rig) string { return r.tryCreate(order("")) }, 100, 5},
			{func(r *rig) string { return r.attach("vol-0", "/dev/sdf") }, 50, 5},
			{func(r *rig) string { return r.state("vol-0") }, 100, 20},
		} {
			r.equal(drain(func() string { return c.call(r) }), c.burst)
			pass(time.Second)
			r.equal(drain(func() string { return c.call(other) }), c.refill)
		}
	})
}

func TestSeedDecidesIDs(t *testing.T) {
	first := func(seed uint64) string {
		cloud := fakeaws.New(fakeaws.Options{Seed: seed})
		defer cloud.Close()
		return cloud.Launch(fakeaws.InstanceSpec{}).ID
	}
	if a, again, b := first(1), first(1), first(2); a != again || a == b {
		t.Fatalf("seeds 1, 1 and 2 gave %s, %s and %s", a, again, b)
	}
}

func BenchmarkDescribeAmongAThousandInstances(b *testing.B) {
	cloud := fakeaws.New(fakeaws.Options{})
	defer cloud.Close()
	var node *fakeaws.Instance
	for range 1000 {
		node = cloud.Launch(fakeaws.InstanceSpec{})
		if _, err := node.AddVolume(fakeaws.VolumeSpec{SizeGiB: 1, Tags: map[string]string{"fleet": "all", "node": node.ID}}); err != nil {
			b.Fatal(err)
		}
	}
	api := newEC2(node.Client(), "http://ec2.invalid")
	in := &ec2.DescribeVolumesInput{Filters: []types.Filter{where("tag:fleet", "all"), where("tag:node", node.ID)}}
	for b.Loop() {
		if out, err := api.DescribeVolumes(b.Context(), in); err != nil || len(out.Volumes) != 1 {
			b.Fatal(out, err)
		}
	}
}
