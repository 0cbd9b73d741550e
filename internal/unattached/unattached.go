// Package unattached finds the volumes that Highwater left unattached, and deletes them by rules that the
// server and agentctl share.
package unattached

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"highwater/ebs"
	"highwater/internal/api"
)

// Region is the orphans of one AWS region.
type Region struct {
	Name    string
	account *ebs.Account
	prices  ebs.Prices
}

// Open makes no call.
func Open(cfg aws.Config, name string, prices ebs.Prices) *Region {
	return &Region{name, ebs.NewAccount(cfg, name), prices}
}

// Scan is what EC2 showed at one time.
type Scan struct {
	// Sets have Since set to the time of the scan.
	Sets []api.OrphanSet
	// Volumes is all that the instances concerned have bought, attached or not.
	Volumes []ebs.ManagedVolume
}

// Scan lists the sets, in one call if there are none. The volumes of the instances in follow are read in any case.
func (r *Region) Scan(ctx context.Context, follow []string) (Scan, error) {
	loose, err := r.account.Unattached(ctx)
	if err != nil {
		return Scan{}, r.explain(err)
	}
	creators := ebs.InstanceIDs(slices.Concat(follow, creatorsOf(loose))...)
	ownerless := slices.DeleteFunc(loose, func(v ebs.ManagedVolume) bool {
		_, named := slices.BinarySearch(creators, v.Tags[ebs.TagInstance])
		return named
	})
	return r.read(ctx, creators, ownerless)
}

// read takes sets and their attached siblings from one listing, so that each volume is one or the other.
func (r *Region) read(ctx context.Context, creators []string, ownerless []ebs.ManagedVolume) (Scan, error) {
	volumes, err := r.account.BoughtBy(ctx, creators)
	if err != nil {
		return Scan{}, r.explain(err)
	}
	states, err := r.States(ctx, creatorsOf(volumes))
	if err != nil {
		return Scan{}, err
	}
	return Scan{r.setsOf(slices.Concat(volumes, ownerless), creators, states, time.Now()), volumes}, nil
}

// States gives the state of each of the instances that EC2 lists in this region.
func (r *Region) States(ctx context.Context, instances []string) (map[string]string, error) {
	states, err := r.account.States(ctx, instances)
	return states, r.explain(err)
}

// creatorsOf names the instances that bought the unattached ones among volumes.
func creatorsOf(volumes []ebs.ManagedVolume) (creators []string) {
	for _, v := range volumes {
		if v.Available {
			creators = append(creators, v.Tags[ebs.TagInstance])
		}
	}
	return creators
}

// explain adds the region and the cure.
func (r *Region) explain(err error) error {
	cure := ""
	switch ebs.KindOf(err) {
	case "":
		return err
	case ebs.NoCredentials:
		return fmt.Errorf("%s: no valid AWS credentials: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use a role (%w)",
			r.Name, err)
	case ebs.Denied:
		cure = "; allow that action for these credentials"
	case ebs.Throttled:
		cure = "; the account is over its API rate, so try again later"
	case ebs.NoAnswer:
		cure = "; check the region's name, and the route to EC2"
	}
	return fmt.Errorf("%s: %w%s", r.Name, err, cure)
}
