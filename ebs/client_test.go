package ebs_test

import (
	"maps"
	"strings"
	"testing"

	"highwater/ebs"
	"highwater/internal/lab/fakeaws"
)

func TestAVolumesLife(t *testing.T) {
	simulate(t, fakeaws.Options{}, fakeaws.InstanceSpec{Zone: "us-east-1b"}, func(r *rig) {
		ctx, c, o := r.Context(), r.client, r.order()
		o.Spec = ebs.Spec{Type: "gp3", IOPS: 4000, Throughput: 250, Encrypted: true, KMSKey: fakeaws.DefaultKMSKey}
		id := r.create(o)
		v := r.volume(id)
		r.equal(v, ebs.Volume{ID: id, GiB: 10, Spec: o.Spec, Tags: o.Tags, Zone: "us-east-1b", Created: v.Created})
		r.equal([]bool{v.MadeBy(r.node.ID), v.MadeBy("i-other")}, []bool{true, false})

		r.ok(c.Attach(ctx, id, "/dev/xvdba"))
		v = r.volume(id)
		r.equal([]any{v.Device, v.Attached}, []any{"/dev/xvdba", false})
		settle()
		r.equal(r.volume(id).Attached, true)
		for _, on := range []bool{true, false} {
			r.ok(c.SetDeleteOnTermination(ctx, v, on))
			r.equal(r.volume(id).DeleteOnTermination, on)
		}
		r.ok(c.MarkKept(ctx, id))
		r.equal(r.volume(id).Tags[ebs.TagLifecycle], ebs.Keep)

		for range 2 {
			r.ok(c.Detach(ctx, id))
			settle()
		}
		r.equal(r.volume(id).Device, "")
		r.ok(c.Delete(ctx, id))
		r.equal(len(r.ids(c.Bought(ctx))), 0)
		r.equal(len(r.cloud.Volumes()), 0)
	})
}

func TestALostReplyCostsNoSecondVolume(t *testing.T) {
	plainly(t, func(r *rig) {
		o := r.order()
		r.inject(fakeaws.LostReply)
		_, err := r.client.Create(r.Context(), o)
		r.fails(err, ebs.NoAnswer)
		r.cloud.ClearFaults()
		found, err := r.client.ByToken(r.Context(), o.Token)
		r.ok(err)
		for range 10 { // the order of a map's tags must not matter
			r.equal(r.create(o), found.ID)
		}
		r.equal(r.cloud.Created(), 1)
	})
}

func TestEachFaultHasItsKindAndIsNotRetried(t *testing.T) {
	for fault, want := range map[fakeaws.FaultKind]ebs.Kind{
		fakeaws.Throttle: ebs.Throttled, fakeaws.ServerError: ebs.NoAnswer, fakeaws.Hang: ebs.NoAnswer, fakeaws.Late: ebs.NoAnswer,
		fakeaws.Denied: ebs.Denied, fakeaws.ExpiredCredentials: ebs.NoCredentials, fakeaws.Quota: ebs.Quota,
		fakeaws.NoCapacity: ebs.NoCapacity, fakeaws.SpentToken: ebs.SpentToken,
	} {
		plainly(t, func(r *rig) {
			r.inject(fault)
			_, err := r.client.Create(r.Context(), r.order())
			r.fails(err, want)
			r.equal(r.observed, []string{"CreateVolume:" + string(want)})
			r.equal(r.cloud.Calls(), map[string]int{"CreateVolume": 1})
			r.equal(strings.HasPrefix(err.Error(), "CreateVolume: "), true)
		})
	}
}

func TestRefusalsHaveTheirKinds(t *testing.T) {
	simulate(t, fakeaws.Options{}, fakeaws.InstanceSpec{Slots: 2}, func(r *rig) {
		ctx, c := r.Context(), r.client
		young, err := c.Create(ctx, r.order())
		r.ok(err)
		r.fails(c.Attach(ctx, young, "/dev/xvdba"), ebs.WrongState)
		held := r.attach("/dev/xvdba")
		r.fails(c.Attach(ctx, held, "/dev/xvdbb"), ebs.InUse)
		r.fails(c.Delete(ctx, held), ebs.InUse)
		r.fails(c.Attach(ctx, young, "/dev/xvdba"), ebs.NameTaken)
		r.fails(c.Attach(ctx, young, "/dev/xvdbb"), ebs.NoSlot)
		r.fails(c.Attach(ctx, young, "/dev/nonsense"), ebs.Refused)
		r.fails(c.SetDeleteOnTermination(ctx, ebs.Volume{ID: young, Device: "/dev/xvdbb"}, true), ebs.WrongState)
		r.fails(c.Delete(ctx, "vol-00000000000000000"), ebs.NotFound)
	})
}

func TestWithoutMetadataNothingIsSentUntilItIsBack(t *testing.T) {
	plainly(t, func(r *rig) {
		r.inject(fakeaws.MetadataDown)
		_, err := r.client.Create(r.Context(), r.order())
		r.fails(err, ebs.NoMetadata)
		r.cloud.ClearFaults()
		self, err := r.client.Instance(r.Context())
		r.ok(err)
		r.equal(self, ebs.Instance{ID: r.node.ID, Type: "m5.large", Zone: fakeaws.Zone, Region: fakeaws.Region, Account: fakeaws.Account})

		r.inject(fakeaws.MetadataDown)
		_, err = r.client.Create(r.Context(), r.order())
		r.fails(err, ebs.NoCredentials)
		r.equal(len(r.cloud.Calls()), 0)
		r.cloud.ClearFaults()
		r.create(r.order())
	})
}

func TestRefusedCredentialsAreFetchedAgain(t *testing.T) {
	plainly(t, func(r *rig) {
		r.inject(fakeaws.ExpiredCredentials)
		_, err := r.client.Bought(r.Context())
		r.fails(err, ebs.NoCredentials)
		r.cloud.ClearFaults()
		before := r.node.MetadataCalls()
		r.create(r.order())
		r.equal(r.node.MetadataCalls() > before, true)
	})
}

func TestListingsFollowEveryPageOldestFirst(t *testing.T) {
	simulate(t, fakeaws.Options{PageSize: 2}, fakeaws.InstanceSpec{}, func(r *rig) {
		launch(r.T, r.cloud, fakeaws.InstanceSpec{}).attach("/dev/xvdba")
		var attached []string
		for _, letter := range "abcde" {
			attached = append(attached, r.attach("/dev/xvdb"+string(letter)))
		}
		loose := r.create(r.order())
		for range 2 {
			r.equal(r.ids(r.client.Attached(r.Context()))[1:], attached) // after the root volume
			r.equal(r.ids(r.client.Bought(r.Context())), append(attached, loose))
			r.equal(r.volume(loose).ID, loose)
			r.inject(fakeaws.EmptyPages)
		}
		r.cloud.Intercept(func(_ string, after bool) {
			if after {
				r.inject(fakeaws.Throttle)
			}
		})
		part, err := r.client.Bought(r.Context())
		r.fails(err, ebs.Throttled)
		r.equal(len(part), 0)
	})
}

func TestAnotherInstancesVolumeIsNeverDetached(t *testing.T) {
	plainly(t, func(r *rig) {
		other := launch(r.T, r.cloud, fakeaws.InstanceSpec{})
		id := other.attach("/dev/xvdba")
		r.ok(r.client.Detach(r.Context(), id))
		settle()
		v := r.volume(id)
		r.equal([]any{v.Elsewhere, v.Attached, v.Device, other.volume(id).Attached}, []any{true, false, "", true})
	})
}

func TestTagsStayText(t *testing.T) {
	plainly(t, func(r *rig) {
		tags := map[string]string{
			"team:name": "a,b=c", "Größe 大": "données 🙂", "empty": "", "x&y=1": `<b>"+%20&amp;`, " padded ": " * ",
			strings.Repeat("é", 127): strings.Repeat("大", ebs.MaxTagValue),
		}
		for key, value := range tags {
			r.ok(ebs.CheckTag(key, value))
		}
		o := r.order()
		maps.Copy(o.Tags, tags)
		r.equal(r.volume(r.create(o)).Tags, o.Tags)
		r.equal(r.cloud.Volumes()[0].Tags, o.Tags)
	})
	for key, value := range map[string]string{
		"": "", "AWS:x": "", ebs.TagManaged: "", strings.Repeat("k", 129): "", "k": strings.Repeat("v", 257),
	} {
		if ebs.CheckTag(key, value) == nil {
			t.Errorf("%q=%q was accepted", key, value)
		}
	}
}

func TestDryRunsChangeNothing(t *testing.T) {
	plainly(t, func(r *rig) {
		volumes := []string{r.attach("/dev/xvdba"), r.create(r.order()), "vol-00000000000000000"}
		before := r.cloud.Volumes()
		probe := func(want ebs.Kind) {
			r.fails(r.client.ProbeCreate(r.Context(), r.order()), want)
			for _, action := range ebs.VolumeActions() {
				for _, id := range volumes {
					r.fails(r.client.ProbeAction(r.Context(), action, id), want)
				}
			}
		}
		probe("")
		r.inject(fakeaws.Denied)
		probe(ebs.Denied)
		settle()
		r.equal(r.cloud.Volumes(), before)
	})
}
