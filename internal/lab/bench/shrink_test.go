//go:build bench

package bench

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/labtest"
)

// BenchmarkShrinkTime replaces a volume of 120 GiB with a smaller one, which takes every step of a shrink.
func BenchmarkShrinkTime(b *testing.B) {
	const speed = 125 * api.MiB // that of a default gp3
	for _, c := range []struct{ filesystem, to string }{{"xfs", "4GiB"}, {"ext4", "25GiB"}} {
		b.Run(c.filesystem+" to "+c.to, func(b *testing.B) {
			n := labtest.Start(b, labtest.Throttled(speed), labtest.Settings("defaults: {min_free: 0}"))
			n.Patience = 15 * time.Minute
			n.Run("agentctl", "init", "/data", "--size", "120GiB", "--fs", c.filesystem, "--shrink")
			began := time.Now()
			b.Log(n.Run("agentctl", "shrink", "/data", "--to", c.to))
			took := time.Since(began).Seconds()
			// All that was written to the one volume that is left.
			stat := strings.Fields(n.Sh(`cat /sys/block/$(pvs --noheadings -o pv_name | sed 's|.*/||; s/ //g')/stat`))
			sectors, err := strconv.ParseFloat(stat[6], 64)
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(sectors*512/api.GiB, "GiB-moved")
			b.ReportMetric(took, "s")
			b.ReportMetric(took/(sectors*512/speed), "×copying")
		})
	}
}
