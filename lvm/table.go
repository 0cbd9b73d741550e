package lvm

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// partitionGrain is the boundary that a partition is made to end on.
const partitionGrain = 1 << 20

// The offsets are those of the MBR, which the UEFI specification describes too.
const (
	mbrEntries, mbrEntrySize, mbrSignature = 446, 16, 510
	mbrType, mbrLastCHS, mbrFirst, mbrSize = 4, 5, 8, 12
	protectiveType                         = 0xee
)

// sectors is a disk as its partition table sees it.
type sectors struct {
	// size is that of one sector, in bytes.
	size, count int64
	read        func(first, count int64) ([]byte, error)
}

// sectorWrite must be on the disk before the next one begins. Only a write of one sector is sure to be whole after a power cut.
type sectorWrite struct {
	first int64
	data  []byte
}

// table is what a disk's partition table says of one partition. Positions are in sectors, and an end is the first sector after.
type table struct {
	start, end int64
	// room is where it could end on the disk as it is now, and limit where on a disk of any size.
	room, limit int64
	// head is the table as it lies at the start of the disk.
	head []byte
	// unfinished completes a change that was cut short, and comes before any other write.
	unfinished []sectorWrite
	// moveEnd leaves the old table or the new one after each of its writes.
	moveEnd func(end int64) []sectorWrite
}

// readTable refuses a partition that has anything but free space behind it, and any table that is not plainly sound.
func readTable(disk sectors, number int) (table, error) {
	mbr, err := disk.read(0, 1)
	if err != nil {
		return table{}, err
	} else if !bytes.Equal(mbr[mbrSignature:][:2], []byte{0x55, 0xaa}) {
		return table{}, unusualTable("neither GPT nor MBR")
	}
	entries := mbrEntriesOf(mbr)
	if !slices.ContainsFunc(entries, func(e []byte) bool { return e[mbrType] == protectiveType }) {
		return readMBR(disk, mbr, number)
	} else if len(slices.DeleteFunc(entries, func(e []byte) bool { return e[mbrType] == 0 })) > 1 {
		return table{}, unusualTable("a hybrid of GPT and MBR")
	}
	return readGPT(disk, mbr, number)
}

// endFor is where the partition ends once it has as much of size bytes as there is room for.
func (t table) endFor(size, sector int64) int64 {
	grain := partitionGrain / sector
	return max(t.end, min(t.start+size/sector, t.room, t.limit)/grain*grain)
}

func mbrEntriesOf(mbr []byte) [][]byte {
	return slices.Collect(slices.Chunk(mbr[mbrEntries:mbrSignature], mbrEntrySize))
}

func readMBR(disk sectors, mbr []byte, number int) (table, error) {
	entries := mbrEntriesOf(mbr)
	if number > len(entries) {
		return table{}, &Refusal{"it is a logical partition, inside an extended one", "grow it by hand"}
	}
	span := func(e []byte) (start, end int64) {
		return uint32At(e, mbrFirst), uint32At(e, mbrFirst) + uint32At(e, mbrSize)
	}
	t := table{room: disk.count, limit: math.MaxUint32 + 1, head: mbr}
	if t.start, t.end = span(entries[number-1]); t.start == 0 || t.end <= t.start || t.end > disk.count {
		return table{}, damagedTable()
	}
	for i, e := range entries {
		if start, end := span(e); i != number-1 && end > max(start, t.start) {
			return table{}, partitionBehind(i + 1)
		}
	}
	t.moveEnd = func(end int64) []sectorWrite {
		changed := slices.Clone(mbr)
		entry := mbrEntriesOf(changed)[number-1]
		binary.LittleEndian.PutUint32(entry[mbrSize:], uint32(end-t.start))
		copy(entry[mbrLastCHS:], chs(end-1))
		return []sectorWrite{{0, changed}}
	}
	return t, nil
}

// chs is a sector's address by cylinder, head and sector, in the usual geometry. Beyond its reach, it is the highest.
func chs(at int64) []byte {
	const heads, perTrack, cylinders = 255, 63, 1024
	at = min(at, cylinders*heads*perTrack-1)
	cylinder := at / (heads * perTrack)
	return []byte{byte(at / perTrack % heads), byte(at%perTrack+1) | byte(cylinder>>8)<<6, byte(cylinder)}
}

func uint32At(b []byte, offset int) int64 { return int64(binary.LittleEndian.Uint32(b[offset:])) }

func partitionBehind(number int) *Refusal {
	return &Refusal{fmt.Sprintf("partition %d lies behind it", number), "move or remove that partition, or copy the data to a new mount"}
}

func unusualTable(what string) *Refusal {
	return &Refusal{"its disk's partition table is " + what, "grow it by hand"}
}

func damagedTable() *Refusal {
	return &Refusal{"its disk's partition table is damaged, or is not the one that the kernel uses", "compare sfdisk --list with lsblk"}
}
