package ebs

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Snapshot is one of a volume.
type Snapshot struct {
	Volume  string
	Started time.Time
	// image is the start of the description of one that was taken for an AMI, up to the AMI's ID.
	image string
}

// Together says whether two snapshots were taken as one set, at one moment.
func (s Snapshot) Together(other Snapshot) bool {
	return s.Started.Equal(other.Started) || s.image != "" && s.image == other.image
}

// Snapshots lists this account's snapshots of the volumes, newest first, without those that have failed.
func (c *Client) Snapshots(ctx context.Context, volumeIDs []string) (list []Snapshot, err error) {
	const action = "DescribeSnapshots"
	err = eachPage(action, func(token *string) (*string, error) {
		out, err := call(ctx, c, action, c.ec2.DescribeSnapshots, func(Instance) *ec2.DescribeSnapshotsInput {
			return &ec2.DescribeSnapshotsInput{
				OwnerIds: []string{"self"}, Filters: []types.Filter{{Name: aws.String("volume-id"), Values: volumeIDs}}, NextToken: token,
			}
		})
		if err != nil {
			return nil, err
		}
		for _, s := range out.Snapshots {
			found := Snapshot{Volume: aws.ToString(s.VolumeId), Started: aws.ToTime(s.StartTime)}
			if text := aws.ToString(s.Description); strings.HasPrefix(text, "Created by CreateImage(") {
				found.image, _, _ = strings.Cut(text, " from vol-")
			}
			if s.State != types.SnapshotStateError {
				list = append(list, found)
			}
		}
		return out.NextToken, nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(list, func(a, b Snapshot) int { return b.Started.Compare(a.Started) })
	return list, nil
}
