package lvm

import (
	"context"
	_ "embed" // the mount helper
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// balloonTag is on a logical volume that may have holes. Like the names below it is stored with users' data.
	balloonTag = "highwater_balloon"
	// filesFolder is all that is mounted of such a filesystem, and filesProject the project of everything in it.
	filesFolder  = "highwater-files"
	filesProject = 18519
	// mountHelper is run by mount(8) for the types highwater.xfs and highwater.ext4. Before util-linux 2.38 no option mounts a folder,
	// and with a second line in fstab for a bind mount, df would list the whole filesystem in the folder's place.
	mountHelper = "/sbin/mount.highwater"
	// helperMountPoint is where that has the whole filesystem for a moment.
	helperMountPoint = "/.highwater-mount/top"
)

//go:embed mount.highwater
var mountHelperText string

// Folders makes and reads filesystems of which users see one folder, with a quota that gives df the size that is paid for.
type Folders struct {
	Node *Node
	// tops has the handle of each filesystem's top directory, by its ID.
	tops sync.Map
}

// Format is Node.Format for a filesystem that can shrink.
func (f *Folders) Format(ctx context.Context, m Mount, lv LV, maxSize int64) error {
	// Each place where the filesystem keeps tables stays mapped, and costs two segments. Reverse maps would reserve 2% more,
	// and the quota would count each copy of a shared block.
	args := []string{"-m", "rmapbt=0,reflink=0"}
	if m.Filesystem == "ext4" {
		args = []string{"-G", "256", "-I", "256", "-O", "project,quota"}
	}
	if err := f.Node.mkfs(ctx, m.VG, lv, m.Filesystem, maxSize, args...); err != nil {
		return err
	} else if err := makeFolder(m); err != nil {
		return fmt.Errorf("prepare %s: %w", m.Device(), err)
	}
	return f.Node.change(ctx, m.VG, "lvchange", "--addtag", balloonTag, "--deltag", unformattedTag, m.Place())
}

// makeFolder uses a mount that has no path, and ends with this process.
func makeFolder(m Mount) error {
	config, err := unix.Fsopen(m.Filesystem, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(config)
	if err := unix.FsconfigSetString(config, "source", m.Device()); err != nil {
		return err
	} else if err := unix.FsconfigSetFlag(config, "prjquota"); err != nil {
		return err
	} else if err := unix.FsconfigCreate(config); err != nil {
		return err
	}
	top, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(top)
	if err := unix.Mkdirat(top, filesFolder, 0o755); err != nil {
		return err
	}
	folder, err := openAt(top, filesFolder, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.Chmod(0o755); err != nil {
		return err
	} else if err := changeAttributes(folder, func(a *attributes) { a.Flags, a.Project = a.Flags|projectInherit, filesProject }); err != nil {
		return err
	}
	return unix.Syncfs(int(folder.Fd()))
}

func openAt(dir int, name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(dir, name, flags|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

// installMountHelper puts it beside the system's own, where no package removes it.
func (n *Node) installMountHelper(ctx context.Context, m Mount) error {
	if err := os.MkdirAll(helperMountPoint, 0o700); err != nil {
		return err
	} else if err := SyncDir(helperMountPoint); err != nil {
		return err
	} else if have, _ := os.ReadFile(mountHelper); string(have) == mountHelperText {
		return nil
	}
	dir, err := filepath.EvalSymlinks(filepath.Dir(mountHelper))
	if err != nil {
		return err
	}
	return n.replaceFile(ctx, m.VG, filepath.Join(dir, filepath.Base(mountHelper)), mountHelperText, 0o755)
}

// openTop opens the top directory of the filesystem that a folder is in. No path leads there, and so none to the balloon.
func (f *Folders) openTop(folder *os.File) (*os.File, error) {
	var st unix.Statfs_t
	if err := unix.Fstatfs(int(folder.Fd()), &st); err != nil {
		return nil, &os.PathError{Op: "statfs", Path: folder.Name(), Err: err}
	}
	open := func(handle unix.FileHandle) (*os.File, error) {
		fd, err := unix.OpenByHandleAt(int(folder.Fd()), handle, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC)
		if err != nil {
			return nil, &os.PathError{Op: "open the top directory of", Path: folder.Name(), Err: err}
		}
		return os.NewFile(uintptr(fd), folder.Name()), nil
	}
	// An XFS has the ID of its device's number, which another may have had. The folder's handle tells them apart.
	own, _, err := unix.NameToHandleAt(int(folder.Fd()), "", unix.AT_EMPTY_PATH)
	if err != nil {
		return nil, &os.PathError{Op: "name_to_handle_at", Path: folder.Name(), Err: err}
	}
	key := fmt.Sprintf("%x %x", st.Fsid.Val, own.Bytes())
	if known, ok := f.tops.Load(key); ok {
		return open(known.(unix.FileHandle))
	}
	inode, generation := uint32(2), uint32(0) // ext4's, which takes zero for any generation
	if st.Type == unix.XFS_SUPER_MAGIC {
		if inode, generation, err = xfsRoot(folder); err != nil {
			return nil, err
		}
	}
	const inodeAndGeneration = 1 // FILEID_INO32_GEN
	handle := unix.NewFileHandle(inodeAndGeneration, bytesOf(&[2]uint32{inode, generation}))
	f.tops.Store(key, handle)
	return open(handle)
}

// withTop makes sure that the mount is the one meant, and keeps it mounted meanwhile.
func (f *Folders) withTop(m Mount, do func(top *os.File) error) error {
	folder, err := f.Node.openMount(m)
	if err != nil {
		return err
	}
	defer folder.Close()
	top, err := f.openTop(folder)
	if err != nil {
		return err
	}
	defer top.Close()
	return do(top)
}

// Usage is what df shows of the folder, unless the filesystem has less free than that.
func (f *Folders) Usage(path string) (Usage, error) {
	u, err := f.Node.Usage(path)
	if err != nil {
		return u, err
	}
	folder, err := os.Open(path)
	if err != nil {
		return u, err
	}
	defer folder.Close()
	top, err := f.openTop(folder)
	if err != nil {
		return u, err
	}
	defer top.Close()
	free, err := freeBytes(top)
	var balloon unix.Stat_t
	_ = unix.Fstatat(int(top.Fd()), balloonName, &balloon, unix.AT_SYMLINK_NOFOLLOW) // there may be none
	u.Used, u.Balloon = max(u.Used, u.Size-free), balloon.Blocks*512
	return u, err
}

func freeBytes(top *os.File) (int64, error) {
	var st unix.Statfs_t
	if err := unix.Fstatfs(int(top.Fd()), &st); err != nil {
		return 0, &os.PathError{Op: "statfs", Path: top.Name(), Err: err}
	}
	return int64(st.Bavail) * st.Bsize, nil
}

// Room is what the users' folder has. Shown is the size that df gives it, or zero for that of the whole filesystem.
type Room struct {
	Used, Free, Shown int64
	// Orphans means that a repair has left files beside the folder.
	Orphans bool
}

// Room also works while the filesystem is frozen.
func (f *Folders) Room(m Mount) (r Room, err error) {
	err = f.withTop(m, func(top *os.File) error {
		if found, err := openAt(int(top.Fd()), "lost+found", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOATIME); err == nil {
			names, _ := found.Readdirnames(1)
			r.Orphans = len(names) > 0
			found.Close()
		}
		const attempts, near = 10, 1 << 20
		for i, last := 0, int64(-2*near); i < attempts; i, last = i+1, r.Used { // until no large write comes between two readings
			quota, err := projectQuota(m, filesProject)
			if err != nil {
				return err
			}
			if r.Used, r.Shown = int64(quota.Blocks)*512, int64(quota.SoftBlocks)*512; max(r.Used-last, last-r.Used) < near {
				break
			} else if r.Free, err = freeBytes(top); err != nil {
				return err
			}
		}
		return nil
	})
	return r, err
}

// Show sets Room.Shown. The limit is a soft one that never falls due: at a hard one, ext4 would answer "quota exceeded"
// and not "no space".
func (f *Folders) Show(m Mount, size int64) error {
	return f.withTop(m, func(*os.File) error { return setSoftLimit(m, filesProject, size) })
}
