package lvm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The requests and offsets are from the kernel's fs.h and quota.h.
const (
	getAttributes   = 0x801c581f      // FS_IOC_FSGETXATTR
	projectInherit  = 0x200           // FS_XFLAG_PROJINHERIT
	getProjectQuota = 0x800007<<8 | 2 // QCMD(Q_GETQUOTA, PRJQUOTA)
)

func topAttributes(path string) (flags, project uint32, err error) {
	attributes := make([]byte, 28)
	err = ioctl(path, getAttributes, attributes)
	return binary.NativeEndian.Uint32(attributes), binary.NativeEndian.Uint32(attributes[12:]), err
}

// topProject is the project whose quota applies to a mount's top directory, if any does.
func topProject(path, options string) (project uint32, found bool, err error) {
	if !slices.Contains(strings.Split(options, ","), "prjquota") {
		return 0, false, nil
	}
	flags, project, err := topAttributes(path)
	return project, err == nil && flags&projectInherit != 0, err
}

// quotaLimit finds a project quota on the mount's top directory. statfs shows such a quota in place of the filesystem,
// so space beyond it would be bought for nothing.
func quotaLimit(m Mount) (Limit, error) {
	project, found, err := topProject(m.Path, m.KernelOptions)
	if !found {
		return unlimited(), err
	}
	device, err := unix.BytePtrFromString(m.Device())
	if err != nil {
		return Limit{}, err
	}
	var quota struct{ hardKiB, softKiB, _, hardInodes, softInodes, _, _, _, _ uint64 }
	_, _, errno := unix.Syscall6(unix.SYS_QUOTACTL, getProjectQuota,
		uintptr(unsafe.Pointer(device)), uintptr(project), uintptr(unsafe.Pointer(&quota)), 0, 0)
	if errno != 0 && !errors.Is(errno, unix.ENOENT) && !errors.Is(errno, unix.ESRCH) {
		return Limit{}, &os.PathError{Op: "quotactl", Path: m.Device(), Err: errno}
	}
	limit := unlimited()
	limit.FixedInodes = quota.hardInodes > 0 || quota.softInodes > 0
	for _, kib := range []uint64{quota.hardKiB, quota.softKiB} {
		if kib > 0 && kib < 1<<52 {
			limit = limit.Lower(Limit{
				Size: int64(kib) << 10, Reason: fmt.Sprintf("the quota of project %d on its top directory allows no more", project),
				Cure: "raise or remove that quota",
			})
		}
	}
	if limit.Size < m.Size {
		return limit, &Refusal{
			fmt.Sprintf("the quota of project %d hides the real size of %s, so growing would add no space", project, m.Path), limit.Cure,
		}
	}
	return limit, nil
}
