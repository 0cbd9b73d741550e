package input

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"highwater/internal/table"
)

// export is a tool's file, whose names do not say all that is needed.
type export struct {
	// header has the names by which it is known, in lower case.
	header []string
	// names gives columns the names that a file of our own would have. If only is set, the others are ignored.
	names map[string]string
	only  bool
	// advice follows a refusal.
	advice string
}

func exports() []export {
	const df = `put the time on each row, as in: echo "$(date +%s),$(df -B1 --output=used /data | tail -1)"`
	return []export{
		{ // sysstat
			header: []string{"mbfsused", "mbfsfree"}, names: map[string]string{"mbfsused": "used MiB", "mbfsfree": "free MiB", "interval": "-"},
			advice: "sar prints no dates: export with sadf -d -- -F",
		},
		{header: []string{"filesystem", "used", "use%"}, advice: "to record df, " + df},
		{ // InfluxDB 2
			header: []string{"_time", "_value"},
			names:  map[string]string{"_start": "-", "_stop": "-", "table": "-", "_field": "metric", "_measurement": "-", "result": "-"},
		},
		{header: []string{"query", "group", "time", "value"}, names: map[string]string{"query": "metric"}}, // Datadog
		{ // Snowflake's QUERY_HISTORY
			header: []string{"start_time", "execution_time", "total_elapsed_time"}, only: true,
			names: map[string]string{"start_time": "arrival", "end_time": "end", "execution_time": "run ms"},
		},
		{header: []string{"start_time", "total_elapsed_time"}, names: map[string]string{"total_elapsed_time": "elapsed ms"}},
		{ // Redshift's SYS_QUERY_HISTORY
			header: []string{"start_time", "execution_time", "elapsed_time", "queue_time"}, only: true,
			names: map[string]string{"start_time": "arrival", "end_time": "end", "execution_time": "run us"},
		},
		{ // Impala's impala_query_log
			header: []string{"start_time_utc", "total_time_ms"}, only: true,
			names: map[string]string{"start_time_utc": "arrival", "total_time_ms": "run ms"},
		},
	}
}

// withTable finds a file's header, renames the columns of a known export, and has read go on from there.
func withTable(text, example string, known func(string) bool, read func(*table.Table) error) error {
	t, err := table.Parse(text, known)
	if err != nil {
		return fmt.Errorf("%w: write %s", err, example)
	}
	advice := ""
	for i, name := range t.Names { // a column of row numbers
		if name = strings.ToLower(name); name == "id" || name == "index" || strings.HasPrefix(name, "unnamed:") ||
			i == 0 && name == "" && len(t.Names) > 2 && t.Names[1] != "" && !table.IsDate(t.Sample[0]) && len(t.Sample[0]) < 2 {
			t.Names[i] = table.Ignored
		}
	}
	for _, e := range exports() {
		lacks := func(name string) bool {
			return !slices.ContainsFunc(t.Names, func(have string) bool { return strings.EqualFold(name, have) })
		}
		if !slices.ContainsFunc(e.header, lacks) {
			for i, name := range t.Names {
				if t.Names[i] = cmp.Or(e.names[strings.ToLower(name)], name); e.only && t.Names[i] == name {
					t.Names[i] = table.Ignored
				}
			}
			advice = e.advice
			break
		}
	}
	if err = read(t); err != nil && advice != "" {
		return fmt.Errorf("%w (%s)", err, advice)
	}
	return err
}
