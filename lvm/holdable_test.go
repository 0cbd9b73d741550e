package lvm

import (
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

func TestTheRootIsNeverHoldable(t *testing.T) {
	f := Freezer{Node: new(Node)}
	if err := f.CheckHoldable(Mount{Path: "/"}); err == nil || !strings.Contains(err.Error(), "the system writes to it") {
		t.Errorf("got %v", err)
	}
}

func TestAPathBelongsToTheLastAndDeepestMount(t *testing.T) {
	mounts := []*mountinfo.Info{{Mountpoint: "/", Minor: 1}, {Mountpoint: "/var", Minor: 2}, {Mountpoint: "/var", Minor: 3}}
	for path, want := range map[string]int{"/": 1, "/variable": 1, "/var": 3, "/var/log": 3} {
		if got := mountOf(mounts, path).Minor; got != want {
			t.Errorf("%s: got %d, want %d", path, got, want)
		}
	}
}

func TestTheKubeletsFolderIsFoundInEitherSpelling(t *testing.T) {
	for _, line := range []string{"kubelet --root-dir=/data/k -v 2", "kubelet --root-dir=/old --root-dir /data/k"} {
		if got := flagValue(strings.Fields(line), "--root-dir"); got != "/data/k" {
			t.Errorf("%s: got %q", line, got)
		}
	}
}
