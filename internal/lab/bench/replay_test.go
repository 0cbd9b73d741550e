//go:build bench

package bench

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"highwater/agent/settings"
	"highwater/internal/api"
	"highwater/internal/input"
	"highwater/internal/replay"
	"highwater/trend"
)

func replayNode(tb testing.TB, latency time.Duration) replay.Options {
	m, err := new(settings.Settings).For("", nil)
	if err != nil {
		tb.Fatal(err)
	}
	return replay.Options{Initial: 100 * api.GiB, Latency: latency, Slots: replay.DefaultSlots, Settings: m}
}

func readTrace(tb testing.TB, file []byte) replay.Trace {
	var set input.Set
	errFile := set.ReadFile("trace", bytes.NewReader(file), input.Hints{})
	disk, err := set.One("", 0)
	if errFile != nil || err != nil {
		tb.Fatal(errFile, err)
	}
	return disk.Trace
}

func replayFile(tb testing.TB, file []byte, strategy trend.Strategy, latency time.Duration) replay.Report {
	o := replayNode(tb, latency)
	o.Settings.Strategy = strategy
	return replay.Run(readTrace(tb, file), o)
}

// everySecond is a worker that writes for ten minutes of each hour, and deletes most of it afterwards.
func everySecond(days int) []byte {
	file, used := []byte("time,used_bytes\n"), int64(20*api.GiB)
	start := time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)
	for s := range days*86400 + 1 {
		if s%3600 < 600 {
			used += 100 * api.MiB
		} else if s%3600 == 1800 {
			used -= 45 * api.GiB
		}
		file = fmt.Appendf(start.Add(time.Duration(s)*time.Second).AppendFormat(file, time.RFC3339), ",%d\n", used)
	}
	return file
}

// BenchmarkReplay goes from a file's bytes to every policy's result. The two lengths take turns, so
// that other load falls on both, and each figure is the median of seven.
func BenchmarkReplay(b *testing.B) {
	days := [2]int{1, 10}
	files := [2][]byte{everySecond(days[0]), everySecond(days[1])}
	var seconds [2][]float64
	for b.Loop() {
		for range 7 {
			for i, file := range files {
				runtime.GC()
				start := time.Now()
				r := replayFile(b, file, trend.Auto, 10*time.Second)
				seconds[i] = append(seconds[i], time.Since(start).Seconds())
				if r.Points != days[i]*86400+1 || len(r.Changes) == 0 {
					b.Fatalf("%d points and %d changes", r.Points, len(r.Changes))
				}
			}
		}
	}
	middle := func(s []float64) float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(middle(seconds[0]), "s/day")
	b.ReportMetric(middle(seconds[1]), "s/ten-days")
	b.ReportMetric(middle(seconds[1])/middle(seconds[0]), "ten-days/day")
}

// tracePaths lists the CSV traces in the folder HIGHWATER_TRACES, or the sample.
func tracePaths(t *testing.T) []string {
	dir := cmp.Or(os.Getenv("HIGHWATER_TRACES"), "../../../testdata")
	paths, err := filepath.Glob(filepath.Join(dir, "*.csv"))
	paths = slices.DeleteFunc(paths, func(path string) bool { return strings.HasPrefix(filepath.Base(path), "queries") })
	if err != nil || len(paths) == 0 {
		t.Fatalf("no CSV traces in %s: HIGHWATER_TRACES takes an absolute path (%v)", dir, err)
	}
	return paths
}

// TestReplayCost logs what each policy pays on the traces.
func TestReplayCost(t *testing.T) {
	paths := tracePaths(t)
	for _, latency := range []time.Duration{10 * time.Second, time.Minute} {
		var text strings.Builder
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		fmt.Fprint(table, "trace\tauto\tattach\tfixed disk\tebs-autoscale (model)\tQubole (model)")
		logs, growing := [5]float64{}, 0.0
		for _, path := range paths {
			file, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			auto, attach := replayFile(t, file, trend.Auto, latency), replayFile(t, file, trend.Attach, latency)
			grows := auto.Comparison.Fixed.FinalGiB > float64(auto.InitialGiB)
			if held := auto.SecondsHeld + attach.SecondsHeld; held > 0 {
				t.Errorf("%s is held at a latency of %s: %v, and attaching %v", path, latency, auto.Holds, attach.Holds)
			}
			if grows {
				growing++
			}
			fmt.Fprintf(table, "\n%s", filepath.Base(path))
			for i, r := range []replay.Result{auto.Result, attach.Result, auto.Comparison.Fixed, auto.Comparison.Autoscale, auto.Comparison.Qubole} {
				fmt.Fprintf(table, "\t%.3f %.0f/%.0f", r.CostOverFloor, math.Ceil(r.SecondsFull), math.Ceil(r.SecondsOver90))
				if grows {
					logs[i] += math.Log(r.CostOverFloor)
				}
			}
		}
		if growing > 0 {
			fmt.Fprintf(table, "\ngeometric mean of %.0f that grow", growing)
			for _, sum := range logs {
				fmt.Fprintf(table, "\t%.3f", math.Exp(sum/growing))
			}
		}
		table.Flush()
		t.Logf("at a latency of %s: cost ÷ floor, and seconds full/over 90%%\n%s", latency, &text)
	}
}

// TestReplayInPlace logs what growth in place alone pays, on the traces and on a root that gains 1 GiB a day for a year.
func TestReplayInPlace(t *testing.T) {
	for _, scale := range []float64{1, 0.5, 0.75, 1.5, 2} {
		var line strings.Builder
		var logs, growing float64
		for _, path := range tracePaths(t) {
			file, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			trace, o := readTrace(t, file), replayNode(t, 10*time.Second)
			for i := range trace {
				trace[i].Used = int64(scale * float64(trace[i].Used))
			}
			o.Settings.Strategy = trend.Modify
			if r := replay.Run(trace, o); len(r.Changes) > 0 {
				logs, growing = logs+math.Log(r.CostOverFloor), growing+1
				fmt.Fprintf(&line, "%s %.3f %.0f; ", filepath.Base(path), r.CostOverFloor, math.Ceil(r.SecondsFull+r.SecondsHeld))
			}
		}
		t.Logf("scaled by %v, cost ÷ floor and seconds full or held: %sgeometric mean %.3f", scale, &line, math.Exp(logs/growing))
	}
	for _, kubelet := range []bool{false, true} {
		s, _, err := new(settings.Settings).With("/", nil, settings.Facts{Plain: true, Kubelet: kubelet})
		if err != nil {
			t.Fatal(err)
		}
		o := replay.Options{Initial: 8 * api.GiB, Latency: 10 * time.Second, Slots: replay.DefaultSlots, Settings: s}
		trace := replay.Trace{{Used: 2 * api.GiB}, {At: 365 * 86400, Used: 367 * api.GiB}}
		changes := replay.Highwater(trace, o).Changes
		r := replay.Score(trace, o, changes)
		t.Logf("a root's year, kubelet %t: %.3f × the floor in %d steps, full for %.0f s", kubelet, r.CostOverFloor, len(changes), r.SecondsFull)
	}
}
