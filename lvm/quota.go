package lvm

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The commands are for project quotas, from the kernel's dqblk_xfs.h. ext4 takes them too.
const (
	getQuota = 0x5803<<8 | 2 // Q_XGETQUOTA, which unlike Q_GETQUOTA does not wait for a frozen filesystem
	setQuota = 0x5804<<8 | 2 // Q_XSETQLIM
)

// quota is the kernel's fs_disk_quota. Its blocks have 512 bytes.
type quota struct {
	Version, Flags                                         uint8
	Fields                                                 uint16
	ID                                                     uint32
	HardBlocks, SoftBlocks, HardInodes, SoftInodes, Blocks uint64
	_                                                      uint64
	_, BlockTimer                                          int32
	_                                                      [48]byte
}

func quotactl(m Mount, command, project uint32, q *quota) error {
	device, err := unix.BytePtrFromString(m.Device())
	if err != nil {
		return err
	}
	_, _, errno := unix.Syscall6(unix.SYS_QUOTACTL, uintptr(command),
		uintptr(unsafe.Pointer(device)), uintptr(project), uintptr(unsafe.Pointer(q)), 0, 0)
	if errno != 0 {
		return &os.PathError{Op: "quotactl", Path: m.Device(), Err: errno}
	}
	return nil
}

// projectQuota is zero for a project that has neither limits nor files.
func projectQuota(m Mount, project uint32) (q quota, err error) {
	if err = quotactl(m, getQuota, project, &q); errors.Is(err, unix.ENOENT) {
		err = nil
	}
	return q, err
}

// setSoftLimit also gives every project's soft limit 34 years of grace, as the timer of project zero does.
func setSoftLimit(m Mount, project uint32, size int64) error {
	const ofProject, softBlocks, blockTimer = 2, 1 << 2, 1 << 6
	if err := quotactl(m, setQuota, 0, &quota{Version: 1, Flags: ofProject, Fields: blockTimer, BlockTimer: 1 << 30}); err != nil {
		return err
	}
	return quotactl(m, setQuota, project, &quota{Version: 1, Flags: ofProject, Fields: softBlocks, SoftBlocks: uint64(size / 512)})
}

// topProject is the project whose quota applies to a mount's top directory, if any does.
func topProject(path, options string) (project uint32, found bool, err error) {
	if !slices.Contains(strings.Split(options, ","), "prjquota") {
		return 0, false, nil
	}
	a, err := topAttributes(path)
	return a.Project, err == nil && a.Flags&projectInherit != 0, err
}

// quotaLimit finds a project quota on the mount's top directory. statfs shows such a quota in place of the filesystem,
// so space beyond it would be bought for nothing.
func quotaLimit(m Mount) (Limit, error) {
	project, found, err := topProject(m.Path, m.KernelOptions)
	if !found || m.Balloon && project == filesProject {
		return unlimited(), err
	}
	q, err := projectQuota(m, project)
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return Limit{}, err
	}
	limit := unlimited()
	limit.FixedInodes = q.HardInodes > 0 || q.SoftInodes > 0
	for _, blocks := range []uint64{q.HardBlocks, q.SoftBlocks} {
		if blocks > 0 && blocks < 1<<53 {
			limit = limit.Lower(Limit{
				Size: int64(blocks) * 512, Reason: fmt.Sprintf("the quota of project %d on its top directory allows no more", project),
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
