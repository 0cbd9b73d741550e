package lvm

import (
	"os"

	"golang.org/x/sys/unix"
)

// SyncDir returns once the names in a directory would outlast a crash.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// SyncFilesystem does the same for all that has been written to the filesystem that a path is on.
func SyncFilesystem(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return os.NewSyscallError("flush "+path, unix.Syncfs(int(f.Fd())))
}
