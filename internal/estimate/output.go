package estimate

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"highwater/internal/api"
	"highwater/internal/replay"
	"highwater/internal/table"
)

//go:embed page.html
var page string

const (
	plotted, listed       = 6, 200
	plotWidth, plotHeight = 400, 120
)

// Reason counts the series that were left out for one cause.
type Reason struct {
	LeftOut
	Count int
}

// Reasons has the first name of each.
func (e Estimate) Reasons() (reasons []Reason) {
	index := map[string]int{}
	for _, l := range e.LeftOut {
		if _, seen := index[l.Why]; !seen {
			index[l.Why], reasons = len(reasons), append(reasons, Reason{LeftOut: l})
		}
		reasons[index[l.Why]].Count++
	}
	return reasons
}

// Basis says what the figures rest on.
func (e Estimate) Basis() []string {
	return []string{
		"Dollars are a month's, at the list price of " + e.VolumeType + " in us-east-1.",
		"A disk is charged for the part of the period that it has readings of.",
		"Every disk is taken to be on EBS. Metrics do not show instance store, which is free.",
		"Adopting keeps a disk as it is, and grows it before it fills. A new mount starts small.",
		"For the saving with shrinking, run agentctl move PATH --shrink on a disk that you have, and then delete its old volume.",
		"For new machines, use agentctl init PATH --shrink. XFS, ext4 and btrfs can all shrink.",
		"The root cannot be moved, and is never counted as made smaller.",
	}
}

// WriteCSV writes a row for each disk.
func (e Estimate) WriteCSV(w io.Writer) error {
	rows := [][]any{{
		"name", "host", "mount", "size_gib", "peak_used_bytes", "share_of_period", "today_monthly_usd", "highwater_monthly_usd",
		"shrinking_monthly_usd", "saving_monthly_usd", "shrinking_saving_monthly_usd", "times_near_full", "way", "first_gib", "step_s", "bursty",
	}}
	for _, d := range e.Disks {
		rows = append(rows, []any{
			d.Name, d.Host, d.Mount, d.GiB, d.Peak, math.Round(d.Share*1e4) / 1e4, d.Today, d.Growing,
			d.Shrinking, d.Saving, d.ShrinkingSaving, d.NearFull, d.Way, d.FirstGiB, d.Step, d.Bursty,
		})
	}
	return table.Write(w, rows)
}

// plot has the points of three lines.
type plot struct {
	Disk
	Used, Capacity, Line string
	Days                 float64
}

func plotOf(d Disk) plot {
	play, _ := d.play(d.FirstGiB, d.settings)
	capacity := play.Capacity(d.FirstGiB*api.GiB, d.trace.Seconds())
	highest := 1.04 * float64(max(d.GiB*api.GiB, capacity.Peak(), d.Peak))
	points := func(t replay.Trace) string {
		var text strings.Builder
		for _, p := range t.Thin(plotWidth) {
			fmt.Fprintf(&text, "%.1f,%.1f ", plotWidth*p.At/t.Seconds(), plotHeight*(1-float64(p.Used)/highest))
		}
		return text.String()
	}
	today := replay.Trace{{Used: d.GiB * api.GiB}, {At: 1, Used: d.GiB * api.GiB}}
	return plot{d, points(d.trace), points(capacity), points(today), d.trace.Seconds() / 86400}
}

// WriteHTML writes a page that needs nothing else.
func (e Estimate) WriteHTML(w io.Writer) error {
	english := message.NewPrinter(language.English)
	t, err := template.New("page").Funcs(template.FuncMap{
		"dollars": func(n float64) string { return strings.Replace(english.Sprintf("$%.2f", n), "$-", "−$", 1) },
		"whole":   func(n float64) string { return strings.Replace(english.Sprintf("$%.0f", n), "$-", "−$", 1) },
		"percent": func(part float64) string { return fmt.Sprintf("%.0f%%", 100*part/max(e.Total.Today, 0.01)) },
		"size":    func(n int64) string { return api.Size(n).String() },
		"gib":     func(n int64) string { return api.Size(n * api.GiB).String() },
		"days": func(n float64) string {
			return strings.Replace(fmt.Sprintf(" %.3g days", n), " 1 days", " 1 day", 1)[1:]
		},
	}).Parse(page)
	if err != nil {
		return err
	}
	var plots []plot
	for _, d := range e.Disks[:min(plotted, len(e.Disks))] {
		plots = append(plots, plotOf(d))
	}
	return t.Execute(w, struct {
		Estimate
		Days   float64
		Plots  []plot
		Listed []Disk
	}{e, e.Seconds / 86400, plots, e.Disks[:min(listed, len(e.Disks))]})
}
