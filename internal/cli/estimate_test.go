package cli_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/estimate"
	"highwater/internal/lab/fakeaws"
)

const estate = `host,mount,device,fstype,days,used_gib,size_gib
=a<b>,/data,/dev/sdb,xfs,0,310,2048
=a<b>,/data,/dev/sdb,xfs,30,310,2048
=a<b>,/srv/bound,/dev/sdb,xfs,0,310,2048
=a<b>,/srv/bound,/dev/sdb,xfs,30,310,2048
=a<b>,/run,tmpfs,tmpfs,0,1,8
=a<b>,/run,tmpfs,tmpfs,30,1,8
b,/,/dev/sda1,ext4,0,20,100
b,/,/dev/sda1,ext4,30,20,100
half,/data,/dev/sdb,xfs,15,70,1000
half,/data,/dev/sdb,xfs,30,70,1000
full,/,/dev/sda1,ext4,0,380,400
full,/,/dev/sda1,ext4,30,380,400
`

// At 8 cents a GiB. A new mount keeps 40 s of a 500 MiB/s burst free under its limit, or a ninth of its use if that is less:
// (310 + 19.53) / 0.9 makes 367 GiB, and 70 + 7.78 + min_free makes 88 GiB, for half of the time. A root stays as it is,
// unless it is past its limit: then it grows at once, to (380 * 1.01 + 14.65) / 0.9, which makes 443 GiB.
func TestAnEstateWorkedByHand(t *testing.T) {
	a, page := &fakeAgent{T: t}, filepath.Join(t.TempDir(), "report.html")
	var e estimate.Estimate
	a.decode(a.typing(estate, "estimate", "-", "--json", "--html", page), &e)
	var got []string
	for _, d := range e.Disks {
		got = append(got, fmt.Sprint(d.Name, " ", d.Costs, " ", d.NearFull, " ", d.Steps()))
	}
	if want := []string{
		"=a<b> /data {163.84 29.36 29.36 134.48 134.48} 0 new mount of 367 GiB", "half /data {40 3.52 3.52 36.48 36.48} 0 new mount of 88 GiB",
		"b / {8 8 8 0 0} 0 adopt", "full / {32 35.44 35.44 -3.44 -3.44} 1 adopt",
	}; !slices.Equal(got, want) || fmt.Sprint(e.Total) != "{{243.84 76.32 76.32 167.52 167.52} 4 1 2 0}" || len(e.LeftOut) != 2 {
		t.Errorf("got %q, %v, %v", got, e.Total, e.LeftOut)
	}
	html, _ := os.ReadFile(page)
	if text := string(html); !strings.Contains(text, "save $168 a month") || !strings.Contains(text, "=a&lt;b&gt; /data") ||
		strings.Count(text, "<svg") != 4 || strings.Contains(text, "http") {
		t.Errorf("got %s", html)
	}
	a.prints(a.typing(estate, "estimate", "-"), 0, `standard input: Took "days" as the time`, "$167.52 a month", "bind mount", "agentctl scan")
	a.prints(a.typing(estate, "estimate", "-", "--csv"), 0, "\n'=a<b> /data,'=a<b>,/data,2048,332859965440,1,163.84,29.36,", ",-3.44,")
	a.prints(a.typing(estate, "estimate", "-", "--exclude", "mount=/data"), 0, "Disks: 2,", "--exclude names it")
}

func TestAnEstimateCountsShrinkingAndMarksBursts(t *testing.T) {
	a, text := &fakeAgent{T: t}, "hours,used %\n"
	for hour := range 240 {
		text += fmt.Sprintf("%d,%d\n", hour, map[bool]int{true: 95, false: 10}[hour%120 == 3])
	}
	var e estimate.Estimate
	a.decode(a.typing(text, "estimate", "-", "--json", "--size", "1000GiB"), &e)
	if d := e.Disks[0]; d.NearFull != 2 || !d.Bursty || d.Growing < d.Today || d.Shrinking > d.Today/3 || len(e.Notes) != 1 {
		t.Errorf("got %+v", e)
	}
	a.fails(a.typing(text, "estimate", "-"), "give --size")
}

// More disks and more points than one page of either call has.
func TestEstimateFromCloudWatch(t *testing.T) {
	a, cloud, start := &fakeAgent{T: t}, account(t), time.Now().Add(-12*24*time.Hour)
	a.fails(a.run("estimate --cloudwatch"), "no disk_used")
	put := func(name string, gib float64, dimensions map[string]string) {
		values := slices.Repeat([]float64{gib * api.GiB}, 12*48)
		cloud.PutMetrics(fakeaws.Metric{
			Namespace: "CWAgent", Name: name, Dimensions: dimensions, Start: start, Step: 30 * time.Minute, Values: values,
		})
	}
	for i := range 510 {
		disk := map[string]string{"InstanceId": fmt.Sprint("i-", i), "path": "/data", "device": "nvme1n1", "fstype": "xfs"}
		put("disk_total", 2048, disk)
		put([]string{"disk_used", "disk_free"}[i%2], []float64{310, 2048 - 310}[i%2], disk)
	}
	put("disk_used", 9, map[string]string{"AutoScalingGroupName": "workers"})
	put("disk_used_percent", 50.0/api.GiB, map[string]string{"host": "old", "path": "/", "fstype": "ext4"})
	var e estimate.Estimate
	a.decode(a.run("estimate --cloudwatch --days 10 --json"), &e)
	if fmt.Sprint(e.Total.Disks, e.Total.Today, e.Total.Growing) != "510 83558.4 14973.6" || e.Disks[0].Name != "i-0 /data" ||
		len(e.LeftOut) != 1 || !strings.Contains(e.LeftOut[0].Why, "--size") || e.Seconds != 239*3600 {
		t.Errorf("got %+v, %v, %v", e.Total, e.LeftOut, e.Seconds)
	}
}

func TestEstimateRefusals(t *testing.T) {
	a, token := &fakeAgent{T: t}, filepath.Join(t.TempDir(), "token")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer secret" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	if err := os.WriteFile(token, []byte("\ufeffsecret\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{
		"": "one of the three", "a.csv --cloudwatch": "one of the three", "absent.csv": "no such file", "- --html a.csv": ".html",
		"- --csv --json": "not both", "--cloudwatch --step 90s": "whole minutes", "--cloudwatch --step 1m": "15 days",
		"--prometheus prometheus:9090": "like http://", "--prometheus " + server.URL: "--token-file",
		"--prometheus " + server.URL + " --token-file " + token: "no JSON", "--prometheus " + server.URL + " --days 401": "400",
	} {
		a.fails(a.run("estimate "+args), want)
	}
	a.fails(a.typing("0,1G\n60,2G\n", "estimate", "-"), "its size is not known")
}
