package lvm

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// moduleScope is a lock name that no volume group can have.
const moduleScope = "@modules"

// MissingTool is a program that is needed and not installed.
type MissingTool struct {
	Name, Package string
}

func (e *MissingTool) Error() string {
	return fmt.Sprintf("%s is not installed: install the package %s", e.Name, e.Package)
}

func checkInstalled(tools ...MissingTool) error {
	for _, tool := range tools {
		if _, err := exec.LookPath(tool.Name); err != nil {
			return &tool
		}
	}
	return nil
}

// CheckTools reports what is missing to manage LVM.
func (n *Node) CheckTools() error {
	return checkInstalled(MissingTool{"lvm", "lvm2"}, MissingTool{"blkid", "util-linux"}, MissingTool{"wipefs", "util-linux"})
}

// CheckCreatable refuses a new mount that this node could not make, before anything is bought for it.
func (n *Node) CheckCreatable(ctx context.Context, m Mount) error {
	fs, err := filesystemOf(m.Filesystem)
	if err != nil {
		return err
	}
	tools := []MissingTool{{fs.mkfs, fs.pkg}, {fs.growTool, fs.pkg}}
	if selinuxEnabled() {
		tools = append(tools, MissingTool{"restorecon", "policycoreutils"})
	}
	if err := n.CheckTools(); err != nil {
		return err
	} else if err := checkInstalled(tools...); err != nil {
		return err
	}
	if known, _ := os.ReadFile("/proc/filesystems"); !slices.Contains(strings.Fields(string(known)), m.Filesystem) {
		if err := n.loadModule(ctx, m.Filesystem, "use another filesystem"); err != nil {
			return err
		}
	}
	if m.Balloon {
		if err := n.prepareForBalloon(ctx, m); err != nil {
			return err
		}
	}
	c, err := n.config(ctx)
	if err != nil {
		return err
	}
	return c.checkCreatable(m)
}

func (n *Node) prepareForBalloon(ctx context.Context, m Mount) error {
	if !kernelAtLeast(5, 10) {
		return &Refusal{"this kernel is too old for a mount that shrinks", "use Linux 5.10 or later, or leave --shrink out"}
	} else if m.Filesystem == "ext4" {
		if err := n.loadModule(ctx, "quota_v2", "use XFS"); err != nil {
			return err
		}
	}
	return n.installMountHelper(ctx, m)
}

// CheckCache refuses a node whose LVM or kernel cannot make a cache.
func (n *Node) CheckCache(ctx context.Context) error {
	const cure = "use the instance store as scratch instead"
	if help, err := n.run(ctx, moduleScope, "lvm", "lvconvert", "--help"); err != nil {
		return err
	} else if !strings.Contains(help, "--cachevol") {
		return &Refusal{"this LVM is too old to make a cache of one volume", "install LVM 2.03 or later, or " + cure}
	}
	for _, module := range []string{"dm_cache", "dm_cache_smq"} {
		if err := n.loadModule(ctx, module, cure); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) loadModule(ctx context.Context, name, alternative string) error {
	if _, err := n.run(ctx, moduleScope, "modprobe", name); err != nil {
		return &Refusal{fmt.Sprintf("this kernel cannot load %s: %v", name, err), "install or allow that module, or " + alternative}
	}
	return nil
}

func kernelAtLeast(major, minor int) bool {
	var system unix.Utsname
	var release [2]int
	_ = unix.Uname(&system) // it cannot fail, and every release begins with two numbers
	_, _ = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &release[0], &release[1])
	return slices.Compare(release[:], []int{major, minor}) >= 0
}

func kernelHasSymbol(name string) bool {
	f, err := os.Open("/proc/kallsyms")
	if err != nil {
		return false
	}
	defer f.Close()
	for lines := bufio.NewScanner(f); lines.Scan(); {
		if bytes.Contains(lines.Bytes(), []byte(name)) {
			return true
		}
	}
	return false
}
