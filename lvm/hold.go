package lvm

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// The requests are from the kernel's fs.h.
const (
	freezeRequest = 0xc0045877 // FIFREEZE
	thawRequest   = 0xc0045878 // FITHAW
)

// recordSize is one page, so that ending a hold needs no free space.
const recordSize = 4096

// HoldEnd says why a hold ended, in words that follow "until".
type HoldEnd string

// The ends of a hold.
const (
	SpaceArrived    HoldEnd = "the space arrived"
	NoGrowth        HoldEnd = "no growth was on its way any more"
	RanOut          HoldEnd = "max_hold ran out"
	Released        HoldEnd = "an operator released them"
	Paused          HoldEnd = "the mount was paused"
	AgentEnded      HoldEnd = "the agent ended"
	ThawedElsewhere HoldEnd = "another program thawed the filesystem"
	NotFrozen       HoldEnd = "the process that froze failed"
)

// Hold is one freeze of ours. The kernel does not say whose a freeze is, so only one with such a record is ever thawed.
type Hold struct {
	ID, Path string
	Limit    time.Duration
	// At is the reading at which it began.
	At Usage
	// End is empty while it is in force.
	End    HoldEnd
	Lasted time.Duration

	// Began is on the monotonic clock, which all processes share.
	Began time.Duration
	// Holder is the process that froze.
	Holder int
}

// Holds is a folder in memory with each mount's last hold. A record's lock is held across a freeze and across a thaw.
type Holds string

// HoldsIn gives the folder under the agent's run directory.
func HoldsIn(runDir string) Holds { return Holds(filepath.Join(runDir, "holds")) }

func (d Holds) recordOf(path string) string {
	return filepath.Join(string(d), fmt.Sprintf("%x", sha256.Sum256([]byte(path))))
}

// Thaw ends the hold on a path if one is in force, and says whether one was. It returns the last hold, if any.
// It waits for a freeze that is still writing data out.
func (d Holds) Thaw(path string, why HoldEnd) (last Hold, ended bool, err error) {
	return thawRecorded(d.recordOf(path), why)
}

// ThawAll returns the holds that it has ended.
func (d Holds) ThawAll(why HoldEnd) ([]Hold, error) {
	entries, err := os.ReadDir(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	holds, failures := make([]Hold, len(entries)), make([]error, len(entries))
	var all sync.WaitGroup
	for i, entry := range entries {
		all.Go(func() { // none waits for another's freeze
			h, ended, err := thawRecorded(filepath.Join(string(d), entry.Name()), why)
			if failures[i] = err; ended {
				holds[i] = h
			}
		})
	}
	all.Wait()
	return slices.DeleteFunc(holds, func(h Hold) bool { return h.ID == "" }), errors.Join(append(failures, err)...)
}

func thawRecorded(name string, why HoldEnd) (h Hold, ended bool, err error) {
	record, err := os.OpenFile(name, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return h, false, nil
	} else if err != nil {
		return h, false, err
	}
	defer record.Close()
	if err := unix.Flock(int(record.Fd()), unix.LOCK_EX); err != nil {
		return h, false, err
	}
	if h, err = readHold(record); err != nil || h.ID == "" || h.End != "" {
		return h, false, err
	}
	// The holder's descriptor still leads there when the path no longer does.
	for _, path := range []string{h.Path, fmt.Sprintf("/proc/%d/fd/%d", h.Holder, heldDescriptor)} {
		top, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			continue
		}
		defer top.Close()
		if h.isOf(top) {
			err = h.end(record, top, why)
			return h, err == nil, err
		}
	}
	return h, false, fmt.Errorf("the filesystem that is held is no longer at %s: mount it there again", h.Path)
}

// end thaws the filesystem unless top is nil, and records that.
func (h *Hold) end(record, top *os.File, why HoldEnd) error {
	if top != nil {
		if err := unix.IoctlSetInt(int(top.Fd()), thawRequest, 0); err != nil && !errors.Is(err, unix.EINVAL) { // not frozen
			return &os.PathError{Op: "thaw", Path: h.Path, Err: err}
		}
	}
	h.End, h.Lasted = why, monotonic()-h.Began
	return h.write(record)
}

func (h *Hold) write(record *os.File) error {
	text, err := json.Marshal(h)
	if err == nil {
		_, err = record.WriteAt(fmt.Appendf(text, "%*s", recordSize-len(text), ""), 0)
	}
	return err
}

func readHold(record *os.File) (h Hold, err error) {
	text, err := io.ReadAll(io.NewSectionReader(record, 0, recordSize))
	if err == nil && len(bytes.TrimSpace(text)) > 0 {
		err = json.Unmarshal(text, &h)
	}
	return h, err
}

// isOf says whether a file is on the filesystem that the reading was taken of.
func (h *Hold) isOf(f *os.File) bool {
	var st unix.Statfs_t
	return unix.Fstatfs(int(f.Fd()), &st) == nil && st.Fsid.Val == h.At.ID
}

func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // it fails only for a clock that does not exist
	return time.Duration(now.Nano())
}
