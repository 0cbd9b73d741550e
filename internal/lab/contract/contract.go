// Package contract is what the agent relies on in a node's block layer. The same suite runs on real LVM and on the
// model in sim, so that the tests which use the model rest on something checked.
package contract

import (
	"context"
	"errors"
	"testing"

	"highwater/ebs"
	"highwater/lvm"
)

const (
	gib    = 1 << 30
	extent = 4 << 20
	vg, lv = "contract", "data"
)

// Node is the part of lvm.Node that the model imitates.
type Node interface {
	Disks() ([]lvm.Disk, error)
	Inspect(ctx context.Context, vg string, d lvm.Disk) (lvm.Content, error)
	ClearLabel(ctx context.Context, vg string, d lvm.Disk) error
	Read(ctx context.Context, vg string) (lvm.Group, error)
	Current(lvm.Group) bool
	CreateGroup(ctx context.Context, vg string, disks []lvm.Disk) error
	ExtendGroup(ctx context.Context, vg string, disks []lvm.Disk) error
	ReduceGroup(ctx context.Context, vg string, devices []string) error
	RemoveMissing(ctx context.Context, vg string) error
	RemoveGroup(ctx context.Context, vg string) error
	ResizePV(ctx context.Context, vg, device string) error
	MarkInstanceStore(ctx context.Context, vg string, devices []string) error
	SetLeaving(ctx context.Context, vg string, devices []string, leaving bool) error
	Move(ctx context.Context, vg, from string, to []string, atOnce bool) error
	CreateLV(ctx context.Context, vg, lv string, stripes int) error
	ExtendLV(ctx context.Context, vg, lv string, size int64, on lvm.Placement) error
	ReduceLV(ctx context.Context, m lvm.Mount, size int64) error
	RemoveLV(ctx context.Context, vg, lv string) error
	Format(ctx context.Context, vg string, lv lvm.LV, filesystem string, maxSize int64) error
	Probe(ctx context.Context, vg, lv string) (string, error)
	Mount(context.Context, lvm.Mount) error
	Unmount(context.Context, lvm.Mount) error
	Locate(path string) (lvm.Mount, error)
	Usage(path string) (lvm.Usage, error)
	Span(lvm.Mount) (int64, error)
	GrowFilesystem(ctx context.Context, m lvm.Mount, watch func(waiting bool)) error
	ShrinkFilesystem(ctx context.Context, m lvm.Mount, size int64) error
}

type suite struct {
	Node
	*volumes
	mount lvm.Mount
}

// Run takes one volume group through its life. cloud attaches the node's disks.
func Run(t *testing.T, node Node, cloud *ebs.Client) {
	s := &suite{
		node, &volumes{t: t, ctx: t.Context(), cloud: cloud, list: node.Disks}, lvm.Mount{Path: "/contract", Filesystem: "btrfs", VG: vg, LV: lv},
	}
	first, second := s.attach(1), s.attach(1)
	s.creating(first)
	s.growingByADisk(second)
	second = s.growingInPlace(second)
	s.shrinking(first, second)
	s.losingADisk(first)
	s.removing(second)
	s.striping(second)
}

func (s *suite) read() lvm.Group {
	s.t.Helper()
	g, err := s.Read(s.ctx, vg)
	s.must(err)
	return g
}

func (s *suite) pv(d lvm.Disk) lvm.PV {
	s.t.Helper()
	pvs := s.read().Where(func(pv lvm.PV) bool { return pv.Disk.Is(d) })
	if len(pvs) != 1 || pvs[0].Device != d.Path {
		s.t.Fatalf("%+v is in the group as %+v", d, pvs)
	}
	return pvs[0]
}

func (s *suite) content(d lvm.Disk) lvm.Content {
	s.t.Helper()
	c, err := s.Inspect(s.ctx, vg, d)
	s.must(err)
	return c
}

func (s *suite) sizes() (device, span int64) {
	s.t.Helper()
	found, err := s.Locate(s.mount.Path)
	s.must(err)
	s.mount = found
	span, err = s.Span(found)
	s.must(err)
	return found.Size, span
}

func (s *suite) creating(d lvm.Disk) {
	_, err := s.Read(s.ctx, vg)
	s.expect(errors.Is(err, lvm.ErrNoGroup), "a group that does not exist reads as ErrNoGroup", err)
	_, err = s.Locate(s.mount.Path)
	s.expect(errors.Is(err, lvm.ErrNotMounted), "a path with no mount reads as ErrNotMounted", err)
	s.expect(s.content(d) == lvm.Content{}, "a new disk is blank", d)

	s.must(s.CreateGroup(s.ctx, vg, []lvm.Disk{d}))
	c, pv := s.content(d), s.pv(d)
	s.expect(c.Group == vg && c.Holds != "", "a member's disk holds its group", c)
	s.expect(pv.Size == gib-extent && pv.Free == pv.Size && pv.Unclaimed == 0, "the label takes one extent", pv)
	s.expect(s.ExtendGroup(s.ctx, vg, []lvm.Disk{d}) != nil, "a member cannot join again", nil)

	s.must(s.CreateLV(s.ctx, vg, lv, 1))
	made, _ := s.read().LV(lv)
	s.expect(made.Unformatted && made.Size == pv.Size && made.LiesOn(pv), "a new LV is unformatted, and takes all", made)
	s.must(s.Format(s.ctx, vg, made, "btrfs", 8*gib))
	made, _ = s.read().LV(lv)
	s.expect(s.Format(s.ctx, vg, made, "btrfs", 8*gib) != nil, "an LV is formatted only once", made)
	name, err := s.Probe(s.ctx, vg, lv)
	s.expect(name == "btrfs", "the filesystem is found", err)
	s.must(s.Mount(s.ctx, s.mount))
	device, span := s.sizes()
	s.expect(device == made.Size && span == device && s.mount.VG == vg && s.mount.UUID != "", "the filesystem covers its LV", s.mount)
}

func (s *suite) growingByADisk(d lvm.Disk) {
	before := s.read()
	old, _ := s.sizes()
	s.expect(s.ExtendLV(s.ctx, vg, lv, old+extent, lvm.Placement{}) != nil, "an LV cannot pass its group's size", nil)
	s.must(s.ExtendGroup(s.ctx, vg, []lvm.Disk{d}))
	s.expect(!s.Current(before), "a reading from before a change is not current", nil)
	now, foreseen := s.read(), before.With([]lvm.Disk{d})
	s.expect(s.Current(now), "a fresh reading is current", now)
	s.expect(now.Usable(1) == foreseen.Usable(1), "With foresees the free space", now)

	s.must(s.ExtendLV(s.ctx, vg, lv, old+now.Usable(1), lvm.Placement{}))
	device, span := s.sizes()
	s.expect(device == old+now.Usable(1) && span == old, "the filesystem does not grow with its LV", span)
	s.expect(s.ExtendLV(s.ctx, vg, lv, device, lvm.Placement{}) != nil, "an extension by nothing fails", nil)
	s.must(s.GrowFilesystem(s.ctx, s.mount, func(bool) {}))
	_, span = s.sizes()
	u, err := s.Usage(s.mount.Path)
	s.expect(err == nil && span == device && u.Size > old && u.Size <= span, "df shows the growth", u)
}

func (s *suite) growingInPlace(d lvm.Disk) lvm.Disk {
	before := s.read()
	d = s.enlarge(d, 2)
	s.expect(!s.Current(before), "a reading from before a disk grew is not current", nil)
	pv := s.pv(d)
	s.expect(pv.Unclaimed == gib && pv.Free == 0 && pv.Disk.Size == 2*gib, "new space is unclaimed at first", pv)
	foreseen := s.read().Claiming([]lvm.PV{pv})
	s.must(s.ResizePV(s.ctx, vg, d.Path))
	pv = s.pv(d)
	s.expect(pv.Unclaimed == 0 && pv.Free == gib && foreseen.Usable(1) == gib, "pvresize frees what Claiming foresaw", pv)
	return d
}

func (s *suite) shrinking(from, to lvm.Disk) {
	s.must(s.SetLeaving(s.ctx, vg, []string{to.Path}, true))
	pv := s.pv(to)
	s.expect(pv.Leaving && pv.Barred && pv.Free == 0, "a leaving disk offers no space", pv)
	old, _ := s.sizes()
	s.expect(s.ExtendLV(s.ctx, vg, lv, old+extent, lvm.Placement{}) != nil, "a leaving disk takes no extent", nil)
	s.must(s.SetLeaving(s.ctx, vg, []string{to.Path}, false))

	const size = 512 << 20
	s.expect(s.ReduceLV(s.ctx, s.mount, size) != nil, "an LV is not cut under its filesystem", nil)
	s.must(s.ShrinkFilesystem(s.ctx, s.mount, size))
	s.must(s.ReduceLV(s.ctx, s.mount, size))
	device, span := s.sizes()
	s.expect(device == size && span == size && s.pv(to).Used == 0, "an LV is cut from its end", device)

	s.expect(s.ReduceGroup(s.ctx, vg, []string{from.Path}) != nil, "a disk with data stays in its group", nil)
	s.must(s.Move(s.ctx, vg, from.Path, []string{to.Path}, false))
	s.expect(s.pv(from).Used == 0 && s.pv(to).Used == size && s.read().Moving == "", "a move empties its source", nil)
	s.must(s.ReduceGroup(s.ctx, vg, []string{from.Path}))
	c := s.content(from)
	s.expect(c == lvm.Content{Orphan: true}, "a disk that has left holds only a label", c)
	s.must(s.ClearLabel(s.ctx, vg, from))
	s.must(s.ClearLabel(s.ctx, vg, to))
	s.expect(s.content(from) == lvm.Content{} && s.content(to).Group == vg, "only a label outside every group is cleared", nil)
}

func (s *suite) losingADisk(d lvm.Disk) {
	s.must(s.ExtendGroup(s.ctx, vg, []lvm.Disk{d}))
	s.must(s.MarkInstanceStore(s.ctx, vg, []string{d.Path}))
	before := s.read()
	s.detach(d)
	g := s.read()
	data, err := g.Growable(lv)
	lost := g.Where(func(pv lvm.PV) bool { return pv.Missing })
	s.expect(!s.Current(before) && err != nil && g.Whole(data), "a group that lacks an empty disk is whole, and cannot grow", g)
	s.expect(len(lost) == 1 && lost[0].InstanceStore && lost[0].Disk == lvm.Disk{}, "a missing disk keeps its tags", lost)
	s.must(s.RemoveMissing(s.ctx, vg))
	s.expect(s.read().Complete(), "the missing disk is gone from the group", nil)
}

func (s *suite) removing(d lvm.Disk) {
	s.expect(s.RemoveLV(s.ctx, vg, lv) != nil, "a mounted LV is not removed", nil)
	s.must(s.Unmount(s.ctx, s.mount))
	s.expect(s.RemoveGroup(s.ctx, vg) != nil, "a group with an LV is not removed", nil)
	s.must(s.RemoveLV(s.ctx, vg, lv))
	s.must(s.RemoveGroup(s.ctx, vg))
	_, err := s.Read(s.ctx, vg)
	s.expect(errors.Is(err, lvm.ErrNoGroup) && s.content(d).Orphan, "a removed group leaves only labels", err)
}

func (s *suite) striping(first lvm.Disk) {
	s.must(s.CreateGroup(s.ctx, vg, []lvm.Disk{first, s.attach(2)}))
	s.must(s.CreateLV(s.ctx, vg, lv, 2))
	s.must(s.ExtendGroup(s.ctx, vg, []lvm.Disk{s.attach(1)}))
	g := s.read()
	made, _ := g.LV(lv)
	s.expect(made.Stripes == 2 && len(made.Segments[0].Devices) == 2 && g.Usable(2) == 0, "half a set gives no space", g)
	s.expect(s.ExtendLV(s.ctx, vg, lv, made.Size+2*extent, lvm.Placement{}) != nil, "stripes do not grow onto one disk", nil)
	s.must(s.ExtendGroup(s.ctx, vg, []lvm.Disk{s.attach(1)}))
	s.must(s.ExtendLV(s.ctx, vg, lv, made.Size+s.read().Usable(2), lvm.Placement{}))
	s.expect(s.read().Usable(1) == 0, "a full set is used whole", nil)
}
