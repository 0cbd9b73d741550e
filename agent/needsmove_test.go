package agent_test

import (
	"testing"

	"highwater/internal/api"
)

func TestOnlyAMountThatAMoveWouldUnblockIsOfferedOne(t *testing.T) {
	for name, c := range map[string]struct {
		init api.Command
		want bool
	}{
		"ordinary XFS": {api.Command{Verb: api.Init}, true},
		"btrfs":        {api.Command{Verb: api.Init, Filesystem: "btrfs"}, false},
		"striped":      {api.Command{Verb: api.Init, Settings: map[string]string{"stripes": "2"}}, false},
	} {
		simulate(t, attaching(), func(w *world) {
			w.do(c.init)
			if s := w.Agent().Status().Mounts[0].Spare; s.NeedsMove != c.want {
				t.Errorf("%s: got %+v", name, s)
			}
		})
	}
}
