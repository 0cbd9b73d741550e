package lvm

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"
)

func TestXFSHasTwoGroupsAtFirstAndFewAtItsMaximum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.Int64Range(1, 16<<10).Draw(t, "GiB")<<30 - 4<<20
		maxSize := size + rapid.Int64Range(0, 64<<10).Draw(t, "more GiB")<<30
		args := xfsMkfsArgs(size, maxSize)
		var group, log int64
		if _, err := fmt.Sscanf(args[4], "agsize=%d", &group); err != nil {
			t.Fatal(args)
		}
		_, _ = fmt.Sscanf(args[6], "agnum=0,size=%d", &log) // mkfs may be left to choose
		if size-group < 16<<20 || group >= 1<<40 || log > size/64 || maxSize/group > 129 && group < size-65<<20 {
			t.Fatal(args)
		}
	})
}
