package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"highwater/internal/lab/guest"
	"highwater/internal/lab/load"
)

// Writer is a workload in the guest. Its record of synced files is kept here, so it outlasts a power cut.
type Writer struct {
	node  *Node
	input io.Closer
	done  chan struct{}
	err   error // readable once done is closed

	mu     sync.Mutex
	synced []load.File
	tally  Tally
}

// Tally counts a Writer's work so far.
type Tally struct {
	Files        int   // synced
	Bytes        int64 // in those files, padding included
	Failed       int
	FirstFailure string
	Longest      time.Duration // that one file took
}

// StartWriter starts filling spec.Dir. Without a seed, each writer of a node gets its own.
func (n *Node) StartWriter(ctx context.Context, spec load.Spec) *Writer {
	if spec.Seed == 0 {
		spec.Seed = n.writers.Add(1)
	}
	text, _ := json.Marshal(spec) // plain fields cannot fail
	stdin, input := io.Pipe()
	records, stdout := io.Pipe()
	w := &Writer{node: n, input: input, done: make(chan struct{})}
	go func() {
		var stderr bytes.Buffer
		exit, err := n.Run(ctx, guest.Command{
			Args: []string{"lab-writer", "write", string(text)}, Stdin: stdin, Stdout: stdout, Stderr: &stderr,
		})
		if err == nil && exit != 0 {
			err = fmt.Errorf("exit status %d: %s", exit, &stderr)
		}
		_ = input.Close()
		stdout.CloseWithError(err)
	}()
	go func() {
		defer close(w.done)
		defer records.Close()
		if err := w.collect(json.NewDecoder(records)); !errors.Is(err, io.EOF) {
			w.err = fmt.Errorf("the writer was cut short: %w", err)
		}
	}()
	return w
}

func (w *Writer) collect(records *json.Decoder) error {
	for {
		var f load.File
		if err := records.Decode(&f); err != nil {
			return err
		}
		w.mu.Lock()
		if w.tally.Longest = max(w.tally.Longest, f.Took); f.Error == "" {
			w.synced = append(w.synced, f)
			w.tally.Files++
			w.tally.Bytes += f.Size
		} else if w.tally.Failed++; w.tally.Failed == 1 {
			w.tally.FirstFailure = f.Error
		}
		w.mu.Unlock()
	}
}

// Tally may be called at any time.
func (w *Writer) Tally() Tally {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tally
}

// Done is closed when the writer has ended.
func (w *Writer) Done() <-chan struct{} { return w.done }

// Stop lets the writer finish its file. It fails if something else, such as a power cut, ended the writer.
func (w *Writer) Stop(ctx context.Context) error {
	_ = w.input.Close()
	select {
	case <-w.done:
		return w.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Verify checks the size and checksum of every file synced so far, reading past the page cache.
func (w *Writer) Verify(ctx context.Context) error {
	w.mu.Lock()
	records, err := json.Marshal(w.synced)
	w.mu.Unlock()
	if err != nil {
		return err
	}
	_, err = w.node.Check(ctx, guest.Command{Args: []string{"lab-writer", "verify"}, Stdin: bytes.NewReader(records)})
	return err
}
