package migrate

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"highwater/agent/settings"
)

func sample(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// load imports a file, and reads the result as the agent would. Only the import may fail.
func load(t rapid.TB, text string) (*Plan, error) {
	t.Helper()
	p, err := Import(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	file, err := p.YAML()
	if err != nil {
		return nil, err
	}
	s, err := settings.Parse(file)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, file)
	}
	loaded := s.Defaults
	if p.Path != "" {
		loaded = s.Mounts[p.Path]
	}
	if !maps.Equal(loaded, p.Settings) {
		t.Fatalf("%v loads as %v:\n%s", p.Settings, loaded, file)
	}
	return p, nil
}

func expect(t *testing.T, text, path, pairs string, notes ...string) {
	t.Helper()
	p, err := load(t, text)
	if err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	want := settings.Layer{}
	for _, pair := range strings.Fields(pairs) {
		key, value, _ := strings.Cut(pair, "=")
		want[key] = value
	}
	said := strings.Join(p.Notes, "\n")
	if p.Path != path || !maps.Equal(p.Settings, want) || strings.Contains(said, "hunter2") ||
		slices.ContainsFunc(notes, func(note string) bool { return !strings.Contains(said, note) }) {
		t.Errorf("%s\ngave %+v, want %s and %q", text, p, pairs, notes)
	}
}

const implied = "mode=1777 volume.instance_tags=true "

func TestAutoscaleFilesAsPeopleSaveThem(t *testing.T) {
	clean := sample(t, "ebs-autoscale.json")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, text := range []string{
		clean, utf16, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		strings.NewReplacer(`"4000"`, "4000.0", `"8000"`, `"8000 GB"`, `"50"`, `" 50% "`,
			`: 1}`, `: true}`, `docker"`, `docker/"`).Replace(clean),
		strings.NewReplacer("limits", "Limits", "max_ebs_volume_count",
			"MAX-EBS-VOLUME-COUNT", "gp3", "GP3", "lvm.ext4", "LVM.EXT4").Replace(clean),
	} {
		expect(t, text, "/var/lib/docker",
			implied+
				"filesystem=ext4 max_size=8000GiB max_used=50% max_volumes=16 "+
				"volume.type=gp3 volume.iops=4000 volume.throughput=250 volume.encrypted=true",
			"min_ebs_volume_size: no equal", "detection_interval: no equal", "log_file: no equal", "first three volumes")
	}
}

func TestWhatAutoscaleIgnoresOrFillsIn(t *testing.T) {
	expect(t, `{"volume": {"type": "st1", "iops": 3000, "throughput": 125, "encrypted": 0}}`,
		"", implied+"volume.type=st1 volume.encrypted=false", "volume.iops: left out")
	expect(t, `{"volume": {"type": "io2", "throughput": 125}}`, "", implied+"volume.type=io2 volume.iops=3000", "need IOPS")
	expect(t, `{"mountpoint": "/a: #b", "volume": {"throughput": "%%VOLUMETHROUGHPUT%%", "iops": ""}, "colour": 1}`,
		"/a: #b", implied, "never filled", `"colour": not a key`)
	expect(t, `{"filesystem": "btrfs", "limits": {"initial_utilization_threshold": 100}}`,
		"", implied+"filesystem=btrfs max_used=99%", "cannot be adopted", "so it is 99%")
}

func TestQuboleBareOrNested(t *testing.T) {
	const config, bare = `{"max_ebs_volume_count": 5, "percent_free_space_threshold": 25.0}`, "max_volumes=5 max_used=75% "
	for _, text := range []string{config, `{"ebs_upscaling_config": ` + config +
		`}`, `"ebs_upscaling_config": ` + config + ",\n", `[{"upscaling_config": [` + config + `]}]`} {
		expect(t, text, "", bare, "set max_size")
	}
	const whole = bare + "size=200GiB max_size=500GiB volume.type=gp2"
	expect(t, sample(t, "qubole.json"), "", whole, "absolute_free_space_threshold: no equal", "sampling_window: no equal")
	expect(t,
		`{"cluster_info": {"tags": {"Team": "a", "team": "b"}, "datadisk": {"count": 2, "size": `+
			`[100, "GB"], "type": "gp2", "encryption": true, "ebs_upscaling_config": `+config+`}}}`,
		"", whole+" volume.encrypted=true")
}

func TestRefusalsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                                    "empty",
		"{\n\"mountpoint\": \"/a\",\n}":          "line 3",
		`{"ebs_upscaling_config": null}`:         "right file",
		`{"mountpoint": "scratch"}`:              "mountpoint: \"scratch\" is not an absolute path",
		`{"volume": {"iops": "3.000"}}`:          "volume.iops",
		`{"volume": {"throughput": 900}}`:        "needs more iops",
		`{"Limits": {}, "limits": {}}`:           "two spellings",
		`{"percent_free_space_threshold": 0.25}`: "from 1 to 100",
		`[{"upscaling_config": {"a": 1}}, {"upscaling_config": {"a": 2}}]`: "one cluster at a time",
		strings.Repeat("[", 40) + strings.Repeat("]", 40):                  "nested",
		strings.Repeat(" ", 2<<20):                                         "1 MiB",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

func TestWhateverIsPrintedLoads(t *testing.T) {
	likely := map[string][]any{
		"mountpoint": {"/scratch", "/a b/#c: 'd' ", "/null"}, "filesystem": {"btrfs", "lvm.ext4"}, "volume.type": {"gp3", "gp2", "io1", "sc1"},
		"volume.iops": {3000, "16000"}, "volume.throughput": {125, "750"}, "volume.encrypted": {0, 1, "true"},
	}
	imported := 0
	rapid.Check(t, func(t *rapid.T) {
		rules, file := autoscaleRules(), map[string]any{}
		if rapid.Bool().Draw(t, "qubole") {
			rules = quboleRules()
		}
		keys := slices.Sorted(maps.Keys(rules))
		for _, key := range keys {
			file[key] = rapid.IntRange(1, 100).Draw(t, key)
			if likely[key] != nil {
				file[key] = rapid.SampledFrom(likely[key]).Draw(t, key)
			}
		}
		odd := rapid.OneOf(rapid.Just[any](nil), rapid.Float64().AsAny(), rapid.String().AsAny(), rapid.StringMatching(`/.*`).AsAny())
		maps.Copy(file, rapid.MapOfN(rapid.SampledFrom(keys), odd, 0, 2).Draw(t, "odd"))
		text, _ := json.Marshal(file)
		if _, err := load(t, string(text)); err == nil {
			imported++
		}
	})
	if imported < 30 {
		t.Errorf("only %d files were imported, which proves little", imported)
	}
}
