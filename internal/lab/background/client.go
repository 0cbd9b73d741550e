package background

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"highwater/internal/lab"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/guest"
)

const poll = 50 * time.Millisecond

// ErrDown says that no node is running.
var ErrDown = errors.New("no node is up: run highwater-lab up")

// Action is a request that takes no argument and gives no result.
type Action int

// The actions.
const (
	ClearFaults Action = iota
	SpotNotice
	Reboot
	PowerCut
	StopStart
	StopStartBare // the local disks do not come back
	end
)

// Up starts argv, which must call Serve with the same options, and returns when its node is ready.
// If such a node is up already, it is left as it is and started is false.
func Up(ctx context.Context, opts lab.Options, argv []string) (started bool, err error) {
	if err := opts.Check(); err != nil {
		return false, err
	}
	dir, turn, err := takeSwitch(ctx)
	if err != nil {
		return false, err
	}
	defer turn.Close()
	if state, err := Look(ctx); err == nil {
		if state.Hardware != hardwareOf(opts) {
			return false, errors.New("a node with other flags is up: run highwater-lab down first")
		}
		_, err = call[guest.Access](ctx, "Access", None(true))
		return false, err
	}
	// Here, where there is a terminal for progress and for sudo.
	if _, err := guest.Prepare(ctx, opts.Release, opts.Progress); err != nil {
		return false, err
	}
	return true, spawn(ctx, filepath.Join(dir, logFile), argv)
}

func spawn(ctx context.Context, logPath string, argv []string) error {
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(context.WithoutCancel(ctx), argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for {
		select {
		case <-exited:
			text, _ := os.ReadFile(logPath)
			return fmt.Errorf("the node did not start:\n%s", text)
		case <-ctx.Done():
			_ = cmd.Process.Signal(syscall.SIGTERM)
			<-exited
			return ctx.Err()
		case <-time.After(poll):
			if _, err := Look(ctx); err == nil {
				return nil
			}
		}
	}
}

// Down ends the node, if there is one, and returns when its guest and disks are gone.
func Down(ctx context.Context) (wasUp bool, err error) {
	dir, turn, err := takeSwitch(ctx)
	if err != nil {
		return false, err
	}
	defer turn.Close()
	// Any other error is the process ending before it could reply.
	wasUp = !errors.Is(Do(ctx, end), ErrDown)
	alive := flock.New(filepath.Join(dir, aliveFile))
	defer alive.Close()
	_, err = alive.TryLockContext(ctx, poll)
	return wasUp, err
}

func takeSwitch(ctx context.Context) (dir string, turn *flock.Flock, err error) {
	if dir, err = guest.CacheDir(); err != nil {
		return "", nil, err
	}
	turn = flock.New(filepath.Join(dir, switchFile))
	_, err = turn.TryLockContext(ctx, poll)
	return dir, turn, err
}

// Look returns the state of the node's cloud.
func Look(ctx context.Context) (State, error) { return call[State](ctx, "State", None(true)) }

// Run runs a command on the node and returns its exit status.
func Run(ctx context.Context, cmd guest.Command) (int, error) {
	access, err := call[guest.Access](ctx, "Access", None(true))
	if err != nil {
		return 0, err
	}
	return access.Run(ctx, cmd)
}

// AddDisk attaches an operator's volume.
func AddDisk(ctx context.Context, gib int) (Disk, error) { return call[Disk](ctx, "AddDisk", gib) }

// Inject adds a fault.
func Inject(ctx context.Context, fault fakeaws.Fault) error {
	_, err := call[None](ctx, "Inject", fault)
	return err
}

// Throttle limits the speed of volumes.
func Throttle(ctx context.Context, limit Limit) error {
	_, err := call[None](ctx, "Throttle", limit)
	return err
}

// Do returns when the action is complete.
func Do(ctx context.Context, action Action) error {
	_, err := call[None](ctx, "Do", action)
	return err
}

func call[Reply any](ctx context.Context, method string, argument any) (reply Reply, err error) {
	dir, err := guest.CacheDir()
	if err != nil {
		return reply, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(dir, socketFile))
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) {
		return reply, ErrDown
	} else if err != nil {
		return reply, err
	}
	client := rpc.NewClient(conn)
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	err = client.Call("Node."+method, argument, &reply)
	return reply, err
}
