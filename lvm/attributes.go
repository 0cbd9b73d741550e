package lvm

import (
	"os"
	"unsafe"
)

// The requests and flags are from the kernel's fs.h.
const (
	getAttributes = 0x801c581f // FS_IOC_FSGETXATTR
	setAttributes = 0x401c5820 // FS_IOC_FSSETXATTR

	immutable       = 0x8
	realtimeInherit = 0x100
	projectInherit  = 0x200
	noDefrag        = 0x2000
)

// attributes is the kernel's fsxattr.
type attributes struct {
	Flags, _, _, Project, _, _, _ uint32
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

func topAttributes(path string) (a attributes, err error) {
	err = ioctl(path, getAttributes, bytesOf(&a))
	return a, err
}

func attributesOf(f *os.File) (a attributes, err error) {
	err = ioctlOn(f, getAttributes, bytesOf(&a))
	return a, err
}

// changeAttributes writes nothing if nothing changes.
func changeAttributes(f *os.File, change func(*attributes)) error {
	a, err := attributesOf(f)
	before := a
	if change(&a); err != nil || a == before {
		return err
	}
	return ioctlOn(f, setAttributes, bytesOf(&a))
}
