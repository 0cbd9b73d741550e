package api

import (
	"testing"
	"time"
)

func TestDanger(t *testing.T) {
	left := func(seconds float64) *Usage { return &Usage{Size: 100 * GiB, Used: 90 * GiB, SecondsToFull: &seconds} }
	free := func(size, free Size) *Usage { return &Usage{Size: size, Used: size - free} }
	inodes := func(used int64) *Usage { return &Usage{Size: GiB, Inodes: 1000, InodesUsed: used} }
	throttled, quota := []Condition{{Name: "ec2-throttled", Severity: Warning}}, []Condition{{Name: "quota", Severity: Critical}}
	harmless := []Condition{{Name: "flag-pending", Severity: Warning}}
	for want, cases := range map[string][]Outlook{
		"": {
			{Mount: Mount{Paused: true}},
			{Mount: Mount{Usage: left(20), Conditions: harmless}, Waited: 10 * time.Second},
			{Mount: Mount{Usage: left(600), Conditions: throttled}},
			{Mount: Mount{Usage: left(4000), Paused: true}},
			{Mount: Mount{Usage: free(8*TiB, 50*GiB)}},
			{Mount: Mount{Usage: free(32*MiB, 20*MiB)}},
			{Mount: Mount{Usage: inodes(995)}},
		},
		ConditionAboutToFill: {
			{Mount: Mount{Usage: left(20)}, Waited: 30 * time.Second},
			{Mount: Mount{Usage: left(200), Conditions: throttled}},
			{Mount: Mount{Usage: left(3000), Paused: true}},
			{Mount: Mount{Usage: left(3000), Conditions: throttled}, Node: quota},
			{Mount: Mount{Usage: free(8*TiB, 50*GiB), Conditions: throttled}},
			{Mount: Mount{Usage: free(100*GiB, 500*MiB)}},
			{Mount: Mount{Usage: inodes(995), Paused: true}},
			{Mount: Mount{Usage: inodes(500), Conditions: quota}, InodeRate: 1},
		},
		ConditionFull: {{Mount: Mount{Usage: free(100*GiB, 16*MiB)}}, {Mount: Mount{Usage: inodes(1000)}}},
	} {
		for i, o := range cases {
			o.FullWithin = DefaultFullWithin
			if c, ok := o.Danger(); c.Name != want || ok != (want != "") {
				t.Errorf("case %d of %q gives %+v", i, want, c)
			}
		}
	}
}

func TestAPausedBtrfsWithNoRoomForMetadataIsInDanger(t *testing.T) {
	for free, want := range map[int64]bool{MiB: true, GiB: false} {
		o := Outlook{Mount: Mount{Paused: true, Usage: &Usage{Size: TiB, Used: GiB}}, FullWithin: DefaultFullWithin, MetadataFree: &free}
		if c, got := o.Danger(); got != want {
			t.Errorf("with %s left: %+v", Size(free), c)
		}
	}
}
