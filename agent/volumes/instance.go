package volumes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"highwater/agent/health"
	"highwater/agent/scope"
	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/wait"
	"highwater/lvm"
)

// noticePoll is how often AWS advises to look for a spot notice.
const noticePoll = 5 * time.Second

// Instance is what the agent knows of its EC2 instance and of the volumes attached to it. All mounts share it.
type Instance struct {
	Cloud *ebs.Client
	// Ordering is held while slots and device names are counted and claimed.
	Ordering wait.Lock

	node  *scope.Node
	disks Disks
	// cloned is called after a record from another instance has been reset.
	cloned func()
	// self is nil until the record has been checked against the instance's identity.
	self     atomic.Pointer[ebs.Instance]
	limits   atomic.Pointer[ebs.Limits]
	attached atomic.Pointer[[]ebs.Volume]
	ending   atomic.Bool
	// spared holds the IDs of unused volumes that were not deleted, because they may hold data,
	// and whether each was bought just before.
	spared sync.Map
	// terminating is held while delete-on-termination is read and set, since mounts can share a volume group.
	terminating wait.Lock
	ordered     wait.Signal
}

// NewInstance makes no call.
func NewInstance(node *scope.Node, cloud *ebs.Client, disks Disks, cloned func()) *Instance {
	return &Instance{
		Cloud: cloud, Ordering: wait.NewLock(), node: node, disks: disks, cloned: cloned, terminating: wait.NewLock(), ordered: wait.NewSignal(),
	}
}

// Self is nil until Identify has worked.
func (i *Instance) Self() *ebs.Instance { return i.self.Load() }

// Made says whether a volume was bought on this instance.
func (i *Instance) Made(v ebs.Volume) bool {
	self := i.self.Load()
	return self != nil && v.MadeBy(self.ID)
}

// Identify must succeed before anything on record is used in a call to EC2, or to remove anything.
// A record from another instance came with a cloned image, and its volumes and jobs are not ours.
func (i *Instance) Identify(ctx context.Context) (ebs.Instance, error) {
	if self := i.self.Load(); self != nil {
		return *self, nil
	}
	self, err := i.Cloud.Instance(ctx)
	if err != nil {
		return self, err
	}
	var former string
	err = i.node.Record.Update(func(n *state.Node) {
		if former, n.Instance = n.Instance, self.ID; former != "" && former != self.ID {
			file := i.node.Settings.Load()
			n.ResetForClone(func(path string) bool { s, _ := file.For(path, nil); return s.Create && file.Mounts[path] != nil })
		}
	})
	if err != nil {
		return self, err
	}
	if former != "" && former != self.ID {
		if err := i.node.History.Clear(); err != nil {
			i.node.Log.Error().Msgf("the history still holds the events of %s: %v", former, err)
		}
		const format = "this disk was cloned from %s to %s: its history and unfinished work are dropped, and its volumes are left alone"
		i.node.History.Publish(api.Event{Kind: api.EventRecover, Message: fmt.Sprintf(format, former, self.ID)})
		i.cloned()
	}
	i.self.Store(&self)
	return self, nil
}

// Limits is nil until ReadLimits has worked.
func (i *Instance) Limits() *ebs.Limits { return i.limits.Load() }

// ReadLimits must succeed before a disk with no serial, as on Xen, is matched with a volume.
func (i *Instance) ReadLimits(ctx context.Context) (ebs.Limits, error) {
	limits, err := i.Cloud.Limits(ctx)
	if err == nil {
		i.limits.Store(&limits)
	}
	return limits, err
}

func (i *Instance) learnHypervisor(ctx context.Context) (err error) {
	if i.limits.Load() == nil {
		_, err = i.ReadLimits(ctx)
	}
	return err
}

func (i *Instance) onXen() bool {
	limits := i.limits.Load()
	return limits != nil && limits.Xen
}

// Describe asks EC2 for the instance's volumes, and keeps the answer.
func (i *Instance) Describe(ctx context.Context) ([]ebs.Volume, error) {
	if _, err := i.Identify(ctx); err != nil {
		return nil, err
	} else if err := i.learnHypervisor(ctx); err != nil {
		return nil, err
	}
	volumes, err := i.Cloud.Attached(ctx)
	if err == nil {
		i.attached.Store(&volumes)
	}
	return volumes, err
}

// Described is EC2's last answer, or nil.
func (i *Instance) Described() []ebs.Volume {
	if volumes := i.attached.Load(); volumes != nil {
		return *volumes
	}
	return nil
}

// amend brings that answer up to date with a change that we made, which saves a call.
func (i *Instance) amend(change func([]ebs.Volume) []ebs.Volume) {
	for old := i.attached.Load(); old != nil; old = i.attached.Load() {
		if volumes := change(slices.Clone(*old)); i.attached.CompareAndSwap(old, &volumes) {
			return
		}
	}
}

// Show describes a volume to an operator.
func (i *Instance) Show(v ebs.Volume) api.Volume {
	return api.Volume{
		ID: v.ID, Device: v.Device, Type: v.Spec.Type, GiB: v.GiB, IOPS: v.Spec.IOPS, Throughput: v.Spec.Throughput,
		MonthlyCost: v.Spec.MonthlyCost(v.GiB), Ours: i.Made(v), DeleteOnTermination: v.DeleteOnTermination,
	}
}

// IsDisk says whether a disk is a volume's.
func (i *Instance) IsDisk(v ebs.Volume, d lvm.Disk) bool {
	if d.Serial != "" {
		return d.Serial == ebs.Serial(v.ID)
	}
	return i.onXen() && d.Path == ebs.KernelName(v.Device)
}

// FindDisk gives a volume's disk, if the node has it.
func (i *Instance) FindDisk(v ebs.Volume) (lvm.Disk, bool, error) {
	return lvm.FindDisk(i.disks, func(d lvm.Disk) bool { return i.IsDisk(v, d) })
}

// HasDisk says whether the node has a purchase's disk.
func (i *Instance) HasDisk(p state.Purchase) (bool, error) {
	_, found, err := lvm.FindDisk(i.disks, p.Is)
	return found, err
}

// PVs finds volumes in a group, in their order.
func (i *Instance) PVs(g lvm.Group, volumes ...ebs.Volume) (pvs []lvm.PV) {
	for _, v := range volumes {
		pvs = append(pvs, g.Where(func(pv lvm.PV) bool { return i.IsDisk(v, pv.Disk) })...)
	}
	return pvs
}

// Members picks a group's volumes, oldest first, each with its size as the kernel sees it, which is never stale.
// It fails if EC2 has not listed every one that the node can name.
func (i *Instance) Members(g lvm.Group, volumes []ebs.Volume) (members []ebs.Volume, err error) {
	for _, v := range volumes {
		if pvs := i.PVs(g, v); len(pvs) > 0 {
			v.GiB = int(pvs[0].Disk.Size / api.GiB)
			members = append(members, v)
		}
	}
	if volumes == nil || slices.ContainsFunc(i.unlisted(g, members), func(pv lvm.PV) bool {
		return ebs.IDOf(pv.Disk.Serial) != "" || ebs.OwnName(pv.Disk.Path)
	}) {
		err = health.Lagging("EC2 does not list every volume of %s yet", cmp.Or(g.Name, "the mount"))
	}
	return members, err
}

func (i *Instance) unlisted(g lvm.Group, volumes []ebs.Volume) []lvm.PV {
	return g.Where(func(pv lvm.PV) bool {
		return !slices.ContainsFunc(volumes, func(v ebs.Volume) bool { return i.IsDisk(v, pv.Disk) })
	})
}

// ToDelete describes a member of a group that is to be deleted.
func (i *Instance) ToDelete(v ebs.Volume, why string) state.Purchase {
	p := state.Purchase{
		Order: ebs.Order{Token: "destroy-" + v.ID}, Ordered: time.Now(), ID: v.ID, Name: v.Device, Settled: true, Unwanted: why,
	}
	if i.onXen() {
		p.XenDevice = ebs.KernelName(v.Device)
	}
	return p
}

// Spared says whether an unused volume was left alone because it may hold data.
func (i *Instance) Spared(id string) bool {
	_, spared := i.spared.Load(id)
	return spared
}

// WatchSpotNotice calls noticed while a spot notice stands. It looks only while the instance's end would leak a volume.
func (i *Instance) WatchSpotNotice(ctx context.Context, noticed func()) {
	for {
		for wait.Sleep(ctx, noticePoll) == nil && i.node.Record.Get().Any((*state.Mount).MayLeak) {
			if i.CheckSpotNotice(ctx) != nil {
				noticed()
			}
		}
		select {
		case <-i.ordered:
		case <-ctx.Done():
			return
		}
	}
}

// CheckSpotNotice fails while a spot notice stands. Without an answer the last one holds.
func (i *Instance) CheckSpotNotice(ctx context.Context) error {
	if ending, err := i.Cloud.Ending(ctx); err == nil {
		i.ending.Store(ending)
	}
	return i.errIfEnding()
}

func (i *Instance) errIfEnding() error {
	if !i.ending.Load() {
		return nil
	}
	return health.Fault("instance-ending", "EC2 is taking this spot instance away", "nothing more is bought, so that nothing is left behind")
}
