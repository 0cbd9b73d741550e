// Package tree copies a folder that may be in use, and proves that the copy equals it. It only ever reads the original.
package tree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// largeHoles is from how many bytes of holes a file is not left to rsync, which reads through them.
const largeHoles = 16 << 20

// Survey is one walk over a folder, short of other filesystems that are mounted in it.
type Survey struct {
	Top    string
	Device uint64
	// Bytes is what is allocated, and Files how many inodes there are. Both count hard links once.
	Bytes, Files int64
	// LinkedOutside counts the files that have a hard link outside the folder, and Flagged the immutable and append-only ones.
	LinkedOutside, Flagged int

	began time.Time
	// changed has each inode's ctime.
	changed map[uint64]int64
	// sparse has the names of each file with large holes.
	sparse map[uint64][]string
}

// Walk surveys a folder. What vanishes meanwhile is left out.
func Walk(ctx context.Context, top string) (*Survey, error) {
	st, err := stat(top)
	if err != nil {
		return nil, err
	}
	s := &Survey{Top: top, Device: device(st), began: time.Now(), changed: map[uint64]int64{}, sparse: map[uint64][]string{}}
	unseenLinks := map[uint64]uint32{}
	err = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		var st unix.Statx_t
		if err == nil {
			st, err = stat(path)
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case vanished(err) && path != top:
			return nil
		case err != nil:
			return err
		case device(st) != s.Device && entry.IsDir():
			if st.Ino == subvolumeInode && st.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 {
				return fmt.Errorf("%s is a btrfs subvolume, which a copy would not keep: move it out first", path)
			}
			return fs.SkipDir
		case st.Attributes&unix.STATX_ATTR_ENCRYPTED != 0:
			return fmt.Errorf("%s is encrypted with fscrypt, which a copy would not be: move it out first", path)
		}
		if kind(st) == unix.S_IFREG && int64(st.Size)-allocated(st) >= largeHoles {
			name, _ := filepath.Rel(top, path)
			s.sparse[st.Ino] = append(s.sparse[st.Ino], name)
		}
		if s.Has(st.Ino) {
			if unseenLinks[st.Ino]--; unseenLinks[st.Ino] == 0 {
				delete(unseenLinks, st.Ino)
			}
			return nil
		} else if st.Nlink > 1 && !entry.IsDir() {
			unseenLinks[st.Ino] = st.Nlink - 1
		}
		if st.Attributes&(unix.STATX_ATTR_IMMUTABLE|unix.STATX_ATTR_APPEND) != 0 {
			s.Flagged++
		}
		s.changed[st.Ino], s.Bytes, s.Files = nanoseconds(st.Ctime), s.Bytes+allocated(st), s.Files+1
		return nil
	})
	s.LinkedOutside = len(unseenLinks)
	return s, err
}

// subvolumeInode is that of the top folder of every btrfs subvolume.
const subvolumeInode = 256

// Has says whether an inode of the folder's filesystem is in the folder.
func (s *Survey) Has(inode uint64) bool {
	_, ok := s.changed[inode]
	return ok
}

// Same says whether nothing has changed between two surveys.
func (s *Survey) Same(other *Survey) bool { return maps.Equal(s.changed, other.changed) }

// settled says that a file has not changed since the survey, nor so shortly before it that another change could get the same ctime.
func (s *Survey) settled(st unix.Statx_t) bool {
	tick := 50 * time.Millisecond
	if st.Ctime.Nsec == 0 { // small inodes hold whole seconds
		tick = 2 * time.Second
	}
	return s.changed[st.Ino] == nanoseconds(st.Ctime) && nanoseconds(st.Ctime) < s.began.Add(-tick).UnixNano()
}

func stat(path string) (st unix.Statx_t, err error) {
	if err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, unix.STATX_BASIC_STATS, &st); err != nil {
		return st, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	return st, nil
}

// vanished is true of a name that is gone, or that now leads to another kind of file.
func vanished(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func device(st unix.Statx_t) uint64           { return unix.Mkdev(st.Dev_major, st.Dev_minor) }
func kind(st unix.Statx_t) uint16             { return st.Mode & unix.S_IFMT }
func allocated(st unix.Statx_t) int64         { return int64(st.Blocks) * 512 }
func nanoseconds(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }
