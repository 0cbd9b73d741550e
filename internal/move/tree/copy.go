package tree

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"highwater/lvm"

	"golang.org/x/sys/unix"
)

// ErrIncomplete means that rsync left something out, as it does when files change under it or space is short for a moment.
var ErrIncomplete = errors.New("rsync could not copy everything")

// Rsync is the node's rsync.
type Rsync struct {
	// Lock stays open in rsync, so that whoever gets it next knows that no copy is still running.
	Lock    *os.File
	noAtime bool
}

// FindRsync refuses an rsync that would lose something.
func FindRsync(ctx context.Context) (Rsync, error) {
	help, err := exec.CommandContext(ctx, "rsync", "--help").Output()
	if errors.Is(err, exec.ErrNotFound) {
		return Rsync{}, errors.New("rsync, which does the copying, is not installed: install the package rsync")
	} else if err != nil {
		return Rsync{}, fmt.Errorf("rsync --help: %w", err)
	}
	if regexp.MustCompile(`version (2\.|3\.0\.|3\.1\.[012]\b)|no\s+(ACLs|xattrs|hardlinks)`).Match(help) {
		return Rsync{}, errors.New("this rsync would lose times, ACLs or attributes: install rsync 3.1.3 or later from your distribution")
	}
	return Rsync{noAtime: bytes.Contains(help, []byte("--open-noatime"))}, nil
}

// Copy makes a folder like the surveyed one, with deletions, and flushes it. It trusts a file whose size and time match.
// Large sparse files that are being written are left for later: rsync would read their holes.
func (r Rsync) Copy(ctx context.Context, s *Survey, to string, writing map[uint64]bool, progress func(done float64)) error {
	root, err := os.OpenRoot(to)
	if err != nil {
		return err
	}
	defer root.Close()
	var later []string
	for inode, names := range s.sparse {
		// Whatever fails here, such as a folder that was a file, rsync does or reports.
		if err := copySparse(ctx, s, inode, root); err == nil && writing[inode] {
			for _, name := range names {
				later = append(later, pattern(name))
			}
		}
	}
	if err := r.run(ctx, s.Top, to, later, progress); err != nil {
		return err
	} else if err := copyLabels(ctx, s.Top, to); err != nil {
		return err
	}
	return lvm.SyncFilesystem(to)
}

const labelAttribute = "security.selinux"

// copyLabels walks the copy, which nobody else changes, so that no symbolic link can lead a label elsewhere.
func copyLabels(ctx context.Context, from, to string) error {
	return filepath.WalkDir(to, func(path string, _ fs.DirEntry, err error) error {
		if err := cmp.Or(context.Cause(ctx), err); err != nil {
			return err
		}
		want, _ := attributesOf(from + strings.TrimPrefix(path, to)) // Verify reports what cannot be read
		label, labelled := want[labelAttribute]
		if !labelled {
			return nil
		} else if have, _ := attributesOf(path); have[labelAttribute] == label { // a new ctime would cost the file its proof
			return nil
		}
		return os.NewSyscallError("label "+path, unix.Lsetxattr(path, labelAttribute, []byte(label), 0))
	})
}

// copySparse gives the copy its content, time and names, so that rsync has only the rest to set.
func copySparse(ctx context.Context, s *Survey, inode uint64, root *os.Root) error {
	names := s.sparse[inode]
	from, err := openInode(filepath.Join(s.Top, names[0]), s.Device, inode)
	if err != nil {
		return err
	}
	defer from.Close()
	want, err := from.Stat()
	if err != nil {
		return err
	}
	makeWay := func(name string) error {
		_ = root.Remove(name)
		return root.MkdirAll(filepath.Dir(name), 0o700)
	}
	if have, err := root.Lstat(names[0]); err != nil || have.Size() != want.Size() || !have.ModTime().Equal(want.ModTime()) {
		if err := makeWay(names[0]); err != nil {
			return err
		}
		to, err := root.OpenFile(names[0], os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		} else if err := errors.Join(copyData(ctx, from, to, want.Size()), to.Close()); err != nil {
			return err
		} else if err := root.Chtimes(names[0], time.Time{}, want.ModTime()); err != nil {
			return err
		}
	}
	first, err := root.Lstat(names[0])
	for _, name := range names[1:] {
		if have, _ := root.Lstat(name); err == nil && !os.SameFile(first, have) {
			err = cmp.Or(makeWay(name), root.Link(names[0], name))
		}
	}
	return err
}

// pattern matches one name. rsync takes a backslash for an escape only in a pattern that has a wildcard.
func pattern(name string) string {
	if strings.ContainsAny(name, "*?[") {
		name = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(name)
	}
	return "/" + name
}

func (r Rsync) run(ctx context.Context, from, to string, excluded []string, progress func(done float64)) error {
	args := []string{
		"--archive", "--hard-links", "--acls", "-XX", "--sparse", "--numeric-ids", "--one-file-system", "--modify-window=-1",
		"--delete-before", "--force", "--info=progress2", "--from0", "--exclude-from=-", "--filter=-x system.*",
		"--filter=-x " + labelAttribute, // or it would try to remove one that the original lacks, which SELinux forbids
	}
	for _, prefix := range ownAttributes() {
		args = append(args, "--filter=-x "+prefix+"*")
	}
	if r.noAtime {
		args = append(args, "--open-noatime")
	}
	var complaints head
	cmd := exec.CommandContext(ctx, "rsync", append(args, from+"/", to+"/")...)
	cmd.Env, cmd.Stdin, cmd.Stderr = append(os.Environ(), "LC_ALL=C"), strings.NewReader(strings.Join(excluded, "\x00")), &complaints
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // on which it ends its own children
	if r.Lock != nil {
		cmd.ExtraFiles = []*os.File{r.Lock}
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	runtime.LockOSThread() // Pdeathsig is sent when the thread ends
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return err
	}
	for words := bufio.NewReader(out); err == nil; {
		var word string
		if word, err = words.ReadString(' '); strings.HasSuffix(word, "% ") {
			if percent, err := strconv.Atoi(strings.TrimSuffix(word, "% ")); err == nil {
				progress(float64(percent) / 100)
			}
		}
	}
	const fileIO, partial, filesVanished = 11, 23, 24
	switch err, code := cmd.Wait(), cmd.ProcessState.ExitCode(); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil || code == filesVanished:
		return nil
	case code == fileIO || code == partial:
		return fmt.Errorf("%w: %s", ErrIncomplete, complaints)
	default:
		return fmt.Errorf("rsync: %w: %s", err, complaints)
	}
}

// head keeps the beginning of what is written to it.
type head struct{ text []byte }

func (h *head) Write(p []byte) (int, error) {
	h.text = append(h.text, p[:min(len(p), 600-len(h.text))]...)
	return len(p), nil
}

func (h head) String() string {
	return strings.ReplaceAll(strings.TrimSpace(string(h.text)), "\n", "; ")
}
