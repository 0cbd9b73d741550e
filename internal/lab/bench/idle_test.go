//go:build bench

package bench

import (
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

const idleFor = 3 * time.Minute

// disguise mounts XFS from a loop device in a mount namespace of its own, and dresses it as an LV for this
// process alone, since the machine may have no device-mapper. Then it becomes the agent.
const disguise = `cd "$1"; mkdir data bin
truncate -s 20G disk; mkfs.xfs -q disk; mount -o loop disk data
device=$(findmnt -no SOURCE "$1/data"); sys=/sys/class/block/${device##*/}
mount -t tmpfs none /sys/class/block; mkdir -p "$sys/dm"
echo LVM-bench >"$sys/dm/uuid"; echo vg-lv >"$sys/dm/name"; echo 41943040 >"$sys/size"
cat >bin/lvm <<END
#!/bin/sh
echo '{"report":[{"vg":[{"vg_name":"vg","vg_attr":"wz--n-","vg_extent_size":"4194304"}],"pv":[{"pv_name":"$device"}],
"lv":[{"lv_name":"lv","lv_attr":"-wi-ao----","lv_size":"21474836480"}]}]}'
END
chmod +x bin/lvm; echo "mounts: [$1/data]" >agent.yaml
PATH=$1/bin:$PATH exec "$2" --config agent.yaml --state-dir state --run-dir run`

// BenchmarkIdle runs the shipped binary on this machine, with one mount, and reads the kernel's accounts of it.
func BenchmarkIdle(b *testing.B) {
	cloud := fakeaws.New(fakeaws.Options{})
	defer cloud.Close()
	instance := cloud.Launch(fakeaws.InstanceSpec{})
	server := httptest.NewServer(instance)
	defer server.Close()
	dir := b.TempDir()
	cmd := exec.Command("unshare", "--mount", "sh", "-ec", disguise, "sh",
		dir, filepath.Join(os.Getenv("HIGHWATER_LAB_BIN"), "highwater-agent"))
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "AWS_ENDPOINT_URL=" + server.URL, "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + server.URL}
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	defer func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	}()
	time.Sleep(15 * time.Second)

	proc := fmt.Sprint("/proc/", cmd.Process.Pid)
	cpu, faults, calls := cpuTime(b, proc), childFaults(b, proc), total(instance.Calls())+instance.MetadataCalls()
	time.Sleep(idleFor)
	b.ReportMetric(100*(cpuTime(b, proc)-cpu).Seconds()/idleFor.Seconds(), "%-of-a-core")
	b.ReportMetric(float64(childFaults(b, proc)-faults), "child-page-faults")
	b.ReportMetric(float64(total(instance.Calls())+instance.MetadataCalls()-calls), "calls")
	var pages, resident int
	scan(b, read(b, proc+"/statm"), &pages, &resident)
	b.ReportMetric(float64(resident*os.Getpagesize())/api.MiB, "resident-MiB")
	b.ReportMetric(0, "ns/op")

	s, err := api.NewLocal(filepath.Join(dir, "run", "agent.sock")).Status(b.Context())
	if err != nil || len(s.Mounts) != 1 || s.Mounts[0].Usage == nil || s.Worst() != api.Info {
		b.Fatalf("the agent was not watching in peace: %+v, %v", s, err)
	}
}

// cpuTime is the scheduler's count over all threads, which is finer than the ticks in stat.
func cpuTime(b *testing.B, proc string) (sum time.Duration) {
	threads, _ := filepath.Glob(proc + "/task/*/schedstat")
	if len(threads) == 0 {
		b.Fatal("the kernel keeps no schedstat")
	}
	for _, path := range threads {
		var nanoseconds int64
		scan(b, read(b, path), &nanoseconds)
		sum += time.Duration(nanoseconds)
	}
	return sum
}

// childFaults rises with every child process, however short.
func childFaults(b *testing.B, proc string) (faults int) {
	scan(b, strings.Fields(read(b, proc+"/stat"))[10], &faults)
	return faults
}

func read(b *testing.B, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		b.Fatal(err)
	}
	return string(text)
}

func scan(b *testing.B, text string, into ...any) {
	if _, err := fmt.Sscan(text, into...); err != nil {
		b.Fatal(err)
	}
}

func total(calls map[string]int) (sum int) {
	for _, n := range calls {
		sum += n
	}
	return sum
}
