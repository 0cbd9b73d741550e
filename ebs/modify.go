package ebs

import (
	"context"
	"fmt"
	"strings"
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
	err := eachPage(action, func(token *string) (*string, error) {
		out, err := call(ctx, c, action, c.ec2.DescribeVolumesModifications, func(Instance) *ec2.DescribeVolumesModificationsInput {
			return &ec2.DescribeVolumesModificationsInput{Filters: []types.Filter{{Name: aws.String("volume-id"), Values: ids}}, NextToken: token}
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
		return out.NextToken, nil
	})
	if err != nil {
		return nil, err
	}
	return latest, nil
}

// Fixed is why a volume's kind rules out growth in place, or is empty.
func (v Volume) Fixed() string {
	switch {
	case v.Spec.Type == "standard":
		return "is a magnetic volume, which EC2 cannot enlarge"
	case v.MultiAttach:
		return "has Multi-Attach, so other instances may use it"
	}
	return ""
}

// EnlargeStatement is the narrowest IAM statement that lets an instance enlarge a volume.
func (i Instance) EnlargeStatement(volumeID string) string {
	arn := strings.TrimSuffix(i.ARN(), "instance/"+i.ID) + "volume/" + volumeID
	return fmt.Sprintf(`{"Effect": "Allow", "Action": "ec2:ModifyVolume", "Resource": %q}`, arn)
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
