package ebs_test

import (
	"slices"
	"testing"

	"highwater/ebs"
	"highwater/internal/lab/fakeaws"
)

func TestEverySlotThatLimitsPromisesCanBeUsed(t *testing.T) {
	for _, c := range []struct {
		kind        string
		enis, slots int
	}{{"m5.large", 1, 27}, {"m5.large", 3, 25}, {"r5d.large", 1, 26}, {"m7i.large", 3, 32}, {"m4.large", 3, 39}} {
		simulate(t, fakeaws.Options{}, fakeaws.InstanceSpec{Type: c.kind, ENIs: c.enis}, func(r *rig) {
			xen := c.kind == "m4.large"
			for range 2 {
				limits, err := r.client.Limits(r.Context())
				r.ok(err)
				r.equal([]any{limits.Slots, limits.Xen, limits.Bandwidth > 50e6 && limits.Bandwidth < 2e9}, []any{c.slots, xen, true})
			}
			r.equal(r.cloud.Calls()["DescribeInstanceTypes"], 1)
			var taken []string
			for range c.slots - 1 { // the root volume has one
				name, err := ebs.FreeName(taken, "")
				r.ok(err)
				r.attach(name)
				taken = append(taken, name)
			}
			if !xen { // where one is kept spare
				r.fails(r.client.Attach(r.Context(), r.create(r.order()), "/dev/sdz"), ebs.NoSlot)
			}
		})
	}
}

func TestSpotNotice(t *testing.T) {
	plainly(t, func(r *rig) {
		for _, want := range []bool{false, true} {
			ending, err := r.client.Ending(r.Context())
			r.ok(err)
			r.equal(ending, want)
			r.node.SpotNotice()
		}
		r.inject(fakeaws.MetadataDown)
		_, err := r.client.Ending(r.Context())
		r.fails(err, ebs.NoMetadata)
	})
}

func TestFreeName(t *testing.T) {
	for _, c := range []struct {
		taken      []string
		last, want string
	}{
		{[]string{"/dev/xvda", "/dev/sdb", "/dev/nvme0n1", ""}, "", "/dev/xvdba"},
		{[]string{"xvdba", "/dev/sdbb", "/dev/xvdbc1"}, "", "/dev/xvdbd"},
		{nil, "/dev/xvdbz", "/dev/xvdca"},
		{[]string{"/dev/xvdba"}, "/dev/xvdcz", "/dev/xvdbb"},
	} {
		if got, err := ebs.FreeName(c.taken, c.last); got != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
	var taken []string
	name, err := ebs.FreeName(nil, "")
	for ; err == nil && !slices.Contains(taken, name); name, err = ebs.FreeName(taken, name) {
		taken = append(taken, name)
	}
	if ebs.KindOf(err) != ebs.NoSlot {
		t.Errorf("after %d names came %q, %v", len(taken), name, err)
	}
}

func TestSerials(t *testing.T) {
	const id = "vol-0123456789abcdef0"
	for serial, want := range map[string]string{
		ebs.Serial(id): id, "vol0123456789abcdef0": id, "": "", "vol": "", "volume1": "", "AWS1A2B3C": "",
	} {
		if got := ebs.IDOf(serial); got != want {
			t.Errorf("%q: got %q, want %q", serial, got, want)
		}
	}
}
