package lvm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const (
	immutableFlag = 0x10 // FS_IMMUTABLE_FL
	ownerScope    = "@owner"
	lookupTimeout = 30 * time.Second
)

// Reserve makes the mount point, and keeps even root from writing there. While nothing is mounted,
// a writer then fails instead of filling the filesystem beneath.
func (n *Node) Reserve(m Mount) error {
	if err := n.checkMountPoint(m); err != nil {
		return err
	}
	if err := os.MkdirAll(m.Path, 0o755); err != nil {
		return err
	}
	// The kernel would list the mount under another name, where the agent never finds it.
	if target, err := filepath.EvalSymlinks(m.Path); err != nil {
		return err
	} else if target != m.Path {
		return &Refusal{m.Path + " is a link to " + target, "name that path instead, or reload the settings"}
	}
	return setImmutable(m.Path, true)
}

// checkMountPoint refuses a path where the mount would hide files or clash with another mount.
func (n *Node) checkMountPoint(m Mount) error {
	path := m.Path
	if mounted, _ := mountinfo.Mounted(path); mounted {
		return &Refusal{"something is mounted at " + path + " already", "use agentctl adopt to watch it, or pick another path"}
	}
	entries, err := os.ReadDir(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(entries) > 0 {
		return &Refusal{
			fmt.Sprintf("%s is not empty, and a mount would hide %q", path, entries[0].Name()), "move its files away, or pick another path",
		}
	}
	table, err := n.readFstab()
	if err != nil {
		return err
	}
	for line := range strings.Lines(table) {
		if source, ok := entryFor(line, path); ok && !m.isNamed(source) {
			return &Refusal{fmt.Sprintf("%s mounts %s at %s",
				n.Fstab, source, path), "if that holds data, mount it and use agentctl adopt; else remove that line, or pick another path"}
		}
	}
	return nil
}

// setImmutable does nothing where the directory is gone, or its filesystem has no such flag.
func setImmutable(dir string, on bool) error {
	f, err := os.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	flags, err := unix.IoctlGetUint32(int(f.Fd()), unix.FS_IOC_GETFLAGS)
	if err == nil && (flags&immutableFlag != 0) != on {
		err = unix.IoctlSetPointerInt(int(f.Fd()), unix.FS_IOC_SETFLAGS, int(flags^immutableFlag))
	}
	if err != nil && !errors.Is(err, unix.ENOTTY) && !errors.Is(err, unix.EOPNOTSUPP) {
		return &os.PathError{Op: "chattr", Path: dir, Err: err}
	}
	return nil
}

// CheckOwner refuses a user or user:group that the node does not know. Unlike Go's own lookup, getent asks LDAP too.
func (n *Node) CheckOwner(ctx context.Context, owner string) error {
	user, group, _ := strings.Cut(owner, ":")
	for _, q := range []struct{ database, noun, name string }{{"passwd", "user", user}, {"group", "group", group}} {
		if strings.Trim(q.name, "0123456789") == "" {
			continue
		}
		limit, cancel := context.WithTimeout(ctx, lookupTimeout)
		err := exec.CommandContext(limit, "getent", q.database, q.name).Run() // it changes nothing, and so may be killed
		late := errors.Is(limit.Err(), context.DeadlineExceeded)
		cancel()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
			return &Refusal{fmt.Sprintf("there is no %s %q", q.noun, q.name), "create it first, or give its number"}
		} else if late {
			return &Refusal{
				fmt.Sprintf("looking up the %s %q took over %s", q.noun, q.name, lookupTimeout), "check LDAP or sssd, or give its number",
			}
		} else if err != nil {
			return err
		}
	}
	return nil
}

// SetOwner gives a mounted filesystem's top directory an owner and an octal mode, unless they are empty.
func (n *Node) SetOwner(ctx context.Context, m Mount, owner, mode string) error {
	for _, argv := range [][]string{{"chown", owner, m.Path}, {"chmod", mode, m.Path}} {
		if argv[1] == "" {
			continue
		}
		if _, err := n.run(ctx, ownerScope, argv...); err != nil {
			return err
		}
	}
	return nil
}
