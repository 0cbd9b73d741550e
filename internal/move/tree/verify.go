package tree

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"highwater/lvm"

	"golang.org/x/sys/unix"
)

// Proofs has, by the original's inode, the files whose content was found equal. One holds for as long as neither ctime changes.
// They do not outlast a boot.
type Proofs map[uint64]Proof

// Proof is the state of a file and its copy when they were compared.
type Proof struct {
	Changed, CopyChanged int64
	CopyInode            uint64
}

// Differences is what a verification has found.
type Differences struct {
	Count int
	// First names the first of them.
	First string
}

// Verify compares a copy with the surveyed folder: names, kinds, owners, modes, times, links, attributes, ACLs and content.
// It removes each file of the copy that differs, so that the next Copy cannot take it for current.
//
// writing must have the inodes that were open for writing, or mapped, at a moment after the survey. They get no proof: a write
// that is under way does not change the ctime again.
func (p Proofs) Verify(ctx context.Context, s *Survey, to string, writing map[uint64]bool, progress func(float64)) (Differences, error) {
	// A store to a mapped page changes the ctime only if the page is clean, and a mapping through an overlay is not in writing.
	if err := lvm.SyncFilesystem(s.Top); err != nil {
		return Differences{}, err
	}
	v := verification{
		survey: s, to: to, proofs: p, writing: writing, progress: progress,
		copyOf: map[uint64]uint64{}, originalOf: map[uint64]uint64{}, buffer: make([]byte, 2*chunk),
	}
	err := v.visit(ctx, ".")
	return v.found, err
}

type verification struct {
	survey   *Survey
	to       string
	proofs   Proofs
	writing  map[uint64]bool
	progress func(float64)

	found Differences
	done  int64
	// copyOf and originalOf pair the inodes that have several names.
	copyOf, originalOf map[uint64]uint64
	buffer             []byte
}

// file is one side of a comparison.
type file struct {
	path string
	unix.Statx_t
}

func (v *verification) differs(name, what string) {
	if v.found.Count++; v.found.Count == 1 {
		v.found.First = fmt.Sprintf("%q differs in its %s", name, what)
	}
}

func (v *verification) advance(bytes int64) {
	v.done += bytes
	v.progress(min(1, float64(v.done)/float64(max(1, v.survey.Bytes))))
}

func (v *verification) visit(ctx context.Context, name string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	err := v.compare(ctx, name)
	if vanished(err) {
		v.differs(name, "presence")
		return nil
	}
	return err
}

func (v *verification) compare(ctx context.Context, name string) (err error) {
	a, b := file{path: filepath.Join(v.survey.Top, name)}, file{path: filepath.Join(v.to, name)}
	if a.Statx_t, err = stat(a.path); err != nil {
		return err
	} else if b.Statx_t, err = stat(b.path); err != nil {
		return err
	} else if device(a.Statx_t) != v.survey.Device {
		v.differs(name, "mount")
		return nil
	}
	what, err := v.difference(ctx, a, b)
	if err != nil {
		return err
	} else if what != "" {
		v.differs(name, what)
	}
	switch {
	case kind(b.Statx_t) != unix.S_IFDIR && what != "":
		return os.Remove(b.path)
	case kind(a.Statx_t) != unix.S_IFDIR:
		return nil
	}
	names, err := namesIn(a.path)
	if err != nil {
		return err
	} else if copied, err := namesIn(b.path); err != nil {
		return err
	} else if !slices.Equal(names, copied) {
		v.differs(name, "entries")
	}
	for _, entry := range names {
		if err := v.visit(ctx, filepath.Join(name, entry)); err != nil {
			return err
		}
	}
	return nil
}

// difference names the first thing in which two files differ, or is empty.
func (v *verification) difference(ctx context.Context, a, b file) (string, error) {
	switch k := kind(a.Statx_t); {
	case a.Mode != b.Mode:
		return "kind or mode", nil
	case a.Uid != b.Uid || a.Gid != b.Gid:
		return "owner", nil
	case a.Mtime != b.Mtime:
		return "time", nil
	case a.Rdev_major != b.Rdev_major || a.Rdev_minor != b.Rdev_minor:
		return "device number", nil
	case k == unix.S_IFREG && a.Size != b.Size:
		return "size", nil
	case k != unix.S_IFDIR && !v.linkedAlike(a, b):
		return "hard links", nil
	case k == unix.S_IFLNK:
		want, err := os.Readlink(a.path)
		if have, _ := os.Readlink(b.path); have != want {
			return "target", err
		}
	}
	proof := Proof{nanoseconds(a.Ctime), nanoseconds(b.Ctime), b.Ino}
	if v.proofs[a.Ino] == proof {
		v.advance(allocated(a.Statx_t))
		return "", nil
	}
	if same, err := sameAttributes(a.path, b.path); !same {
		return "ACL or extended attributes", err
	} else if kind(a.Statx_t) != unix.S_IFREG {
		return "", nil
	}
	if same, err := v.sameContent(ctx, a, b); !same {
		return "content", err
	} else if v.survey.settled(a.Statx_t) && !v.writing[a.Ino] {
		v.proofs[a.Ino] = proof
	}
	return "", nil
}

func (v *verification) linkedAlike(a, b file) bool {
	if a.Nlink == 1 && b.Nlink == 1 {
		return true
	} else if known, ok := v.copyOf[a.Ino]; ok {
		return known == b.Ino
	} else if _, taken := v.originalOf[b.Ino]; taken {
		return false
	}
	v.copyOf[a.Ino], v.originalOf[b.Ino] = b.Ino, a.Ino
	return true
}

func (v *verification) sameContent(ctx context.Context, a, b file) (bool, error) {
	original, err := openInode(a.path, device(a.Statx_t), a.Ino)
	if err != nil {
		return false, err
	}
	defer original.Close()
	duplicate, err := openInode(b.path, device(b.Statx_t), b.Ino)
	if err != nil {
		return false, err
	}
	defer duplicate.Close()
	return sameData(ctx, original, duplicate, int64(a.Size), v.buffer, v.advance)
}

func namesIn(path string) ([]string, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	slices.Sort(names)
	return names, err
}

// ownAttributes begin the names that belong to one kind of filesystem. XFS lists each ACL a second time under the first.
func ownAttributes() []string { return []string{"trusted.SGI_ACL_", "btrfs."} }

// sameAttributes covers ACLs, capabilities and SELinux labels too, which are all extended attributes.
func sameAttributes(original, duplicate string) (bool, error) {
	want, err := attributesOf(original)
	if err != nil {
		return false, err
	}
	have, err := attributesOf(duplicate)
	if _, labelled := want[labelAttribute]; !labelled { // SELinux lets no new file go without
		delete(have, labelAttribute)
	}
	return err == nil && maps.Equal(want, have), err
}

func attributesOf(path string) (map[string]string, error) {
	names, err := sized(func(b []byte) (int, error) { return unix.Llistxattr(path, b) })
	all := map[string]string{}
	for name := range strings.SplitSeq(names, "\x00") {
		if err == nil && name != "" && !slices.ContainsFunc(ownAttributes(), func(own string) bool { return strings.HasPrefix(name, own) }) {
			all[name], err = sized(func(b []byte) (int, error) { return unix.Lgetxattr(path, name, b) })
		}
	}
	if err != nil && !errors.Is(err, unix.ENOTSUP) && !errors.Is(err, unix.ENODATA) {
		return nil, &os.PathError{Op: "read the attributes of", Path: path, Err: err}
	}
	return all, nil
}

// sized makes a call with a small buffer, and if that is too small, with the largest that the kernel fills.
func sized(call func([]byte) (int, error)) (string, error) {
	buffer := make([]byte, 256)
	n, err := call(buffer)
	if errors.Is(err, unix.ERANGE) {
		buffer = make([]byte, 64<<10)
		n, err = call(buffer)
	}
	return string(buffer[:max(0, n)]), err
}
