package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

// formatVersion is stored with every document. A release that changes a format raises it, and migrates.
const formatVersion = 1

// Storage keeps one document. A Ledger is one.
type Storage interface {
	Load() ([]byte, error)
	Save([]byte) error
}

type envelope[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

// Document is a stored value that many goroutines read and change. Reading never waits for a save.
type Document[T any] struct {
	storage Storage
	saved   func(error)
	writing sync.Mutex
	raw     []byte
	value   atomic.Pointer[T]
}

// Open loads a document, and saves it once so that its space is claimed before it is needed.
// saved is told how each save went.
func Open[T any](storage Storage, saved func(error)) (*Document[T], error) {
	raw, err := storage.Load()
	if err != nil {
		return nil, err
	}
	d := &Document[T]{storage: storage, saved: saved, raw: raw}
	e, err := d.decode()
	if err != nil {
		return nil, err
	}
	if node, ok := any(&e.Data).(*Node); ok { // the other documents hold no time that is waited on
		node.addMonotonic()
	}
	d.value.Store(&e.Data)
	return d, d.Update(func(*T) {})
}

// Get returns the present value, which the caller must not change.
func (d *Document[T]) Get() *T { return d.value.Load() }

// Update applies change to a copy and saves it. If it cannot be saved anywhere, nothing changes.
func (d *Document[T]) Update(change func(*T)) error {
	d.writing.Lock()
	defer d.writing.Unlock()
	e, err := d.decode()
	if err != nil {
		return err
	}
	keepMonotonic(d.Get(), &e.Data)
	change(&e.Data)
	raw, err := json.Marshal(e)
	if err != nil {
		return err
	}
	err = d.storage.Save(raw)
	d.saved(err)
	if err != nil && !errors.Is(err, ErrNotDurable) {
		return fmt.Errorf("save the agent's state: %w", err)
	}
	d.raw = raw
	d.value.Store(&e.Data)
	return nil
}

func (d *Document[T]) decode() (*envelope[T], error) {
	e := &envelope[T]{Version: formatVersion}
	if d.raw == nil {
		return e, nil
	}
	if err := json.Unmarshal(d.raw, e); e.Version != formatVersion {
		return nil, fmt.Errorf("the agent's state has format %d, and this release reads format %d: install a newer release",
			e.Version, formatVersion)
	} else if err != nil {
		return nil, fmt.Errorf("read the agent's state: %w", err)
	}
	return e, nil
}

// Blank is storage whose content is disregarded, and written over.
type Blank struct{ Storage }

// Load finds nothing.
func (Blank) Load() ([]byte, error) { return nil, nil }
