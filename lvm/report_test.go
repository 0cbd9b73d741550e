package lvm

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

// plainReport is a group of two disks, one of which has since grown by 1 GiB, with a linear and a striped volume.
const plainReport = `{"report": [{
	"vg": [{"vg_name":"data", "vg_attr":"wz--n-", "vg_extent_size":"4194304", "max_pv":"0"}],
	"pv": [
		{"pv_name":"/dev/vdb", "pv_missing":"", "pv_size":"1069547520", "pv_free":"0", "pe_start":"1048576", "dev_size":"1073741824"},
		{"pv_name":"/dev/vdc", "pv_missing":"0", "pv_size":"1069547520", "pv_free":"8388608", "pe_start":"1048576", "dev_size":"2147483648"}],
	"lv": [
		{"lv_name":"one", "lv_uuid":"u1", "lv_attr":"-wi-ao----", "lv_tags":"", "lv_size":"1073741824"},
		{"lv_name":"two", "lv_uuid":"u2", "lv_attr":"-wi-a-----", "lv_tags":"x,` + unformattedTag + `", "lv_size":"16777216"}],
	"pvseg": [{"pvseg_start":"0"}],
	"seg": [
		{"lv_uuid":"u2", "segtype":"striped", "seg_start":"8388608", "seg_size":"8388608", "stripes":"2", "devices":"/dev/vdb(7),/dev/vdc(0)"},
		{"lv_uuid":"u1", "segtype":"linear", "seg_start":"0", "stripes":"1"},
		{"lv_uuid":"u2", "segtype":"linear", "seg_start":"0", "stripes":"1"}]
}], "log": []}`

func parseReport(text string) (Group, error) {
	r, err := parseReports(output{stdout: text}, nil)
	if err != nil {
		return Group{}, err
	}
	return r.group(func(major, minor int) string { return map[[2]int]string{{259, 1}: "nvme1n1"}[[2]int{major, minor}] })
}

func TestDevicesGoByTheirNumbers(t *testing.T) {
	text := strings.NewReplacer(`"/dev/vdb",`, `"/dev/xvdba", "pv_major":"259", "pv_minor":"1",`,
		"/dev/vdb(", "/dev/xvdba(", `"lv_tags":""`, `"move_pv":"/dev/xvdba"`)
	g, err := parseReport(text.Replace(plainReport))
	if err != nil || g.PVs[0].Device != "/dev/nvme1n1" || g.Moving != "/dev/nvme1n1" || !g.LVs[1].LiesOn(g.PVs[0]) {
		t.Errorf("got %+v, %v", g, err)
	}
}

func TestAnErrorInTheReportsLogLeadsTheMessage(t *testing.T) {
	out := output{stdout: `{"report": [], "log": [{"log_type":"error", "log_message":"Volume group \"data\" not found"}]}`}
	_, err := parseReports(out, &CommandError{Argv: []string{"lvm", "fullreport", "--all"}, Exit: 5})
	if want := `Volume group "data" not found (fullreport exited with 5)`; err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
}

func TestParseReport(t *testing.T) {
	want := Group{
		Name: "data", Extent: 4 << 20,
		PVs: []PV{
			{Device: "/dev/vdb", Size: 1020 << 20, Used: 1020 << 20, firstExtent: 1 << 20},
			{Device: "/dev/vdc", Size: 1020 << 20, Used: 1012 << 20, Free: 8 << 20, Unclaimed: 1 << 30, firstExtent: 1 << 20},
		},
		LVs: []LV{
			{Name: "one", Size: 1 << 30, Stripes: 1, Segments: []Segment{{}}},
			{Name: "two", Size: 16 << 20, Stripes: 2, Unformatted: true, Segments: []Segment{
				{}, {8 << 20, 8 << 20, []string{"/dev/vdb", "/dev/vdc"}},
			}},
		},
	}
	if got, err := parseReport(plainReport); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestAPartialReportIsAnError(t *testing.T) {
	texts := []string{`{}`, `{"report":[]}`, `{"report":[{"vg":[]}]}`}
	for old, changed := range map[string]string{`"4194304"`: `"0"`, `"wz--n-"`: `""`, `"8388608"`: `"8.00m"`} {
		texts = append(texts, strings.Replace(plainReport, old, changed, 1))
	}
	for cut := range plainReport {
		texts = append(texts, plainReport[:cut])
	}
	for _, text := range texts {
		if g, err := parseReport(text); err == nil {
			t.Errorf("%s\nreads as %+v", text, g)
		}
	}
}

func TestGrowableRefusesWithTheReason(t *testing.T) {
	for _, c := range []struct{ old, changed, reason string }{
		{"", "", ""},
		{`"striped"`, `"raid1"`, ""}, // another volume's trouble
		{`"one"`, `"renamed"`, "does not list data/one"},
		{`"pv_missing":""`, `"pv_missing":"1"`, "missing a physical volume"},
		{"/dev/vdb", "[unknown]", "missing a physical volume"},
		{"wz--n-", "rz--n-", "read-only"},
		{"wz--n-", "w---n-", "not resizable"},
		{"wz--n-", "wz--c-", "allocates only"},
		{"wz--n-", "wz--ns", "shared"},
		{`"max_pv":"0"`, `"max_pv":"2"`, ""}, // it can still grow on the disks that it has
		{`"max_pv":"0"`, `"vg_mda_free":"512"`, "metadata area"},
		{`"log": []`, `"log": [{"log_message":"WARNING: Not using device /dev/vdd for PV x."}]`, "a copy of"},
		{`"linear"`, `"thin"`, "type thin"},
		{`"linear"`, `"raid1"`, "type raid1"},
		{`"lv_tags":""`, `"move_pv":"/dev/vdb"`, "pvmove is at work"},
		{`"linear"`, `"cache"`, "type cache"},
		{"-wi-ao", "owi-ao", "has a snapshot"},
		{"-wi-ao", "swi-ao", "is a snapshot"},
		{"-wi-ao", "-wC-ao", "allocates only"},
	} {
		g, err := parseReport(strings.Replace(plainReport, c.old, c.changed, 1))
		if err != nil {
			t.Fatal(err)
		}
		_, err = g.Growable("one")
		if r, refused := errors.AsType[*Refusal](err); refused != (c.reason != "") ||
			refused && (!strings.Contains(r.Reason, c.reason) || r.Cure == "") {
			t.Errorf("%s: got %v, want %q", c.changed, err, c.reason)
		}
	}
	encrypted := Group{PVs: []PV{{}, {Layer: "dm-crypt"}}, LVs: []LV{{Name: "one"}}}
	if _, err := encrypted.Growable("one"); err == nil || !strings.Contains(err.Error(), "dm-crypt") {
		t.Errorf("over dm-crypt, got %v", err)
	}
}
