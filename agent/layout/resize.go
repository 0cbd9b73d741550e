package layout

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"highwater/agent/health"
	"highwater/internal/api"
	"highwater/lvm"
)

const (
	// toolStarts is how long a hold waits for the filesystem's tool, if that cannot be seen to wait in turn.
	toolStarts = 2 * time.Second
	// frozenAfter is how long the tool waits for someone else's freeze before that is a condition. A snapshot's is shorter.
	frozenAfter = 3 * time.Second
	// logWrittenWithin is a little more than the half minute after which XFS writes its log out unasked.
	logWrittenWithin = 40 * time.Second
)

// fillDevice grows the filesystem to the size of v.LV, and reads it back. changed says whether it has begun to.
func fillDevice(ctx context.Context, r *Reader, v View) (_ View, changed bool, err error) {
	if changed = v.uncovered() > Tail; changed {
		if err := settleLastGrowth(r, v); err != nil {
			return v, false, err
		}
	}
	thaw, done := r.hooks.Resizing()
	defer done()
	if mapped := v.LV.Size - v.Span - v.uncovered(); changed && mapped >= api.GiB { // which is quicker to get, and lasts meanwhile
		thaw()
		if err := settleBalloon(r, v); err != nil {
			return v, true, err
		}
	}
	if changed {
		r.scope.Progress.Begin("filesystem", "Growing the %s filesystem", v.Mount.Filesystem)
		grow := func(watch func(bool)) error { return r.node.Block.GrowFilesystem(ctx, v.Mount, watch) }
		if err := reportFreezes(r, v.Mount, thaw, grow); err != nil {
			return v, true, err
		}
	}
	thaw() // a checkpoint is a write
	changed = changed || v.LV.Size-v.Span > Tail
	if err := cmp.Or(r.node.Block.Checkpoint(v.Mount), settleBalloon(r, v)); err != nil { // also if a crash came just after the growth
		return v, changed, err
	}
	r.scope.Progress.End()
	if v, err = r.measure(v); err == nil && v.LV.Size-v.Span > Tail {
		err = NotGrown("the filesystem covers %s of its volume's %s", api.Size(v.Span), api.Size(v.LV.Size))
	}
	return v, changed, err
}

// settleLastGrowth gets a growth that is only in the log onto the disk. Where writers may not be held, it waits for the
// filesystem to do that, but not until they run out of space.
func settleLastGrowth(r *Reader, v View) error {
	if pending, err := r.node.Block.GrowthOnlyInLog(v.Mount); err != nil || !pending {
		return err
	}
	r.scope.Progress.Begin("flush", "Getting the last growth out of the filesystem's log")
	refused := r.hooks.Flush()
	if refused == nil {
		return nil
	}
	for began := time.Now(); time.Since(began) < logWrittenWithin; time.Sleep(100 * time.Millisecond) {
		if pending, err := r.node.Block.GrowthOnlyInLog(v.Mount); err != nil || !pending {
			return err
		} else if u, err := r.Usage(nil); err != nil {
			return err
		} else if r.hooks.RunningOut(*u) {
			break
		}
	}
	r.scope.Node.Log.Warn().Err(refused).Msgf("%s grows before its last growth has left the log, since its writers cannot be held: "+
		"a crash or a snapshot within half a minute may leave it unable to mount", v.Mount.Path)
	return nil
}

// NotGrown is for commands that worked, and added no space.
func NotGrown(format string, args ...any) error {
	const cure = "look for a quota, and see the kernel's log; nothing more is bought until it grows"
	return health.Fault("not-grown", fmt.Sprintf(format, args...), cure)
}

// reportFreezes runs a write that another program's freeze may hold up. It calls thaw, if there is one, only once the write
// waits for that, so that the space comes before writers use up what is left.
func reportFreezes(r *Reader, m lvm.Mount, thaw func(), write func(watch func(waiting bool)) error) error {
	moving := func() {
		r.node.waitingForThaw.Delete(m.Scope())
		r.scope.Clear("frozen")
	}
	defer moving()
	began, moved := time.Now(), time.Now()
	return write(func(waiting bool) {
		if thaw != nil && (waiting || time.Since(began) > toolStarts) {
			thaw()
			thaw, waiting = nil, false
		}
		if !waiting {
			moved = time.Now()
			moving()
		} else if time.Since(moved) > frozenAfter {
			r.node.waitingForThaw.Store(m.Scope(), true)
			cure := "let its backup end, or if none is running, run fsfreeze --unfreeze " + m.Path
			r.scope.Report("frozen", api.Critical, health.Fault("frozen", "another program has frozen "+m.Path+", and its growth waits", cure))
		}
	})
}

// GroupWaitsForThaw says whether another program's freeze holds up every growth in the mount's volume group.
func (r *Reader) GroupWaitsForThaw() bool {
	_, waits := r.node.waitingForThaw.Load(r.Intended().Scope())
	return waits
}
