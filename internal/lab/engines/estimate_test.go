//go:build engines

package engines

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/cli"
	"highwater/internal/estimate"
)

// Eight days by the minute are more points than Prometheus gives at once.
func TestEstimateFromPrometheus(t *testing.T) {
	t.Parallel()
	dir, address, now := t.TempDir(), "127.0.0.1:"+freePort(), time.Now().Truncate(time.Minute).Unix()
	var samples strings.Builder
	for _, metric := range []string{"size", "avail"} {
		for _, disk := range []string{
			`mountpoint="/data",fstype="xfs"`, `mountpoint="/mnt/bound",fstype="xfs"`, `mountpoint="/run",fstype="tmpfs"`,
		} {
			for minute := int64(8 * 24 * 60); minute >= 0; minute-- {
				gib := map[string]int64{"size": 2048, "avail": 2048 - 310}[metric]
				if metric == "avail" && minute == 1234 {
					gib = 2048 - 315
				}
				fmt.Fprintf(&samples, "node_filesystem_%s_bytes{instance=\"w1:9100\",job=\"node\",device=\"/dev/sdb\",pod=\"p%d\",%s} %d %d\n",
					metric, minute/5000, disk, gib*api.GiB, now-60*minute)
			}
		}
	}
	passes(t, "", installed(t, "debian-prometheus/usr/bin/promtool"), "tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=400h",
		write(dir, "samples", samples.String()+"# EOF\n"), filepath.Join(dir, "data"))
	write(dir, "prometheus.yml", "")
	launch(t, dir, nil, installed(t, "prometheus/bin/prometheus"), "--web.listen-address="+address)
	run := func(flags string) (e estimate.Estimate, failure string) {
		var out, errOut bytes.Buffer
		if cli.Run(t.Context(), "", strings.Fields("agentctl estimate --json --prometheus http://"+address+" "+flags), nil, &out, &errOut) == 0 {
			check(t, json.Unmarshal(out.Bytes(), &e))
		}
		return e, errOut.String()
	}
	await(t, "an answer", func() bool { _, failure := run("--days 1"); return failure == "" })
	for _, flags := range []string{"", "--step 1m --days 8", `--match job="node"`} {
		e, failure := run(flags)
		if len(e.Disks) != 1 || len(e.LeftOut) != 1 || e.Total.Today != 163.84 || e.Total.Growing < 29.36 || e.Total.Growing > 31 ||
			e.Disks[0].Peak != 315*api.GiB || e.Disks[0].Name != "w1:9100 /data" || e.Seconds < 7.9*86400 {
			t.Errorf("%s: got %+v, %s", flags, e, failure)
		}
	}
	for flags, want := range map[string]string{`--match job="none"`: "no node_filesystem_size_bytes", "--match job=": "parse error"} {
		if _, failure := run(flags); !strings.Contains(failure, want) {
			t.Errorf("%s: got %q", flags, failure)
		}
	}
}
