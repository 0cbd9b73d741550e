package lvm

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestEditingFstabLeavesOtherLinesAlone(t *testing.T) {
	others := rapid.SliceOf(rapid.SampledFrom([]string{
		"\n", "broken\n", "UUID=1\t/  ext4 defaults 0 1\r\n", "# /dev/mapper/vg-lv /my\\040data xfs\n", "#/dev/mapper/vg-lv /my\\040data xfs\n",
		"/dev/mapper/vg-lv /my\\040data2 xfs\n", "/dev/mapper/vg-lv2 /my\\040data xfs\n", "/my\\040data /srv none bind\n",
	}))
	ours := rapid.SampledFrom([]string{
		"", "/dev/disk/by-id/dm-uuid-LVM-abc /my\\040data xfs\n",
		"/dev/mapper/vg-lv /my\\040data xfs old 0 0\n", "  /dev/mapper/vg-lv\t/my\\040data/ xfs\r\n",
	})
	m, entry := Mount{Path: "/my data", VG: "vg", LV: "lv", UUID: "abc"}, "/dev/mapper/vg-lv /my\\040data xfs defaults 0 0\n"
	rapid.Check(t, func(t *rapid.T) {
		above, below := strings.Join(others.Draw(t, "above"), ""), strings.Join(others.Draw(t, "below"), "")+"last /line"
		added := withEntry(above+ours.Draw(t, "ours")+below, m, entry)
		rest := above + below + "\n"
		if added != rest+entry || withEntry(added, m, entry) != added || withEntry(added, m, "") != rest {
			t.Fatalf("got %q", added)
		}
	})
}

func TestAPathIsOneFieldOfFstab(t *testing.T) {
	if got := escapeFstab("/a b\tc\nd\\040"); got != `/a\040b\011c\012d\134040` {
		t.Fatalf("got %s", got)
	}
}

func TestCheckMountPoint(t *testing.T) {
	dir := t.TempDir()
	n := &Node{Fstab: filepath.Join(dir, "fstab")}
	table := "/dev/other " + dir + "/taken xfs\n/dev/mapper/vg-lv " + dir + "/again xfs\n"
	if err := errors.Join(os.WriteFile(n.Fstab, []byte(table), 0o600), os.Mkdir(dir+"/empty", 0o700)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		dir + "/new/deep": "", dir + "/empty": "", dir + "/again": "",
		dir: "would hide", dir + "/taken": "remove that line", n.Fstab: "not a directory", "/": "agentctl adopt",
	} {
		if err := n.checkMountPoint(Mount{Path: path, VG: "vg", LV: "lv"}); (err == nil) != (want == "") ||
			err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func TestNoMountBehindALink(t *testing.T) {
	dir := t.TempDir()
	if err := os.Symlink(t.TempDir(), dir+"/link"); err != nil {
		t.Fatal(err)
	}
	n := &Node{Fstab: filepath.Join(dir, "fstab")}
	if err := n.Reserve(Mount{Path: dir + "/link"}); err == nil || !strings.Contains(err.Error(), "is a link to") {
		t.Errorf("got %v", err)
	}
}

func TestCheckBoot(t *testing.T) {
	n, m := &Node{Fstab: filepath.Join(t.TempDir(), "fstab")}, Mount{
		Path: "/highwater-test", Filesystem: "xfs", VG: "vg", LV: "lv", UUID: "abc",
	}
	for line, want := range map[string]string{
		"/dev/disk/by-id/dm-uuid-LVM-abc /highwater-test xfs defaults":     "",
		"/dev/mapper/vg-lv /highwater-test/ auto":                          "",
		"/dev/mapper/vg-lv /highwater-test xfs noauto,x-systemd.automount": "",
		"/srv /highwater-test none bind":                                   "",
		"/dev/mapper/old-lv /highwater-test xfs defaults":                  "change that to /dev/disk/by-id/dm-uuid-LVM-abc",
		"UUID=0000 /highwater-test xfs defaults":                           "not its device",
		"/dev/mapper/vg-lv /highwater-test ext4 defaults":                  "change that to xfs",
		"/dev/mapper/vg-lv /highwater-test xfs noauto":                     "no line",
		"# /dev/mapper/vg-lv /highwater-test xfs":                          "no line",
	} {
		if err := os.WriteFile(n.Fstab, []byte(line), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := n.CheckBoot(m, LV{}); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestOnlyAnUnfinishedMountReplacesTheLineOfAVolumeThatIsGone(t *testing.T) {
	const line = "/dev/disk/by-id/dm-uuid-LVM-gone /data xfs defaults 0 0\n"
	for unfinished, want := range map[bool]string{true: "", false: line} {
		if got := withEntry(line, Mount{Path: "/data", VG: "vg", LV: "lv", Unfinished: unfinished}, ""); got != want {
			t.Errorf("unfinished: %t; got %q", unfinished, got)
		}
	}
}
