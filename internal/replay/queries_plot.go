package replay

import (
	"fmt"
	"math"
	"strings"

	"highwater/internal/warehouse"
)

const (
	panelHeight, panelPitch = 150, 200
	runningFill             = `fill="#8ec1e0"`
	waitingFill             = `fill="#e8913f"`
	slotsStyle              = `fill="none" stroke="#222" stroke-width="1.3"`
)

// PlotQueries draws queries against slots as SVG, in a panel for each outcome, all on the same scales.
// The labels head the panels, and the name goes in the title.
func PlotQueries(name string, slots int, labels []string, outcomes []warehouse.Outcome) []byte {
	c, highest := &chart{seconds: 1}, 1
	for _, o := range outcomes {
		c.seconds, highest = max(c.seconds, o.Seconds), max(highest, o.PeakGroups*slots)
	}
	step := max(1, roundStep(float64(highest)/5))
	ticks := math.Ceil(1.1 * float64(highest) / step)

	c.begin("Warehouse scaling on "+svgText(name), top+panelPitch*len(outcomes)+10)
	c.add(`<g transform="translate(%d 46)"><rect width="22" height="11" %s/><text x="28" y="10">running</text>`, left, runningFill)
	c.add(`<rect x="100" width="22" height="11" %s/><text x="128" y="10">waiting</text>`, waitingFill)
	c.add(`<path d="M200 6h22" %s/><text x="228" y="10">slots paid for (%d a group)</text>`, slotsStyle, slots)
	c.add(`<text x="%d" y="10" text-anchor="end" fill="#555">simulated; peaks are drawn, up to the top of the scale</text></g>`, right-left)
	for i, o := range outcomes {
		// Each panel is drawn on the chart's own baseline, and moved into place.
		c.add(`<g transform="translate(0 %d)">`, top+panelHeight+i*panelPitch-bottom)
		y := func(n float64) float64 { return bottom - panelHeight*min(1, n/(ticks*step)) }
		c.add(`<text x="%d" y="%d" font-weight="bold">%s</text>`, left, bottom-panelHeight-9, svgText(labels[i]))
		c.add(`<text x="%d" y="%d" text-anchor="end" fill="#555">%s</text>`, right, bottom-panelHeight-9, outcomeText(o))
		for n := 0.0; n <= ticks*step; n += step {
			c.add(`<path d="M%d %.1fH%d" stroke="#e4e4e4"/><text x="%d" y="%.1f" text-anchor="end">%s</text>`,
				left, y(n), right, left-8, y(n)+4, tickLabel(n))
		}
		c.add(`<text transform="translate(30 %d) rotate(-90)" text-anchor="middle">queries</text>`, bottom-panelHeight/2)
		steps := func(value func(warehouse.Sample) int) string {
			var d strings.Builder
			for j, last := 0, -1; j < len(o.Course); j++ {
				if n := value(o.Course[j]); n != last {
					fmt.Fprintf(&d, "H%.1fV%.1f", c.x(float64(j)*o.Step.Seconds()), y(float64(n)))
					last = n
				}
			}
			return fmt.Sprintf("M%d %d%sH%.1f", left, bottom, &d, c.x(o.Seconds))
		}
		c.add(`<path d="%sV%dz" %s/>`, steps(func(s warehouse.Sample) int { return s.Queries }), bottom, waitingFill)
		c.add(`<path d="%sV%dz" %s/>`, steps(func(s warehouse.Sample) int { return s.Running }), bottom, runningFill)
		c.add(`<path d="%s" %s/>`, steps(func(s warehouse.Sample) int { return s.Groups * slots }), slotsStyle)
		if i == len(outcomes)-1 {
			c.timeAxis()
		}
		c.add(`</g>`)
	}
	c.add(`</svg>`)
	return []byte(c.String())
}

func outcomeText(o warehouse.Outcome) string {
	return fmt.Sprintf("%.1f group-hours; mean wait %.1f s, p95 %.0f s; groups started: %d",
		o.GroupHours, o.MeanWait, o.P95Wait, o.GroupsStarted)
}
