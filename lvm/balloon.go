package lvm

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// balloonName is that of the balloon, in the filesystem's top directory.
	balloonName = "highwater-balloon"
	// ext4LargestFile is a little under 2^32 blocks.
	ext4LargestFile = 1<<44 - 1<<30

	// The requests and flags are from the kernel's fs.h, fiemap.h and fsmap.h.
	getExtents  = 0xc020660b // FS_IOC_FIEMAP
	getSpaceMap = 0xc0c0583b // FS_IOC_GETFSMAP
	mapBatch    = 1024
)

// BalloonFiles reads and changes a filesystem's balloon: a file that is never written, and whose blocks nothing else can use.
// Which of them may be unmapped, or given back, is the caller's to decide.
type BalloonFiles struct{ Folders *Folders }

// Extents is where the balloon lies, and sealed that it is immutable. Both can be read while the filesystem is frozen.
func (b BalloonFiles) Extents(m Mount) (extents Extents, sealed bool, err error) {
	sealed = true
	err = b.withFile(m, unix.O_RDONLY, func(_, f *os.File) error {
		a, err := attributesOf(f)
		if sealed = a.Flags&immutable != 0; err == nil {
			extents, err = extentsOf(f)
		}
		return err
	})
	return extents, sealed, err
}

// withFile does nothing if there is no balloon.
func (b BalloonFiles) withFile(m Mount, flags int, do func(top, balloon *os.File) error) error {
	return b.Folders.withTop(m, func(top *os.File) error {
		f, err := openAt(int(top.Fd()), balloonName, flags)
		if errors.Is(err, fs.ErrNotExist) && flags&unix.O_CREAT == 0 {
			return nil
		} else if err != nil {
			return err
		}
		defer f.Close()
		return do(top, f)
	})
}

// change lifts the seal, which Seal puts back. xfs_fsr leaves the file alone even meanwhile.
func (b BalloonFiles) change(m Mount, do func(top, f *os.File, offsets Ranges) error) error {
	return b.withFile(m, unix.O_RDONLY|unix.O_CREAT, func(top, f *os.File) error {
		err := changeAttributes(f, func(a *attributes) {
			if a.Flags &^= immutable; m.Filesystem == "xfs" {
				a.Flags |= noDefrag
			}
		})
		if err != nil {
			return err
		}
		extents, err := extentsOf(f)
		if err != nil {
			return err
		}
		writable, err := openAt(int(top.Fd()), balloonName, unix.O_RDWR)
		if err != nil {
			return err
		}
		defer writable.Close()
		return do(top, writable, extents.Offsets(extents.Blocks()))
	})
}

// Allocate adds free space to the balloon: at its end, while a file can be that long.
func (b BalloonFiles) Allocate(m Mount, size int64) error {
	if err := checkJournalMode(m); err != nil {
		return err
	}
	return b.change(m, func(_, f *os.File, offsets Ranges) error {
		place := Ranges{{offsets.End(), offsets.End() + size}}
		if m.Filesystem == "ext4" && place.End() > ext4LargestFile {
			if place = First(size, Ranges{{0, ext4LargestFile}}.Minus(offsets)); place.Size() < size {
				return &Refusal{"an ext4 can give back at most 16 TiB", "ask for a larger size"}
			}
		}
		return fallocate(f, 0, place)
	})
}

// checkJournalMode refuses the one mode in which replaying the log writes to blocks that were freed since. mountinfo would
// not show it if it is the filesystem's default.
func checkJournalMode(m Mount) error {
	if m.Filesystem != "ext4" {
		return nil
	}
	options, err := os.ReadFile("/proc/fs/ext4/" + kernelName(m.Device()) + "/options")
	if slices.Contains(strings.Fields(string(options)), "data=journal") {
		return &Refusal{"with data=journal, a crash after a shrink could leave " + m.Path + " unable to mount", "mount it with data=ordered"}
	}
	return err
}

// Free gives parts of the balloon back, by their offsets in it. Its end goes first: a full XFS can cut a file, but punch no hole.
func (b BalloonFiles) Free(m Mount, parts Ranges) error {
	return b.change(m, func(top, f *os.File, offsets Ranges) error {
		end := offsets.Minus(parts).End()
		if err := f.Truncate(end); err != nil {
			return err
		} else if end == 0 {
			return unix.Unlinkat(int(top.Fd()), balloonName, 0)
		}
		return fallocate(f, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, parts.Within(Range{0, end}))
	})
}

func fallocate(f *os.File, mode uint32, parts Ranges) error {
	for _, r := range parts {
		err := error(unix.EINTR)
		for errors.Is(err, unix.EINTR) {
			err = unix.Fallocate(int(f.Fd()), mode, r.Start, r.Size())
		}
		if err != nil {
			return &os.PathError{Op: "fallocate", Path: f.Name(), Err: err}
		}
	}
	return nil
}

// Seal makes the balloon immutable, and returns once it, its name and its extents would outlast a crash.
func (b BalloonFiles) Seal(m Mount) error {
	return b.withFile(m, unix.O_RDONLY, func(top, f *os.File) error {
		return cmp.Or(changeAttributes(f, func(a *attributes) { a.Flags |= immutable }), f.Sync(), top.Sync())
	})
}

// extentsOf leaves out what has no sure place on the device.
func extentsOf(f *os.File) (extents Extents, err error) {
	const header, record, last, unwritten, merged, shared = 32, 56, 0x1, 0x800, 0x1000, 0x2000
	order := binary.NativeEndian
	for at := int64(0); ; {
		buf := make([]byte, header+mapBatch*record)
		order.PutUint64(buf, uint64(at))
		order.PutUint64(buf[8:], math.MaxInt64)
		order.PutUint32(buf[24:], mapBatch)
		if err := ioctlOn(f, getExtents, buf); err != nil {
			return nil, err
		}
		found := int(order.Uint32(buf[20:]))
		for i := range found {
			r := buf[header+i*record:]
			offset, start, size := int64(order.Uint64(r)), int64(order.Uint64(r[8:])), int64(order.Uint64(r[16:]))
			if at = offset + size; order.Uint32(r[40:])&^(last|unwritten|merged|shared) == 0 {
				extents = append(extents, Extent{offset, Range{start, start + size}})
			}
		}
		if found < mapBatch {
			return extents, nil
		}
	}
}

// FreeSpace lists the filesystem's free blocks in a stretch of its device. It is only a forecast of what Allocate could get.
func (b BalloonFiles) FreeSpace(m Mount, in Range) (Ranges, error) {
	const header, record, low, high, special, ownerFree, last = 192, 64, 64, 128, 0x10, 1, 0x20
	if err := checkJournalMode(m); err != nil {
		return nil, err
	}
	var free []Range
	err := b.Folders.withTop(m, func(top *os.File) error {
		var st unix.Stat_t
		if err := unix.Fstat(int(top.Fd()), &st); err != nil {
			return err
		}
		buf, order := make([]byte, header+mapBatch*record), binary.NativeEndian
		order.PutUint32(buf[8:], mapBatch)
		order.PutUint32(buf[low:], uint32(st.Dev))
		order.PutUint64(buf[low+8:], uint64(in.Start))
		order.PutUint32(buf[high:], uint32(st.Dev))
		order.PutUint32(buf[high+4:], math.MaxUint32)
		for i, value := range []uint64{uint64(in.End - 1), math.MaxUint64, math.MaxUint64} {
			order.PutUint64(buf[high+8+8*i:], value)
		}
		for {
			if err := ioctlOn(top, getSpaceMap, buf); err != nil {
				return err
			}
			var r []byte
			for i := range int(order.Uint32(buf[12:])) {
				r = buf[header+i*record:][:record]
				if start := int64(order.Uint64(r[8:])); order.Uint32(r[4:])&special != 0 && order.Uint64(r[16:]) == ownerFree {
					free = append(free, Range{start, start + int64(order.Uint64(r[32:]))})
				}
			}
			if r == nil || order.Uint32(r[4:])&last != 0 || int64(order.Uint64(r[8:])+order.Uint64(r[32:])) >= in.End {
				return nil
			}
			copy(buf[low:], r)
		}
	})
	return RangesOf(free...).Within(in), err
}

// Balloons is all that a node does for filesystems with a balloon.
type Balloons struct {
	*Folders
	BalloonFiles
	Mapper
}

// NewBalloons starts nothing.
func NewBalloons(n *Node) Balloons {
	folders := &Folders{Node: n}
	return Balloons{folders, BalloonFiles{folders}, Mapper{n}}
}
