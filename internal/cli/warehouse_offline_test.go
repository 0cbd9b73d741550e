package cli_test

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"highwater/internal/warehouse"
)

const sampleQueries = "../../testdata/queries-day.csv"

func TestWarehouseSize(t *testing.T) {
	a := &fakeAgent{T: t}
	a.prints(a.run("warehouse size --concurrency 20 --json"), 0, `"size": "Medium"`, `"executors": 20`, `"groups": 1`)
	a.prints(a.run("warehouse size --engine Impala --concurrency 7 --hot-data 6TB"), 0,
		"Large: 40 executors a group, and 1 to 3 groups", "decided by --hot-data", "slots: 3")
	a.prints(a.run("warehouse size --query-memory 1TB --executor-memory 512G"), 0, "X-Small")
	a.prints(a.run("warehouse size --disk-bandwidth 15GB/s --scan 100GB --scan-time 20"), 0, "Medium", "decided by --disk-bandwidth")
	for line, text := range map[string]string{
		"--engine oracle": "not an engine", "--hot-data 6": "has no unit", "--cores -1": "--cores", "--scan-time 0": "above zero",
		"--disk-bandwidth 10Gbps": "bits or bytes", "--query-memory 900TB": "a group may have 1000", "big": "one word too many",
	} {
		a.fails(a.run("warehouse size "+line), text)
	}
}

func TestWarehouseSimulate(t *testing.T) {
	a, plot := &fakeAgent{T: t}, filepath.Join(t.TempDir(), "day.svg")
	a.prints(a.run("warehouse simulate "+sampleQueries+" --plot "+plot), 0, "adaptive, aiming at 5 s", "headroom 1", "wait-time 60 s")
	svg, err := os.ReadFile(plot)
	if err != nil || xml.Unmarshal(svg, new(struct{})) != nil || strings.Count(string(svg), "group-hours") != 3 {
		t.Errorf("got %.200s, %v", svg, err)
	}
	line := strings.Fields("warehouse simulate - --json --policy Headroom --slots 1 --max 2 --start-time 30")
	a.prints(a.typing("0,1800\n0,1770\n", line...), 0, `"mean_wait_s": 15,`, `"p95_wait_s": 30,`, `"groups_started": 1,`, `"seconds": 1800,`)
	a.prints(a.typing("0,1\n", "warehouse", "simulate", "-", "--policy", "adaptive", "--wait", "5"), 0, "--wait is for the wait-time policy")
	for flags, text := range map[string]string{
		"--policy fast": "--policy: ", "--min 3 --max 2": "--min: 3 is above", "--target-wait 0": "--target-wait: ",
		"--slots 0": "--slots: ", "--suspend soon": "--suspend: ", "--plot day.csv": "does not end in .svg",
		"--curve day.csv": "--curve: the plot is SVG", "--curve a.svg --plot ./a.svg": "the same file",
		"--cost $80": "is not a cost", "--cost 0": "is not a cost", "--cost NaN": "is not a cost",
	} {
		a.fails(a.run("warehouse simulate "+sampleQueries+" "+flags), text)
	}
}

func TestWarehouseSimulateMatchesACost(t *testing.T) {
	a, curve, log := &fakeAgent{T: t}, filepath.Join(t.TempDir(), "curve.svg"), ""
	for i := range 400 {
		log += fmt.Sprintf("%d,%d\n", i*i*37%3600, 5+i%40)
	}
	var report struct {
		Policies []warehouse.Outcome
		Curve    []warehouse.Point
		Match    warehouse.Match
	}
	read := func(flags ...string) {
		t.Helper()
		r := a.typing(log, append([]string{"warehouse", "simulate", "-", "--json"}, flags...)...)
		if err := json.Unmarshal([]byte(r.out), &report); err != nil {
			t.Fatalf("%v: %+v", err, r)
		}
	}
	read("--cost", "Headroom", "--curve", curve)
	m := report.Match
	if !m.Within || m.Cost != report.Policies[1].GroupHours || m.GroupHours > m.Cost {
		t.Errorf("got %+v against %+v", m, report.Policies[1])
	}
	svg, err := os.ReadFile(curve)
	if err != nil || xml.Unmarshal(svg, new(struct{})) != nil || strings.Count(string(svg), "<polyline") != 3 ||
		strings.Count(string(svg), "groups started") != len(report.Curve)+1 {
		t.Errorf("got %s, %v", svg, err)
	}
	read("--target-wait", fmt.Sprint(m.TargetWait))
	if report.Policies[0].GroupHours != m.GroupHours || report.Policies[0].MeanWait != m.MeanWait {
		t.Errorf("the target that was named gives %+v, not %+v", report.Policies[0], m)
	}
	a.prints(a.typing(log, "warehouse", "simulate", "-", "--cost", "6 group-hours"), 0, "For at most 6.0 group-hours, set target_wait to ")
	a.prints(a.typing(log, "warehouse", "simulate", "-", "--cost", "0.5"), 0, "No target_wait costs as little as 0.5 group-hours")
}
