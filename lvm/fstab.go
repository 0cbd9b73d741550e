package lvm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
	"github.com/google/renameio/v2"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const byUUID = "/dev/disk/by-id/dm-uuid-LVM-"

// fstabScope is a lock name that no volume group can have.
const fstabScope = "@fstab"

// ErrNotInFstab means that neither fstab nor a mount unit names a mount point. A script may still mount it.
var ErrNotInFstab = errors.New("it has no line in /etc/fstab")

// lastingName is udev's link to the logical volume, which outlasts vgrename and lvrename. Unlike the filesystem's UUID,
// it never leads to a snapshot.
func (m Mount) lastingName() string {
	if m.VG == "" {
		links, _ := filepath.Glob("/dev/disk/by-uuid/*")
		if i := slices.IndexFunc(links, func(link string) bool { return kernelName(link) == kernelName(m.Plain) }); i >= 0 {
			return "UUID=" + filepath.Base(links[i])
		}
		return m.Plain
	}
	if uuid := cmp.Or(uuidOf(kernelName(m.Device())), m.UUID); uuid != "" {
		return byUUID + uuid
	}
	return m.Device()
}

func (m Mount) fstabType() string {
	if m.Balloon {
		return "highwater." + m.Filesystem
	}
	return m.Filesystem
}

// isNamed says whether the first field of a line in fstab means this logical volume.
func (m Mount) isNamed(source string) bool {
	if tag, value, ok := strings.Cut(source, "="); ok {
		source = "/dev/disk/by-" + strings.ToLower(tag) + "/" + strings.NewReplacer(`"`, "", `\040`, `\x20`, "/", `\x2f`).Replace(value)
	}
	name := kernelName(source)
	if name == "" {
		return source == m.Device() || source == m.lastingName() || m.Unfinished && strings.HasPrefix(source, byUUID)
	}
	return name == kernelName(m.Device())
}

// CheckBoot says why the next boot would come up without a mount.
func (n *Node) CheckBoot(m Mount, lv LV) error {
	if lv.NotAtBoot != nil {
		return lv.NotAtBoot
	} else if m.Path == "/" { // the boot loader names it
		return nil
	}
	table, err := n.readFstab()
	if err != nil {
		return err
	}
	for line := range strings.Lines(table) {
		source, ok := entryFor(line, m.Path)
		if !ok {
			continue
		}
		fields := append(strings.Fields(line), "auto", "defaults")
		has := func(option string) bool { return slices.Contains(strings.Split(fields[3], ","), option) }
		switch {
		case has("bind") || has("rbind"):
		case !m.isNamed(source):
			return &Refusal{fmt.Sprintf("%s names it as %s, which is not its device", n.Fstab, source), "change that to " + m.lastingName()}
		case fields[2] != m.fstabType() && (fields[2] != "auto" || m.Balloon):
			return &Refusal{fmt.Sprintf("%s gives its type as %s", n.Fstab, fields[2]), "change that to " + m.fstabType()}
		case m.Balloon && unix.Access(mountHelper, unix.X_OK) != nil:
			return &Refusal{mountHelper + ", which mounts it, is missing", "run agentctl init " + m.Path + ", which writes it again"}
		case has("noauto") && !has("x-systemd.automount"):
			return fmt.Errorf("%w that a boot acts on", ErrNotInFstab)
		}
		return nil
	}
	if _, err := os.Stat("/etc/systemd/system/" + unit.UnitNamePathEscape(m.Path) + ".mount"); err == nil {
		return nil
	}
	return ErrNotInFstab
}

// Mount mounts a logical volume now and at every boot. A boot goes on without it if its volumes are gone.
func (n *Node) Mount(ctx context.Context, m Mount) error {
	if !n.isMounted(m) {
		if err := n.Reserve(m); err != nil {
			return err
		}
	}
	check := 0
	if m.Balloon { // and no repair at boot, which could take blocks from the balloon unseen
		if err := n.installMountHelper(ctx, m); err != nil {
			return err
		}
	} else if m.Filesystem == "ext4" {
		check = 2
	}
	options, err := n.Options(m)
	if err != nil {
		return err
	}
	entry := fmt.Sprintf("%s %s %s %s 0 %d\n", m.lastingName(), escapeFstab(m.Path), m.fstabType(), options, check)
	if err := n.setEntry(ctx, m, entry); err != nil || n.isMounted(m) {
		return err
	}
	// After a boot, systemd may be about to mount it too, and a current mount(8) then puts one mount on top of the other.
	if job, _ := n.run(ctx, m.VG, "systemctl", "show", "--property=Job", "--value", m.Path); strings.Trim(job, "0\n") != "" {
		_, _ = n.run(ctx, m.VG, "systemctl", "start", m.Path) // if it fails, mount gives the reason
	}
	if !n.isMounted(m) {
		_, err = n.run(ctx, m.VG, "mount", "--fstab", n.Fstab, "--target", m.Path)
	}
	return err
}

func (n *Node) isMounted(m Mount) bool {
	now, err := n.Locate(m.Path)
	return err == nil && now.Device() == m.Device()
}

// Options are those of the mount's line in fstab, which the operator may have edited, or else those that a new line gets.
func (n *Node) Options(m Mount) (string, error) {
	table, err := n.readFstab()
	for line := range strings.Lines(table) {
		if source, ok := entryFor(line, m.Path); ok && m.isNamed(source) {
			if fields := strings.Fields(line); len(fields) > 3 {
				return fields[3], nil
			}
		}
	}
	return cmp.Or(m.Options, "defaults,nofail,x-systemd.device-timeout=90s"), err
}

// Unmount unmounts a logical volume now and for later boots. It fails if the volume is in use anywhere.
func (n *Node) Unmount(ctx context.Context, m Mount) error {
	if n.isMounted(m) {
		_, err := n.run(ctx, m.VG, "umount", m.Path)
		if err != nil { // a reading holds the mount for a moment
			_, err = n.run(ctx, m.VG, "umount", m.Path)
		}
		if err != nil {
			return &Refusal{fmt.Sprintf("%s is busy (%v)", m.Path, err), "stop what uses it; fuser -vm lists it"}
		}
	}
	if inUse(m.Device()) {
		return &Refusal{m.Device() + " is busy: it is mounted elsewhere, perhaps in a container", "stop what uses it"}
	}
	if err := n.setEntry(ctx, m, ""); err != nil {
		return err
	}
	if covered, _ := mountinfo.Mounted(m.Path); covered {
		return nil
	}
	return setImmutable(m.Path, false)
}

// setEntry replaces the mount's line in fstab, and leaves every other line as it is.
func (n *Node) setEntry(ctx context.Context, m Mount, entry string) error {
	lock, err := n.lock(ctx, fstabScope)
	if err != nil {
		return err
	}
	defer unlock(lock)
	old, err := n.readFstab()
	if err != nil {
		return err
	}
	if table := withEntry(old, m, entry); table != old {
		if err := n.replaceFile(ctx, m.VG, n.Fstab, table, 0o644); err != nil {
			return err
		}
	}
	// systemd would unmount a new mount whose path an outdated unit still binds to an earlier device.
	_, err = n.run(ctx, m.VG, "systemctl", "daemon-reload")
	return err
}

// replaceFile is atomic and durable.
func (n *Node) replaceFile(ctx context.Context, scope, path, text string, mode os.FileMode) error {
	if err := renameio.WriteFile(path, []byte(text), mode, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return err
	}
	_ = n.relabel(ctx, scope, path) // the label that a new file gets from its folder will do too
	return SyncDir(filepath.Dir(path))
}

func withEntry(table string, m Mount, entry string) string {
	var out strings.Builder
	for line := range strings.Lines(table) {
		if source, ok := entryFor(line, m.Path); !ok || !m.isNamed(source) {
			out.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return out.String() + entry
}

func entryFor(line, path string) (source string, ok bool) {
	fields := strings.Fields(line)
	if len(fields) < 2 || strings.HasPrefix(fields[0], "#") || filepath.Clean(fields[1]) != escapeFstab(path) {
		return "", false
	}
	return fields[0], true
}

func escapeFstab(path string) string {
	return strings.NewReplacer(`\`, `\134`, " ", `\040`, "\t", `\011`, "\n", `\012`).Replace(path)
}

func (n *Node) readFstab() (string, error) {
	table, err := os.ReadFile(n.Fstab)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(table), err
}
