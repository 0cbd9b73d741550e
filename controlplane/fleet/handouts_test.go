package fleet

import (
	"crypto/rand"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"highwater/controlplane/settings"
	"highwater/controlplane/store"
	"highwater/internal/api"
)

// BenchmarkPauseACluster times a pause from its order until every node has fetched it and reported, on SQLite and without HTTP.
func BenchmarkPauseACluster(b *testing.B) {
	for _, size := range []int{1000, 10000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			ctx := b.Context()
			db := must(store.Open(ctx, store.Options{DataDir: b.TempDir()}))
			f := must(New(ctx, db, settings.Default(), zerolog.Nop(), time.Now))
			var running sync.WaitGroup
			b.Cleanup(func() {
				running.Wait()
				db.Close()
			})
			reports := map[string]api.Report{}
			for i := range size {
				report := disk("etl", 100, 50, 0)
				report.Digest = "d"
				reports[must(db.Enrol(ctx, api.Enrolment{Name: fmt.Sprint(i), Secret: rand.Text()})).ID] = report
			}
			if err := db.Import(ctx, reports); err != nil {
				b.Fatal(err)
			}
			running.Go(func() { f.Run(ctx) })
			var ordering, reading time.Duration
			for b.Loop() {
				var nodes sync.WaitGroup
				for id := range reports {
					nodes.Go(func() {
						done := api.CommandUpdate{ID: must(f.Inbox(ctx, id, time.Minute)).Commands[0].ID, State: api.Succeeded}
						must(db.Ingest(ctx, id, api.Report{Digest: "d", Commands: []api.CommandUpdate{done}}))
					})
				}
				began := time.Now()
				c := must(f.OrderCluster(ctx, api.ClusterCommandRequest{Cluster: "etl", Verb: api.Pause}, "bench"))
				ordering = time.Since(began)
				nodes.Wait()
				began = time.Now()
				if c = must(f.ClusterCommand(ctx, c.ID, 0, 10)); c.Counts[api.Succeeded] != size {
					b.Fatal(c.Message)
				}
				reading = time.Since(began)
			}
			b.ReportMetric(ordering.Seconds()*1000, "order-ms")
			b.ReportMetric(reading.Seconds()*1000, "page-ms")
		})
	}
}
