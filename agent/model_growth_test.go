package agent_test

import (
	"encoding/json"
	"slices"
	"time"

	"highwater/internal/lab/fakeaws"
)

// How long a mount that could grow may go without growing. The waits are those of docs/failures.md.
const (
	// withoutEC2Within is the longest wait after a fault that needs a person (40 s, and half as much again of jitter),
	// and 30 s for a restart, for undoing a shrink and for LVM.
	withoutEC2Within = 90 * time.Second
	// purchaseWithin adds a minute for EC2 to work.
	purchaseWithin = withoutEC2Within + time.Minute
	// purchaseAfterFaultWithin adds an attachment that is stuck (90 s), the wait after volumes were bought in vain (5 minutes),
	// and a request to grow in place that EC2 never accepted (5 minutes).
	purchaseAfterFaultWithin = purchaseWithin + 90*time.Second + 10*time.Minute
)

// checkGrowth fills a mount, heals nothing, and requires growth if the mount could grow throughout the time allowed.
func (m *model) checkGrowth(mount *modelMount) {
	if !m.mayFill(mount) || !m.mustGrow(mount) || !m.couldGrowWithoutEC2(mount) && !m.couldPurchase(mount) {
		return
	}
	m.note("fill %s, and expect growth", mount.path)
	m.fill(mount.path, 95)
	purchaseLimit := purchaseWithin
	if m.faulted {
		purchaseLimit = purchaseAfterFaultWithin
	}
	// Each is the last moment at which that way was closed.
	withoutEC2Since, purchaseSince := time.Now(), time.Now()
	for _, least, _ := m.Sizes(mount.path); !m.hasRoom(mount.path); m.pass(2 * time.Second) {
		_, size, _ := m.Sizes(mount.path)
		withoutEC2, purchase := m.couldGrowWithoutEC2(mount), m.couldPurchase(mount)
		if least = min(least, size); size > least || !withoutEC2 && !purchase {
			return
		}
		if !withoutEC2 {
			withoutEC2Since = time.Now()
		}
		if !purchase {
			purchaseSince = time.Now()
		}
		if time.Since(withoutEC2Since) > withoutEC2Within {
			m.failGrowth(mount, "into space that it has", withoutEC2Within)
		} else if time.Since(purchaseSince) > purchaseLimit {
			m.failGrowth(mount, "by a purchase", purchaseLimit)
		}
	}
}

func (m *model) failGrowth(mount *modelMount, how string, limit time.Duration) {
	status, _ := json.Marshal(m.Agent().Status())
	m.t.Fatalf("%s could grow %s, and did not within %s\nfaults: %+v\n%s", mount.path, how, limit, m.cloud.Faults(), status)
}

// mustGrow says whether the operator wants the mount to grow. It does not ask the agent.
func (m *model) mustGrow(mount *modelMount) bool {
	watched := !mount.unlisted
	if mount.path == data && m.made { // once made, it is watched whether listed or not
		watched = m.isEstablished()
	}
	return watched && !m.observing && !mount.mayBePaused
}

// canExtend says whether the commands work that every growth needs, and those that undo a shrink if there is one.
func (m *model) canExtend() bool {
	return !m.Failing("fullreport", "pvresize", "lvextend", "lvchange", "growfs") &&
		(!m.balloon || !m.Failing("vgcfgrestore", "punch", "fsync", "quotactl")) &&
		(!m.Barred() || !m.Failing("pvchange", "cancel", "pvmove"))
}

// couldGrowWithoutEC2 holds under any fault of EC2's.
func (m *model) couldGrowWithoutEC2(mount *modelMount) bool {
	return m.canExtend() && m.Unused(mount.path) >= gib
}

func (m *model) couldPurchase(mount *modelMount) bool {
	if !m.canExtend() || m.Failing("blkid", "vgextend") || m.strategy == "modify" { // EC2 may allow no change for hours
		return false
	}
	unused := len(m.outside())
	if slices.ContainsFunc(m.cloud.Faults(), func(f fakeaws.Fault) bool { return barsPurchase(f, unused > 0) }) {
		return false
	}
	// A change that was asked for counts towards the maximum, since it may still arrive.
	promised, slots := int64(0), unused
	for _, v := range m.cloud.Volumes() {
		if m.InGroupOf(mount.path, v.ID) {
			promised += int64(max(v.SizeGiB, m.sent.largestRequest(v.ID))) * gib
		}
	}
	for _, each := range m.mounts { // the other mount may have claimed slots for a set of its own
		slots += each.stripes
	}
	return promised+int64(mount.stripes+1)*gib <= m.max && m.Instance.FreeSlots() >= slots
}

// barsPurchase is false only for the faults that leave a way to attach a new volume.
func barsPurchase(f fakeaws.Fault, unusedVolumes bool) bool {
	switch f.Kind {
	case fakeaws.EmptyPages, fakeaws.ModifyStall, fakeaws.ModifyFail, fakeaws.ModifyLimit:
		return false
	default:
	}
	switch f.Action {
	case "ModifyVolume", "DescribeVolumesModifications", "ModifyInstanceAttribute", "DescribeTags", "DescribeInstances":
		return false
	case "DetachVolume", "DeleteVolume": // buying stops while unused volumes cannot be deleted
		return unusedVolumes
	}
	return true
}
