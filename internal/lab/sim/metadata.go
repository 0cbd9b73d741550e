package sim

import (
	"math"

	"highwater/lvm"
)

// MetadataFreeAt has no limit, since the model's btrfs has no chunks.
func (p *process) MetadataFreeAt(lvm.Mount, int64) (int64, error) { return math.MaxInt64, nil }
