package lvm

import (
	"errors"
	"testing"
	"time"
)

func TestAFilesystemThatWasUnmountedIsNotResized(t *testing.T) {
	n := &Node{LockDir: t.TempDir(), Observe: func(argv []string, _ time.Duration, _ error) { t.Errorf("it ran %q", argv) }}
	if err := n.GrowFilesystem(t.Context(),
		Mount{Path: t.TempDir(), Filesystem: "ext4", VG: "no", LV: "such"}, nil); !errors.Is(err, ErrNotMounted) {
		t.Errorf("got %v", err)
	}
}
