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

// alternate joins every other two-hour block of a log. The policy was fitted on the even ones, where first is 0.
func alternate(queries []warehouse.Query, first time.Duration) []byte {
	const block = 2 * time.Hour
	log := []byte("arrival_seconds,run_seconds\n")
	for _, q := range queries {
		if q.Arrival/block%2 == first {
			log = fmt.Appendf(log, "%.2f,%.2f\n", (q.Arrival/block/2*block + q.Arrival%block).Seconds(), q.Run.Seconds())
		}
	}
	return log
}

// TestWarehousePolicies logs how each policy does on the query logs in the folder HIGHWATER_QUERIES, or on the
// sample, on their halves, and on logs made from them.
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
	fmt.Fprintln(table, "log\theadroom 1\ttarget\tadaptive at it\tshares\twithin 0.4 and 1/4\twithin 1/2 and 1/3\tmean wait ÷ target")
	for _, path := range paths {
		file, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		queries, _, err := input.Queries(bytes.NewReader(file), input.LogHints{})
		if err != nil {
			t.Fatal(path, err)
		}
		row := func(name string, log []byte) comparison {
			c := compare(t, log)
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%.2f to %.2f\n", name, c.describe(c.nearest()), c.band(0.4, 1.0/4), c.band(0.5, 1.0/3),
				slices.Min(c.tracking), slices.Max(c.tracking))
			return c
		}
		row(filepath.Base(path), file)
		fitted, heldOut := row("  fitted half", alternate(queries, 0)), row("  held-out half", alternate(queries, 1))
		target := fitted.nearest().Setting
		fmt.Fprintf(table, "    at the fitted half's target\t%s\t\t\t\n", heldOut.describe(aimAt(t, alternate(queries, 1), target)))
		row("  shifted by a third", derive(queries, 1, 1.0/3, 1, 1))
		row("  thinned to 70%", derive(queries, 0.7, 0, 1, 1))
		row("  1.5 times as dense", derive(queries, 1, 0, 1/1.5, 1))
		row("  runs 1.5 times as long", derive(queries, 1, 0, 1, 1.5))
	}
	table.Flush()
	t.Logf("group-hours / mean wait / p95 wait / groups started\n%s", &text)
}

// comparison is headroom 1, and adaptive at targets 2% apart.
type comparison struct {
	headroom warehouse.Outcome
	points   []warehouse.Point
	// tracking is each mean wait over its target, from a quarter of headroom's wait.
	tracking []float64
}

func aimAt(t *testing.T, log []byte, target float64) warehouse.Point {
	return warehouse.Point{Setting: target, Outcome: simulateLog(t, log, fmt.Sprintf("--policy adaptive --target-wait %g", target))}
}

func compare(t *testing.T, log []byte) comparison {
	c := comparison{headroom: simulateLog(t, log, "--policy headroom")}
	for share := 0.15; share < 0.75; share *= 1.02 {
		p := aimAt(t, log, max(0.01, math.Round(100*share*c.headroom.MeanWait)/100))
		if c.points = append(c.points, p); share >= 0.25 {
			c.tracking = append(c.tracking, p.MeanWait/p.Setting)
		}
	}
	return c
}

// shares are of headroom's group-hours, mean wait and starts.
func (c comparison) shares(p warehouse.Point) (cost, wait, starts float64) {
	h := c.headroom
	return p.GroupHours / h.GroupHours, p.MeanWait / cmp.Or(h.MeanWait, 1e-9), float64(p.GroupsStarted) / float64(max(h.GroupsStarted, 1))
}

// excess is at most 1 if a point is within the margins of wait and starts, for no more group-hours.
func (c comparison) excess(p warehouse.Point, waitMargin, startsMargin float64) float64 {
	cost, wait, starts := c.shares(p)
	return max(cost, wait/waitMargin, starts/startsMargin)
}

// nearest is the point that is furthest within the narrower margins, or else least beyond them.
func (c comparison) nearest() warehouse.Point {
	return slices.MinFunc(c.points, func(a, b warehouse.Point) int { return cmp.Compare(c.excess(a, 0.4, 1.0/4), c.excess(b, 0.4, 1.0/4)) })
}

func (c comparison) band(waitMargin, startsMargin float64) string {
	var within []int
	for i, p := range c.points {
		if c.excess(p, waitMargin, startsMargin) <= 1 {
			within = append(within, i)
		}
	}
	if len(within) == 0 {
		return "none"
	}
	first, last := within[0], within[len(within)-1]
	return fmt.Sprintf("%g to %g s (%d of %d)", c.points[first].Setting, c.points[last].Setting, len(within), last-first+1)
}

func (c comparison) describe(p warehouse.Point) string {
	figures := func(o warehouse.Outcome) string {
		return fmt.Sprintf("%.1f / %.2f / %.0f / %d", o.GroupHours, o.MeanWait, o.P95Wait, o.GroupsStarted)
	}
	cost, wait, starts := c.shares(p)
	return fmt.Sprintf("%s\t%g s\t%s\t%.3f / %.3f / %.3f", figures(c.headroom), p.Setting, figures(p.Outcome), cost, wait, starts)
}

// BenchmarkWarehouseSparse has a query a day for 399 days.
func BenchmarkWarehouseSparse(b *testing.B) {
	for _, run := range []time.Duration{30 * time.Second, time.Hour, 20 * time.Hour} {
		log := []byte("arrival_seconds,run_seconds\n")
		for day := range 399 {
			log = fmt.Appendf(log, "%d,%g\n", day*86400, run.Seconds())
		}
		for _, with := range [][2]string{{"plain", ""}, {"curve", "--cost headroom --curve " + filepath.Join(b.TempDir(), "curve.svg")}} {
			b.Run(fmt.Sprint(run, "/", with[0]), func(b *testing.B) {
				for b.Loop() {
					simulateLog(b, log, with[1])
				}
			})
		}
	}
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
