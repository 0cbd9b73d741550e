package lvm

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
)

// The offsets are from the UEFI specification, chapter 5.
const (
	gptHeaderSize, gptHeaderCRC, gptSelf, gptOther = 12, 16, 24, 32
	gptFirstUsable, gptLastUsable                  = 40, 48
	gptArray, gptCount, gptEntrySize, gptArrayCRC  = 72, 80, 84, 88
	gptEntryFirst, gptEntryLast                    = 32, 40

	gptLeastHeader, gptLeastEntry, gptLargestArray = 92, 128, 1 << 20
	// gptHeaderAt and gptArrayAt are the sectors of the primary header and of its array of entries.
	gptHeaderAt, gptArrayAt = 1, 2
)

// gptHeader is a whole sector.
type gptHeader []byte

func (h gptHeader) entriesSize() int64 { return uint32At(h, gptCount) * uint32At(h, gptEntrySize) }

func (h gptHeader) arraySectors() int64 { return (h.entriesSize() + int64(len(h)) - 1) / int64(len(h)) }

// with is a copy in which some sector numbers are changed, with the checksums for that and for this array.
func (h gptHeader) with(array []byte, fields map[int]int64) gptHeader {
	h = slices.Clone(h)
	for offset, value := range fields {
		binary.LittleEndian.PutUint64(h[offset:], uint64(value))
	}
	binary.LittleEndian.PutUint32(h[gptArrayCRC:], crc32.ChecksumIEEE(array[:h.entriesSize()]))
	binary.LittleEndian.PutUint32(h[gptHeaderCRC:], 0)
	binary.LittleEndian.PutUint32(h[gptHeaderCRC:], crc32.ChecksumIEEE(h[:uint32At(h, gptHeaderSize)]))
	return h
}

// sane says whether its numbers can be used to read the disk. It checks no checksum.
func (h gptHeader) sane(disk sectors) bool {
	size, entry := uint32At(h, gptHeaderSize), uint32At(h, gptEntrySize)
	return string(h[:8]) == "EFI PART" && size >= gptLeastHeader && size <= disk.size && sectorAt(h, gptSelf) == gptHeaderAt &&
		entry >= gptLeastEntry && entry <= gptLargestArray && h.entriesSize() > 0 && h.entriesSize() <= gptLargestArray &&
		sectorAt(h, gptFirstUsable) >= gptArrayAt+h.arraySectors() && sectorAt(h, gptLastUsable) < disk.count-1-h.arraySectors() &&
		sectorAt(h, gptOther) < disk.count
}

// sectorAt caps a number that no disk has, so that no sum with it overflows.
func sectorAt(b []byte, offset int) int64 {
	return int64(min(binary.LittleEndian.Uint64(b[offset:]), math.MaxInt64/2))
}

// readGPT goes by the primary table alone, as Linux does.
//
// A header holds the checksum of its array, so whoever rewrites both in place, as sfdisk does, leaves a table that Linux
// rejects if the power fails between them. Here the primary header is pointed at the new backup array, its own array is
// rewritten while nothing refers to it, and the header is pointed back.
func readGPT(disk sectors, mbr []byte, number int) (table, error) {
	sector, err := disk.read(gptHeaderAt, 1)
	header := gptHeader(sector)
	if err != nil {
		return table{}, err
	} else if !header.sane(disk) {
		return table{}, damagedTable()
	}
	array, unfinished, err := readGPTArray(disk, header)
	if err != nil {
		return table{}, err
	}
	backupArray, backupHeader := disk.count-1-header.arraySectors(), disk.count-1
	t := table{room: backupArray, limit: math.MaxInt64 / disk.size, unfinished: unfinished}
	entries := header.entriesOf(array)
	if number > len(entries) || !gptUsed(entries[number-1]) {
		return table{}, damagedTable()
	}
	t.start, t.end = sectorAt(entries[number-1], gptEntryFirst), sectorAt(entries[number-1], gptEntryLast)+1
	if t.start < sectorAt(header, gptFirstUsable) || t.end <= t.start || t.end > sectorAt(header, gptLastUsable)+1 {
		return table{}, damagedTable()
	}
	for i, e := range entries {
		if i != number-1 && gptUsed(e) && sectorAt(e, gptEntryLast) >= t.start {
			return table{}, partitionBehind(i + 1)
		}
	}
	t.head = slices.Concat(mbr, header.with(array, map[int]int64{gptArray: gptArrayAt}), array)
	t.moveEnd = func(end int64) []sectorWrite {
		array := slices.Clone(array)
		binary.LittleEndian.PutUint64(header.entriesOf(array)[number-1][gptEntryLast:], uint64(end-1))
		staged := header.with(array, map[int]int64{gptOther: backupHeader, gptLastUsable: backupArray - 1, gptArray: backupArray})
		return append([]sectorWrite{
			{0, protecting(mbr, disk.count)},
			{backupArray, array},
			{backupHeader, staged.with(array, map[int]int64{gptSelf: backupHeader, gptOther: gptHeaderAt})},
			{gptHeaderAt, staged},
		}, pointBack(staged, array)...)
	}
	return t, nil
}

// readGPTArray reads the array that the primary header names. unfinished is set if that is still the backup array.
func readGPTArray(disk sectors, h gptHeader) (array []byte, unfinished []sectorWrite, err error) {
	at := sectorAt(h, gptArray)
	staged := at > sectorAt(h, gptLastUsable) && at == sectorAt(h, gptOther)-h.arraySectors()
	if at >= sectorAt(h, gptFirstUsable) && at <= sectorAt(h, gptLastUsable) {
		const cure = "at once, write the output of sfdisk --dump back with sfdisk --force, which puts them in their place"
		return nil, nil, &Refusal{"the entries of its disk's GPT lie where a partition can overwrite them", cure}
	} else if at != gptArrayAt && !staged {
		return nil, nil, unusualTable("a GPT whose entries are not in the usual place")
	} else if array, err = disk.read(at, h.arraySectors()); err != nil {
		return nil, nil, err
	} else if !bytes.Equal(h.with(array, nil), h) {
		return nil, nil, damagedTable()
	} else if !staged {
		return array, nil, nil
	}
	old, err := disk.read(gptArrayAt, h.arraySectors())
	if err != nil {
		return nil, nil, err
	}
	sameButForItsEnd := func(a, b []byte) bool {
		return bytes.Equal(a[:gptEntryLast], b[:gptEntryLast]) && bytes.Equal(a[gptEntryLast+8:], b[gptEntryLast+8:])
	}
	if !slices.EqualFunc(h.entriesOf(old), h.entriesOf(array), sameButForItsEnd) { // then those sectors may be someone else's
		return nil, nil, unusualTable("a GPT whose entries are not in the usual place")
	}
	return array, pointBack(h, array), nil
}

func pointBack(staged gptHeader, array []byte) []sectorWrite {
	return []sectorWrite{{gptArrayAt, array}, {gptHeaderAt, staged.with(array, map[int]int64{gptArray: gptArrayAt})}}
}

func (h gptHeader) entriesOf(array []byte) [][]byte {
	return slices.Collect(slices.Chunk(array[:h.entriesSize()], int(uint32At(h, gptEntrySize))))
}

func gptUsed(entry []byte) bool { return !bytes.Equal(entry[:16], make([]byte, 16)) }

// protecting is a copy of a protective MBR that covers a disk of so many sectors.
func protecting(mbr []byte, count int64) []byte {
	mbr = slices.Clone(mbr)
	for _, e := range mbrEntriesOf(mbr) {
		if e[mbrType] == protectiveType {
			binary.LittleEndian.PutUint32(e[mbrSize:], uint32(max(uint32At(e, mbrSize), min(count-1, math.MaxUint32))))
		}
	}
	return mbr
}
