package lvm

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// MoveStop is the file that a move keeps locked from the barring of writers until they can write again.
// It lets the agent tell a planned stop from a fault, and the lock ends with the move's process.
type MoveStop string

// MoveStopOf gives that of the move that has this staging path.
func MoveStopOf(staging string) MoveStop {
	return MoveStop(filepath.Join(filepath.Dir(staging), "move.stop"))
}

// Begin returns the function that ends the stop.
func (s MoveStop) Begin() (end func(), err error) {
	f, err := os.OpenFile(string(s), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	} else if err := unix.Flock(int(f.Fd()), unix.LOCK_EX); err != nil {
		f.Close()
		return nil, &os.PathError{Op: "lock", Path: string(s), Err: err}
	}
	return func() { s.Remove(); f.Close() }, nil
}

// Remove is for one that a kill has left.
func (s MoveStop) Remove() { _ = os.Remove(string(s)) }

// Planned says that a running move is in its stop.
func (s MoveStop) Planned() bool {
	f, err := os.Open(string(s))
	if err != nil {
		return false
	}
	defer f.Close()
	return unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB) == unix.EWOULDBLOCK
}

// Abandoned says that a file has the place of the folder being moved, and that no move is there to lift that bar.
func (s MoveStop) Abandoned(folder string) bool {
	barred := func() bool {
		info, err := os.Lstat(folder)
		return err == nil && info.Mode().IsRegular()
	}
	return barred() && !s.Planned() && barred() // the stop may have ended in between
}
