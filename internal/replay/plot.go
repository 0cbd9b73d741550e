package replay

import (
	"cmp"
	"fmt"
	"html"
	"math"
	"sort"
	"strconv"
	"strings"
	"unicode"

	"highwater/internal/api"
)

// The picture's size and the edges of its chart, in pixels.
const (
	plotWidth, plotHeight    = 960, 500
	left, right, top, bottom = 80, 930, 100, 440
)

const (
	usedStyle     = `stroke="#0072b2" stroke-width="1.3" stroke-linejoin="round"`
	capacityStyle = `stroke="#222" stroke-width="1.5"`
	ceilingStyle  = `stroke="#888" stroke-dasharray="4 3"`
)

const kindCalledOff = "called off"

// chart draws in seconds and bytes.
type chart struct {
	strings.Builder
	seconds, bytes float64
}

func (c *chart) add(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

// begin opens the picture, under a title that is already escaped.
func (c *chart) begin(title string, height int) {
	c.add(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="sans-serif" font-size="13" fill="#222">`, plotWidth, height)
	c.add(`<title>%s</title><rect width="100%%" height="100%%" fill="#fff"/>`, title)
	c.add(`<text x="%d" y="30" font-size="18" font-weight="bold">%s</text>`, left, title)
}

func (c *chart) x(at float64) float64 { return left + (right-left)*at/c.seconds }

func (c *chart) y(bytes float64) float64 { return bottom - (bottom-top)*bytes/c.bytes }

// Plot draws use against Highwater's capacity as SVG. The name goes in the title.
func Plot(name string, t Trace, r Report) []byte {
	steps := Play{Changes: r.Changes, CalledOff: r.CalledOff}.Capacity(r.InitialGiB*api.GiB, r.Seconds)
	c := &chart{seconds: r.Seconds}
	c.begin("Highwater on "+svgText(name), plotHeight)
	c.add(`<text x="%d" y="52" fill="#555">%.0f GiB-hours, $%.2f, %.2f × the floor; `+
		`full for %.0f s, held for %.0f s, over 90%% for %.0f s</text>`,
		left, r.GiBHours, r.Dollars, r.CostOverFloor, math.Ceil(r.SecondsFull), math.Ceil(r.SecondsHeld), math.Ceil(r.SecondsOver90))
	highest := float64(max(steps.Peak(), r.PeakBytes))
	for _, s := range r.Shrinks() {
		highest = max(highest, sizeAt(steps, s.From)+float64(s.GiB)*api.GiB)
	}
	c.sizeAxis(highest)
	c.timeAxis()
	c.releasing(steps, r)
	used := c.path(t.Thin(right-left), 1)
	c.add(`<polygon points="%d,%d %s%d,%[2]d" fill="#0072b2" fill-opacity="0.15"/>`, left, bottom, used, right)
	c.add(`<polyline points="%s" fill="none" %s/>`, c.path(steps.Thin(right-left), ceiling), ceilingStyle)
	c.add(`<polyline points="%s" fill="none" %s/>`, used, usedStyle)
	c.add(`<polyline points="%s" fill="none" %s/>`, c.path(steps.Thin(right-left), 1), capacityStyle)
	c.changes(steps, r.Changes, r.CalledOff)
	c.add(`</svg>`)
	return []byte(c.String())
}

// svgText makes a name safe and short enough for the title. It keeps the end, which tells files apart.
func svgText(name string) string {
	const longest = 60
	runes := []rune(name)
	if len(runes) > longest {
		runes = append([]rune("…"), runes[len(runes)-longest:]...)
	}
	for i, r := range runes {
		if !unicode.IsPrint(r) {
			runes[i] = unicode.ReplacementChar
		}
	}
	return html.EscapeString(string(runes))
}

// roundStep is the smallest of 1, 2 or 5 times a power of ten that is at least n.
func roundStep(n float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(n)))
	for _, m := range []float64{1, 2, 5} {
		if m*power >= n {
			return m * power
		}
	}
	return 10 * power
}

func tickLabel(n float64) string { return strconv.FormatFloat(math.Round(n*1e6)/1e6, 'f', -1, 64) }

func (c *chart) sizeAxis(highest float64) {
	unit, name := float64(api.GiB), "GiB"
	if highest > 4*api.TiB {
		unit, name = api.TiB, "TiB"
	}
	step := roundStep(highest / unit / 8)
	ticks := math.Ceil(1.02 * highest / unit / step)
	c.bytes = ticks * step * unit
	for i := 0.0; i <= ticks; i++ {
		y := c.y(i * step * unit)
		c.add(`<path d="M%d %.1fH%d" stroke="#e4e4e4"/><text x="%d" y="%.1f" text-anchor="end">%s</text>`,
			left, y, right, left-8, y+4, tickLabel(i*step))
	}
	c.add(`<text transform="translate(22 %d) rotate(-90)" text-anchor="middle">%s</text>`, (top+bottom)/2, name)
}

func (c *chart) timeAxis() {
	unit, name := 1.0, "seconds"
	switch {
	case c.seconds > 4*day:
		unit, name = day, "days"
	case c.seconds > 4*3600:
		unit, name = 3600, "hours"
	case c.seconds > 5*60:
		unit, name = 60, "minutes"
	}
	step := roundStep(c.seconds / unit / 13)
	for i := 0.0; i*step*unit <= c.seconds; i++ {
		x := c.x(i * step * unit)
		c.add(`<path d="M%.1f %dv5" stroke="#888"/><text x="%.1[1]f" y="%[3]d" text-anchor="middle">%s</text>`,
			x, bottom, bottom+20, tickLabel(i*step))
	}
	c.add(`<path d="M%d %dH%d" stroke="#888"/>`, left, bottom, right)
	c.add(`<text x="%d" y="%d" text-anchor="middle">%s from the start</text>`, (left+right)/2, bottom+44, name)
}

func (c *chart) path(t Trace, scale float64) string {
	var points strings.Builder
	for _, p := range t {
		fmt.Fprintf(&points, "%.1f,%.1f ", c.x(p.At), c.y(scale*float64(p.Used)))
	}
	return points.String()
}

// sizeAt is the capacity just after a moment.
func sizeAt(steps Trace, at float64) float64 {
	next := sort.Search(len(steps), func(i int) bool { return steps[i].At > at })
	return float64(steps[max(0, next-1)].Used)
}

// releasing shades the space that is billed but unusable while a shrink runs.
func (c *chart) releasing(steps Trace, r Report) {
	for _, s := range r.Shrinks() {
		size, x := sizeAt(steps, s.From), c.x(s.From)
		y := c.y(size + float64(s.GiB)*api.GiB)
		c.add(
			`<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="#cc79a7" fill-opacity="0.3"><title>billed but unusable: %d GiB</title></rect>`,
			x, y, c.x(min(s.To, c.seconds))-x, c.y(size)-y, s.GiB)
	}
}

// changes marks each change on the capacity line, and draws the legend.
func (c *chart) changes(steps Trace, changes []Change, calledOff []CalledOff) {
	seen := map[string]int{}
	for _, change := range changes {
		at := min(change.Ready, c.seconds)
		if change.GiB < 0 {
			at = change.Ordered
		}
		seen[change.Kind]++
		c.mark(change.Kind, c.x(at), c.y(sizeAt(steps, at)),
			fmt.Sprintf("%s: volume %d, %+d GiB, ordered at %.0f s", change.Kind, change.Volume, change.GiB, change.Ordered))
	}
	gap := 48.0
	for _, off := range calledOff {
		seen[kindCalledOff]++
		gap = 40 // the legend has one more entry to fit
		c.mark(kindCalledOff, c.x(off.Triggered), c.y(sizeAt(steps, off.Triggered)),
			fmt.Sprintf("called off: volume %d, %d GiB, at %.0f s", off.Volume, off.GiB, off.Triggered))
	}
	const y = 78
	x := float64(left)
	label := func(text string) {
		c.add(`<text x="%.0f" y="%d">%s</text>`, x+28, y+4, text)
		x += gap + 7*float64(len(text))
	}
	for _, line := range [][2]string{{"used", usedStyle}, {"capacity", capacityStyle}, {"90% of it", ceilingStyle}} {
		c.add(`<path d="M%.0f %dh22" %s/>`, x, y, line[1])
		label(line[0])
	}
	for _, kind := range [][2]string{
		{KindAttach, "attached"}, {KindModify, "grown in place"}, {KindRelease, "released"}, {kindCalledOff, "called off"},
	} {
		if n := seen[kind[0]]; n > 0 {
			c.mark(kind[0], x+16, y, kind[1])
			label(fmt.Sprintf("%s (%d)", kind[1], n))
		}
	}
}

func (c *chart) mark(kind string, x, y float64, tip string) {
	shapes := map[string]string{
		KindAttach: `m-4 3h8l-4-8z" fill="#d55e00`, KindRelease: `m-4-3h8l-4 8z" fill="#cc79a7`,
		kindCalledOff: `m-4-4l8 8m0-8l-8 8" stroke-width="2" stroke="#a02060`,
	}
	c.add(`<path d="M%.1f %.1f%s"><title>%s</title></path>`,
		x, y, cmp.Or(shapes[kind], `m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0" fill="#009e73`), tip)
}
