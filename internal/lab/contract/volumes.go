package contract

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"highwater/ebs"
	"highwater/lvm"
)

// volumes attaches and changes the suite's disks.
type volumes struct {
	t     *testing.T
	ctx   context.Context
	cloud *ebs.Client
	list  func() ([]lvm.Disk, error)
	made  int
}

func (v *volumes) must(err error) {
	v.t.Helper()
	if err != nil {
		v.t.Fatal(err)
	}
}

func (v *volumes) expect(holds bool, rule string, got any) {
	v.t.Helper()
	if !holds {
		v.t.Errorf("not so: %s; got %+v", rule, got)
	}
}

// await waits until a volume's disk has a size, or with zero, is gone.
func (v *volumes) await(id string, size int64) (d lvm.Disk) {
	v.t.Helper()
	v.retry(func() error {
		disks, err := v.list()
		d = lvm.Disk{}
		if i := slices.IndexFunc(disks, func(d lvm.Disk) bool { return d.Serial == ebs.Serial(id) }); i >= 0 {
			d = disks[i]
		}
		if d.Size != size {
			return fmt.Errorf("%s shows as %+v", id, d)
		}
		return err
	})
	return d
}

func (v *volumes) retry(try func() error) {
	v.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			v.must(err)
			return
		}
	}
}

func (v *volumes) attach(size int) lvm.Disk {
	v.t.Helper()
	v.made++
	order := ebs.Order{Token: fmt.Sprint("contract-", v.made), GiB: size, Spec: ebs.Spec{Type: "gp3"}, Tags: map[string]string{"Name": vg}}
	id, err := v.cloud.Create(v.ctx, order)
	v.must(err)
	v.retry(func() error { return v.cloud.Attach(v.ctx, id, fmt.Sprintf("/dev/xvdb%c", 'a'+v.made)) })
	return v.await(id, int64(size)*gib)
}

func (v *volumes) enlarge(d lvm.Disk, size int) lvm.Disk {
	v.t.Helper()
	v.must(v.cloud.Enlarge(v.ctx, ebs.IDOf(d.Serial), size))
	return v.await(ebs.IDOf(d.Serial), int64(size)*gib)
}

func (v *volumes) detach(d lvm.Disk) {
	v.t.Helper()
	v.must(v.cloud.Detach(v.ctx, ebs.IDOf(d.Serial)))
	v.await(ebs.IDOf(d.Serial), 0)
}
