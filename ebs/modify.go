package ebs

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Modification is the latest change to a volume. EC2 does not report earlier ones.
type Modification struct {
	GiB     int
	Started time.Time
	// Running means that the volume takes no other change yet. Its new size may be usable already.
	Running bool
	Failed  bool
}

// Enlarge starts to grow a volume in place, to an absolute size. A repeat fails with Modifying.
func (c *Client) Enlarge(ctx context.Context, id string, gib int) error {
	_, err := call(ctx, c, "ModifyVolume", c.ec2.ModifyVolume, func(Instance) *ec2.ModifyVolumeInput {
		return &ec2.ModifyVolumeInput{VolumeId: &id, Size: aws.Int32(int32(gib))}
	})
	return err
}

// Modifications reads the latest change of each volume that has had one. It asks by filter, because asking
// by ID fails for a volume that has had none.
func (c *Client) Modifications(ctx context.Context, ids []string) (map[string]Modification, error) {
	const action = "DescribeVolumesModifications"
	latest := map[string]Modification{}
	var next *string
	for range maxPages {
		out, err := call(ctx, c, action, c.ec2.DescribeVolumesModifications, func(Instance) *ec2.DescribeVolumesModificationsInput {
			return &ec2.DescribeVolumesModificationsInput{Filters: []types.Filter{{Name: aws.String("volume-id"), Values: ids}}, NextToken: next}
		})
		if err != nil {
			return nil, err
		}
		for _, m := range out.VolumesModifications {
			failed := m.ModificationState == types.VolumeModificationStateFailed
			latest[aws.ToString(m.VolumeId)] = Modification{
				GiB: int(aws.ToInt32(m.TargetSize)), Started: aws.ToTime(m.StartTime),
				Running: !failed && m.ModificationState != types.VolumeModificationStateCompleted, Failed: failed,
			}
		}
		if next = out.NextToken; aws.ToString(next) == "" {
			return latest, nil
		}
	}
	return nil, &Error{action, NoAnswer, errors.New("the pages do not end")}
}

// Enlargeable says whether a volume's kind allows growth in place. The root volume is never touched.
func (v Volume) Enlargeable() bool {
	return v.Spec.Type != "standard" && KernelName(v.Device) != "/dev/xvda"
}

// WorthGiB is the smallest volume worth an attachment slot on a mount of this size: one whose capacity costs as much as its
// provisioned IOPS and throughput, or a gp2 that is large enough to be fast. It never more than doubles the mount.
func (s Spec) WorthGiB(mountGiB int) int {
	t, _ := typeOf(s.Type)
	if s.Type == "gp2" {
		return min(mountGiB, gp2FullSpeed)
	}
	return min(mountGiB, int(s.MonthlyCost(0)/t.perGiB))
}
