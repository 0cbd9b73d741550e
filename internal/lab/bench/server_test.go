//go:build bench

package bench

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"highwater/controlplane/store"
	"highwater/internal/api"
	"highwater/internal/lab/postgres"
)

// steadyFor begins when every node has connected and reported once.
const steadyFor = 60 * time.Second

// BenchmarkServer loads the shipped server with a fleet that has a week of history, while someone browses.
// The load generator, and PostgreSQL with its default settings, share the machine with it.
func BenchmarkServer(b *testing.B) {
	for _, database := range []string{"sqlite", "postgres"} {
		for _, nodes := range []int{1000, 10000} {
			b.Run(fmt.Sprintf("%s-%d", database, nodes), func(b *testing.B) {
				o := store.Options{DataDir: b.TempDir()}
				if database == "postgres" {
					o.Database = postgres.Start(b).Database(b)
				}
				loadServer(b, o, nodes)
			})
		}
	}
}

func loadServer(b *testing.B, o store.Options, nodes int) {
	began := time.Now()
	workers, token := seed(b, o, nodes)
	ofTwo := viewerOf(b, o, "etl", "spark")
	if o.Database != "" { // as autovacuum and the checkpointer would have during the week
		askPostgres(b, o.Database, "VACUUM ANALYZE")
		askPostgres(b, o.Database, "CHECKPOINT")
	}
	b.Logf("seeded in %s", time.Since(began).Round(time.Second))
	debug.FreeOSMemory()
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // the generator's pauses would count against the server

	url, server := startServer(b, o)
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	began = time.Now()
	ledgers := make([]ledger, nodes)
	var playing sync.WaitGroup
	for i, w := range workers {
		time.Sleep(time.Until(began.Add(reportEvery * time.Duration(i) / time.Duration(nodes))))
		playing.Go(func() { ledgers[i] = w.play(ctx, url) })
	}
	proc := fmt.Sprint("/proc/", server.Process.Pid)
	steady, cpu := time.Now(), cpuTime(b, proc)
	times, err := browse(ctx, url, token, ofTwo, workers, steady.Add(steadyFor))
	succeed(b, err)
	lasted := time.Since(steady)
	b.ReportMetric(100*(cpuTime(b, proc)-cpu).Seconds()/lasted.Seconds(), "server-%-of-a-core")
	var peakKiB float64
	_, status, _ := strings.Cut(read(b, proc+"/status"), "VmHWM:")
	scan(b, status, &peakKiB)
	b.ReportMetric(peakKiB/1024, "peak-resident-MiB")
	b.Logf("load average: %s", strings.Fields(read(b, "/proc/loadavg"))[0])
	stop()
	playing.Wait()
	succeed(b, server.Process.Kill()) // what was acknowledged must not depend on a clean end
	_ = server.Wait()

	reportAcks(b, ledgers, steady, lasted)
	reportPages(b, times)
	reports, events := missing(b, o, workers, ledgers, began)
	b.ReportMetric(float64(reports), "reports-lost")
	b.ReportMetric(float64(events), "events-lost")
	size := databaseSize(b, o)
	b.ReportMetric(size/api.MiB, "database-MiB")
	b.ReportMetric(size/1024/float64(nodes*historyDays), "KiB/node/day")
	b.ReportMetric(0, "ns/op")
	if reports+events > 0 {
		b.Errorf("%d acknowledged reports and %d events are not in the database", reports, events)
	}
}

func viewerOf(b *testing.B, o store.Options, clusters ...string) string {
	s, err := store.Open(b.Context(), o)
	succeed(b, err)
	defer s.Close()
	token, err := s.CreateToken(b.Context(), api.TokenRequest{Name: "bench", Role: api.RoleViewer, Clusters: clusters}, "bench")
	succeed(b, err)
	return token.Secret
}

func reportAcks(b *testing.B, ledgers []ledger, steady time.Time, lasted time.Duration) {
	var first, later []float64
	var failures []error
	for _, l := range ledgers {
		failures = append(failures, l.failures...)
		for _, a := range l.reports {
			if a.sent.Before(steady) {
				first = append(first, a.took.Seconds()*1000)
			} else {
				later = append(later, a.took.Seconds()*1000)
			}
		}
	}
	if len(failures) > 0 {
		b.Logf("the first failed call: %v", failures[0])
	}
	b.ReportMetric(float64(len(failures)), "calls-failed")
	b.ReportMetric(float64(len(later))/lasted.Seconds(), "reports/s")
	b.ReportMetric(percentile(later, 50), "ack-p50-ms")
	b.ReportMetric(percentile(later, 99), "ack-p99-ms")
	b.ReportMetric(percentile(first, 99), "connecting-ack-p99-ms")
}

func reportPages(b *testing.B, times map[string][]float64) {
	var slowest float64
	var each []string
	for _, name := range slices.Sorted(maps.Keys(times)) {
		slowest = max(slowest, slices.Max(times[name]))
		each = append(each, fmt.Sprintf("%s %.0f/%.0f", name, median(times[name]), slices.Max(times[name])))
	}
	b.Logf("pages, median/slowest ms: %s", strings.Join(each, ", "))
	b.ReportMetric(slowest, "slowest-page-ms")
}

func percentile(values []float64, p int) float64 {
	return slices.Sorted(slices.Values(values))[len(values)*p/100]
}

func startServer(b *testing.B, o store.Options) (url string, cmd *exec.Cmd) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	succeed(b, err)
	succeed(b, free.Close())
	cmd = exec.Command(filepath.Join(os.Getenv("HIGHWATER_LAB_BIN"), "highwater-server"),
		"--listen", free.Addr().String(), "--data-dir", o.DataDir)
	if o.Database != "" {
		cmd.Args = append(cmd.Args, "--database", o.Database)
	}
	log, err := os.Create(filepath.Join(b.TempDir(), "log"))
	succeed(b, err)
	defer log.Close()
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = []string{"AWS_EC2_METADATA_DISABLED=true"}, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	succeed(b, cmd.Start())
	b.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	url = "http://" + free.Addr().String()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if resp, err := http.Get(url + "/readyz"); err == nil {
			if resp.Body.Close(); resp.StatusCode == http.StatusOK {
				return url, cmd
			}
		}
	}
	b.Fatalf("the server did not get ready:\n%s", read(b, log.Name()))
	return "", nil
}

// databaseSize counts tables and indexes, without either engine's write-ahead log.
func databaseSize(b *testing.B, o store.Options) (bytes float64) {
	if o.Database != "" {
		askPostgres(b, o.Database, "SELECT sum(pg_total_relation_size(relid))::float8 FROM pg_stat_user_tables", &bytes)
		return bytes
	}
	info, err := os.Stat(filepath.Join(o.DataDir, "highwater.db"))
	succeed(b, err)
	return float64(info.Size())
}

func askPostgres(b *testing.B, url, statement string, into ...any) {
	conn, err := pgx.Connect(b.Context(), url)
	succeed(b, err)
	defer conn.Close(b.Context())
	if len(into) > 0 {
		err = conn.QueryRow(b.Context(), statement).Scan(into...)
	} else {
		_, err = conn.Exec(b.Context(), statement)
	}
	succeed(b, err)
}
