package lvm

import (
	"context"
	"os"
	"os/exec"
	"runtime"
)

func selinuxEnabled() bool {
	_, err := os.Stat("/sys/fs/selinux/enforce")
	return err == nil
}

// runInOwnDomain keeps a tool in this process's SELinux domain. A policy may move LVM to a domain of its own,
// which loses the descriptors that it was given: its output, and the lock that it has to hold.
func runInOwnDomain(cmd *exec.Cmd) error {
	if !selinuxEnabled() {
		return cmd.Run()
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlocked, so that the thread's setting ends with it
		if domain, err := os.ReadFile("/proc/thread-self/attr/current"); err == nil {
			_ = os.WriteFile("/proc/thread-self/attr/exec", domain, 0) // a policy that refuses this has rules of its own for the agent
		}
		done <- cmd.Run()
	}()
	return <-done
}

// Relabel gives a new, mounted filesystem the SELinux labels that the policy has for its path.
// Without one, no confined service could use it.
func (n *Node) Relabel(ctx context.Context, m Mount) error {
	if !selinuxEnabled() {
		return nil
	}
	_, err := n.run(ctx, m.VG, "restorecon", "-R", "-F", m.Path)
	return err
}
