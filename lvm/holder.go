package lvm

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// HolderCommand is the argument on which the agent's program runs RunHolder.
	HolderCommand = "hold"
	// The holder is given the mount's top folder and the hold's record as these descriptors.
	heldDescriptor, recordDescriptor = 3, 4
	// refusalTime is how long the kernel gets to refuse a freeze. After that it is writing data out, and writers wait already.
	refusalTime = 100 * time.Millisecond
	// lockPatience is how long the holder waits for a process that was stopped in the middle of a thaw.
	lockPatience = time.Second
)

// Freezer holds the writers of a node's mounts.
type Freezer struct {
	Node *Node
	// StateDir is where the agent writes.
	StateDir string
	Holds
}

// Freeze has a process of its own hold a mount's writers. That process thaws when the limit is up or this one ends.
// ended is closed once it has gone.
func (f *Freezer) Freeze(m Mount, h Hold) (ended <-chan struct{}, err error) {
	top, err := f.Node.openMount(m)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	if h.Path = m.Path; !h.isOf(top) {
		return nil, fmt.Errorf("%s: %w", m.Path, ErrNotMounted)
	} else if err := f.CheckHoldable(m); err != nil {
		return nil, err
	} else if err := os.MkdirAll(string(f.Holds), 0o700); err != nil {
		return nil, err
	}
	record, err := os.OpenFile(f.recordOf(m.Path), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer record.Close()
	return startHolder(h, top, record)
}

func startHolder(h Hold, top, record *os.File) (<-chan struct{}, error) {
	cmd := exec.Command("/proc/self/exe", HolderCommand) // which an upgrade does not replace
	cmd.Args[0], cmd.ExtraFiles, cmd.SysProcAttr = "highwater", []*os.File{top, record}, &syscall.SysProcAttr{Setsid: true}
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	_ = json.NewEncoder(in).Encode(h) // a holder that did not get it gives no answer
	answer, err := bufio.NewReader(out).ReadString('\n')
	ended := inBackground(cmd.Wait).done
	if answer = strings.TrimSpace(answer); answer != "" {
		return nil, errors.New(answer)
	} else if err != nil {
		return nil, errors.New("the process that was to freeze it has ended")
	}
	return ended, nil
}

// RunHolder is the process that Freeze starts. It reads a Hold, and answers with an empty line or with why it cannot freeze.
func RunHolder(in io.Reader, out io.Writer) error {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGABRT, unix.SIGPIPE)
	var h Hold
	if err := json.NewDecoder(in).Decode(&h); err != nil {
		return err
	}
	top, record, limit := os.NewFile(heldDescriptor, h.Path), os.NewFile(recordDescriptor, "record"), time.After(h.Limit)
	if err := h.begin(record); err != nil {
		fmt.Fprintln(out, err)
		return err
	}
	frozen := inBackground(func() error { return h.freeze(record) })
	select {
	case <-frozen.done:
		if frozen.err != nil {
			fmt.Fprintln(out, frozen.err)
			return frozen.err
		}
	case <-time.After(refusalTime):
	}
	fmt.Fprintln(out)
	if <-frozen.done; frozen.err != nil {
		return frozen.err
	}

	why, thawed := AgentEnded, awaitThaw(top, h.ID)
	select {
	case <-limit:
		why = RanOut
	case <-thawed:
	case <-stop:
	case <-inBackground(func() error { _, err := io.Copy(io.Discard, in); return err }).done:
	}
	select {
	case <-inBackground(func() error { return unix.Flock(recordDescriptor, unix.LOCK_EX) }).done:
	case <-time.After(lockPatience):
	}
	defer unlock(record)
	if now, err := readHold(record); err == nil && (now.ID != h.ID || now.End != "") {
		return nil
	}
	select {
	case <-thawed: // if it is frozen now, that is not our doing
		return h.end(record, nil, ThawedElsewhere)
	default:
		return h.end(record, top, why)
	}
}

// begin takes the record's lock and records the hold, so that no kill can leave a freeze that nobody owns.
func (h *Hold) begin(record *os.File) error {
	if err := continueAfter(h.Limit); err != nil {
		return err
	} else if err := unix.Flock(recordDescriptor, unix.LOCK_EX); err != nil {
		return err
	}
	if last, _ := readHold(record); last.ID != "" && last.End == "" {
		return errors.New("an earlier hold has not ended")
	}
	h.Began, h.Holder = monotonic(), os.Getpid()
	return h.write(record)
}

// freeze gives the record's lock back.
func (h *Hold) freeze(record *os.File) error {
	defer unix.Flock(recordDescriptor, unix.LOCK_UN) //nolint:errcheck // the lock ends with the process too
	err := unix.IoctlSetInt(heldDescriptor, freezeRequest, 0)
	if errors.Is(err, unix.EBUSY) {
		err = errors.New("another program has frozen it")
	}
	if err != nil {
		return cmp.Or(h.end(record, nil, NotFrozen), err)
	}
	return nil
}

// continueAfter has the kernel send SIGCONT from then on, in case this process is stopped along with the agent.
func continueAfter(d time.Duration) error {
	event := struct {
		value          uint64
		signal, method int32
		_              [48]byte
	}{signal: int32(unix.SIGCONT)}
	var timer int32
	when := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d)), Interval: unix.Timespec{Sec: 1}}
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&timer)))
	if errno == 0 {
		_, _, errno = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(timer), 0, uintptr(unsafe.Pointer(&when)), 0, 0, 0)
	}
	if errno != 0 {
		return os.NewSyscallError("timer_create", errno)
	}
	return nil
}

// awaitThaw removes a folder that does not exist. The kernel waits for the thaw before it looks.
func awaitThaw(top *os.File, id string) <-chan struct{} {
	thawed := make(chan struct{})
	go func() {
		if errors.Is(unix.Unlinkat(int(top.Fd()), ".highwater-"+id, unix.AT_REMOVEDIR), unix.ENOENT) {
			close(thawed)
		}
	}()
	return thawed
}
