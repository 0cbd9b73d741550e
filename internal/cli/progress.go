package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// progressBar draws only at a terminal.
type progressBar struct {
	mu    sync.Mutex
	w     io.Writer
	shown string
}

func newProgressBar(w io.Writer) *progressBar {
	if f, ok := w.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) {
		w = io.Discard
	}
	return &progressBar{w: w}
}

// stage gives a function that takes the share that is done.
func (b *progressBar) stage(name string) func(done float64) {
	const width = 30
	return func(done float64) {
		b.show(fmt.Sprintf("%-9s [%-*s] %3.0f%%", name, width, strings.Repeat("=", int(done*width)), 100*done))
	}
}

func (b *progressBar) end() { b.show("") }

func (b *progressBar) show(line string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if line != b.shown {
		b.shown = line
		fmt.Fprint(b.w, "\r\x1b[K", line)
	}
}
