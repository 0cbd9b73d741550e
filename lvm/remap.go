package lvm

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Mapper reads and edits which extents of a logical volume are mapped. LVM has no command for either.
type Mapper struct{ Node *Node }

// Remap edits the group's metadata, and loads the result. LVM's own lock of the group is held from the reading to the writing,
// since vgcfgrestore would overwrite a change between them. Only the devices of g take extents.
func (p Mapper) Remap(ctx context.Context, m Mount, g Group, change Remapping) error {
	n := p.Node
	c, err := n.config(ctx)
	if err != nil {
		return err
	}
	own, err := n.lock(ctx, m.VG)
	if err != nil {
		return err
	}
	defer unlock(own)
	if err := p.rewrite(ctx, cmp.Or(strings.Join(c.values["global/locking_dir"], ""), "/run/lock/lvm"), m, g, change); err != nil {
		return fmt.Errorf("change the map of %s: %w", m.Place(), err)
	}
	_, err = n.execute(own, lvmCommand("lvchange", "--refresh", m.Place())...)
	return err
}

func (p Mapper) rewrite(ctx context.Context, lockingDir string, m Mount, g Group, change Remapping) error {
	lock, err := lockAsLVM(ctx, filepath.Join(lockingDir, "V_"+m.VG))
	if err != nil {
		return err
	}
	defer unlock(lock)
	// A command holds that lock too, and so keeps it if the agent dies. It takes its own locks where they bar nobody, and leaves
	// the hints alone, whose lock another command may hold while it waits for ours. SELinux lets LVM write only in few places.
	dir := filepath.Join(lockingDir, "highwater")
	file := filepath.Join(dir, m.VG+".metadata")
	config := fmt.Sprintf(`%s %s global{locking_dir=%s} devices{hints="none"}`, plainOutput, noBackup, strconv.Quote(dir))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	defer os.Remove(file)
	if _, err := p.Node.execute(lock, "lvm", "vgcfgbackup", "--config", config, "--yes", "--file", file, m.VG); err != nil {
		return err
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	all, err := parseMetadata(string(text))
	if err != nil {
		return err
	}
	group := all.sub(m.VG)
	usable := func(device string) bool { return slices.Contains(Devices(g.PVs), "/dev/"+kernelName(device)) }
	if err := remap(group, m, change, usable); err != nil {
		return err
	}
	var edited strings.Builder
	all.format(&edited)
	if err := os.WriteFile(file, []byte(edited.String()), 0o600); err != nil {
		return err
	}
	if g.sequence = int(group.number("seqno")); g.changedSinceReport() {
		return errors.New("a command that takes no lock has changed its volume group meanwhile")
	}
	// Without --force it refuses a group with a thin pool, whose metadata could be out of date. This is not.
	_, err = p.Node.execute(lock, "lvm", "vgcfgrestore", "--config", config, "--yes", "--force", "--file", file, m.VG)
	return err
}

// lockAsLVM follows LVM, which deletes a lock's file when it lets go: a lock counts only while the file has its name.
func lockAsLVM(ctx context.Context, path string) (*os.File, error) {
	for {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o700)
		if err != nil {
			return nil, err
		} else if err := awaitLock(ctx, f); err != nil {
			f.Close()
			return nil, err
		}
		locked, _ := f.Stat()
		if named, err := os.Stat(path); err == nil && os.SameFile(locked, named) {
			return f, nil
		}
		f.Close()
	}
}

// Unmapped is where the kernel now answers with errors. It runs no command, and does no I/O.
func (Mapper) Unmapped(m Mount) (Ranges, error) {
	for size := 16 << 10; ; size *= 4 {
		// The offsets are those of dm_ioctl and dm_target_spec, in the kernel's dm-ioctl.h.
		buf, order := make([]byte, size), binary.NativeEndian
		order.PutUint32(buf, unix.DM_VERSION_MAJOR)
		order.PutUint32(buf[12:], uint32(size))
		order.PutUint32(buf[28:], unix.DM_STATUS_TABLE_FLAG)
		copy(buf[176:176+unix.DM_UUID_LEN-1], "LVM-"+m.UUID)
		if err := ioctl("/dev/mapper/control", unix.DM_TABLE_STATUS, buf); err != nil {
			return nil, err
		} else if flags := order.Uint32(buf[28:]); flags&unix.DM_ACTIVE_PRESENT_FLAG == 0 {
			return nil, fmt.Errorf("%s has no table", m.Device())
		} else if flags&unix.DM_BUFFER_FULL_FLAG != 0 {
			continue
		}
		var holes []Range
		targets := buf[order.Uint32(buf[16:]):]
		for target, left := targets, order.Uint32(buf[20:]); left > 0; target, left = targets[order.Uint32(target[20:]):], left-1 {
			if start := int64(order.Uint64(target)) * 512; unix.ByteSliceToString(target[24:40]) != "linear" {
				holes = append(holes, Range{start, start + int64(order.Uint64(target[8:]))*512})
			}
		}
		return RangesOf(holes...), nil
	}
}
