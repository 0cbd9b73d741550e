package cli_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"highwater/internal/input"
	"highwater/internal/replay"
)

const sampleTrace = "../../testdata/worker-day.csv"

// replayed runs with no agent behind it.
func replayed(t *testing.T, flags string) (r replay.Report) {
	a := &fakeAgent{T: t}
	a.decode(a.run("replay "+sampleTrace+" --json "+flags), &r)
	return r
}

func TestReplayPrintsTheComparison(t *testing.T) {
	a, plot := &fakeAgent{T: t}, filepath.Join(t.TempDir(), "day.svg")
	a.prints(a.run("replay "+sampleTrace+" --plot "+plot), 0, "1441 readings",
		"Highwater  ", "Fixed disk", "Qubole (model)", "Floor", "models of those tools' rules")
	if svg, err := os.ReadFile(plot); err != nil || !strings.Contains(string(svg), "Highwater on worker-day.csv") {
		t.Errorf("got %.200s, %v", svg, err)
	}
	a.prints(a.typing("0,1\n3600,2\n", "replay", "-", "--unit", "GiB", "--json"),
		0, `"changes": []`, `"gib_hours": 100,`, `"peak_used_bytes": 2147483648`)
	a.prints(a.typing("0,400G\n60,400G\n", "replay", "-"), 0, "starts at 500 GiB", "Note: The trace starts with 400 GiB")
}

func TestReplayHasARowForTodaysDisk(t *testing.T) {
	a := &fakeAgent{T: t}
	a.prints(a.typing("hours,used,size\n0,310G,2T\n730,310G,2T\n", "replay", "-"), 0,
		`Took "hours" as the time (hours)`, "Today's disk", "163.84")
	a.prints(a.typing("hours,used\n0,310G\n730,310G\n", "replay", "-", "--size", "1TiB"), 0, "Today's disk", "81.92")
	a.prints(a.typing("hours,used\n0,310G\n730,310G\n", "replay", "-"), 0, "give its --size")
}

func TestReplayFlags(t *testing.T) {
	r := replayed(t, "--strategy attach --latency 45s --initial 200G")
	total := r.InitialGiB
	for i, c := range r.Changes {
		if total += int64(c.GiB); c.Kind != replay.KindAttach || c.Volume != i+1 || c.Ready-c.Ordered != 45 {
			t.Errorf("got %+v", c)
		}
	}
	if r.InitialGiB != 200 || total < r.PeakBytes>>30 || float64(total) != r.FinalGiB {
		t.Errorf("got %+v", r)
	}
}

func TestReplayTakesAMountsSettings(t *testing.T) {
	file := filepath.Join(t.TempDir(), "agent.yaml")
	const defaults = "defaults: {max_size: 200GiB}\n"
	const one, two = "mounts:\n- {path: /a, max_size: 300GiB}\n", "- {path: /b, max_size: 400GiB}\n"
	for _, c := range []struct {
		yaml, flags string
		want        float64
	}{{defaults, "", 200}, {defaults + one, "", 300}, {defaults + one + two, "", 200}, {defaults + one + two, "--mount /b/", 400}} {
		if err := os.WriteFile(file, []byte(c.yaml), 0o600); err != nil {
			t.Fatal(err)
		}
		r := replayed(t, "--config "+file+" "+c.flags)
		if r.FinalGiB != c.want || r.SecondsFull == 0 ||
			!slices.ContainsFunc(r.Notes, func(n string) bool { return strings.Contains(n, "max_size") }) {
			t.Errorf("%+v: got %v GiB and %q", c, r.FinalGiB, r.Notes)
		}
	}
	a := &fakeAgent{T: t}
	a.fails(a.run("replay "+sampleTrace+" --config "+file+" --mount /c"), "/a, /b")
}

func TestReplayShrinksByFlagOrSetting(t *testing.T) {
	file := filepath.Join(t.TempDir(), "agent.yaml")
	if err := os.WriteFile(file, []byte("defaults: {shrink: true, filesystem: btrfs, stripes: 2}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for flags, want := range map[string]bool{"--shrink": true, "--config " + file: true, "--config " + file + " --shrink=false": false} {
		if r := replayed(t, flags); len(r.Shrinks()) > 0 != want || (r.CalledOff != nil) != want {
			t.Errorf("%s: got %+v", flags, r.Shrinks())
		}
	}
	a := &fakeAgent{T: t}
	a.prints(a.run("replay "+sampleTrace+" --config "+file), 0, "Volumes released: ", "stripes and instance_store are left out")
	a.prints(a.typing("0,1G\n3600,2G\n", "replay", "-", "--shrink"), 0, "given nothing back", "modelled on xfs")
	a.prints(a.typing("0,1G\n3600,2G\n", "replay", "-", "--shrink", "--fs", "Btrfs"), 0, "modelled on btrfs")
}

func TestReplayRefusals(t *testing.T) {
	a, huge := &fakeAgent{T: t}, filepath.Join(t.TempDir(), "huge.csv")
	if err := os.WriteFile(huge, nil, 0o600); err != nil || os.Truncate(huge, input.MaxBytes+1) != nil {
		t.Fatal("cannot make a large file", err)
	}
	for args, want := range map[string]string{
		"": "missing", "a b": "too many", "absent.csv": "no such file", huge: "256 MiB", "-": "standard input: it is empty",
		"- --initial 100": "no unit", "- --latency -1s": "--latency", "- --strategy fast": "--strategy", "- --plot a.png": ".svg",
		"- --config absent.yaml": "no such file", "- --mount /a": "--config", "- --unit furlongs": "--unit",
		"- --fs zfs": "use xfs, ext4 or btrfs",
	} {
		a.fails(a.run("replay "+args), want)
	}
}
