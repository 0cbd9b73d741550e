package selftest

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"highwater/internal/api"
)

const blockSize = api.MiB

// dataFile is written and read with O_DIRECT, so what it verifies has come from the disks.
type dataFile struct {
	*os.File
	// buffer is mapped, since direct I/O needs aligned memory.
	buffer  []byte
	written []int64
	slowest time.Duration
}

func createData(path string) (*dataFile, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL|unix.O_DIRECT|unix.O_DSYNC, 0o600)
	if err != nil {
		return nil, err
	}
	buffer, err := unix.Mmap(-1, 0, blockSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &dataFile{File: f, buffer: buffer}, nil
}

func (d *dataFile) close() {
	_ = unix.Munmap(d.buffer)
	d.Close()
}

// pattern differs for each file and block, so a block in the wrong place shows too.
func (d *dataFile) pattern(into []byte, block int64) {
	_, _ = rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, d.Name(), block))).Read(into)
}

func (d *dataFile) put(block int64) error {
	d.pattern(d.buffer, block)
	start := time.Now()
	if _, err := d.WriteAt(d.buffer, block*blockSize); err != nil {
		return err
	}
	d.written, d.slowest = append(d.written, block), max(d.slowest, time.Since(start))
	return nil
}

// during writes five blocks a second while work runs, and then overwrites, so that it never fills the mount.
func (d *dataFile) during(work func() error) error {
	const most = 256
	done := make(chan error, 1)
	go func() { done <- work() }()
	for {
		if err := d.put(int64(len(d.written) % most)); err != nil {
			return errors.Join(err, <-done)
		}
		select {
		case err := <-done:
			return err
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func (d *dataFile) verify() error {
	want := make([]byte, blockSize)
	for _, block := range d.written {
		if _, err := d.ReadAt(d.buffer, block*blockSize); err != nil {
			return fmt.Errorf("%s cannot be read at byte %d: %w", d.Name(), block*blockSize, err)
		}
		if d.pattern(want, block); !bytes.Equal(d.buffer, want) {
			return fmt.Errorf("%s is damaged in the MiB from byte %d", d.Name(), block*blockSize)
		}
	}
	return nil
}

// fillTo lengthens the file, without writing, until this share of its filesystem is used. It returns its length in blocks.
func (d *dataFile) fillTo(share float64) (int64, error) {
	var st unix.Statfs_t
	info, err := d.Stat()
	if err == nil {
		err = unix.Fstatfs(int(d.Fd()), &st)
	}
	if err != nil {
		return 0, err
	}
	more := max(1, int64((float64(st.Bavail)-(1-share)*float64(st.Blocks))*float64(st.Bsize))/blockSize) * blockSize
	if err := unix.Fallocate(int(d.Fd()), 0, info.Size(), more); err != nil {
		return 0, &os.PathError{Op: "fallocate", Path: d.Name(), Err: err}
	}
	return (info.Size() + more) / blockSize, nil
}
