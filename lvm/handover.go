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

// AtBoot says whether a boot mounts something at a path.
func (h Handover) AtBoot(path string) (bool, error) {
	for _, units := range []string{"/etc/systemd/system/", "/usr/lib/systemd/system/"} {
		if _, err := os.Stat(units + unit.UnitNamePathEscape(path) + ".mount"); err == nil {
			return true, nil
		}
	}
	table, err := h.Node.readFstab()
	options, listed := optionsAt(table, path)
	return path == "/" || listed && (!slices.Contains(options, "noauto") || slices.Contains(options, "x-systemd.automount")), err
}

// optionsAt gives the names of the options in a mount point's line.
func optionsAt(table, path string) (names []string, listed bool) {
	for line := range strings.Lines(table) {
		if _, ok := entryFor(line, path); ok {
			for option := range strings.SplitSeq(append(strings.Fields(line), "", "")[3], ",") {
				name, _, _ := strings.Cut(option, "=")
				names = append(names, name)
			}
			return names, true
		}
	}
	return nil, false
}

// Encrypted says whether dm-crypt lies anywhere under a device.
func (Handover) Encrypted(device string) bool {
	for names := []string{kernelName(device)}; len(names) > 0 && names[0] != ""; names = names[1:] {
		disk := wholeDisk(names[0])
		if layerOf(disk) == "dm-crypt" {
			return true
		}
		below, _ := os.ReadDir(filepath.Join(sysBlock, disk, "slaves"))
		for _, entry := range below {
			names = append(names, entry.Name())
		}
	}
	return false
}

// Committed says whether a boot would mount the logical volume with this UUID at the path.
// It flushes fstab's folder, which a Commit that was cut short may not have done.
func (h Handover) Committed(uuid string) (bool, error) {
	table, err := h.Node.readFstab()
	for line := range strings.Lines(table) {
		if source, ok := entryFor(line, h.Path); ok && source == byUUID+uuid {
			return true, SyncDir(filepath.Dir(h.Node.Fstab))
		}
	}
	return false, err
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
	for _, option := range append(h.bootOrder(table), options...) {
		if !slices.Contains(all, option) {
			all = append(all, option)
		}
	}
	entry[1], entry[3] = escapeFstab(h.Path), strings.Join(all, ",")
	return strings.Join(slices.Insert(lines, at, strings.Join(entry, " ")+"\n"), ""), nil
}

// bootOrder has a boot wait for the mount, which with nofail alone it would not. Beneath a mount that comes late,
// to come before local-fs.target would be a cycle, which systemd breaks by leaving something out.
func (h Handover) bootOrder(table string) []string {
	order := []string{"x-systemd.before=local-fs.target"}
	for above := filepath.Dir(h.Path); above != "/"; above = filepath.Dir(above) {
		if options, _ := optionsAt(table, above); slices.Contains(options, "_netdev") {
			return []string{"_netdev", "x-systemd.before=remote-fs.target"}
		} else if slices.Contains(options, "x-systemd.requires") || slices.Contains(options, "x-systemd.after") {
			order = nil
		}
	}
	return order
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
			return h.MountListed(ctx, h.Path)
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

// MountListed mounts what fstab has for a path, and fails if it has nothing.
func (h Handover) MountListed(ctx context.Context, path string) error {
	_, err := h.Node.run(ctx, h.scope(), "mount", "--fstab", h.Node.Fstab, "--target", path)
	return err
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
	// The bind is a peer of the parent. Unless it is made private, its unmount takes along what has been mounted in both since.
	unbind := func() error {
		if err := unix.Mount("", parent, "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return &os.PathError{Op: "make private", Path: parent, Err: err}
		}
		return detach(parent)
	}
	_ = unbind() // left by a kill
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	defer os.Remove(parent)
	if err := unix.Mount(filepath.Dir(h.Path), parent, "", unix.MS_BIND, ""); err != nil {
		return &os.PathError{Op: "bind", Path: filepath.Dir(h.Path), Err: err}
	}
	return errors.Join(setImmutable(filepath.Join(parent, filepath.Base(h.Path)), on), unbind())
}

// SetReadOnly changes the filesystem at the path itself, and so every mount of it in every namespace.
// The kernel answers EBUSY while any file is open for writing.
func (h Handover) SetReadOnly(on bool) error {
	var st unix.Statfs_t
	err := unix.Statfs(h.Path, &st)
	// For these, statfs and mount have the same bits. With none for atime, a remount keeps what there is.
	flags := uintptr(st.Flags&(unix.ST_NOSUID|unix.ST_NODEV|unix.ST_NOEXEC|unix.ST_SYNCHRONOUS)) | unix.MS_REMOUNT
	const noSymfollow = 0x2000 // ST_NOSYMFOLLOW
	if st.Flags&noSymfollow != 0 {
		flags |= unix.MS_NOSYMFOLLOW
	}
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
