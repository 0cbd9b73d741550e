package state

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

const earlierRelease = "testdata/4a58c0f"

func readFixture(t *testing.T, name string) []byte {
	t.Helper()
	raw, err := os.ReadFile(filepath.Join(earlierRelease, name))
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

// expectSameJSON compares values, so the order of keys is free. Numbers are compared digit for digit.
func expectSameJSON(t *testing.T, got, want []byte) {
	t.Helper()
	var values [2]any
	for i, raw := range [][]byte{got, want} {
		decoder := json.NewDecoder(bytes.NewReader(raw))
		decoder.UseNumber()
		if err := decoder.Decode(&values[i]); err != nil {
			t.Fatal(err)
		}
	}
	if !reflect.DeepEqual(values[0], values[1]) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// expectKeptWhole opens a document, and checks both the value in memory and what a save stores.
func expectKeptWhole[T any](t *testing.T, storage Storage, want []byte) {
	t.Helper()
	saves := 0
	d, err := Open[T](storage, func(error) { saves++ })
	if err != nil {
		t.Fatal(err)
	}
	inMemory, err := json.Marshal(map[string]any{"version": 1, "data": d.Get()})
	if err != nil {
		t.Fatal(err)
	}
	expectSameJSON(t, inMemory, want)
	if err := d.Update(func(*T) {}); err != nil || saves == 0 {
		t.Fatalf("%d saves: %v", saves, err)
	}
	saved, err := storage.Load()
	if err != nil {
		t.Fatal(err)
	}
	expectSameJSON(t, saved, want)
}

func TestDocumentsOfAnEarlierReleaseLoseNothing(t *testing.T) {
	for _, name := range []string{
		"idle", "grow-attach", "grow-attach-joined", "grow-in-place", "grow-in-place-stalled",
		"init", "destroy", "destroy-deleting", "shrink", "shrink-called-off", "scratch-remake",
	} {
		t.Run(name, func(t *testing.T) {
			record, history := readFixture(t, name+".state.json"), readFixture(t, name+".history.json")
			expectKeptWhole[Node](t, &memoryStorage{raw: record}, record)
			expectKeptWhole[History](t, &memoryStorage{raw: history}, history)
		})
	}
}

func TestLedgerOfAnEarlierReleaseLosesNothing(t *testing.T) {
	unzipped, err := gzip.NewReader(bytes.NewReader(readFixture(t, "grow-attach-joined.ledger.gz")))
	if err != nil {
		t.Fatal(err)
	}
	raw, err := io.ReadAll(unzipped)
	if err != nil {
		t.Fatal(err)
	}
	durable, volatile := filepath.Join(t.TempDir(), "state"), filepath.Join(t.TempDir(), "state")
	if err := os.WriteFile(durable, raw, 0o600); err != nil {
		t.Fatal(err)
	}
	expectKeptWhole[Node](t, NewLedger(durable, volatile), readFixture(t, "grow-attach-joined.state.json"))
}
