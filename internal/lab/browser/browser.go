// Package browser drives the dashboard in headless Chromium, for tests. A call that cannot do its job ends the
// test, and so, at its end, does any error in the console, such as a breach of the content security policy.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
)

// patience is for a machine whose two cores also run a guest.
const patience = time.Minute

// Browser is one tab of a browser of its own.
type Browser struct {
	t    testing.TB
	ctx  context.Context
	base string

	mu       sync.Mutex
	errors   []string
	expected []string
}

// Open starts Chromium, with a light 1440 × 900 window, at the server with this base URL.
func Open(t testing.TB, url string) *Browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("%v: run scripts/browser-deps.sh", err)
	}
	// The defaults turn background networking off, and the sandbox too, but only for root.
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
	)...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := &Browser{t: t, ctx: ctx, base: strings.TrimRight(url, "/")}
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			b.note(m)
		}
	})
	t.Cleanup(func() {
		closeTab()
		stop()
		listening.Wait()
		for _, text := range b.errors {
			t.Errorf("in the browser's console: %s", text)
		}
	})
	// A headless window has no focus of its own, and without it no element shows as focused.
	if _, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true}); err != nil {
		t.Fatalf("start Chromium: %v", err)
	}
	b.Resize(1440, 900)
	b.Prefer("light")
	b.Go("/")
	return b
}

func (b *Browser) note(m chromedp.ConsoleMessage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	expected := slices.ContainsFunc(b.expected, func(part string) bool { return strings.Contains(m.Text, part) })
	if (m.Type == chromedp.ConsoleError || m.IsException()) && !expected {
		b.errors = append(b.errors, fmt.Sprintf("%s (%s:%d)", m.Text, m.URL, m.Line+1))
	}
}

// Expect allows console errors that contain any of these texts, such as "status of 403", from here on.
func (b *Browser) Expect(parts ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expected = append(b.expected, parts...)
}

func run[T any](b *Browser, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func must[T any](b *Browser, action chromedp.Action[T]) T {
	b.t.Helper()
	result, err := run(b, action)
	if err != nil {
		b.t.Fatalf("browser: %v", err)
	}
	return result
}

// Eval gives the value of a JavaScript expression, or of the promise that it makes.
func Eval[T any](b *Browser, expression string) T {
	b.t.Helper()
	return must(b, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

func quote(text string) string {
	encoded, _ := json.Marshal(text) // a string always encodes
	return string(encoded)
}

// Wait returns when a JavaScript expression is true.
func (b *Browser) Wait(expression string) {
	b.t.Helper()
	for end := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		// An error is no verdict: the page may be loading.
		holds, err := run(b, chromedp.Evaluate[bool]("!!("+expression+")"))
		if holds {
			return
		}
		if time.Now().After(end) {
			b.t.Fatalf("waited in vain for %s (last error: %v) at %s, which shows:\n%s", expression, err, b.Location(), b.Text())
		}
	}
}

// WaitFor returns when an element that matches a CSS selector is shown.
func (b *Browser) WaitFor(selector string) {
	b.t.Helper()
	b.Wait("document.querySelector(" + quote(selector) + ")?.checkVisibility()")
}

// WaitText returns when the page shows each of these texts.
func (b *Browser) WaitText(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.Wait("document.body.innerText.includes(" + quote(text) + ")")
	}
}

// Text is what the page shows.
func (b *Browser) Text() string {
	b.t.Helper()
	return Eval[string](b, "document.body.innerText")
}

// Count is the number of elements that match a CSS selector.
func (b *Browser) Count(selector string) int {
	b.t.Helper()
	return Eval[int](b, "document.querySelectorAll("+quote(selector)+").length")
}

// Location is the page's path and query, as Go takes them.
func (b *Browser) Location() string {
	b.t.Helper()
	return Eval[string](b, "location.pathname + location.search")
}

// Go opens a path of the server, and waits for the page's first data.
func (b *Browser) Go(path string) {
	b.t.Helper()
	must(b, chromedp.Navigate(b.base+path))
	b.settle()
}

func (b *Browser) settle() {
	b.t.Helper()
	b.Wait(`document.readyState === "complete" && (document.body.dataset.state || !document.querySelector("script[type=module]"))`)
}

// Point scrolls an element into view, and gives the place at a share of its width, halfway down.
func (b *Browser) Point(selector string, share float64) (x, y float64) {
	b.t.Helper()
	b.WaitFor(selector)
	p := Eval[[2]float64](b, fmt.Sprintf(`{
		const e = document.querySelector(%s);
		e.scrollIntoView({block: "nearest"});
		const r = e.getClientRects()[0];
		[r.x + %g * r.width, r.y + r.height / 2];
	}`, quote(selector), share))
	return p[0], p[1]
}

// Click clicks on the first element that matches a CSS selector, once it is shown.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	must(b, chromedp.MouseClickXY(b.Point(selector, 0.5)))
}

// Hover moves the mouse to a share of an element's width.
func (b *Browser) Hover(selector string, share float64) {
	b.t.Helper()
	x, y := b.Point(selector, share)
	must(b, chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
}

// Drag drags the mouse across an element, between two shares of its width.
func (b *Browser) Drag(selector string, from, to float64) {
	b.t.Helper()
	fromX, y := b.Point(selector, from)
	toX, _ := b.Point(selector, to)
	must(b, chromedp.DragAndDropXY(fromX, y, toX, y))
}

// Press types into whatever has the focus. Package kb of chromedp names the special keys.
func (b *Browser) Press(keys string) {
	b.t.Helper()
	must(b, chromedp.KeyEvent(keys))
}

// Type replaces the text of a field.
func (b *Browser) Type(selector, text string) {
	b.t.Helper()
	b.Click(selector)
	Eval[bool](b, "document.activeElement.select(), true")
	b.Press(text)
}

// Resize sets the window's size in CSS pixels.
func (b *Browser) Resize(width, height int64) {
	b.t.Helper()
	must(b, chromedp.EmulateViewport(width, height))
}

// Prefer sets the system's colour scheme to "light" or "dark".
func (b *Browser) Prefer(scheme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.t.Fatal(err)
	}
}

// Hurry runs the timers of the pages that open from now on so many times as fast, and so their reloading too.
func (b *Browser) Hurry(times int) {
	b.t.Helper()
	script := fmt.Sprintf(`{const set = setTimeout; window.setTimeout = (run, ms = 0, ...args) => set(run, ms / %d, ...args)}`, times)
	if _, err := chromedp.Call(b.ctx, page.AddScriptToEvaluateOnNewDocument,
		page.AddScriptToEvaluateOnNewDocumentParams{Source: script}); err != nil {
		b.t.Fatal(err)
	}
}

// WaitPaint returns when the page has been laid out and drawn as it now is.
func (b *Browser) WaitPaint() {
	b.t.Helper()
	Eval[bool](b, "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(true))))")
}

// Screenshot saves the whole page as a PNG file.
func (b *Browser) Screenshot(file string) {
	b.t.Helper()
	b.WaitPaint()
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		b.t.Fatal(err)
	}
	if err := os.WriteFile(file, must(b, chromedp.FullScreenshot(100)), 0o644); err != nil {
		b.t.Fatal(err)
	}
}
