package lvm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// memoryDisk is sparse. The code here makes and reads tables apart from the code that it tests.
type memoryDisk struct {
	size, count int64
	sectors     map[int64][]byte
}

func (d memoryDisk) read(first, count int64) (data []byte, err error) {
	if first < 0 || first+count > d.count {
		return nil, errors.New("past the end")
	}
	data = make([]byte, count*d.size)
	for i := range count {
		copy(data[i*d.size:], d.sectors[first+i])
	}
	return data, nil
}

func (d memoryDisk) write(first int64, data []byte) {
	for sector := range slices.Chunk(data, int(d.size)) {
		d.sectors[first] = slices.Clone(sector)
		first++
	}
}

func (d memoryDisk) clone() memoryDisk { return memoryDisk{d.size, d.count, maps.Clone(d.sectors)} }

func (d memoryDisk) table(number int) (table, error) {
	return readTable(sectors{d.size, d.count, d.read}, number)
}

type gptFields struct {
	Magic                                  [8]byte
	Revision, Size, CRC, _                 uint32
	Self, Other, FirstUsable, LastUsable   int64
	ID                                     [16]byte
	Array                                  int64
	Entries, EntrySize, ArrayCRC, Reserved uint32
}

type gptEntry struct {
	Type, ID    [16]byte
	First, Last int64
	Rest        [80]byte
}

type mbrFields struct {
	Boot    [446]byte
	Entries [4]struct {
		Flag, _, _, _, Type byte
		LastCHS             [3]byte
		First, Size         uint32
	}
	Magic uint16
}

func encode(value any, size int64) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, value)
	return append(data, make([]byte, (size-int64(len(data))%size)%size)...)
}

func decode[T any](d memoryDisk, at, count int64, into T) T {
	data, _ := d.read(at, count)
	_, _ = binary.Decode(data, binary.LittleEndian, into)
	return into
}

func (d memoryDisk) arraySectors(entries uint32) int64 {
	return (int64(entries)*128 + d.size - 1) / d.size
}

func (d memoryDisk) writeGPT(h gptFields, entries []gptEntry) {
	h.ArrayCRC, h.CRC = crc32.ChecksumIEEE(encode(entries, 1)), 0
	h.CRC = crc32.ChecksumIEEE(encode(h, 1)[:92])
	d.write(h.Array, encode(entries, d.size))
	d.write(h.Self, encode(h, d.size))
}

// gptAt makes the checks of Linux's is_gpt_valid.
func (d memoryDisk) gptAt(at int64) (h gptFields, entries []gptEntry, valid bool) {
	h = *decode(d, at, 1, new(gptFields))
	unsummed := h
	if unsummed.CRC = 0; crc32.ChecksumIEEE(encode(unsummed, 1)[:92]) != h.CRC || h.Self != at || h.LastUsable >= d.count {
		return h, nil, false
	}
	entries = decode(d, h.Array, d.arraySectors(h.Entries), make([]gptEntry, h.Entries))
	return h, entries, crc32.ChecksumIEEE(encode(entries, 1)) == h.ArrayCRC
}

// layout is a disk whose last partition is to grow.
type layout struct {
	memoryDisk
	gpt        bool
	number     int
	start, end int64
	entries    []gptEntry
}

func drawLayout(t *rapid.T, gpt bool) layout {
	size := rapid.SampledFrom([]int64{512, 4096}).Draw(t, "sector")
	gibs := rapid.OneOf(rapid.Int64Range(1, 64), rapid.Int64Range(2040, 2050), rapid.Int64Range(16380, 65536))
	l := layout{memoryDisk: memoryDisk{size, gibs.Draw(t, "GiB") << 30 / size, map[int64][]byte{}}, gpt: gpt}
	noise := func(into []byte) { copy(into, rapid.SliceOfN(rapid.ByteMin(1), 8, 8).Draw(t, "noise")) }
	slots, last := 4, min(l.count, 1<<32)
	if gpt {
		slots = rapid.SampledFrom([]int{128, 56, 9}).Draw(t, "entries")
		last = l.count - 1 - l.arraySectors(uint32(slots))
	}
	l.entries = make([]gptEntry, slots)
	mbr, next := mbrFields{Magic: 0xaa55}, rapid.Int64Range(34, 4096).Draw(t, "first")
	noise(mbr.Boot[438:])
	numbers := rapid.SliceOfNDistinct(rapid.IntRange(1, slots), 1, 4, rapid.ID).Draw(t, "numbers")
	for i, number := range numbers {
		l.number, l.start, l.end = number, next, next+rapid.Int64Range(1, 20000).Draw(t, "length")
		if i == len(numbers)-1 {
			l.end = last - rapid.OneOf(rapid.Int64Range(0, 3000), rapid.Int64Range(0, last-l.start-1)).Draw(t, "gap")
		}
		e := &l.entries[number-1]
		e.First, e.Last, next = l.start, l.end-1, l.end
		noise(e.Type[:])
		noise(e.ID[:])
		if noise(e.Rest[:]); !gpt {
			m := &mbr.Entries[number-1]
			m.Flag, m.Type, m.First, m.Size = 0x80, 0x83, uint32(l.start), uint32(l.end-l.start)
		}
	}
	if gpt {
		mbr.Entries[0].Type, mbr.Entries[0].First, mbr.Entries[0].Size = 0xee, 1, uint32(min(l.count-1, 1<<32-1))
		h := gptFields{
			Magic: [8]byte([]byte("EFI PART")), Revision: 1 << 16, Size: 92, Self: 1, Other: l.count - 1, FirstUsable: 34, LastUsable: last - 1,
			Array: 2, Entries: uint32(slots), EntrySize: 128,
		}
		noise(h.ID[:])
		l.writeGPT(h, l.entries)
		h.Self, h.Other, h.Array = h.Other, 1, last
		l.writeGPT(h, l.entries)
	}
	l.write(0, encode(mbr, size))
	l.count += rapid.OneOf(rapid.Just(int64(0)), gibs).Draw(t, "more GiB") << 30 / size
	return l
}

// endOn is where Linux would take the partition to end. All else must be as it was.
func (l layout) endOn(t *rapid.T, d memoryDisk) int64 {
	was, is := *decode(l.memoryDisk, 0, 1, new(mbrFields)), *decode(d, 0, 1, new(mbrFields))
	if !l.gpt {
		e := &is.Entries[l.number-1]
		end := int64(e.First) + int64(e.Size)
		if e.Size, e.LastCHS = was.Entries[l.number-1].Size, [3]byte{}; is != was {
			t.Fatalf("the MBR was %+v, and is %+v", was, is)
		}
		return end
	}
	old, _, _ := l.gptAt(1)
	h, entries, valid := d.gptAt(1)
	if !valid {
		t.Fatal("Linux would find no partition")
	}
	end := entries[l.number-1].Last + 1
	entries[l.number-1].Last, is.Entries[0].Size = l.end-1, was.Entries[0].Size
	if !reflect.DeepEqual(entries, l.entries) || is != was || h.ID != old.ID || h.FirstUsable != old.FirstUsable || end > h.LastUsable+1 {
		t.Fatalf("more than its end has changed: %+v", h)
	}
	return end
}

// grow does what GrowPartition does, on a disk in memory, and calls crashed with the disk as a power cut could leave it.
func (l layout) grow(t *rapid.T, d memoryDisk, size int64, crashed func(memoryDisk)) (end int64) {
	found, err := d.table(l.number)
	if err != nil {
		t.Fatal(err)
	}
	end, writes := found.endFor(size, d.size), found.unfinished
	if end > found.end {
		writes = append(writes, found.moveEnd(end)...)
	}
	for _, w := range writes {
		count := int64(len(w.data)) / d.size
		if w.first < 0 || w.first+count > d.count || w.first+count > 34 && w.first < end {
			t.Fatalf("it writes %d sectors at %d, of %d, with the partition ending at %d", count, w.first, d.count, end)
		}
		torn := d.clone()
		for i := range count { // a write of several sectors may leave any of them, or noise in them
			if count > 1 && rapid.IntRange(0, 7).Draw(t, "torn") == 0 {
				torn.write(w.first+i, w.data[i*d.size:][:d.size])
			}
		}
		crashed(torn)
		d.write(w.first, w.data)
		crashed(d.clone())
	}
	return end
}

func (l layout) checkFinished(t *rapid.T, d memoryDisk, end int64) {
	if got := l.endOn(t, d); got != end {
		t.Fatalf("it ends at %d, not %d", got, end)
	} else if !l.gpt || end == l.end {
		return
	}
	h, entries, _ := d.gptAt(1)
	backup, copied, valid := d.gptAt(h.Other)
	if !valid || !reflect.DeepEqual(entries, copied) || h.Array != 2 || backup.Other != 1 || backup.LastUsable != h.LastUsable ||
		backup.Array != h.LastUsable+1 || backup.Array+d.arraySectors(h.Entries) != h.Other {
		t.Fatalf("the primary is %+v, and the backup %+v", h, backup)
	}
}

func eachKind(t *testing.T, test func(*rapid.T, layout)) {
	for name, gpt := range map[string]bool{"GPT": true, "MBR": false} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) { test(t, drawLayout(t, gpt)) }))
	}
}

func TestOnlyTheEndMovesAndOnlyIntoFreeSpace(t *testing.T) {
	eachKind(t, func(t *rapid.T, l layout) {
		d, size := l.clone(), rapid.OneOf(rapid.Int64Range(0, l.count*l.size), rapid.Just(int64(1<<60))).Draw(t, "size")
		end := l.grow(t, d, size, func(memoryDisk) {})
		l.checkFinished(t, d, end)
		most := min(l.count, 1<<32)
		if l.gpt {
			most = l.count - 1 - l.arraySectors(uint32(len(l.entries)))
		}
		most = min(most, l.start+size/l.size)
		if end < l.end || end > max(l.end, most) || (most-end)*l.size >= 1<<20 || end > l.end && end*l.size%(1<<20) != 0 {
			t.Fatalf("it ends at %d, from %d, and could at %d", end, l.end, most)
		}
		if h, _, _ := d.gptAt(1); l.gpt && end > l.end &&
			(h.Other != l.count-1 || int64(decode(d, 0, 1, new(mbrFields)).Entries[0].Size) != min(l.count-1, 1<<32-1)) {
			t.Fatalf("the table does not cover the disk of %d sectors: %+v", l.count, h)
		}
	})
}

func TestAPowerCutLeavesTheOldTableOrTheNewAndTheNextGrowthFinishes(t *testing.T) {
	eachKind(t, func(t *rapid.T, l layout) {
		var left []memoryDisk
		end := l.grow(t, l.clone(), 1<<60, func(d memoryDisk) { left = append(left, d) })
		for _, d := range left {
			if got := l.endOn(t, d); got != l.end && got != end {
				t.Fatalf("it ends at %d, which is neither %d nor %d", got, l.end, end)
			}
			d.count += rapid.Int64Range(0, 1).Draw(t, "GiB meanwhile") << 30 / d.size
			l.checkFinished(t, d, l.grow(t, d, 1<<60, func(again memoryDisk) { l.endOn(t, again) }))
		}
	})
}

func TestAPartitionWithAnotherBehindItIsRefused(t *testing.T) {
	eachKind(t, func(t *rapid.T, l layout) {
		for i, e := range l.entries {
			if _, err := l.table(i + 1); e.First > 0 && i+1 != l.number && (err == nil || !strings.Contains(err.Error(), "lies behind it")) {
				t.Fatalf("partition %d: %v", i+1, err)
			} else if _, refused := errors.AsType[*Refusal](err); e.First == 0 && !refused {
				t.Fatalf("partition %d does not exist: %v", i+1, err)
			}
		}
	})
}

func TestADamagedGPTIsRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := drawLayout(t, true)
		head, _ := l.read(1, 34)
		at := rapid.OneOf(rapid.Int64Range(0, 91), rapid.Int64Range(l.size, l.size+int64(len(l.entries))*128-1)).Draw(t, "byte")
		head[at] ^= rapid.ByteMin(1).Draw(t, "bits")
		l.write(1, head)
		if _, err := l.table(l.number); !errors.As(err, new(*Refusal)) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestUnusualTablesAreRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := drawLayout(t, true)
		h, _, _ := l.gptAt(1)
		hybrid, moved := l.clone(), l.clone()
		mbr := decode(hybrid, 0, 1, new(mbrFields))
		mbr.Entries[2].Type = 0x83
		hybrid.write(0, encode(mbr, l.size))
		// Its header names the backup array, and boot code lies where the primary one would.
		h.Array = h.LastUsable + 1
		moved.writeGPT(h, l.entries)
		moved.write(2, bytes.Repeat([]byte{0x90}, int(l.size)))
		for _, d := range []memoryDisk{hybrid, moved} {
			if _, err := d.table(l.number); !errors.As(err, new(*Refusal)) {
				t.Fatalf("got %v", err)
			}
		}
	})
}

func TestCHS(t *testing.T) {
	for at, want := range map[int64][]byte{0: {0, 1, 0}, 2048: {0x20, 0x21, 0}, 2097151: {0x8a, 0x08, 0x82}, 1 << 31: {0xfe, 0xff, 0xff}} {
		if got := chs(at); !bytes.Equal(got, want) {
			t.Errorf("sector %d is at %x, want %x", at, got, want)
		}
	}
}
