package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"highwater/lvm"
)

const (
	// slotSize is the limit of what a ledger holds.
	slotSize   = 512 << 10
	magic      = "HWL1"
	headerSize = 20 // magic, checksum, sequence, length
)

// ErrNotDurable means that a save reached memory-backed storage only, and would not survive a reboot.
var ErrNotDurable = errors.New("saved, but not on disk")

// ErrDamaged means that a file exists and holds no intact document.
var ErrDamaged = errors.New("is damaged")

// Ledger stores one document so that a save needs no free space and a torn write loses nothing.
// It has a file of two preallocated slots, written in turn, on disk and again in memory-backed storage,
// for a disk that was full from the start or that copies on write. The highest intact sequence wins.
type Ledger struct {
	durable, volatile ledgerFile
	sequence          uint64
}

type ledgerFile struct {
	path string
	// next is the slot that does not hold this file's newest document.
	next int64
}

// NewLedger names a ledger's two files, and touches neither.
func NewLedger(durable, volatile string) *Ledger {
	return &Ledger{durable: ledgerFile{path: durable}, volatile: ledgerFile{path: volatile}}
}

// Load returns the newest document, or nil if none was ever saved.
func (l *Ledger) Load() ([]byte, error) {
	var newest []byte
	var highest uint64
	var damaged string
	for _, file := range []*ledgerFile{&l.durable, &l.volatile} {
		raw, err := os.ReadFile(file.path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		var best uint64
		for slot := range int64(2) {
			data := raw[min(slot*slotSize, int64(len(raw))):]
			sequence, doc := decode(data)
			if sequence > best {
				best, file.next = sequence, 1-slot
			}
			if sequence > highest {
				highest, newest = sequence, bytes.Clone(doc)
			}
		}
		if best == 0 && !mayBeFirstWrite(raw) {
			damaged = file.path
		}
	}
	l.sequence = max(l.sequence, highest)
	if newest == nil && damaged != "" {
		return nil, fmt.Errorf("%s %w: move it away, start the agent, and adopt the mounts again", damaged, ErrDamaged)
	}
	return newest, nil
}

// mayBeFirstWrite says whether a crash explains a file that holds no document. The first slot is written
// only once the file has its full size, and the second only once the first is whole.
func mayBeFirstWrite(raw []byte) bool {
	if len(raw) == 2*slotSize {
		raw = raw[slotSize:]
	}
	return len(bytes.TrimLeft(raw, "\x00")) == 0
}

// Save stores a document. If only the durable file fails, the error wraps ErrNotDurable.
func (l *Ledger) Save(doc []byte) error {
	if len(doc) > slotSize-headerSize {
		return fmt.Errorf("%d bytes are too many for %s", len(doc), l.durable.path)
	}
	l.sequence++
	slot := encode(l.sequence, doc)
	volatileErr := l.volatile.write(slot)
	switch err := l.durable.write(slot); {
	case err == nil:
		return nil
	case volatileErr == nil:
		return fmt.Errorf("%w: %w", ErrNotDurable, err)
	default:
		return errors.Join(err, volatileErr)
	}
}

func (f *ledgerFile) write(slot []byte) error {
	// A disk that was full at the start may have had no room for the directory.
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := preallocate(file); err != nil {
		return err
	}
	if _, err := file.WriteAt(slot, f.next*slotSize); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	f.next = 1 - f.next
	return nil
}

// preallocate writes real zeros: filling in a merely reserved extent can itself need a free block.
func preallocate(file *os.File) error {
	info, err := file.Stat()
	if err != nil || info.Size() >= 2*slotSize {
		return err
	}
	if _, err := file.WriteAt(make([]byte, 2*slotSize-info.Size()), info.Size()); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return lvm.SyncDir(filepath.Dir(file.Name()))
}

func encode(sequence uint64, doc []byte) []byte {
	slot := append(make([]byte, 0, headerSize+len(doc)), magic+"\x00\x00\x00\x00"...)
	slot = binary.LittleEndian.AppendUint64(slot, sequence)
	slot = binary.LittleEndian.AppendUint32(slot, uint32(len(doc)))
	slot = append(slot, doc...)
	binary.LittleEndian.PutUint32(slot[4:], crc32.ChecksumIEEE(slot[8:]))
	return slot
}

// decode gives sequence zero for a slot that is empty or torn.
func decode(slot []byte) (sequence uint64, doc []byte) {
	if len(slot) < headerSize || string(slot[:4]) != magic {
		return 0, nil
	}
	end := headerSize + int(binary.LittleEndian.Uint32(slot[16:]))
	if end > len(slot) || crc32.ChecksumIEEE(slot[8:end]) != binary.LittleEndian.Uint32(slot[4:]) {
		return 0, nil
	}
	return binary.LittleEndian.Uint64(slot[8:]), slot[headerSize:end]
}
