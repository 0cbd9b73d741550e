package warehouse_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"highwater/internal/warehouse"
)

func TestSizing(t *testing.T) {
	const gb, tb = 1 << 30, 1 << 40
	for _, c := range []struct {
		needs      warehouse.Needs
		want, note string
	}{
		{warehouse.Needs{}, "X-Small 2×1, 0 for ", ""},
		{warehouse.Needs{Concurrency: 20}, "Medium 20×1, 20 for concurrency", ""},
		{warehouse.Needs{Concurrency: 100}, "Large 40×3, 40 for concurrency", ""},
		{warehouse.Needs{Engine: "impala", Concurrency: 20}, "X-Small 2×7, 0 for ", ""},
		{warehouse.Needs{Engine: "impala-legacy", Concurrency: 20}, "X-Small 2×2, 0 for ", ""},
		{warehouse.Needs{HotData: 4 * tb}, "Medium 20×1, 20 for hot-data", ""},
		{warehouse.Needs{HotData: 6 * tb, Concurrency: 20}, "Large 40×1, 30 for hot-data", "Medium would do with a lower hit rate"},
		{warehouse.Needs{Scan: 100 * gb, ScanTime: 20 * time.Second}, "Small 10×1, 5 for scan", "One executor would take at least 1m29s"},
		{warehouse.Needs{QueryMemory: 257 * gb}, "Small 10×1, 3 for query-memory", ""},
		{warehouse.Needs{QueryMemory: 6 * tb}, "Custom 48×1, 48 for query-memory", ""},
		{warehouse.Needs{Cores: 161, DiskBandwidth: 5 * gb}, "Medium 20×1, 11 for cores", ""},
	} {
		a, err := warehouse.Recommend(c.needs, warehouse.DefaultExecutor())
		got := fmt.Sprintf("%s %d×%d, %d for %s", a.Size, a.Executors, a.Groups, a.Needed, a.DecidedBy)
		if err != nil || got != c.want || !strings.Contains(strings.Join(a.Notes, " "), c.note) {
			t.Errorf("%+v: got %s, %q, %v", c, got, a.Notes, err)
		}
	}
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int{"X-Small": 2, "xsmall": 2, "LARGE": 40, "7": 7, "0": 0, "huge": 0} {
		if got, err := warehouse.ParseSize(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
}
