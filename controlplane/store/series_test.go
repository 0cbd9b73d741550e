package store

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"highwater/internal/api"
)

func nodeSeries(w *world) {
	id := w.enrol("a")
	w.report(id, api.Report{Digest: "d", State: stateOf("", "/data", "/logs"), Samples: []api.Sample{
		reading(time.Hour, 1, 9), reading(40*time.Second, 5, 9), reading(35*time.Second, 2, 9), reading(10*time.Second, 3, 9),
		{Path: "/logs", Age: 20, Used: 100, Size: 200},
	}})
	w.equal(w.series(id, "/data", time.Minute), []float64{-1, -1, 5, 5, 5, 3, 3})
	w.equal(w.series(id, "", time.Minute), []float64{-1, -1, 5, 5, 105, 103, 103})
	w.equal(w.series(id, "/data", time.Hour)[:2], []float64{1, -1})
	w.pass(2 * time.Minute)
	w.equal(w.series(id, "/data", 0), []float64{-1})
	w.is(errorOf(w.store().NodeSeries(w.Context(), "gone", "", w.now(), w.now())), ErrNotFound)
	w.is(errorOf(w.store().NodeSeries(w.Context(), id, "", w.now(), w.ago(day))), ErrInvalid)
}

// ranges has a mount whose use is the Unix time, so that every row can be checked.
func ranges(w *world) {
	id := w.join("a", "etl")
	for left := 4; left >= 0; left-- {
		w.pass(7 * day)
		var week []api.Sample
		for age := 7 * day; age >= 0; age -= 10 * time.Second {
			if left == 0 && (age <= 4*time.Hour || age%time.Minute == 0) || age%(10*time.Minute) == 0 {
				week = append(week, reading(age, api.Size(w.ago(age).Unix()), 4*gib))
			}
		}
		w.send(id, week...)
	}
	w.ok(w.store().Tidy(w.Context()))
	for back, step := range map[time.Duration]int64{
		15 * time.Minute: 10, 3 * time.Hour: 20, 6 * time.Hour: 60, day: 180, 7 * day: 1200, 30 * day: 7200, 9000 * day: 7200,
	} {
		for _, s := range []api.Series{
			must(w.store().NodeSeries(w.Context(), id, "/data", w.ago(back), w.ago(-day))),
			must(w.store().FleetSeries(w.Context(), api.Scope{"etl"}, w.ago(back), w.ago(-day))),
		} {
			w.equal([]any{s.StepSeconds, len(s.Times)}, []any{step, int(min(back, 30*day).Seconds())/int(step) + 1})
			for i, used := range values(s.Used) {
				if at := float64(s.Times[i]); used < at || used >= at+float64(step) || *s.Size[i] != 4*gib {
					w.Fatalf("over %s, row %d at %.0f is %.0f", back, i, at, used)
				}
			}
		}
	}
	w.equal(must(w.store().FleetSeries(w.Context(), nil, w.ago(90*day), w.ago(80*day))).Times, []int64{})
}

func noDip(w *world) {
	ids := []string{w.join("a", "etl"), w.join("b", "etl"), w.join("c", "trino")}
	for _, id := range ids {
		w.send(id, reading(0, 10, 20))
	}
	for i := range 12 {
		w.pass(17 * time.Second)
		w.send(ids[i%3], reading(0, 10, 20))
		for cluster, want := range map[string]float64{"": 30, "etl": 20, "trino": 10, "none": -1} {
			w.equal(slices.Compact(w.fleet(cluster, time.Duration(i+1)*17*time.Second)), []float64{want})
		}
	}
}

func leavingTotals(w *world) {
	s, ctx := w.store(), w.Context()
	for name, leave := range map[string]func(id string){
		"ending":     func(id string) { w.report(id, api.Report{Digest: "d", Ending: true}) },
		"terminated": func(string) { w.ok(s.Terminated(ctx, "i-terminated")) },
		"deleted":    func(id string) { w.ok(s.DeleteNode(ctx, id, "")) },
		"forgotten":  func(id string) { w.report(id, api.Report{State: stateOf("forgotten")}) },
		"moved":      func(id string) { w.report(id, api.Report{State: stateOf("elsewhere", "/data")}) },
	} {
		id := w.join(name, name)
		w.send(id, reading(30*time.Second, 1, 9), reading(20*time.Second, 2, 9), reading(10*time.Second, 2, 9))
		w.equal(w.fleet(name, 40*time.Second), []float64{-1, 1, 2, 2, 2})
		leave(id)
		w.equal(w.fleet(name, 40*time.Second), []float64{-1, 1, 2, -1, -1})
	}
	w.equal([][]float64{w.fleet("elsewhere", 0), w.fleet("", 0)}, [][]float64{{2}, {2}})
	w.send(must(s.NodeBySecret(ctx, "secret-ending")).ID, reading(0, 5, 9))
	w.equal(w.fleet("", 0), []float64{7})
}

// anyOrder sends one node its samples in order, and another the same ones shuffled, each twice.
func anyOrder(w *world) {
	for seed, every := range []time.Duration{10 * time.Second, 3 * time.Minute, 40 * time.Minute} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		var samples []api.Sample
		for i := range 200 {
			samples = append(samples, reading(time.Duration(200-i)*every, api.Size(random.IntN(1000)), api.Size(1000+i)))
		}
		tidy, messy := fmt.Sprint("tidy", seed), fmt.Sprint("messy", seed)
		a, b := w.join(tidy, tidy), w.join(messy, messy)
		w.send(a, samples...)
		samples = append(samples, samples...)
		random.Shuffle(len(samples), func(i, j int) { samples[i], samples[j] = samples[j], samples[i] })
		for part := range slices.Chunk(samples, 40) {
			w.send(b, part...)
		}
		for _, back := range []time.Duration{time.Hour, day, 7 * day} {
			w.equal(w.series(b, "", back), w.series(a, "", back))
			w.equal(w.fleet(messy, back), w.fleet(tidy, back))
		}
		w.equal(w.node(b).Readings, w.node(a).Readings)
	}
}

func TestPointsSurvivePackingAndRepeats(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var points []point
		at := int64(earliest)
		for range rapid.IntRange(1, 50).Draw(t, "count") {
			at += rapid.Int64Range(0, 900).Draw(t, "gap")
			unit := rapid.SampledFrom([]int64{1, block}).Draw(t, "unit")
			bytes := rapid.Int64Range(0, maxMountSize/unit)
			points = add(points, point{at, unit * bytes.Draw(t, "used"), unit * bytes.Draw(t, "size")}, finest)
		}
		if got, err := unpack(nil, pack(points, finest), finest); err != nil || !slices.Equal(got, points) {
			t.Fatal(got, err)
		}
		cut := rapid.IntRange(0, len(points)).Draw(t, "cut")
		if got := merge(merge(points[cut:], points[:cut], 60), points[:cut], 60); !slices.Equal(got, merge(points, nil, 60)) {
			t.Fatal(got)
		}
	})
}
