package lvm

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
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
	c, err := n.config(ctx)
	if err != nil {
		return err
	}
	return c.checkCreatable(m)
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

func selinuxEnabled() bool {
	_, err := os.Stat("/sys/fs/selinux/enforce")
	return err == nil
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
