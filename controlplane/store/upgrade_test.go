package store

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"highwater/internal/api"
)

// fixture reads a file that an earlier commit wrote. See the README beside it.
func fixture(name string) []byte {
	packed := must(os.ReadFile(filepath.Join("testdata", "4a58c0f", name+".gz")))
	return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed)))))
}

func TestSQLiteFromAnEarlierRelease(t *testing.T) {
	dir := t.TempDir()
	w := newWorld(t, Options{DataDir: dir})
	w.ok(os.WriteFile(filepath.Join(dir, sqliteFile), fixture("sqlite.db"), 0o600))
	opensWhole(w, "sqlite.json")
}

// opensWhole checks that the store reads all that the earlier release read, and that it takes new reports.
func opensWhole(w *world, answers string) {
	var got, want any
	w.ok(json.Unmarshal(must(json.Marshal(readEverything(w))), &got))
	w.ok(json.Unmarshal(fixture(answers), &want))
	w.contains("", got, want)

	id, events := must(w.store().NodeBySecret(w.Context(), "secret-real")).ID, w.rows("events")
	w.equal(w.report(id,
		api.Report{Digest: "d", Samples: []api.Sample{reading(0, gib, 9*gib)}, Events: []api.Event{{ID: "grow"}, {ID: "new"}}}), false)
	w.equal(w.rows("events"), events+1)
}

// contains compares decoded JSON, and allows fields that were added since.
func (w *world) contains(path string, got, want any) {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for key := range want {
			w.contains(path+"/"+key, fields[key], want[key])
		}
	case []any:
		list, _ := got.([]any)
		w.equal([]any{path, len(list)}, []any{path, len(want)})
		for i := range want {
			w.contains(path, list[i], want[i])
		}
	default:
		w.equal([]any{path, got}, []any{path, want})
	}
}

func readEverything(w *world) map[string]any {
	s, ctx, all := w.store(), w.Context(), map[string]any{}
	var secrets struct{ Token, Session string }
	w.equal(must(s.LoadDocument(ctx, "secrets", &secrets)), true)
	for _, name := range []string{"real", "simulated", "ended"} {
		n := must(s.NodeBySecret(ctx, "secret-"+name))
		all[name] = []any{n, must(s.Commands(ctx, n.ID)), must(s.Evidence(ctx, n.Instance))}
		for _, back := range []time.Duration{time.Hour, day, 7 * day} {
			all[name+back.String()] = must(s.NodeSeries(ctx, n.ID, "", w.ago(back), w.now()))
		}
	}
	from, to := w.ago(7*day), w.now()
	all["fleet"] = []any{
		len(must(s.Feed().Next(ctx)).Changed), must(s.FleetSeries(ctx, nil, from, to)), must(s.FleetSeries(ctx, api.Scope{"etl"}, from, to)),
		must(s.Growth(ctx, nil, from, to)), must(s.Peaks(ctx))[Place{"etl", "/data"}].Size, must(s.Events(ctx, EventQuery{})),
	}
	all["access"] = []any{
		must(s.Tokens(ctx)), must(s.TokenBySecret(ctx, secrets.Token)), must(s.Session(ctx, secrets.Session)), must(s.AuditLog(ctx, "", 0)),
	}
	all["warehouse"] = []any{
		must(s.Warehouse(ctx, "bi")), must(s.Decisions(ctx, DecisionQuery{Warehouse: "bi"})),
		must(s.WarehouseSeries(ctx, "bi", w.ago(time.Hour), to)),
	}
	return all
}
