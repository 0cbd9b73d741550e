//go:build bench

package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"highwater/controlplane/store"
	"highwater/internal/api"
	"highwater/internal/lab/postgres"
)

// writeEstate makes up 30 days, hourly, of disks that stand still, grow, swing each day or spike, in files of 2,000.
func writeEstate(b *testing.B, disks int) (files []string) {
	dice, start, dir := rand.New(rand.NewPCG(3, 4)), time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC), b.TempDir()
	for first := 0; first < disks; first += 2000 {
		f, err := os.Create(filepath.Join(dir, fmt.Sprint(first, ".csv")))
		succeed(b, err)
		out := bufio.NewWriter(f)
		fmt.Fprintln(out, "time,host,mount,used_bytes,size_bytes")
		for i := first; i < min(disks, first+2000); i++ {
			size, base := float64(int64(128*api.GiB)<<dice.IntN(6)), 0.05+0.3*dice.Float64()
			for hour := range 720 {
				share := base + 0.01*dice.Float64() + [4]float64{
					0, 0.5 * float64(hour) / 720, 0.2 + 0.2*math.Sin(float64(hour+i)*math.Pi/12), 0.6 * math.Pow(dice.Float64(), 40),
				}[i%4]
				fmt.Fprintf(out, "%s,worker-%d,/data,%.0f,%.0f\n", start.Add(time.Duration(hour)*time.Hour).Format(time.RFC3339), i, share*size, size)
			}
		}
		succeed(b, out.Flush())
		succeed(b, f.Close())
		files = append(files, f.Name())
	}
	return files
}

// BenchmarkEstimate runs the shipped agentctl.
func BenchmarkEstimate(b *testing.B) {
	for _, disks := range []int{800, 8000} {
		b.Run(fmt.Sprint(disks), func(b *testing.B) {
			args := append([]string{"estimate", "--html", filepath.Join(b.TempDir(), "report.html")}, writeEstate(b, disks)...)
			cmd, began := exec.Command(filepath.Join(os.Getenv("HIGHWATER_LAB_BIN"), "agentctl"), args...), time.Now()
			if out, err := cmd.CombinedOutput(); err != nil {
				b.Fatalf("%v: %s", err, out)
			}
			b.ReportMetric(time.Since(began).Seconds(), "seconds")
			b.ReportMetric((cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), "CPU-seconds")
			b.ReportMetric(float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, "peak-resident-MiB")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkSpend asks the shipped server about 30 days of 10,000 nodes, and gives the slowest of five answers.
func BenchmarkSpend(b *testing.B) {
	for _, database := range []string{"sqlite", "postgres"} {
		b.Run(database, func(b *testing.B) {
			o := store.Options{DataDir: b.TempDir()}
			if database == "postgres" {
				o.Database = postgres.Start(b).Database(b)
			}
			_, token := seed(b, o, 10)
			seedSpend(b, o)
			url, _ := startServer(b, o)
			for name, path := range map[string]string{"cluster": "spend", "node": "spend?by=node&sort=name", "csv": "spend.csv?by=node"} {
				var slowest time.Duration
				for range 5 {
					request, err := http.NewRequest(http.MethodGet, url+"/api/v1/"+path, nil)
					succeed(b, err)
					request.Header.Set("Authorization", "Bearer "+token)
					began := time.Now()
					reply, err := http.DefaultClient.Do(request)
					succeed(b, err)
					size, _ := io.Copy(io.Discard, reply.Body)
					if reply.Body.Close(); reply.StatusCode != http.StatusOK || size < 2000 {
						b.Fatal(path, reply.Status, size)
					}
					slowest = max(slowest, time.Since(began))
				}
				b.ReportMetric(float64(slowest.Milliseconds()), name+"-ms")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func seedSpend(b *testing.B, o store.Options) {
	db, err := store.Open(b.Context(), o)
	succeed(b, err)
	defer db.Close()
	ctx, done := context.WithCancel(b.Context())
	defer done()
	db.Lead(ctx, func(ctx context.Context, lease *store.Lease) {
		defer done()
		for day := int64(0); day < 30 && err == nil; day++ {
			spends := store.Spends{}
			for i := range 10000 {
				who := store.Spender{Cluster: fmt.Sprint("cluster-", i%40), ID: fmt.Sprintf("%012x", i), Name: fmt.Sprint("ip-10-0-", i, ".internal")}
				spends[who] = store.Spend{Paid: rand.Float64(), Fixed: 2 * rand.Float64(), GiBHours: 1e4 * rand.Float64(), Growth: 1e9 * rand.Float64()}
			}
			err = lease.Charge(ctx, map[int64]store.Spends{(time.Now().Unix()/86400 - day) * 86400: spends}, nil)
		}
	})
	succeed(b, err)
}
