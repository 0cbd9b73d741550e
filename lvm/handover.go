package lvm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
	"golang.org/x/sys/unix"
)

// Handover gives a path to a filesystem that is mounted at a staging path. Each step can be repeated.
type Handover struct {
	Node          *Node
	Path, Staging string
}

// Check refuses a path that a boot would mount in some way that Commit does not change. old is what is mounted there, if anything.
// listed says whether fstab has a line for the path.
func (h Handover) Check(old Mount) (listed bool, err error) {
	file := "/etc/systemd/system/" + unit.UnitNamePathEscape(h.Path) + ".mount"
	if _, err := os.Stat(file); err == nil {
		return false, &Refusal{file + " would overrule the new mount at a boot", "replace that unit with a line in " + h.Node.Fstab}
	}
	table, err := h.Node.readFstab()
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		source, here := entryFor(line, h.Path)
		switch listed = listed || here; {
		case here && old.UUID == "":
			reason := fmt.Sprintf("%s mounts %s at %s, but it is not mounted now", h.Node.Fstab, source, h.Path)
			return false, &Refusal{reason, "mount it, or remove that line"}
		case !here && old.UUID != "" && len(fields) > 1 && !strings.HasPrefix(line, "#") && old.isNamed(fields[0]):
			reason := fmt.Sprintf("%s also mounts %s at %s, which would go on showing the old data", h.Node.Fstab, old.Place(), fields[1])
			return false, &Refusal{reason, "remove that line, or make it a bind mount of " + h.Path}
		}
	}
	return listed, err
}

// Committed says whether a boot would mount the logical volume with this UUID at the path.
func (h Handover) Committed(uuid string) (bool, error) {
	table, err := h.Node.readFstab()
	return slices.ContainsFunc(slices.Collect(strings.Lines(table)), func(line string) bool {
		source, ok := entryFor(line, h.Path)
		return ok && source == byUUID+uuid
	}), err
}

// Commit changes fstab in one step: the staging mount's line becomes the path's, with these options added.
func (h Handover) Commit(ctx context.Context, uuid string, options []string) error {
	lock, err := h.Node.lock(ctx, fstabScope)
	if err != nil {
		return err
	}
	defer unlock(lock)
	table, err := h.Node.readFstab()
	if err == nil {
		table, err = h.handedOver(table, uuid, options)
	}
	if err != nil {
		return err
	}
	return h.Node.replaceFile(ctx, h.scope(), h.Node.Fstab, table, 0o644)
}

// handedOver keeps the old line as a comment, and its orderings. The new one comes before the mounts that need it, for mount -a.
func (h Handover) handedOver(table, uuid string, options []string) (string, error) {
	var lines, entry []string
	at, below := -1, escapeFstab(h.Path)+"/"
	for line := range strings.Lines(table) {
		fields := append(strings.Fields(line), "", "", "", "")
		if source, ok := entryFor(line, h.Staging); ok && source == byUUID+uuid {
			entry = strings.Fields(line)
			continue
		}
		_, replaced := entryFor(line, h.Path)
		needs := !strings.HasPrefix(fields[0], "#") && (strings.HasPrefix(fields[0]+"/", below) || strings.HasPrefix(fields[1], below))
		if at < 0 && (replaced || needs) {
			at = len(lines)
		}
		if replaced {
			line = "# Before agentctl move: " + line
			options = append(slices.Clone(options), slices.DeleteFunc(strings.Split(fields[3], ","), func(option string) bool {
				name, _, _ := strings.Cut(option, "=")
				return !slices.Contains([]string{"x-systemd.before", "x-systemd.required-by", "x-systemd.wanted-by"}, name)
			})...)
		}
		lines = append(lines, strings.TrimSuffix(line, "\n")+"\n")
	}
	if len(entry) < 4 {
		return "", &Refusal{h.Node.Fstab + " has lost its line for " + h.Staging, "run this again, with that unmounted"}
	} else if at < 0 {
		at = len(lines)
	}
	all := strings.Split(entry[3], ",")
	// With nofail alone, a boot would start the data's users without waiting for it.
	for _, option := range append([]string{"x-systemd.before=local-fs.target"}, options...) {
		if !slices.Contains(all, option) {
			all = append(all, option)
		}
	}
	entry[1], entry[3] = escapeFstab(h.Path), strings.Join(all, ",")
	return strings.Join(slices.Insert(lines, at, strings.Join(entry, " ")+"\n"), ""), nil
}

// Switch puts the new filesystem at the path, in place of the old one if that is mounted.
func (h Handover) Switch(ctx context.Context, oldUUID, newUUID string) error {
	// systemd would unmount a new mount whose path an outdated unit still binds to an earlier device.
	if _, err := h.Node.run(ctx, h.scope(), "systemctl", "daemon-reload"); err != nil {
		return err
	}
	for {
		switch now, err := h.Node.Locate(h.Path); {
		case errors.Is(err, ErrNotMounted):
			_, err = h.Node.run(ctx, h.scope(), "mount", "--fstab", h.Node.Fstab, "--target", h.Path)
			return err
		case err != nil || now.UUID == newUUID:
			return err
		case now.UUID != oldUUID:
			return &Refusal{now.Place() + " has been mounted at " + h.Path + " meanwhile", "unmount it"}
		}
		if err := detach(h.Path); err != nil { // it is read-only, so a reader that has come since does no harm
			return err
		}
	}
}

// RemoveStaging unmounts the staging path, and removes its folder.
func (h Handover) RemoveStaging() error {
	if _, err := h.Node.Locate(h.Staging); err == nil {
		if err := detach(h.Staging); err != nil {
			return err
		}
	}
	if err := setImmutable(h.Staging, false); err != nil {
		return err
	} else if err := os.Remove(h.Staging); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Protect sets or clears the immutable flag of the file or folder at the path, even if a mount covers it.
// A bind mount of its parent shows it.
func (h Handover) Protect(on bool) error {
	if _, err := h.Node.Locate(h.Path); errors.Is(err, ErrNotMounted) {
		return setImmutable(h.Path, on)
	}
	parent := h.Staging + ".parent"
	_ = detach(parent) // left by a kill
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	defer os.Remove(parent)
	if err := unix.Mount(filepath.Dir(h.Path), parent, "", unix.MS_BIND, ""); err != nil {
		return &os.PathError{Op: "bind", Path: filepath.Dir(h.Path), Err: err}
	}
	return errors.Join(setImmutable(filepath.Join(parent, filepath.Base(h.Path)), on), detach(parent))
}

// SetReadOnly changes the filesystem at the path itself, and so every mount of it in every namespace.
// The kernel answers EBUSY while any file is open for writing.
func (h Handover) SetReadOnly(on bool) error {
	var st unix.Statfs_t
	err := unix.Statfs(h.Path, &st)
	// For these, statfs and mount have the same bits. With none for atime, a remount keeps what there is.
	flags := uintptr(st.Flags&(unix.ST_NOSUID|unix.ST_NODEV|unix.ST_NOEXEC|unix.ST_SYNCHRONOUS)) | unix.MS_REMOUNT
	if on {
		flags |= unix.MS_RDONLY
	}
	if err == nil {
		err = unix.Mount("", h.Path, "", flags, "")
	}
	if err != nil {
		return &os.PathError{Op: "remount", Path: h.Path, Err: err}
	}
	return nil
}

func (Handover) scope() string { return "@move" }

func detach(path string) error {
	if err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); err != nil {
		return &os.PathError{Op: "unmount", Path: path, Err: err}
	}
	return nil
}
