package lvm

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAnyListSurvivesParsing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list := rapid.SliceOf(rapid.StringOf(rapid.RuneFrom([]rune(`ar|/.*[]"\ ,={}`)))).Draw(t, "list")
		var quoted []string
		for _, item := range list {
			quoted = append(quoted, `"`+strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(item)+`"`)
		}
		separator := rapid.SampledFrom([]string{",", ",\n\t\t"}).Draw(t, "separator")
		values := parseConfig("log {\n\tactivation=0\n}\ndevices {\n\tfilter=[" +
			strings.Join(quoted, separator) + "]\n}\nglobal {\n\tactivation=1\n}\n")
		if got := values["devices/filter"]; got == nil || !slices.Equal(got, list) || values["global/activation"][0] != "1" {
			t.Fatalf("got %q", values)
		}
	})
}

func TestFilters(t *testing.T) {
	names := []string{"/dev/nvme2n1", "/dev/xvdbz"}
	for filter, want := range map[string]bool{
		"": true, "a|.*|": true, "r|/dev/loop|": true, "a|^/dev/nvme1n1$| r|.*|": false, "a|^/dev/nvme| r|.*|": true,
		"r|nvme|": false, "r|nvme| a|xvd|": true, "r/.*/ a/.*/": false, "a[xvd] r[.*]": true, "a|by-path/pci| r|.*|": true,
	} {
		if got := accepts(strings.Fields(filter), names); got != want {
			t.Errorf("%s: got %t", filter, got)
		}
	}
}

func TestTheDevicesFileNeedsTheSettingAndTheFile(t *testing.T) {
	dir := t.TempDir()
	if err := os.MkdirAll(filepath.Join(dir, "devices", "present"), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		use  int
		name string
		used bool
	}{{1, "present", true}, {0, "present", false}, {1, "absent", false}, {1, "", false}} {
		conf := config{
			dir: dir, values: parseConfig(fmt.Sprintf("devices {\nuse_devicesfile=%d\ndevicesfile=%q\nfilter=[\"r|.*|\"]\n}", c.use, c.name)),
		}
		if used, filtered := conf.devicesFile() != "", conf.checkFilters([]string{"/dev/nvme1n1"}) != nil; used != c.used || filtered == used {
			t.Errorf("%+v: used %t, filtered %t", c, used, filtered)
		}
	}
}
