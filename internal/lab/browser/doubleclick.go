package browser

import "github.com/chromedp/chromedp"

// DoubleClick clicks twice in one place, whatever the first click puts there.
func (b *Browser) DoubleClick(selector string) {
	b.t.Helper()
	x, y := b.Point(selector, 0.5)
	must(b, chromedp.MouseClickXY(x, y))
	must(b, chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
}
