package fakeaws_test

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"highwater/internal/lab/fakeaws"
)

func TestLifeOfAVolume(t *testing.T) {
	simulate(t, fakeaws.Options{}, func(r *rig) {
		in := order("", "owner", "<me & you>")
		in.Encrypted = aws.Bool(true)
		id := r.create(in)
		r.equal(regexp.MustCompile(`^vol-[0-9a-f]{17}$`).MatchString(id), true)
		r.equal(r.attach(id, "/dev/sdf"), badState)
		r.equal(r.remove(id), badState)
		r.turns(r.state, id, "creating", 1500*time.Millisecond, "available")
		r.equal(r.detach(id), badState)

		r.equal(r.attach(id, "/dev/sdf"), "")
		r.equal(r.attach(id, "/dev/sdg"), "VolumeInUse")
		r.equal(r.describe(id).State, types.VolumeStateInUse)
		r.turns(r.state, id, "attaching", 2*time.Second, "attached")
		r.equal(r.cloud.Volumes(), []fakeaws.Volume{{
			ID: id, SizeGiB: 10, State: "in-use", Type: "gp3", IOPS: 3000, Throughput: 125, Encrypted: true, KMSKey: fakeaws.DefaultKMSKey,
			Tags: map[string]string{"owner": "<me & you>"}, Instance: r.node.ID, Device: "/dev/sdf", Attachment: "attached",
		}})
		v := r.describe(id)
		r.equal([]any{*v.Size, *v.Iops, *v.Throughput, *v.KmsKeyId, *v.Tags[0].Value, *v.Attachments[0].Device, *v.Attachments[0].InstanceId},
			[]any{int32(10), int32(3000), int32(125), fakeaws.DefaultKMSKey, "<me & you>", "/dev/sdf", r.node.ID})
		r.equal(time.Since(*v.CreateTime), 3500*time.Millisecond)

		r.equal(r.remove(id), "VolumeInUse")
		r.equal(r.launch(fakeaws.InstanceSpec{}).detach(id), "InvalidAttachment.NotFound")
		r.equal(r.detach(id), "")
		r.turns(r.state, id, "detaching", time.Second, "available")
		r.equal(r.remove(id), "")
		r.equal(r.cloud.Volumes(), []fakeaws.Volume{})
		r.turns(r.state, id, "deleting", time.Second, notFound)
		r.equal(r.remove(id), notFound)
		r.hostSaw("plug /dev/sdf 10", "unplug /dev/sdf", "erase")
		r.equal([]int{r.cloud.Created(), r.cloud.Calls()["DetachVolume"], r.node.Calls()["DetachVolume"]}, []int{1, 3, 2})
	})
}

func TestDelaysAreSettable(t *testing.T) {
	simulate(t, fakeaws.Options{Delays: fakeaws.Delays{Create: time.Minute, Attach: -1}}, func(r *rig) {
		id := r.create(order(""))
		r.turns(r.state, id, "creating", time.Minute, "available")
		r.equal(r.attach(id, "/dev/sdf"), "")
		pass(0)
		r.equal(r.state(id), "attached")
	})
}

func TestTypeLimits(t *testing.T) {
	set := func(n int32) *int32 {
		if n == 0 {
			return nil
		}
		return &n
	}
	simulate(t, fakeaws.Options{}, func(r *rig) {
		for _, c := range []struct {
			kind                   types.VolumeType
			size, iops, throughput int32
			want                   string
		}{
			{"gp3", 1, 3000, 750, ""}, {"gp3", 65536, 80000, 2000, ""}, {"gp3", 65537, 0, 0, badValue}, {"gp3", 0, 0, 0, "MissingParameter"},
			{"gp3", 10, 2999, 0, badValue}, {"gp3", 10, 5001, 0, badValue}, {"gp3", 10, 0, 751, badValue}, {"gp3", 10, 0, 124, badValue},
			{"gp2", 16385, 0, 0, badValue}, {"gp2", 10, 100, 0, badMix}, {"gp2", 10, 0, 125, badMix},
			{"io1", 4, 200, 0, ""}, {"io1", 4, 201, 0, badValue}, {"io1", 4, 0, 0, badMix}, {"io1", 3, 100, 0, badValue},
			{"io2", 4, 4000, 0, ""}, {"io2", 4, 4001, 0, badMix}, {"io2", 1000, 256001, 0, badMix},
			{"st1", 125, 0, 0, ""}, {"sc1", 124, 0, 0, badValue}, {"standard", 1025, 0, 0, badValue}, {"gp9", 1, 0, 0, "UnknownVolumeType"},
		} {
			in := order("")
			in.VolumeType, in.Size, in.Iops, in.Throughput = c.kind, set(c.size), set(c.iops), set(c.throughput)
			if got := r.tryCreate(in); got != c.want {
				r.Errorf("%+v: got %q", c, got)
			}
		}
		in := order("")
		in.VolumeType, in.Size = "", aws.Int32(200)
		v := r.describe(r.create(in))
		r.equal([]any{v.VolumeType, *v.Iops, v.Throughput == nil}, []any{types.VolumeTypeGp2, int32(600), true})
	})
}

func TestCreateParameters(t *testing.T) {
	simulate(t, fakeaws.Options{EncryptByDefault: true}, func(r *rig) {
		in := order("")
		in.AvailabilityZoneId = aws.String("use1-az2")
		r.equal(r.tryCreate(in), badMix)
		in.AvailabilityZone, in.KmsKeyId = nil, aws.String("alias/data")
		r.equal(r.tryCreate(in), "InvalidParameterDependency")
		in.KmsKeyId = nil
		id := r.create(in)
		r.equal(*r.describe(id).Encrypted, true)
		pass(time.Minute)
		r.equal(r.attach(id, "/dev/sdf"), "InvalidVolume.ZoneMismatch")
	})
}

func TestDryRun(t *testing.T) {
	simulate(t, fakeaws.Options{}, func(r *rig) {
		in := order("")
		in.DryRun = aws.Bool(true)
		r.equal(r.tryCreate(in), "DryRunOperation")
		in.Iops = aws.Int32(1000000)
		r.equal(r.tryCreate(in), badValue)
		id := r.available()
		r.equal(code(r.api.DeleteVolume(r.Context(), &ec2.DeleteVolumeInput{VolumeId: &id, DryRun: in.DryRun})), "DryRunOperation")
		r.equal([]any{r.state(id), r.cloud.Created()}, []any{"available", 1})
		r.equal(code(r.api.DescribeVpcs(r.Context(), nil)), "InvalidAction")
	})
}

func TestClientTokens(t *testing.T) {
	simulate(t, fakeaws.Options{}, func(r *rig) {
		id := r.create(order("a"))
		pass(time.Minute)
		again, err := r.api.CreateVolume(r.Context(), order("a"))
		r.ok(err)
		r.equal([]any{*again.VolumeId, again.State, r.cloud.Created()}, []any{id, types.VolumeStateAvailable, 1})
		r.equal(r.tryCreate(order("a", "other", "tags")), mismatch)
		r.equal(r.create(order("A")) == id, false)
		r.equal(r.tryCreate(order(strings.Repeat("x", 65))), badValue)

		r.equal(r.remove(id), "")
		pass(12*time.Hour - 2*time.Minute)
		r.equal(r.tryCreate(order("a")), mismatch)
		pass(time.Minute)
		r.equal(r.create(order("a")) == id, false)
	})
}

func TestStorageQuota(t *testing.T) {
	simulate(t, fakeaws.Options{QuotaGiB: 20}, func(r *rig) {
		r.create(order("a"))
		r.equal(r.tryCreate(order("a")), "VolumeLimitExceeded")
		r.equal(r.cloud.Created(), 1)
	})
}

func TestTagRules(t *testing.T) {
	simulate(t, fakeaws.Options{}, func(r *rig) {
		var fifty []string
		for n := range 50 {
			fifty = append(fifty, strconv.Itoa(n), "")
		}
		id := r.create(order("", fifty...))
		r.equal(r.tryCreate(order("", append(fifty, "more", "")...)), "TagLimitExceeded")
		r.equal(r.tryCreate(order("", strings.Repeat("é", 128), strings.Repeat("é", 256))), "")
		for _, bad := range [][]string{
			{"aws:x", ""}, {"", "v"}, {strings.Repeat("k", 129), ""}, {"k", strings.Repeat("v", 257)}, {"k", "1", "k", "2"},
		} {
			r.equal(r.tryCreate(order("", bad...)), badValue)
		}

		tag := func(key string, ids ...string) string {
			return code(r.api.CreateTags(r.Context(), &ec2.CreateTagsInput{Resources: ids, Tags: tags(key, "new")}))
		}
		r.equal(tag("more", id), "TagLimitExceeded")
		r.equal(tag("1", id, "vol-0"), notFound)
		r.equal(tag("2", id, r.node.ID), "")
		r.finds([]types.Filter{where("tag:1", "new")})
		r.finds([]types.Filter{where("tag:2", "new")}, id)

		out, err := r.api.DescribeTags(r.Context(), &ec2.DescribeTagsInput{Filters: []types.Filter{where("resource-id", r.node.ID)}})
		r.ok(err)
		r.equal(out.Tags, []types.TagDescription{
			{Key: aws.String("2"), Value: aws.String("new"), ResourceId: &r.node.ID, ResourceType: "instance"},
		})
		out, err = r.api.DescribeTags(r.Context(), &ec2.DescribeTagsInput{Filters: []types.Filter{where("tag:2", "new")}})
		r.ok(err)
		r.equal(len(out.Tags), 2)
	})
}

func TestDeviceNames(t *testing.T) {
	simulate(t, fakeaws.Options{}, func(r *rig) {
		r.attached("/dev/sdf")
		for device, want := range map[string]string{
			"/dev/xvdf": "", "/dev/xvdaa": "", "/dev/xvddx": "", "/dev/sdf": badValue, "/dev/xvda": badValue,
			"/dev/xvddy": badValue, "/dev/sdg1": badValue, "/dev/sdaa": badValue, "/dev/nvme1n1": badValue,
		} {
			r.equal(device+r.attach(r.available(), device), device+want)
		}
		xen := r.launch(fakeaws.InstanceSpec{Type: "m4.large"})
		xen.attached("/dev/sdf")
		r.equal(xen.attach(r.available(), "/dev/xvdf"), badValue)
	})
}

func TestSlots(t *testing.T) {
	simulate(t, fakeaws.Options{}, func(r *rig) {
		for _, c := range []struct {
			spec fakeaws.InstanceSpec
			free int
		}{
			{fakeaws.InstanceSpec{}, 26}, {fakeaws.InstanceSpec{ENIs: 3}, 24}, {fakeaws.InstanceSpec{Slots: 3}, 2},
			{fakeaws.InstanceSpec{Type: "m7i.large", ENIs: 3}, 31}, {fakeaws.InstanceSpec{Type: "r5d.large"}, 25},
			{fakeaws.InstanceSpec{Type: "m4.large", ENIs: 3}, 39},
		} {
			n := r.launch(c.spec)
			for range c.free - 1 {
				_, err := n.node.AddVolume(fakeaws.VolumeSpec{SizeGiB: 1})
				r.ok(err)
			}
			first, second := r.available(), r.available()
			r.equal(n.attach(first, "/dev/xvdaa"), "")
			r.equal(n.attach(second, "/dev/xvdab"), "AttachmentLimitExceeded")
		}
	})
}

func TestDeleteOnTermination(t *testing.T) {
	simulate(t, fakeaws.Options{}, func(r *rig) {
		flag := func(id string) bool { return *r.describe(id).Attachments[0].DeleteOnTermination }
		kept := r.attached("/dev/sdf")
		r.equal(flag(kept), false)
		r.equal(r.setFlag(kept, "/dev/sdg", nil), "InvalidInstanceAttributeValue")
		r.equal(r.setFlag(kept, "/dev/sdf", nil), "")
		r.equal(flag(kept), true)
		r.equal(r.setFlag(kept, "/dev/sdf", aws.Bool(false)), "")
		r.equal(flag(kept), false)
		r.ok(r.cloud.SetDeleteOnTermination(kept, true))
		r.equal(flag(kept), true)

		r.equal(r.detach(kept), "")
		pass(time.Minute)
		r.equal(r.cloud.SetDeleteOnTermination(kept, true) != nil, true)
		r.equal(r.attach(kept, "/dev/sdf"), "")
		r.equal(r.setFlag(kept, "/dev/sdf", nil), "InvalidInstanceAttributeValue")
		pass(time.Minute)
		r.equal(flag(kept), false)

		doomed, err := r.node.AddVolume(fakeaws.VolumeSpec{SizeGiB: 5, DeleteOnTermination: true})
		r.ok(err)
		r.equal([]any{doomed.Device, r.state(doomed.ID), r.cloud.Created()}, []any{"/dev/sdg", "attached", 1})
		r.node.Terminate()
		pass(time.Minute)
		r.equal(r.state(kept), noReply)
		r.api = newEC2(r.cloud.Client(), "http://ec2.invalid")
		r.finds(nil, kept)
		r.equal(r.attach(kept, "/dev/sdf"), badState)
		r.hostSaw("plug /dev/sdf 10", "unplug /dev/sdf", "plug /dev/sdf 10", "plug /dev/sdg 5", "erase")
	})
}

func TestModify(t *testing.T) {
	simulate(t, fakeaws.Options{}, func(r *rig) {
		id := r.attached("/dev/sdf")
		r.equal(r.modification(id), "InvalidVolumeModification.NotFound")
		r.equal(r.resize(id, 9), badValue)
		start := time.Now()
		r.equal(r.resize(id, 12), "")
		r.equal([]int{int(*r.describe(id).Size), r.cloud.Volumes()[0].SizeGiB}, []int{12, 10})
		r.turns(r.modification, id, "modifying", 2*time.Second, "optimizing")
		r.equal(r.cloud.Volumes()[0].SizeGiB, 12)
		r.equal(r.resize(id, 30), "IncorrectModificationState")
		r.turns(r.modification, id, "optimizing", 5*time.Minute, "completed")

		for range 3 {
			r.equal(r.resize(id, 512), "")
			r.turns(r.modification, id, "optimizing", 3*time.Hour+2*time.Second, "completed")
		}
		pass(time.Until(start.Add(24*time.Hour - time.Second)))
		r.equal(r.resize(id, 600), "VolumeModificationRateExceeded")
		pass(time.Second)
		r.equal(r.resize(id, 600), "")
		r.hostSaw("plug /dev/sdf 10", "resize 12", "resize 512")
	})
}

func TestUnplugWaitsForASlowPlug(t *testing.T) {
	simulate(t, fakeaws.Options{}, func(r *rig) {
		r.host.takes = time.Minute
		id := r.attached("/dev/sdf")
		r.equal(r.state(id), "attaching")
		r.equal(r.detach(id), "")
		r.turns(r.state, id, "detaching", 52*time.Second, "available")
		r.hostSaw("plug /dev/sdf 10", "unplug /dev/sdf")
	})
}

func TestHostFailures(t *testing.T) {
	simulate(t, fakeaws.Options{}, func(r *rig) {
		id := r.attached("/dev/sdf")
		r.ok(r.cloud.HostErr())
		r.host.err = errors.New("no guest")
		r.equal(r.resize(id, 20)+r.detach(id), "")
		r.equal(r.state(r.attached("/dev/sdg")), "attaching")
		r.equal([]string{r.state(id), r.modification(id)}, []string{"busy", "failed"})
		r.equal(errors.Is(r.cloud.HostErr(), r.host.err), true)
	})
}
