package move

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"highwater/lvm"
)

// source is where the old data lies. Each step can be repeated, and none changes the data.
type source interface {
	// check fails unless the path shows the data.
	check() error
	// bar keeps every writer away, in every mount namespace, and returns where the data can be read meanwhile.
	bar() (string, error)
	// unbar puts things as they were, from wherever a bar was cut short. It ends with a check.
	unbar() error
	// vacate leaves a mount point that takes no writes. It comes after the commit.
	vacate() error
}

// errInUse means that something has begun to use the data again.
var errInUse = errors.New("the data is in use again")

// wholeMount is barred by making its filesystem read-only, which a boot undoes.
type wholeMount struct {
	path   string
	host   Host
	record *record
	save   func() error
}

func (w wholeMount) check() error {
	if now, err := w.host.Locate(w.path); err != nil && !errors.Is(err, lvm.ErrNotMounted) {
		return err
	} else if now.UUID != w.record.OldUUID {
		return fmt.Errorf("%w: mount %s at %s again", errSourceGone, w.record.Plan.From, w.path)
	}
	return nil
}

var errSourceGone = errors.New("the old data is not where it was")

func (w wholeMount) writable() bool {
	u, err := w.host.Usage(w.path)
	return err != nil || !u.ReadOnly
}

func (w wholeMount) bar() (string, error) {
	if err := w.check(); err != nil {
		return "", err
	}
	w.record.Remounted = w.writable()
	if err := w.save(); err != nil {
		return "", err
	}
	err := w.host.SetReadOnly(true)
	if errors.Is(err, unix.EBUSY) {
		err = fmt.Errorf("%w: a file is open for writing, perhaps in the kernel, as for an NFS client", errInUse)
	}
	return w.path, err
}

func (w wholeMount) unbar() error {
	if err := w.check(); err != nil || !w.record.Remounted {
		return err
	} else if err := w.host.SetReadOnly(false); err != nil {
		return err
	}
	w.record.Remounted = false
	return w.save()
}

// vacate protects the folder beneath, which shows for a moment in the switch, and at a boot that lacks the new volumes.
func (w wholeMount) vacate() error {
	if w.check() == nil && w.writable() {
		const format = "%s has been writable at %s since the switch, and what was written there is not copied: save that, and unmount it"
		return fmt.Errorf(format, w.record.Plan.From, w.path)
	}
	return w.host.Protect(true)
}

// folder is barred by swapping its name with that of a file. No path into it then works, for root or in any namespace,
// nor after a boot, and nobody takes it for empty.
type folder struct {
	path, aside string
	inode       uint64
	host        Host
}

func (f folder) notice() string {
	const format = "agentctl move is switching this folder to a new mount, and has renamed it to %s.\n" +
		"If that was cut short, run agentctl move %s again, or add --undo.\n"
	return fmt.Sprintf(format, f.aside, f.path)
}

func (f folder) isAt(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir() && info.Sys().(*syscall.Stat_t).Ino == f.inode
}

func (f folder) exchange(other string) error {
	if err := unix.Renameat2(unix.AT_FDCWD, f.path, unix.AT_FDCWD, other, unix.RENAME_EXCHANGE); err != nil {
		return &os.LinkError{Op: "swap", Old: f.path, New: other, Err: err}
	}
	return nil
}

// removeNotice leaves anything else alone. A power cut may have emptied it.
func (f folder) removeNotice(path string) error {
	if info, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	} else if !info.Mode().IsRegular() || info.Size() > int64(len(f.notice())) {
		return fmt.Errorf("%s is in the way: rename it", path)
	}
	return os.Remove(path)
}

func (f folder) bar() (string, error) {
	if err := f.unbar(); err != nil {
		return "", err
	}
	notice, err := os.OpenFile(f.aside, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return "", err
	}
	_, _ = notice.WriteString(f.notice()) // on a full disk, an empty one bars as well
	if err := cmp.Or(notice.Close(), f.exchange(f.aside)); err != nil {
		return "", err
	}
	return f.aside, cmp.Or(f.host.Protect(true), lvm.SyncDir(filepath.Dir(f.path)))
}

func (f folder) unbar() error {
	if info, err := os.Lstat(f.path); err == nil && info.Mode().IsRegular() && f.isAt(f.aside) {
		if err := cmp.Or(f.host.Protect(false), f.exchange(f.aside), lvm.SyncDir(filepath.Dir(f.path))); err != nil {
			return err
		}
	}
	if err := f.check(); err != nil {
		return err
	}
	return f.removeNotice(f.aside)
}

func (f folder) check() error {
	if !f.isAt(f.path) {
		return fmt.Errorf("%w: put the folder back at %s", errSourceGone, f.path)
	}
	return nil
}

func (f folder) vacate() error {
	spare := f.aside + ".tmp"
	if info, err := os.Lstat(f.path); err != nil {
		return err
	} else if !info.IsDir() {
		if err := os.Mkdir(spare, 0); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		} else if err := cmp.Or(f.host.Protect(false), f.exchange(spare)); err != nil { // no immutable file can be renamed
			return err
		}
	}
	if err := cmp.Or(f.host.Protect(true), f.removeNotice(spare), lvm.SyncDir(filepath.Dir(f.path))); err != nil {
		return err
	} else if _, err := f.host.Locate(f.path); err == nil {
		return nil
	} else if entries, _ := os.ReadDir(f.path); len(entries) > 0 {
		const format = "something has just made %q in %s, where the new mount would hide it: run chattr -i on that folder, and move it out"
		return fmt.Errorf(format, entries[0].Name(), f.path)
	}
	return nil
}
