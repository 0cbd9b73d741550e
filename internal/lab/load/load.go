// Package load fills a filesystem at a set rate and later proves that nothing was lost.
// It runs in the guest, as lab-writer; the records are kept outside, where a power cut spares them.
package load

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"highwater/internal/wait"
)

const (
	chunk = 1 << 20
	// paddedData is how much of a padded file is real data.
	paddedData = 64 << 10
)

// Spec says what to write. Sizes are in bytes.
type Spec struct {
	Dir      string // must exist
	Rate     int64  // per second; 0 = as fast as possible
	Total    int64  // stop after trying this much; 0 = when told to
	FileSize int64  // 0 = a quarter of a second's worth, or 1 MiB without a rate
	Pad      bool   // write 64 KiB of each file and fallocate the rest: quick, and free on the host
	Buffered bool   // sync nothing, so that the records hold only until a power cut
	Seed     uint64 // decides the names and contents
}

// File is the record of one write.
type File struct {
	Path  string
	Size  int64
	Data  int64  // length of the part that CRC covers
	CRC   uint32 // IEEE
	Took  time.Duration
	Error string `json:",omitempty"` // empty if the file and its name were synced
}

// Write makes files until ctx ends or the total is reached, and reports each one.
// A failed write is reported, removed and not tried again.
func Write(ctx context.Context, spec Spec, report func(File) error) error {
	size := spec.FileSize
	switch {
	case size > 0:
	case spec.Rate > 0:
		size = max(spec.Rate/4, 4096)
	default:
		size = chunk
	}
	buffer := make([]byte, chunk)
	began := time.Now()
	for i, tried := uint64(0), int64(0); ctx.Err() == nil && (spec.Total == 0 || tried < spec.Total); i++ {
		file := File{Path: filepath.Join(spec.Dir, fmt.Sprintf("load-%d-%06d", spec.Seed, i)), Size: size}
		if spec.Total > 0 {
			file.Size = min(size, spec.Total-tried)
		}
		file.Data = file.Size
		if spec.Pad {
			file.Data = min(file.Size, paddedData)
		}
		start := time.Now()
		if err := file.write(rand.NewPCG(spec.Seed, i), buffer, !spec.Buffered); err != nil {
			file.Error = err.Error()
		}
		file.Took = time.Since(start)
		if err := report(file); err != nil {
			return err
		}
		tried += file.Size
		if spec.Rate > 0 {
			due := began.Add(time.Duration(float64(tried) / float64(spec.Rate) * float64(time.Second)))
			_ = wait.Sleep(ctx, time.Until(due))
		}
	}
	return nil
}

func (f *File) write(random *rand.PCG, buffer []byte, sync bool) (err error) {
	out, err := os.OpenFile(f.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, out.Close()); err != nil {
			_ = os.Remove(f.Path)
		}
	}()
	for left := f.Data; left > 0; left -= chunk {
		part := buffer[:min(left, chunk)]
		for i := 0; i < len(part); i += 8 {
			binary.LittleEndian.PutUint64(buffer[i:], random.Uint64())
		}
		f.CRC = crc32.Update(f.CRC, crc32.IEEETable, part)
		if _, err := out.Write(part); err != nil {
			return err
		}
	}
	if f.Size > f.Data {
		if err := syscall.Fallocate(int(out.Fd()), 0, f.Data, f.Size-f.Data); err != nil {
			return &os.PathError{Op: "fallocate", Path: f.Path, Err: err}
		}
	}
	if !sync {
		return nil
	} else if err := out.Sync(); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(f.Path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Verify reads the files from the disk, past the page cache, and names each that differs from its record.
func Verify(files []File) error {
	// Direct reads need an aligned buffer.
	buffer, err := syscall.Mmap(-1, 0, chunk, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		return err
	}
	var all []error
	for _, f := range files {
		all = append(all, f.verify(buffer))
	}
	return errors.Join(append(all, syscall.Munmap(buffer))...)
}

func (f *File) verify(buffer []byte) error {
	in, err := os.OpenFile(f.Path, os.O_RDONLY|syscall.O_DIRECT, 0)
	if err != nil {
		return err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil {
		return err
	}
	if info.Size() != f.Size {
		return fmt.Errorf("%s has %d bytes, not %d", f.Path, info.Size(), f.Size)
	}
	var crc uint32
	for left := f.Data; left > 0; {
		n, err := in.Read(buffer[:min(chunk, (left+4095)&^4095)])
		if err != nil {
			return fmt.Errorf("%s: %w", f.Path, err)
		}
		crc = crc32.Update(crc, crc32.IEEETable, buffer[:min(int64(n), left)])
		left -= int64(n)
	}
	if crc != f.CRC {
		return fmt.Errorf("%s has checksum %08x, not %08x", f.Path, crc, f.CRC)
	}
	return nil
}
