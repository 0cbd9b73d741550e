package scan

import (
	"context"
	"io/fs"
	"math"
	"strings"
	"testing"

	"highwater/internal/api"
	"highwater/lvm"
)

// oneDisk is a node with one filesystem of 2 TiB, 15% used, on a whole volume.
type oneDisk struct {
	Block
	path, serial string
	limit        error
}

const size = 2 * api.TiB

func (d oneDisk) MountPoints() ([]string, error) { return []string{d.path}, nil }

func (oneDisk) Locate(path string) (lvm.Mount, error) {
	return lvm.Mount{Path: path, Filesystem: "xfs", Plain: "/dev/nvme1n1", UUID: "xfs-1", Size: size}, nil
}

func (oneDisk) Usage(string) (lvm.Usage, error) {
	return lvm.Usage{Size: size, Used: size * 15 / 100}, nil
}

func (d oneDisk) DisksUnder(m lvm.Mount) []lvm.Disk {
	return []lvm.Disk{{Path: m.Plain, Serial: d.serial, Size: size}}
}

func (d oneDisk) ReadPlain(m lvm.Mount) (lvm.Group, error) {
	return lvm.Group{PVs: []lvm.PV{{Device: m.Plain, Disk: d.DisksUnder(m)[0], Size: size}}, LVs: []lvm.LV{{Size: size}}}, nil
}

func (d oneDisk) Limit(lvm.Mount) (lvm.Limit, error) { return lvm.Limit{Size: math.MaxInt64}, d.limit }

func (oneDisk) HostsKubelet(lvm.Mount) bool { return false }

func only(t *testing.T, n Node) Filesystem {
	list, err := n.Scan(context.Background())
	if err != nil || len(list) != 1 {
		t.Fatal(list, err)
	}
	return list[0]
}

func TestWithoutTheAgentAVolumeIsPricedAsGP3(t *testing.T) {
	f := only(t, Node{Block: oneDisk{path: "/srv/it's here", serial: "vol0abc"}})
	if !f.Estimated || f.Volumes[0] != "vol-0abc" || math.Abs(*f.MonthlyCost-163.84) > 0.01 ||
		f.Spare.MonthlyCost < 130 || f.Spare.MonthlyCost > 137 {
		t.Errorf("%+v, %+v", f, f.Spare)
	}
	if want := `agentctl adopt '/srv/it'\''s here'`; f.Growth != Possible || f.Command != want {
		t.Errorf("%+v", f)
	}
}

func TestSpareSpaceIsOfferedOnlyWhereItCanBeGivenBack(t *testing.T) {
	for _, c := range []struct {
		path, want string
		watched    *api.Spare
	}{
		{"/my data", "agentctl move '/my data' --shrink", nil},
		{"/", "", nil},
		{"/boot", "", nil},
		{"/data", "agentctl move /data --shrink", &api.Spare{Bytes: api.TiB, Blocked: "it was not made to shrink", NeedsMove: true}},
		{"/data", "agentctl shrink /data --to SIZE", &api.Spare{Bytes: api.TiB}},
		{"/data", "", &api.Spare{Bytes: api.TiB, Automatic: true}},
		{"/data", "", &api.Spare{Bytes: api.TiB, Blocked: "it has a cache"}},
	} {
		n := Node{Block: oneDisk{path: c.path, serial: "vol0abc"}}
		if c.watched != nil {
			n.Watched = []api.Mount{{Path: c.path, Spare: c.watched}}
		}
		if got := only(t, n).Spare.Command; got != c.want {
			t.Errorf("%s, %+v: got %q, want %q", c.path, c.watched, got, c.want)
		}
	}
}

func TestProvisionedIOPSAreNoPartOfWhatSpareSpaceCosts(t *testing.T) {
	io2 := api.Attached{Disk: "/dev/nvme1n1", Volume: api.Volume{ID: "vol-0abc", Type: "io2", GiB: 2048, MonthlyCost: 256 + 650}}
	f := only(t, Node{Block: oneDisk{path: "/data", serial: "vol0abc"}, Attached: []api.Attached{io2}})
	if perGiB := f.Spare.MonthlyCost / float64(f.Spare.Bytes/api.GiB); f.Estimated || *f.MonthlyCost != 906 || math.Abs(perGiB-0.125) > 1e-9 {
		t.Errorf("%+v, %+v", f, f.Spare)
	}
}

func TestOnlyAFilesystemThatPassesEveryCheckGetsACommand(t *testing.T) {
	disk := oneDisk{path: "/data", serial: "vol0abc"}
	shared := []api.Attached{{Disk: "/dev/nvme1n1", Volume: api.Volume{ID: "vol-0abc"}, Fixed: "has Multi-Attach"}}
	for how, c := range map[string]struct {
		Node
		want Growth
	}{
		"not lie on an EBS volume": {Node{Block: oneDisk{path: "/data"}}, Refused},
		"Multi-Attach":             {Node{Block: disk, Attached: shared}, Refused},
		"recorded an error":        {Node{Block: oneDisk{path: "/data", limit: &lvm.Refusal{Reason: "it has recorded an error"}}}, Refused},
		"needs root":               {Node{Block: oneDisk{path: "/data", limit: fs.ErrPermission}}, Unknown},
		"status /bound":            {Node{Block: disk, Watched: []api.Mount{{Path: "/bound"}}}, Watched},
	} {
		if f := only(t, c.Node); f.Growth != c.want || !strings.Contains(f.How, how) || f.Command != "" {
			t.Errorf("want %q: %+v", how, f)
		}
	}
}
