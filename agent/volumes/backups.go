package volumes

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"highwater/agent/health"
	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

const (
	// OneVolume is the condition of a mount that is kept on the one volume that it has.
	OneVolume = "one-volume"
	// recentSnapshot is the age up to which a snapshot stands for backups that are still being taken, monthly ones included.
	recentSnapshot = 35 * 24 * time.Hour
	// SnapshotAsASet is the cure for backups that need a mount to lie on one volume.
	SnapshotAsASet = "snapshot the instance's volumes as one set, with aws ec2 create-snapshots or a backup plan for the instance"
)

// Backups keeps growth from breaking a mount's snapshots: those of one volume do not restore a mount that lies on two.
type Backups struct {
	shared
	eligibility Eligibility
	seen        atomic.Pointer[snapshots]
}

// snapshots is EC2's answer, or why there is none.
type snapshots struct {
	list []ebs.Snapshot
	err  error
}

// Read asks EC2 for the snapshots of a mount's volumes. After a transient fault, an earlier answer stands only if it had some.
func (b *Backups) Read(ctx context.Context, members []ebs.Volume) error {
	ctx, cancel := context.WithTimeout(ctx, optionalTimeout)
	defer cancel()
	list, err := b.instance.Cloud.Snapshots(ctx, IDs(members))
	if earlier := b.seen.Load(); !health.IsTransient(err) || earlier == nil || len(earlier.list) == 0 {
		b.seen.Store(&snapshots{list, err})
	}
	return err
}

// Unknown is why EC2 did not answer when it was last asked, or nil.
func (b *Backups) Unknown() error {
	if seen := b.seen.Load(); seen != nil {
		return seen.err
	}
	return nil
}

// Lone says whether a volume group lies on just one volume, which is not ours.
func (b *Backups) Lone(g lvm.Group, members []ebs.Volume) bool {
	return !g.IsPlain() && len(lvm.DisksOf(g.PVs)) == 1 && len(members) == 1 && !b.instance.Made(members[0])
}

// WhyOneVolume is why a group should not gain a second volume, or is empty. It goes by the last Read.
func (b *Backups) WhyOneVolume(g lvm.Group, members []ebs.Volume) string {
	switch seen := b.seen.Load(); {
	case !b.Lone(g, members):
	case b.Path == "/":
		return "it is the root filesystem, which a boot and an image expect on one volume"
	case seen == nil:
	case seen.err != nil:
		return fmt.Sprintf("EC2 does not say whether %s has snapshots (%v)", members[0].ID, seen.err)
	case slices.ContainsFunc(seen.list, func(s ebs.Snapshot) bool { return s.Volume == members[0].ID }):
		return "EC2 shows snapshots of " + members[0].ID + ", and with a second volume such snapshots would not restore it"
	}
	return ""
}

// Guard is why a mount whose strategy nobody chose attaches a volume only as a last resort, or is empty. It goes by the last Read.
func (b *Backups) Guard(g lvm.Group, members []ebs.Volume) string {
	if !b.Guards(g, members) {
		return ""
	}
	return b.WhyOneVolume(g, members)
}

// Guards says whether Guard depends on EC2's answer.
func (b *Backups) Guards(g lvm.Group, members []ebs.Volume) bool {
	return !b.Settings().StrategySet && b.Settings().Strategy != trend.Modify && b.Lone(g, members)
}

// ReportRisk says why a mount stays on one volume, or that its snapshots no longer restore it. It makes no call.
func (b *Backups) ReportRisk(g lvm.Group) {
	members, _ := b.instance.Members(g, b.instance.Described())
	const allow = "to let it attach volumes, " + SnapshotAsASet + ", and set strategy to auto"
	const lastResort = "a volume is attached only when it is about to fill, and snapshots of its first volume alone will then not restore it"
	severity, err := api.Warning, b.checkWhole(members)
	switch chosen, why := b.Record.Get().OneVolume, b.Guard(g, members); {
	case err != nil:
	case chosen != "" && !b.Settings().StrategySet:
		severity, err = api.Info, health.Fault(OneVolume, b.Path+" grows only in place, because "+chosen, "nothing to do; "+allow)
	case why == "", b.Path != "/" && health.IsTransient(b.Unknown()):
	case b.eligibility.MayEnlarge(members[0], g):
		cause := fmt.Sprintf("%s grows in place, because %s. While EC2 allows no change, %s", b.Path, why, lastResort)
		severity, err = api.Info, health.Fault(OneVolume, cause, "to rule that out, set strategy to modify; "+allow)
	default:
		cure := allow
		if b.eligibility.Fixed(members[0], g) == nil {
			cure = "run agentctl adopt " + b.Path + " again, or set modify_adopted; or " + allow
		}
		if b.Unknown() != nil {
			cure = "allow ec2:DescribeSnapshots, and reload; or " + cure
		}
		err = health.Fault("backups-at-risk", fmt.Sprintf("%s cannot grow in place, and %s. So %s", b.Path, why, lastResort), cure)
	}
	b.Report("backups", severity, err)
}

// checkWhole fails if the latest snapshots were not one set. A set lacks the volumes that came later, and is whole all the same,
// unless it is of one volume that is not ours: then nothing shows that the next will take them in.
func (b *Backups) checkWhole(members []ebs.Volume) error {
	seen := b.seen.Load()
	if seen == nil || len(members) < 2 {
		return nil
	}
	i := slices.IndexFunc(seen.list, func(s ebs.Snapshot) bool { return contains(members, s.Volume) })
	if i < 0 || state.Age(seen.list[i].Started) > recentSnapshot {
		return nil
	}
	latest := seen.list[i]
	var taken, lacking []ebs.Volume
	for _, v := range members {
		if slices.ContainsFunc(seen.list, func(s ebs.Snapshot) bool { return s.Volume == v.ID && s.Together(latest) }) {
			taken = append(taken, v)
		} else {
			lacking = append(lacking, v)
		}
	}
	if len(taken) > 1 || b.instance.Made(taken[0]) {
		lacking = slices.DeleteFunc(lacking, func(v ebs.Volume) bool { return !v.Created.Before(latest.Started) })
	}
	if len(lacking) == 0 {
		return nil
	}
	const format = "the latest snapshot of %s was taken without %s, and snapshots taken one volume at a time do not restore %s"
	cause := fmt.Sprintf(format, latest.Volume, strings.Join(IDs(lacking), ", "), b.Path)
	return health.Fault("backups-split", cause, SnapshotAsASet+", and then run agentctl doctor")
}
