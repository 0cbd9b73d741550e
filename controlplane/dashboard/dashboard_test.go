package dashboard

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"highwater/internal/api"
)

const hostile = `"><script>alert(1)</script>`

// ownFiles is what is embedded, without the chart library, whether or not npm has run.
func ownFiles(t *testing.T) fstest.MapFS {
	t.Helper()
	own := fstest.MapFS{}
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(name, "static/uplot/") {
			return err
		}
		data, err := files.ReadFile(name)
		own[name] = &fstest.MapFile{Data: data}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return own
}

func built(t *testing.T) *Dashboard {
	t.Helper()
	all := ownFiles(t)
	all["static/uplot/uPlot.esm.js"], all["static/uplot/uPlot.min.css"] = &fstest.MapFile{}, &fstest.MapFile{}
	d, err := load(all)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func visit(d *Dashboard, path string, v Viewer) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	d.Page(w, httptest.NewRequest(http.MethodGet, path, nil), v)
	return w
}

func TestABuildWithoutTheChartLibraryNamesTheCure(t *testing.T) {
	if _, err := load(ownFiles(t)); err == nil || !strings.Contains(err.Error(), "make assets") {
		t.Fatalf("got %v", err)
	}
}

func TestEveryPageHasItsFilesAndEscapesItsViewer(t *testing.T) {
	d := built(t)
	for _, pattern := range d.Pages() {
		w := visit(d, strings.NewReplacer("{$}", "", "{id}", "n1").Replace(pattern),
			Viewer{hostile, api.Access{Role: api.RoleAdmin, Clusters: map[string]api.Role{hostile: api.RoleAdmin}}})
		body := w.Body.String()
		if w.Code != http.StatusOK || !strings.Contains(body, "/static/pages/") || strings.Contains(body, hostile) {
			t.Errorf("%s: %d\n%s", pattern, w.Code, body)
		}
		for _, file := range regexp.MustCompile(`/static/[^"]+`).FindAllString(body, -1) {
			if d.static[file] == nil {
				t.Errorf("%s needs %s, which is missing", pattern, file)
			}
		}
	}
}

func TestAViewerIsKeptFromAdminPages(t *testing.T) {
	d := built(t)
	for path, want := range map[string]int{"/": 200, "/audit": 403, "/access": 403, "/nowhere": 404} {
		w := visit(d, path, Viewer{"vi", api.Access{Role: api.RoleViewer}})
		body := w.Body.String()
		if w.Code != want || strings.Contains(body, `href="/access"`) || strings.Contains(body, "/static/pages/") != (want == 200) {
			t.Errorf("%s: %d, want %d\n%s", path, w.Code, want, body)
		}
	}
}

func TestLoginEscapesItsForm(t *testing.T) {
	w := httptest.NewRecorder()
	built(t).Login(w, nil, http.StatusUnauthorized, LoginForm{Error: hostile, Next: hostile})
	if body := w.Body.String(); w.Code != http.StatusUnauthorized ||
		strings.Count(body, "&lt;script&gt;") != 2 || strings.Contains(body, hostile) {
		t.Fatalf("%d\n%s", w.Code, body)
	}
}

func TestStaticFilesAreRevalidated(t *testing.T) {
	static := built(t).Static()
	fetch := func(path, etag string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
		r.Header.Set("If-None-Match", etag)
		static.ServeHTTP(w, r)
		return w
	}
	first := fetch("/static/lib/dom.js", "")
	if first.Code != http.StatusOK || !strings.HasPrefix(first.Header().Get("Content-Type"), "text/javascript") {
		t.Fatalf("%d %v", first.Code, first.Header())
	}
	for path, want := range map[string]int{
		"/static/lib/dom.js": 304, "/static/lib/api.js": 200, "/static/lib/": 404, "/static/../templates/page.html": 404,
	} {
		if got := fetch(path, first.Header().Get("ETag")).Code; got != want {
			t.Errorf("%s: %d, want %d", path, got, want)
		}
	}
}
