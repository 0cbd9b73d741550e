package input_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"highwater/internal/api"
	"highwater/internal/input"
	"highwater/internal/replay"
)

// hints are the flags of agentctl replay.
type hints struct {
	input.Hints
	Series string
	Given  int64
}

func loadDisk(r io.Reader, h hints) (input.Disk, input.Account, error) {
	var set input.Set
	if err := set.ReadFile("file", r, h.Hints); err != nil {
		return input.Disk{}, set.Account, err
	}
	disk, err := set.One(h.Series, h.Given)
	return disk, set.Account, err
}

func load(r io.Reader, h hints) (replay.Trace, []string, error) {
	disk, account, err := loadDisk(r, h)
	if !strings.HasSuffix(account.Read, "none.") {
		account.Notes = append(account.Notes, account.Read)
	}
	return disk.Trace, account.Notes, err
}

func read(r io.Reader) (replay.Trace, error) {
	trace, _, err := load(r, hints{})
	return trace, err
}

func matrix(series ...string) string {
	return `{"status":"success","data":{"resultType":"matrix","result":[` + strings.Join(series, ",") + `]}}`
}

const (
	dataSeries = `{"metric":{"mountpoint":"/data"},"values":[[1767225600.5,"1073741824"],[1767225630,"NaN"],[1767225660.5,"1.610612736e9"]]}`
	rootSeries = `{"metric":{"mountpoint":"/"},"values":[[1767225600,"5"],[1767225660,"6"]]}`
)

// reads checks for the one trace that every spelling in these tests stands for.
func reads(t *testing.T, text string, h hints) (notes string) {
	t.Helper()
	got, list, err := load(strings.NewReader(text), h)
	if want := (replay.Trace{{At: 0, Used: api.GiB}, {At: 60, Used: 1.5 * api.GiB}}); err != nil || !slices.Equal(got, want) {
		t.Errorf("%q: got %v, %v", text, got, err)
	}
	return strings.Join(list, "\n")
}

func TestSpellingsOfOneTrace(t *testing.T) {
	for _, text := range []string{
		"0,1073741824\r60,1610612736",
		"1767225600000,1G\n1767225660000,1.5g\n",
		"1767225600000000000,1Gi\n1767225660000000000,1536 MiB\n",
		"2026-01-01T01:00:00+01:00,1GiB\n2026-01-01t00:01:00z,1.5GiB\n",
		"time used (GiB)\n2026-01-01 00:00:00   1\n2026-01-01 00:01:00 \t 1.5\n",
		"2026-01-01 00:00:00 UTC 1 GiB\n2026-01-01 00:01:00 UTC 1,5 GiB\n",
		"Thu Jan  1 00:00:00 UTC 2026,1G\nThu Jan  1 00:01:00 UTC 2026,1.5G\n",
		"20260101000000,1G\n20260101000100,1.5G\n",
		"Datum;Belegt [MiB]\n31.01.2026 10:00;1.024,0\n31.01.2026 10:01;1.536\n",
		"when,used_gib\n1/12/2026 11:59:30 PM,1\n1/13/2026 12:00:30 AM,1.5\n",
		"date,time,usedGiB\n2026-01-01,23:59:30,1\n2026-01-02,00:00:30,1.5\n",
		"minutes,used_gi_b\n5,1.000\n6,1.500\n",
		"time,used\nms,KiB\n0,1048576\n60000,1572864\n",
		"# seconds, used (GiB)\n0, 1 # start\n# a remark\n60, 1.5\n",
		"Exported;2026-01-05;12:00\n\nTIME;USED BYTES\n0;1 073 741 824\n60;1'610'612'736\n;\nTotal;5\n",
		"sep=,\n\"Time\",\"/data\"\n0,\"1,073,741,824\"\n60,\"1,610,612,736\"\n",
		"host,used_bytes,size_bytes,used %,timestamp\na,1073741824,9000000000,12,100\na,1610612736,9000000000,18,160\n",
		"time 1K-blocks Used Available Use%\n0 4194304 1048576 3145728 25%\n60 4194304 1572864 2621440 38%\n",
		"| time | used |\n|---|---|\n| 0:00:00 | 1 GiB |\n| 0:01:00 | 1.5 GiB |\n",
		"time,used,remark\n0,1G,\"two\nlines\"\n0,1G,\n30,,\ntime,used,remark\n60,1.5G,5\" disk\n",
		"time,used\n-30,NaN\n0,1G\n60,1.5G\n",
		"\ufeff" + matrix(dataSeries),
		"[" + dataSeries + "]",
	} {
		reads(t, text, hints{})
	}
}

func TestHints(t *testing.T) {
	reads(t, "0,9,1\n60,9,1.5\n", hints{Hints: input.Hints{Used: "3", Unit: "gib"}})
	reads(t, "time,/a,/B\n0,9G,1G\n60,9G,1.5G\n", hints{Hints: input.Hints{Used: "/b"}})
	reads(t, "a,b,c\n7,1,0\n8,1.5,1\n", hints{Hints: input.Hints{Time: "c", TimeUnit: "min", Used: "b", Unit: "G"}})
	reads(t, "time,a,b\n0,3G,4G\n60,2.5G,4G\n", hints{Hints: input.Hints{Free: "a", Size: "b"}})
	reads(t, "time,a,b\n0,1,50\n60,1,75\n", hints{Hints: input.Hints{Percent: "b"}, Given: 2 * api.GiB})
	reads(t, "time,role,used\n0,db,1G\n0,web,9G\n60,db,1.5G\n60,web,9G\n", hints{Hints: input.Hints{Names: "role"}, Series: "db"})
	for _, series := range []string{"2", "/data", "mountpoint=/data", `{mountpoint="/data"}`} {
		reads(t, matrix(rootSeries, dataSeries), hints{Series: series})
	}
}

// Each file has the shape of a tool's export, and stands for 50 GiB and then 650 GiB.
func TestExports(t *testing.T) {
	const a, b, hour, day = "53687091200", "697932185600", 3600, 86400
	const df = "Filesystem 1K-blocks Used Available Use% Mounted on\n"
	for text, want := range map[string]struct{ seconds, gib float64 }{
		"date,used\n20260131," + a + "\n20260201," + b:                                     {day, 0},
		"202601312300\t" + a + "\t/data\n202602010000\t" + b + "\t/data":                   {hour, 0},
		"Date,Host,Used (GiB),Free (GiB)\n46023.5,w 1,50.0,950.0\n46024.5,w 1,650.0,350.0": {day, 1000},
		`"Time","/srv/kb used"` + "\n0," + a + "\n3600," + b:                               {hour, 0},
		"step\tmin_ram_free_MB\tdisk_used_GB\n0\t9000\t50\n3600\t20\t650":                  {hour, 0},
		"time,size_gib,avail_gib\n0,800,750\n3600,1000,350":                                {hour, 1000},
		"time,capacity,use %\n0,1000G,5\n3600,1000G,65":                                    {hour, 1000},
		"# hostname;interval;timestamp;FILESYSTEM;MBfsfree;MBfsused;%fsused;Ifree;Iused\n" +
			"w;3600;2026-01-13 00:00:00 UTC;/dev/sdb;972800;51200;5.00;9;9\n" +
			"w;3600;2026-01-13 01:00:00 UTC;/dev/sdb;358400;665600;65.00;9;9": {hour, 1000},
		"#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,long,string\n,result,table,_start,_time,_value,_field\n" +
			",,0,2026-01-01T00:00:00Z,2026-01-13T00:00:00Z," + a + ",used\n,,0,2026-01-01T00:00:00Z,2026-01-14T00:00:00Z," + b + ",used\n" +
			",,1,2026-01-01T00:00:00Z,2026-01-13T00:00:00Z,1073741824000,total": {day, 1000},
		"2026-01-13 00:00:00 " + df + "2026-01-13 00:00:00 /dev/sdb 1048576000 52428800 996147200 5% /data\n" +
			"2026-01-13 01:00:00 " + df + "2026-01-13 01:00:00 /dev/sdb 1048576000 681574400 367001600 65% /data": {hour, 1000},
		`{"MetricDataResults": [{"Label": "disk_used", "Timestamps": ["2026-01-14T00:00:00+00:00", "2026-01-13T00:00:00+00:00"], ` +
			`"Values": [` + b + `.0, ` + a + `.0]}]}`: {day, 0},
		"time,used\n2026-03-08 01:30:00 America/New_York,50G\n2026-03-08 03:30:00 America/New_York,650G": {hour, 0},
	} {
		for _, text := range []string{text, "\ufeff" + strings.ReplaceAll(text+"\n\n", "\n", "\r\n")} {
			disk, account, err := loadDisk(strings.NewReader(text), hints{})
			if trace := (replay.Trace{{Used: 50 * api.GiB}, {At: want.seconds, Used: 650 * api.GiB}}); err != nil ||
				!slices.Equal(disk.Trace, trace) || disk.Size != int64(want.gib*api.GiB) || !strings.HasPrefix(account.Read, "Took ") {
				t.Errorf("%q: got %+v, %+v, %v", text, disk, account, err)
			}
		}
	}
}

// Under each header, rows of 1 GiB and 1.5 GiB a minute apart either read right or are refused for the reason given.
func TestNames(t *testing.T) {
	const bytes, gib = "0,1073741824\n60,1610612736", "0,1\n60,1.5"
	for _, text := range []string{
		"time,size\n" + bytes, "time,Space in use\n" + bytes, "time,i-0abc\n" + bytes, "time,mem-worker-1 used\n" + bytes,
		"time,worker-m\n" + bytes, "time,node\n" + bytes, "time,Used on G:\n" + bytes, "time,used/GB\n" + gib, "time,used\n(s),[GB]\n" + gib,
		`time,"fs_size_bytes{a=""b""} - fs_avail_bytes{a=""b""}"` + "\n" + bytes, "time/min,used\n0,1G\n1,1.5G",
		"# time,used_gb\n# host,a\n" + gib, "Disk usage,Time range: an hour\nTime,Value (GB)\n" + gib + "\n2 rows selected.",
		",time,size_bytes\n0,0,1073741824\n1,60,1610612736", "clock,value,ns\n0,1G,7\n60,1.5G,9",
		"time,used,uptime\n0,1G,1:00:00\n60,1.5G,9:00:00",
		"time,bytes,pct\n0,1G,10\n60,1.5G,15", "time,used_gb,total,total_written\n0,1,9,5\n60,1.5,9,x", "Zeit;Größe;Frei\n0;2G;1G\n60;2G;0,5G",
		"Time,Date,Used\n23:59:30,2026-01-01,1G\n00:00:30,2026-01-02,1.5G", "time,Average,Unit\n0,1,Gigabytes\n60,1.5,Gigabytes",
		"time,host,used\n0,a,1G\n60,,1.5G", "time,metric,value\n0,used_gb,1\n60,used_gb,1.5",
		matrix(`{"metric":{"__name__":"node_filesystem_readonly"},"values":[[0,"0"],[60,"0"]]}`,
			`{"metric":{"__name__":"node_filesystem_size_bytes"},"values":[[0,"2147483648"]]}`,
			`{"metric":{"__name__":"node_filesystem_avail_bytes"},"values":[[0,"1073741824"],[60,"536870912"]]}`),
	} {
		reads(t, text, hints{})
	}
	for text, want := range map[string]string{
		"time,used,used\n0,1,2\n60,1,2": "both", "time,sda.used,sdb.used\n0,1,2\n60,1,2": "2 series", "time,a,b\n0,1,2\n60,1,2": "--column",
		"time,size,percent\n0,1G,10\n60,2G,20\n120,3G,30": "keeps changing",
		"time,/data:avail\n" + bytes:                      "free space", "time,vfs.fs.size[/data;free]\n" + bytes: "free space",
		`time,"{__name__=""node_filesystem_avail_bytes""}"` + "\n" + bytes: "free space",
		"time size used avail\n0 9G 1G 8G\n60 9G 8G":                       "fewer cells",
		"time,used\n12:55 noon,1G\n1:55 pm,1G":                             "is not a time",
	} {
		if got, err := read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v, want %q", text, got, err, want)
		}
	}
}

func TestSeriesOfSeveralFilesJoinIntoDisks(t *testing.T) {
	var set input.Set
	for _, text := range []string{
		"time,host,mount,used\n60,a,/data,2G\n120,a,/data,3G\n0,b,/data,1G\n60,b,/data,1G",
		"time,host,mount,used\n0,a,/data,1G\n60,a,/data,2G",
		"time,host,mount,size\n0,a,/data,9G",
		"time,c used,c size,d used,d size\n0,1G,7G,2G,8G\n60,1G,7G,2G,8G",
	} {
		if err := set.ReadFile("file", strings.NewReader(text), input.Hints{}); err != nil {
			t.Fatal(text, err)
		}
	}
	var got []string
	for _, d := range set.Disks(5 * api.GiB) {
		got = append(got, fmt.Sprintln(d.Name, len(d.Trace), d.Size/api.GiB, d.Fault))
	}
	if want := "a /data 3 9 <nil>\nb /data 2 5 <nil>\nc 2 7 <nil>\nd 2 8 <nil>\n"; strings.Join(got, "") != want {
		t.Errorf("got %q", got)
	}
}

func TestAssumptionsAreSaid(t *testing.T) {
	for text, want := range map[string]string{
		"0,1GB\n60,1.5GB\n":              "powers of 1,024",
		"0,1G\n30,n/a\n60,1.5G\n":        "Left out: 1 without a value",
		"0,1G\n60,1.5G\nSum,2.5G\n":      "Left out: 1 below the last time",
		"time,used\n0,20\n60,30\n":       "--unit",
		rowsEvery(60, 20) + "90000,1G\n": "longest gap",
	} {
		if _, notes, err := load(strings.NewReader(text), hints{}); err != nil ||
			len(notes) != 1 || !strings.Contains(notes[0], want) {
			t.Errorf("%q: got %q, %v, want %q", text, notes, err, want)
		}
	}
	if notes := reads(t, "0,1GiB\n60,1.5GiB\n", hints{}); notes != "" {
		t.Errorf("a plain file got %q", notes)
	}
}

func rowsEvery(seconds, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "%d,1G\n", i*seconds)
	}
	return text.String()
}

func TestRefusalsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		" \n":              "empty",
		"\x1f\x8b\x08\x00": "not text",
		"time,used\n":      "no row",
		"0,1G\n":           "at least two",
		"0,1G\n0,1G\n":     "different times",

		"time,used\n0,lots\n1,1G\n2,1G\n":                             `line 2: "lots" is not a size`,
		"time,used\nsoon,1G\n1,1G\n2,1G\n":                            `line 2: "soon" is not a time`,
		"0,1G\n2026-13-45,1G\n":                                       `line 2: "2026-13-45" is not a time`,
		"0,1G\n1,-1G\n":                                               `line 2: "-1G" is negative`,
		"0,1G\n1,1e30\n":                                              "1 PiB",
		"0,20G\n1,21\n":                                               `line 2: "21" has no unit`,
		"time;used GiB\n0;1.234\n1;1.235\n":                           `line 2: "1.234" could have decimals or thousands`,
		"0;1,5G\n1;1.5G\n":                                            "use one style",
		"01/02/2026,1G\n01/03/2026,2G\n":                              `line 1: "01/02/2026" could have the day or the month first`,
		"time,used\n0,1,073,741\n":                                    "line 2: \"0,1,073,741\" has more cells",
		"time,used\n46023.5,1G\n46023.6,2G\n":                         "spreadsheet's date",
		"0,5,6\n1,5,6\n":                                              "--column",
		"time,used %\n0,5\n1,6\n":                                     "not the space in use",
		"time,free_bytes\n0,5\n1,6\n":                                 "not the space in use",
		"time,Inodes,IUsed,IFree,IUse%\n0,9,1,8,11%\n1,9,2,7,22%":     "inodes",
		"time,used,size\n0,5G,9\n1,6G,9\n":                            "does not fit a disk of",
		"time,ts,used\n0,5,1G\n1,6,1G\n":                              "--time-column",
		"time,used\n2026-03-08 01:30 EST,1G\n2026-03-08 03:30 EDT,1G": "is not a time",
		"query,group,time,value\navg:system.disk.free{host:a},/data,0,5\navg:system.disk.free{host:a},/data,1,6":      "is the free space",
		"Tue Jan 13 00:00:00 UTC 2026\nFilesystem 1K-blocks Used Available Use% Mounted on\n/dev/sdb 9 5 4 56% /data": "put the time on each row",
		"22:00:00 MBfsfree MBfsused\n22:00:01 9 1\n23:00:01 9 1\n00:00:01 9 1\n01:00:01 9 1":                          "sadf",
		"0,1G\n0,2G\n":                               "line 2 has the time of line 1",
		"0,1G\n20,1G\n10,1G\n30,1G\n":                "line 3 is out of order",
		"0,1G\n40000000,1G\n":                        "at most 400",
		"1e308h,1G\n1e307h,1G\n":                     "at most 400",
		"0,1G,a\n1,1G,b\n2,1G,\"c\n3,1G,d\n4,9G,e\n": "line 3: a quote is not closed",
		`{"status":"error","error":"parse error"}`:   "parse error",
		`{"data":{"resultType":"vector"}}`:           "query_range",
		`{"points":[1]}`:                             "query_range",
		"{\n\"status\":":                             "line 2",
		matrix():                                     "no series",
		matrix(rootSeries, dataSeries):               `2: mountpoint="/data"`,
		matrix(`{"values":[[1,"many"]]}`):            "many",
		matrix(`{"values":[[1,"NaN"],[2,"+Inf"]]}`):  "at least two",
		matrix(`{"metric":{"__name__":"node_filesystem_avail_bytes"},"values":[]}`): "not the space in use",
		matrix(`{"metric":{"__name__":"node_filesystem_size_bytes"},"values":[]}`):  "only of its size",
	} {
		if got, err := read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v, want %q", text, got, err, want)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestLimits(t *testing.T) {
	if _, err := read(strings.NewReader(strings.Repeat("0,0\n", input.MaxRows+1))); !errors.Is(err, input.ErrTooLarge) {
		t.Errorf("too many rows: got %v", err)
	}
	if _, err := read(endless{}); !errors.Is(err, input.ErrTooLarge) {
		t.Errorf("endless input: got %v", err)
	}
}

func TestAnyExportReadsBack(t *testing.T) {
	start := time.Date(2026, 1, 31, 23, 0, 0, 0, time.UTC)
	rapid.Check(t, func(t *rapid.T) {
		pick := func(label string, from ...string) string { return rapid.SampledFrom(from).Draw(t, label) }
		separator, clock, size := pick("separator", ",", ";", "\t", "|", " "), pick("clock",
			"s", "unix", "ms", time.RFC3339, time.DateTime), pick("size", "bytes", "cell", "header")
		quoted, comma, extra := rapid.Bool().Draw(t, "quoted"), rapid.Bool().Draw(t, "decimal comma"), rapid.Bool().Draw(t, "extra")
		join := func(cells ...string) string {
			if !extra {
				cells = cells[:2]
			}
			if quoted {
				return `"` + strings.Join(cells, `"`+separator+`"`) + `"`
			}
			return strings.Join(cells, separator)
		}
		var want replay.Trace
		var lines []string
		at := 0
		for _, quarters := range rapid.SliceOfN(rapid.Int64Range(0, 40000), 2, 30).Draw(t, "use") {
			want = append(want, replay.Point{At: float64(at), Used: quarters * api.GiB / 4})
			when, gib := start.Add(time.Duration(at)*time.Second), fmt.Sprintf("%.2f", float64(quarters)/4)
			if comma && (quoted || separator != ",") {
				gib = strings.Replace(gib, ".", ",", 1)
			}
			times := map[string]string{clock: when.Format(clock)}
			times["s"], times["unix"], times["ms"] = strconv.Itoa(at), fmt.Sprint(when.Unix()), fmt.Sprint(when.UnixMilli())
			sizes := map[string]string{"bytes": fmt.Sprint(quarters * api.GiB / 4), "cell": gib + " GiB", "header": gib}
			lines = append(lines, join(times[clock], sizes[size], "worker")+pick("after", "", "", "\n", "\n# checked"))
			at += rapid.IntRange(1, 100000).Draw(t, "step")
		}
		if rapid.Bool().Draw(t, "newest first") {
			slices.Reverse(lines)
		}
		if size == "header" {
			lines = slices.Insert(lines, 0, join("Time", "Used (GiB)", "Host"))
		} else if rapid.Bool().Draw(t, "header") {
			lines = slices.Insert(lines, 0, join("TIMESTAMP", "USED", "HOST"))
		}
		text := pick("top", "", "\ufeff", "Disk report\n\n", "sep="+separator+"\n") + strings.Join(lines, "\n")
		text = strings.ReplaceAll(text, "\n", pick("newline", "\n", "\r\n"))
		if rapid.Bool().Draw(t, "UTF-16") {
			text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.TrimPrefix(text, "\ufeff"))
		}
		if got, err := read(strings.NewReader(text)); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q: got %v, %v, want %v", text, got, err, want)
		}
	})
}

func TestAnyTextGivesASoundTraceOrAnError(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"0", "1", "234", "1e308", "-", ",", ";", ".", " ", "\t", "\n", "\n", "\"", "#", "G", "h",
		":", "(", "time", "used", "2026-01-02", "1/2/2026", "NaN", "\xff", "\n5,6", "\n7,8",
	})
	rapid.Check(t, func(t *rapid.T) {
		for _, parts := range rapid.SliceOfN(rapid.SliceOfN(pieces, 0, 20), 20, 20).Draw(t, "files") {
			text := strings.Join(parts, "")
			trace, err := read(strings.NewReader(text))
			if err == nil && (len(trace) < 2 || trace[0].At != 0 || trace.Seconds() > input.MaxDays*86400) {
				t.Fatalf("%q: got %v", text, trace)
			}
			for i, p := range trace {
				if p.Used < 0 || i > 0 && !(p.At > trace[i-1].At) {
					t.Fatalf("%q: got %v", text, trace)
				}
			}
		}
	})
}

func FuzzRead(f *testing.F) {
	for _, text := range []string{"time,used\n0,1G\n60,2G", "arrival;run\n1.2.2026 10:00 PM;1,5", "a b\n1 \"2\n3\" 4", matrix(dataSeries)} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		trace, err := read(strings.NewReader(text))
		for i := 1; err == nil && i < max(2, len(trace)); i++ {
			if !(trace[i].At > trace[i-1].At) || trace[i].Used < 0 {
				t.Fatalf("got %v", trace)
			}
		}
		queries, _, _ := input.Queries(strings.NewReader(text), input.LogHints{})
		for i, q := range queries {
			if q.Run < 0 || q.Arrival < queries[max(0, i-1)].Arrival || q.Arrival < 0 {
				t.Fatalf("got %v", queries)
			}
		}
	})
}
