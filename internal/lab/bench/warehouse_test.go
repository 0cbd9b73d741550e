//go:build bench

package bench

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"highwater/internal/cli"
	"highwater/internal/input"
	"highwater/internal/warehouse"
)

// simulateLog runs agentctl warehouse simulate.
func simulateLog(tb testing.TB, log []byte, flags string) (o warehouse.Outcome) {
	var out, errOut bytes.Buffer
	args := strings.Fields("agentctl warehouse simulate - --json " + flags)
	if cli.Run(context.Background(), "", args, bytes.NewReader(log), &out, &errOut) != 0 {
		tb.Fatal(&errOut)
	}
	if err := json.Unmarshal(out.Bytes(), &o); err != nil {
		tb.Fatal(err)
	}
	return o
}

// derive keeps a share of a log's queries, starts it a share of the way through, and scales its times.
func derive(queries []warehouse.Query, keep, shift, arrivals, runs float64) []byte {
	log, random := []byte("arrival_seconds,run_seconds\n"), rand.New(rand.NewPCG(1, 1))
	length := queries[len(queries)-1].Arrival.Seconds() + 1
	for _, q := range queries {
		if random.Float64() < keep {
			log = fmt.Appendf(log, "%.2f,%.2f\n", math.Mod(q.Arrival.Seconds()+shift*length, length)*arrivals, q.Run.Seconds()*runs)
		}
	}
	return log
}

// TestWarehousePolicies logs how each policy does on the query logs in the folder HIGHWATER_QUERIES, or on the
// sample, and on logs made from them. A target wins if adaptive then has at most half of headroom 1's mean wait and a
// third of its starts, for no more group-hours.
func TestWarehousePolicies(t *testing.T) {
	pattern := "../../../testdata/queries*.csv"
	if dir := os.Getenv("HIGHWATER_QUERIES"); dir != "" {
		pattern = filepath.Join(dir, "*.csv")
	}
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("no logs match %s: HIGHWATER_QUERIES takes an absolute path (%v)", pattern, err)
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "log\twait-time 60\theadroom 1\tadaptive, nearest to a win\tits target\ttargets that win\tmean wait ÷ target")
	for _, path := range paths {
		file, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		queries, _, err := input.Queries(bytes.NewReader(file), input.LogHints{})
		if err != nil {
			t.Fatal(path, err)
		}
		fmt.Fprintf(table, "%s\t%s\n", filepath.Base(path), comparePolicies(t, file))
		fmt.Fprintf(table, "  shifted by a third\t%s\n", comparePolicies(t, derive(queries, 1, 1.0/3, 1, 1)))
		fmt.Fprintf(table, "  thinned to 70%%\t%s\n", comparePolicies(t, derive(queries, 0.7, 0, 1, 1)))
		fmt.Fprintf(table, "  1.5 times as dense\t%s\n", comparePolicies(t, derive(queries, 1, 0, 1/1.5, 1)))
		fmt.Fprintf(table, "  runs 1.5 times as long\t%s\n", comparePolicies(t, derive(queries, 1, 0, 1, 1.5)))
	}
	table.Flush()
	t.Logf("group-hours / mean wait / p95 wait / groups started\n%s", &text)
}

func comparePolicies(t *testing.T, log []byte) string {
	figures := func(o warehouse.Outcome) string {
		return fmt.Sprintf("%.1f / %.2f / %.0f / %d", o.GroupHours, o.MeanWait, o.P95Wait, o.GroupsStarted)
	}
	base := simulateLog(t, log, "--policy headroom")
	var best warehouse.Outcome
	var wins, ratios []float64
	bestScore, bestTarget := math.Inf(1), 0.0
	for share := 0.25; share < 0.75; share *= 1.04 {
		target := max(0.01, math.Round(100*share*base.MeanWait)/100)
		o := simulateLog(t, log, fmt.Sprintf("--policy adaptive --target-wait %g", target))
		score := max(2*o.MeanWait/cmp.Or(base.MeanWait, 1e-9),
			3*float64(o.GroupsStarted)/float64(max(base.GroupsStarted, 1)), o.GroupHours/base.GroupHours)
		if ratios = append(ratios, o.MeanWait/target); score <= 1 {
			wins = append(wins, target)
		}
		if score < bestScore {
			best, bestScore, bestTarget = o, score, target
		}
	}
	won := "none"
	if len(wins) > 0 {
		won = fmt.Sprintf("%d, from %g to %g s", len(wins), wins[0], wins[len(wins)-1])
	}
	return fmt.Sprintf("%s\t%s\t%s\t%g s\t%s\t%.2f to %.2f", figures(simulateLog(t, log, "--policy wait-time")), figures(base), figures(best),
		bestTarget, won, slices.Min(ratios), slices.Max(ratios))
}

// BenchmarkWarehouseSimulate goes from a log's bytes to all three policies' results, at a query a second. There are
// too few slots, so the queue grows for as long as the log lasts.
func BenchmarkWarehouseSimulate(b *testing.B) {
	for _, days := range []int{1, 10} {
		log := []byte("arrival_seconds,run_seconds\n")
		for s := range days * 86400 {
			log = fmt.Appendf(log, "%d,%d\n", s, 1+s*7%90)
		}
		b.Run(fmt.Sprint(time.Duration(days)*24*time.Hour), func(b *testing.B) {
			runtime.GC()
			b.ReportAllocs()
			for b.Loop() {
				if o := simulateLog(b, log, ""); o.Queries != days*86400 {
					b.Fatalf("%d queries", o.Queries)
				}
			}
		})
	}
}
