// Package lvm is the node's block layer: disks, LVM, filesystems and mounts.
package lvm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const lockPoll, watchEvery = 100 * time.Millisecond, 10 * time.Millisecond

// Node is this machine.
type Node struct {
	// LockDir holds a lock per volume group. It must not need disk space, and must outlast the process.
	// A program that only reads leaves it empty, and waits for nobody.
	LockDir string
	// Fstab is the path of the mount table that is read at boot.
	Fstab string
	// ConfigDir holds lvm.conf.
	ConfigDir string
	// TableDirs each get a copy of a partition table before it is changed.
	TableDirs []string
	// Observe is told of each command when it ends.
	Observe func(argv []string, took time.Duration, err error)

	knownConfig atomic.Pointer[config]
	xfsCheck    sync.Once
	xfsChecks   bool
}

// CommandError is a tool that failed.
type CommandError struct {
	Argv []string
	Exit int
	// Message is what it gave as the reason.
	Message string
}

func (e *CommandError) Error() string {
	tool := e.Argv[0]
	if tool == "lvm" {
		tool = e.Argv[1]
	}
	var lines []string
	for line := range strings.Lines(e.Message) {
		if line = strings.TrimRight(strings.Join(strings.Fields(line), " "), "."); line != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return fmt.Sprintf("%s (%s exited with %d)", cmp.Or(strings.Join(lines, ". "), "no reason was given"), tool, e.Exit)
}

// output is what a tool has printed.
type output struct{ stdout, stderr string }

// run runs a tool under the lock of a scope, such as a volume group. ctx limits only the wait for the lock.
func (n *Node) run(ctx context.Context, scope string, argv ...string) (string, error) {
	lock, err := n.lock(ctx, scope)
	if err != nil {
		return "", err
	}
	defer unlock(lock)
	out, err := n.execute(lock, argv...)
	return out.stdout, err
}

// runWatched is run, and calls watch again and again with whether the tool waits for a frozen filesystem.
func (n *Node) runWatched(ctx context.Context, scope string, watch func(waiting bool), argv ...string) error {
	lock, err := n.lock(ctx, scope)
	if err != nil {
		return err
	}
	defer unlock(lock)
	var pid atomic.Int64
	tool := inBackground(func() error {
		_, err := n.executeAndTell(lock, func(p *os.Process) { pid.Store(int64(p.Pid)) }, argv...)
		return err
	})
	return tool.watch(&pid, watch)
}

// WatchForFreeze calls watch again and again with whether write, which makes system calls, waits for a frozen filesystem.
func WatchForFreeze(watch func(waiting bool), write func() error) error {
	var thread atomic.Int64
	return inBackground(func() error {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		thread.Store(int64(unix.Gettid()))
		return write()
	}).watch(&thread, watch)
}

func (n *Node) execute(lock *os.File, argv ...string) (output, error) {
	return n.executeAndTell(lock, func(*os.Process) {}, argv...)
}

// executeAndTell is the only place that starts a tool. A tool is never killed, because LVM may then leave a volume
// suspended, and it survives this process for the same reason. It writes to memory files, where a pipe would end it with SIGPIPE.
// It holds the lock as its empty standard input, so that a later process waits for it and any prompt is answered no.
func (n *Node) executeAndTell(lock *os.File, started func(*os.Process), argv ...string) (out output, err error) {
	stdout, err := memoryFile()
	if err != nil {
		return out, err
	}
	defer stdout.Close()
	stderr, err := memoryFile()
	if err != nil {
		return out, err
	}
	defer stderr.Close()

	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	start := time.Now()
	failure := startWithFiles(cmd, lock, stdout, stderr)
	if failure == nil {
		started(cmd.Process)
		failure = cmd.Wait()
	}
	if out.stdout, err = contents(stdout); err == nil {
		out.stderr, err = contents(stderr)
	}
	if exit, ok := errors.AsType[*exec.ExitError](failure); ok {
		failure = &CommandError{argv, exit.ExitCode(), out.stderr}
	}
	n.Observe(argv, time.Since(start), failure)
	return out, cmp.Or(failure, err)
}

func (n *Node) lock(ctx context.Context, scope string) (*os.File, error) {
	if n.LockDir == "" {
		return os.Open(os.DevNull)
	}
	f, err := os.OpenFile(filepath.Join(n.LockDir, scope+".lock"), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := awaitLock(ctx, f); err != nil {
		f.Close()
		return nil, fmt.Errorf("wait for an earlier command on %s: %w", scope, err)
	}
	return f, nil
}

func awaitLock(ctx context.Context, f *os.File) error {
	for {
		if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		select {
		case <-time.After(lockPoll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// unlock is explicit, because a daemon that the command started may still hold the descriptor.
func unlock(f *os.File) {
	_ = unix.Flock(int(f.Fd()), unix.LOCK_UN)
	f.Close()
}

func memoryFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("output", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("memfd_create: %w", err)
	}
	return os.NewFile(uintptr(fd), "output"), nil
}

func contents(f *os.File) (string, error) {
	text, err := io.ReadAll(io.NewSectionReader(f, 0, 1<<30))
	return string(text), err
}

// background is a call that may block for long. err may be read once done is closed.
type background struct {
	done chan struct{}
	err  error
}

func inBackground(do func() error) *background {
	b := &background{done: make(chan struct{})}
	go func() {
		b.err = do()
		close(b.done)
	}()
	return b
}

// watch lasts until the call has ended. pid is that of the process or thread that does its work.
func (b *background) watch(pid *atomic.Int64, tell func(frozen bool)) error {
	for {
		select {
		case <-b.done:
			return b.err
		case <-time.After(watchEvery):
			// The kernel's function is the first from Linux 5.7, and one of the next before. The last is for quotas.
			function, _ := os.ReadFile(fmt.Sprintf("/proc/%d/wchan", pid.Load()))
			waits := []string{"percpu_rwsem_wait", "__percpu_down_read", "__sb_start_write", "call_rwsem_down_read_failed", "quotactl_block"}
			tell(slices.Contains(waits, string(function)))
		}
	}
}
