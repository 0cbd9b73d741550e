package replay

import (
	"fmt"
	"image"
	"math"
	"slices"
	"strings"

	"highwater/internal/warehouse"
)

// shortestWait is the foot of the logarithmic scale, in seconds. Shorter waits are drawn on it.
const shortestWait = 0.01

// curveChart draws group-hours across, and the logarithm of the mean wait upwards.
type curveChart struct {
	chart
	fewest, most, low, high float64
	// taken is the room that marks and labels have.
	taken []image.Rectangle
}

// PlotCurve draws cost against mean wait as SVG, with a line through each policy's points. The match may be nil.
func PlotCurve(name string, points []warehouse.Point, match *warehouse.Match) []byte {
	c := &curveChart{}
	c.begin("Cost against wait on "+svgText(name), plotHeight)
	c.add(`<text x="%d" y="52" fill="#555">simulated; each point is one setting, and lower left is better</text>`, left)
	if match == nil {
		c.axes(points)
	} else {
		c.axes(append(slices.Clone(points), warehouse.Point{Outcome: match.Outcome}))
		c.match(*match)
	}
	for _, p := range points {
		c.taken = append(c.taken, image.Rect(-4, -4, 4, 4).Add(c.at(p.Outcome)))
	}
	for i, line := range []struct {
		policy                    warehouse.Policy
		legend, unit, colour, dot string
	}{
		{warehouse.Adaptive, "adaptive, by target_wait", " s", "#0072b2", "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0"},
		{warehouse.Headroom, "headroom, by free slots", "", "#c25400", "m-4-4h8v8h-8z"},
		{warehouse.WaitTime, "wait-time, by wait", " s", "#007f5c", "m-5 4h10l-5-9z"},
	} {
		own := slices.DeleteFunc(slices.Clone(points), func(p warehouse.Point) bool { return p.Policy != line.policy })
		if len(own) == 0 {
			continue
		}
		var path strings.Builder
		c.add(`<g fill="%s"><path d="M%d 74%s"/><text x="%d" y="78">%s</text>`, line.colour, left+5+210*i, line.dot, left+16+210*i, line.legend)
		for _, p := range own {
			at, setting := c.at(p.Outcome), tickLabel(p.Setting)+line.unit
			fmt.Fprintf(&path, "%d,%d ", at.X, at.Y)
			c.add(`<path d="M%d %d%s"><title>%s %s: %s</title></path>`, at.X, at.Y, line.dot, p.Policy, setting, outcomeText(p.Outcome))
			c.label(at, setting, line.policy == warehouse.Adaptive)
		}
		c.add(`<polyline points="%s" fill="none" stroke="%s" stroke-width="1.5"/></g>`, &path, line.colour)
	}
	c.add(`</svg>`)
	return []byte(c.String())
}

func logWait(seconds float64) float64 { return math.Log10(max(seconds, shortestWait)) }

func (c *curveChart) at(o warehouse.Outcome) image.Point {
	return image.Pt(left+int(math.Round((right-left)*(o.GroupHours-c.fewest)/(c.most-c.fewest))),
		bottom-int(math.Round((bottom-top)*(logWait(o.MeanWait)-c.low)/(c.high-c.low))))
}

func (c *curveChart) axes(points []warehouse.Point) {
	c.fewest, c.low, c.high = math.Inf(1), math.Inf(1), math.Inf(-1)
	for _, p := range points {
		c.fewest, c.most = min(c.fewest, p.GroupHours), max(c.most, p.GroupHours)
		c.low, c.high = min(c.low, logWait(p.MeanWait)-0.2), max(c.high, logWait(p.MeanWait)+0.2)
	}
	step := roundStep(max(c.most-c.fewest, c.most/10, 0.01) / 10)
	first, last := max(0, math.Floor(c.fewest/step-0.2)), math.Ceil(c.most/step+0.2)
	c.fewest, c.most = first*step, last*step
	for i := first; i <= last; i++ {
		c.add(`<path d="M%d %dV%d" stroke="#e4e4e4"/><text x="%[1]d" y="%[4]d" text-anchor="middle">%s</text>`,
			c.at(warehouse.Outcome{GroupHours: i * step}).X, top, bottom, bottom+20, tickLabel(i*step))
	}
	for wait := shortestWait; logWait(wait) <= c.high; wait = roundStep(1.5 * wait) {
		if y := c.at(warehouse.Outcome{MeanWait: wait}).Y; y <= bottom {
			text := tickLabel(wait)
			if wait == shortestWait {
				text = "≤ " + text
			}
			c.add(`<path d="M%d %dH%d" stroke="#e4e4e4"/><text x="%d" y="%d" text-anchor="end">%s</text>`, left, y, right, left-8, y+4, text)
		}
	}
	c.add(`<text x="%d" y="%d" text-anchor="middle">cost, in group-hours</text>`, (left+right)/2, bottom+44)
	c.add(`<text transform="translate(22 %d) rotate(-90)" text-anchor="middle">mean wait, in seconds (log scale)</text>`, (top+bottom)/2)
}

func (c *curveChart) match(m warehouse.Match) {
	text := fmt.Sprintf("no target_wait is within %.1f group-hours", m.Cost)
	if at := c.at(m.Outcome); m.Within {
		text = fmt.Sprintf("ringed: target_wait %g s, within %.1f group-hours", m.TargetWait, m.Cost)
		c.add(`<circle cx="%d" cy="%d" r="7" fill="none" %s><title>%s</title></circle>`, at.X, at.Y, capacityStyle, outcomeText(m.Outcome))
		c.taken = append(c.taken, image.Rect(-7, -7, 7, 7).Add(at))
	}
	c.add(`<text x="%d" y="52" text-anchor="end">%s</text>`, right, text)
	if m.Cost >= c.fewest && m.Cost <= c.most {
		c.add(`<path d="M%d %dV%d" %s/>`, c.at(warehouse.Outcome{GroupHours: m.Cost}).X, top, bottom, ceilingStyle)
	}
}

// label writes to one side of a point's line, which falls to the right, or not at all if there is no room.
func (c *curveChart) label(at image.Point, text string, below bool) {
	width, corner := 7*len(text), image.Pt(6, -17)
	if below {
		corner = image.Pt(-4-width, 5)
	}
	if box := image.Rect(0, 0, width, 12).Add(at.Add(corner)); !slices.ContainsFunc(c.taken, box.Overlaps) {
		c.taken = append(c.taken, box)
		c.add(`<text x="%d" y="%d" font-size="12">%s</text>`, box.Min.X, box.Max.Y-2, text)
	}
}
