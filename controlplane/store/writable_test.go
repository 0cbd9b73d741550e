package store

import (
	"strings"
	"testing"
	"time"
)

func TestAFullDatabaseIsNotWritableThoughSmallWritesSucceed(t *testing.T) {
	w := newWorld(t, embeddedDatabase(t))
	s, large := w.store(), strings.Repeat("x", 1<<20)
	w.ok(s.SaveDocument(t.Context(), "small", 1))
	w.equal(s.Writable(), true)
	w.sql("PRAGMA max_page_count = 1") // stays at the present size
	w.is(s.SaveDocument(t.Context(), "large", large), ErrUnavailable)
	w.ok(s.SaveDocument(t.Context(), "small", 2))
	w.equal(s.Writable(), false)
	w.sql("PRAGMA max_page_count = 1000000")
	w.pass(refusalCounts + time.Second)
	w.ok(s.SaveDocument(t.Context(), "large", large))
	w.equal(s.Writable(), true)
}
