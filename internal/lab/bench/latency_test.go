//go:build bench

package bench

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/labtest"
)

const (
	rounds = 9
	// The stand-in's delays.
	createDelay, attachDelay = 1500 * time.Millisecond, 2 * time.Second
)

// bareGrowth waits for the disk with the serial $1, and then runs the three commands and nothing else.
const bareGrowth = `while :; do
	for disk in /sys/block/nvme*n1; do
		read -r serial <"$disk/device/serial" && [ "$serial" = "$1" ] && [ -b "/dev/${disk##*/}" ] && break 2
	done 2>/dev/null
	sleep 0.02
done
lvm vgextend --config 'backup{archive=0 backup=0}' floor "/dev/${disk##*/}"
lvm lvextend --config 'backup{archive=0 backup=0}' -l +100%FREE floor/lv
xfs_growfs -d /floor`

// BenchmarkGrowth takes turns between the agent and the floor, on two mounts of one guest.
func BenchmarkGrowth(b *testing.B) {
	// Jumps this frequent are a rate.
	n := labtest.Start(b, labtest.NVMe(), labtest.Settings("defaults: {strategy: attach, trend_trigger: false}"))
	n.Run("agentctl", "init", "/data", "--size", "200GiB")
	_, device := n.AddDisk(200)
	n.Sh(`vgcreate floor "$1"; lvcreate -y -n lv -l 100%FREE floor; mkfs.xfs -q -K /dev/floor/lv; mkdir /floor; mount /dev/floor/lv /floor`,
		device)
	var agent, floor []float64
	for range rounds {
		time.Sleep(4 * time.Second) // the work after a growth ends, and the next crossing falls anywhere between two samples
		seconds, err := strconv.ParseFloat(strings.TrimSpace(n.Run("lab-writer", "cross", "/data")), 64)
		if err != nil {
			b.Fatal(err)
		}
		agent = append(agent, seconds)
		time.Sleep(4 * time.Second)
		floor = append(floor, growBare(b, n).Seconds())
	}
	b.Logf("agent %.2f\nfloor %.2f\n%s", agent, floor, n.Sh(`agentctl history --json | tr -d ' \n' | grep -o '"steps":[^]]*' | tail -n 2`))
	b.ReportMetric(median(agent), "agent-s")
	b.ReportMetric(median(floor), "floor-s")
	b.ReportMetric(median(agent)/median(floor), "agent/floor")
	b.ReportMetric(0, "ns/op")
}

func growBare(b *testing.B, n *labtest.Node) time.Duration {
	start := time.Now()
	n.Sh("true")
	connecting := time.Since(start)

	start = time.Now()
	v, err := n.Instance.AddVolume(fakeaws.VolumeSpec{SizeGiB: 16, Encrypted: true})
	if err != nil {
		b.Fatal(err)
	}
	n.Sh(bareGrowth, strings.Replace(v.ID, "-", "", 1))
	return createDelay + attachDelay + time.Since(start) - connecting
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
