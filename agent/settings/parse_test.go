package settings

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"
)

func inUTF16(order binary.AppendByteOrder, text string) string {
	var raw []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		raw = order.AppendUint16(raw, unit)
	}
	return string(raw)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(everyKey) }
	for name, text := range map[string]string{
		"BOM":      "\ufeff" + everyKey,
		"CRLF":     with("\n", "\r\n"),
		"UTF-16LE": inUTF16(binary.LittleEndian, with("\n", "\r\n")),
		"UTF-16BE": inUTF16(binary.BigEndian, everyKey),
		"letter case": with("max_size", "Max_Size", "volume", "VOLUME", "gp3",
			"GP3", "true", "TRUE", "path", "Path", "tags", "Tags", "GiB", "gib"),
		"separators":    with("max_size", "max-size", "kms_key", "kms key"),
		"units":         with("100GiB", "100G", "5GiB", "5 GB", "6000", "6,000 IOPS", "250", "250 MiB/s", "90s", "1.5 Minutes"),
		"percentages":   with("80%", "0.8", "70%", "70"),
		"yes and no":    with("true", "yes", "false", "off"),
		"empty rows":    with("\n", "  \n\n  # note\n"),
		"empty entry":   everyKey + "  -\n",
		"markers":       "---\n" + everyKey + "---\n",
		"no last break": strings.TrimSpace(everyKey),
		"last slash":    with("/Données", "/Données/"),
		"aliases":       with("observe_only: true", "observe_only: &on true", "debug: true", "debug: *on"),
		"dotted keys": with("      type: gp3\n", "", `        Cost-Center: "007"`+"\n", "") +
			"    volume.type: gp3\n    Volume.Tags.Cost-Center: 007\n",
	} {
		t.Run(name, func(t *testing.T) { expectEveryKey(t, text) })
	}
}

func TestAnErrorNamesTheLineAndTheCure(t *testing.T) {
	const volume = "defaults:\n  volume:\n    "
	for _, c := range []struct {
		text string
		line int
		cure string
	}{
		{"debug: true\nobserv_only: true", 2, `did you mean "observe_only"?`},
		{"something_else: 1", 1, "use one of debug"},
		{"\nmax_size: 1T", 2, "move it under defaults"},
		{"defaults:\n  type: gp3", 2, "move it under volume"},
		{"defaults:\n  debug: true", 2, "move it to the top"},
		{"debug: maybe", 1, "neither true nor false"},
		{"debug: true\nDebug: false", 2, "line 1 too"},
		{"debug: true\n---\ndebug: false", 2, "remove the ---"},
		{"debug:true", 1, "write them like"},
		{"debug: a: b", 1, "not valid YAML"},
		{"defaults:\n\tmax_size: 1T", 2, "indent with spaces"},
		{"debug: true\n# caf\xe9 noir\n", 2, "save the file as UTF-8"},
		{"debug: true\nobserve_only:\u00a0true\n", 2, "line 2 has a no-break space"},
		{"```yaml\ndebug: true\n```", 1, "Markdown"},
		{"metrics_listen: 9470", 1, "like 127.0.0.1:9470"},
		{"defaults:\n  max_size: 100", 2, "like 100GiB"},
		{"defaults:\n  max_size:", 2, "like 100GiB"},
		{"defaults:\n  max_size: 1,5T", 2, "like 1.5TiB"},
		{"defaults:\n  max_size: 100M", 2, "at least 1 GiB"},
		{"defaults:\n  max_size: [1T]", 2, "a single value"},
		{"defaults:\n  max_used: 100%", 2, "like 90%"},
		{"defaults:\n  max_used: NaN", 2, "like 90%"},
		{volume + "type: gp4", 3, "use gp3"},
		{volume + "iops: -1", 3, "like 3000"},
		{volume + "throughput: 12,5", 3, "like 125"},
		{volume + "type: io2", 1, "need iops"},
		{volume + "throughput: 1000", 1, "at least 4000"},
		{volume + "encrypted: no\n    kms_key: k", 1, "remove one"},
		{volume + "type: gp3\n  volume.type: st1", 4, "remove one"},
		{volume + "tags:\n      aws:x: y", 4, "rename it"},
		{volume + "tags:\n      - Key: a", 4, `like "team: data"`},
		{"mounts: /data", 1, "- path: /data"},
		{"mounts:\n  - max_size: 1T", 2, "path: /data"},
		{"mounts:\n  - path: data", 2, "like /data"},
		{"mounts:\n  - /data\n  - /data/", 3, "merge the entries"},
		{"mounts:\n  - /a\n  - path: /b\n    volume: {type: st1, iops: 3000}", 3, "remove it"},
		{"defaults: &d {max_size: 1T}\nmounts:\n  - path: /a\n    <<: *d", 4, "under defaults"},
		{"defaults: &d\n  volume: *d", 2, "unknown key"},
	} {
		_, err := Parse([]byte(c.text))
		if err == nil || !strings.HasPrefix(err.Error(), fmt.Sprintf("line %d: ", c.line)) || !strings.Contains(err.Error(), c.cure) {
			t.Errorf("%q: got %v, want line %d and %q", c.text, err, c.line, c.cure)
		}
	}
}

func TestLoadNamesTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "agent.yaml")
	if _, err := Load(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, 1<<30)); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(path); err == nil || !strings.Contains(err.Error(), path+": the file is over the limit of 1 MiB") {
		t.Errorf("a huge file gave %v", err)
	}
}

func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// An alias repeats its target for free, so whatever can be repeated has a limit.
func TestAliasesCannotMultiplyTheWork(t *testing.T) {
	laughs := "defaults:\n  max_size:\n    - &a0 [x, x]\n"
	for i := range 60 {
		laughs += fmt.Sprintf("    - &a%d [*a%d, *a%[2]d]\n", i+1, i)
	}
	long, reuse := strings.Repeat("0", 400_000), "mounts:\n"+numbered(20, "- {path: /m%d, volume: *v}\n")
	for want, text := range map[string]string{
		"a single value":      laughs,
		"value is too long":   "defaults: {volume: &v {iops: " + long + "3000}}\n" + reuse,
		"key is too long":     "defaults: {volume: &v {? \"type" + strings.Repeat(" ", 400_000) + "\" : gp3}}\n" + reuse,
		"too many tags":       "defaults: {volume: &v {tags: {" + numbered(41, "t%d: x,") + "}}}\n" + reuse,
		"tags: use at most":   "defaults: {volume: &v {" + numbered(5000, "tags.t%d: x,") + "}}\n" + reuse,
		"mounts are too many": "mounts:\n" + numbered(20_000, "- /m%d\n"),
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 200 {
			t.Errorf("got %.300v, want %q", err, want)
		}
	}
}

func TestAMangledFileIsRefusedOrUsable(t *testing.T) {
	scraps := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		"", "\n", "\t", " ", ":", ".", "- ", "? ", "&a ", "*a", "[", "{", "}", "|",
		"~", "!!null ", "!!map ", "\n---\n", "\x00", "\xff", "volume: ", "tags: ",
	}))
	rapid.Check(t, func(t *rapid.T) {
		text := everyKey
		for range 5 {
			from := rapid.IntRange(0, len(text)).Draw(t, "from")
			to := min(len(text), from+rapid.IntRange(0, 30).Draw(t, "length"))
			mangled := text[:from] + scraps.Draw(t, "scrap") + text[to:]
			s, err := Parse([]byte(mangled))
			if err != nil {
				continue
			}
			text = mangled
			for _, path := range append(s.Paths(), "/unlisted") {
				if _, err := s.For(path, nil); err != nil {
					t.Fatalf("the file was accepted, but %s gives %v", path, err)
				}
			}
		}
	})
}

func TestAMountIsKnownByTheTargetOfItsLink(t *testing.T) {
	dir := Resolve(t.TempDir())
	if err := errors.Join(os.Mkdir(dir+"/mnt", 0o700), os.Symlink("mnt", dir+"/link")); err != nil {
		t.Fatal(err)
	}
	load := func(more string) (*Settings, error) {
		if err := os.WriteFile(dir+"/agent.yaml",
			fmt.Appendf(nil, "mounts: [{path: %q, keep: true}, %s]", dir+"/link/data", more), 0o600); err != nil {
			t.Fatal(err)
		}
		return Load(dir + "/agent.yaml")
	}
	s, err := load("")
	if err != nil {
		t.Fatal(err)
	}
	if m, err := s.For(dir+"/mnt/data", nil); err != nil || !m.Making.Keep || len(s.Mounts) != 1 {
		t.Errorf("%v: %v", s.Mounts, err)
	}
	if _, err := load(dir + "/mnt/data"); err == nil || !strings.Contains(err.Error(), "listed too") {
		t.Errorf("got %v", err)
	}
}
