//go:build guest

package scenarios

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/labtest"
)

// operator is a client of the stand-in, from outside the instance.
func (n node) operator() *ec2.Client {
	return ec2.New(ec2.Options{
		Region: fakeaws.Region, Credentials: aws.AnonymousCredentials{},
		BaseEndpoint: aws.String("http://127.0.0.1"), HTTPClient: n.Cloud.Client(),
	})
}

func (n node) awaitSnapshots() {
	n.Eventually("the snapshots are complete", func() bool {
		out, err := n.operator().DescribeSnapshots(n.t.Context(), &ec2.DescribeSnapshotsInput{
			Filters: []types.Filter{{Name: aws.String("status"), Values: []string{"pending", "error"}}},
		})
		return err == nil && len(out.Snapshots) == 0
	})
}

// snapshotAll snapshots every volume but the root, as one set.
func (n node) snapshotAll() []types.SnapshotInfo {
	set, err := n.operator().CreateSnapshots(n.t.Context(), &ec2.CreateSnapshotsInput{
		InstanceSpecification: &types.InstanceSpecification{InstanceId: &n.Instance.ID, ExcludeBootVolume: aws.Bool(true)},
		CopyTagsFromSource:    types.CopyTagsFromSourceVolume,
	})
	n.must(err)
	n.awaitSnapshots()
	return set.Snapshots
}

// restore attaches a new volume for each snapshot.
func (n node) restore(set []types.SnapshotInfo) {
	ctx := n.t.Context()
	for i, s := range set {
		v, err := n.operator().CreateVolume(ctx, &ec2.CreateVolumeInput{
			SnapshotId: s.SnapshotId, AvailabilityZone: aws.String(fakeaws.Zone), VolumeType: types.VolumeTypeGp3,
		})
		n.must(err)
		n.Eventually("the volume is attached", func() bool {
			_, err := n.operator().AttachVolume(ctx, &ec2.AttachVolumeInput{
				VolumeId: v.VolumeId, InstanceId: &n.Instance.ID, Device: aws.String("/dev/sd" + string(rune('f'+i))),
			})
			return err == nil
		})
		n.Device(*v.VolumeId)
	}
}

func TestBackupAndRestore(t *testing.T) {
	n, ctx := start(t), t.Context()
	first := n.handMake("db", "/data", fakeaws.VolumeSpec{SizeGiB: 4, Tags: map[string]string{"backup": "daily"}}, "100%FREE")
	_, err := n.operator().CreateSnapshot(ctx, &ec2.CreateSnapshotInput{VolumeId: &first})
	n.must(err)
	n.awaitSnapshots()

	if out := n.ctl("adopt", "/data"); !strings.Contains(out, "only in place") || !strings.Contains(out, "modify_adopted is now on") {
		t.Errorf("adopt says:\n%s", out)
	}
	n.ctl("expand", "/data", "--by", "1GiB")
	n.refused("in place now", "expand", "/data", "--by", "1GiB")
	if out := n.ctl("status"); n.Cloud.Created() != 0 || n.volume(first).SizeGiB != 5 || !strings.Contains(out, "snapshots of "+first) {
		t.Errorf("%+v\n%s", n.Cloud.Volumes(), out)
	}

	n.ctl("adopt", "/data", "--set", "strategy=attach")
	n.ctl("expand", "/data", "--by", "2GiB")
	n.refused("one volume at a time", "doctor")

	// The steps of docs/backups.md. The last file lies on the second volume.
	n.Sh(`agentctl pause; fallocate -l 5G /data/filler; head -c 20M /dev/urandom >/data/last; cksum /data/last >/root/sum
		sync; rm /data/filler`)
	w := n.Write(labtest.Load{Dir: "/data", Rate: mib / 2, FileSize: mib / 4})
	n.Eventually("the writer has synced a file", func() bool { return w.Tally().Files > 0 })
	set := n.snapshotAll()
	w.Stop()
	n.ctl("doctor")

	n.Relaunch()
	n.restore(set)
	n.Sh(`vgchange -ay; mount /dev/db/lv /data; cksum /data/last | cmp - /root/sum; agentctl adopt /data; agentctl expand /data --by 1GiB`)
	if m := n.mount("/data"); len(set) != 2 || len(m.Volumes) != 3 {
		t.Errorf("%d snapshots gave %+v", len(set), m)
	}
}
