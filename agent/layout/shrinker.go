package layout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"highwater/agent/state"
	"highwater/internal/api"
	"highwater/internal/wait"
	"highwater/lvm"
)

const (
	// commandEnds is how long pvmove or a resize may take to notice that it was aborted.
	commandEnds = 2 * time.Second
	commandPoll = 50 * time.Millisecond
	// balloonStep is the one background step that runs in the agent itself.
	balloonStep = "balloon"
)

// Shrinker empties volumes and takes them out of a mount's group. Its long steps run in the background,
// so that the mount's loop stays free to abort them.
type Shrinker struct {
	r    *Reader
	last *backgroundStep
}

type backgroundStep struct {
	name   string
	done   chan struct{}
	err    error
	cancel func()
}

// Evacuation is what a shrink is to reach.
type Evacuation struct {
	// Size is that of the logical volume afterwards.
	Size    int64
	Leaving []state.Purchase
	// Destinations lists, for each stripe, the devices that may take its extents.
	Destinations [][]string
}

// CheckFilesystem says why a filesystem cannot shrink. withBalloon is for an XFS or ext4 that was made to.
func (s *Shrinker) CheckFilesystem(name string, withBalloon bool) error {
	switch {
	case name == "btrfs":
		return s.r.node.Block.CheckBtrfsShrinks()
	case withBalloon:
		return nil
	}
	return refuse("this "+name+" was not made to shrink", s.moveIt())
}

func (s *Shrinker) moveIt() string {
	if s.r.scope.Path == "/" {
		return "move the folders that grow to mounts of their own, with agentctl move FOLDER --shrink"
	}
	return "agentctl move " + s.r.scope.Path + " --shrink copies it to a mount that can"
}

// Check says why the mount cannot give space back, whatever its use.
func (s *Shrinker) Check(g lvm.Group) error {
	m := s.r.scope.Record.Get()
	if g.IsPlain() {
		return refuse("an EBS volume cannot be made smaller", s.moveIt())
	} else if err := s.CheckFilesystem(m.Filesystem, m.Balloon); err != nil {
		return err
	}
	switch lv, _ := g.LV(m.LV); {
	case m.InstanceStore == api.StoreCache || lv.Cache != "":
		return refuse("LVM cannot shrink a cached volume", "use a mount without a cache")
	case len(g.LVs) > 1:
		return refuse("the volume group "+g.Name+" has other logical volumes", "shrink it by hand")
	}
	return nil
}

// MetadataFreeAt is the room that a btrfs would have for metadata as it begins to shrink to size.
func (s *Shrinker) MetadataFreeAt(m lvm.Mount, size int64) (int64, error) {
	return s.r.node.Block.MetadataFreeAt(m, size)
}

// Busy says whether a long step is at work, also one of an earlier agent.
func (s *Shrinker) Busy(vg string) bool {
	if s.last != nil {
		select {
		case <-s.last.done:
		default:
			return true
		}
	}
	return s.r.node.Block.Relocating(vg)
}

// AddDisks takes in the smaller volumes that replace the leaving ones.
func (s *Shrinker) AddDisks(ctx context.Context, vg string, disks []lvm.Disk) error {
	return addDisks(ctx, s.r, vg, disks)
}

// Step takes the next missing step, in an order that is safe to stop anywhere.
func (s *Shrinker) Step(ctx context.Context, v View, e Evacuation) error {
	ctx = context.WithoutCancel(ctx)
	block, progress, vg := s.r.node.Block, &s.r.scope.Progress, v.Group.Name
	position := func(pv lvm.PV) int {
		return slices.IndexFunc(e.Leaving, func(p state.Purchase) bool { return p.Is(pv.Disk) })
	}
	leaving := v.Group.Where(func(pv lvm.PV) bool { return position(pv) >= 0 })
	open := v.Group.Where(func(pv lvm.PV) bool { return position(pv) >= 0 && !pv.Leaving })
	// A move that a power cut left comes first, since LVM does only one at a time.
	next := slices.IndexFunc(leaving, func(pv lvm.PV) bool { return pv.Device == v.Group.Moving || v.Group.Moving == "" && pv.Used > 0 })
	switch {
	case len(open) > 0:
		progress.Begin("pvchange", "Barring %s from new data", state.IDs(e.Leaving))
		return block.SetLeaving(ctx, vg, lvm.Devices(open), true)
	case v.Span > e.Size || v.LV.Size > e.Size:
		return s.freeExtents(ctx, v, e.Size, leaving)
	case next >= 0:
		from := leaving[next]
		progress.Begin("pvmove", "Moving %s off %s", api.Size(from.Used), from.Device)
		return s.start(ctx, "pvmove "+from.Device, func(context.Context) error {
			return block.Move(ctx, vg, from.Device, e.Destinations[position(from)%v.LV.Stripes], v.Mount.Balloon)
		})
	}
	progress.Begin("vgreduce", "Taking %s out of the volume group", state.IDs(e.Leaving))
	return block.ReduceGroup(ctx, vg, lvm.Devices(leaving))
}

// freeExtents is the one step that depends on the filesystem. A btrfs shrinks, and then loses its logical volume's end.
func (s *Shrinker) freeExtents(ctx context.Context, v View, size int64, leaving []lvm.PV) error {
	if !v.Mount.Balloon && v.Span <= size {
		s.r.scope.Progress.Begin("lvreduce", "Reducing %s/%s to %s", v.Group.Name, v.LV.Name, api.Size(size))
		return s.r.node.Block.ReduceLV(ctx, v.Mount, size)
	}
	s.r.scope.Progress.Begin("filesystem", "Shrinking the filesystem to %s", api.Size(size))
	if v.Mount.Balloon {
		return s.start(ctx, balloonStep, func(ctx context.Context) error { return s.r.balloon(v).Shrink(ctx, size, v.LV.On(leaving)) })
	}
	return s.start(ctx, "filesystem", func(context.Context) error { return s.r.node.Block.ShrinkFilesystem(ctx, v.Mount, size) })
}

// ErrBusy means that a step goes on in the background.
var ErrBusy = errors.New("data is being moved")

// start fails if this very step has just run: what LVM shows decides whether it worked, not how it ended.
func (s *Shrinker) start(ctx context.Context, name string, run func(context.Context) error) error {
	if s.last != nil && s.last.name == name {
		return cmp.Or(s.last.err, fmt.Errorf("the step %q ended without its effect", name))
	}
	ctx, cancel := context.WithCancel(ctx)
	step := &backgroundStep{name: name, done: make(chan struct{}), cancel: cancel}
	s.last = step
	go func() { // not waited for: the command outlives the agent, and the next one finds it by its lock
		step.err = run(ctx)
		cancel()
		close(step.done)
		s.r.hooks.StepEnded()
	}()
	return ErrBusy
}

// StopBalloon returns once the balloon has stopped changing. Until then nothing else may touch it: a block that it is
// about to unmap could be given back. Its step is no command, and so has no lock that a later Shrinker would see.
func (s *Shrinker) StopBalloon() {
	if s.last != nil && s.last.name == balloonStep {
		s.last.cancel()
		<-s.last.done
	}
}

// Reset forgets the steps of a shrink that has ended.
func (s *Shrinker) Reset() { s.last = nil }

// Abort ends whatever a shrink has running, and lets its volumes take extents again.
func (s *Shrinker) Abort(ctx context.Context, m lvm.Mount, g lvm.Group) (lvm.Group, error) {
	block := s.r.node.Block
	s.StopBalloon()
	barred := func() []string {
		return lvm.Devices(g.Where(func(pv lvm.PV) bool { return pv.Leaving && !pv.Missing }))
	}
	if len(barred()) == 0 {
		return g, nil
	}
	// Only a reading from after the command's end counts: one that was just starting may begin a move after the abort.
	for busy, moving := s.Busy(g.Name), g.Moving != ""; busy || slices.Contains(barred(), g.Moving) || !block.Current(g); {
		var missed, err error
		if slices.Contains(barred(), g.Moving) {
			missed, moving = block.AbortMove(ctx, g.Name, g.Moving), true
		} else if busy && !moving && !m.Balloon { // a move ends by itself, and writers may be held by now, which a cancel would wait for
			missed = block.CancelShrink(ctx, m)
		}
		wasBusy, limit := busy, commandEnds
		if missed != nil {
			limit = commandPoll
		}
		for deadline := time.Now().Add(limit); busy && time.Now().Before(deadline); busy = s.Busy(g.Name) {
			if err := wait.Sleep(ctx, commandPoll); err != nil {
				return g, err
			}
		}
		if g, err = s.r.Group(ctx, g.Name, true); err != nil {
			return g, err
		}
		if !busy && !slices.Contains(barred(), g.Moving) {
			break
		} else if missed != nil && !wasBusy {
			return g, missed
		}
	}
	if err := block.SetLeaving(context.WithoutCancel(ctx), g.Name, barred(), false); err != nil {
		return g, err
	}
	return s.r.Group(ctx, g.Name, true)
}
