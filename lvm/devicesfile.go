package lvm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	devicesScope = "@devices"
	// reserveSize is held beside the devices file, and given up just before LVM writes it.
	reserveSize = 1 << 20
)

// devicesFile is LVM's list of the devices that it may use, which it rewrites for each new disk. On a full
// filesystem it puts an empty file in its place and reports success, which hides every volume group.
// The path is empty if LVM keeps no such list.
type devicesFile struct {
	node *Node
	path string
}

func (n *Node) devicesFile(ctx context.Context) (devicesFile, error) {
	c, err := n.config(ctx)
	if err != nil {
		return devicesFile{}, err
	}
	return devicesFile{n, c.devicesFile()}, nil
}

// join runs a command that takes new disks into a group. With a devices file, the disks are listed there
// first, so that the group never depends on a disk that LVM would not look at.
func (n *Node) join(ctx context.Context, command, vg string, disks []Disk) error {
	args := append([]string{vg}, paths(disks)...)
	f, err := n.devicesFile(ctx)
	if err != nil {
		return err
	} else if f.path == "" {
		return n.change(ctx, vg, command, args...)
	}
	if err := f.rewrite(ctx, vg, 0, lvmCommand("pvcreate", paths(disks)...)); err != nil {
		return err
	}
	if err := n.change(ctx, vg, "pvs", paths(disks)...); err != nil {
		return fmt.Errorf("LVM could not add to %s, whose filesystem may be full or read-only: %w", f.path, err)
	}
	return f.rewrite(ctx, vg, 0, lvmCommand(command, args...))
}

// Admit lets LVM see disks that come from another node. It writes nothing to them.
func (n *Node) Admit(ctx context.Context, vg string, disks []Disk) error {
	f, err := n.devicesFile(ctx)
	for _, d := range disks {
		if err == nil && f.path != "" {
			err = f.rewrite(ctx, vg, 0, lvmCommand("lvmdevices", "--adddev", d.Path))
		}
	}
	return err
}

// Dismiss takes a disk that is about to go off the list. LVM would warn of its absence at every command.
func (n *Node) Dismiss(ctx context.Context, vg string, d Disk) error {
	f, err := n.devicesFile(ctx)
	if err != nil || f.path == "" {
		return err
	}
	// For a disk that is not listed, --deldev takes the entry of an absent disk that once had its name.
	list, err := n.run(ctx, vg, lvmCommand("lvmdevices")...)
	for line := range strings.Lines(list) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "Device" && "/dev/"+kernelName(words[1]) == d.Path {
			return f.rewrite(ctx, vg, 1, lvmCommand("lvmdevices", "--deldev", words[1]))
		}
	}
	return err
}

func (f devicesFile) beside(name string) string {
	return filepath.Join(filepath.Dir(f.path), ".highwater-"+name)
}

// rewrite makes room for a command that rewrites the list, and undoes it if it loses more entries than it should.
// It waits for the group first, so that a busy group holds up no other. The command keeps the list's lock.
func (f devicesFile) rewrite(ctx context.Context, vg string, removes int, argv []string) error {
	group, err := f.node.lock(ctx, vg)
	if err != nil {
		return err
	}
	defer unlock(group)
	lock, err := f.node.lock(ctx, devicesScope)
	if err != nil {
		return err
	}
	defer unlock(lock)
	if err := f.settle(0); err != nil {
		return err
	}
	_ = os.Remove(f.beside("reserve")) // there is none if the disk was full from the start
	if err := os.Link(f.path, f.beside("before")); err != nil {
		return err
	}
	_, err = f.node.execute(lock, argv...)
	return errors.Join(err, f.settle(removes))
}

// tend waits for a rewrite that has outlived its agent, finishes it, and claims the reserve before it is needed.
func (f devicesFile) tend(ctx context.Context) error {
	if _, err := os.Stat(f.beside("before")); f.path == "" || err != nil && f.reserved() {
		return nil
	}
	lock, err := f.node.lock(ctx, devicesScope)
	if err != nil {
		return err
	}
	defer unlock(lock)
	return f.settle(0)
}

func (f devicesFile) reserved() bool {
	info, err := os.Stat(f.beside("reserve"))
	return err == nil && info.Size() >= reserveSize
}

// settle needs no free space to put the earlier list back, since that is a second name of the old file.
func (f devicesFile) settle(removes int) error {
	kept := f.beside("before")
	lost, err := f.entriesLostSince(kept)
	if err == nil && lost > removes {
		err = os.Rename(kept, f.path)
	} else if err == nil {
		err = os.Remove(kept)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !f.reserved() {
		_ = os.WriteFile(f.beside("reserve"), make([]byte, reserveSize), 0o600) // as much as fits
	}
	return nil
}

func (f devicesFile) entriesLostSince(earlier string) (int, error) {
	before, err := os.ReadFile(earlier)
	if err != nil {
		return 0, err
	}
	now, err := os.ReadFile(f.path)
	return bytes.Count(before, []byte("IDTYPE=")) - bytes.Count(now, []byte("IDTYPE=")), err
}
