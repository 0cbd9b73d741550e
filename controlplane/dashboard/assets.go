package dashboard

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"time"
)

// assets is the static files, by the path of their URL.
type assets map[string]*asset

type asset struct {
	mediaType, etag string
	body            []byte
}

func loadAssets(files fs.FS) (assets, error) {
	// Not the system's table of types: a browser refuses a module that a stray entry there mislabels.
	types := map[string]string{
		".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml", ".txt": "text/plain; charset=utf-8",
	}
	all := assets{}
	return all, fs.WalkDir(files, "static", func(name string, _ fs.DirEntry, err error) error {
		mediaType := types[path.Ext(name)]
		if err != nil || mediaType == "" {
			return err
		}
		body, err := fs.ReadFile(files, name)
		all["/"+name] = &asset{mediaType, fmt.Sprintf(`"%.12x"`, sha256.Sum256(body)), body}
		return err
	})
}

func (all assets) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a := all[r.URL.Path]
	if a == nil {
		http.NotFound(w, r)
		return
	}
	// The browser asks each time, so that an upgrade never mixes old modules with new.
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", a.etag)
	w.Header().Set("Content-Type", a.mediaType)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(a.body))
}
