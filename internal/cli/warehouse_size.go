package cli

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/internal/api"
	"highwater/internal/warehouse"
)

func warehouseSize() *cli.Command {
	const needs, shape = "1. The workload; each is optional", "2. One executor"
	e := warehouse.DefaultExecutor()
	size := func(n float64) string { return api.Size(n).String() }
	return &cli.Command{
		Name: "size", Usage: "recommend a size and a range of groups; needs no server",
		Description: "A query runs in one group, so every need but concurrency is asked of each group. GB means GiB.",
		Flags: []cli.Flag{
			&cli.StringFlag{
				Category: needs, Name: "engine", Usage: "the engine's `NAME`: hive, impala, impala-legacy, trino or tajo", DefaultText: "hive",
			},
			&cli.StringFlag{Category: needs, Name: "concurrency", Usage: "the `NUMBER` of queries at once, at the peak"},
			&cli.StringFlag{Category: needs, Name: "query-memory", Usage: "the `SIZE` of memory that the largest query takes"},
			&cli.StringFlag{Category: needs, Name: "hot-data", Usage: "the `SIZE` of the data that should stay in cache"},
			&cli.StringFlag{Category: needs, Name: "cores", Usage: "the `NUMBER` of cores that a group needs"},
			&cli.StringFlag{Category: needs, Name: "disk-bandwidth", Usage: "the `RATE` of local disk that a group needs, such as 5GB/s"},
			&cli.StringFlag{Category: needs, Name: "scan", Usage: "the `SIZE` of the largest scan from S3"},
			&cli.StringFlag{Category: needs, Name: "scan-time", Usage: "the `TIME` that this scan may take"},
			&cli.StringFlag{Category: needs, Name: "slots", Usage: "the `NUMBER` of queries that a group runs at once", DefaultText: "the engine's"},
			&cli.StringFlag{Category: shape, Name: "executor-cores", Usage: "its `NUMBER` of cores", DefaultText: fmt.Sprint(e.Cores)},
			&cli.StringFlag{Category: shape, Name: "executor-memory", Usage: "its memory's `SIZE`", DefaultText: size(e.Memory)},
			&cli.StringFlag{Category: shape, Name: "executor-cache", Usage: "its cache's `SIZE`", DefaultText: "204.8 GiB, or 4 TiB in 20"},
			&cli.StringFlag{Category: shape, Name: "executor-disk-bandwidth", Usage: "its local disks' `RATE`", DefaultText: "1000 MiB/s"},
			&cli.StringFlag{Category: shape, Name: "executor-scan-rate", Usage: "its best `RATE` from S3", DefaultText: "1156 MiB/s"},
		},
		Action: runWarehouseSize,
	}
}

func runWarehouseSize(c *cli.Context) error {
	if c.Args().Present() {
		return usageError(c, fmt.Errorf("%q is one word too many", c.Args().First()), false)
	}
	f, e := &flagReader{c: c}, warehouse.DefaultExecutor()
	n := warehouse.Needs{Engine: strings.ToLower(strings.TrimSpace(c.String("engine")))}
	if n.Engine == "hiveserver2" {
		n.Engine = "hive"
	}
	f.count("concurrency", &n.Concurrency, 1)
	f.count("cores", &n.Cores, 1)
	f.count("slots", &n.Slots, 1)
	f.size("query-memory", &n.QueryMemory)
	f.size("hot-data", &n.HotData)
	f.rate("disk-bandwidth", &n.DiskBandwidth)
	f.size("scan", &n.Scan)
	if f.time("scan-time", &n.ScanTime); c.IsSet("scan-time") && n.ScanTime == 0 {
		f.fail("scan-time", errors.New("the time must be above zero"))
	}
	f.count("executor-cores", &e.Cores, 1)
	f.size("executor-memory", &e.Memory)
	f.size("executor-cache", &e.Cache)
	f.rate("executor-disk-bandwidth", &e.DiskBandwidth)
	f.rate("executor-scan-rate", &e.ScanRate)
	if f.err != nil {
		return f.err
	}
	advice, err := warehouse.Recommend(n, e)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(c, advice)
	}
	return printAdvice(c.App.Writer, advice)
}

func (f *flagReader) size(name string, into *float64) { f.bytes(name, f.c.String(name), into) }

func (f *flagReader) rate(name string, into *float64) {
	text := strings.TrimSpace(f.c.String(name))
	if regexp.MustCompile(`[KMGT](b|bit)(ps|/s)$`).MatchString(text) {
		f.fail(name, fmt.Errorf("%q could be bits or bytes: give bytes, like 500MB/s", text))
	}
	f.bytes(name, regexp.MustCompile(`(?i) ?(/ ?s|/ ?sec|ps)$`).ReplaceAllString(text, ""), into)
}

func (f *flagReader) bytes(name, text string, into *float64) {
	if !f.c.IsSet(name) {
		return
	}
	size, err := api.ParseSize(text)
	if err == nil && size == 0 {
		err = errors.New("it must be above zero")
	}
	f.fail(name, err)
	*into = float64(size)
}

func printAdvice(w io.Writer, a warehouse.Advice) error {
	groups := "1 group"
	if a.MaxGroups > a.MinGroups {
		groups = fmt.Sprintf("%d to %d groups", a.MinGroups, a.MaxGroups)
	}
	fmt.Fprintf(w, "%s: %d executors a group, and %s.\n", a.Size, a.Executors, groups)
	if a.DecidedBy == "" {
		fmt.Fprintln(w, "No need that was given bears on the size, so this is the smallest.")
	} else {
		fmt.Fprintf(w, "The size is decided by --%s.\n", a.DecidedBy)
	}
	if a.Groups > 1 {
		fmt.Fprintln(w, "The groups are decided by --concurrency.")
	}
	fmt.Fprintf(w, "A group has %d cores, %s of memory and %s of cache. Its queries at once, on %s: %d.\n",
		a.Executors*a.Executor.Cores, api.Size(float64(a.Executors)*a.Executor.Memory), api.Size(a.CacheBytes), a.Engine, a.Slots)
	t := newTable(w)
	for i, need := range a.Needs {
		if i == 0 {
			fmt.Fprintln(t, "\nNEED\tEXECUTORS")
		}
		fmt.Fprintf(t, "%s\t%d\n", need.Name, need.Executors)
	}
	if err := t.Flush(); err != nil {
		return err
	}
	size := "size: " + a.Size
	if _, err := warehouse.ParseSize(a.Size); err != nil {
		size = fmt.Sprint("executors: ", a.Executors)
	}
	fmt.Fprintf(w, "\nIn the warehouse's settings:\n  %s\n  slots: %d\n  min_groups: %d\n  max_groups: %d\n",
		size, a.Slots, a.MinGroups, a.MaxGroups)
	for _, note := range a.Notes {
		fmt.Fprintf(w, "\nNote: %s\n", note)
	}
	return nil
}
