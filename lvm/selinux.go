package lvm

import (
	"context"
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"
)

func selinuxEnabled() bool {
	_, err := os.Stat("/sys/fs/selinux/enforce")
	return err == nil
}

// startWithFiles starts a tool that must keep the files that it is given: its output, and the lock that it holds.
// SELinux would close them if its policy moves the tool to a domain of its own, so the tool stays in this one.
// LVM has to move, or udev could not tell it that a device is ready. Its files get the label of its own locks instead.
func startWithFiles(cmd *exec.Cmd, stdin, stdout, stderr *os.File) error {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	if !selinuxEnabled() {
		return cmd.Start()
	}
	// A policy that refuses either step has rules of its own for the agent.
	if cmd.Args[0] == "lvm" {
		label := make([]byte, 256)
		if n, err := unix.Getxattr("/run/lock/lvm", "security.selinux", label); err == nil {
			for _, f := range []*os.File{stdin, stdout, stderr} {
				_ = unix.Fsetxattr(int(f.Fd()), "security.selinux", label[:n], 0)
			}
		}
		return cmd.Start()
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlocked, so that the thread's setting ends with it
		if domain, err := os.ReadFile("/proc/thread-self/attr/current"); err == nil {
			_ = os.WriteFile("/proc/thread-self/attr/exec", domain, 0)
		}
		done <- cmd.Start()
	}()
	return <-done
}

// Relabel gives a new, mounted filesystem the SELinux labels that the policy has for its path.
// Without one, no confined service could use it.
func (n *Node) Relabel(ctx context.Context, m Mount) error { return n.relabel(ctx, m.VG, m.Path) }

func (n *Node) relabel(ctx context.Context, scope, path string) error {
	if !selinuxEnabled() {
		return nil
	}
	_, err := n.run(ctx, scope, "restorecon", "-R", "-F", path)
	return err
}
