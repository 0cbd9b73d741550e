package ebs

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

const (
	// accountTimeout covers one call with the SDK's retries.
	accountTimeout  = 30 * time.Second
	accountAttempts = 5
	maxFilterValues = 200
	// How many times, and how far apart, a deletion with an unclear outcome is checked.
	confirmAttempts = 5
	confirmPause    = 2 * time.Second
)

// Account calls EC2 for one region, from outside any instance. All its calls are safe to repeat, so the SDK retries.
type Account struct {
	// See actions for why the SDK's client is not kept.
	describeVolumes   action[ec2.DescribeVolumesInput, ec2.DescribeVolumesOutput]
	describeInstances action[ec2.DescribeInstancesInput, ec2.DescribeInstancesOutput]
	deleteVolume      action[ec2.DeleteVolumeInput, ec2.DeleteVolumeOutput]
	credentials       aws.CredentialsProvider
}

// NewAccount makes no call.
func NewAccount(cfg aws.Config, region string) *Account {
	c := ec2.NewFromConfig(cfg, func(o *ec2.Options) { o.Region, o.RetryMaxAttempts = region, accountAttempts })
	return &Account{c.DescribeVolumes, c.DescribeInstances, c.DeleteVolume, cfg.Credentials}
}

// ManagedVolume is a volume that Highwater created, as the account sees it. It may be seconds out of date.
type ManagedVolume struct {
	ID      string
	GiB     int
	Spec    Spec
	Zone    string
	Tags    map[string]string
	Created time.Time
	// Available means that it is ready, and attached nowhere.
	Available bool
	// Holders are the instances that it is attached to, or on its way to or from.
	Holders []string
}

// InstanceIDs picks the texts that can be an instance's ID, once each. Any other could be a wildcard in a filter.
func InstanceIDs(texts ...string) []string {
	pattern := regexp.MustCompile(`^i-(?:[0-9a-f]{8}|[0-9a-f]{17})$`)
	ids := slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return !pattern.MatchString(text) })
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Unattached lists Highwater's volumes that are attached nowhere.
func (a *Account) Unattached(ctx context.Context) ([]ManagedVolume, error) {
	return a.volumes(ctx, filterOf("tag:"+TagManaged, "true"), filterOf("status", "available"))
}

// BoughtBy lists the volumes that Highwater created on the instances, attached or not.
func (a *Account) BoughtBy(ctx context.Context, instances []string) ([]ManagedVolume, error) {
	var all []ManagedVolume
	for batch := range slices.Chunk(InstanceIDs(instances...), maxFilterValues-1) {
		found, err := a.volumes(ctx, filterOf("tag:"+TagManaged, "true"), filterOf("tag:"+TagInstance, batch...))
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

// States gives the state of each instance that EC2 lists. EC2 drops an instance about an hour after its termination.
func (a *Account) States(ctx context.Context, instances []string) (map[string]string, error) {
	states := map[string]string{}
	for batch := range slices.Chunk(InstanceIDs(instances...), maxFilterValues) {
		// As a filter, an unknown ID does not fail the whole call.
		in := ec2.DescribeInstancesInput{Filters: []types.Filter{filterOf("instance-id", batch...)}, MaxResults: aws.Int32(1000)}
		err := a.pages(ctx, "DescribeInstances", func(ctx context.Context, token *string) (*string, error) {
			in.NextToken = token
			out, err := a.describeInstances(ctx, &in)
			if err != nil {
				return nil, err
			}
			for _, r := range out.Reservations {
				for _, i := range r.Instances {
					if i.State != nil {
						states[aws.ToString(i.InstanceId)] = string(i.State.Name)
					}
				}
			}
			return out.NextToken, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return states, nil
}

// Delete deletes a volume, unless it is attached. One that is gone already is no error.
func (a *Account) Delete(ctx context.Context, id string) error {
	err := a.call(ctx, "DeleteVolume", func(ctx context.Context) error {
		_, err := a.deleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: &id})
		return err
	})
	if kind := KindOf(err); kind != NotFound && kind != WrongState && kind != NoAnswer && kind != Denied {
		return err
	}
	// If the reply was lost, the retry fails because the volume is already gone. A policy scoped by tag even reports it as denied.
	for range confirmAttempts {
		select {
		case <-time.After(confirmPause):
		case <-ctx.Done():
			return err
		}
		left, readErr := a.volumes(ctx, filterOf("volume-id", id))
		if readErr != nil {
			break
		}
		if len(left) == 0 {
			return nil
		}
	}
	return err
}

// volumes leaves out those that are deleted or lost, and copies: a restored backup can carry our tags, but
// Highwater only ever creates empty volumes.
func (a *Account) volumes(ctx context.Context, filters ...types.Filter) ([]ManagedVolume, error) {
	found := map[string]ManagedVolume{}
	err := a.pages(ctx, "DescribeVolumes", func(ctx context.Context, token *string) (*string, error) {
		out, err := a.describeVolumes(ctx, &ec2.DescribeVolumesInput{Filters: filters, MaxResults: aws.Int32(500), NextToken: token})
		if err != nil {
			return nil, err
		}
		for _, v := range out.Volumes {
			gone := v.State == types.VolumeStateDeleting || v.State == types.VolumeStateDeleted || v.State == types.VolumeStateError
			if !gone && aws.ToString(v.SnapshotId) == "" && aws.ToString(v.SourceVolumeId) == "" {
				found[aws.ToString(v.VolumeId)] = managedVolumeOf(v)
			}
		}
		return out.NextToken, nil
	})
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(maps.Values(found), func(a, b ManagedVolume) int { return strings.Compare(a.ID, b.ID) }), nil
}

func managedVolumeOf(v types.Volume) ManagedVolume {
	known := volumeOf(v, "")
	h := ManagedVolume{ID: known.ID, GiB: known.GiB, Spec: known.Spec, Zone: known.Zone, Tags: known.Tags, Created: known.Created}
	for _, a := range v.Attachments {
		if a.State != types.VolumeAttachmentStateDetached {
			h.Holders = append(h.Holders, aws.ToString(a.InstanceId))
		}
	}
	h.Available = v.State == types.VolumeStateAvailable && len(h.Holders) == 0
	return h
}

func (a *Account) pages(ctx context.Context, action string, read func(context.Context, *string) (next *string, err error)) error {
	return eachPage(action, func(token *string) (next *string, err error) {
		err = a.call(ctx, action, func(ctx context.Context) (err error) {
			next, err = read(ctx, token)
			return err
		})
		return next, err
	})
}

func (a *Account) call(ctx context.Context, action string, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, accountTimeout)
	defer cancel()
	if _, err := a.credentials.Retrieve(ctx); err != nil {
		return &Error{action, NoCredentials, err}
	}
	if err := do(ctx); err != nil {
		return &Error{action, classify(err), err}
	}
	return nil
}

func filterOf(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}
