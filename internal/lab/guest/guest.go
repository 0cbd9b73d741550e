// Package guest runs a Debian machine under QEMU, with a real kernel, systemd, udev and LVM,
// and plugs disks into it. It can reach the host's loopback, as HostAddress, and nothing else.
package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/crypto/ssh"
)

// HostAddress is where a guest finds the host's loopback.
const HostAddress = "10.0.2.2"

const bootLimit = 5 * time.Minute

// ErrOff is returned for a command to a guest that is not running.
var ErrOff = errors.New("the guest is off")

// Guest is one machine. Commands and disk changes may come from many goroutines;
// Shutdown, PowerOff, Boot and Close must come from one at a time.
type Guest struct {
	// Env, as NAME=value, is given to every command. Set it before commands run side by side.
	Env []string
	// KernelArgs are added to the kernel's command line from the next boot on.
	KernelArgs []string
	// RootSerial is the root disk's from the next boot on. Resize takes it too.
	RootSerial string

	image *Image
	dir   string
	inUse *flock.Flock

	mu     sync.Mutex
	vm     *vm         // nil while off
	client *ssh.Client // nil until booted
	disks  []plugged   // in the order that the guest found them
}

// Start resumes a fresh copy of the image's booted state. QEMU ends with Close, or with this process.
func (img *Image) Start(ctx context.Context) (*Guest, error) {
	g := &Guest{image: img}
	if err := g.makeDir(ctx); err != nil {
		return nil, err
	}
	if err := g.resume(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start the guest: %w", err), g.Close())
	}
	return g, nil
}

// makeDir also sweeps away the disks of guests whose owners were killed.
func (g *Guest) makeDir(ctx context.Context) error {
	unlock, err := g.image.lock(ctx, io.Discard)
	if err != nil {
		return err
	}
	defer unlock()
	entries, err := os.ReadDir(g.image.cache)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "guest-") {
			continue
		}
		dir := filepath.Join(g.image.cache, entry.Name())
		owner := flock.New(filepath.Join(dir, "lock"))
		if abandoned, _ := owner.TryLock(); abandoned {
			_ = os.RemoveAll(dir)
			_ = owner.Unlock()
		}
	}
	if g.dir, err = os.MkdirTemp(g.image.cache, "guest-"); err != nil {
		return err
	}
	g.inUse = flock.New(g.path("lock"))
	return g.inUse.Lock()
}

func (g *Guest) path(name string) string { return filepath.Join(g.dir, name) }

func (g *Guest) resume(ctx context.Context) error {
	if err := overlay(ctx, g.path("root.qcow2"), filepath.Join(g.image.booted, "root.qcow2"), "qcow2"); err != nil {
		return err
	}
	state := filepath.Join("..", filepath.Base(g.image.booted), "state")
	v, err := g.powerOn(ctx, "-incoming", "exec:cat "+state)
	if err != nil {
		return err
	}
	if err := v.awaitStatus(ctx, "query-status", "paused"); err != nil {
		return err
	}
	if err := v.do("cont", nil); err != nil {
		return err
	}
	return g.logIn(ctx)
}

func (g *Guest) powerOn(ctx context.Context, extra ...string) (*vm, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.vm != nil {
		return nil, errors.New("the guest is on already")
	}
	args := append(g.image.machine(g.RootSerial, g.KernelArgs...), extra...)
	slices.Reverse(g.disks)
	for i := range g.disks {
		g.disks[i].slot = firstSlot + i
		args = append(args, "-blockdev", g.backend(g.disks[i]).String(), "-device", g.disks[i].device().String())
	}
	var err error
	g.vm, err = launch(ctx, g.dir, args)
	for _, d := range g.disks {
		if err == nil && d.Rate > 0 {
			err = g.vm.throttle(d.Disk)
		}
	}
	return g.vm, err
}

// Boot starts a guest that is off, with its disks in reverse order, and returns at multi-user.target.
func (g *Guest) Boot(ctx context.Context) error {
	err := g.boot(ctx)
	// The kernel patches its own code as it boots, and QEMU 7.2 now and then lets the other processor run a stale breakpoint.
	for tries := 1; tries < 5 && errors.Is(err, errExited) && strings.Contains(g.Console(), "Oops: int3"); tries++ {
		g.PowerOff()
		g.mu.Lock()
		slices.Reverse(g.disks)
		g.mu.Unlock()
		err = g.boot(ctx)
	}
	return err
}

func (g *Guest) boot(ctx context.Context) error {
	v, err := g.powerOn(ctx)
	if err != nil {
		return err
	}
	if err := v.do("cont", nil); err != nil {
		return err
	}
	err = v.until(ctx, bootLimit, func() error {
		if !strings.Contains(g.Console(), "lab-guest-ready") {
			return errors.New("not booted")
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("boot: %w; the console shows:\n%s", err, g.Console())
	}
	return g.logIn(ctx)
}

// Console returns what the guest has printed on its serial port since it was last powered on.
func (g *Guest) Console() string {
	text, _ := os.ReadFile(g.path("console.log"))
	return string(text)
}

// Shutdown stops the guest's services, unmounts its filesystems and turns it off.
func (g *Guest) Shutdown(ctx context.Context) error {
	g.mu.Lock()
	v := g.vm
	g.mu.Unlock()
	if v == nil {
		return ErrOff
	}
	defer g.PowerOff()
	ctx, cancel := context.WithTimeout(ctx, bootLimit)
	defer cancel()
	// The connection may end before the command's status arrives.
	_, asked := g.Output(ctx, "systemctl", "start", "--no-block", "--job-mode=replace-irreversibly", "poweroff.target")
	select {
	case <-v.exited:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("shut down: %w; the console shows:\n%s", errors.Join(ctx.Err(), asked), g.Console())
	}
}

// PowerOff cuts the power: what the guest had not yet sent to its disks is lost.
func (g *Guest) PowerOff() {
	g.mu.Lock()
	if g.vm != nil {
		g.vm.kill()
		g.vm = nil
	}
	g.mu.Unlock()
	g.hangUp()
}

// Close turns the guest off and deletes its disks.
func (g *Guest) Close() error {
	g.PowerOff()
	return errors.Join(os.RemoveAll(g.dir), g.inUse.Unlock())
}
