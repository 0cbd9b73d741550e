package tree

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

const chunk = 1 << 20

// openInode opens a file for reading, unless its name has come to mean another. It leaves the access time alone.
func openInode(path string, dev, inode uint64) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOATIME, 0)
	if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &st); err != nil || st.Ino != inode || st.Dev != dev || st.Mode&unix.S_IFMT != unix.S_IFREG {
		f.Close()
		return nil, &os.PathError{Op: "open", Path: path, Err: errors.Join(err, fs.ErrNotExist)}
	}
	return f, nil
}

// eachChunk visits every part, up to size, where any of the files has data. It skips where all have holes.
func eachChunk(ctx context.Context, size int64, visit func(at, n int64) error, files ...*os.File) error {
	for at := int64(0); ; {
		next := size
		for _, f := range files {
			if data, err := f.Seek(at, unix.SEEK_DATA); err == nil {
				next = min(next, data)
			} else if !errors.Is(err, unix.ENXIO) {
				return err
			}
		}
		if next >= size {
			return nil
		} else if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		n := min(chunk, size-next)
		if err := visit(next, n); err != nil {
			return err
		}
		at = next + n
	}
}

// copyData writes no block that holds only zeros.
func copyData(ctx context.Context, from, to *os.File, size int64) error {
	const block = 4096
	buffer, zeros := make([]byte, chunk), make([]byte, block)
	if err := to.Truncate(size); err != nil {
		return err
	}
	return eachChunk(ctx, size, func(at, n int64) error {
		read, err := from.ReadAt(buffer[:n], at)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		for start := 0; start < read; start += block {
			end := start
			for end < read && !bytes.HasPrefix(zeros, buffer[end:min(end+block, read)]) {
				end = min(end+block, read)
			}
			if _, err := to.WriteAt(buffer[start:end], at+int64(start)); err != nil {
				return err
			}
			start = end
		}
		return nil
	}, from)
}

var errDiffers = errors.New("the content differs")

// sameData reads the copy from its disk, not from the cache. buffer has room for two chunks.
func sameData(ctx context.Context, original, duplicate *os.File, size int64, buffer []byte, done func(bytes int64)) (bool, error) {
	_ = unix.Fadvise(int(duplicate.Fd()), 0, 0, unix.FADV_DONTNEED)
	err := eachChunk(ctx, size, func(at, n int64) error {
		a, b, read := buffer[:n], buffer[chunk:chunk+n], make(chan error)
		go func() { // they are on different volumes
			_, err := duplicate.ReadAt(b, at)
			read <- err
		}()
		_, err := original.ReadAt(a, at)
		if err = errors.Join(err, <-read); err == nil && !bytes.Equal(a, b) {
			err = errDiffers
		}
		done(n)
		return err
	}, original, duplicate)
	if errors.Is(err, errDiffers) || errors.Is(err, io.EOF) {
		return false, nil
	}
	return err == nil, err
}
