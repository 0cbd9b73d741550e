package input_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"highwater/internal/input"
	"highwater/internal/warehouse"
)

func TestQueryLogsAsPeopleSaveThem(t *testing.T) {
	want := []warehouse.Query{{Arrival: 5 * time.Second, Run: 1500 * time.Millisecond}, {Arrival: 65 * time.Second, Run: 90 * time.Second}}
	for _, text := range []string{
		"arrival_seconds,run_seconds\n5,1.5\n65,90\n",
		"5,1.5\n65,90",
		"65 90\n5 1.5\n",
		"\ufeffRun (s);Arrival (s)\r\n1,5;5\r\n;\r\n90;65\r\n",
		"Queries of 2026-01-05, 2 rows\n\narrival,run\ns,ms\n5,1500\n65,90000\nTotal,91500\n",
		"arrival,duration\n2026-01-05 10:00:05,1.5s\n2026-01-05 10:01:05,1m 30s\n",
		"date,time,duration\n2026-01-05,10:00:05,0:00:01.5\n2026-01-05,10:01:05,0:01:30\n",
		"queryId,createTime,queuedTimeMs,executionTimeMs,sql\n7,1767607205000,9,1500,\"select 1,\n2, " +
			"3\"\n8,1767607265000,9,90000,x\n9,1767607270000,9,,x\n",
		"created,started,end\n10:00:05,10:00:10,10:00:11.5\n10:01:05,10:01:05,10:02:35\n",
		"created,started,end\n10:00:05,10:00:10,10:00:11.5\n10:00:30,,10:00:40\n10:01:05,10:01:05,10:02:35\n10:01:06,10:01:06,\n",
		"arrival,time\n5,1.5\n65,90\n", "start,stop\n5,6.5\n65,155\n", "start,durationms,run_number\n5,1500,1\n65,90000,2\n",
		"2026-01-05 10:00:05,2026-01-05 10:00:06.5\n2026-01-05 10:01:05,2026-01-05 10:02:35\n",
		"created_date,start_time,run,completed\n2026-01-05,2026-01-05 10:00:05,1.5,1\n2026-01-05,2026-01-05 10:01:05,90,0\n",
		"end_time,duration_s\n2026-01-05 10:00:06.5,1.5\n2026-01-05 10:02:35,90\n",
		"sql,start,end\n\"// load\nselect 1\",5,6.5\n\"#standardSQL\nselect 2\",65,155\n",
		"id,sql,start_time,end_time\n1,\"SELECT 1,\n 2 3\n 4 5\",2026-01-05 10:00:05 -0800,2026-01-05 10:00:06.5 -0800\n" +
			"2,x,2026-01-05 10:01:05 -0800,2026-01-05 10:02:35 -0800\n",
		"start,end,execution_time\n5,7,1500\n65,170,90000\n",
		"start,end,execution_time\n5,7,1500000\n65,170,90000000\n",
		"START_TIME,TOTAL_ELAPSED_TIME,COMPILATION_TIME,EXECUTION_TIME\n5,1600,100,1500\n65,90100,100,90000\n",
		"start_time,elapsed_time,queue_time,execution_time\n5,1500000,0,1500000\n65,91000000,1000000,90000000\n",
		"query_id,start_time_utc,total_time_ms,event_completed_admission\nq,5,1500,0\nr,65,90000,15\n",
	} {
		if got, _, err := input.Queries(strings.NewReader(text), input.LogHints{}); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	if got, _, err := input.Queries(strings.NewReader("a,b,c\n1,5,1.5\n2,65,90\n"),
		input.LogHints{Arrival: "B", Run: "3"}); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestFaultyQueryLogsNameTheCause(t *testing.T) {
	const header = "arrival,run\n"
	for text, want := range map[string]string{
		"":                                  "empty",
		header:                              "no row near the top",
		`{"queries": []}`:                   "JSON",
		"1,2,3\n4,5,6\n":                    "--arrival-column",
		"time,used_bytes\n0,1\n60,2\n":      "--run-column",
		header + "0,ten\n5,1\n":             `line 2: "ten" is not a run time`,
		header + "0,1\n5,-1\n":              "line 3: \"-1\" is a negative",
		header + "0,1\nsoon,1\n5,1\n":       `line 3: "soon" is not a time`,
		header + "0,1:30\n":                 "hours or minutes",
		header + "0,1\n5,1,5\n":             "line 3: \"5,1,5\" has more cells",
		header + "0,1\n5,\"1\n6,1\n":        "line 3: a quote is not closed",
		"start,end,run_seconds\n0,2,1500\n": "does not agree",
		header + "0,9999999\n":              "over 7 days",
		header + "0,1\n1767607200,1\n":      "at most 400",
		header + "01/02/2026 10:00:00,1\n":  "day or the month",
		"arrival;run\n0;1.500\n":            "decimals or thousands",
		strings.Repeat("1,1\n", 5_000_002):  "5 million rows",
	} {
		if _, _, err := input.Queries(strings.NewReader(text), input.LogHints{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

func TestAQueryLogIsReadBackWhateverItsStyle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		separator, end := rapid.SampledFrom([]string{",", ";", "\t", " | "}).Draw(t, "separator"),
			rapid.SampledFrom([]string{"\n", "\r\n", "\n\n"}).Draw(t, "end")
		var want []warehouse.Query
		var lines []string
		at := 0
		for _, run := range rapid.SliceOfN(rapid.IntRange(0, 5000), 1, 20).Draw(t, "runs") {
			want = append(want, warehouse.Query{Arrival: time.Duration(at) * time.Second, Run: time.Duration(run) * time.Second})
			lines, at = append(lines, fmt.Sprintf("%d%s%d", at, separator, run)), at+1+run%9
		}
		text := "arrival_seconds" + separator + "run_seconds" + end + strings.Join(rapid.Permutation(lines).Draw(t, "order"), end)
		if got, _, err := input.Queries(strings.NewReader(text), input.LogHints{}); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q: got %v, %v", text, got, err)
		}
	})
}
