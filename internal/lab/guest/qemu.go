package guest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/digitalocean/go-qemu/qmp"
)

const qemuProgram = "qemu-system-x86_64"

// object is a set of options, which QEMU takes as JSON on its monitor and its command line alike.
type object map[string]any

func (o object) String() string {
	text, _ := json.Marshal(o) // only strings, numbers and booleans go in
	return string(text)
}

// machine is the hardware, which a saved state must match. Paths are relative to the guest's folder.
func (img *Image) machine(rootSerial string, kernelArgs ...string) []string {
	cpu := "qemu64"
	if img.accel == "kvm" {
		cpu = "host"
	}
	root := "virtio-blk-pci,drive=root,addr=2.0,multifunction=on"
	if rootSerial != "" {
		root += ",serial=" + rootSerial
	}
	system := filepath.Join("..", filepath.Base(img.system))
	return []string{
		"-accel", img.accel, "-cpu", cpu, "-M", "pc", "-smp", "2", "-m", "1024",
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
		"-kernel", system + "/kernel", "-initrd", system + "/initrd",
		"-append", "console=ttyS0 quiet panic=-1 mitigations=off net.ifnames=0 ipv6.disable=1 audit=0 " +
			"no_timer_check tsc=reliable nowatchdog cryptomgr.notests init_on_alloc=0 systemd.show_status=error " + strings.Join(kernelArgs, " "),
		"-serial", "file:console.log", "-qmp", "unix:qmp,server=on,wait=off",
		"-drive", "if=none,id=root,file=root.qcow2,format=qcow2,cache=unsafe",
		"-netdev", "user,id=net,ipv6=off,hostfwd=tcp:127.0.0.1:0-:22",
		// These share a PCI slot, to leave the others to disks.
		"-device", root,
		"-device", "virtio-net-pci,netdev=net,addr=2.1,romfile=",
		"-device", "virtio-rng-pci,addr=2.2",
	}
}

// vm is one QEMU process.
type vm struct {
	dir     string
	process *os.Process
	monitor *qmp.SocketMonitor
	exited  chan struct{}
	stderr  bytes.Buffer // readable once exited is closed
}

// launch starts QEMU with its processors stopped.
func launch(ctx context.Context, dir string, args []string) (*vm, error) {
	v := &vm{dir: dir, exited: make(chan struct{})}
	for _, stale := range []string{"qmp", "console.log"} {
		if err := os.RemoveAll(filepath.Join(dir, stale)); err != nil {
			return nil, err
		}
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), qemuProgram, append(args, "-S")...)
	cmd.Dir, cmd.Stderr = dir, &v.stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	started := make(chan error)
	go func() {
		// Pdeathsig fires when the parent thread ends, so that thread has to last.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait()
			close(v.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	v.process = cmd.Process
	if err := v.connect(ctx); err != nil {
		v.kill()
		return nil, fmt.Errorf("start QEMU: %w: %s", err, bytes.TrimSpace(v.stderr.Bytes()))
	}
	return v, nil
}

func (v *vm) connect(ctx context.Context) error {
	// A socket's path holds only 107 bytes, so go through a descriptor of its folder.
	dir, err := os.Open(v.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	socket := fmt.Sprintf("/proc/self/fd/%d/qmp", dir.Fd())
	return v.until(ctx, time.Minute, func() (err error) {
		if v.monitor, err = qmp.NewSocketMonitor("unix", socket, time.Second); err != nil {
			return err
		}
		if err = v.handshake(); err != nil {
			_ = v.monitor.Disconnect()
		}
		return err
	})
}

// handshake tries a command too. Connect takes an event for an answer, and each command would then get the answer to the one before.
func (v *vm) handshake() error {
	var version qmp.Version
	if err := v.monitor.Connect(); err != nil {
		return err
	} else if err := v.ask("query-version", nil, &version); err != nil {
		return err
	} else if version.QEMU.Major == 0 {
		return errors.New("an event came during the monitor's handshake")
	}
	return nil
}

func (v *vm) kill() {
	_ = v.process.Kill()
	<-v.exited
	if v.monitor != nil {
		_ = v.monitor.Disconnect()
	}
}

func (v *vm) do(command string, args object) error { return v.ask(command, args, nil) }

func (v *vm) ask(command string, args object, result any) error {
	request := qmp.Command{Execute: command}
	if args != nil {
		request.Args = args
	}
	text, err := json.Marshal(request)
	if err != nil {
		return err
	}
	reply, err := v.monitor.Run(text)
	if err != nil {
		return fmt.Errorf("QEMU %s: %w", command, err)
	}
	return json.Unmarshal(reply, &struct {
		Return any `json:"return"`
	}{result})
}

var errExited = errors.New("QEMU exited")

// until repeats try while it fails and QEMU lives.
func (v *vm) until(ctx context.Context, limit time.Duration, try func() error) error {
	deadline := time.After(limit)
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-v.exited:
			return errExited
		case <-deadline:
			return fmt.Errorf("after %s: %w", limit, err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (v *vm) awaitStatus(ctx context.Context, query, want string) error {
	return v.until(ctx, 2*time.Minute, func() error {
		var got struct {
			Status string `json:"status"`
		}
		if err := v.ask(query, nil, &got); err != nil {
			return err
		}
		if got.Status != want {
			return fmt.Errorf("%s says %s", query, got.Status)
		}
		return nil
	})
}

// save writes the machine's memory to the file "state" and flushes its root disk.
func (v *vm) save(ctx context.Context) error {
	err := errors.Join(
		v.do("stop", nil),
		v.do("migrate-set-parameters", object{"max-bandwidth": 1 << 40}),
		v.do("migrate", object{"uri": "exec:cat >state.partial && mv state.partial state"}))
	if err != nil {
		return err
	}
	if err := v.awaitStatus(ctx, "query-migrate", "completed"); err != nil {
		return err
	}
	return v.until(ctx, time.Minute, func() error {
		_, err := os.Stat(filepath.Join(v.dir, "state"))
		return err
	})
}

// sshAddress finds the port that the kernel chose for QEMU's forward.
func (v *vm) sshAddress() (string, error) {
	var table string
	if err := v.ask("human-monitor-command", object{"command-line": "info usernet"}, &table); err != nil {
		return "", err
	}
	match := regexp.MustCompile(`HOST_FORWARD\]\s+\d+\s+127\.0\.0\.1\s+(\d+)`).FindStringSubmatch(table)
	if match == nil {
		return "", fmt.Errorf("no SSH forward in %q", table)
	}
	return net.JoinHostPort("127.0.0.1", match[1]), nil
}
