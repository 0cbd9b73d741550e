package lvm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// diskLockTimeout is how long another program, such as udev or growpart, may keep a disk locked.
const diskLockTimeout = 20 * time.Second

// Partition is how a partition can follow its disk. Sizes are in bytes.
type Partition struct {
	// Fixed is why it cannot grow, or nil.
	Fixed *Refusal
	// Room is the size that it can have on its disk as that is now.
	Room int64
	// DiskLimit is the size of disk that its table can count, and Limit the partition's own size on that disk.
	DiskLimit, Limit int64
	// Unfinished means that a change of the table was cut short. The table is valid, and GrowPartition completes it.
	Unfinished bool
}

// partition is one as the kernel has it.
type partition struct {
	name, disk  string
	number      int
	start, size int64
}

func partitionOf(name string) (p partition, ok bool) {
	p = partition{name: name, disk: wholeDisk(name), size: sizeOf(name)}
	p.number, _ = strconv.Atoi(attribute(name, "partition"))
	start, _ := strconv.ParseInt(attribute(name, "start"), 10, 64)
	p.start = start * 512
	return p, p.number > 0
}

// table reads the disk past the page cache, and makes sure that the kernel agrees with it.
func (p partition) table() (t table, sector int64, err error) {
	siblings, _ := filepath.Glob(filepath.Join(sysBlock, p.disk, p.disk+"*"))
	for _, path := range siblings {
		if other, ok := partitionOf(filepath.Base(path)); ok && other.start > p.start {
			return t, 0, partitionBehind(other.number)
		}
	}
	if sector, err = strconv.ParseInt(attribute(p.disk, "queue/logical_block_size"), 10, 64); err != nil {
		return t, 0, fmt.Errorf("the sector size of /dev/%s: %w", p.disk, err)
	}
	t, err = readTable(sectors{sector, sizeOf(p.disk) / sector, func(first, count int64) ([]byte, error) {
		return readDirect("/dev/"+p.disk, first*sector, int(count*sector))
	}}, p.number)
	if err == nil && (t.start*sector != p.start || (t.end-t.start)*sector < p.size) {
		err = damagedTable()
	}
	return t, sector, err
}

// describePartition is nil for a device that is no partition. It runs no command.
func describePartition(name string) (*Partition, error) {
	p, ok := partitionOf(name)
	if !ok {
		return nil, nil
	}
	t, sector, err := p.table()
	if r, refused := errors.AsType[*Refusal](err); refused {
		return &Partition{Fixed: &Refusal{"/dev/" + name + " cannot grow, because " + r.Reason, r.Cure}, Room: p.size}, nil
	} else if err != nil {
		return nil, err
	}
	return &Partition{
		Room:      (t.endFor(sizeOf(p.disk), sector) - t.start) * sector,
		DiskLimit: t.limit * sector, Limit: (t.limit - t.start) * sector, Unfinished: len(t.unfinished) > 0,
	}, nil
}

// GrowPartition moves the end of a partition that is in use, so that it has as much of size as its disk has room for,
// and returns the size that the kernel then shows. It needs no free space and runs no command. Nothing is ever cut off.
func (n *Node) GrowPartition(ctx context.Context, pv PV, size int64) (int64, error) {
	p, ok := partitionOf(kernelName(pv.Device))
	if !ok || diskOf(p.disk).Serial != pv.Disk.Serial || "/dev/"+p.disk != pv.Disk.Path {
		return 0, fmt.Errorf("%s is no longer a partition of %s", pv.Device, pv.Disk.Path)
	}
	disk, err := os.OpenFile(pv.Disk.Path, os.O_RDWR|unix.O_DIRECT|unix.O_SYNC, 0)
	if err != nil {
		return 0, err
	}
	defer disk.Close()
	ctx, cancel := context.WithTimeout(ctx, diskLockTimeout)
	defer cancel()
	if err := awaitLock(ctx, disk); err != nil {
		return 0, fmt.Errorf("another program has locked %s: %w", pv.Disk.Path, err)
	}
	p.size = sizeOf(p.name) // which that program may have changed
	t, sector, err := p.table()
	if err != nil {
		return 0, err
	}
	end, writes := t.endFor(size, sector), t.unfinished
	if end > t.end {
		if err := n.keepTable(pv.Disk, t.head); err != nil {
			return 0, fmt.Errorf("keep a copy of the partition table: %w", err)
		}
		writes = append(writes, t.moveEnd(end)...)
	}
	for _, w := range writes {
		if err := writeDirect(disk, w.first*sector, w.data); err != nil {
			return 0, err
		}
	}
	// A table that another program wrote must be on the disk too, before anything comes to lie in the new space.
	if err := disk.Sync(); err != nil {
		return 0, err
	} else if t, _, err = p.table(); err != nil {
		return 0, err
	} else if t.end != end || len(t.unfinished) > 0 {
		return 0, fmt.Errorf("the partition table of %s does not read back as it was written", pv.Disk.Path)
	}
	return p.resize(disk, (end-t.start)*sector)
}

// resize tells the kernel, which will not read the table of a disk in use again.
func (p partition) resize(disk *os.File, size int64) (int64, error) {
	if size > p.size {
		changed := &unix.BlkpgPartition{Start: p.start, Length: size, Pno: int32(p.number)}
		request := &unix.BlkpgIoctlArg{
			Op: unix.BLKPG_RESIZE_PARTITION, Datalen: int32(unsafe.Sizeof(*changed)), Data: (*byte)(unsafe.Pointer(changed)),
		}
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, disk.Fd(), unix.BLKPG, uintptr(unsafe.Pointer(request)))
		if runtime.KeepAlive(changed); errno != 0 {
			return 0, &os.PathError{Op: "resize", Path: "/dev/" + p.name, Err: errno}
		}
	}
	if got := sizeOf(p.name); got != size {
		return 0, fmt.Errorf("the kernel shows /dev/%s with %d bytes instead of %d", p.name, got, size)
	}
	return size, nil
}

// keepTable works if any of the folders takes the copy, since the root filesystem may be full. It writes over the last copy,
// which needs no new block.
func (n *Node) keepTable(d Disk, head []byte) error {
	var failures []error
	for _, dir := range n.TableDirs {
		f, err := os.OpenFile(filepath.Join(dir, "table-"+cmp.Or(d.Serial, filepath.Base(d.Path))), os.O_WRONLY|os.O_CREATE|os.O_SYNC, 0o600)
		if err == nil {
			_, err = f.Write(head)
			err = cmp.Or(err, f.Truncate(int64(len(head))), f.Close(), SyncDir(dir))
		}
		if err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) < len(n.TableDirs) {
		return nil
	}
	return errors.Join(failures...)
}
