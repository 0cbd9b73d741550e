package lvm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// ext4MkfsArgs reserves no blocks for root, since they would be paid for. The usage type keeps 4 KiB blocks on a small start.
func ext4MkfsArgs(size, maxSize int64) []string {
	const block, reservable = 4096, 8 << 40 // beyond that, the kernel switches to meta_bg by itself
	args, extended := []string{"-q", "-F", "-m", "0", "-T", "default", "-O", "64bit"}, "nodiscard"
	if reach := min(maxSize, reservable); reach > 2*size {
		extended += fmt.Sprint(",resize=", reach/block)
	}
	if bytes := journalSize(size, maxSize/128); bytes > 0 && size < 64<<30 { // from there, mkfs gives as much
		args = append(args, "-J", fmt.Sprint("size=", bytes>>20))
	} else if size <= 1<<30 { // a growth writes all reserved descriptors in one transaction, which half of this is too small for
		args = append(args, "-J", "size=32")
	}
	// Inodes are counted in 32 bits, and a growth adds them at the first ratio.
	perInode := int64(16 << 10)
	for maxSize/perInode >= math.MaxUint32 && perInode < 1<<20 {
		perInode *= 2
	}
	return append(args, "-i", fmt.Sprint(perInode), "-E", extended)
}

func ext4GrowArgs(m Mount) ([]string, error) { return []string{m.Device()}, nil }

// ext4ID is what the kernel folds the UUID into.
func ext4ID(path string) ([]byte, error) {
	var st unix.Statfs_t
	if err := unix.Statfs(path, &st); err != nil {
		return nil, &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	return binary.Append(nil, binary.LittleEndian, st.Fsid.Val)
}

// ext4Superblock has the offsets of the kernel's ext4.h.
type ext4Superblock []byte

// readExt4Superblock goes through the page cache, which the mounted filesystem shares.
func readExt4Superblock(m Mount) (ext4Superblock, error) {
	f, err := os.Open(m.Device())
	if err != nil {
		return nil, err
	}
	defer f.Close()
	s := make(ext4Superblock, 1024)
	if _, err := f.ReadAt(s, 1024); err != nil {
		return nil, err
	} else if s.field(0x38)&0xffff != 0xef53 {
		return nil, errors.New("no ext4 superblock on " + m.Device())
	}
	return s, nil
}

func (s ext4Superblock) field(offset int) int64 { return int64(binary.LittleEndian.Uint32(s[offset:])) }

func (s ext4Superblock) blockSize() int64 { return 1024 << s.field(0x18) }

func (s ext4Superblock) has64bit() bool { return s.field(0x60)&0x80 != 0 }

func ext4Span(m Mount) (int64, error) {
	s, err := readExt4Superblock(m)
	if err != nil {
		return 0, err
	}
	blocks := s.field(0x04)
	if s.has64bit() {
		blocks |= s.field(0x150) << 32
	}
	return blocks * s.blockSize(), nil
}

// ext4Limit has the refusals of the kernel's ext4_resize_begin, and the two counts that are 32 bits wide.
func ext4Limit(m Mount) (Limit, error) {
	const errorsSeen, resizeInode, sparseSuper2 = 0x2, 0x10, 0x200
	s, err := readExt4Superblock(m)
	if err != nil {
		return Limit{}, err
	}
	refuse := func(reason, cure string) (Limit, error) {
		return Limit{}, &Refusal{"the ext4 at " + m.Path + " " + reason + ", so the kernel will not grow it", cure}
	}
	fsck := "unmount it, and run e2fsck -f " + m.Device()
	switch features := s.field(0x5c); {
	case s.field(0x38)>>16&errorsSeen != 0:
		return refuse("has recorded an error", fsck)
	case s.field(0xcc)>>16 != 0 && features&resizeInode == 0:
		return refuse("has reserved group descriptors and no resize inode", fsck)
	case strings.Contains(","+m.KernelOptions, ",sb="):
		return refuse("is mounted from a backup superblock", fsck)
	case features&sparseSuper2 != 0:
		return refuse("has the feature sparse_super2", "copy the data to a mount made with agentctl init")
	}
	limit := Limit{
		Size: math.MaxUint32 / s.field(0x28) * s.field(0x20) * s.blockSize(), Reason: "its ext4 can count no more inodes",
		Cure: "copy the data to a mount made with agentctl init",
	}
	if !s.has64bit() {
		limit = limit.Lower(Limit{
			Size: math.MaxUint32 * s.blockSize(), Reason: "its ext4 lacks the 64bit feature", Cure: "unmount it, and run resize2fs -b " + m.Device(),
		})
	}
	return limit, nil
}
