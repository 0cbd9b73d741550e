//go:build bench

package bench

import (
	"context"
	"fmt"
	"net/http"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"highwater/controlplane/server"
	"highwater/controlplane/settings"
	"highwater/controlplane/store"
	"highwater/internal/api"
)

const (
	// overviewFor is long enough for all that the server keeps for a while to be read anew.
	overviewFor = 40 * time.Second
	// overviewGap gives each request a fleet that has been refreshed since the last, as for a browser or a scraper.
	overviewGap = 550 * time.Millisecond
)

// BenchmarkOverview asks for the sums over a fleet of many small clusters, with a month of daily peaks and no other load.
// The server runs in this process, so that -cpuprofile sees it; the profile labels its work with the number of nodes.
func BenchmarkOverview(b *testing.B) {
	for _, nodes := range []int{500, 5000, 10000} {
		b.Run(fmt.Sprint(nodes), func(b *testing.B) {
			s := settings.Default()
			s.Listen, s.DataDir, s.SilentAfter = "127.0.0.1:0", b.TempDir(), time.Hour
			seedSmallClusters(b, s.DataDir, nodes)
			pprof.Do(b.Context(), pprof.Labels("nodes", fmt.Sprint(nodes)), func(ctx context.Context) { askOverviews(ctx, b, s) })
		})
	}
}

func seedSmallClusters(b *testing.B, dir string, nodes int) {
	const day = 24 * time.Hour
	var behind atomic.Int64
	now := func() time.Time { return time.Now().Add(-time.Duration(behind.Load())) }
	s, err := store.Open(b.Context(), store.Options{DataDir: dir, Now: now})
	succeed(b, err)
	defer s.Close()
	workers := make([]*worker, nodes)
	for i := range workers {
		w := newWorker(i, nodes)
		n, err := s.Enrol(b.Context(), api.Enrolment{Name: w.name, Instance: w.state.Instance.ID, Secret: w.secret})
		succeed(b, err)
		workers[i], w.id, w.state.Cluster = w, n.ID, fmt.Sprintf("cluster-%04d", i/3)
	}
	for ago := 24 * day; ago >= 0; ago -= 6 * day { // a report reaches back a week at most
		behind.Store(int64(ago))
		reports := map[string]api.Report{}
		for _, w := range workers {
			r := api.Report{Sent: now(), State: &w.state, Digest: w.digest()}
			for age := 5 * day; age >= 0; age -= day {
				r.Samples = append(r.Samples, w.sample(age, 10*time.Minute))
			}
			reports[w.id] = r
		}
		succeed(b, s.Import(b.Context(), reports))
	}
}

func askOverviews(ctx context.Context, b *testing.B, s *settings.Settings) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running, err := server.Start(ctx, server.Options{Settings: s, Log: zerolog.Nop()})
	succeed(b, err)
	token, err := running.CreateToken(ctx, api.TokenRequest{Name: "bench", Role: api.RoleViewer})
	succeed(b, err)
	time.Sleep(5 * time.Second) // the server's first round of jobs
	paths, wall, cpu := map[string]string{"fleet": "/api/v1/fleet", "metrics": "/metrics"}, map[string][]float64{}, map[string][]float64{}
	for until := time.Now().Add(overviewFor); time.Now().Before(until); {
		for name, path := range paths {
			time.Sleep(overviewGap)
			began, used := time.Now(), ownCPU(b)
			succeed(b, fetch(ctx, http.DefaultClient, running.URL()+path, token.Secret))
			wall[name] = append(wall[name], time.Since(began).Seconds()*1000)
			cpu[name] = append(cpu[name], (ownCPU(b)-used).Seconds()*1000)
		}
	}
	for name := range paths {
		b.ReportMetric(median(wall[name]), name+"-ms")
		b.ReportMetric(median(cpu[name]), name+"-cpu-ms")
		b.ReportMetric(slices.Max(wall[name]), name+"-slowest-ms")
	}
	b.ReportMetric(0, "ns/op")
	stop()
	succeed(b, running.Wait())
}

// ownCPU is what this process has used. Other work on the machine changes it far less than it does the time taken.
func ownCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	succeed(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
