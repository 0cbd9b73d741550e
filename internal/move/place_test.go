package move

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

const hostMounts = `1 0 8:1 / / rw shared:1 - ext4 /dev/a rw
2 1 8:2 / /data rw shared:2 - xfs /dev/b rw
3 1 8:2 / /alias rw shared:2 - xfs /dev/b rw`

func mountsOf(t *testing.T, text string) []*mountinfo.Info {
	t.Helper()
	table, err := mountinfo.GetMountsFromReader(strings.NewReader(text), nil)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestAnOverlaysLayersAreResolved(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(dir+"/real", 0o755); err != nil {
		t.Fatal(err)
	} else if err := os.Symlink("real", dir+"/link"); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		folder, upper string
		held          bool
	}{
		{dir + "/real", dir + "/link/upper", true},
		{"/data/app", "/alias/app/upper", true},
		{"/data/my app", `/data/my\040app/upper`, true},
		{"/data/app", "/alias/other/upper", false},
	} {
		p := placeIn(mountsOf(t, hostMounts), c.folder)
		overlay := &mountinfo.Info{FSType: "overlay", VFSOptions: "rw,lowerdir=/a:/b,upperdir=" + c.upper}
		if p.isHeldBy(overlay, p.table, c.folder) != c.held {
			t.Errorf("%+v", c)
		}
	}
}

func TestAContainersVolumeIsNoPlainCopy(t *testing.T) {
	p := placeIn(mountsOf(t, hostMounts), "/data")
	const root, container = "11 10 8:1 / / rw master:1 - ext4 /dev/a rw\n", "11 10 0:50 / / rw - overlay overlay rw\n"
	for text, plain := range map[string]bool{
		root + "12 11 8:2 / /data rw master:2 - xfs /dev/b rw":                                                           true,
		root + "12 11 8:2 / /mnt rw - xfs /dev/b rw":                                                                     false,
		container + "12 11 8:2 / /data rw - xfs /dev/b rw":                                                               false,
		container + "12 11 8:2 / /data rw master:2 - xfs /dev/b rw":                                                      false,
		container + "13 11 8:1 / /host rw master:1 - ext4 /dev/a rw\n12 13 8:2 / /host/data rw master:2 - xfs /dev/b rw": true,
	} {
		if table := mountsOf(t, text); p.isCopiedAs(table[len(table)-1], table) != plain {
			t.Error(text)
		}
	}
}

func TestNFSExportsAreUsers(t *testing.T) {
	const etab = "/data\t*(rw)\n/data\ta(ro)\n/alias/app/a\\040b\t*(rw)\n/data/apple\t*(rw)\n\n"
	got := placeIn(mountsOf(t, hostMounts), "/data/app").exportedBy(etab, "/data/app")
	if !slices.Equal(got, []string{"the NFS export of /alias/app/a b", "the NFS export of /data"}) {
		t.Errorf("%q", got)
	}
}
