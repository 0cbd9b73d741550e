package layout

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"highwater/lvm"
)

// scratch is a logical volume that begins on instance store, and so is lost when the instance stops.
type scratch struct {
	logicalVolume
	local *LocalDisks
}

// Wiped is the error of a scratch mount whose local disks are gone, and for which blank ones have come.
type Wiped struct {
	// Group is what is left of it. It is empty if LVM finds nothing.
	Group lvm.Group
	Blank []lvm.Disk
}

func (*Wiped) Error() string { return "the instance store was wiped" }

// wiped says whether all of a group's instance store is gone, and nothing else.
func wiped(g lvm.Group) bool {
	return !g.Complete() && !slices.ContainsFunc(g.PVs, func(pv lvm.PV) bool { return pv.InstanceStore != pv.Missing })
}

// Restore fails with Wiped once it is sure that the data is lost.
func (s scratch) Restore(ctx context.Context, _ bool) error {
	if s.r.Mounted() {
		return nil
	}
	m := s.r.scope.Record.Get()
	g, err := s.r.Group(ctx, m.VG, false)
	gone := errors.Is(err, lvm.ErrNoGroup)
	if !gone && (err != nil || !wiped(g)) {
		return err
	}
	if lv, _ := g.LV(m.LV); g.Whole(lv) { // an operator has moved it off the instance store before the stop
		reason := "the instance store of " + g.Name + " is gone, but all the data is on other disks, and is left alone"
		return refuse(reason, "run vgreduce --removemissing "+g.Name+", and then agentctl init "+s.r.scope.Path)
	}
	if err := s.local.checkHibernation(ctx); err != nil { // the mount may have come with an image
		return err
	}
	blank, err := s.local.Blank(ctx)
	late := s.local.checkNotLate(len(blank) < m.LocalDisks, localDisksSettle)
	// While a part of the group shows, the blank disks may be others, and ours late.
	return cmp.Or(late, err, s.local.checkNotLate(!gone, localDisksSettle/2), error(&Wiped{g, blank}))
}
